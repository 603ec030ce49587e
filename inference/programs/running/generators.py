"""The random number generators that a user's function could draw from, behind Pyro's back."""

import gc
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import Message

from epicurus.models.errors import NotExact

Generator = torch.Generator | np.random.Generator | np.random.RandomState | random.Random

MOST_SEARCHED = 500
"""Objects among which a function's own generators are looked for. One that is further off shows when a run differs."""


def own_generators(function: Callable[..., object]) -> list[Generator]:
    """The generators among the objects that a function refers to, nearest first."""
    found: list[Generator] = []
    seen = {id(function)}
    queue: deque[object] = deque([function])
    while queue:
        item = queue.popleft()
        if not isinstance(item, Generator):
            for each in _referents(item):
                if len(seen) < MOST_SEARCHED and id(each) not in seen:
                    seen.add(id(each))
                    queue.append(each)
        elif not isinstance(item, random.SystemRandom):  # That one has no state.
            found.append(item)
    return found


def _referents(item: object) -> list[object]:
    if isinstance(item, ModuleType | type | torch.Tensor):
        return []
    if isinstance(item, FunctionType):
        used = [item.__globals__[name] for name in _names(item.__code__) if name in item.__globals__]
        return [*used, item.__closure__, item.__defaults__, item.__kwdefaults__]
    return gc.get_referents(item)[:MOST_SEARCHED]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class _Saved:
    """The state of one generator, at the moment when this was made."""

    def __init__(self, read: Callable[[], object], write: Callable[..., object]) -> None:
        self.read = read
        self.write = write
        self.state = read()

    def changed(self) -> bool:
        state = self.read()
        if isinstance(state, torch.Tensor) and isinstance(self.state, torch.Tensor):
            return not torch.equal(state, self.state)
        return pickle.dumps(state) != pickle.dumps(self.state)  # numpy's states hold arrays, which == cannot compare.

    def restore(self) -> None:
        if self.changed():
            self.write(self.state)


def _save(generator: Generator) -> _Saved:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return _Saved(lambda: bits.state, lambda state: setattr(bits, "state", state))
    if isinstance(generator, random.Random):
        return _Saved(generator.getstate, generator.setstate)
    return _Saved(generator.get_state, generator.set_state)


class Watch(Messenger):
    """It notes in `drew` whether a run drew random numbers, and leaves every generator as it found it.

    With `at_each_site`, which is slow, it raises at the first site after a draw. torch's draws before a `pyro.param`
    are excused, and `shifted` gives them other results, so that a comparison of two runs shows whether they were used.
    """

    def __init__(
        self, own: Sequence[Generator], *, with_torch: bool, at_each_site: bool = False, shifted: bool = False
    ) -> None:
        super().__init__()
        self.own = own
        self.with_torch = with_torch
        self.of_torch = [torch.default_generator, *torch.cuda.default_generators] if with_torch else []
        self.at_each_site = at_each_site
        self.shifted = shifted
        self.drew = False

    def __enter__(self) -> "Watch":
        self.at_start = self._save_all()
        self.expected = self.at_start
        if self.shifted:
            torch.rand(())
            self.expected = self._save_all()
        return super().__enter__()

    def _save_all(self) -> list[_Saved]:
        shared = [_Saved(np.random.get_state, np.random.set_state), _Saved(random.getstate, random.setstate)]
        return [*map(_save, self.of_torch), *shared, *map(_save, self.own)]

    def _pyro_param(self, site: Message) -> None:
        # Python evaluates the initial value in pyro.param("w", torch.randn(3)) on every run, though it is not used.
        self.expected = [*map(_save, self.of_torch), *self.expected[len(self.of_torch) :]]

    _pyro_post_param = _pyro_param

    def _pyro_sample(self, site: Message) -> None:
        if self.at_each_site and any(saved.changed() for saved in self.expected):
            raise drawn_outside(f"before the site {site['name']!r}")

    def __exit__(self, *error: object) -> None:
        self.drew = any(saved.changed() for saved in self.expected)
        if self.drew or self.expected is not self.at_start:
            for saved in self.at_start:
                saved.restore()
        super().__exit__(*error)


def drawn_outside(where: str) -> NotExact:
    """The error for a function that draws random numbers for itself."""
    return NotExact(
        f"the function draws random numbers outside pyro.sample, {where}, so it has no exact posterior: "
        "draw them with pyro.sample, or once, outside the function"
    )
