"""The H of `Segments`: every way to cut a row of knots."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Numbers
from epicurus.models.data.printing import show_number
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Summary, digits
from epicurus.models.logspace import double
from epicurus.models.settings import Parameter

from .codes import DIRECTION, NOISE, SHAPE, Choices, Curves
from .knots import Axis, KnotGrid
from .lines import KNOT, Lines

LEVEL = "level"
SLOPED = "sloped"

MOST_BREAKS_SHOWN = 12
"""A description with more shows only its first and last."""
FIRST_SHOWN = 8
LAST_SHOWN = 2
MOST_SEGMENTS_SHOWN = 30


class SegmentSet(Curves):
    """A shape has a flag for each knot but the last, which is 1 if a break follows it.

    To a prior, this is a curve with two levels, where each break is a jump to the other.
    """

    of_segments = True
    level_count = 2
    level_width = 1.0
    firmness = 1.0
    setting_names = ("trend", "strength", "correlation")

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.groups = len(axis.knots)
        self.positions = axis.positions
        super().__init__(KnotGrid([axis]), self.groups - 1, Choices(direction=(LEVEL,), noise=(0.0,)))

    def with_lines(self, trends: Sequence[str], correlations: Sequence[float]) -> Self:
        """The same breaks for Normal labels, each with every one of these trends and correlations of the noise."""
        twin = copy.copy(self)
        twin.choices = self.choices._replace(direction=tuple(trends), noise=tuple(correlations))
        return twin

    def bind_normal(self, labels: Numbers, strength: Parameter, shape: Parameter, rate: Parameter) -> Lines:
        """Each segment of Normal labels has a line, and noise that may be correlated."""
        return Lines(self, labels, strength, shape, rate)

    @property
    def shapes(self) -> int:
        return 2 ** (self.grid.points - 1)

    def spacings(self, direction: int) -> Tensor:
        return self.axis.spacings

    def rises(self, codes: Tensor) -> Tensor:
        return codes[:, SHAPE]

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [*self.settings, *[2] * (self.grid.points - 1)])

    def encode(self, x: Data) -> Tensor:
        """A knot and a tick for each row. Only training rows need their ticks, which `Segments.fix` fills in."""
        knots = super().encode(x)
        return torch.stack([knots, torch.zeros_like(knots)], 1)

    def points_of(self, x: Tensor) -> Tensor:
        return x[:, KNOT].contiguous()

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        """A row's group is the number of breaks before its knot."""
        return _groups(codes).index_select(1, self.points_of(x))

    def ends(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The first and the last knot of each group. A group that a hypothesis does not use has the knot 0."""
        groups = _groups(codes)
        knots = torch.arange(self.groups, device=codes.device).expand_as(groups)
        unused = torch.zeros_like(groups)
        first = unused.scatter_reduce(-1, groups, knots, "amin", include_self=False)
        return first, unused.scatter_reduce(-1, groups, knots, "amax")

    def is_sloped(self, codes: Tensor) -> Tensor:
        """Whether each hypothesis's segments have a slope, with a last axis of length 1."""
        sloped = torch.tensor([trend == SLOPED for trend in self.choices.direction], device=codes.device)
        return sloped[codes[..., DIRECTION, None]]

    def correlation(self, codes: Tensor) -> Tensor:
        """Each hypothesis's correlation between the noise of neighbouring rows, with a last axis of length 1."""
        return double(self.choices.noise, codes.device)[codes[..., NOISE, None]]

    def definition(self, code: Code) -> dict[str, object]:
        """The values of x that a break follows, and whichever settings have a choice."""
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
        settings = self.named_settings(code)
        if "correlation" in settings:
            settings["correlation"] = f"correlation {show_number(self.choices.noise[code[NOISE]], 3)}"
        return f"{text} ({'; '.join(map(str, settings.values()))})" if settings else text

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


def _groups(codes: Tensor) -> Tensor:
    """The number of breaks before each knot."""
    return torch.nn.functional.pad(codes[..., SHAPE], (1, 0)).cumsum(-1)


def _breaks(code: Code) -> list[int]:
    """The knots that a break follows."""
    return list(itertools.compress(itertools.count(), code[SHAPE]))
