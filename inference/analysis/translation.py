"""Finding another learner's hypothesis in H. An error says why it is not there."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from torch import Tensor
from torch.distributions import Distribution, Uniform

from epicurus.inference.concepts import gives_labels
from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion, UnionSet
from epicurus.models.data.frames import Data, as_frame, as_series, plain
from epicurus.models.data.labels import read_numbers
from epicurus.models.data.rows import rows_of
from epicurus.models.errors import EmptyVersionSpace, EpicurusError, ImpossibleData, OverBudget
from epicurus.models.families.conjunctions import ConjunctionSet
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.likelihoods.own import NumberLikelihood
from epicurus.models.problem import Hypothesis

from .fitted_trees import FittedTree, tree_definition

MOST_PROBED = 20_000
SAME_NUMBER = 1e-6
"""Numbers agree if they are within this share of their usual size, which allows for float32."""


@runtime_checkable
class Predicts(Protocol):
    """A fitted estimator."""

    def predict(self, x: Data, /) -> Data: ...


Function = Predicts | Callable[[object], object]
"""A hypothesis that is known only by what it says: an estimator, or a function of one row."""


def translate(posterior: Posterior, found: object, probe: Data | None = None) -> Hypothesis:
    """The member of the posterior's H that a learner's answer stands for."""
    problem = posterior._problem
    if isinstance(problem, BoundUnion):
        return _in_union(posterior, problem, found, probe)
    if isinstance(found, Hypothesis) or not isinstance(problem, BoundModel):
        return posterior.hypothesis(found)
    if isinstance(found, FittedTree) and isinstance(problem.hypotheses, TreeSet):
        return posterior.hypothesis(tree_definition(problem.hypotheses, as_frame(posterior._origin.x), found))
    is_comparable = gives_labels(problem) or "value" in problem.model.space.supplies
    if is_comparable and (isinstance(found, Predicts) or callable(found)):
        inputs = _every_input(problem, posterior.data[0]) if probe is None else probe
        return _by_behaviour(posterior, problem, found, inputs)
    return posterior.hypothesis(found)


def _in_union(posterior: Posterior, union: BoundUnion, found: object, probe: Data | None) -> Hypothesis:
    """An answer may name its part. If it does not, and several parts have it, it stands for the most probable."""
    if isinstance(found, Hypothesis) and isinstance(found.problem, BoundUnion):
        return posterior.hypothesis(found)
    names = union.hypotheses.names
    match found:
        case (Hashable() as name, answer) if name in names:
            numbers = [names.index(name)]
        case Hypothesis():
            answer = found
            numbers = _parts_for(found, union)
        case _:
            answer = found
            numbers = list(range(len(names)))

    origin = posterior._origin
    members = []
    reasons = []
    for number in numbers:
        part = union.parts[number]
        own = origin.solver.posterior(part, replace(origin, model=part.model, solver=origin.solver.for_part(number)))
        try:
            members.append(Hypothesis(union, union.hypotheses.join(number, translate(own, answer, probe).code)))
        except OverBudget:
            raise
        except EpicurusError as error:
            reasons.append(f"in {names[number]!r}, {error}")
    if not members:
        raise EpicurusError("; ".join(reasons) or "no part of the Union is of its family")
    return max(members, key=lambda h: posterior.score(h).log_joint)


def _parts_for(h: Hypothesis, union: BoundUnion) -> list[int]:
    """The part that a hypothesis came from, or else those of its family. Other families' definitions differ."""
    home = h.problem.hypotheses
    parts = list(enumerate(union.hypotheses.parts))
    own = [number for number, part in parts if part is home]
    return own or [number for number, part in parts if isinstance(part, type(home) | UnionSet)]


def _every_input(problem: BoundModel, x: Data | None) -> Data:
    """All combinations of the columns' values if there are few, in the form of x; and otherwise the training rows."""
    if x is None:
        return [None]
    if not isinstance(problem.hypotheses, ConjunctionSet | FormulaSet):
        return x
    attributes = problem.hypotheses.attributes
    has_intervals = any(attribute.cuts is not None for attribute in attributes)
    if has_intervals or math.prod(attribute.levels for attribute in attributes) > MOST_PROBED:
        return x
    values = [[attribute.value(level) for level in range(attribute.levels)] for attribute in attributes]
    frame = pd.DataFrame(itertools.product(*values), columns=attributes.names)
    if isinstance(plain(x), pd.DataFrame | Mapping):
        return frame
    return frame.to_numpy() if np.ndim(plain(x)) > 1 else frame.iloc[:, 0].tolist()


def _answers(function: Function, probe: Data) -> list[object]:
    if isinstance(function, Predicts):
        return as_series(function.predict(probe)).tolist()
    return [function(row) for row in rows_of(probe)]


@dataclass(frozen=True)
class _SameNumber(NumberLikelihood):
    """It refutes the hypotheses whose number for a row is not the label, but for rounding."""

    tolerance: float

    def distribution(self, values: Tensor) -> Distribution:
        return Uniform(values - self.tolerance, values + self.tolerance, validate_args=False)


def _agreeing(problem: BoundModel, probe: Data, answers: list[object]) -> BoundModel:
    """The problem whose data refutes just those hypotheses that give other answers on the probe."""
    likelihood: Likelihood
    if gives_labels(problem):
        labels = problem.labels
        targets = labels.encode([_as_label(answer, labels.classes or ()) for answer in answers])
        likelihood = NoiseFree()
    else:
        labels = read_numbers(answers)
        targets = labels.encode(answers)
        likelihood = _SameNumber(SAME_NUMBER * (abs(labels.location) + labels.scale))
    model = replace(problem.model, likelihood=likelihood)
    return replace(problem, model=model, labels=labels, x=problem.encode(probe), targets=targets)


def _as_label(answer: object, classes: Sequence[Hashable]) -> object:
    """True and False stand for a concept's positive and negative labels."""
    return classes[int(answer)] if isinstance(answer, bool | np.bool_) and answer not in classes else answer


def _by_behaviour(posterior: Posterior, problem: BoundModel, function: Function, probe: Data) -> Hypothesis:
    """The most probable hypothesis, under the prior, of those that agree with the function on the probe."""
    agreeing = _agreeing(problem, probe, _answers(function, probe))
    try:
        return Hypothesis(problem, posterior._origin.solver.afresh().solve(agreeing).top(1)[0])
    except EmptyVersionSpace as error:
        before = error.row - 1
        example = rows_of(probe)[before]
        raise EpicurusError(f"no hypothesis agrees with it on {example} and the {before} inputs before") from None
    except ImpossibleData:
        raise EpicurusError(f"no hypothesis agrees with it on all {agreeing.rows:,} inputs") from None
