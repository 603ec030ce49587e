"""Arrays that start on a cache line. A vector that lies across two lines takes several times as long to store."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64
"""In bytes."""


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """`np.zeros`, at the start of a cache line."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """The same for `np.empty`."""
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., np.ndarray], shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    entries = math.prod(shape) if isinstance(shape, tuple) else shape
    room = allocate(entries * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)
