"""Two functions of `models.logspace` for kernels, which branch where torch computes both sides."""

import math

import numpy as np

from epicurus.models import logspace

from .compiling import inline

stirling_rest = inline(logspace.stirling_rest)


@inline
def log_gamma_rest(value: float) -> float:
    """log Γ(a) - (a log a - a)."""
    log_value = np.log(value)
    if value < logspace.STIRLING_FROM:
        return math.lgamma(value) - value * (log_value - 1)
    return stirling_rest(value, log_value)


@inline
def deviance(count: float, expected: float) -> float:
    """count · log(count / expected) - (count - expected), for two numbers above 0."""
    excess = count - expected
    log_ratio = np.log1p(excess / expected) if abs(excess) < expected / 2 else np.log(count / expected)
    return count * log_ratio - excess
