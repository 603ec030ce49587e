"""Being safe among threads, in a forked process, and under the caller's torch and Pyro modes."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

import torch
from pyro import poutine

Work = TypeVar("Work", bound=Callable[..., object])


class Lock:
    """A re-entrant lock that its owner can be pickled with. A copy starts unlocked."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type["Lock"], tuple[()]]:
        return Lock, ()


if TYPE_CHECKING:
    from functools import cached_property as once
else:

    class once:
        """A property that is computed once, however many threads ask for it.

        `functools.cached_property` has no lock from Python 3.12 on, and before that one for all instances.
        """

        def __init__(self, compute: Callable[[object], object]) -> None:
            self.compute = compute
            self.__doc__ = compute.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            state = vars(instance)
            with state.setdefault(f"_{self.name}_lock", Lock()):
                if self.name not in state:
                    state[self.name] = self.compute(instance)
                return state[self.name]


__all__ = ["Lock", "computing", "deferred", "once", "private_run"]

_FIRST_PROCESS = os.getpid()
_PYRO_STACK = threading.RLock()


@contextmanager
def computing(gradients: bool = False) -> Iterator[None]:
    """The setting in which every public call does its work. With `gradients`, autograd stays as the caller has it."""
    if os.getpid() != _FIRST_PROCESS:
        # Once a process has used torch's threads, a fork of it hangs as soon as it uses them too.
        torch.set_num_threads(1)
    record = gradients and torch.is_grad_enabled()
    # Tensors made in inference mode could not take part in autograd later, which some queries use.
    with torch.inference_mode(False), torch.set_grad_enabled(record):
        yield


def deferred(work: Work) -> Work:
    """Work that will be done when it is asked for, but with autograd on or off as it is now."""
    record = torch.is_grad_enabled()

    def later(*arguments: object) -> object:
        with computing(), torch.set_grad_enabled(record):
            return work(*arguments)

    return cast(Work, later)


@contextmanager
def private_run() -> Iterator[None]:
    """Run a Pyro program out of sight of the caller's handlers. Pyro has one handler stack for all threads."""
    with _PYRO_STACK, poutine.block(hide_fn=lambda site: site["type"] != "param"):
        yield
