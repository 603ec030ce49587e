"""Timing for the benchmarks: each contender runs alone in a fresh process, and its answer comes back for checking."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Timing:
    """`first` includes lazy imports and compilation; `seconds` is the median of the calls after it."""

    first: float
    seconds: float
    gigabytes: float
    answer: Any

    def __str__(self):
        return f"{self.seconds:.3g} s (first call {self.first:.3g} s, {self.gigabytes:.2f} GB)"


def _time(prepare, arguments, repeats):
    prepared, times = prepare(*arguments), []
    work, check = prepared if isinstance(prepared, tuple) else (prepared, lambda answer: answer)
    for _ in range(1 + repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Timing(times[0], statistics.median(times[1:] or times), peak, check(answer))


def measure(prepare, *arguments, repeats=3):
    """Time the function that `prepare(*arguments)` returns. Preparing the data is not timed.

    `prepare` may return a second function, which turns the result into the answer to check.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time, prepare, arguments, repeats).result()
