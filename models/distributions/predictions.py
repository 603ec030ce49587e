"""The distributions of new labels: those of many hypotheses at once, and the one that users get."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, constraints

from epicurus.models.data.frames import Data, listing, plain
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double, entropy_of
from epicurus.models.runtime import computing, deferred, once
from epicurus.models.settings import check_count, check_range

from .cumulative import Cdf, cdf_of
from .labels import Unchecked
from .quantiles import quantiles

Predictive = Tensor | Distribution
"""The labels of some rows: log weights with a last axis of classes, or a distribution of numbers."""

DRAWS_AT_ONCE = 1 << 22
"""Numbers drawn in one step while sampling from a mixture."""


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
        return draws.masked_fill(with_axes(self.log_defined.isneginf(), len(self.event_shape)), math.nan)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.inner.log_prob(value)

    def cdf(self, value: Tensor) -> Tensor:
        return cdf_of(self.inner, value)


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

    def cdf(self, value: Tensor) -> Tensor:
        return self._joined(lambda piece: cdf_of(piece, value))


class Shortcuts(NamedTuple):
    """Quicker ways that an engine may have to some of a `Prediction`'s answers."""

    mean: Callable[[], Tensor]  # Without the variance.
    ranked: Callable[[int, int], tuple[Tensor, Tensor]]  # Of n draws and a rank k: each row's kth lowest and highest.


class Prediction(Distribution):
    """The distribution of a number for each row: what `predict` gives for numeric labels.

    It is too large a mixture to write out, so `mean`, `variance`, `stddev`, `log_prob`, `cdf`, `icdf`, `interval`
    and `sample` are each computed when asked for.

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
        cdf: Cdf,
        log_defined: Tensor | float = 0.0,
        event: Sequence[int] = (),
        shortcuts: Shortcuts | None = None,
    ) -> None:
        """`moments` gives the mean and the variance; `log_prob` takes one value a row; `sample` gives n × rows.

        All are given that h has a value on the row, of which `log_defined` is the log probability. `event` is the shape
        of a label that is a vector.
        """
        self.log_defined = log_defined
        self._moments = deferred(moments)
        self._log_prob = deferred(log_prob)
        self._sample = sample
        self._cdf = cdf
        self._shortcuts = None if shortcuts is None else Shortcuts(deferred(shortcuts.mean), deferred(shortcuts.ranked))
        super().__init__(torch.Size([rows]), torch.Size(event), validate_args=False)

    @once
    def _mean_and_variance(self) -> tuple[Tensor, Tensor]:
        return self._moments()

    def _mean_alone(self) -> Tensor:
        """`mean`, for a caller that will not ask for the variance, and wants no gradient."""
        return self.mean if self._shortcuts is None else self._shortcuts.mean()

    def _with_moments(self, moments: Callable[[], tuple[Tensor, Tensor]]) -> Prediction:
        """The same prediction, with another way to its mean and its variance."""
        twin = copy.copy(self)
        vars(twin).pop("_mean_and_variance", None)
        twin._moments = deferred(moments)
        return twin

    def _through(self, step: Callable[[Tensor], Tensor]) -> Prediction:
        """The same prediction, with `step` applied to each moment and log density."""
        twin = self._with_moments(lambda: (step(self.mean), step(self.variance)))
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

    def _as_numbers(self, value: Data | float) -> Tensor:
        """The user's labels."""
        return _floats(value)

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
        labels = self._as_numbers(value)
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

    def _for_each_row(self, numbers: Tensor, answer: Callable[[Tensor], Tensor]) -> Tensor:
        """`answer` takes and gives any number × rows. `numbers` need only broadcast to (..., rows)."""
        if self.event_shape:
            raise EpicurusError("a label that is a vector has no cdf, and no interval: use sample or log_prob")
        (rows,) = self.batch_shape
        if numbers.shape[-1:] not in ((), (1,), (rows,)):
            raise EpicurusError(f"give one number, or one for each of the {rows:,} rows, not {numbers.shape[-1]:,}")
        numbers = numbers.expand(*numbers.shape[:-1], rows)
        return answer(numbers.reshape(-1, rows)).view(numbers.shape) if numbers.numel() else numbers.clone()

    @computing()
    def cdf(self, value: Data | float) -> Tensor:
        """The probability that each row's label is at most a value. It has no gradient.

        Parameters
        ----------
        value : float, array or Tensor
            Of shape (..., rows), or one that broadcasts to it.

        Returns
        -------
        Tensor
            Of shape (..., rows).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"two": 2.0}), likelihood=ep.likelihoods.Poisson()), [0], [1])
        >>> posterior.predict([0]).cdf(3).numpy().round(3)
        array([0.857])
        """

        def below(values: Tensor) -> Tensor:
            return self._below(values.where(values.isfinite(), 0.0)).where(values.isfinite(), values.clamp(0, 1))

        return self._for_each_row(self._as_numbers(value), below)

    def _below(self, values: Tensor) -> Tensor:
        return self._cdf(values).clamp(0, 1)

    @computing()
    def icdf(self, value: Data | float) -> Tensor:
        """Each row's quantile: the least label whose `cdf` reaches a probability. It has no gradient.

        Parameters
        ----------
        value : float, array or Tensor
            Probabilities, of shape (..., rows) or one that broadcasts to it. 0 and 1 give -inf and inf.

        Returns
        -------
        Tensor
            Of shape (..., rows).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"two": 2.0}), likelihood=ep.likelihoods.Poisson()), [0], [1])
        >>> posterior.predict([0]).icdf([[0.5], [0.99]]).tolist()
        [[2.0], [6.0]]
        """
        wanted = _floats(value)
        if not ((wanted >= 0) & (wanted <= 1)).all():
            raise EpicurusError("icdf takes probabilities, which are between 0 and 1")

        def search(chances: Tensor) -> Tensor:
            is_inside = (chances > 0) & (chances < 1)
            found = quantiles(self._below, chances.where(is_inside, 0.5), *self._whereabouts())
            return found.where(is_inside, (chances - 0.5) * math.inf)

        return self._for_each_row(wanted, search)

    def _whereabouts(self) -> tuple[Tensor, Tensor]:
        """A centre and a spread for a search to start from. Any will do, if the label has no moments."""
        try:
            centre, spread = self.mean.detach(), self.stddev.detach()
        except EpicurusError:
            centre = spread = torch.full(self.batch_shape, math.nan, dtype=torch.float64)
        return centre.where(centre.isfinite(), 0.0), spread.where(spread.isfinite() & (spread > 0), 1.0)

    @computing()
    def interval(
        self, level: float = 0.95, *, draws: int | None = None, seed: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Bounds that each row's label is as likely to fall below as above. They follow a skewed prediction.

        They are exact, from `icdf`, unless `draws` is given. A count's bounds are included, and hold at least `level`.

        Parameters
        ----------
        level : float
            The probability of lying between them.
        draws : int, optional
            Estimate them from so many draws, which is quicker for large spaces. With 1999, the 0.025 beyond each bound
            of a 95% interval has a standard error of 0.0035. Four times as many halve that.
        seed : int, optional
            For the draws. By default they come from torch's generator.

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
        if draws is None:
            lower, upper = self.icdf([[(1 - level) / 2], [(1 + level) / 2]])
            return lower, upper
        if seed is None:
            return self._drawn_interval(level, draws)
        check_count("seed", seed, 0)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            return self._drawn_interval(level, draws)

    def _drawn_interval(self, level: float, draws: int) -> tuple[Tensor, Tensor]:
        check_count("draws", draws, 1)
        # One more label falls below the kth lowest of n draws with probability k / (n + 1).
        rank = round((1 - level) / 2 * (draws + 1))
        if rank < 1:
            raise EpicurusError(f"a level of {level:g} needs more draws: give at least {math.ceil(2 / (1 - level)):,}")
        if self._shortcuts is not None:
            return self._shortcuts.ranked(draws, rank)
        lowest = highest = torch.empty(0, *self.batch_shape, *self.event_shape, dtype=torch.float64)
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


def _floats(value: Data | float) -> Tensor:
    values = np.asarray(plain(value))
    # NumPy would turn a time into a count of whatever unit it happens to be stored in.
    if values.dtype.kind not in "mM":
        with suppress(TypeError, ValueError):
            return torch.tensor(values.astype(float))
    raise EpicurusError(f"give numbers here, not {listing(values.ravel(), 3)}")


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


def with_axes(by_row: Tensor, axes: int) -> Tensor:
    """What goes by row, made to broadcast over so many axes of a label that is a vector."""
    return by_row.reshape((*by_row.shape, *[1] * axes))
