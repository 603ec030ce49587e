"""Segments of Normal labels, each with a line: level or sloped, with noise that may follow its neighbour's."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.counts import examples_in
from epicurus.models.families.curves.lines import Lines, Series
from epicurus.models.families.curves.scatter import Line, Scatter
from epicurus.models.families.curves.segment_set import SLOPED, SegmentSet
from epicurus.models.likelihoods.conjugate import LevelPosterior
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .sequence import Block, Charge, LabelSequence, Moments, Ratios

if TYPE_CHECKING:  # Importing the kernels loads numba.
    from .line_kernels import KnotScatters, LinePrior

OPERATIONS_A_TERM = 2
OPERATIONS_A_SEGMENT = 30
"""For the line of a segment that has terms, and in leave-one-out for those of its first and last rows."""
TABLED_EXAMPLES = 1 << 14
"""Where rows have counts, a longer segment is scored without the table."""


def line_sequences(problem: BoundModel, resources: Resources) -> list[LineSequence]:
    """One for each trend and correlation, the correlation running fastest."""
    likelihood = narrow(problem.bound_likelihood, Lines)
    choices = narrow(problem.hypotheses, SegmentSet).choices
    series = likelihood.series(problem.x, problem.y)
    noises = [NoisyRows(series, likelihood.segments.positions, correlation) for correlation in choices.noise]
    return [
        LineSequence(likelihood, rows, trend == SLOPED, resources) for trend in choices.direction for rows in noises
    ]


def _table(points: Scatter[Tensor]) -> np.ndarray:
    """Points as the kernels take them."""
    return torch.cat(points).numpy()


def _segments(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return block.start.numpy(), block.stop.numpy(), block.log_chance.numpy()


def _rows_before(sorted_knots: Tensor, knots: int) -> np.ndarray:
    return np.searchsorted(sorted_knots.numpy(), np.arange(knots + 1))


class NoisyRows:
    """The rows as points, under one correlation. Level and sloped segments share them."""

    def __init__(self, series: Series, positions: Tensor, correlation: float) -> None:
        self.series = series
        self.positions = positions
        self.correlation = double(correlation)

    def _by_knot(self, series: Series, positions: Tensor) -> KnotScatters:
        from .line_kernels import join_by_knot

        with_earlier = series.links(self.correlation)[:-1]
        none = torch.zeros_like(with_earlier)
        alone, linked = (_table(series.with_copies(series.points(links, none))) for links in (none, with_earlier))
        return join_by_knot(alone, linked, _rows_before(series.knots, len(positions)), positions.numpy())

    @once
    def forward(self) -> KnotScatters:
        """The scatters of the knots."""
        return self._by_knot(self.series, self.positions)

    @once
    def mirrored(self) -> KnotScatters:
        """Those of the series run backwards, in which stationary AR(1) noise has the same distribution."""
        return self._by_knot(self.series.flipped(len(self.positions)), -self.positions.flip(0))

    def points_for_removal(self) -> tuple[np.ndarray, ...]:
        """The fields of `RowPoints`."""
        series = self.series
        links = series.links(self.correlation)
        with_earlier, with_later = links[:-1], links[1:]
        none = torch.zeros_like(with_earlier)
        neighbours = ((none, none), (with_earlier, none), (none, with_later), (with_earlier, with_later))
        copies = torch.ones_like(none) if series.counts is None else series.counts
        bridges = series.points(with_earlier * with_earlier.roll(1), none, apart=2)
        return (*(_table(series.points(*each)) for each in neighbours), _table(bridges), copies.numpy())


class LineSequence(LabelSequence):
    """A segment's summary is its line's posterior."""

    operations_to_score = 5
    likelihood: Lines

    def __init__(self, likelihood: Lines, rows: NoisyRows, sloped: bool, resources: Resources) -> None:
        super().__init__(len(rows.positions), resources)
        self.likelihood = likelihood
        self.rows = rows
        self.sloped = sloped
        self.log_unit = math.log(likelihood.labels.scale)
        self.widest = np.abs(rows.series.z.numpy()).max(initial=1.0)

    @once
    @torch.no_grad()
    def _prior(self) -> LinePrior:
        from .line_kernels import LinePrior

        series = self.rows.series
        tabled = min(examples_in(len(series.z), series.counts), max(len(series.z), TABLED_EXAMPLES))
        counts = torch.arange(tabled + 2, dtype=torch.float64)  # A new label may join all the rows.
        strength, shape, _ = self.likelihood.settings().tolist()
        rate, log_factor = self.likelihood.variance_prior(self.rows.correlation)
        by_rows = self.likelihood.log_by_rows(counts) + log_factor
        return LinePrior(strength, shape, rate.item(), float(self.sloped), by_rows.numpy())

    def fill_scores(self, first: int, scores: np.ndarray, mirrored: bool) -> None:
        from .line_kernels import fill_scores

        fill_scores(self.rows.mirrored if mirrored else self.rows.forward, self._prior, first, scores)

    def log_ceilings(self, log_odds: np.ndarray, length: int) -> np.ndarray:
        from .ceilings import log_ceilings

        return log_ceilings(self.rows.forward, self._prior, log_odds, length)

    def _lines(self, likelihood: Lines, start: Tensor, stop: Tensor) -> Line[Tensor]:
        from .line_kernels import FIELDS, scatters_of

        table = torch.from_numpy(scatters_of(self.rows.forward, start.numpy(), stop.numpy()))
        return likelihood.fit(Scatter(*table.view(-1, FIELDS).T), (start, stop - 1), self.sloped, self.rows.correlation)

    def rescored(self, block: Block, settings: dict[str, Tensor]) -> Tensor:
        likelihood = replace(self.likelihood, **settings)  # type: ignore[arg-type]
        return likelihood.log_marginal(self._lines(likelihood, block.start, block.stop))

    def summaries(self, start: Tensor, stop: Tensor) -> Tensor:
        return torch.stack(self._lines(self.likelihood, start, stop), 1)

    def level(self, summaries: Tensor, knot: int) -> LevelPosterior:
        return self.likelihood.level(Line(*summaries.T), knot)

    def moments(self, blocks: Iterable[Block]) -> Moments:
        """The prior makes a line's variance at least strength / rows of its squared mean, so E[z²] keeps its digits."""
        from .line_kernels import add_moments

        sums = np.zeros((self.knots, 3))
        for block in blocks:
            add_moments(self.rows.forward, self._prior, *_segments(block), sums)
        weight, total, squares = torch.from_numpy(sums).T
        mean = total / weight
        labels = self.likelihood.labels
        variance = (squares / weight - mean**2) * labels.scale * labels.scale
        return Moments(weight, labels.location + labels.scale * mean, variance)

    def with_labels(self, knots: Tensor, y: Tensor) -> Ratios:
        from epicurus.inference.algorithms.machine.log_sums import logarithms, no_terms

        from .ratio_kernels import add_with_labels

        is_finite = y.isfinite()
        new = self.likelihood.counting(None).series(
            torch.stack([knots, torch.zeros_like(knots)], 1), y.where(is_finite, 0.0)
        )
        none = torch.zeros_like(new.z)
        points = _table(new.points(none, none))
        labels_before = _rows_before(new.knots, self.knots)
        places = new.order.argsort().numpy()
        log_base = self.likelihood.labels.log_base(y).where(is_finite, -y.abs()).numpy(force=True)
        series, prior = self.rows.forward, self._prior

        def ratios(block: Block, charge: Charge) -> np.ndarray:
            terms = (labels_before[block.stop.numpy()] - labels_before[block.start.numpy()]).sum()
            charge(OPERATIONS_A_TERM * terms, block)
            sums = no_terms(len(y))
            add_with_labels(series, prior, _segments(block), points, labels_before, sums)
            return logarithms(sums)[places] + log_base

        return ratios

    def without_labels(self, floor: float) -> Ratios:
        from epicurus.inference.algorithms.machine.log_sums import logarithms, no_terms

        from .ratio_kernels import RowPoints, add_without_labels

        rows = RowPoints(*self.rows.points_for_removal())
        places = self.rows.series.order.argsort().numpy()
        log_base = self.likelihood.labels.log_base(self.rows.series.z).numpy(force=True)
        own_floor = floor - math.log(2 * math.pi) / 2  # The kernel's terms lack the `log_base` of standard units.
        series, prior = self.rows.forward, self._prior

        def ratios(block: Block, charge: Charge) -> np.ndarray:
            sums = no_terms(len(places))
            terms = add_without_labels(series, prior, _segments(block), rows, own_floor, sums)
            charge(OPERATIONS_A_TERM * terms + OPERATIONS_A_SEGMENT * len(block.start), block)
            return logarithms(sums)[places] - log_base

        return ratios
