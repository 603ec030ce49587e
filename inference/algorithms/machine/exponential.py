"""An exponential without calls or branches, so that loops over it use the processor's vector instructions."""

import math

import numpy as np

from .compiling import inline

LEAST_EXPONENT = -700.0
"""Below about -708, exp(x) needs a power of two that is too small for the exponent bits of a float64."""

FRACTION_BITS = 52
EXPONENT_BIAS = 1023
"""The float64 2^k has the bits (k + EXPONENT_BIAS) << FRACTION_BITS."""

ROUNDER = 1.5 * 2.0**FRACTION_BITS
"""Floats this large are 1 apart. Adding it rounds a number to a whole one, which is left in the sum's lowest bits."""

LOG2_E = 1.4426950408889634
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10
"""ln 2 in two parts. The high part has only 32 bits, so that its product with the power k is exact."""

DEGREE = 12
"""For |r| ≤ ln(2) / 2, the first term that is left out, r^13 / 13!, is below 2e-16."""
TAYLOR = tuple(1 / math.factorial(power) for power in range(DEGREE + 1))


@inline
def fast_exp(x: float) -> float:
    """exp(x) to the last digit or two for x between -700 and 700, and 0 for smaller x, -inf included.

    With k the whole number nearest to x / ln 2, and r = x - k ln 2: exp(x) = 2^k · Σ_n r^n / n!.
    """
    shifted = x * LOG2_E + ROUNDER
    whole = shifted - ROUNDER
    remainder = (x - whole * LN2_HIGH) - whole * LN2_LOW
    square = remainder * remainder
    series = TAYLOR[DEGREE]
    # Horner's rule in r², so that only half of the steps wait for one another. The compiler unrolls the loop.
    for power in range(DEGREE - 2, -1, -2):
        series = series * square + (TAYLOR[power] + TAYLOR[power + 1] * remainder)
    scale_bits = (np.float64(shifted).view(np.int64) + EXPONENT_BIAS) << FRACTION_BITS
    scale = np.int64(scale_bits).view(np.float64)
    return series * scale if x > LEAST_EXPONENT else 0.0  # For smaller x, the steps above gave nonsense.
