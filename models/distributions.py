"""Distributions that the model needs and torch lacks: exact at probability zero, and in float64."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Categorical, Distribution, Gamma, constraints

from .data.frames import Data, plain
from .errors import EpicurusError
from .logspace import deviance, double, entropy_of, log_gamma_rest, log_poisson, log_sum
from .runtime import computing, deferred, once
from .settings import check_count, check_range

Predictive = Tensor | Distribution
"""The labels of some rows: log weights with a last axis of classes, or a distribution of numbers."""

Components = Iterable[tuple[Tensor, Distribution]]
"""A mixture in blocks: log weights (components × 1), and a distribution over components × rows, or one over rows."""

LEAST_DEFINED = -38
"""If the heavy components that have a value on a row have a log weight under this, the light ones are needed too."""
DRAWS_AT_ONCE = 1 << 22
"""Numbers drawn in one step while sampling from a mixture."""


class Unchecked(TorchDistribution):
    """The base of our own distributions, whose arguments have been checked before they get here."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    support: constraints.Constraint = constraints.dependent

    def __init__(self, batch_shape: Sequence[int], event_shape: Sequence[int] = ()) -> None:
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)


class Given(Unchecked):
    """An input that is conditioned on. P(x) cancels from every query, so it is taken as 1."""

    def __init__(self, value: Tensor, batch_shape: Sequence[int] = ()) -> None:
        self.value = value
        super().__init__(batch_shape, value.shape[len(batch_shape) :])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.value.expand(*sample_shape, *self.value.shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.zeros(self.batch_shape, dtype=torch.float64, device=value.device)


class NoisyLabel(Unchecked):
    """The class that a hypothesis `says`, or with probability exp(log_wrong) each, one of the others."""

    support = constraints.nonnegative_integer

    def __init__(self, says: Tensor, log_right: Tensor, log_wrong: Tensor, classes: int) -> None:
        self.says = says
        self.log_right = log_right
        self.log_wrong = log_wrong
        self.classes = classes
        super().__init__(says.shape)

    @property
    def logits(self) -> Tensor:
        said = self.says[..., None] == torch.arange(self.classes, device=self.says.device)
        return torch.where(said, self.log_right[..., None], self.log_wrong[..., None])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return Categorical(logits=self.logits).sample(torch.Size(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(self.says == value.to(self.says.dtype), self.log_right, self.log_wrong)


class Coupled(Unchecked):
    """A whole vector of labels, which share parameters that have been integrated out."""

    def __init__(
        self,
        log_prob: Callable[[Tensor], Tensor],
        sample: Callable[[], Tensor],
        batch_shape: Sequence[int],
        event_shape: Sequence[int],
    ) -> None:
        self._log_prob = log_prob
        self._sample = sample
        super().__init__(batch_shape, event_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = [self._sample() for _ in range(math.prod(sample_shape))]
        return torch.stack(draws).reshape(self.shape(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob(value)


class NextCount(Unchecked):
    """The negative binomial: a Poisson count whose rate is Gamma(shape, rate). Large counts keep their digits."""

    support = constraints.nonnegative_integer

    def __init__(self, shape: Tensor, rate: Tensor) -> None:
        self.of_rate = Gamma(shape, rate, validate_args=False)
        super().__init__(self.of_rate.batch_shape)

    @property
    def mean(self) -> Tensor:
        return self.of_rate.mean

    @property
    def variance(self) -> Tensor:
        return self.of_rate.mean + self.of_rate.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return torch.poisson(self.of_rate.sample(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        """P(count) = P(count | λ) P(λ) / P(λ | count) at any rate λ. At its posterior mean, no term is huge."""
        shape, rate = self.of_rate.concentration, self.of_rate.rate
        count = double(value).nan_to_num(posinf=0.0).clamp(min=0)
        likeliest = (shape + count) / (rate + 1)
        of_rate = log_gamma_rest(shape + count) - log_gamma_rest(shape) - deviance(shape, rate * likeliest)
        return log_poisson(double(value), likeliest) + of_rate


class WithinSupport(Unchecked):
    """Another distribution of numbers, under which a value outside its support has probability 0 and is no error."""

    def __init__(self, inner: Distribution) -> None:
        self.inner = _unvalidated(inner)
        self.support = inner.support or constraints.real
        super().__init__(inner.batch_shape, inner.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._moment("mean")

    @property
    def variance(self) -> Tensor:
        return self._moment("variance")

    def _moment(self, name: str) -> Tensor:
        try:
            return double(getattr(self.inner, name))
        except NotImplementedError:
            kind = type(self.inner).__name__
            raise EpicurusError(f"torch has no {name} for a {kind}: use the prediction's log_prob or sample") from None

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return double(self.inner.sample(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(self.support.check(value), double(self.inner.log_prob(value)), -math.inf)


def _unvalidated(distribution: Distribution) -> Distribution:
    """A copy that does not check the values that it scores, nor do the distributions inside it."""
    twin = copy.copy(distribution)
    inner = {name: _unvalidated(part) for name, part in vars(twin).items() if isinstance(part, Distribution)}
    vars(twin).update(inner, _validate_args=False)
    return twin


class PartlyDefined(Unchecked):
    """The predictions of hypotheses that have none where `log_defined` is -inf. A mixture gives those no weight."""

    def __init__(self, inner: Distribution, log_defined: Tensor) -> None:
        self.inner = inner
        self.log_defined = log_defined
        super().__init__(inner.batch_shape, inner.event_shape)

    @property
    def mean(self) -> Tensor:
        return self.inner.mean

    @property
    def variance(self) -> Tensor:
        return self.inner.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.inner.sample(torch.Size(sample_shape))
        return draws.masked_fill(_with_axes(self.log_defined.isneginf(), len(self.event_shape)), math.nan)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.inner.log_prob(value)


def log_defined_of(distribution: Distribution) -> Tensor:
    """The log probability that what makes a prediction has a value on each row. Only a program may have none."""
    return double(getattr(distribution, "log_defined", 0.0))


class Stacked(Unchecked):
    """Distributions of numbers, each over some hypotheses × rows, as one. `order` picks the hypotheses out of them."""

    def __init__(self, pieces: Sequence[Distribution], order: Tensor, batch_shape: Sequence[int]) -> None:
        self.pieces = pieces
        self.order = order
        super().__init__(batch_shape, pieces[0].event_shape)

    def _joined(self, ask: Callable[[Distribution], Tensor], event: Sequence[int] = ()) -> Tensor:
        axis = -2 - len(event)
        answers = torch.cat([double(ask(piece)) for piece in self.pieces], axis).index_select(axis, self.order)
        return answers.reshape(*answers.shape[:axis], *self.batch_shape, *event)

    @property
    def log_defined(self) -> Tensor:
        return self._joined(lambda piece: log_defined_of(piece).to(self.order.device).expand(piece.batch_shape))

    @property
    def mean(self) -> Tensor:
        return self._joined(lambda piece: piece.mean, self.event_shape)

    @property
    def variance(self) -> Tensor:
        return self._joined(lambda piece: piece.variance, self.event_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._joined(lambda piece: piece.sample(torch.Size(sample_shape)), self.event_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._joined(lambda piece: piece.log_prob(value))


class Prediction(Distribution):
    """The distribution of a number for each row: what `predict` gives for numeric labels.

    It is too large a mixture to write out, so `mean`, `variance`, `stddev`, `log_prob`, `sample` and `interval` are
    each computed when asked for.

    Examples
    --------
    >>> lines = ep.Explicit({"x": lambda x: x, "2 x": lambda x: 2 * x})
    >>> posterior = ep.infer(ep.Model(lines, likelihood=ep.likelihoods.Normal(1.0)), [2], [3.0])
    >>> posterior.predict([4]).mean.tolist()
    [6.0]
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}

    def __init__(
        self,
        rows: int,
        moments: Callable[[], tuple[Tensor, Tensor]],
        log_prob: Callable[[Tensor], Tensor],
        sample: Callable[[int], Tensor],
        log_defined: Tensor | float = 0.0,
        event: Sequence[int] = (),
    ) -> None:
        """`moments` gives the mean and the variance; `log_prob` takes one value a row; `sample` gives n × rows.

        All are given that h has a value on the row, of which `log_defined` is the log probability. `event` is the shape
        of a label that is a vector.
        """
        self.log_defined = log_defined
        self._moments = deferred(moments)
        self._log_prob = deferred(log_prob)
        self._sample = sample
        super().__init__(torch.Size([rows]), torch.Size(event), validate_args=False)

    @once
    def _mean_and_variance(self) -> tuple[Tensor, Tensor]:
        return self._moments()

    def _through(self, step: Callable[[Tensor], Tensor]) -> Prediction:
        """The same prediction, with `step` applied to each moment and log density."""
        twin = copy.copy(self)
        vars(twin).pop("_mean_and_variance", None)
        twin._moments = deferred(lambda: (step(self.mean), step(self.variance)))
        twin._log_prob = deferred(lambda value: step(self._log_prob(value)))
        return twin

    @property
    def mean(self) -> Tensor:
        """The expected label of each row, of shape (rows,)."""
        return self._mean_and_variance[0]

    @property
    def variance(self) -> Tensor:
        """The variance of each row's label, noise included, of shape (rows,)."""
        return self._mean_and_variance[1]

    @computing(gradients=True)
    def log_prob(self, value: Data | float) -> Tensor:
        """The log density of labels, or for counts their log probability.

        Parameters
        ----------
        value : array or Tensor
            Of shape (..., rows).

        Returns
        -------
        Tensor
            Of the same shape.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"two": 2.0}), likelihood=ep.likelihoods.Poisson()), [0], [1])
        >>> posterior.predict([0]).log_prob([0]).tolist()
        [-2.0]
        """
        labels = torch.tensor(np.asarray(plain(value), dtype=float))
        one = self.batch_shape + self.event_shape
        in_front = labels.shape[: -len(one)]
        labels = labels.expand(in_front + one)
        if not labels.numel():
            return labels.new_zeros(in_front + self.batch_shape)
        each = [self._log_prob(vector) for vector in labels.reshape(-1, *one)]
        return torch.stack(each).view(in_front + self.batch_shape)

    @computing()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of each row's label, from torch's generator.

        Parameters
        ----------
        sample_shape : tuple of int

        Returns
        -------
        Tensor
            Of shape (*sample_shape, rows).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"two": 2.0}), likelihood=ep.likelihoods.Poisson()), [0], [1])
        >>> posterior.predict([0, 1, 2]).sample((5,)).shape
        torch.Size([5, 3])
        """
        return self._sample(math.prod(sample_shape)).view(*sample_shape, *self.batch_shape, *self.event_shape)

    @computing()
    def interval(self, level: float = 0.95, draws: int = 1999) -> tuple[Tensor, Tensor]:
        """Bounds that each row's label is as likely to fall below as above. They follow a skewed prediction.

        They are the extremes of some `draws`, from torch's generator, and so they are not exact. With the defaults,
        the probability beyond each bound is 0.025, with a standard error of 0.0035.

        Parameters
        ----------
        level : float
            The probability of lying between them.
        draws : int
            Four times as many halve the error.

        Returns
        -------
        lower, upper : Tensor
            Each of shape (rows,).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"half": 0.5}), likelihood=ep.likelihoods.Poisson()), [0], [1])
        >>> posterior.predict([0]).interval(0.9)
        (tensor([0.], dtype=torch.float64), tensor([2.], dtype=torch.float64))
        """
        check_range("level", level, 0, 1)
        check_count("draws", draws, 1)
        # One more label falls below the kth lowest of n draws with probability k / (n + 1).
        rank = round((1 - level) / 2 * (draws + 1))
        if rank < 1:
            raise EpicurusError(f"a level of {level:g} needs more draws: give at least {math.ceil(2 / (1 - level)):,}")
        lowest = highest = torch.empty(0, *self.batch_shape, dtype=torch.float64)
        step = max(DRAWS_AT_ONCE // max(self.batch_shape[0], 1), rank)
        for start in range(0, draws, step):
            some = self._sample(min(step, draws - start))
            lowest = torch.cat([lowest, some]).topk(rank, 0, largest=False).values
            highest = torch.cat([highest, some]).topk(rank, 0).values
        return lowest[-1], highest[-1]

    def __repr__(self) -> str:
        try:
            return f"Prediction(mean: {self.mean}, stddev: {self.stddev})"
        except EpicurusError as error:
            return f"Prediction({error})"


def as_distribution(predictive: Predictive) -> Distribution:
    """A prediction for some rows, as users get it."""
    return (
        predictive
        if isinstance(predictive, Distribution)
        else Categorical(logits=double(predictive), validate_args=False)
    )


def uncertainty_of(predictive: Predictive) -> Tensor:
    """The entropy of each class label, or the variance of each number."""
    return entropy_of(predictive.log_softmax(-1)) if isinstance(predictive, Tensor) else predictive.variance


def _with_axes(by_row: Tensor, axes: int) -> Tensor:
    """What goes by row, made to broadcast over so many axes of a label that is a vector."""
    return by_row.reshape((*by_row.shape, *[1] * axes))


def mixture_moments(weights: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of a mixture. The components are along the first axis, and the arguments broadcast.

    A component of weight zero is left out, even if it has no finite moments.
    """
    shares = weights / weights.sum(0)
    shares = _with_axes(shares, means.dim() - shares.dim())
    mean = torch.where(shares > 0, shares * means, 0.0).sum(0)
    spreads = variances + (means - mean) ** 2
    return mean, torch.where(shares > 0, shares * spreads, 0.0).sum(0)


def mixture(
    rows: int,
    components: Callable[[], Components],
    heavy: Callable[[], Components] | None = None,
    event: Sequence[int] = (),
) -> Prediction:
    """A mixture whose components come in blocks. `heavy()` may leave out components that cannot move a mean."""

    def mean_and_variance() -> tuple[Tensor, Tensor]:
        log_weight, mean, variance = moments(rows, (heavy or components)(), event)
        if heavy and (log_weight < LEAST_DEFINED).any():
            _, mean, variance = moments(rows, components(), event)
        return mean, variance

    def log_prob(value: Tensor) -> Tensor:
        log_total, log_weight = log_density(value, components())
        return log_total - log_weight

    def sample(n: int) -> Tensor:
        keys, draws = _sample_by_block(n, rows, event, (heavy or components)())
        return _sample_by_block(n, rows, event, components())[1] if heavy and (keys < LEAST_DEFINED).any() else draws

    return Prediction(rows, mean_and_variance, log_prob, sample, event=event)


def _where_defined(blocks: Components) -> Components:
    """The blocks, with no weight in a row for a component that has no value there."""
    return ((weights + log_defined_of(part).to(weights.device), part) for weights, part in blocks)


def log_weight_defined(rows: int, blocks: Components) -> Tensor:
    """For each row, the log of the weight of the components that have a value there."""
    return log_sum(torch.stack([log_sum(weights, 0).cpu().expand(rows) for weights, _ in _where_defined(blocks)]), 0)


def moments(rows: int, blocks: Components, event: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """`log_weight_defined`, and a mixture's mean and variance, which are NaN in a row that has no weight.

    Each block is a mixture of its components, and is then mixed with all the blocks before it.
    """
    log_total = double(-math.inf).expand(rows)
    mean = variance = torch.zeros(rows, *event, dtype=torch.float64)
    for log_weights, part in _where_defined(blocks):
        if log_weights.isneginf().all() and rows:
            continue
        means, variances = (each.cpu().expand(len(log_weights), rows, *event) for each in (part.mean, part.variance))
        log_own, *own = _mixed(log_weights.cpu(), means, variances)
        pairs = zip((log_total, mean, variance), (log_own.expand(rows), *own))
        log_total, mean, variance = _mixed(*map(torch.stack, pairs))
    unanswered = _with_axes(log_total.isneginf(), len(event))
    return log_total, mean.masked_fill(unanswered, math.nan), variance.masked_fill(unanswered, math.nan)


def _mixed(log_weights: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log total weight, and `mixture_moments`. Where there is no weight, the components count alike."""
    log_total = log_sum(log_weights, 0)
    shares = torch.where(log_total.isneginf(), 0.0, log_weights).softmax(0)
    return log_total, *mixture_moments(shares, means, variances)


def log_density(value: Tensor, blocks: Components) -> Tensor:
    """For each row, log Σ weight · density, and `log_weight_defined`: 2 × rows."""
    totals = []
    for weights, part in _where_defined(blocks):
        # A component with no value on a row may give NaN there.
        terms = torch.where(weights.isneginf(), -math.inf, weights + part.log_prob(value.to(weights.device)))
        totals.append(torch.stack(torch.broadcast_tensors(log_sum(terms, 0), log_sum(weights, 0))).cpu())
    return log_sum(torch.stack(totals), 0)


def _sample_by_block(n: int, rows: int, event: Sequence[int], blocks: Components) -> tuple[Tensor, Tensor]:
    """The Gumbel-max trick picks each draw's component without seeing them all at once. It gives its keys too."""
    best_keys = torch.full((n, rows), -math.inf, dtype=torch.float64)
    draws = best_keys.new_full((n, rows, math.prod(event)), math.nan)
    for log_weights, part in _where_defined(blocks):
        step = max(1, DRAWS_AT_ONCE // max(math.prod(part.batch_shape), 1))
        for start in range(0, n, step):
            here = slice(start, start + step)
            count = len(draws[here])
            values = part.sample(torch.Size([count])).double().cpu().reshape(count, len(log_weights), *draws.shape[1:])
            gumbels = -torch.empty_like(values[..., 0]).exponential_().log()
            keys, picks = (log_weights.cpu() + gumbels).max(1)
            picked = values.take_along_dim(picks[:, None, :, None], 1)[:, 0]
            draws[here] = torch.where((keys > best_keys[here])[..., None], picked, draws[here])
            best_keys[here] = torch.maximum(best_keys[here], keys)
    return best_keys, draws.view(n, rows, *event)
