"""Formulas of one size and one behaviour form a *cell*. They have the same prior and the same likelihood."""

import numpy as np
import torch
from torch import Tensor

from epicurus.models.logspace import double

from .behaviours import Behaviours


class Cells:
    """All the levels end to end, smallest first: each cell's behaviour, size and log number of formulas."""

    def __init__(self, behaviours: Behaviours) -> None:
        levels = behaviours.levels
        self.behaviours = behaviours
        self.bits = np.vstack([level.bits for level in levels])
        self.sizes = torch.cat([torch.full((len(level),), size) for size, level in enumerate(levels, 1)])
        self.log_counts = double(np.concatenate([level.counts for level in levels])).log()

    def errors(self, x: np.ndarray, y: np.ndarray) -> Tensor:
        """Each cell's errors on some rows, all of which are among its points."""
        behaviours = self.behaviours
        negatives_less_positives = np.bincount(behaviours.positions(x), 1 - 2 * y, len(behaviours.points))
        on_covered = [says @ negatives_less_positives for _, says in behaviours.unpacked(self.bits)]
        return torch.from_numpy(y.sum() + np.concatenate(on_covered)).long()

    def split(self, weights: Tensor) -> Tensor:
        """From sets of weights (sets × cells), their sums where a point gets no, and yes: sets × 2 × points."""
        sums = weights.new_zeros(len(weights), 2, len(self.behaviours.points))
        for block, says in self.behaviours.unpacked(self.bits):
            sums[:, 0] += weights[:, block] @ double(~says)
            sums[:, 1] += weights[:, block] @ double(says)
        return sums

    def count(self, chosen: Tensor) -> int:
        """The exact number of formulas in the chosen cells."""
        levels = self.behaviours.levels
        by_level = chosen.split([len(level) for level in levels])
        return sum(level.exact(part.numpy()) for level, part in zip(levels, by_level))
