"""One draw: a hypothesis with its parameters."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing, once

from .answers import Answers


@dataclass(frozen=True, eq=False, repr=False)
class Draw(Hypothesis):
    """A `Hypothesis`, with one draw of what its likelihood integrates out. Indexing `Draws` gives these.

    Examples
    --------
    >>> h = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).draws(10, seed=0)[0]
    >>> list(h.parameters)
    ['noise rate']
    """

    _answers: Answers = field(repr=False)
    _number: int = field(repr=False)
    _has_rows: bool = field(repr=False)

    @once
    def _own(self) -> Answers:
        return self._answers.only(self._number)

    @property
    def codes(self) -> Tensor:
        """The code as a batch of one, of shape (1, width)."""
        return self._answers.drawn.codes[self._number, None].clone()

    @property
    @computing()
    def parameters(self) -> dict[Hashable, Tensor]:
        """This draw's entry in each of the `samples` of its `Draws`.

        A discrete network has each variable's table instead. That has an axis for each parent, in the order of the
        columns, and a last one for the variable's own states.
        """
        return {name: each.clone() for name, each in self._answers.drawn.parameters_of(self._number).items()}

    @computing()
    def predict(self, x: Data) -> Distribution:
        """P(y | x, h), with the parameters integrated out, as for any hypothesis.

        Parameters
        ----------
        x : table or sequence
            New rows.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Segments(knots=1)), [1, 2], [1, 1]).draws(1)[0].predict([3]).probs.tolist()
        [[0.25, 0.75]]
        """
        return self._own.predict(x)

    @computing()
    def means(self, x: Data) -> Tensor:
        """What this draw's own parameters say of each row: the probability of each class, or the label's mean.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Tensor
            Of shape (rows, classes) or (rows,).

        Examples
        --------
        >>> h = ep.infer(ep.Model(ep.Segments(knots=1)), [1, 2], [1, 1]).draws(1)[0]
        >>> torch.equal(h.means([3]), h.parameters["probability"])
        True
        """
        return torch.cat(list(self._own.means(x)), 1)[0]

    def __repr__(self) -> str:
        return super().__repr__() if self._has_rows else self.brief
