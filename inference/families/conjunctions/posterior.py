"""The questions that are particular to conjunctions: the boundaries of the version space, and Find-S."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from epicurus.inference.concepts import ConceptPosterior
from epicurus.models.errors import EmptyVersionSpace
from epicurus.models.problem import Hypothesis

from .boundaries import (
    covered_negatives,
    emptying_row,
    find_s,
    general_boundary,
)


@dataclass(frozen=True, eq=False, repr=False)
class FindS(Hypothesis):
    """Find-S's answer. It never looks at negative rows, so it may cover some: their numbers, from 1, are `covers`."""

    covers: tuple[int, ...] = ()

    @property
    def consistent(self) -> bool:
        return not self.covers

    def __repr__(self) -> str:
        rows = f"{len(self.covers):,} negative row{'s' * (len(self.covers) > 1)}"
        return super().__repr__() + ("" if self.consistent else f" (inconsistent: it covers {rows})")


class ConjunctionPosterior(ConceptPosterior):
    """A posterior over conjunctions."""

    @property
    def _data(self) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.x.numpy(), self._problem.y.numpy()

    def find_s(self) -> FindS:
        """The most specific conjunction that covers every positive row."""
        return FindS(self._problem, find_s(*self._data), tuple((covered_negatives(*self._data) + 1).tolist()))

    def emptied(self) -> EmptyVersionSpace | None:
        """Where the version space became empty, if it did."""
        row = emptying_row(*self._data)
        return None if row is None else self._problem.emptied_at(row)

    def boundaries(self) -> tuple[list[Hypothesis], list[Hypothesis]]:
        """S and G: the most specific and the most general members of the version space. An error if it is empty."""
        if error := self.emptied():
            raise error
        hypotheses: Any = self._problem.hypotheses
        return self._wrap([find_s(*self._data)]), self._wrap(general_boundary(*self._data, hypotheses.radices))
