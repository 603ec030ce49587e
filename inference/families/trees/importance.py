"""The posterior mean of each column's credit, as a share of the labels' variation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.models.bound import BoundModel
from epicurus.models.families.trees import TreeSet
from epicurus.models.families.trees.importance import credits, scores_of, variation
from epicurus.models.settings import narrow

from .engine import TreeEngine
from .explaining.paths import listed

if TYPE_CHECKING:
    from .kernels.layout import Training
    from .sums import Recurrence

STATISTICS = 3
"""The sums that a node keeps for each score: of 1, of the score and of its square."""


def importance_of(engine: Engine, weight: float) -> Tensor:
    """By column, under one of the `components` of a posterior, which has this weight."""
    problem = narrow(engine.problem, BoundModel)
    trees = narrow(problem.hypotheses, TreeSet)
    by_column = torch.zeros(len(trees.attributes), dtype=torch.float64)
    scores = scores_of(problem)
    total = variation(scores, problem.counts)
    if total == 0:
        return by_column
    if isinstance(engine, TreeEngine):
        by_test = torch.from_numpy(engine.expected(weight, _scored(engine.recurrence, scores)).credits)
        return by_column.index_add(0, trees.tests.columns, by_test) / total
    each = listed(engine)
    cells = problem.cells + STATISTICS * scores.shape[1] * (trees.groups + len(scores))
    for index, log_posterior in each.weighted(each.floor, cells, "Importance"):
        by_column += log_posterior.exp().cpu() @ credits(trees, each.codes(index).cpu(), problem, scores)
    return by_column / total


def _scored(recurrence: Recurrence, scores: Tensor) -> Training:
    """The training rows, with scores in place of any numeric labels."""
    from .kernels.layout import NumberLeaves
    from .training import training_of

    if not recurrence.training.numeric:
        return recurrence.training
    # Only the sums of the ranks are read, so any likelihood will do.
    flat = np.zeros(len(recurrence.cells.places) + 2)
    ranks = scores[:, 0].numpy()
    return training_of(recurrence.cells, flat, flat, NumberLeaves(), np.stack([ranks, ranks**2]))
