"""The branches of a function: one for each joint value, of positive probability, of the sites that Python reads."""

import heapq
import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import listing
from epicurus.models.errors import OverBudget, amount

from .runs import Call, Digits
from .survey import Route, Survey, survey

OPERATIONS_A_SITE = 1e6
"""What a site of a branch costs in Python, over its two surveys and its scoring."""
SHARE_FOR_DEPTH = 0.05
"""The part of the budget that may go to finding out whether a function has an end."""
SHALLOW = 20
"""So many choices in a row are allowed under any budget."""
RUNS_BEFORE_ESTIMATE = 32
RANDOM_ROUTES = 9
"""From which the number of branches is estimated."""

_ADVICE = (
    "write it with tensor operations (torch.where, indexing) in place of branches on a site, "
    "and make new tensors (m = m * z) in place of writing a site into old ones (m *= z)"
)


@dataclass(frozen=True, eq=False)
class Branch:
    """One way through a function, and the digits of the sites that lead there."""

    survey: Survey
    fixed: Digits

    @property
    def order(self) -> list[list[int]]:
        """A key that sorts branches by their choices, earliest first."""
        return [self.fixed[name].flatten().tolist() for name in self.survey.sites if name in self.fixed]


def explore(call: Call, resources: Resources, given: Digits | None = None, target: str | None = None) -> list[Branch]:
    """Every branch that agrees with some given digits.

    A survey takes the first possible value at each new choice. Every other value of such a choice, with the choices
    before it as they were, is a route to branches that no other route leads to. The routes from the longest branch go
    first, so that a function with no end soon shows it.
    """
    start = Route(given or {}, target, check=lambda choices, name: _check_depth(choices, name, resources))
    tickets = itertools.count()
    queue = [(0, next(tickets), start.fixed)]
    branches: list[Branch] = []
    sites_run = 0
    while queue:
        _, _, fixed = heapq.heappop(queue)
        found = survey(call, replace(start, fixed=fixed))
        for name, possible in found.options.items():
            taken = found.sites[name].digits
            _afford(len(branches) + len(queue) + _count(possible), found, resources, sites_run)
            for digits in _alternatives(possible, taken):
                heapq.heappush(queue, (-len(found.sites), next(tickets), {**fixed, name: digits}))
            fixed = {**fixed, name: taken}
        branches.append(Branch(found, fixed))
        sites_run += len(found.sites)
        if len(branches) == RUNS_BEFORE_ESTIMATE and queue:
            _afford(_estimate(call, start), found, resources)
    return sorted(branches, key=lambda branch: branch.order)


def _count(possible: Tensor) -> int:
    """The number of joint values of a site's elements."""
    options, elements = possible.sum(0).unique(return_counts=True)
    return math.prod(base**power for base, power in zip(options.tolist(), elements.tolist()))


def _alternatives(possible: Tensor, taken: Tensor) -> Iterator[Tensor]:
    """The joint digits of a site, but for those that were taken."""
    options = [column.nonzero()[:, 0].tolist() for column in possible.T]
    skipped = tuple(taken.flatten().tolist())
    return (torch.tensor(each).reshape(taken.shape) for each in itertools.product(*options) if each != skipped)


def _estimate(call: Call, start: Route) -> int:
    """Knuth's estimate of a tree's leaves: the product of the numbers of options along a random route."""
    route = replace(start, generator=np.random.default_rng(0))
    surveys = [survey(call, route) for _ in range(RANDOM_ROUTES)]
    return statistics.median_low(math.prod(map(_count, each.options.values())) for each in surveys)


def _afford(runs: int, like: Survey, resources: Resources, sites_run: int = 0) -> None:
    """Refuse so many runs like a surveyed one, or the sites that have been run so far, if over the budget."""
    operations = max(runs * len(like.sites), sites_run) * int(OPERATIONS_A_SITE)
    if not resources.allows(operations):
        job = f"running the function {amount(runs)} times, once for each value of {listing(like.steering)},"
        resources.check(job, _ADVICE, operations)


def _check_depth(choices: int, name: str, resources: Resources) -> None:
    """A branch of n choices comes with about n others, so finding it takes about n² runs of a site."""
    if choices > SHALLOW and not resources.allows(choices**2 * OPERATIONS_A_SITE / SHARE_FOR_DEPTH):
        raise OverBudget(
            f"the function makes over {choices - 1} choices in a row, up to the site {name!r}, and may have no end: "
            "give its recursion or loop a greatest depth, or raise the budget setting"
        )
