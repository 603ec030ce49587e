"""A fitted scikit-learn tree, as the definition of one of our own trees."""

from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.sparse import spmatrix

from epicurus.models.data.frames import Data
from epicurus.models.data.printing import show_number
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import TreeSet

THRESHOLD_DIGITS = 6


class Nodes(Protocol):
    """scikit-learn's arrays, with an entry for each node. A leaf's children are -1."""

    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray


@runtime_checkable
class FittedTree(Protocol):
    """A fitted `DecisionTreeClassifier` or `DecisionTreeRegressor`."""

    tree_: Nodes

    def decision_path(self, x: Data, /) -> spmatrix: ...


@runtime_checkable
class KnowsColumns(Protocol):
    """An estimator that was fitted on a frame."""

    feature_names_in_: np.ndarray


def tree_definition(trees: TreeSet, x: pd.DataFrame, estimator: FittedTree) -> object:
    """The tree whose tests split the training rows x as the estimator's do.

    The estimator was fitted on the columns of x, or on their `get_dummies`.
    """
    names = list(estimator.feature_names_in_ if isinstance(estimator, KnowsColumns) else x.columns)
    has_dummies = not set(names) <= set(x.columns)
    columns = pd.get_dummies(x).reindex(columns=names, fill_value=False) if has_dummies else x[names]
    inputs = columns if isinstance(estimator, KnowsColumns) else columns.to_numpy()
    reaches = estimator.decision_path(inputs).toarray().T > 0  # Nodes × rows.
    nodes = estimator.tree_
    tests = trees.tests
    passes = tests.passes(trees.x)

    def asks_about(test: int, feature: str) -> bool:
        column = str(tests.attribute(test).name)
        return feature == column or (has_dummies and feature.startswith(f"{column}_"))

    def subtree(node: int) -> object:
        left = nodes.children_left[node]
        right = nodes.children_right[node]
        if left < 0:
            return None
        feature = str(names[nodes.feature[node]])
        passes_to_left = (passes == reaches[left])[:, reaches[node]]
        for test in np.flatnonzero(passes_to_left.all(1) | ~passes_to_left.any(1)).tolist():
            if asks_about(test, feature):
                passing, failing = (left, right) if passes_to_left[test, 0] else (right, left)
                return tests.text(test), subtree(passing), subtree(failing)
        threshold = show_number(nodes.threshold[node], THRESHOLD_DIGITS)
        raise EpicurusError(f"none of the space's tests splits the rows as {feature} <= {threshold} does")

    return subtree(0)
