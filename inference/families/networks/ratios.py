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
from epicurus.inference.resources import Resources, spans

from .kernels.lanes import WIDTH
from .kernels.ratios import room_for_block, sum_with_factors
from .kernels.sums import room_for_extensions
from .sums import NetworkSum

TINY = 200
"""In nats. A mean of scaled factors that is further below 1 is not trusted."""
ROWS_TOGETHER = (WIDTH, 4 * WIDTH)
CACHED_TOTALS = 1 << 16
"""Within those limits, as many rows are summed together as leave their totals in the processor's cache."""


def rows_together(variables: int) -> int:
    """How many rows share one pass over the terms."""
    return int(np.clip(CACHED_TOTALS >> variables, *ROWS_TOGETHER))


class Ratios:
    """What the rows share of a sum over graphs."""

    def __init__(self, total: NetworkSum, resources: Resources) -> None:
        self.total = total
        self.resources = resources
        scores = torch.stack([total.relative_scores(child) for child in range(total.variables)])
        self.is_allowed = (scores > -math.inf).numpy()
        self.shares = _shares(scores).numpy()
        self.steps = total.steps_within(order_margin(total.variables) + TINY)

    def of(self, changes: Tensor) -> np.ndarray:
        """The log ratio for each row's changes to the scores, or NaN where it is not trusted."""
        total = self.total
        together = min(rows_together(total.variables), len(changes))
        rows_last = changes.permute(1, 2, 0).contiguous().numpy()
        shared = (self.is_allowed, self.shares, total.tables, total.scale, self.steps)
        means, taken_out = np.empty((2, len(changes)))

        def sum_blocks(blocks: list[tuple[int, int]]) -> None:
            block = room_for_block(total.variables, together)
            extensions = room_for_extensions(total.variables)
            for start, stop in blocks:
                sum_with_factors(rows_last, start, *shared, extensions, block)
                means[start:stop] = block.totals[-1, : stop - start] / total.totals[-1]
                taken_out[start:stop] = block.largest[:, : stop - start].sum(0)

        blocks = spans(len(changes), together)
        threads = min(torch.get_num_threads(), len(blocks))
        list(self.resources.in_threads(sum_blocks, [blocks[thread::threads] for thread in range(threads)]))
        return np.log(np.where(means > math.exp(-TINY), means, math.nan)) + taken_out


def _shares(scores: Tensor) -> Tensor:
    """As `zeta` adds up the parent sets inside each set, the two shares of each addition. It overwrites the scores.

    The result is variables × items × the sets with the item × (the share without the item, and that with it).
    """
    shares = scores.new_empty(len(scores), len(items_of(scores)), scores.shape[1] // 2, 2)
    for item in items_of(scores):
        without, within = halves(scores, item)
        log_odds = (within - without).flatten(1)
        shares[:, item, :, 0] = log_odds.neg().sigmoid_()
        shares[:, item, :, 1] = log_odds.sigmoid_()
        torch.logaddexp(within, without, out=within)
    return shares.nan_to_num_(0.0)
