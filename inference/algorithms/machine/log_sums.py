"""Many sums side by side, of terms that come as logarithms."""

from typing import NamedTuple

import numpy as np

from .compiling import step
from .exponential import fast_exp


class LogSums(NamedTuple):
    """Each sum as its largest term's logarithm, and the sum over that term."""

    peaks: np.ndarray
    totals: np.ndarray


def no_terms(count: int) -> LogSums:
    """So many sums of nothing."""
    return LogSums(np.full(count, -np.inf), np.zeros(count))


def logarithms(sums: LogSums) -> np.ndarray:
    """Those of the sums."""
    with np.errstate(divide="ignore"):
        return sums.peaks + np.log(sums.totals)


@step
def add_terms(terms: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """Add exp(term) to each of as many sums."""
    for i in range(len(terms)):
        is_peak = terms[i] > peaks[i]
        smaller = fast_exp(-abs(terms[i] - peaks[i]))
        totals[i] = totals[i] * smaller + 1 if is_peak else totals[i] + smaller
        peaks[i] = terms[i] if is_peak else peaks[i]
