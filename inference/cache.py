"""What engines work out from the data alone, kept so that a change of prior does not work it out again."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from epicurus.models.runtime import Lock

Value = TypeVar("Value")


@dataclass(frozen=True)
class Key(Generic[Value]):
    """The name of an entry, with the type of its value: `Key[Cells]("cells")`."""

    name: Hashable


class Cache:
    """Entries for one H and one set of rows. Each is made once, however many threads ask for it.

    Problems that share a cache may differ in their prior, in their likelihood of the same labels, and in which of two
    labels is positive. An entry that depends on one of those must have it in its key or in its value.
    """

    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}
        self._locks: dict[Hashable, Lock] = {}

    def get(self, key: Key[Value], make: Callable[[], Value]) -> Value:
        """The entry, which `make` gives the first time. If that fails, nothing is kept."""
        with self._locks.setdefault(key.name, Lock()):
            if key.name not in self._values:
                self._values[key.name] = make()
            return cast(Value, self._values[key.name])

    def __reduce__(self) -> tuple[type[Cache], tuple[()]]:
        """Entries can be large, and are made again when needed, so a pickled cache is empty."""
        return Cache, ()
