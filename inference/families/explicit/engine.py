"""A large table of hypotheses × inputs, scored straight from its memory."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.error_counts import ErrorCounting, common_scale
from epicurus.inference.engine import Declined
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.explicit.named import TableSet
from epicurus.models.likelihoods.classes import LabelNoise, NoiseFree
from epicurus.models.likelihoods.noise import Noise
from epicurus.models.logspace import double, log
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

SMALLEST = 1 << 20
"""Cells below which enumeration is over before the kernels have loaded."""


class TableEngine(Enumeration):
    """What both kinds of table share. The likelihood needs only each input's number of labels of each class."""

    name = "table"
    likelihoods = (NoiseFree, LabelNoise)
    problem: BoundModel

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        table = problem.hypotheses
        if not isinstance(table, TableSet):
            raise Declined("the hypotheses are not one table")
        if table.values.numel() < SMALLEST:
            raise Declined("the table is so small that enumeration is quickest")
        self.require_kind(table.values, narrow(problem.bound_likelihood, Noise))
        super().__init__(problem, resources)

    @abstractmethod
    def require_kind(self, values: Tensor, noise: Noise) -> None:
        """Decline a table of the other kind."""

    @once
    def table(self) -> np.ndarray:
        values = self.hypotheses.values
        return (values.view(torch.uint8) if values.dtype == torch.bool else values).numpy()

    @once
    def counts(self) -> np.ndarray:
        """Classes × inputs."""
        x, y = self.problem.x.numpy(), self.problem.y.numpy()
        return np.stack([np.bincount(x[y == label], minlength=self.table.shape[1]) for label in (0, 1)])

    def plan(self) -> list[tuple[int, int]]:
        return spans(self.size, self.cells)

    def over_rows(self, kernel: object, *arguments: object) -> list[np.ndarray]:
        """A kernel's results on slices of the table, in threads. Its first arguments are the slice and its start."""
        blocks = spans(self.size, (1 << 23) // self.table.shape[1])
        work = lambda span: kernel(self.table[span[0] : span[1]], span[0], *arguments)  # type: ignore[operator]  # noqa: E731
        return list(self.resources.in_threads(work, blocks, "Reading the table"))

    def split(self, weights: Tensor, columns: Tensor) -> Tensor:
        """Σ_h weight · (1 - table) and Σ_h weight · table, at these columns: 2 × columns."""
        from .kernels import weighted_sums

        return torch.from_numpy(sum(self.over_rows(weighted_sums, weights.numpy())))[:, columns]


class LabelTable(ErrorCounting, TableEngine):
    """Hypotheses that say yes or no: one matrix-vector product counts their errors."""

    name = "table"

    def require_kind(self, values: Tensor, noise: Noise) -> None:
        if values.dtype != torch.bool:
            raise Declined("the table holds probabilities")

    def count_errors(self) -> Tensor:
        from .kernels import products

        negatives, positives = self.counts.astype(np.int32)
        return torch.from_numpy(np.concatenate(self.over_rows(products, negatives - positives)) + positives.sum())

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        log_weights = self.log_prior_weights(self.codes(torch.arange(start, stop)))
        return log_weights, self.by_errors[self.errors[start:stop]]

    def split_by_errors(self, log_tables: Sequence[Tensor], x: Tensor, log_floor: float) -> list[Tensor]:
        return [self._split_one(log_table, x, log_floor) for log_table in log_tables]

    def _split_one(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        log_weights = self.log_prior_weights(self.codes(torch.arange(self.size))) + log_table[self.errors]
        scale = common_scale(log_weights.max().item(), log_floor)
        return self.split((log_weights - scale).exp(), x).log() + scale


class ProbabilityTable(TableEngine):
    """Hypotheses that give the probability of the positive label, with a known rate of noise on top."""

    name = "table"

    def require_kind(self, values: Tensor, noise: Noise) -> None:
        if not noise.per_row or double(noise.rate).requires_grad or values.element_size() < 4:
            raise Declined("a table of probabilities needs float32 or float64, and a known noise rate with no gradient")

    @property
    def rate(self) -> float:
        return float(self.problem.bound_likelihood.rate)  # type: ignore[attr-defined]

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        return self.log_prior_weights(self.codes(torch.arange(start, stop))), self._likelihoods[start:stop]

    @once
    def _likelihoods(self) -> Tensor:
        from .kernels import log_products

        x, y = self.problem.x.numpy(), self.problem.y.numpy()
        slope = (2.0 * y - 1) * (1 - 2 * self.rate)
        in_order = np.array_equal(x, np.arange(self.table.shape[1]))
        arguments = (None if in_order else x.astype(np.uint32), np.where(y, self.rate, 1 - self.rate), slope)
        self.afford("scoring", self.size, len(x))
        return torch.from_numpy(np.concatenate(self.over_rows(log_products, *arguments)))

    def predict(self, inputs: Tensor) -> Tensor:
        weights = (torch.add(*self.terms(0, self.size)) - self.log_total).exp()
        says = self.split(weights, inputs).T
        return log(says * (1 - self.rate) + says.flip(-1) * self.rate)
