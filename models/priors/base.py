"""What every prior is: a log weight for each hypothesis, which inference normalises over H."""

from __future__ import annotations

from abc import ABC, abstractmethod

from torch import Tensor

from epicurus.models.hypotheses import Catalogue
from epicurus.models.logspace import double
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Settings


class Prior(Settings, ABC):
    """P(h), up to a constant. Subclass it and write `bind` for a prior of your own.

    Attributes
    ----------
    needs : set of str
        What the space must have in its `supplies`; by default nothing.

    Examples
    --------
    >>> class SquaredSize(ep.Prior):
    ...     def bind(self, problem):
    ...         return lambda codes: -problem.hypotheses.size(codes) ** 2
    >>> ep.infer(ep.Model(ep.Conjunctions(), SquaredSize()), *ep.example("enjoysport")).map().size
    1
    """

    @property
    def needs(self) -> frozenset[str]:
        """What the space must have in its `supplies`."""
        return frozenset()

    @abstractmethod
    def bind(self, problem: Problem) -> LogWeight:
        """The prior on one H.

        Parameters
        ----------
        problem : BoundModel
            Its `hypotheses` are the H.

        Returns
        -------
        callable
            From codes, of shape (hypotheses, width), to log weights, of shape (hypotheses,). A weight of -inf rules a
            hypothesis out.
        """

    def parts(self, hypotheses: Catalogue) -> list[tuple[Tensor, Prior]]:
        """The priors that this one is an average of, where it leaves a setting open. By default, just itself.

        Parameters
        ----------
        hypotheses : Hypotheses

        Returns
        -------
        list of (Tensor, Prior)
            Each prior's log share, and the prior.
        """
        return [(double(0.0), self)]
