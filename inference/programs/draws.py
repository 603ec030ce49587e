"""Draws from the posterior of a Pyro function, whose label may be a vector."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.draws.answers import Answers
from epicurus.inference.draws.draws import Draws
from epicurus.inference.draws.parameters.base import Drawn
from epicurus.inference.resources import Resources
from epicurus.models.data.frames import Data
from epicurus.models.problem import Problem
from epicurus.models.settings import narrow

from .prediction import Query
from .program import Program


@dataclass(frozen=True, eq=False)
class _OfCoordinate(Answers):
    """Whatever rows it is given, it answers one `query`."""

    query: Query

    def encode(self, x: Data) -> Query:
        return self.query


class _OfFunction(Answers):
    """As in a prediction, each element of the label's site is a row, and a vector is asked a coordinate at a time."""

    def _stacked(self, x: Data, ask: Callable[[Answers], Tensor], axis: int) -> Tensor:
        """The answers for all the coordinates, with the label's own axes starting at `axis`."""
        query = narrow(self.problem, Program)._query(x)
        answers = []
        for coordinate in np.ndindex(*query.site.event):
            own = _OfCoordinate(self.problem, self.drawn, self.resources, replace(query, coordinate=coordinate))
            answers.append(ask(own))
        return torch.stack(answers, axis).unflatten(axis, query.site.event) if query.site.event else answers[0]

    def standard_errors(self, x: Data, chains: int | None) -> Tensor:
        return self._stacked(x, lambda own: own.standard_errors(x, chains), 1)

    def means(self, x: Data) -> Iterator[Tensor]:
        yield self._stacked(x, lambda own: torch.cat(list(own.means(x)), 1), 2)

    def bands(self, x: Data, level: float) -> Tensor:
        return self._stacked(x, lambda own: own.bands(x, level), 1)


class FunctionDraws(Draws):
    """Draws of a Pyro function's sites. A band is for the label's mean given them, with any row's own sites summed out.

    Examples
    --------
    >>> import pyro
    >>> draws = ep.infer(lambda: pyro.sample("h", pyro.distributions.Bernoulli(0.25))).draws(1000, seed=0)
    >>> round(draws.probability(lambda h: h.definition["h"] == 0).value * 4)
    3
    """

    @staticmethod
    def _answers_of(problem: Problem, drawn: Drawn, resources: Resources) -> Answers:
        return _OfFunction(problem, drawn, resources)
