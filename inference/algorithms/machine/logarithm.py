"""A logarithm without calls or branches, so that loops over it use the processor's vector instructions."""

import math

import numpy as np

from .compiling import inline
from .exponential import FRACTION_BITS, LN2_HIGH, LN2_LOW, ROUNDER

ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))

TERMS = 10
"""For m between √½ and √2, the first term that is left out is below 3e-17 of the sum."""
SERIES = tuple(2 / (2 * power + 1) for power in range(TERMS))


@inline
def fast_log(x: float) -> float:
    """log(x) to the last digit or two, for finite x above 1e-307. For any other x the answer is meaningless.

    With x = 2^k · m, where m is between √½ and √2, and s = (m - 1) / (m + 1): log(x) = k ln 2 + 2 Σ s^(2n+1) / (2n+1).
    """
    bits = np.float64(x).view(np.int64)
    power = (bits - ROOT_HALF_BITS) >> FRACTION_BITS
    mantissa = np.int64(bits - (power << FRACTION_BITS)).view(np.float64)
    whole = np.int64(ROUNDER_BITS + power).view(np.float64) - ROUNDER  # Not every processor converts vectors of ints.
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = SERIES[TERMS - 1]
    for term in range(TERMS - 2, -1, -1):  # Horner's rule. The compiler unrolls the loop.
        series = series * square + SERIES[term]
    return whole * LN2_HIGH + (whole * LN2_LOW + ratio * series)
