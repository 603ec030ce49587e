"""What kernels are written with. A kernel is a Python function that numba compiles to machine code.

Importing this loads numba, which is slow, so engines import their kernels only when they first run one.
"""

from .alignment import aligned_zeros
from .compiling import inline, kernel, step
from .exponential import fast_exp
from .intrinsics import LANES, count_shared, lowest_bit, popcount, prefetch
from .logarithm import fast_log

__all__ = [
    "LANES",
    "aligned_zeros",
    "count_shared",
    "fast_exp",
    "fast_log",
    "inline",
    "kernel",
    "lowest_bit",
    "popcount",
    "prefetch",
    "step",
]
