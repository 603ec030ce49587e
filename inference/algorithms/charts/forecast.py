"""Predictions from a chart: the heavy programs answer first, and all of them only where that is not enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import log_average, mean_uncertainty
from epicurus.inference.algorithms.cutoffs import LIGHT, RARE_CLASS, RARE_LABEL
from epicurus.models.distributions import (
    Components,
    Prediction,
    Predictive,
    log_density,
    log_weight_defined,
    mixture,
    mixture_cdf,
    moments,
    uncertainty_of,
)
from epicurus.models.settings import narrow

from .refining import View

Blocks = Iterator[tuple[Tensor, Predictive]]
"""Block by block, the log posterior probabilities of some programs (groups × 1), and their predictions."""
VIEWS_KEPT = 2
"""That of the known rows, and one of new rows. Rows that needed more than one would not fit in memory together."""


class Forecast(NamedTuple):
    """`views(x, log_lost)` leaves out under exp(log_lost) of the posterior, and `blocks` reads one of them."""

    x: Tensor
    views: Callable[[Tensor, float], Iterable[View]]
    blocks: Callable[[View], Blocks]
    heavy: list[View]
    """The views of the heavy programs, once they have been made, if they are few."""

    def _heavy(self) -> Iterator[View]:
        if self.heavy:
            yield from self.heavy
            return
        made: list[View | None] = []
        for view in self.views(self.x, -LIGHT):
            made = [*made, view] if len(made) < VIEWS_KEPT else [None] * (VIEWS_KEPT + 1)
            yield view
        self.heavy[:] = [view for view in made if view is not None]

    def _by_row(self, answer: Callable[[Blocks, np.ndarray], Tensor], log_least: float) -> Tensor:
        """Rows × numbers. `answer` gets the blocks for some rows, and their positions.

        Its first number is the log of a posterior mean. Where that is under `log_least`, the light programs may matter.
        """

        def joined(views: Iterable[View], rows: np.ndarray) -> Tensor:
            positions, answers = zip(*((view.rows, answer(self.blocks(view), rows[view.rows])) for view in views))
            return torch.cat(answers)[np.argsort(np.concatenate(positions))]

        answers = joined(self._heavy(), np.arange(len(self.x)))
        rare = (answers[:, 0] < log_least).nonzero()[:, 0]
        if not len(rare):
            return answers
        return answers.index_put((rare,), joined(self.views(self.x[rare], -math.inf), rare.numpy()))

    def log_classes(self) -> Tensor:
        """Rows × classes. They sum to the probability that the program is defined on the row."""

        def answer(blocks: Blocks, rows: np.ndarray) -> Tensor:
            log_classes = log_average(blocks)
            return torch.cat([log_classes.detach().amin(1, keepdim=True), log_classes], 1)

        return self._by_row(answer, -RARE_CLASS)[:, 1:]

    def expected_entropy(self) -> Tensor:
        def answer(blocks: Blocks, rows: np.ndarray) -> Tensor:
            return torch.stack(mean_uncertainty((weights, uncertainty_of(each)) for weights, each in blocks), 1)

        return self._by_row(answer, -RARE_CLASS)[:, 1]

    def numbers(self, log_unit: float) -> Prediction:
        """`log_unit` is the log of the labels' usual spread."""

        def of_defined(blocks: Blocks, rows: np.ndarray) -> Tensor:
            return log_weight_defined(len(rows), _of_numbers(blocks))[:, None]

        log_defined = self._by_row(of_defined, -RARE_CLASS)[:, 0]

        def mean_and_variance() -> tuple[Tensor, Tensor]:
            found = self._by_row(
                lambda blocks, rows: torch.stack(moments(len(rows), _of_numbers(blocks)), 1), -RARE_CLASS
            )
            return found[:, 1], found[:, 2]

        def log_prob(value: Tensor) -> Tensor:
            def answer(blocks: Blocks, rows: np.ndarray) -> Tensor:
                return log_density(value[rows], _of_numbers(blocks))[0][:, None]

            return self._by_row(answer, -RARE_LABEL - log_unit)[:, 0] - log_defined

        def sample(n: int) -> Tensor:
            def answer(blocks: Blocks, rows: np.ndarray) -> Tensor:
                draws = mixture(len(rows), lambda: _of_numbers(blocks)).sample((n,))
                return torch.cat([log_defined[rows][:, None], draws.T], 1)

            return self._by_row(answer, -RARE_CLASS)[:, 1:].T.contiguous()

        def cdf(values: Tensor) -> Tensor:
            def answer(blocks: Blocks, rows: np.ndarray) -> Tensor:
                log_weight, below = mixture_cdf(values[:, rows], _of_numbers(blocks))
                return torch.cat([log_weight[:, None], below.T], 1)

            return self._by_row(answer, -RARE_CLASS)[:, 1:].T.contiguous()

        return Prediction(len(self.x), mean_and_variance, log_prob, sample, cdf, log_defined)


def _of_numbers(blocks: Blocks) -> Components:
    return ((log_weights, narrow(each, torch.distributions.Distribution)) for log_weights, each in blocks)
