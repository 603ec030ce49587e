"""Running a user's Pyro function with its latent sites set from a code."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from epicurus.models.errors import EpicurusError, NotExact
from epicurus.models.logspace import double

from .sites import core, log_probability, placeholder, support, unvalidated

OPERATIONS_A_SITE = 3e5
"""What running one site in Python costs."""


class Run(Messenger):
    """One execution. Latent sites take their values from the digits of `code`, and zeros once those run out.

    Sites in `queries` get a placeholder and are left out of the joint, which sums them out: nothing depends on them.
    So does a site that has no finite support, until it is known whether anything does.
    """

    def __init__(self, code: Any, queries: Collection[str], forced: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.code, self.queries, self.forced = code, queries, forced or {}
        self.sites: dict[str, dict[str, Any]] = {}
        self.supports: dict[str, Tensor] = {}
        self.radices: list[int] = []

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        name, distribution = site["name"], site["fn"]
        if site_is_subsample(site):
            if site["value"] is None and distribution.subsample_size not in (None, distribution.size):
                raise NotExact(f"the plate {name!r} takes a random subsample: remove its subsample_size")
            return
        if name in self.sites:
            raise EpicurusError(f"two sites are called {name!r}: give each its own name")
        self.sites[name] = site
        if not site["is_observed"]:
            site["value"], site["done"] = self._value(name, distribution), True

    def _value(self, name: str, distribution: Any) -> Tensor:
        if name in self.forced:
            return self.forced[name]
        if isinstance(core(distribution), dist.Delta):
            return core(distribution).v
        values = None if name in self.queries else support(distribution)
        if values is None:
            return placeholder(distribution)
        start, elements = len(self.radices), math.prod(distribution.shape()) // values[0].numel()
        self.radices += [len(values)] * elements
        self.supports[name] = values
        chosen = self.code[start : start + elements]
        chosen = torch.cat([chosen, chosen.new_zeros(elements - len(chosen))]).to(values.device)
        return values[chosen].reshape(distribution.shape())

    def observed(self) -> list[str]:
        return [
            name for name, site in self.sites.items() if site["is_observed"] and not site["infer"].get("_deterministic")
        ]

    def unlisted(self) -> list[str]:
        """Latent sites that are neither enumerated, nor fixed by other sites, nor queries."""
        return [
            name
            for name, site in self.sites.items()
            if not (site["is_observed"] or name in self.supports or name in self.queries)
            and not isinstance(core(site["fn"]), dist.Delta)
        ]

    def total(self, names: Collection[str]) -> Tensor:
        return sum((log_probability(self.sites[name]).sum() for name in names), double(0.0))

    def elements(self) -> list[tuple[str, Tensor]]:
        """The name and the possible values of each digit of the code."""
        found = []
        for name, values in self.supports.items():
            shape = self.sites[name]["value"].shape
            for place in np.ndindex(*shape[: len(shape) - values.dim() + 1]):
                found.append((f"{name}{list(place) if place else ''}", values))
        return found


@dataclass(frozen=True)
class Call:
    """A function with its arguments."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    queries: frozenset[str] = frozenset()

    def run(self, code: Any = None, forced: dict[str, Tensor] | None = None) -> Run:
        code = torch.zeros(0, dtype=torch.int64) if code is None else code
        with unvalidated(), Run(code, self.queries, forced) as run:
            self.function(*self.arguments)
        return run

    def find_queries(self) -> frozenset[str]:
        """The latent sites that no observation depends on. With nothing observed, every site is of interest."""
        run = self.run()
        needed, latent = run.observed(), [name for name, site in run.sites.items() if not site["is_observed"]]
        for name in reversed(latent):
            if self._influences(name, run.sites[name]["value"], needed):
                needed.append(name)
        return frozenset(latent).difference(needed) if set(needed) & set(latent) else frozenset()

    def _influences(self, name: str, value: Tensor, others: list[str]) -> bool:
        """With `out_dims=None`, vmap fails if the result, or the path to it, depends on the mapped value."""

        def score(one: Tensor) -> Tensor:
            return self.run(forced={name: one}).total(others)

        try:
            torch.vmap(score, out_dims=None)(torch.stack([value, value]))
        except (RuntimeError, ValueError, TypeError):
            return True
        return False


def refuse_unlisted(run: Run) -> None:
    for name in run.unlisted():
        raise NotExact(
            f"the site {name!r} is {type(core(run.sites[name]['fn'])).__name__}, whose values cannot be listed, so it "
            "cannot be summed out exactly: observe it, or put it on a grid with a Categorical"
        )
