"""What the two engines for conjunctions share. Both work from the number of errors that each conjunction makes.

The *grid* holds one count for each conjunction: O(|H| + rows). Where H is too large for that, conjunctions that cover
the same rows are merged as they are built, which leaves a lattice of *covers*.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.error_counts import ErrorCounting
from epicurus.inference.resources import Resources
from epicurus.models.families.conjunctions import ConjunctionSet
from epicurus.models.logspace import sum_of_others
from epicurus.models.priors.penalties import Penalty
from epicurus.models.settings import narrow

OPERATIONS_A_CELL = 30
BYTES_A_CELL = 30
"""What the grid spends on each conjunction. The bytes are its peak, while it predicts."""


class ConjunctionEngine(ErrorCounting):
    """An engine for conjunctions, which splits one table at a time."""

    hypotheses: ConjunctionSet
    differentiable = True

    @abstractmethod
    def split(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """`split_by_errors` for one table: 2 × rows."""

    @abstractmethod
    def tracked_split(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """The same in steps that autograd can follow, which take more time and memory."""

    def split_by_errors(self, log_tables: Sequence[Tensor], x: Tensor, log_floor: float) -> list[Tensor]:
        split = self.tracked_split if self.tracking or log_tables[0].requires_grad else self.split
        return [split(log_table, x, log_floor) for log_table in log_tables]

    def part_costs(self) -> Tensor:
        """What a penalty charges for the empty concept, and then for constraining each attribute."""
        return narrow(self.problem.model.prior, Penalty).cost(self.hypotheses.part_sizes, self.hypotheses.part_bits)


def grid_fits(count: int, resources: Resources) -> bool:
    """Whether a count for each of so many conjunctions is within the limits."""
    # With whole numbers, a count that is too large for a float does not overflow.
    return resources.allows(OPERATIONS_A_CELL * count, int(BYTES_A_CELL) * count)


def choice_weights(costs: Tensor, radices: Sequence[int]) -> list[Tensor]:
    """For each attribute, the log weight of each choice: 0 for free, and minus its cost for any value."""
    return [torch.cat([cost.new_zeros(1), -cost.expand(radix - 1)]) for cost, radix in zip(costs, radices)]


def matching_choices(levels: np.ndarray, radices: int | np.ndarray) -> np.ndarray:
    """The choice that requires each level. A value that has no level gets 0, as only "free" accepts it."""
    return (levels + 1) % radices


def rejecting(weights: Tensor) -> Tensor:
    """From states × choices, the weight of the choices that reject a row, by the choice that the row matches."""
    constraints = torch.cat([torch.zeros_like(weights[:, :1]), weights[:, 1:]], 1)
    return sum_of_others(constraints)
