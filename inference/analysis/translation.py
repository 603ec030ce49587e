"""Finding another learner's hypothesis in H. An error says why it is not there."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import as_frame
from epicurus.models.errors import EmptyVersionSpace, EpicurusError
from epicurus.models.families.explicit import rows_of
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.problem import Hypothesis

MOST_PROBED = 20_000


def translate(posterior: Posterior, found: Any, probe: Any = None) -> Hypothesis:
    problem: Any = posterior._problem
    if hasattr(found, "tree_") and isinstance(problem.hypotheses, TreeSet):
        return posterior.hypothesis(_tree(problem, as_frame(posterior.data[0]), found))
    predicts = callable(found) or hasattr(found, "predict")
    if (
        isinstance(found, Hypothesis)
        or not predicts
        or not isinstance(problem, BoundModel)
        or "label" not in problem.model.space.supplies
    ):
        return posterior.hypothesis(found)
    return _by_behaviour(
        posterior, problem, found, _every_input(problem, posterior.data[0]) if probe is None else probe
    )


def _every_input(problem: BoundModel, x: Any) -> Any:
    """All combinations of the columns' values if there are few, and otherwise the training rows."""
    attributes = getattr(getattr(problem.hypotheses, "tests", problem.hypotheses), "attributes", None)
    if attributes is None or any(each.cuts is not None for each in attributes):
        return x
    if math.prod(each.levels for each in attributes) > MOST_PROBED:
        return x
    values = ([each.value(level) for level in range(each.levels)] for each in attributes)
    frame = pd.DataFrame(itertools.product(*values), columns=attributes.names)
    return frame if hasattr(x, "columns") else frame.to_numpy() if np.ndim(x) > 1 else frame.iloc[:, 0].tolist()


def _by_behaviour(posterior: Posterior, problem: BoundModel, function: Any, probe: Any) -> Hypothesis:
    """The most probable hypothesis, under the prior, of those that agree with the function on the probe."""
    said = list(function.predict(probe)) if hasattr(function, "predict") else list(map(function, rows_of(probe)))
    classes = problem.labels.classes or ()
    labels = [
        classes[int(each)] if isinstance(each, bool | np.bool_) and each not in classes else each for each in said
    ]
    model = replace(problem.model, likelihood=NoiseFree())
    agreeing = replace(problem, model=model, x=problem.encode(probe), targets=problem.labels.encode(labels))
    try:
        return Hypothesis(problem, posterior._origin.solver.afresh().solve(agreeing).top(1)[0])
    except EmptyVersionSpace as error:
        example = rows_of(probe)[error.row - 1]
        raise EpicurusError(
            f"no hypothesis agrees with it on {example} and the {error.row - 1} inputs before"
        ) from None


def _tree(problem: Any, x: pd.DataFrame, estimator: Any) -> Any:
    """A scikit-learn tree, fitted on these columns or on their `get_dummies`, as a definition."""
    names = list(getattr(estimator, "feature_names_in_", x.columns))
    columns = x if set(names) <= set(x.columns) else pd.get_dummies(x).reindex(columns=names, fill_value=False)
    inputs = columns[names] if hasattr(estimator, "feature_names_in_") else columns.to_numpy()
    tree, tests, reaches = estimator.tree_, problem.hypotheses.tests, estimator.decision_path(inputs).toarray().T > 0
    passes = tests.passes(problem.hypotheses.x)
    owners = [str(tests.attributes[j].name) for j in tests.ranges[:, 0].tolist()]

    def convert(node: int) -> Any:
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return None
        name, agree = str(names[tree.feature[node]]), (passes == reaches[left])[:, reaches[node]]
        for test in np.flatnonzero(agree.all(1) | ~agree.any(1)):
            if name == owners[test] or (columns is not x and name.startswith(f"{owners[test]}_")):
                return tests.text(test), *map(convert, (left, right) if agree[test, 0] else (right, left))
        raise EpicurusError(f"none of the space's tests splits the rows as {name} <= {tree.threshold[node]:.6g} does")

    return convert(0)
