"""Numbering the distinct rows in a stream of rows of 64-bit words."""

import numpy as np

from . import words

SLOTS_A_ROW = 2
"""At least half the slots stay empty, so that a search ends soon."""
MOST_RESERVED = 1 << 27
"""Words of address space taken at the start. Memory is used only as they are written, and then nothing is copied."""


class Numbering:
    """Rows are numbered in the order in which they first come. At most `most` will."""

    def __init__(self, width: int, most: float) -> None:
        self.width = width
        self.count = 0
        self._known = np.empty((int(min(most, MOST_RESERVED // width)), width), np.uint64)
        self._slots = np.zeros(0, np.uint64)
        self._keys = words.multipliers(width)

    def add(self, rows: np.ndarray) -> np.ndarray:
        """The number of each of these rows."""
        from .kernels import move_slots, number_rows

        needed = self.count + len(rows)
        if needed > len(self._known):
            self._known.resize((needed + self.count // 4, self.width), refcheck=False)
        if SLOTS_A_ROW * needed > len(self._slots):
            old = self._slots
            self._slots = np.zeros(2 * SLOTS_A_ROW * needed, np.uint64)
            move_slots(old, self._slots)
        numbers = np.empty(len(rows), np.int32)
        self.count = number_rows(np.ascontiguousarray(rows), self._keys, self._slots, self._known, self.count, numbers)
        return numbers

    def finished(self) -> np.ndarray:
        """The distinct rows. No more can be added."""
        self._known.resize((self.count, self.width), refcheck=False)
        return self._known
