"""Sets held as bits, so that one instruction intersects or counts 64 members. Member i is bit i, lowest first."""

import math

import numpy as np

WORD_BITS = 64


def pack(flags: np.ndarray) -> np.ndarray:
    """Rows of bools as rows of uint64 words: flags[row, i] is bit i % 64 of word i // 64, and spare bits are 0."""
    rows, members = flags.shape
    words = np.zeros((rows, math.ceil(members / WORD_BITS)), np.uint64)
    packed_bytes = np.packbits(flags, axis=1, bitorder="little")
    words.view(np.uint8)[:, : packed_bytes.shape[1]] = packed_bytes
    return words


def as_int(flags: np.ndarray) -> int:
    """One row of bools, of any length, as a Python int whose bit i is flags[i]."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
