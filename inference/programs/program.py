"""A user's plain Pyro function as a learning problem: a hypothesis is one value for each of its discrete sites.

The function is always run for one hypothesis, as written. `torch.vmap` turns that into a block at a time where it
can, which needs no broadcasting from the user; a function that branches on a site is run once per hypothesis.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from pyro.poutine.util import site_is_factor
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import listing
from epicurus.models.data.labels import Classes, Labels, Measure
from epicurus.models.errors import EpicurusError, NotExact, amount
from epicurus.models.hypotheses import Catalogue, digits
from epicurus.models.logspace import double
from epicurus.models.problem import LogWeight, Problem

from .runs import OPERATIONS_A_SITE, Call, Run, refuse_unlisted
from .sites import core, exact, log_probability, parameters, support, unvalidated


class Assignments(Catalogue):
    """A code has one digit per element of each latent site. If the function branches, `paths` lists the codes."""

    def __init__(self, call: Call, first: Run, vectorised: bool, resources: Resources) -> None:
        self.call, self.radices = call, first.radices
        self.paths: Tensor | None = None
        self.width = len(self.radices)
        self.elements = first.elements()
        if not vectorised:
            self._explore(resources, len(first.sites))

    def _explore(self, resources: Resources, sites: int) -> None:
        """Run every path, as an odometer whose wheels may change as it turns."""
        advice = "write it with tensor operations (torch.where, indexing) in place of branches on a site"
        paths: list[list[int]] = []
        code: list[int] = []
        while code or not paths:
            runs = max(len(paths), math.prod(self.radices))
            resources.check(f"running the function {amount(runs)} times", advice, runs * int(sites * OPERATIONS_A_SITE))
            run = self.call.run(torch.tensor(code, dtype=torch.int64))
            refuse_unlisted(run)
            code += [0] * (len(run.radices) - len(code))
            paths.append(list(code))
            while code and code[-1] + 1 == run.radices[len(code) - 1]:
                code.pop()
            if code:
                code[-1] += 1
        self.width = max(map(len, paths))
        self.paths = torch.tensor([path + [0] * (self.width - len(path)) for path in paths], dtype=torch.int64)

    @property
    def count(self) -> int:
        return math.prod(self.radices) if self.paths is None else len(self.paths)

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, self.radices) if self.paths is None else self.paths.to(index.device)[index]

    def definition(self, code: tuple[int, ...]) -> dict[str, Any]:
        run = self.call.run(torch.tensor(code, dtype=torch.int64))
        return {name: _whole(run.sites[name]["value"]) for name in run.supports}

    def describe(self, code: tuple[int, ...]) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.definition(code).items()) or "no latent sites"

    def find(self, definition: Any) -> tuple[int, ...]:
        if self.paths is not None or not isinstance(definition, dict):
            return super().find(definition)
        supports = self.call.run().supports
        if set(definition) != set(supports):
            raise EpicurusError(f"a hypothesis gives a value to each of the sites {listing(supports)}")
        code = []
        for name, values in supports.items():
            wanted = torch.as_tensor(definition[name], device=values.device).reshape(-1, 1, values[0].numel())
            matches = (wanted == values.reshape(len(values), -1)).all(-1)
            if not matches.any(-1).all():
                raise EpicurusError(f"the site {name!r} cannot take the value {definition[name]!r}")
            code += matches.long().argmax(-1).tolist()
        return tuple(code)

    @cached_property
    def _slots(self) -> dict[tuple[str, Any], int]:
        """A place in the tally for each value of each element."""
        layouts = [self.elements] if self.paths is None else [self.call.run(code).elements() for code in self.paths]
        keys = dict.fromkeys(key for layout in layouts for name, values in layout for key in _keys(name, values))
        return {key: slot for slot, key in enumerate(keys)}

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        total = weights.new_zeros(len(self._slots))
        if self.paths is None:
            starts = torch.tensor([0, *self.radices[:-1]], device=codes.device).cumsum(0)
            return total.index_add(0, (codes + starts).flatten(), weights.repeat_interleave(self.width))
        for code, weight in zip(codes, weights):
            for (name, values), digit in zip(self.call.run(code).elements(), code):
                total[self._slots[_keys(name, values)[digit]]] += weight
        return total

    def tabulate(self, tally: Tensor) -> pd.Series:
        index = pd.MultiIndex.from_tuples(list(self._slots), names=["site", "value"])
        return pd.Series(tally.numpy(), index, name="probability")


def _whole(value: Tensor) -> Any:
    return (value.long() if (value == value.long()).all() else value).tolist()


def _keys(name: str, values: Tensor) -> list[tuple[str, Any]]:
    return [(name, tuple(value) if isinstance(value, list) else value) for value in _whole(values)]


@dataclass(frozen=True)
class AsGiven(Labels):
    """Labels that the function reads for itself."""

    continuous: bool

    @property
    def measure(self) -> Measure:
        return Measure(density=self.continuous)

    def encode(self, y: Any) -> Tensor:
        return torch.as_tensor(y)


@dataclass(frozen=True)
class Query:
    """The function called on new inputs with y = None."""

    call: Call
    rows: int = 0

    def __len__(self) -> int:
        return self.rows


class Program(Problem):
    """The labels are the site "y" if there is one, and otherwise every observed site."""

    normalised = True

    def __init__(
        self, function: Callable[..., Any], x: Any, y: Any, sites: Sequence[str] | None, resources: Resources
    ) -> None:
        self.model, self.device = function, resources.device
        given = (x, y) if y is not None else (x,) if x is not None else ()
        call = Call(function, tuple(map(self._moved, given)))
        state = torch.get_rng_state()
        first = call.run()
        if not torch.equal(state, torch.get_rng_state()):
            torch.set_rng_state(state)
            raise NotExact("the function draws random numbers outside pyro.sample, so it has no exact posterior")
        latent = {name for name, site in first.sites.items() if not site["is_observed"]}
        if set(sites or ()) - latent:
            raise EpicurusError(f"sites must be among the latent sites, {listing(sorted(latent))}")
        self.call = Call(function, call.arguments, call.find_queries().difference(sites or ()))
        first = self.call.run()
        refuse_unlisted(first)
        self._check(first, resources)
        self._cells = 1 + sum(math.prod(site["fn"].shape()) + site["value"].numel() for site in first.sites.values())
        self._sites = len(first.sites)
        observed = [name for name in first.observed() if not site_is_factor(first.sites[name])]
        self.targets = ["y"] if "y" in observed else observed
        self._rows = len(self._by_row(first))
        self.labels = self._read_labels(first)
        self.vectorised = self._vectorises(len(first.radices))
        self.hypotheses = Assignments(self.call, first, self.vectorised, resources)

    def _moved(self, data: Any) -> Any:
        return data.to(self.device) if isinstance(data, Tensor) else data

    def _check(self, first: Run, resources: Resources) -> None:
        for name in first.observed():
            site = first.sites[name]
            if not isinstance(site["value"], Tensor):
                raise EpicurusError(f"the site {name!r} must observe a tensor, not {type(site['value']).__name__}")
            simple = isinstance(core(site["fn"]), torch.distributions.Bernoulli | torch.distributions.Categorical)
            if simple and site["mask"] is None and not site["fn"].support.check(site["value"]).all():
                raise EpicurusError(f"the site {name!r} observes a value that its distribution cannot take")
        count = math.prod(first.radices)
        resources.check(f"the {amount(count)} values of {listing(first.supports)}", "use fewer sites", count)

    def _read_labels(self, first: Run) -> Labels:
        values = support(first.sites[self.targets[0]]["fn"]) if self.targets else None
        listed = values is not None and values.dim() == 1
        if not listed or isinstance(core(first.sites[self.targets[0]]["fn"]), torch.distributions.Binomial):
            return AsGiven(any(not core(first.sites[name]["fn"]).support.is_discrete for name in self.targets))
        return Classes(tuple(_whole(values)))  # type: ignore[arg-type]

    def _vectorises(self, width: int) -> bool:
        codes = torch.zeros(2, width, dtype=torch.int64, device=self.device)
        try:
            torch.vmap(self._terms)(codes)
        except (RuntimeError, ValueError, TypeError):
            return False
        return True

    @property
    def rows(self) -> int:
        return self._rows

    def bind_prior(self) -> LogWeight:
        return lambda codes: self._both(codes)[0]

    def log_likelihood(self, codes: Tensor) -> Tensor:
        return self._both(codes)[1]

    def log_terms(self, codes: Tensor, prior: LogWeight) -> tuple[Tensor, Tensor]:
        return self._both(codes)

    @property
    def cells(self) -> int:
        return self._cells // 4 + 1

    @property
    def operations(self) -> float:
        return 4.0 * self._cells + (0 if self.vectorised else self._sites * OPERATIONS_A_SITE)

    def _each(self, function: Callable[[Tensor], Tensor], codes: Tensor) -> Tensor:
        if self.vectorised:
            return torch.vmap(function)(codes)
        return torch.stack([function(code) for code in codes])

    def _terms(self, code: Tensor) -> Tensor:
        run = self.call.run(code)
        return torch.stack([run.total(run.supports).to(code.device), run.total(run.observed()).to(code.device)])

    def _both(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        terms = self._each(self._terms, codes)
        for code in codes[terms.isnan().any(1)][:1]:
            run = self.call.run(code)
            name = next(name for name in [*run.supports, *run.observed()] if run.total([name]).isnan())
            where = self.describe(tuple(code.tolist()))
            raise EpicurusError(f"the site {name!r} has a parameter out of range, or NaN, where {where}")
        return terms[:, 0], terms[:, 1]

    def _by_row(self, run: Run) -> Tensor:
        parts = [log_probability(run.sites[name]).flatten() for name in self.targets if name in run.sites]
        return torch.cat(parts) if parts else double([])

    def log_rows(self, codes: Tensor) -> Tensor:
        if not len(codes):
            return torch.zeros(0, self.rows)
        return self._each(lambda code: self._by_row(self.call.run(code)), codes)

    def log_without(self, codes: Tensor) -> Tensor:
        def others(code: Tensor) -> Tensor:
            run = self.call.run(code)
            return run.total([name for name in run.observed() if name not in self.targets]).to(code.device)

        return super().log_without(codes) + self._each(others, codes)[:, None]

    def encode(self, x: Any) -> Query:
        if len(self.targets) != 1 or len(self.call.arguments) != 2:
            raise EpicurusError(
                "to predict, write the function as model(x, y) with the labels in one site, named 'y', that is "
                "sampled when y is None"
            )
        call = Call(self.call.function, (self._moved(x), None), self.call.queries | set(self.targets))
        run = call.run()
        if run.radices != self.call.run().radices:
            raise EpicurusError("the latent sites change with the rows, so the posterior says nothing of new rows")
        return Query(call, math.prod(run.sites[self.targets[0]]["fn"].shape()))

    def predictive(self, codes: Tensor, inputs: Query) -> Tensor | Distribution:
        def target(code: Tensor | None) -> tuple[Any, tuple[int, ...]]:
            distribution = inputs.call.run(code).sites[self.targets[0]]["fn"]
            return core(distribution), distribution.shape()

        @unvalidated()
        def log_classes(code: Tensor) -> Tensor:
            distribution, shape = target(code)
            wide, values = exact(distribution), distribution.enumerate_support(expand=False).flatten()
            return torch.stack([wide.log_prob(value).expand(shape).flatten() for value in values], -1)

        def stacked_parameters(code: Tensor) -> Tensor:
            distribution, shape = target(code)
            return torch.stack([value.double().expand(shape).flatten() for value in parameters(distribution).values()])

        codes = codes.to(self.device)
        if self.labels.classes is not None:
            return self._each(log_classes, codes)
        example, _ = target(None)
        values = self._each(stacked_parameters, codes).unbind(1)
        return type(example)(**dict(zip(parameters(example), values)))
