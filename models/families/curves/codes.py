"""What the hypotheses of all curves share. A code is three settings, and then the shape of the curve."""

import copy
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from epicurus.models.data.frames import Data, listing
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Hypotheses

from .knots import KnotGrid

DIRECTION, STRENGTH, NOISE = range(3)
"""The positions of the settings in a code."""
SETTINGS = 3
SHAPE = slice(SETTINGS, None)
"""The rest of a code."""
NO_CHOICE = ("",)
"""The names of a setting that has only one value."""


class Setting(NamedTuple):
    """The start of a code: the numbers of a direction, a strength of the prior, and an sd of the noise.

    For segments, the direction is level or sloped, and the noise has a correlation in place of an sd.
    """

    direction: int
    strength: int
    noise: int


class Choices(NamedTuple):
    """The values of each setting, in the user's terms. A setting that has only one is never shown."""

    direction: Sequence[str] = NO_CHOICE
    strength: Sequence[str] = NO_CHOICE
    noise: Sequence[float] = (1.0,)


class Curves(Hypotheses):
    """Every combination of the settings, with every shape on a grid of knots. The size is the number of changes.

    The hypotheses of one combination have consecutive numbers.
    """

    level_count: int
    monotone = False
    of_segments = False
    """Whether a jump is a break between segments."""
    setting_names: Sequence[str] = Choices._fields
    """What users know the settings as."""

    def __init__(self, grid: KnotGrid, shape_width: int, choices: Choices) -> None:
        self.grid = grid
        self.width = SETTINGS + shape_width
        self.choices = choices

    @property
    @abstractmethod
    def shapes(self) -> int:
        """The number of hypotheses for each combination of the settings."""

    @abstractmethod
    def spacings(self, direction: int) -> Tensor:
        """The distance to each point after the first, taken in a direction's order."""

    @abstractmethod
    def rises(self, codes: Tensor) -> Tensor:
        """By how many levels each curve changes at each of those points."""

    @abstractmethod
    def tally_shapes(self, codes: Tensor, weights: Tensor) -> Tensor:
        """The part of `tally` that `marginals` reports."""

    @property
    def settings(self) -> tuple[int, ...]:
        """The number of values of each setting."""
        return tuple(map(len, self.choices))

    @property
    def combinations(self) -> int:
        """The number of combinations of the settings."""
        return math.prod(self.settings)

    @property
    def count(self) -> int:
        return self.combinations * self.shapes

    def with_strengths(self, names: Sequence[str]) -> Self:
        """The same shapes, under a prior that averages over strengths with these names."""
        choices = self.choices._replace(strength=tuple(names))
        if choices == self.choices:
            return self
        twin = copy.copy(self)
        twin.choices = choices
        return twin

    def encode(self, x: Data) -> Tensor:
        return self.grid.encode(x)

    def points_of(self, x: Tensor) -> Tensor:
        """The point of the grid that each encoded row belongs to."""
        return x

    def size(self, codes: Tensor) -> Tensor:
        return (self.rises(codes) != 0).sum(1).double()

    def named_settings(self, code: Code) -> dict[str, object]:
        """A hypothesis's value of each setting that has a choice."""
        settings = zip(self.setting_names, self.choices, code)
        return {name: values[number] for name, values, number in settings if len(values) > 1}

    def find_settings(self, definition: Mapping[str, object], shape_key: str) -> Setting:
        """The settings that a definition names, beside the shape that it has under `shape_key`."""
        numbers = []
        for name, values in zip(self.setting_names, self.choices):
            if len(values) > 1 and definition.get(name) not in values:
                raise EpicurusError(
                    f"here a hypothesis is a dict with {shape_key!r} and a {name!r} from {listing(values)}"
                )
            numbers.append(values.index(definition[name]) if len(values) > 1 else 0)
        return Setting(*numbers)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """The tally of the shapes, and then the weight of each combination of the settings."""
        _, strengths, noises = self.settings
        combination = (codes[:, DIRECTION] * strengths + codes[:, STRENGTH]) * noises + codes[:, NOISE]
        return torch.cat([self.tally_shapes(codes, weights), combination.bincount(weights, self.combinations)])

    def shapes_in(self, tally: Tensor) -> Tensor:
        """The first part of a tally."""
        return tally[: -self.combinations]

    def settings_in(self, tally: Tensor) -> Tensor:
        """The second part of a tally: directions × strengths × noises."""
        return tally[-self.combinations :].view(self.settings)
