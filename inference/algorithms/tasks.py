"""Work on a user's `concurrent.futures` executor, which may run it in other processes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import cloudpickle

from epicurus.models.runtime import computing

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Parcel(Generic[Item]):
    """Something that crosses to another process as bytes, and within one process is not copied at all.

    Left to itself, `multiprocessing` cannot send a lambda, and holds a file descriptor open for each tensor.
    """

    content: Item

    def __reduce__(self) -> tuple[Callable[[bytes], _Parcel[Item]], tuple[bytes]]:
        return _open, (cloudpickle.dumps(self.content),)


def _open(data: bytes) -> _Parcel:
    return _Parcel(pickle.loads(data))


def _run(work: _Parcel[Callable[[Item], Result]], item: _Parcel[Item]) -> _Parcel[Result]:
    with computing():
        return _Parcel(work.content(item.content))


def run_tasks(executor: Executor | None, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`work` on each item, in order: as the executor's tasks, or with no executor right here."""
    if executor is None:
        return map(work, items)
    answers = executor.map(partial(_run, _Parcel(work)), [_Parcel(item) for item in items])
    return (answer.content for answer in answers)
