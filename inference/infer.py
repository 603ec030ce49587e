"""From a model and data to the posterior."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np

from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion
from epicurus.models.counts import RowCounts, read_counts, require_room_to_repeat
from epicurus.models.data.frames import Data, snapshot, target_name
from epicurus.models.errors import EpicurusError, ImpossibleData, longest_lasting
from epicurus.models.problem import Problem
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow
from epicurus.models.specification import Learnable, Model, Union, check_learnable, join, models_in, must_repeat

from .algorithms.ranking import tolerance
from .concepts import direction_matters
from .draws.draws import Draws
from .draws.training import Training
from .engine import Engine
from .families.networks.questions.asking import NetworkUnionPosterior
from .posterior import Display, Origin, Posterior
from .programs.posterior import FunctionPosterior
from .programs.program import Program
from .registry import family_of, has_own_engine
from .sampling.driver import Request, run_sampler
from .solver import Limits, Solver
from .unions.posterior import UnionPosterior


class Oriented(NamedTuple):
    """A concept's problem with its positive label chosen, its solution or why it has none, and each log evidence."""

    problem: BoundModel
    solution: Engine | ImpossibleData
    directions: dict[Hashable, float]


def needs_each_example(model: Learnable, x: Data | None, y: Data | None, counts: np.ndarray) -> bool:
    """Whether some part of a model, or an engine for it, does not work from counts."""
    return must_repeat(model, x, y, counts) or any(has_own_engine(each.space) for each in models_in(model))


@dataclass(frozen=True)
class Inference(Solver):
    """A solver that starts from the user's model and data, and ends with a `Posterior`."""

    sites: Sequence[str] | None = None
    display: Display | None = None

    @classmethod
    def showing(cls, display: Display | None, **limits: Unpack[Limits]) -> Inference:
        """Inference under the settings of `infer`, whose results show themselves through `display`."""
        solver = Solver.within(**limits)
        return cls(solver.resources, solver.brute_force, limits.get("sites"), display)

    def infer(self, model: Learnable, x: Data | None, y: Data | None, counts: Data | None = None) -> Posterior:
        """The posterior, of copies of the data and of the model's settings."""
        return self.afresh().infer_sharing(model, x, y, read_counts(counts, x, y))

    @computing(gradients=True)
    def infer_sharing(
        self, model: Learnable, x: Data | None, y: Data | None, counts: RowCounts = None, repeat: bool = False
    ) -> Posterior:
        """`infer` with this solver's cache, for the same data and for models that differ in their prior alone.

        With `repeat`, counted rows are written out even if this model could do without.
        """
        check_learnable(model)
        if self.sites is not None and isinstance(model, Model):
            raise EpicurusError("sites is for Pyro functions")
        if isinstance(model, Model | Union):
            model = model.snapshot()
        x = snapshot(x)
        y = snapshot(y)
        problem = self._bind(model, x, y, counts, repeat or self._repeats(model, x, y, counts))
        directions = None
        if isinstance(problem, BoundModel) and not problem.labels.settled:
            problem, found, directions = self._orient(problem)
            if isinstance(found, ImpossibleData):
                raise found
            solution = found
        else:
            solution = self.solve(problem)
        return self.posterior(problem, Origin(model, x, y, self, directions, counts), lambda: solution)

    @computing()
    def sample(self, model: Model, x: Data | None, y: Data | None, counts: Data | None, request: Request) -> Draws:
        """Draws from Markov chains, given copies of the data and of the model's settings."""
        check_learnable(model)
        if self.sites is not None or self.brute_force or not self.resources.on_cpu:
            raise EpicurusError("sites, engine and device are settings of infer: a sampler has no use for them")
        sampler = family_of(model.space)[0].sampler if isinstance(model, Model) else None
        if sampler is None:
            raise EpicurusError(
                "only a Model of Forests, Networks or Subsets has a sampler: for exact draws of any other, use "
                "ep.infer(...).draws()"
            )
        given = read_counts(counts, x, y)
        repeat = self._repeats(model, x, y, given)
        x = snapshot(x)
        inference = self.afresh()
        problem = narrow(inference._bind(model.snapshot(), x, snapshot(y), given, repeat), BoundModel)
        draws = run_sampler(sampler(problem, inference.resources), Training(problem, x, target_name(y)), request)
        draws._plot = None if self.display is None else self.display.plot
        return draws

    def prior(self, model: Model | Union, x: Data, y: Data) -> Posterior:
        """The prior over the H that this data fixes, even if no hypothesis fits it."""
        problem = self.afresh()._bind(model, x, y)
        problem.labels.require_settled()
        return self.posterior(problem.select(slice(0)), Origin(model, x, y, self.afresh()))

    def posterior(self, problem: Problem, origin: Origin, solve: Callable[[], Engine] | None = None) -> Posterior:
        """The family's kind of posterior for a problem."""
        return posterior_kind(problem)(problem, origin, solve)

    def _repeats(self, model: Learnable, x: Data | None, y: Data | None, counts: RowCounts) -> bool:
        """Whether the rows must be written out as often as they occur. If that would not fit, it is refused."""
        if counts is None or not needs_each_example(model, x, y, counts):
            return False
        require_room_to_repeat(x, counts, self.resources.memory)
        return True

    def _bind(
        self, model: Learnable, x: Data | None, y: Data | None, counts: RowCounts = None, repeat: bool = False
    ) -> Problem:
        if isinstance(model, Model):
            problem = model._bind_counted(x, y, counts, repeat)
            if problem.targets is None:
                raise EpicurusError("y is missing: pass the labels, one per row of x")
            return self.settle(problem)
        if not isinstance(model, Union):
            return Program(model, x, y, self.sites, self.resources)
        parts = []
        for number, each in enumerate(model.models.values()):
            solver = self.for_part(number)
            part = solver._bind(each, x, y, counts, repeat)
            if isinstance(part, BoundModel) and not part.labels.settled:
                part = solver._orient(part).problem
            parts.append(part)
        return join(model, parts)

    def _orient(self, problem: BoundModel) -> Oriented:
        """Try each label as the positive one, and keep the higher evidence.

        A tie is for the user to settle, unless it changes no prediction: then the label that sorts last is kept. So it
        is if neither fits, as the choice must not depend on the order of the rows.
        """
        first, second = problem.labels.classes or ()
        problems = {label: problem.with_positive(label) for label in (second, first)}
        engines, directions, failures = {}, {}, []
        for label, own in problems.items():
            try:
                engines[label] = self.solve(own)
                directions[label] = engines[label].log_evidence.item()
            except ImpossibleData as failure:
                directions[label] = -math.inf
                failures.append(failure)
        if not engines:
            return Oriented(problems[second], longest_lasting(failures), directions)
        best = max(directions.values())
        tied = [label for label, value in directions.items() if value >= best - tolerance(best)]
        if len(tied) > 1 and direction_matters(problem, engines[first], engines[second]):
            raise EpicurusError(
                f"the data fits {first!r} and {second!r} equally well as the label that the hypotheses describe: "
                "name the positive label (positive=...)"
            )
        return Oriented(problems[tied[0]], engines[tied[0]], directions)


def posterior_kind(problem: Problem) -> type[Posterior]:
    """The class that has the queries of a problem's family."""
    if isinstance(problem, BoundModel):
        return family_of(problem.model.space)[0].posterior
    if isinstance(problem, BoundUnion):
        return NetworkUnionPosterior if problem.labels.predicted == "row" else UnionPosterior
    return FunctionPosterior if isinstance(problem, Program) else Posterior
