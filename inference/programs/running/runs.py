"""Running a user's Pyro function with its latent sites set, for one hypothesis or for a block of them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import pyro
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import Message
from torch import Tensor

from epicurus.models.errors import NotExact
from epicurus.models.runtime import private_run

from .flow import Failures
from .generators import Generator, Watch
from .messages import is_bookkeeping, log_term, only_value
from .parameters import fixed_parameters
from .precision import Precision
from .sites import Site

Digits = Mapping[str, Tensor]
"""For some latent sites: the position of each element's value among the site's `values`."""

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Call:
    """A function with its arguments and its parameters, and the random number generators that it holds."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    parameters: dict[str, Tensor]
    generators: Sequence[Generator]
    device: torch.device | str

    @contextmanager
    def setting(self, watch: Watch | None) -> Iterator[None]:
        """What every run needs. Pyro's validation is off because it reads values; ours is done on the results."""
        with private_run(), pyro.validation_enabled(False), fixed_parameters(self.parameters), watch or nullcontext():
            yield

    def run(self, sites: Mapping[str, Site], digits: Digits, scored: Collection[str], draws: bool) -> Run:
        """One run along a surveyed branch. A latent site that is not in `digits` has the value of the survey.

        If the function `draws`, as it may for a parameter's initial value, the generators are put back afterwards.
        """
        watch = Watch(self.generators, with_torch=True) if draws else None
        with self.setting(watch), Run(sites, digits, scored) as run, Failures() as failures, run.precision:
            self.function(*self.arguments)
        if failures.any:
            raise RuntimeError("the function caught an error that may hold for only some hypotheses of the batch")
        for name in sites.keys() - run.messages.keys():
            raise changed(name)
        return run


class Run(Messenger):
    """The outermost handler of a run. It sees each site as the function's own handlers have left it."""

    def __init__(self, sites: Mapping[str, Site], digits: Digits, scored: Collection[str]) -> None:
        super().__init__()
        self.sites = sites
        self.digits = digits
        self.scored = scored
        self.messages: dict[str, Message] = {}
        self.terms: Tensors = {}
        self.precision = Precision()

    def _pyro_sample(self, message: Message) -> None:
        if not is_bookkeeping(message):
            with self.precision.at_site(message):
                self._visit(message)

    def _visit(self, message: Message) -> None:
        name = message["name"]
        if name not in self.sites:
            raise changed(name)
        site = self.sites[name]
        self.messages[name] = message
        if site.kind == "latent":
            message["value"] = site.listable.value_of(self.digits[name]) if name in self.digits else site.value.clone()
        elif site.kind == "delta":
            message["value"] = only_value(message)
        if name in self.scored:
            term = log_term(message, site.kind) if site.choice is None else site.choice.log_prior(message)
            if term.shape != site.shape:
                raise changed(name)
            self.terms[name] = term


def changed(name: str) -> NotExact:
    """The error for a function that does not do the same thing every time."""
    return NotExact(
        f"the site {name!r} is not the same from one run of the function to the next. The function must not draw "
        "random numbers outside pyro.sample, keep state between calls, or use anything that has changed since infer"
    )


def for_each(work: Callable[[Tensors], Tensors], inputs: Tensors, *, draws: bool = False) -> Tensors:
    """`work` on each row of the inputs, stacked: in one run if vmap can follow it, and otherwise one by one.

    With `draws`, each row has random numbers of its own.
    """
    if not inputs:
        return {name: each[None] for name, each in work({}).items()}
    try:
        if not draws:
            return torch.vmap(work, randomness="same")(inputs)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About torch's own samplers.
            return torch.vmap(work, randomness="different")(inputs)
    except RuntimeError:
        return one_by_one(work, inputs)


def one_by_one(work: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
    """`for_each`, with a run for each row."""
    rows = [work(dict(zip(inputs, row))) for row in zip(*inputs.values())] or [work({})]
    return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}


def total(terms: Sequence[Tensor], device: torch.device | str) -> Tensor:
    """The sum of every element of some terms."""
    zero = torch.zeros((), dtype=torch.float64, device=device)
    return functools.reduce(torch.add, (term.sum().to(device) for term in terms), zero)
