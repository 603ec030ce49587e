"""The gamma function for kernels. `models.logspace` has the same for torch, which computes both sides of a branch."""

import math

import numpy as np

from epicurus.models import logspace
from epicurus.models.logspace import STIRLING_FROM

from .compiling import inline

stirling_rest = inline(logspace.stirling_rest)


@inline
def log_gamma_rest(value: float) -> float:
    """log Γ(a) - (a log a - a)."""
    log_value = np.log(value)
    if value < STIRLING_FROM:
        return math.lgamma(value) - value * (log_value - 1)
    return stirling_rest(value, log_value)


@inline
def deviance(count: float, expected: float) -> float:
    """count · log(count / expected) - (count - expected), for two numbers above 0."""
    excess = count - expected
    log_ratio = np.log1p(excess / expected) if abs(excess) < expected / 2 else np.log(count / expected)
    return count * log_ratio - excess


@inline
def digamma(value: float) -> float:
    """The derivative of log Γ, for a value above 0. ψ(a) = ψ(a + 1) - 1 / a carries it up to where the series holds."""
    steps = 0.0
    while value < STIRLING_FROM:
        steps += 1 / value
        value += 1
    square = 1 / (value * value)
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240 - square / 132))))
    return np.log(value) - 0.5 / value - series - steps
