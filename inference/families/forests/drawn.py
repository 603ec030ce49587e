"""Forests with their leaves, which predict without any training row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import pad

from epicurus.inference.draws.parameters.base import Drawn, Sample
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.questions import Tests
from epicurus.models.distributions import Predictive
from epicurus.models.families.forests import ForestSet
from epicurus.models.problem import Problem
from epicurus.models.settings import narrow

from .rows import levels_of

ROWS_AT_ONCE = 4096
"""Their levels and sums stay in the processor's cache while every tree passes over them."""


@dataclass(frozen=True, eq=False)
class DrawnForests(Drawn[Tensor]):
    """A row's *scores* are the `offsets` plus the sum of its leaves.

    For numbers the one score is the mean, in the data's units, and `sd` is the noise's. For classes they are the log
    odds of each later class against the first. `leaves` is scores × the leaves of all the draws, tree after tree, and
    `first_leaves` says where each draw's begin. `fills` has the level that each draw takes for an unknown value in each
    column. `spread` is the prior sd of a sum of leaves.
    """

    forests: ForestSet
    offsets: np.ndarray
    leaves: np.ndarray
    first_leaves: Tensor
    fills: Tensor
    spread: Tensor
    sd: Tensor | None
    integrates = False

    def sums(self, inputs: Tensor, column: int | None = None) -> Tensor:
        """The sum of the leaves, or only of those of the trees that test a column: draws × scores × rows."""
        from .kernels.sums import EVERY_TREE, sum_trees

        tests = self.forests.tests
        codes = self.codes.reshape(len(self), self.forests.trees, -1).contiguous().numpy()
        fills = self.fills.contiguous().numpy()
        first_leaves = self.first_leaves.contiguous().numpy()
        ranges, leaves = map(np.ascontiguousarray, (tests.ranges, self.leaves))
        chosen = EVERY_TREE if column is None else column
        blocks = []
        for start, stop in spans(max(len(inputs), 1), ROWS_AT_ONCE):
            rows = inputs[start:stop]
            sums = np.zeros((len(self), len(self.leaves), len(rows)))
            is_unknown = tests.unknown(rows)
            sum_trees(levels_of(rows), is_unknown, fills, ranges, codes, first_leaves, leaves, chosen, sums)
            blocks.append(torch.from_numpy(sums))
        return torch.cat(blocks, -1)

    def _scores(self, sums: Tensor) -> Tensor:
        """Draws × rows for numbers; for classes, with a last axis that has 0 for the first."""
        scores = sums + torch.from_numpy(self.offsets)[:, None]
        return pad(scores, (0, 0, 1, 0)).mT if self.sd is None else scores[:, 0]

    def means_from(self, sums: Tensor) -> Tensor:
        """`means`, from the rows' `sums`."""
        scores = self._scores(sums)
        # torch is several times as quick along a middle axis as along a short last one.
        return scores.mT.softmax(1).mT if self.sd is None else scores

    def means(self, inputs: Tensor) -> Tensor:
        return self.means_from(self.sums(inputs))

    def predictive(self, inputs: Tensor) -> Predictive:
        scores = self._scores(self.sums(inputs))
        if self.sd is None:
            return scores.mT.log_softmax(1).mT
        return dist.Normal(scores, self.sd[:, None], validate_args=False)

    def log_given_others(self, problem: Problem) -> Tensor:
        """Given the leaves, the other labels say nothing more."""
        bound = narrow(problem, BoundModel)
        predictive = self.predictive(bound.x)
        if isinstance(predictive, Tensor):
            return predictive[:, torch.arange(bound.rows), bound.y]
        return predictive.log_prob(bound.y)

    def samples(self) -> dict[str, Sample]:
        return {"spread": Sample(self.spread)} | ({} if self.sd is None else {"sd": Sample(self.sd)})


def draw_fills(tests: Tests, draws: int, generator: np.random.Generator) -> Tensor:
    """For each draw and column, a level that is not "missing". Each has about its share of the training rows."""
    fills = np.zeros((draws, len(tests.attributes)), np.int32)
    for column, (attribute, shares) in enumerate(zip(tests.attributes, tests.shares)):
        ends = shares[: attribute.known].cumsum()
        if ends.any():
            fills[:, column] = ends.searchsorted((generator.permutation(draws) + 0.5) / draws * ends[-1])
    return torch.from_numpy(fills)
