"""The cdf of a mixture whose components cannot be listed, from its density, which an engine can sum exactly.

Small counts have their probabilities added up, and large ones are made into a density. A density is cut into panels,
and a panel is halved until a polynomial follows the density on it. The panels must also hold all the probability, so a
narrow peak between their points is not missed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
import torch
from numpy.polynomial import legendre
from torch import Tensor

from epicurus.models.data.attributes import distinct_rows
from epicurus.models.data.labels import Amounts, Counts, Labels, Numbers
from epicurus.models.errors import OverBudget
from epicurus.models.runtime import Lock, once

from .cumulative import USE_DRAWS
from .large_counts import FIRST_SMOOTH, smoothed

LogDensity = Callable[[Tensor, Tensor], Tensor]
"""From some encoded rows, which may repeat, and a label for each, to that label's log density or log probability."""
Moments = Callable[[], tuple[Tensor, Tensor]]

TOLERANCE = 1e-8
"""The most that a panel's last terms may add to its probability. The error is far less."""
MISSING_IN_TOLERANCES = 30
POINTS = 20
FIRST_EDGES = np.array([-4, -2.25, -1, 0, 1, 2.25, 4])
"""In u, where a label is centre + spread · sinh(u)."""
OUTER_WIDTH = 3
FARTHEST = 19
"""Panels are added outwards while they are needed. By Chebyshev's inequality, under 1e-15 lies beyond this u."""
WILD_SPREAD = 100
"""Only wild labels make an sd of so many standard units."""
MOST_PANELS = 400
"""For one row."""
LARGEST_LOG = 600
COUNTS_AT_ONCE = 16

NODES, WEIGHTS = legendre.leggauss(POINTS)
TO_TERMS = legendre.legvander(NODES, POINTS - 1) * WEIGHTS[:, None] * (np.arange(POINTS) + 0.5)
"""From a function's values at the nodes to the terms of its Legendre series."""


class FromDensity:
    """A `Cdf` for encoded rows of whole numbers. Nothing is done until it is called, and equal rows share their work.

    `moments` say where to look. A density that is itself an integral, and less precise, needs a wider `tolerance`.
    A refusal ends with the `advice`.
    """

    def __init__(
        self,
        labels: Labels,
        inputs: Tensor,
        log_density: LogDensity,
        moments: Moments,
        tolerance: float = TOLERANCE,
        advice: str = USE_DRAWS,
    ) -> None:
        self.labels = labels
        self.inputs = inputs
        self.log_density = log_density
        self.moments = moments
        self.tolerance = tolerance
        self.advice = advice

    @once
    def _solved(self) -> tuple["_Tally | _Integral", np.ndarray]:
        """The cdf of the distinct rows, and the position among them of each row."""
        _, row_of = distinct_rows(self.inputs.reshape(len(self.inputs), -1).numpy())
        _, first = np.unique(row_of, return_index=True)

        def log_density(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
            return self.log_density(self.inputs[first[rows]], torch.from_numpy(y)).numpy(force=True)

        def axis_of_rows() -> _Axis:
            return _Axis.of(self.labels, *(each.numpy(force=True)[first] for each in self.moments()))

        if isinstance(self.labels, Counts):
            return _Tally(log_density, len(first), self.tolerance, axis_of_rows), row_of
        axis = axis_of_rows()
        try:
            return _Integral(log_density, axis, self.tolerance), row_of
        except OverBudget:
            tamed = axis.tamed(self.labels)
            if tamed is None:
                raise
        return _Integral(log_density, tamed, self.tolerance), row_of

    def __call__(self, values: Tensor) -> Tensor:
        try:
            solved, row_of = self._solved
            return torch.from_numpy(solved.cdf(np.broadcast_to(row_of, values.shape), values.numpy()))
        except OverBudget as error:
            raise OverBudget(
                f"an exact cdf takes the density of many labels a row, but {error}; {self.advice}"
            ) from None


_ByRow = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A `LogDensity` that takes the rows by their positions."""


class _Tally:
    """The cdf of counts. Each row's is kept from 0 up to the largest that has been asked for, or to `FIRST_SMOOTH`."""

    def __init__(self, log_chance: _ByRow, rows: int, tolerance: float, axis: Callable[[], "_Axis"]) -> None:
        self.axis = axis
        self.log_chance = log_chance
        self.tolerance = tolerance
        self.totals = [np.zeros(1) for _ in range(rows)]  # The first entry is for -1.
        self.lock = Lock()

    def _extend(self, wanted: np.ndarray) -> None:
        """Each round at most doubles a row's counts, as they may soon be seen to hold all the probability."""
        while True:
            known = np.array([len(each) - 1 for each in self.totals])
            is_whole = np.array([1 - each[-1] < self.tolerance for each in self.totals])
            rows = np.flatnonzero((known <= wanted) & ~is_whole)
            if not len(rows):
                return
            stops = np.minimum(wanted + 1, 2 * known + COUNTS_AT_ONCE)
            counts = [np.arange(known[row], stops[row], dtype=float) for row in rows]
            lengths = [len(each) for each in counts]
            chances = np.exp(self.log_chance(rows.repeat(lengths), np.concatenate(counts)))
            for row, own in zip(rows, np.split(chances, np.cumsum(lengths))):
                self.totals[row] = np.append(self.totals[row], self.totals[row][-1] + own.cumsum())

    def _up_to(self, row: int, count: int) -> float:
        totals = self.totals[row]
        return totals[count + 1] if count + 1 < len(totals) else 1.0

    def cdf(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        counts = np.floor(values).clip(min=-1, max=FIRST_SMOOTH - 1).astype(int)
        wanted = np.full(len(self.totals), -1)
        np.maximum.at(wanted, rows, counts)
        with self.lock:
            self._extend(wanted)
            below = np.reshape([self._up_to(row, k) for row, k in zip(rows.flat, counts.flat)], values.shape)
            is_beyond = (values >= FIRST_SMOOTH) & (1 - below >= self.tolerance)
            if is_beyond.any():
                below[is_beyond] += self._large(rows[is_beyond], np.floor(values[is_beyond]) + 0.5)
        return below

    @once
    def _large(self) -> _ByRow:
        """The probability of the large counts up to some y.

        An `_Integral` must find all the probability, so a Normal stands in for the small counts, and is then removed.
        """
        self._extend(np.full(len(self.totals), FIRST_SMOOTH - 1))
        small = np.array([each[-1] for each in self.totals])
        is_open = 1 - small >= self.tolerance
        open_rows = np.flatnonzero(is_open)
        whole = self.axis()
        axis = whole._replace(centre=whole.centre[is_open], spread=whole.spread[is_open])

        def scores(own: np.ndarray, y: np.ndarray) -> np.ndarray:
            return (y - axis.centre[own]) / axis.spread[own]

        @np.errstate(divide="ignore")
        def log_density(own: np.ndarray, y: np.ndarray) -> np.ndarray:
            normal = np.exp(-(scores(own, y) ** 2) / 2) / (math.sqrt(2 * math.pi) * axis.spread[own])
            return np.log(smoothed(self.log_chance, open_rows[own], y) + small[open_rows[own]] * normal)

        integral = _Integral(log_density, axis, self.tolerance)

        def up_to(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
            own = np.searchsorted(open_rows, rows)
            return (integral.cdf(own, y) - small[rows] * scipy.special.ndtr(scores(own, y))).clip(min=0)

        return up_to


class _Axis(NamedTuple):
    """A label, or the logarithm of one that must be positive, is centre + spread · sinh(u)."""

    centre: np.ndarray
    spread: np.ndarray
    in_logs: bool
    farthest: float = FARTHEST

    @classmethod
    def of(cls, labels: Labels, mean: np.ndarray, variance: np.ndarray) -> "_Axis":
        in_logs = isinstance(labels, Amounts)
        if in_logs:  # Those of a log-normal with these moments.
            centre, spread = np.log(mean), np.sqrt(np.log1p(variance / mean / mean))
        else:
            centre, spread = mean, np.sqrt(variance)
        usual = 1.0 if in_logs else getattr(labels, "scale", 1.0)
        return cls(np.nan_to_num(centre), np.where(np.isfinite(spread) & (spread > 0), spread, usual), in_logs)

    def tamed(self, labels: Labels) -> "_Axis | None":
        """Standard units for the rows whose moments wild labels have set, which makes a spike of the others."""
        if self.in_logs or not isinstance(labels, Numbers):
            return None
        is_wild = self.spread > WILD_SPREAD * labels.scale
        if not is_wild.any():
            return None
        farthest = FARTHEST + math.log(self.spread.max() / labels.scale)
        centre = np.where(is_wild, labels.location, self.centre)
        return self._replace(centre=centre, spread=np.where(is_wild, labels.scale, self.spread), farthest=farthest)

    def labels(self, rows: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The label at each u, and the log of its derivative. A label too extreme for a float counts for nothing."""
        values = self.centre[rows] + self.spread[rows] * np.sinh(u)
        log_slopes = np.log(self.spread[rows] * np.cosh(u))
        if not self.in_logs:
            return values, log_slopes
        is_float = np.abs(values) < LARGEST_LOG
        return np.exp(np.where(is_float, values, 0.0)), np.where(is_float, log_slopes + values, -math.inf)

    @np.errstate(divide="ignore", over="ignore")
    def places(self, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        values = np.log(y.clip(min=0)) if self.in_logs else y
        return np.arcsinh((values - self.centre[rows]) / self.spread[rows])


class _Panels(NamedTuple):
    """Stretches of u. `terms` is panels × `POINTS`: the series of the probability per unit of (u - middle) / half."""

    row: np.ndarray
    middle: np.ndarray
    half: np.ndarray
    terms: np.ndarray

    def only(self, which: np.ndarray) -> "_Panels":
        return _Panels(*(each[which] for each in self))

    @property
    def masses(self) -> np.ndarray:
        return 2 * self.terms[:, 0]


class _Integral:
    """The cdf of labels that have a density."""

    def __init__(self, log_density: _ByRow, axis: _Axis, tolerance: float) -> None:
        self.log_density = log_density
        self.axis = axis
        self.reach = np.full(len(axis.centre), FIRST_EDGES[-1])
        panels = self._refined(tolerance)
        # Complex numbers sort by their real part first, so one search finds a row's panel.
        starts = panels.row + 1j * (panels.middle - panels.half)
        self.panels = panels = panels.only(starts.argsort())
        self.starts = np.sort(starts)
        by_row = np.split(panels.masses, np.flatnonzero(np.diff(panels.row)) + 1)
        self.before = np.concatenate([masses.cumsum() - masses for masses in by_row])
        self.totals = np.bincount(panels.row, panels.masses)
        self.integrals = legendre.legint(panels.terms.T, lbnd=-1)

    def _fitted(self, row: np.ndarray, middle: np.ndarray, half: np.ndarray) -> _Panels:
        rows = row.repeat(POINTS)
        y, log_slopes = self.axis.labels(rows, (middle[:, None] + half[:, None] * NODES).ravel())
        heights = np.exp(self.log_density(rows, y) + log_slopes).reshape(-1, POINTS)
        return _Panels(row, middle, half, half[:, None] * heights @ TO_TERMS)

    def _refined(self, tolerance: float) -> _Panels:
        rows = len(self.axis.centre)
        half = np.diff(FIRST_EDGES) / 2
        panels = self._fitted(np.arange(rows).repeat(len(half)), *np.tile([FIRST_EDGES[:-1] + half, half], rows))
        # Labels that are far larger than their spread are rounded, and so their densities are rough.
        allowed = tolerance + POINTS * np.spacing(np.abs(self.axis.centre)) / self.axis.spread
        while True:
            is_rough = np.abs(panels.terms[:, -2:]).sum(1) > allowed[panels.row]
            is_smooth = np.bincount(panels.row, is_rough) == 0
            is_lacking = np.abs(np.bincount(panels.row, panels.masses) - 1) > MISSING_IN_TOLERANCES * allowed
            is_unexplained = is_smooth & is_lacking
            is_cut_short = (is_unexplained | (self._height_at_ends(panels) > allowed)) & (
                self.reach < self.axis.farthest
            )
            is_rough |= (is_unexplained & ~is_cut_short)[panels.row]
            if not (is_rough.any() or is_cut_short.any()):
                return panels
            if np.bincount(panels.row, 1 + is_rough).max() > MOST_PANELS:
                raise OverBudget("this one is too uneven to integrate")
            added = self._added(panels.only(is_rough), np.flatnonzero(is_cut_short))
            self.reach[is_cut_short] += OUTER_WIDTH
            panels = _Panels(*map(np.concatenate, zip(panels.only(~is_rough), added)))

    def _height_at_ends(self, panels: _Panels) -> np.ndarray:
        """For each row. Tails fall at least exponentially in u, so this is about the most that lies beyond them."""
        outer = panels.only(np.abs(panels.middle) + panels.half == self.reach[panels.row])
        heights = legendre.legval(np.sign(outer.middle), outer.terms.T, tensor=False) / outer.half
        return np.bincount(outer.row, heights)

    def _added(self, rough: _Panels, widened: np.ndarray) -> _Panels:
        """The halves of some panels, and one more at each end of some rows."""
        row = np.append(rough.row, widened)
        middle = np.append(rough.middle, np.zeros(len(widened)))
        offset = np.append(rough.half / 2, self.reach[widened] + OUTER_WIDTH / 2)
        half = np.append(rough.half / 2, np.full(len(widened), OUTER_WIDTH / 2))
        return self._fitted(np.tile(row, 2), np.append(middle - offset, middle + offset), np.tile(half, 2))

    def cdf(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        reach = self.reach[rows]
        u = self.axis.places(rows, values).clip(-reach, reach)
        panel = np.searchsorted(self.starts, rows + 1j * u, side="right") - 1
        within = (u - self.panels.middle[panel]) / self.panels.half[panel]
        below = self.before[panel] + legendre.legval(within, self.integrals[:, panel], tensor=False)
        return np.select([u == -reach, u == reach], [0.0, 1.0], below / self.totals[rows])
