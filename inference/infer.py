"""The entry point: from a model and data to the posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from ..models.errors import EmptyVersionSpace, EpicurusError
from ..models.frames import snapshot
from ..models.model import Model, Network
from ..models.problem import Problem
from .engine import Engine, tolerance
from .enumeration import Enumeration
from .families import FAMILIES, Family
from .posterior import Origin, Posterior
from .program import Program
from .resources import BUDGET, MEMORY, Resources


def infer(
    model: Model | Callable[..., Any],
    x: Any = None,
    y: Any = None,
    *,
    engine: Literal["auto", "enumerate"] = "auto",
    device: torch.device | str = "cpu",
    budget: float = BUDGET,
    memory: float = MEMORY,
    progress: bool | None = None,
    sites: Sequence[str] | None = None,
) -> Any:
    """The exact `Posterior` of a `Model`, or of a plain Pyro function, which is called with the x and y given.

    `engine="enumerate"` forces brute force, and so does a `device` other than the CPU. A query that would take more
    than `budget` operations (about a nanosecond each) or `memory` bytes is refused before it starts. `progress` turns
    the bar on or off; by default it shows on a terminal. `sites` adds latent sites of a plain function to the
    hypothesis, which otherwise has those that the observations depend on.
    """
    if engine not in ("auto", "enumerate"):
        raise EpicurusError(f"engine must be 'auto' or 'enumerate', not {engine!r}")
    try:
        on_cpu = torch.empty(0, device=device).is_cpu
    except (RuntimeError, AssertionError) as error:
        raise EpicurusError(f"the device {device!r} cannot be used: {error}") from None
    resources = Resources(budget, memory, device, progress)
    again = partial(infer, model, engine=engine, sites=sites, **vars(resources))
    x, y = snapshot(x), snapshot(y)
    if not isinstance(model, Model):
        if not callable(model) or isinstance(model, type):
            raise EpicurusError(f"infer takes a Model or a Pyro function, not {model!r}: wrap a space as Model(space)")
        solve = partial(_solve, None, resources)
        return Posterior(solve(Program(model, x, y, sites, resources)), Origin(x, y, again, solve))
    if sites is not None:
        raise EpicurusError("sites is for plain Pyro functions")
    network = model.bind(x, y)
    if network.y is None:
        raise EpicurusError("y is missing: pass the labels, one per row of x")
    family = FAMILIES.get(type(model.space), Family())
    network = family.settle(network, resources)
    solve = partial(_solve, family.engine if engine == "auto" and on_cpu else None, resources)
    solution, directions = (solve(network), None) if network.labels.settled else _either_way(network, solve)
    return family.posterior(solution, Origin(x, y, again, solve, directions))


def _solve(fast: Callable[[Any, Resources], Engine | None] | None, resources: Resources, problem: Problem) -> Engine:
    return (fast(problem, resources) if fast else None) or Enumeration(problem, resources)


def _either_way(network: Network, solve: Callable[[Problem], Engine]) -> tuple[Engine, dict[Any, float]]:
    """Try each label as the positive one, and keep the higher evidence; on a tie, the label that sorts last."""
    solutions, failures, directions = {}, [], {}
    first, second = network.labels.classes  # type: ignore[misc]
    for classes, y in (((first, second), network.y), ((second, first), 1 - network.y)):
        labels = replace(network.labels, classes=classes, settled=True)  # type: ignore[type-var]
        try:
            model = replace(network.model, positive=classes[1])
            solutions[classes[1]] = solve(replace(network, model=model, labels=labels, y=y))
            directions[classes[1]] = solutions[classes[1]].log_evidence.item()
        except EmptyVersionSpace as failure:
            failures.append(failure)
            directions[classes[1]] = -math.inf
    if not solutions:
        raise max(failures, key=lambda failure: failure.row)
    best = max(directions.values())
    return solutions[second if directions[second] >= best - tolerance(best) else first], directions
