"""Prediction and leave-one-out for yes-or-no hypotheses whose likelihood depends only on their number of errors."""

import math
import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.inference.cache import Key
from epicurus.inference.engine import Engine
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget
from epicurus.models.likelihoods.classes import LabelNoise, NoiseFree
from epicurus.models.likelihoods.noise import Noise
from epicurus.models.logspace import double, entropy_of, log_add
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

LOWEST = -sys.float_info.max
"""It stands in for a largest log term of -inf, since subtracting -inf from itself gives NaN."""
WIDEST_RANGE = 650
"""Nats from a sum's largest term down to the smallest total that matters. With 37 more for that total's digits, it is
still within the 708 nats that float64 holds at full precision."""
RAREST_LABEL = -600
"""A label whose log probability may be below this is treated as one that may be impossible."""


class ErrorCounts(NamedTuple):
    """Hypotheses' errors, and the labels on which they were counted."""

    labels: Tensor
    errors: Tensor

    def on(self, y: Tensor) -> Tensor:
        """The errors on the same labels, or on their opposites, which turn each right answer into an error."""
        return self.errors if torch.equal(self.labels, y) else len(y) - self.errors


class ErrorCounting(Engine[Tensor]):
    """Adding or removing one label moves each hypothesis along the table of likelihoods by errors.

    So both queries are sums over the hypotheses that do and do not cover a row, which `split_by_errors` gives.
    """

    likelihoods = (NoiseFree, LabelNoise)
    problem: BoundModel

    @abstractmethod
    def count_errors(self) -> Tensor:
        """The errors of each hypothesis, or of each group of hypotheses that cover the same rows."""

    @abstractmethod
    def split_by_errors(self, log_tables: Sequence[Tensor], x: Tensor, log_floor: float) -> list[Tensor]:
        """For each table, log Σ weight(h) · exp(table[errors(h)]) over the h that say no to a row, and that say yes.

        Each result is 2 × rows. The weights are the prior's, not normalised. A result need only be right to within
        1e-16 of exp(log_floor). A `differentiable` engine keeps the gradient by the weights and by the tables.
        """

    @once
    def errors(self) -> Tensor:
        """`count_errors`, done once for all the problems that share this H and these rows."""
        y = self.problem.y
        key = Key[ErrorCounts](("errors", self.name, self.size))
        return self.resources.cache.get(key, lambda: ErrorCounts(y, self.count_errors())).on(y)

    @property
    def noise(self) -> Noise:
        """The likelihood."""
        return narrow(self.problem.bound_likelihood, Noise)

    @once
    def by_errors(self) -> Tensor:
        """The log likelihood of a hypothesis with 0, 1, ... errors on the training rows."""
        return self.noise.by_errors(self.problem.rows)

    @property
    def log_joint_total(self) -> float:
        """log Σ weight(h) · P(y | x, h)."""
        return self.log_evidence.item() + self.log_normaliser

    def _by_label(self, if_right: Tensor, if_wrong: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """Rows × labels: the sum of `if_right` over the h that say that label, and of `if_wrong` over the others."""
        right, wrong = self.split_by_errors([if_right, if_wrong], x, log_floor)
        return log_add(right, wrong.flip(0)).T

    def _with_one_more_label(self) -> tuple[Tensor, Tensor]:
        """By errors so far, the log likelihood with a new label that the hypothesis gets right, and gets wrong."""
        table = self.noise.by_errors(self.problem.rows + 1)
        return table[:-1], table[1:]

    def predict(self, inputs: Tensor) -> Tensor:
        if_right, if_wrong = self._with_one_more_label()
        possible = self.by_errors > -math.inf
        # No hypothesis gives a label less than this, so neither does their average.
        log_rarest = (torch.minimum(if_right, if_wrong) - self.by_errors)[possible].min().item()
        log_floor = self.log_joint_total + log_rarest if log_rarest > RAREST_LABEL else -math.inf
        return self._by_label(if_right, if_wrong, inputs, log_floor) - (self.log_evidence + self.tracked_normaliser)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        """A hypothesis is equally unsure of every row's label, so one row answers for all."""
        log_chances = torch.stack(self._with_one_more_label(), -1) - self.by_errors[:, None]
        possible = self.by_errors > -math.inf
        table = torch.where(possible, self.by_errors + entropy_of(log_chances).log(), -math.inf)
        (sums,) = self.split_by_errors([table], inputs[:1], self.log_joint_total)
        return (sums.logsumexp(0) - self.log_joint_total).exp().expand(len(inputs))

    def log_evidence_without(self) -> Tensor:
        """Leaving out a row keeps a hypothesis's errors if it had that row right, and otherwise removes one."""
        fewer = self.noise.by_errors(self.problem.rows - 1)
        never = double([-math.inf])
        if_right = torch.cat([fewer, never])
        if_wrong = torch.cat([never, fewer])
        sums = self._by_label(if_right, if_wrong, self.problem.x, self.log_joint_total)
        return sums.gather(1, self.problem.y[:, None])[:, 0] - self.tracked_normaliser


def common_scale(log_largest: float, log_floor: float) -> float:
    """The log of what to divide terms by, so that they can be summed outside log space with no harmful underflow."""
    if log_floor > -math.inf and log_largest - log_floor > WIDEST_RANGE:
        raise OverBudget("the terms of this sum span too wide a range for the fast engine: use engine='enumerate'")
    return max(log_largest, LOWEST)
