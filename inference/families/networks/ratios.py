"""The evidence with one row more or one fewer, as a ratio to the evidence, for many rows.

A row multiplies the weight of each parent set by a factor, so the ratio is the posterior mean of a product of factors.
All the logarithms and exponentials of the sum over graphs belong to the posterior, and are the same for every row. What
is left for a row is to multiply and add.

Each variable's factors are scaled to at most 1. So a term that is skipped or that underflows is no larger than it is in
the posterior's own sum, and a mean that is not tiny has all its digits. A row whose mean is tiny gets a sum of its own.
"""

import math

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import order_margin
from epicurus.inference.algorithms.subset_tables import halves, items_of
from epicurus.inference.resources import Resources

from .kernels.ratios import log_mean_factors
from .sums import NetworkSum

TINY = 200
"""In nats. A mean of scaled factors that is further below 1 is not trusted."""
ROWS_TOGETHER = 64
"""Enough to fill the vector registers several times, and few enough for the tables to stay in the cache."""


class Ratios:
    """What the rows share of a sum over graphs."""

    def __init__(self, total: NetworkSum, resources: Resources) -> None:
        self.total = total
        self.resources = resources
        scores = torch.stack([total.relative_scores(child) for child in range(total.variables)])
        self.is_allowed = (scores > -math.inf).numpy()
        self.shares = _shares(scores).numpy()
        self.steps = total.steps_within(order_margin(total.variables) + TINY)
        self.terms = total.terms_from(self.steps)

    def of(self, changes: Tensor) -> np.ndarray:
        """The log ratio for each row's changes to the scores, or NaN where it is not trusted."""
        total = self.total

        def of_some(some: np.ndarray) -> np.ndarray:
            log_sums, taken_out = log_mean_factors(
                some, self.is_allowed, self.shares, total.tables, total.scale, self.steps
            )
            log_means = log_sums - math.log(total.totals[-1])
            return np.where(log_means > -TINY, log_means + taken_out, math.nan)

        def of_part(part: list[np.ndarray]) -> np.ndarray:
            return np.concatenate([of_some(some) for some in part])

        blocks = np.array_split(changes.numpy(), math.ceil(len(changes) / ROWS_TOGETHER))
        length = math.ceil(len(blocks) / torch.get_num_threads())
        parts = [blocks[start : start + length] for start in range(0, len(blocks), length)]
        return np.concatenate(list(self.resources.in_threads(of_part, parts)))


def _shares(scores: Tensor) -> Tensor:
    """As `zeta` adds up the parent sets inside each set, the two shares of each addition. It overwrites the scores.

    The result is variables × items × the sets with the item × (the share without the item, and that with it).
    """
    shares = scores.new_empty(len(scores), len(items_of(scores)), scores.shape[1] // 2, 2)
    for item in items_of(scores):
        without, within = halves(scores, item)
        shares[:, item] = torch.stack([without, within], -1).flatten(1, 2).softmax(-1).nan_to_num(0.0)
        torch.logaddexp(within, without, out=within)
    return shares
