"""The entry point: from a model and data to the posterior."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from epicurus.inference.programs.program import Program
from epicurus.models.data.frames import snapshot
from epicurus.models.errors import EmptyVersionSpace, EpicurusError
from epicurus.models.model import BoundModel, Model
from epicurus.models.problem import Problem

from .distributed import Distributed
from .engine import Engine, tolerance
from .enumeration import Enumeration
from .posterior import Origin, Posterior
from .registry import FAMILIES, Family
from .resources import BUDGET, MEMORY, Resources

Solve = Callable[[Problem], Engine]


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
    executor: Executor | None = None,
) -> Any:
    """The exact `Posterior` of a `Model`, or of a plain Pyro function, which is called with the x and y given.

    `engine="enumerate"` forces brute force, and so does a `device` other than the CPU. A query that would take more
    than `budget` operations (about a nanosecond each) or `memory` bytes is refused before it starts. `progress` turns
    the bar on or off; by default it shows on a terminal. `sites` adds latent sites of a plain function to the
    hypothesis, which otherwise has those that the observations depend on. With an `executor`, enumeration runs as
    its tasks, and has no gradient.
    """
    if engine not in ("auto", "enumerate"):
        raise EpicurusError(f"engine must be 'auto' or 'enumerate', not {engine!r}")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise EpicurusError(f"the device {device!r} cannot be used: {error}") from None
    return _infer(Resources(budget, memory, device, progress, executor), engine == "auto", sites, model, x, y)


def _infer(resources: Resources, fast: bool, sites: Sequence[str] | None, model: Any, x: Any, y: Any) -> Posterior:
    x, y, again = snapshot(x), snapshot(y), partial(_infer, resources, fast, sites)
    if not isinstance(model, Model):
        if not callable(model) or isinstance(model, type):
            raise EpicurusError(f"infer takes a Model or a Pyro function, not {model!r}: wrap a space as Model(space)")
        solve: Solve = partial(_solve, None, resources)
        return Posterior(solve(Program(model, x, y, sites, resources)), Origin(model, x, y, again, solve))
    if sites is not None:
        raise EpicurusError("sites is for plain Pyro functions")
    problem = model.bind(x, y)
    if problem.y is None:
        raise EpicurusError("y is missing: pass the labels, one per row of x")
    problem, solve = solver(problem, resources, fast)
    solution, directions = (solve(problem), None) if problem.labels.settled else _either_way(problem, solve)
    return _family(model).posterior(solution, Origin(model, x, y, again, solve, directions))


def prior_of(model: Model, x: Any, y: Any) -> Posterior:
    """The prior over the H that this data fixes, even if no hypothesis fits it."""
    problem, solve = solver(model.bind(x, y), Resources())
    problem.labels.require_settled()
    return Posterior(solve(problem.head(0)), Origin(model, x, y, infer, solve))


def _family(model: Model) -> Family:
    return FAMILIES.get(type(model.space), Family())


def solver(problem: BoundModel, resources: Resources, fast: bool = True) -> tuple[BoundModel, Solve]:
    """The network with its space's open settings filled in, and the function that solves it and its relatives."""
    family = _family(problem.model)
    engine = family.engine if fast and torch.device(resources.device).type == "cpu" else None
    return family.settle(problem, resources), partial(_solve, engine, resources)


def _solve(fast: Callable[[Any, Resources], Engine | None] | None, resources: Resources, problem: Problem) -> Engine:
    brute_force = Enumeration if resources.executor is None else Distributed
    return (fast(problem, resources) if fast else None) or brute_force(problem, resources)


def _either_way(problem: BoundModel, solve: Solve) -> tuple[Engine, dict[Any, float]]:
    """Try each label as the positive one, and keep the higher evidence; on a tie, the label that sorts last."""
    solutions, failures, directions = {}, [], {}
    first, second = problem.labels.classes  # type: ignore[misc]
    for classes, y in (((first, second), problem.y), ((second, first), 1 - problem.y)):
        labels = replace(problem.labels, classes=classes, settled=True)  # type: ignore[type-var]
        try:
            model = replace(problem.model, positive=classes[1])
            solutions[classes[1]] = solve(replace(problem, model=model, labels=labels, y=y))
            directions[classes[1]] = solutions[classes[1]].log_evidence.item()
        except EmptyVersionSpace as failure:
            failures.append(failure)
            directions[classes[1]] = -math.inf
    if not solutions:
        raise max(failures, key=lambda failure: failure.row)
    best = max(directions.values())
    return solutions[second if directions[second] >= best - tolerance(best) else first], directions
