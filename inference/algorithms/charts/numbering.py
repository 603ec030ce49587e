"""Numbering the distinct rows in a stream of rows of 64-bit words."""

import numpy as np

SLOTS_A_ROW = 2
"""At least half the slots stay empty, so that a search ends soon."""
BYTES_A_WORD = 8


class Numbering:
    """Rows are numbered in the order in which they first come."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self._known = np.empty((0, width), np.uint64)
        self._slots = np.zeros(0, np.uint64)
        self._keys = _keys(width)

    @property
    def rows(self) -> np.ndarray:
        """The distinct rows so far."""
        return self._known[: self.count]

    def add(self, rows: np.ndarray) -> np.ndarray:
        """The number of each of these rows."""
        from .kernels import number_rows

        if self.count + len(rows) > len(self._known):
            self._make_room(2 * self.count + len(rows))
        numbers = np.empty(len(rows), np.int32)
        self.count = number_rows(np.ascontiguousarray(rows), self._keys, self._slots, self._known, self.count, numbers)
        return numbers

    def _make_room(self, capacity: int) -> None:
        from .kernels import move_slots

        known = np.empty((capacity, self._known.shape[1]), np.uint64)
        known[: self.count] = self.rows
        self._known = known
        slots = np.zeros(SLOTS_A_ROW * capacity, np.uint64)
        move_slots(self._slots, slots)
        self._slots = slots


def _keys(width: int) -> np.ndarray:
    """An odd multiplier for each word of a row."""
    return np.random.PCG64(0).random_raw(width) | np.uint64(1)
