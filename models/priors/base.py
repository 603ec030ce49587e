"""What every prior is: a log weight for each hypothesis, which inference normalises over H."""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue
from epicurus.models.logspace import double
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Settings

FLOAT32_TOLERANCE = 1e-5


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
            hypothesis out. H comes in blocks, so each weight must depend on its own code alone: do not normalise them.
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


class CheckedWeights:
    """A prior's function from codes to log weights, held to what inference relies on."""

    def __init__(self, prior: Prior, problem: Problem) -> None:
        self.name = type(prior).__name__
        self.log_weight = prior.bind(problem)
        self.compared = False
        if not callable(self.log_weight):
            raise EpicurusError(f"{self.name}.bind must return a function from codes to their log weights")

    def __call__(self, codes: Tensor) -> Tensor:
        weights = self._weights(codes)
        if len(codes) > 1 and not self.compared:
            self._compare_alone(codes, weights)
            self.compared = True
        return weights

    def _weights(self, codes: Tensor) -> Tensor:
        weights = double(self.log_weight(codes), codes.device)
        if weights.shape != (len(codes),):
            raise EpicurusError(
                f"{self.name} must give one log weight for each of the {len(codes):,} codes, "
                f"but gave the shape {tuple(weights.shape)}"
            )
        return weights

    def _compare_alone(self, codes: Tensor, weights: Tensor) -> None:
        """Weights that are normalised or scaled within a block differ at its lightest or heaviest code alone."""
        finite = weights.isfinite().nonzero()[:, 0]
        if not len(finite):
            return
        for position in {int(finite[weights[finite].argmin()]), int(finite[weights[finite].argmax()])}:
            alone = self._weights(codes[position : position + 1])[0]
            if not torch.isclose(alone, weights[position], rtol=FLOAT32_TOLERANCE, atol=FLOAT32_TOLERANCE):
                raise EpicurusError(
                    f"{self.name} gives a hypothesis one weight alone and another among others. H comes in blocks, so "
                    "each weight must depend on its own code alone: leave out any normalising, which infer does"
                )
