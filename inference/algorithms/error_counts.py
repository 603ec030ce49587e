"""Prediction and leave-one-out for yes-or-no hypotheses whose likelihood depends only on their number of errors."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from epicurus.inference.cache import Key
from epicurus.inference.engine import Engine
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget
from epicurus.models.likelihoods.classes import LabelNoise, NoiseFree
from epicurus.models.likelihoods.noise import Noise
from epicurus.models.logspace import entropy_of
from epicurus.models.runtime import once


class ErrorCounting(Engine):
    """Adding or removing one label moves each hypothesis along the table of likelihoods by errors.

    So both queries are sums over the hypotheses that do and do not cover a row, which `split_by_errors` gives.
    """

    likelihoods = (NoiseFree, LabelNoise)
    problem: BoundModel

    @abstractmethod
    def count_errors(self) -> Tensor:
        """The errors of each hypothesis, or of each group of hypotheses that cover the same rows."""

    @abstractmethod
    def split_by_errors(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """log Σ weight(h) · exp(log_table[errors(h)]) over the h that say no to each row, and that say yes: 2 × rows.

        The weights are the prior's, not normalised. Errors under 1e-16 of exp(log_floor) do not matter.
        """

    @once
    def errors(self) -> Tensor:
        """Counted once for related problems. Swapping the two labels turns each right answer into an error."""
        y = self.problem.y
        key = Key[tuple[Tensor, Tensor]](("errors", self.name))
        counted_on, errors = self.resources.cache.get(key, lambda: (y, self.count_errors()))
        return errors if torch.equal(counted_on, y) else len(y) - errors

    @property
    def noise(self) -> Noise:
        return self.problem.bound_likelihood  # type: ignore[return-value]

    @once
    def by_errors(self) -> Tensor:
        return self.noise.by_errors(self.problem.rows)

    @property
    def _log_total(self) -> float:
        return self.log_evidence.item() + self.log_normaliser

    def scale(self, log_largest: float, log_floor: float) -> float:
        """What to divide by before summing outside log space, where nothing that matters underflows."""
        if log_largest - log_floor > 650 and log_floor > -math.inf:
            raise OverBudget("the terms of this sum span too wide a range for the fast engine: use engine='enumerate'")
        return max(log_largest, -1e300)

    def _mixed(self, right: Tensor, wrong: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """For each row and label, the sum of `right` where h says that label, and of `wrong` where it does not."""
        return self.split_by_errors(right, x, log_floor).logaddexp(self.split_by_errors(wrong, x, log_floor).flip(0)).T

    def predict(self, inputs: Tensor) -> Tensor:
        then = self.noise.by_errors(self.problem.rows + 1)
        right, wrong = then[:-1], then[1:]
        possible = self.by_errors > -math.inf
        least = (torch.minimum(right, wrong) - self.by_errors)[possible].min().item()
        log_floor = self._log_total + least if least > -600 else -math.inf
        return self._mixed(right, wrong, inputs, log_floor) - self._log_total

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        then = self.noise.by_errors(self.problem.rows + 1)
        possible = self.by_errors > -math.inf
        entropies = entropy_of(torch.stack([then[:-1], then[1:]], -1) - self.by_errors[:, None])
        table = torch.where(possible, self.by_errors + entropies.log(), -math.inf)
        total = self.split_by_errors(table, inputs[:1], self._log_total).logsumexp(0)
        return (total - self._log_total).exp().expand(len(inputs))

    def log_evidence_without(self) -> Tensor:
        fewer, never = self.noise.by_errors(self.problem.rows - 1), torch.tensor([-math.inf], dtype=torch.float64)
        sums = self._mixed(torch.cat([fewer, never]), torch.cat([never, fewer]), self.problem.x, self._log_total)
        return sums.gather(1, self.problem.y[:, None])[:, 0] - self.log_normaliser
