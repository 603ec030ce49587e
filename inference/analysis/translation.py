"""Finding another learner's hypothesis in H. An error says why it is not there."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data, as_frame, as_series, plain
from epicurus.models.errors import EmptyVersionSpace, EpicurusError
from epicurus.models.families.conjunctions import ConjunctionSet
from epicurus.models.families.explicit.functions import rows_of
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.problem import Hypothesis

from .fitted_trees import FittedTree, tree_definition

MOST_PROBED = 20_000


@runtime_checkable
class Predicts(Protocol):
    """A fitted estimator."""

    def predict(self, x: Data, /) -> Data: ...


Function = Predicts | Callable[[object], object]
"""A hypothesis that is known only by what it says: an estimator, or a function of one row."""


def translate(posterior: Posterior, found: object, probe: Data | None = None) -> Hypothesis:
    """The member of the posterior's H that a learner's answer stands for."""
    problem = posterior._problem
    if isinstance(found, Hypothesis) or not isinstance(problem, BoundModel):
        return posterior.hypothesis(found)
    x = posterior._origin.x
    if isinstance(found, FittedTree) and isinstance(problem.hypotheses, TreeSet):
        return posterior.hypothesis(tree_definition(problem.hypotheses, as_frame(x), found))
    if (isinstance(found, Predicts) or callable(found)) and "label" in problem.model.space.supplies:
        return _by_behaviour(
            posterior, problem, found, _every_input(problem, posterior.data[0]) if probe is None else probe
        )
    return posterior.hypothesis(found)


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


def _by_behaviour(posterior: Posterior, problem: BoundModel, function: Function, probe: Data) -> Hypothesis:
    """The most probable hypothesis, under the prior, of those that agree with the function on the probe."""
    classes = problem.labels.classes or ()

    def as_label(answer: object) -> object:
        """True and False stand for a concept's positive and negative labels."""
        return classes[int(answer)] if isinstance(answer, bool | np.bool_) and answer not in classes else answer

    targets = problem.labels.encode([as_label(answer) for answer in _answers(function, probe)])
    model = replace(problem.model, likelihood=NoiseFree())
    agreeing = replace(problem, model=model, x=problem.encode(probe), targets=targets)
    try:
        return Hypothesis(problem, posterior._origin.solver.afresh().solve(agreeing).top(1)[0])
    except EmptyVersionSpace as error:
        before = error.row - 1
        example = rows_of(probe)[before]
        raise EpicurusError(f"no hypothesis agrees with it on {example} and the {before} inputs before") from None
