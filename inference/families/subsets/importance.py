"""How much worse the regressions would fit without each column."""

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.subset_tables import halves
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.families.subsets.regression import SubsetRegression
from epicurus.models.settings import narrow

from .averages import walked_gains
from .elimination import Block, Elimination
from .walk import Walk


def variance_lost(engine: Enumeration[Tensor]) -> np.ndarray:
    """For each column, Σ_S P(S) · (residual(S less the column) - residual(S)) over the labels' sum of squares."""
    problem = narrow(engine.problem, BoundModel)
    regression = narrow(problem.bound_likelihood, SubsetRegression)
    subsets = regression.hypotheses
    sums = regression.sums(problem.x, problem.y)
    if subsets.is_limited:
        gains = walked_gains(engine, Walk(subsets))
    else:
        gains = _gains(engine, subsets, sums.stacked.numpy(force=True))
    return np.maximum(gains, 0.0) / (sums.label_squares.item() or 1.0)


def _gains(engine: Enumeration[Tensor], subsets: SubsetSet, rows: np.ndarray) -> np.ndarray:
    elimination = Elimination(subsets)
    inner = subsets.free[: elimination.inner]
    engine.afford(
        "weighing the columns of",
        engine.size,
        elimination.operations * (len(subsets.names) - len(inner) + 2) / 2,
        "importance()",
    )

    lost = dict.fromkeys(subsets.names, 0.0)
    for start, stop in engine.resources.track(spans(engine.size, elimination.lanes), "Importance"):
        log_posterior = engine.joint(start, stop) - engine.log_total
        if log_posterior.max() < engine.floor:
            continue
        chances = log_posterior.exp()
        block = Block(elimination, start)
        residuals = torch.from_numpy(block.fit(rows))
        for position, name in enumerate(inner):
            without, within = halves(residuals, position)
            lost[name] += (halves(chances, position)[1] * (without - within)).sum().item()
        for name in {subsets.design.column_of[term] for term in block.always_in}:
            without = torch.from_numpy(Block(elimination, start, (name,)).fit(rows))
            lost[name] += (chances @ (without - residuals)).item()
    return np.array(list(lost.values()))
