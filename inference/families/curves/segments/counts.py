"""Segments of classes, of successes in trials, or of counts of events: all that matters of one is two sums."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.families.curves.terms import totals_by_knot
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.labels import Trials
from epicurus.models.distributions import cdf_of
from epicurus.models.families.curves.lines import KNOT
from epicurus.models.likelihoods.conjugate import Conjugate, EventRates, LevelPosterior, Shares
from epicurus.models.logspace import double, log_gamma_rest
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .count_ratios import ChangedLabels
from .sequence import Block, Charge, LabelSequence, Moments, Ratios

if TYPE_CHECKING:  # Importing the kernels loads numba.
    from .count_kernels import CountLikelihood

MOST_EVENTS_IN_A_TABLE = 1 << 18
"""A score from the table errs by about 1e-16 · events · log(events), which is then under 1e-9."""
OPERATIONS_A_CDF = 500
TERMS_AT_ONCE = 1 << 18


class CountSequence(LabelSequence):
    """`running` is (knots + 1) × statistics: the sum of the labels' statistics before each knot."""

    operations_to_score = 5
    likelihood: Conjugate

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        totals = totals_by_knot(problem)
        super().__init__(len(totals), resources)
        self.problem = problem
        self.likelihood = narrow(problem.bound_likelihood, Conjugate)
        self.running = torch.cat([torch.zeros_like(totals[:1]), totals.cumsum(0)])
        self._forward = self.running.T.contiguous().numpy()
        self._mirrored = -self._forward[:, ::-1].copy()
        self.widest = self.running[-1, 1].item() if isinstance(self.likelihood, EventRates) else 1.0

    @once
    @torch.no_grad()
    def _for_kernel(self) -> CountLikelihood:
        from .count_kernels import RATES, SHARES, CountLikelihood

        def up_to(largest: float) -> Tensor:
            return torch.arange(int(largest) + 1, dtype=torch.float64)

        likelihood = self.likelihood
        most_rows = max(self.problem.rows, MOST_EVENTS_IN_A_TABLE)  # Only rows that have counts stand for more.
        if isinstance(likelihood, Shares):
            shape = double(likelihood.concentration)
            share = likelihood.labels.share if isinstance(likelihood.labels, Trials) else 0.0
            counts = up_to(min(self.running[-1].sum().item(), MOST_EVENTS_IN_A_TABLE if share else most_rows))
            constant = (2 * shape).lgamma() - 2 * shape.lgamma()
            by_rows = (counts + 2 * shape).lgamma()
            return CountLikelihood(
                SHARES, shape.item(), by_rows.numpy(), (counts + shape).lgamma().numpy(), constant.item(), share
            )
        rates = narrow(likelihood, EventRates)
        shape = double(rates.shape)
        rows, events = self.running[-1].tolist()
        by_rows = (shape + up_to(min(rows, most_rows)) * rates.labels.mean).log()
        log_gamma = (shape + up_to(min(events, MOST_EVENTS_IN_A_TABLE))).lgamma()
        constant = -log_gamma_rest(shape)
        return CountLikelihood(
            RATES, shape.item(), by_rows.numpy(), log_gamma.numpy(), constant.item(), float(rates.labels.mean)
        )

    def fill_scores(self, first: int, scores: np.ndarray, mirrored: bool) -> None:
        from .count_kernels import fill_scores

        fill_scores(self._for_kernel, self._mirrored if mirrored else self._forward, first, scores)

    def summaries(self, start: Tensor, stop: Tensor) -> Tensor:
        """The summed statistics."""
        return self.running[stop] - self.running[start]

    def rescored(self, block: Block, settings: dict[str, Tensor]) -> Tensor:
        return replace(self.likelihood, **settings).log_marginal(self.summaries(block.start, block.stop))  # type: ignore[arg-type]

    def level(self, summaries: Tensor, knot: int) -> LevelPosterior:
        return self.likelihood.level(summaries)

    def _mixed(self, blocks: Iterable[Block], parts: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Moments:
        """The mixtures at each knot. `parts` takes totals to means and variances, each segments × columns."""
        from .count_kernels import mix_at_knots

        columns = parts(self.running[:1])[0].shape[1]
        mixtures = np.zeros((columns, self.knots, 3))
        for block in blocks:
            segments = (block.start.numpy(), block.stop.numpy(), block.log_chance.exp().numpy())
            means, variances = (each.T.contiguous().numpy() for each in parts(self.summaries(block.start, block.stop)))
            for column in range(columns):
                mix_at_knots(*segments, means[column], variances[column], mixtures[column])
        weight, mean, scatter = torch.from_numpy(mixtures).permute(2, 1, 0)
        return Moments(weight, mean, scatter / weight)

    def mean_at_knots(self, blocks: Iterable[Block], quantity: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean of a function of the log probabilities of a segment's classes: knots × the function's columns."""

        def parts(totals: Tensor) -> tuple[Tensor, Tensor]:
            values = quantity(narrow(self.likelihood.next_label(totals), Tensor))
            return values, torch.zeros_like(values)

        return self._mixed(blocks, parts).mean

    def moments(self, blocks: Iterable[Block]) -> Moments:
        def parts(totals: Tensor) -> tuple[Tensor, Tensor]:
            label = narrow(self.likelihood.next_label(totals), Distribution)
            return label.mean[:, None], label.variance[:, None]

        return Moments(*(each[:, 0] for each in self._mixed(blocks, parts)))

    def cdf(self, blocks: Iterable[Block], knots: Tensor, values: Tensor, charge: Charge) -> Tensor:
        """That of a new label at each knot, for values that are any number × rows: a term for each segment and row."""
        below = torch.zeros_like(values)
        for block in blocks:
            for some in torch.arange(len(block.start)).split(max(TERMS_AT_ONCE // values.numel(), 1)):
                part = Block(*(each[some] for each in block))
                segment, row = ((part.start[:, None] <= knots) & (knots < part.stop[:, None])).nonzero().T
                charge(OPERATIONS_A_CDF * len(values) * len(row), part)
                label = narrow(self.likelihood.next_label(self.summaries(part.start, part.stop)[segment]), Distribution)
                below.index_add_(1, row, part.log_chance[segment].exp() * cdf_of(label, values[:, row]))
        return below

    def scores_of(self, totals: np.ndarray) -> np.ndarray:
        """Those of segments with these totals: segments × statistics. Where one is negative, the score is nonsense."""
        from .count_kernels import fill_scores

        running = np.zeros((totals.shape[1], len(totals) + 1))
        np.maximum(totals.T, 0.0, out=running[:, 1:])
        scores = np.empty((1, len(totals)))
        fill_scores(self._for_kernel, running, 0, scores)
        return scores[0]

    def _changed(self, knots: Tensor, y: Tensor, sign: int, floor: float) -> ChangedLabels:
        return ChangedLabels(self.running.numpy(), self.scores_of, self.likelihood.labels, knots, y, sign, floor)

    def with_labels(self, knots: Tensor, y: Tensor) -> Ratios:
        return self._changed(knots, y, 1, -np.inf).log_ratios

    def without_labels(self, floor: float) -> Ratios:
        return self._changed(self.problem.x[:, KNOT], self.problem.y, -1, floor).log_ratios
