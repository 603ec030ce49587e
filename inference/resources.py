"""What a computation may spend, where it runs, and how it shows its progress."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from tqdm import tqdm

from epicurus.models.errors import OverBudget, amount
from epicurus.models.logspace import check_range

Item = TypeVar("Item")
Result = TypeVar("Result")

BUDGET = 2e11
MEMORY = 2.5e9

# Once a process has used torch's threads, a fork of it hangs as soon as it uses them too.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


@dataclass(frozen=True)
class Resources:
    """`budget` is operations a query, each about a nanosecond on two cores; `memory` is bytes.

    With `progress` None, long work shows a bar if standard error is a terminal.
    """

    budget: float = BUDGET
    memory: float = MEMORY
    device: torch.device | str = "cpu"
    progress: bool | None = None
    executor: Executor | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "executor": None}

    def __post_init__(self) -> None:
        for name in ("budget", "memory"):
            check_range(name, None if getattr(self, name) == math.inf else getattr(self, name), 0, math.inf)

    def allows(self, operations: float = 0, memory: float = 0) -> bool:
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
                f"{job} would take about {memory / 1e9:.3g} GB, and the limit is {self.memory / 1e9:.3g} GB: "
                f"{advice}, or raise the memory setting"
            )

    def quiet(self) -> "Resources":
        return replace(self, progress=False)

    def track(self, items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
        """`items`, with a progress bar once they have taken a second."""
        if self.progress is False or not what or (total or len(items)) < 2:  # type: ignore[arg-type]
            return items
        disable = None if self.progress is None else False
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        return tqdm(items, what, total, leave=False, delay=1, disable=disable, bar_format=layout)

    def in_threads(self, work: Callable[[Item], Result], items: Sequence[Item], what: str = "") -> Iterator[Result]:
        """`work` on each item, in order, on as many threads as torch uses. Ctrl-C stops it between items.

        Plain threads around kernels that release the GIL survive a fork, which numba's own pools do not.
        """
        if len(items) < 2:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(torch.get_num_threads())
        try:
            yield from self.track(pool.map(work, items), what, len(items))
        finally:
            pool.shutdown(cancel_futures=True)


def spans(total: int, length: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) pairs that cover range(total)."""
    length = max(length, 1)
    return [(start, min(start + length, total)) for start in range(0, total, length)]
