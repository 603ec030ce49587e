"""Integrating the unknown values out of new rows of Gaussian variables.

Under one graph a new row's density is a product of Student's t densities, whose integral has no closed form. The
trapezoid rule converges geometrically on such smooth functions, so finer and wider grids are tried until two in a row
agree on the integral, the means and the covariances. A row on which they do not is refused.

A grid is the points u of a cubic lattice that lie in a ball. With ν the degrees of freedom of the tails, the values are

    centre + root · z,  where z = u · sinh(ρ) / ρ and ρ = |u| / √ν

which turns Student's tails into exponential ones. `centre` and `root` start as those of the complete graph, and then
follow the moments that each grid finds.

In a row that is far from the training rows, a graph's prediction may be as sharp as ever, or wider by up to a factor
that is called the row's stretch. So the ball and √ν grow by that factor, and the lattice's step does not.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import scipy
import torch
from torch import Tensor

from .fillings import MOST_WAYS, CannotSumOut, Fillings, LogRow, NewRows, Scored, scored


class Rule(NamedTuple):
    """The first grid's step, the share of the variance that lies outside it, and how well two grids must agree."""

    step: float
    tail: float
    tolerance: float


FOR_ONE = Rule(0.75, 1e-20, 1e-8)
FOR_SEVERAL = Rule(1.0, 1e-7, 1e-5)
"""The points multiply with each unknown value, so several get a leaner rule than one."""

FINER = 0.8
WIDER = 1.04
"""The step and the radius of each grid, over those of the last."""
MOST_ROUNDS = 40
FARTHEST = 250
"""The largest ρ. The square of its sinh is still a float64."""
MOST_STRETCH = 1000
STRETCHES_A_DOUBLING = 4
"""Stretches are rounded to so many values for each doubling, so that rows can share a grid."""
MISFIT = 2.0
"""A grid whose variance is wrong by more than this factor is tried again, moved and scaled but no finer."""
LEAST_SHRINK = 0.1
"""A peak that falls between the points seems to have no variance at all, so the variance shrinks by no more."""


class Start(NamedTuple):
    """A new row under the complete graph, which is Student's t. `scale` is its scale matrix.

    Under any graph, each variable's tails have at least its `least_degrees` of freedom.
    """

    mean: Tensor
    scale: Tensor
    degrees: float
    least_degrees: list[float]


class Moments(NamedTuple):
    """For each row, the log integral, and the mean and the covariance of z."""

    log_total: Tensor
    mean: Tensor
    covariance: Tensor


@dataclass(frozen=True)
class Job:
    """Rows with the same unknown variables, which share their next grid. `expected` is what the last grid found."""

    positions: Tensor
    unknown: list[int]
    degrees: float
    stretch: float
    centres: Tensor
    roots: Tensor
    expected: Moments | None = None
    level: int = 0

    def only(self, rows: Tensor) -> Self:
        expected = None if self.expected is None else Moments(*(each[rows] for each in self.expected))
        positions = self.positions[rows]
        return replace(self, positions=positions, centres=self.centres[rows], roots=self.roots[rows], expected=expected)

    @property
    def rule(self) -> Rule:
        return FOR_ONE if len(self.unknown) == 1 else FOR_SEVERAL

    @property
    def step(self) -> float:
        return self.rule.step * FINER**self.level

    @property
    def bend(self) -> float:
        """The distance from which the points spread out."""
        return self.stretch * math.sqrt(self.degrees)

    @property
    def reach(self) -> float:
        """The ball's radius as a ρ. Weighted by |z|², a Student's 1 / cosh²(ρ) has a beta distribution."""
        quantile = scipy.special.betaincinv(self.degrees / 2 - 1, len(self.unknown) / 2 + 1, self.rule.tail)
        return math.acosh(quantile**-0.5) * WIDER**self.level if quantile > 0 else math.inf

    @property
    def points(self) -> int:
        """About how many the grid has: the ball's volume."""
        half = len(self.unknown) / 2
        radius = min(self.reach, FARTHEST) * self.bend / self.step
        return math.ceil((math.pi * radius**2) ** half / math.gamma(half + 1))

    def grid(self) -> tuple[Tensor, Tensor]:
        """Each z, and the log of the volume that it stands for."""
        dimensions = len(self.unknown)
        u = self.step * _lattice_in_ball(dimensions, self.reach * self.bend / self.step)
        rho = u.norm(dim=1) / self.bend
        spread = torch.where(rho > 0, rho.sinh() / rho, 1.0)
        log_jacobians = rho.cosh().log() + (dimensions - 1) * spread.log()
        return u * spread[:, None], dimensions * math.log(self.step) + log_jacobians

    def split(self) -> list[Self]:
        """The same rows in jobs that are each small enough to be scored at once."""
        return [self.only(rows) for rows in torch.arange(len(self.positions)).split(MOST_WAYS // self.points)]


def _lattice_in_ball(dimensions: int, radius: float) -> Tensor:
    """The points with whole coordinates: points × dimensions."""
    axis = torch.arange(-int(radius), int(radius) + 1, dtype=torch.float64)
    points = axis.new_zeros(1, 0)
    for _ in range(dimensions):
        room = radius**2 - points.square().sum(1, keepdim=True)
        old, added = (axis.square() <= room).nonzero().unbind(1)
        points = torch.cat([points[old], axis[added, None]], 1)
    return points


def integrated(new: NewRows, start: Start, log_row: LogRow) -> Scored:
    """Each row on the grid that settled it, with widths in the encoded units."""
    whole = (~new.is_unknown.any(1)).nonzero()[:, 0]
    if len(whole):
        yield from scored([Fillings(whole, new.values[whole, None], new.values.new_zeros(()))], log_row)
    jobs = [job for positions, unknown in new.patterns() if unknown for job in _first(new, positions, unknown, start)]
    for _ in range(MOST_ROUNDS):
        _require_within_reach(new, jobs)
        jobs = [part for job in jobs for part in job.split()]
        unsettled: list[Job] = []
        for job, z, (fillings, log_masses) in _on_grids(new, jobs, log_row):
            found = _moments(z, log_masses)
            is_settled = _agree(job, found)
            if is_settled.any():
                yield Fillings(*(each[is_settled] for each in fillings)), log_masses[is_settled]
            unsettled += _next(job, found, ~is_settled)
        jobs = unsettled
        if not jobs:
            return
    raise _unsettled(jobs[0].positions)


def _unsettled(positions: Tensor) -> CannotSumOut:
    return CannotSumOut(
        int(positions[0]),
        "is too far from the training rows, or those are too few, for an exact prediction: "
        "check its values, or learn from more rows",
    )


def _require_within_reach(new: NewRows, jobs: list[Job]) -> None:
    rows = 0
    for job in jobs:
        # A job on its first grid will need a second one.
        points = replace(job, level=max(job.level, 1)).points
        if job.reach > FARTHEST or (points > MOST_WAYS and len(job.unknown) == 1):
            raise _unsettled(job.positions)
        if points > MOST_WAYS:
            raise new.too_many(job.positions, job.unknown)
        rows += len(job.positions) * points
    new.require_within_reach(sum(len(job.positions) * job.points for job in jobs))
    if jobs and new.require_budget is not None:  # They are scored in batches, each of which may be within the budget.
        new.require_budget(rows, sorted({variable for job in jobs for variable in job.unknown}))


def _first(new: NewRows, positions: Tensor, unknown: list[int], start: Start) -> Iterator[Job]:
    """Grids around the complete graph's regression of the unknown variables on the others."""
    known = [j for j in range(len(start.mean)) if j not in unknown]
    root = torch.linalg.cholesky(start.scale[known + unknown][:, known + unknown])
    count = len(known)
    deviations = (new.values[positions] - start.mean)[:, known]
    whitened = torch.linalg.solve_triangular(root[:count, :count], deviations.T, upper=False).T
    centres = start.mean[unknown] + whitened @ root[count:, :count].T
    stretches = (1 + whitened.square().sum(1) / start.degrees).sqrt()
    if not (stretches <= MOST_STRETCH).all():
        raise _unsettled(positions[~(stretches <= MOST_STRETCH)])

    roots = root[count:, count:].expand(len(positions), -1, -1)
    job = Job(positions, unknown, min(start.least_degrees[j] for j in unknown), 1.0, centres, roots)
    doublings = (stretches.log2() * STRETCHES_A_DOUBLING).round() / STRETCHES_A_DOUBLING
    for each in doublings.unique().tolist():
        yield replace(job.only(doublings == each), stretch=2**each)


def _on_grids(new: NewRows, jobs: list[Job], log_row: LogRow) -> Iterator[tuple[Job, Tensor, tuple[Fillings, Tensor]]]:
    """Each job with its grid's z and its scored fillings. A grid is held only until its batch has been scored."""
    waiting: deque[Tensor] = deque()

    def of_job(job: Job) -> Fillings:
        z, log_volumes = job.grid()
        waiting.append(z)
        return _fillings(new, job, z, log_volumes)

    for job, own in zip(jobs, scored(map(of_job, jobs), log_row)):
        yield job, waiting.popleft(), own


def _fillings(new: NewRows, job: Job, z: Tensor, log_volumes: Tensor) -> Fillings:
    values = job.centres[:, None] + z @ job.roots.mT
    log_widths = log_volumes + job.roots.slogdet().logabsdet[:, None]
    return Fillings(job.positions, new.filled(job.positions, job.unknown, values), log_widths)


def _moments(z: Tensor, log_masses: Tensor) -> Moments:
    weights = log_masses.softmax(1)
    mean = weights @ z
    covariance = (weights[:, None] * z.T) @ z - mean[:, :, None] * mean[:, None]
    return Moments(log_masses.logsumexp(1), mean, covariance)


def _agree(job: Job, found: Moments) -> Tensor:
    """Whether each row's moments are those that the last grid found."""
    if job.expected is None:
        return torch.zeros(len(job.positions), dtype=torch.bool)
    variance = found.covariance.diagonal(dim1=1, dim2=2).mean(1)
    errors = [
        (found.log_total - job.expected.log_total).abs(),
        (found.mean - job.expected.mean).abs().amax(1) / variance.sqrt(),
        (found.covariance - job.expected.covariance).abs().amax((1, 2)) / variance,
    ]
    return torch.stack(errors).amax(0) < job.rule.tolerance


def _next(job: Job, found: Moments, is_open: Tensor) -> Iterator[Job]:
    """The next grids of the rows that are not settled, centred on the mean that was found and scaled to fit."""
    if not is_open.any():
        return
    variances, axes = torch.linalg.eigh(found.covariance)
    scales = variances * (job.degrees - 2) / job.degrees
    # Along an axis whose scale lies between the sharpest and the widest that the grid allows for, nothing changes.
    factors = torch.where(scales < 1, scales.clamp(min=LEAST_SHRINK), (scales / job.stretch**2).clamp(min=1))
    # Mass that piles up near the edge belongs to a peak that may lie far beyond it.
    is_beyond = found.mean.norm(dim=1, keepdim=True) > job.reach * job.bend / 2
    factors = torch.where(is_beyond, factors.clamp(min=1 / LEAST_SHRINK), factors)
    fits = (factors.log().abs().amax(1) < math.log(MISFIT)) & (found.mean.norm(dim=1) < job.stretch)

    def along_axes(lengths: Tensor) -> Tensor:
        return (axes * lengths[:, None]) @ axes.mT

    centres = job.centres + (job.roots @ found.mean[:, :, None])[:, :, 0]
    moved = replace(job, centres=centres, roots=job.roots @ along_axes(factors.sqrt()), expected=None)
    expected = Moments(found.log_total, torch.zeros_like(found.mean), along_axes(variances / factors))
    finer = replace(moved, expected=expected, level=job.level + 1)
    for following, rows in ((finer, is_open & fits), (moved, is_open & ~fits)):
        if rows.any():
            yield following.only(rows)
