"""The base of a user's own engine, which sums over H by a recurrence."""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Predictive
from epicurus.models.errors import EpicurusError, ImpossibleData, OverBudget
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from .algorithms.gradients import Answer
from .algorithms.ranking import tolerance
from .engine import Engine
from .enumeration import Enumeration
from .resources import Resources


class StructuredEngine(Engine[Tensor]):
    """An engine of your own, which finds the evidence without visiting every hypothesis. Write `log_totals`.

    Every other query is answered by enumeration, within the budget, until you write that method too.

    Attributes
    ----------
    priors, likelihoods : tuple of classes, optional
        Set these to the classes that your sum is right for. Any others go to enumeration.
    problem : BoundModel
        With the `model`, and the encoded `x` and `y`.
    hypotheses : Hypotheses

    Examples
    --------
    >>> class Rules(ep.Conjunctions):
    ...     pass
    >>> class OnePositiveExample(ep.StructuredEngine):
    ...     priors = (ep.priors.Uniform,)
    ...     likelihoods = (ep.likelihoods.NoiseFree,)
    ...     def log_totals(self):
    ...         if self.problem.y.tolist() != [1]:
    ...             raise ep.Declined("there must be one example, and it must be positive")
    ...         attributes = self.problem.x.shape[1]  # Each is free, or has the example's value.
    ...         return attributes * np.log(2), np.log(self.hypotheses.count)
    >>> ep.register(Rules, ep.Family(OnePositiveExample))
    >>> x, y = ep.example("enjoysport")
    >>> posterior = ep.infer(ep.Model(Rules(), likelihood=ep.likelihoods.NoiseFree()), x[:1], y[:1])
    >>> posterior.engine, posterior.ties()
    ('OnePositiveExample', 64)
    """

    problem: BoundModel
    differentiable = True

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        log_total, log_normaliser = map(double, self.log_totals())
        if log_total.item() == -math.inf:
            raise ImpossibleData()
        self.set_totals(log_total, log_normaliser)

    @abstractmethod
    def log_totals(self) -> tuple[Tensor | float, Tensor | float]:
        """The two sums over H whose ratio is the evidence.

        Returns
        -------
        log_total : float or Tensor
            log Σ_h weight(h) · P(y | x, h), with the weights that the prior's `bind` gives.
        log_normaliser : float or Tensor
            log Σ_h weight(h).
        """

    @once
    def _listed(self) -> Enumeration[Tensor]:
        try:
            with self.recording():
                listed = Enumeration(self.problem, self.resources)
        except OverBudget as error:
            raise OverBudget(f"{self.name} has no method of its own for this query, and {error}") from None
        ours = (self.log_evidence.item(), self.log_normaliser)
        theirs = (listed.log_evidence.item(), listed.log_normaliser)
        if not all(abs(one - other) <= 1000 * tolerance(other) for one, other in zip(ours, theirs)):
            raise EpicurusError(
                f"{self.name} gives the log evidence and log normaliser {ours}, but enumeration gives {theirs}: "
                "correct its log_totals, or declare the priors and likelihoods that it is right for"
            )
        return listed

    def tracked(self, query: Callable[[], Answer]) -> Answer:
        """Where `log_totals` gives no gradient, that of the enumerated part of an answer alone would be wrong."""
        return super().tracked(query) if self.log_evidence.requires_grad else self.untracked(query)

    def top(self, k: int) -> list[Code]:
        return self._listed.top(k)

    def ties(self) -> int:
        return self._listed.ties()

    def possible(self) -> int:
        return self._listed.possible()

    def maximum_likelihood(self) -> Code:
        return self._listed.maximum_likelihood()

    def predict(self, inputs: Tensor) -> Predictive:
        return self._listed.predict(inputs)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self._listed.expected_entropy(inputs)

    def tally(self) -> Tensor:
        return self._listed.tally()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        return self._listed.sample(n, generator)

    def entropy(self) -> float:
        return self._listed.entropy()

    def log_evidence_without(self) -> Tensor:
        return self._listed.log_evidence_without()
