"""The coefficients and the importance, averaged over the subsets up to a size."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import by_draws, spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.regression import MATRICES_A_FIT, SubsetRegression, Sums
from epicurus.models.settings import narrow

from .moments import OPERATIONS_A_FIT, Moments, Weighted, moments_by_listing, noise_variance, pooled, root_of
from .walk import Walk

if TYPE_CHECKING:
    from .average_kernels import Totals

SQUARES_HELD = 6
"""Matrices of terms × terms, while the covariance is summed and factorised."""
OPERATIONS_A_CUBE = 0.5
"""Of the terms: in solving one subset, and in factorising the covariance of all."""


def _sums_of(engine: Enumeration[Tensor]) -> tuple[SubsetRegression, Sums]:
    problem = narrow(engine.problem, BoundModel)
    regression = narrow(problem.bound_likelihood, SubsetRegression)
    return regression, regression.sums(problem.x, problem.y)


def _totals(engine: Enumeration[Tensor], walk: Walk, what: str, squared: int) -> "tuple[Totals, Weighted]":
    """The kernel's sums, with squares for so many terms; and the subsets that matter but must each be fitted alone."""
    from . import average_kernels as kernels

    subsets = walk.subsets
    engine.afford(
        f"{what.lower()} over",
        engine.size,
        walk.operations + OPERATIONS_A_CUBE * subsets.most_terms**3,
        "coefficients()" if squared else "importance()",
    )
    _, sums = _sums_of(engine)
    rows = sums.stacked.numpy(force=True)
    terms = walk.order[:-1]
    owners = subsets.column_numbers.numpy()[terms]
    noise = noise_variance(np.ones(1), sums.rows).item()
    side = max(subsets.most_terms, subsets.max_size) + 1
    scratch = np.empty((3, side, side))
    totals = kernels.Totals(
        np.zeros(2), np.zeros(len(terms)), np.zeros((squared, squared)), np.zeros(len(subsets.names))
    )
    awkward = []
    for start, stop in engine.resources.track(spans(engine.size, walk.lanes), what):
        log_posterior = (engine.joint(start, stop) - engine.log_total).detach()
        if log_posterior.max() < engine.floor:
            continue
        block = walk.block(start)
        weights = np.pad(log_posterior.exp().where(log_posterior > engine.floor, 0.0).numpy(), (block.leading, 0))
        stack = block.stack(rows)
        kernels.average(stack, walk.bounds, block.route, block.verdicts, weights, noise, owners, scratch, totals)
        left = torch.from_numpy(np.flatnonzero(weights[block.leading :]))
        awkward.append((start + left, log_posterior[left]))
    index, log_posteriors = map(torch.cat, zip(*awkward))
    return totals, (index, log_posteriors)


def walked_moments(engine: Enumeration[Tensor], walk: Walk) -> Moments:
    """Those of the coefficients."""
    terms = walk.order[:-1]
    job = f"the covariance of {len(terms):,} coefficients"
    memory = 8 * SQUARES_HELD * len(terms) ** 2
    engine.resources.check(job, by_draws("coefficients()"), OPERATIONS_A_CUBE * len(terms) ** 3, memory)
    totals, awkward = _totals(engine, walk, "Averaging coefficients", max(len(terms), 1))
    weight, noise = totals.scalars
    mean = totals.means / (weight or 1.0)
    covariance = totals.squares[: len(terms), : len(terms)] - weight * np.outer(mean, mean)
    walked = Moments(weight, mean, root_of(covariance), noise).among(terms, len(walk.design.terms))
    return pooled([walked, *moments_by_listing(engine, lambda: [awkward])])


def walked_gains(engine: Enumeration[Tensor], walk: Walk) -> np.ndarray:
    """For each column, the posterior mean of how much the residual would rise without it."""
    totals, (index, log_posterior) = _totals(engine, walk, "Weighing columns", 0)
    regression, sums = _sums_of(engine)
    terms = walk.subsets.most_terms
    engine.afford("weighing the columns of", len(index), OPERATIONS_A_FIT * (terms + 1), "importance()")
    cells = walk.subsets.width + MATRICES_A_FIT * (terms + 1) * len(sums.stacked)
    gains = totals.gains
    for start, stop in spans(len(index), engine.cells // cells):
        codes = engine.codes(index[start:stop]).cpu()
        gains += regression.residual_gains(codes, log_posterior[start:stop].exp(), sums).numpy()
    return gains
