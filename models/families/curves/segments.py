"""Piecewise-constant curves. A hypothesis says where the breaks are, and the levels are integrated out."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Summary, digits
from epicurus.models.likelihoods.automatic import likelihood_for
from epicurus.models.likelihoods.base import Automatic
from epicurus.models.priors.base import Prior
from epicurus.models.settings import check_count

from .base import CurveSpace, one_input
from .codes import SHAPE, Choices, Curves
from .knots import Axis, KnotGrid
from .priors import Jumps

MOST_BREAKS_SHOWN = 12
"""A description with more shows only its first and last."""
FIRST_SHOWN = 8
LAST_SHOWN = 2
MOST_SEGMENTS_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Segments(CurveSpace):
    """Piecewise-constant functions of one input, for finding change points.

    A hypothesis says where the breaks are, and its size is their number. Each segment's level is integrated out. The
    default prior is `Jumps()`, and the likelihood is chosen from the labels.

    Parameters
    ----------
    knots : int
        A break may fall between any two neighbouring values of x, or if there are more than this many, between this
        many places. With one knot there is no break, which is the model "flat".

    Examples
    --------
    >>> model = ep.Model(ep.Segments(), ep.priors.Jumps(0.1))
    >>> ep.infer(model, range(2001, 2011), [0, 0, 0, 0, 0, 0, 1, 1, 1, 1]).map()
    1 break, after 2006
      2001 to 2006: 0 [0 6]
      2007 to 2010: 1 [1 4]
    """

    knots: int = 20_000
    supplies = frozenset({"group", "size", "jumps"})

    def __post_init__(self) -> None:
        check_count("knots", self.knots, 1)

    def defaults(self) -> tuple[Prior, Automatic]:
        return Jumps(), Automatic(("group",), likelihood_for)

    def hypotheses(self, x: Data) -> "SegmentSet":
        return SegmentSet(Axis.of(one_input(x, "Segments"), self.knots, by_rank=1))


class SegmentSet(Curves):
    """A shape has a flag for each knot but the last, which is 1 if a break follows it.

    To a prior, this is a curve with two levels, where each break is a jump to the other.
    """

    level_count = 2

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.groups = len(axis.knots)
        super().__init__(KnotGrid([axis]), self.groups - 1, Choices())

    @property
    def shapes(self) -> int:
        return 2 ** (self.grid.points - 1)

    def spacings(self, direction: int) -> Tensor:
        return self.axis.spacings

    def rises(self, codes: Tensor) -> Tensor:
        return codes[:, SHAPE]

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [*self.settings, *[2] * (self.grid.points - 1)])

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        """A row's group is the number of breaks before its knot."""
        breaks_before = torch.nn.functional.pad(codes[:, SHAPE], (1, 0)).cumsum(1)
        return breaks_before.index_select(1, x)

    def definition(self, code: Code) -> dict[str, object]:
        """The values of x that a break follows, and the strength if there is a choice."""
        return {"after": self.axis.values.take(_breaks(code)).tolist(), **self.named_settings(code)}

    def find(self, definition: object) -> Code:
        parts = definition if isinstance(definition, Mapping) else {"after": definition}
        setting = self.find_settings(parts, "after")
        places = self.axis.labels()[:-1]
        knots = places.get_indexer(parts["after"])
        if (knots < 0).any():
            raise EpicurusError("a break must follow one of the values of x, other than the last")
        flags = np.zeros(len(places), np.int64)
        flags[knots] = 1
        return (*setting, *flags.tolist())

    def describe(self, code: Code) -> str:
        text = self._breaks_in_words(_breaks(code))
        strength = self.named_settings(code).get("strength")
        return text if strength is None else f"{text} ({strength})"

    def _breaks_in_words(self, knots: list[int]) -> str:
        if not knots:
            return "no break"
        places = [self.axis.text(knot) for knot in knots]
        if len(places) > MOST_BREAKS_SHOWN:
            places = [*places[:FIRST_SHOWN], "...", *places[-LAST_SHOWN:]]
        count = "1 break" if len(knots) == 1 else f"{len(knots)} breaks"
        return f"{count}, after {', '.join(places)}"

    def describe_fitted(self, code: Code, summary: Summary) -> str:
        lasts = [*_breaks(code), self.grid.points - 1]
        lines = [self.describe(code)]
        first = 0
        for group, last in enumerate(lasts[:MOST_SEGMENTS_SHOWN]):
            lines.append(f"  {self.axis.text(first)} to {self.axis.text(last)}: {summary(group)}")
            first = last + 1
        if len(lasts) > MOST_SEGMENTS_SHOWN:
            lines.append("  ...")
        return "\n".join(lines)

    def tally_shapes(self, codes: Tensor, weights: Tensor) -> Tensor:
        """Each break."""
        return weights @ codes[:, SHAPE].double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        index = self.axis.labels()[:-1].rename(f"after {self.axis.name}")
        return pd.Series(self.shapes_in(tally).numpy(), index, name="P(break)")


def _breaks(code: Code) -> list[int]:
    """The knots that a break follows."""
    return list(itertools.compress(itertools.count(), code[SHAPE]))
