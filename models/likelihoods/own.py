"""The likelihoods that users write: one method from what a hypothesis says to the distribution of the label."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes, Measure, Numbers, labels_in, read_classes, read_numbers
from epicurus.models.distributions import WithinSupport
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.logspace import log

from .base import BoundLikelihood, Likelihood, OfOutputs
from .classes import OfClasses
from .noise import Noise

SUM_TOLERANCE = 1e-6
"""How far from one a user's probabilities may sum, which allows for float32."""


class ClassLikelihood(OfClasses):
    """The base of your own likelihood for classes. Write `probabilities`.

    Attributes
    ----------
    takes : tuple of str
        ("label",) by default, for hypotheses that give classes. Set ("value",) for hypotheses that give numbers.

    Examples
    --------
    >>> class FalseAlarms(ep.ClassLikelihood):
    ...     def probabilities(self, says):
    ...         yes = says[..., 1] + 0.1 * says[..., 0]
    ...         return torch.stack([1 - yes, yes], -1)
    >>> ep.infer(ep.Model(ep.Conjunctions(), likelihood=FalseAlarms()), *ep.example("enjoysport")).ties()
    6
    """

    @abstractmethod
    def probabilities(self, says: Tensor) -> Tensor:
        """The probability of each class, given what hypotheses say of rows.

        Parameters
        ----------
        says : Tensor
            In float64. For labels, of shape (..., rows, classes): a definite label is 1 at its class and 0 elsewhere,
            and for a concept the positive class is last. For values, of shape (..., rows).

        Returns
        -------
        Tensor
            Of shape (..., rows, classes), summing to one over the classes.
        """

    def labels(self, y: Data | None, hypotheses: Hypotheses, positive: Hashable) -> Classes:
        if "label" not in self.takes and positive is None and len(labels_in(y)) > 2:
            return read_classes(y)  # Numbers say nothing of how many classes there are.
        return super().labels(y, hypotheses, positive)

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return _OwnClasses(hypotheses, labels, self)


@dataclass(frozen=True)
class Custom(OfClasses):
    """Your own noise on classes, as a function.

    Parameters
    ----------
    probabilities : callable
        From what hypotheses say to the probability of each class. Both are float64 tensors whose last axis is the
        classes; a definite label is 1 at its class and 0 elsewhere.

    Examples
    --------
    >>> blurred = ep.likelihoods.Custom(lambda says: 0.8 * says + 0.1)
    >>> ep.infer(ep.Model(ep.Conjunctions(), likelihood=blurred), *ep.example("enjoysport")).ties()
    6
    """

    probabilities: Callable[[Tensor], Tensor]

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return _OwnClasses(hypotheses, labels, self)


@dataclass(frozen=True, eq=False)
class _OwnClasses(OfOutputs):
    labels: Classes
    own: ClassLikelihood | Custom

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        if "label" in self.own.takes:
            says = Noise(self.hypotheses, self.labels).chances(codes, x)
        else:
            says = self.outputs(codes, x).double()
        given = torch.as_tensor(self.own.probabilities(says)).double()
        wanted = (*codes.shape[:-1], len(x), len(self.labels.classes))
        if given.shape != wanted:
            raise EpicurusError(
                f"{type(self.own).__name__} must give probabilities of the shape {wanted}, with the classes last, "
                f"not {tuple(given.shape)}"
            )
        if not ((given >= 0).all() and ((given.sum(-1) - 1).abs() < SUM_TOLERANCE).all()):
            raise EpicurusError(f"{type(self.own).__name__} must give probabilities that sum to one over the classes")
        return dist.Categorical(logits=log(given), validate_args=False)


class NumberLikelihood(Likelihood[Hypotheses, Numbers]):
    """The base of your own likelihood for numeric labels, given hypotheses that give numbers. Write `distribution`.

    Examples
    --------
    >>> class AbsoluteError(ep.NumberLikelihood):
    ...     def distribution(self, values):
    ...         return torch.distributions.Laplace(values, 1.0)
    >>> lines = ep.Explicit({f"{slope} x": lambda x, slope=slope: slope * x for slope in range(4)})
    >>> ep.infer(ep.Model(lines, likelihood=AbsoluteError()), [1, 2, 3, 4], [2.1, 40.0, 5.9, 8.0]).map()
    2 x
    """

    takes: tuple[str, ...] = ("value", "score")

    @abstractmethod
    def distribution(self, values: Tensor) -> Distribution:
        """The distribution of a label, given the number that a hypothesis gives its row.

        Parameters
        ----------
        values : Tensor
            In float64, of shape (..., rows).

        Returns
        -------
        Distribution
            Any of torch's or Pyro's, with the batch shape of `values`. A label outside its support has probability 0.
        """

    def labels(self, y: Data | None, hypotheses: Hypotheses, positive: Hashable) -> Numbers:
        return read_numbers(y)

    def bind(self, hypotheses: Hypotheses, labels: Numbers) -> BoundLikelihood:
        return _OwnNumbers(hypotheses, labels, self)


@dataclass(frozen=True, eq=False)
class _OwnNumbers(OfOutputs):
    own: NumberLikelihood

    def distribution(self, codes: Tensor, x: Tensor) -> WithinSupport:
        values = self.outputs(codes, x).double()
        given = self.own.distribution(values)
        if not isinstance(given, Distribution) or given.batch_shape != values.shape or given.event_shape:
            raise EpicurusError(
                f"{type(self.own).__name__} must give a distribution of one number for each of the values, "
                f"with the batch shape {tuple(values.shape)}, not {given!r}"
            )
        return WithinSupport(given)

    def measure(self, x: Tensor) -> Measure:
        """Only the distribution itself can tell whether it is of counts or of measurements."""
        first = self.hypotheses.decode(torch.zeros(1, dtype=torch.int64))
        return replace(super().measure(x), density=not self.distribution(first, x[:1]).support.is_discrete)
