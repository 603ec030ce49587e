"""A user's table of hypotheses × inputs, kept so that later changes to their array cannot alter a posterior.

Zeros and ones are copied as bits, and other numbers are copied if they are few. A large table of numbers stays where it
is, since a copy would double its memory. Each of its rows gets a checksum, which is checked whenever the row is read.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
import torch

from epicurus.models.errors import EpicurusError
from epicurus.models.walks.copying import Copies

Result = TypeVar("Result")
Rows = slice | np.ndarray

MOST_COPIED = 250_000_000
"""Bytes of numbers."""
BLOCK_BYTES = 1 << 22
"""A block of rows stays in the processor's cache over several passes."""
BITS_OF_ONE = np.float64(1).view(np.uint64)
COLUMNS_AT_ONCE = 4096
"""NumPy cuts a much longer row at places that depend on the rows around it, which would change a sum's last digit."""


class Table(ABC):
    """Hypotheses × inputs. `shape` and `dtype` are those of the user's array."""

    holds_probabilities = True

    def __init__(self, values: np.ndarray) -> None:
        self.shape = values.shape
        self.dtype = values.dtype

    @abstractmethod
    def rows(self, chosen: Rows) -> np.ndarray:
        """What some hypotheses say of every input."""

    def _snapshot(self, copies: Copies) -> Self:
        """A table is a snapshot already, so copies of a model's settings share it."""
        return self


class BitTable(Table):
    """Zeros and ones, 64 to a word: input j is bit j % 64 of word j // 64, and spare bits are 0."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values)
        hypotheses, inputs = self.shape
        self.words = np.zeros((hypotheses, math.ceil(inputs / 64)), np.uint64)

        def pack(block: slice) -> None:
            flags = values[block].astype(bool, copy=False)
            # Rows that fill whole bytes can be packed as one run, which is twice as quick.
            packed = np.packbits(flags, axis=1 if inputs % 8 else None, bitorder="little").reshape(len(flags), -1)
            self.words[block].view(np.uint8)[:, : packed.shape[1]] = packed

        _on_blocks(pack, values)

    def rows(self, chosen: Rows) -> np.ndarray:
        packed = self.words[chosen].view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.shape[1], bitorder="little").view(bool)


class NumberTable(Table):
    """Numbers, in an array that nobody else has."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values)
        self._values = values
        self.holds_probabilities = all(_on_blocks(self._take_in, values))

    def _take_in(self, block: slice) -> bool:
        """The first reading of some rows: whether they are all probabilities."""
        values = self._values[block]
        # Read as integers, the floats from 0 to 1 come before all others but -0.0, so one pass usually settles it.
        if values.dtype == np.float64 and values.view(np.uint64).max() <= BITS_OF_ONE:
            return True
        return bool(values.min() >= 0 and values.max() <= 1)

    def rows(self, chosen: Rows) -> np.ndarray:
        return self._values[chosen]


class WatchedTable(NumberTable):
    """Numbers, in the user's own array. A row's checksum is its sum, with a random weight for each column."""

    def __init__(self, values: np.ndarray) -> None:
        self._weights = 1 + np.random.default_rng(0).random((values.shape[1],))
        self._checksums = np.empty(len(values))
        super().__init__(values)

    def _take_in(self, block: slice) -> bool:
        self._checksums[block] = self._checksums_of(self._values[block])
        return super()._take_in(block)

    def _checksums_of(self, rows: np.ndarray) -> np.ndarray:
        checksums = np.zeros(len(rows))
        for start in range(0, rows.shape[1], COLUMNS_AT_ONCE):
            columns = slice(start, start + COLUMNS_AT_ONCE)
            # Unlike a matrix product, einsum rounds a row's sum alike whichever rows come with it.
            checksums += np.einsum("ij,j->i", rows[:, columns].astype(np.float64, copy=False), self._weights[columns])
        return checksums

    def rows(self, chosen: Rows) -> np.ndarray:
        rows = self._values[chosen]
        if not np.array_equal(self._checksums_of(rows), self._checksums[chosen], equal_nan=True):
            raise EpicurusError(
                "the table of hypotheses has changed since this posterior was made, and it was too large to copy: "
                "call infer again, or give Explicit a copy of the table that you leave alone"
            )
        return rows

    def __reduce__(self) -> tuple[type[NumberTable], tuple[np.ndarray]]:
        """A pickle holds its own copy, which needs no watching."""
        _on_blocks(self.rows, self._values)
        return NumberTable, (self._values,)


def kept(table: np.ndarray | Table) -> Table:
    """A table as it is now."""
    if isinstance(table, Table):
        return table
    if table.dtype == bool or all(_is_binary(table[block]) for block in row_blocks(table)):
        return BitTable(table)
    return NumberTable(table.copy()) if table.nbytes <= MOST_COPIED else WatchedTable(table)


def row_blocks(table: np.ndarray | Table) -> list[slice]:
    """The rows, in blocks that fit the processor's cache."""
    hypotheses, inputs = table.shape
    length = max(BLOCK_BYTES // (inputs * table.dtype.itemsize), 1)
    return [slice(start, start + length) for start in range(0, hypotheses, length)]


def _is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _on_blocks(work: Callable[[slice], Result], values: np.ndarray) -> list[Result]:
    """`work` on each block of rows, on as many threads as torch uses."""
    blocks = row_blocks(values)
    threads = min(torch.get_num_threads(), len(blocks))
    if threads == 1:
        return list(map(work, blocks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, blocks))
