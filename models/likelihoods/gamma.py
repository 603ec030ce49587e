"""Gamma labels in groups. Each group has its own mean, which is integrated out, and its own shape, on a grid.

In standard units, let a group have n labels z, with the sums S = Σ z and T = Σ log z. Given its shape k, one over its
mean is Gamma(A, D), where

    A = 1 + strength + k n        D = strength + k S

and the log density of the labels' logarithms, with rest(a) = log Γ(a) - a log a + a, is

    k T - n rest(k) + A log(A / D) + rest(A) - (the last two terms for n = 0).

The functions that take a `Number` are arithmetic alone, so that torch and the compiled kernels share them.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, distributions

from epicurus.models.counts import examples_in
from epicurus.models.counts import mean as mean_of
from epicurus.models.data.frames import Data, as_series
from epicurus.models.data.labels import Amounts, Numbers
from epicurus.models.data.units import Units
from epicurus.models.distributions import Unchecked, mixture_moments, special
from epicurus.models.drawing import Box
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.logspace import Number, double, log_gamma_rest
from epicurus.models.runtime import once
from epicurus.models.settings import check_range

from .base import BoundLikelihood, Likelihood
from .conjugate import Conjugate, LevelPosterior, mean_and_sd_in_words

LEAST_SHAPE = 0.2
GREATEST_SHAPE = 400.0
"""The sd is from 2.2 times the mean down to a twentieth of it, where a gamma is hard to tell from a Normal."""
FEWEST_SHAPES = 16
SHAPES_A_STEP = 8
TERMS_AT_ONCE = 1 << 18


def given_shape(strength: float, shape: Number, rows: Number, total: Number) -> tuple[Number, Number]:
    """A and D."""
    return 1 + strength + shape * rows, strength + shape * total


def next_moments(shape: Number, weight: Number, size: Number) -> tuple[Number, Number]:
    """The mean of one more label and that of its square, given the shape, A (`weight`) and D (`size`)."""
    mean = size / (weight - 1)
    return mean, mean * size / (weight - 2) * (1 + 1 / shape)


def are_amounts(y: Data) -> bool:
    """Whether some numeric labels are all above a true zero. A date's zero, or a clock's, is only a convention."""
    series = as_series(y)
    return _has_true_zero(Units.of(series)) and bool((Numbers().encode(series) > 0).all())


def _has_true_zero(units: Units) -> bool:
    return units.time is None or units.time.kind == "durations"


@dataclass(frozen=True, repr=False)
class Gamma(Likelihood[Hypotheses, Amounts]):
    """Numbers above zero, such as wages or waiting times, for hypotheses that group the rows.

    Each group's labels have a gamma distribution with a mean and a shape of its own. Its sd is mean / √shape, and the
    smaller the shape, the longer its upper tail. The mean is integrated out, and the shape summed over a grid.

    Parameters
    ----------
    shape : float, optional
        The shape of every group. By default each has one from 0.2 to 400, evenly spaced in the logarithm and equally
        probable. Their number is √(2 · rows), rounded up to a multiple of 8, and at least 16.
    mean : float, optional
        The mean of the inverse gamma prior on a group's mean. By default, the geometric mean of y.
    strength : float
        That prior has the weight of so many rows of shape 1. It must be above 1, or the variance would be infinite.

    Examples
    --------
    >>> model = ep.Model(ep.Trees(1), likelihood=ep.likelihoods.Gamma())
    >>> posterior = ep.infer(model, [[0]] * 4 + [[1]] * 4, [1.0, 3.0, 0.5, 2.0, 40.0, 15.0, 90.0, 30.0])
    >>> posterior.map().size, posterior.predict([[0]]).log_prob([-1.0]).item()
    (1, -inf)
    """

    shape: float | None = None
    _: KW_ONLY
    mean: float | None = None
    strength: float = 1.5
    takes = ("group",)
    _takes_counts = True

    def __post_init__(self) -> None:
        check_range("shape", self.shape, 0, math.inf)
        check_range("mean", self.mean, 0, math.inf)
        check_range("strength", self.strength, 1, math.inf)
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and value.requires_grad:
                raise EpicurusError(f"the evidence has no gradient by Gamma's {name}: give it as a plain number")

    def labels(self, y: Data | None, hypotheses: Hypotheses, positive: Hashable) -> Amounts:
        series = as_series([] if y is None else y)
        units = Units.of(series)
        if units.time is not None and not _has_true_zero(units):
            raise EpicurusError(f"Gamma is for amounts and durations, and the labels are {units.time.kind}: use Normal")
        values = Amounts(units=units).encode(series)
        typical = math.exp(mean_of(values.log(), self._counts)) if len(values) else 1.0
        examples = examples_in(len(values), self._counts)
        shapes = _grid_of_shapes(examples).tolist() if self.shape is None else [float(self.shape)]
        return Amounts(scale=typical if self.mean is None else float(self.mean), units=units, shapes=tuple(shapes))

    def bind(self, hypotheses: Hypotheses, labels: Amounts) -> BoundLikelihood:
        return MeanAndShape(hypotheses, labels, float(self.strength), double(labels.shapes))


def _grid_of_shapes(rows: int) -> Tensor:
    """The log of a shape is known to about √(2 / rows), and this grid's spacing is at most about four times that.

    On one twice as coarse, a group between two shapes often gains from a split on noise, whose halves take one each.
    """
    count = max(SHAPES_A_STEP * math.ceil(math.sqrt(2 * rows) / SHAPES_A_STEP), FEWEST_SHAPES)
    return torch.linspace(math.log(LEAST_SHAPE), math.log(GREATEST_SHAPE), count, dtype=torch.float64).exp()


@dataclass(frozen=True, eq=False)
class MeanAndShape(Conjugate):
    """A group's shape is one of `shapes`, and its mean InverseGamma(1 + strength, strength) in standard units.

    The statistics are 1, z and log z.
    """

    labels: Amounts
    strength: float
    shapes: Tensor

    @property
    def log_constant(self) -> float:
        """What every group's log likelihood has, whatever its shape and its labels."""
        weight, size = given_shape(self.strength, 0.0, 0.0, 0.0)
        return -weight * math.log(weight / size) - log_gamma_rest(double(weight)).item() - math.log(len(self.shapes))

    def operations(self, rows: int) -> float:
        # A shape takes about as long to score for a group as four rows take to be counted in it.
        return super().operations(rows + 4 * len(self.shapes) * self.hypotheses.groups)

    def by_shape(self, totals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """With a last axis of shapes: the log joint probability of each and of the labels, then A and D."""
        shapes = self.shapes.to(totals.device)
        rows, total, log_total = totals[..., None].unbind(-2)
        weight, size = given_shape(self.strength, shapes, rows, total.clamp(min=0))
        of_labels = shapes * log_total - rows * log_gamma_rest(shapes)
        return of_labels + weight * (weight / size).log() + log_gamma_rest(weight) + self.log_constant, weight, size

    def log_marginal(self, totals: Tensor) -> Tensor:
        distinct, position = _distinct(totals)
        blocks = distinct.split(max(TERMS_AT_ONCE // len(self.shapes), 1))
        return torch.cat([self.by_shape(block)[0].logsumexp(-1) for block in blocks])[position]

    def level(self, totals: Tensor) -> LevelPosterior:
        log_joints, weight, size = self.by_shape(totals)
        return _MeanOfGroup(log_joints.softmax(-1), weight, self.labels.scale * size)

    def next_label(self, totals: Tensor) -> NextAmount:
        return NextAmount(self, totals)

    def draw(self, groups: Tensor, count: int) -> Tensor:
        each = (*groups.shape[:-1], count)
        shapes = self.shapes[torch.randint(len(self.shapes), each)]
        means = self.labels.scale * self.strength / _standard_gamma(torch.full_like(shapes, 1 + self.strength))
        return (means / shapes).gather(-1, groups) * _standard_gamma(shapes.gather(-1, groups))

    def describe(self, totals: Tensor) -> Box:
        return mean_and_sd_in_words(self.next_label(totals), self.labels.units, totals)


def _distinct(totals: Tensor) -> tuple[Tensor, Tensor]:
    """The different totals, and the position of each among them. Many hypotheses and rows have the same group."""
    flat = totals.reshape(-1, totals.shape[-1])
    position = np.zeros(len(flat), np.int64)
    for statistic in flat.numpy(force=True).T:
        codes, values = pd.factorize(statistic, use_na_sentinel=False)
        position, _ = pd.factorize(position * len(values) + codes)
    examples = np.empty(position.max(initial=-1) + 1, np.int64)
    examples[position] = np.arange(len(flat))
    return flat[examples], torch.from_numpy(position).view(totals.shape[:-1]).to(totals.device)


def _standard_gamma(shapes: Tensor) -> Tensor:
    return distributions.Gamma(shapes, torch.ones_like(shapes), validate_args=False).sample()


@dataclass(frozen=True)
class _MeanOfGroup:
    """A mixture of inverse gamma distributions, whose components are along the last axis."""

    chances: Tensor
    weight: Tensor
    size: Tensor

    def _moments(self) -> tuple[Tensor, Tensor]:
        means = self.size / (self.weight - 1)
        return mixture_moments(*(each.movedim(-1, 0) for each in (self.chances, means, means**2 / (self.weight - 2))))

    def mean(self) -> np.ndarray:
        return self._moments()[0].numpy()

    def var(self) -> np.ndarray:
        return self._moments()[1].numpy()

    def cdf(self, value: float) -> np.ndarray:
        below = torch.special.gammaincc(self.weight, self.size / max(value, 0.0))
        return (self.chances * below).sum(-1).numpy()


class NextAmount(Unchecked):
    """One more label in each of some groups. Given the shape k, it is Gamma(k, 1) / Gamma(A, 1) times D / k."""

    support = distributions.constraints.positive

    def __init__(self, likelihood: MeanAndShape, totals: Tensor) -> None:
        self.likelihood = likelihood
        self.totals = totals
        self.shapes = likelihood.shapes.to(totals.device)
        distinct, self.position = _distinct(totals)
        log_joints, self.weight, self.size = likelihood.by_shape(distinct)
        self.log_marginal = log_joints.logsumexp(-1)
        self.chances = log_joints.softmax(-1)
        super().__init__(totals.shape[:-1])

    @once
    def _moments(self) -> list[Tensor]:
        by_shape = next_moments(self.shapes, self.weight, self.size)
        return [(self.chances * moment).sum(-1)[self.position] for moment in by_shape]

    @property
    def mean(self) -> Tensor:
        return self.likelihood.labels.scale * self._moments[0]

    @property
    def variance(self) -> Tensor:
        mean, square = self._moments
        return self.likelihood.labels.scale**2 * (square - mean**2)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        group = self.position.expand(self.shape(torch.Size(sample_shape)))
        # Raised by their positions, the groups' cumulative chances make one rising list, which one search serves.
        ladder = self.chances.cumsum(-1) + torch.arange(len(self.chances), device=group.device)[:, None]
        rungs = torch.searchsorted(ladder.flatten(), group + torch.rand_like(group, dtype=torch.float64), right=True)
        choice = (rungs - group * len(self.shapes)).clamp(0, len(self.shapes) - 1)
        shape = self.shapes[choice]
        ratio = _standard_gamma(shape) / _standard_gamma(self.weight[group, choice])
        return self.likelihood.labels.scale * self.size[group, choice] / shape * ratio

    def log_prob(self, value: Tensor) -> Tensor:
        labels = self.likelihood.labels
        impossible = (value <= 0) | value.isinf()
        y = double(value).masked_fill(impossible, labels.scale)
        with_label = self.likelihood.log_marginal(self.totals + labels.statistics(y))
        return (with_label - self.log_marginal[self.position] + labels.log_base(y)).masked_fill(impossible, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        """Given the shape, the ratio of the two gammas has a beta prime distribution."""
        group, standard = torch.broadcast_tensors(self.position, value.clamp(min=0) / self.likelihood.labels.scale)
        # A row has the same group under many trees.
        pairs, position = _distinct(torch.stack([group.double(), standard], -1))
        return self._below(pairs[:, 0].long(), pairs[:, 1])[position]

    def _below(self, group: Tensor, standard: Tensor) -> Tensor:
        """`cdf` for some of the different groups, at values in standard units. Large groups have few likely shapes."""
        below = torch.zeros_like(standard)
        is_likely = self.chances > torch.finfo(torch.float64).eps
        for number in is_likely.any(0).nonzero()[:, 0].tolist():
            shape = self.shapes[number]
            here = is_likely[:, number][group]
            chance, weight, size = (each[group[here], number] for each in (self.chances, self.weight, self.size))
            below[here] += chance * special("betainc", shape, weight, 1 / (1 + size / shape / standard[here]))
        return below
