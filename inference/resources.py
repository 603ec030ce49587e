"""What a computation may spend and reuse, where it runs, and how it shows its progress."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import TypeVar

import torch
from tqdm import tqdm

from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.settings import check_range

from .cache import Cache, Key

Item = TypeVar("Item")
Result = TypeVar("Result")

BUDGET = 2e11
SHARE_FOR_A_CHOSEN_SIZE = 0.01
"""Of the default budget, that is about two seconds. It leaves room for predictions, which sum again."""
MEMORY = 2.5e9
GIGABYTE = 1e9


@dataclass(frozen=True)
class Resources:
    """`budget` is operations a query, each about a nanosecond on two cores; `memory` is bytes.

    With `progress` None, long work shows a bar if standard error is a terminal. `cache` has what engines have worked
    out from one H and one set of rows.
    """

    budget: float = BUDGET
    memory: float = MEMORY
    device: torch.device | str = "cpu"
    progress: bool | None = None
    executor: Executor | None = None
    cache: Cache = field(default_factory=Cache, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, limit in (("budget", self.budget), ("memory", self.memory)):
            if limit is None:
                raise EpicurusError(f"{name} must be a number: leave it out for the default, or give math.inf")
            if limit != math.inf:
                check_range(name, limit, 0, math.inf)
        if self.executor is not None and not hasattr(self.executor, "map"):
            raise EpicurusError(f"executor must be one such as ProcessPoolExecutor(4), not {self.executor!r}")
        _check_device(self.device)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "executor": None}

    @property
    def on_cpu(self) -> bool:
        return torch.device(self.device).type == "cpu"

    @property
    def is_lowered(self) -> bool:
        """Whether the user has asked for a smaller budget than the default."""
        return self.budget < BUDGET

    def afresh(self) -> Resources:
        """The same limits for other rows, of which nothing is known yet."""
        return replace(self, cache=Cache())

    def for_part(self, part: int) -> Resources:
        """The same limits for one part of a union, which has its own H."""
        return replace(self, cache=self.cache.get(Key[Cache](("part", part)), Cache))

    def for_new_rows(self, operations: float) -> Resources:
        """The limits for predicting from a sum over programs that took so many operations.

        If the library might itself have chosen a sum that large, only a lowered budget refuses a prediction.
        """
        is_routine = operations <= SHARE_FOR_A_CHOSEN_SIZE * self.budget and not self.is_lowered
        return replace(self, budget=math.inf) if is_routine else self

    def quiet(self) -> Resources:
        """The same limits, with no progress bar."""
        return replace(self, progress=False)

    def allows(self, operations: float = 0, memory: float = 0) -> bool:
        """Whether a job is within both limits."""
        return operations <= self.budget and memory <= self.memory

    def check(self, job: str, advice: str, operations: float = 0, memory: float = 0) -> None:
        """Refuse a job that is over either limit."""
        if operations > self.budget:
            raise OverBudget(
                f"{job} would take about {amount(operations)} operations, and the budget is {amount(self.budget)}: "
                f"{advice}, or raise the budget setting"
            )
        if memory > self.memory:
            raise OverBudget(
                f"{job} would take about {memory / GIGABYTE:.3g} GB, and the limit is {self.memory / GIGABYTE:.3g} GB: "
                f"{advice}, or raise the memory setting"
            )

    def track(self, items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
        """`items`, with a progress bar once they have taken a second."""
        if total is None and isinstance(items, Sized):
            total = len(items)
        if self.progress is False or not what or (total or 0) < 2:
            return items
        return self._bar(items, what, total)

    def _bar(self, items: Iterable[Item] | None, what: str, total: int | None) -> tqdm:
        disable = None if self.progress is None else not self.progress  # tqdm's None means: only on a terminal.
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        return tqdm(items, what, total, leave=False, delay=1, disable=disable, bar_format=layout)

    def in_threads(self, work: Callable[[Item], Result], items: Sequence[Item], what: str = "") -> Iterator[Result]:
        """`work` on each item, in order, on as many threads as torch uses. Ctrl-C stops it between items.

        Ordinary threads around kernels that release the GIL survive a fork, which numba's own pools do not.
        """
        if len(items) < 2:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(torch.get_num_threads())
        try:
            yield from self.track(pool.map(work, items), what, len(items))
        finally:
            pool.shutdown(cancel_futures=True)

    def in_steps(self, jobs: Sequence[Iterator[int]], what: str, total: int) -> None:
        """Run long jobs on threads. Each yields its progress towards `total`, and Ctrl-C or an error stops it there."""
        stopped = threading.Event()

        def run(job: Iterator[int]) -> None:
            for done in job:
                if stopped.is_set():
                    return
                bar.update(done)

        with self._bar(None, what, total) as bar, ThreadPoolExecutor(torch.get_num_threads()) as pool:
            try:
                for future in as_completed([pool.submit(run, job) for job in jobs]):
                    future.result()
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)


def by_draws(query: str) -> str:
    """The advice for a query that is over a limit, where draws can answer it. `query` is their call, as "loo()"."""
    return f"estimate it with posterior.draws().{query}"


def _check_device(device: torch.device | str) -> None:
    try:
        one = torch.ones((), device=device)
        one.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise EpicurusError(f"the device {device!r} cannot be used: {error}") from None
    try:
        one.double().log().item()  # Some devices can hold such a number, but not compute with it.
    except (RuntimeError, TypeError):
        raise EpicurusError(
            f"the device {device!r} has no float64, which exact answers need: leave out device to use the CPU"
        ) from None


def spans(total: int, length: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs that cover range(total)."""
    length = max(length, 1)
    return [(start, min(start + length, total)) for start in range(0, total, length)]
