"""The H of `Monotone` and `Smooth`: curves that take one of a few levels at each point of a grid."""

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.units import AS_NUMBERS, Units
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Code, digits
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from .codes import DIRECTION, NOISE, SETTINGS, SHAPE, Choices, Curves
from .knots import KnotGrid

Direction = tuple[int, ...]
"""For each input, 1 if the curve rises with it and -1 if it falls."""

SIGN_IN_WORDS = {1: "increasing", -1: "decreasing"}
MOST_LISTED_LEVELS = 1 << 26
"""In the table of all monotone functions, which enumeration needs."""
SAME_LEVEL = 1e-12
"""A user's value this close to a level, relative to it, differs by rounding alone."""

MOST_STEPS_SHOWN = 12
MOST_VALUES_SHOWN = 36
"""A description with more steps along one input, or values on a grid of several, shows only its first and last."""
FIRST_SHOWN = 6
LAST_SHOWN = 3


class CurveSet(Curves):
    """A shape is the number of the level at each point. With no `directions`, it may be any shape.

    Reversing the inputs that a monotone curve falls with makes it rise with all of them. `ascending[direction]` lists
    the points in that order. Reversing twice changes nothing, so the same list puts them back.
    """

    def __init__(self, grid: KnotGrid, levels: Tensor, directions: Sequence[Direction] = ()) -> None:
        self.levels = levels
        self.level_count = len(levels)
        self.noises = double([1.0])
        self.units = AS_NUMBERS
        self.monotone = bool(directions)
        self.directions = directions or [(1,)]
        names = tuple(", ".join(SIGN_IN_WORDS[sign] for sign in signs) for signs in self.directions)
        super().__init__(grid, grid.points, Choices(direction=names))

        numbers = np.arange(grid.points).reshape(grid.shape)
        reversals = [tuple(slice(None, None, sign) for sign in signs) for signs in self.directions]
        self.ascending = torch.from_numpy(np.stack([numbers[reversal].ravel() for reversal in reversals]))

    def on_scale(self, levels: Tensor, noises: Tensor, units: Units) -> "CurveSet":
        """The same shapes, with these values for their levels, and each with every one of these sds of the noise."""
        twin = copy.copy(self)
        twin.levels = levels
        twin.noises = noises
        twin.units = units
        twin.choices = self.choices._replace(noise=tuple(noises.tolist()))
        return twin

    def spacings(self, direction: int) -> Tensor:
        if len(self.grid) > 1:
            return torch.ones(self.grid.points - 1, dtype=torch.float64)
        spacings = self.grid[0].spacings
        (sign,) = self.directions[direction]
        return spacings.flip(0) if sign < 0 else spacings

    def _below(self, point: int) -> list[int]:
        """The points one step lower along each input."""
        shape = self.grid.shape
        place = np.unravel_index(point, shape)
        return [point - math.prod(shape[axis + 1 :]) for axis in range(len(shape)) if place[axis]]

    def _reordered(self, shapes: Tensor, directions: Tensor) -> Tensor:
        """Each shape, from the grid's order to its direction's, or back."""
        return shapes.gather(1, self.ascending.to(shapes.device)[directions])

    def rises(self, codes: Tensor) -> Tensor:
        """How many levels each point after the first lies above the highest point just below it."""
        levels = self._reordered(codes[:, SHAPE], codes[:, DIRECTION])
        if len(self.grid) == 1:
            return levels.diff()
        floors = [levels[:, self._below(point) or [point]].amax(1) for point in range(self.grid.points)]
        return (levels - torch.stack(floors, 1))[:, 1:]

    @once
    def _increasing(self) -> Tensor:
        """Every increasing shape. Each point extends those so far by every level that is not under its floor."""
        shapes = torch.zeros(1, 0, dtype=torch.int16)
        for point in range(self.grid.points):
            floor = shapes[:, self._below(point)].amax(1) if point else torch.zeros(1)
            extended, level = (torch.arange(self.level_count) >= floor[:, None]).nonzero().T
            if len(extended) * self.grid.points > MOST_LISTED_LEVELS:
                raise OverBudget("there are too many monotone functions to list: use fewer levels or knots")
            shapes = torch.cat([shapes[extended], level[:, None].short()], 1)
        return shapes

    @property
    def shapes(self) -> int:
        points = self.grid.points
        if not self.monotone:
            return self.level_count**points
        if len(self.grid) == 1:
            return math.comb(points + self.level_count - 1, points)
        return len(self._increasing)

    def decode(self, index: Tensor) -> Tensor:
        if not self.monotone:
            return digits(index, [*self.settings, *[self.level_count] * self.grid.points])
        numbers = digits(index, [*self.settings, self.shapes])
        increasing = self._increasing[numbers[:, -1].cpu()].to(index.device, torch.int64)
        return torch.cat([numbers[:, :SETTINGS], self._reordered(increasing, numbers[:, DIRECTION])], 1)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.levels.to(x.device)[codes[:, SHAPE].index_select(1, x)]

    def noise(self, codes: Tensor) -> Tensor:
        """Each hypothesis's sd, with a last axis of length 1."""
        return self.noises.to(codes.device)[codes[..., NOISE, None]]

    def _values(self, code: Code) -> list[float]:
        return self.levels.numpy().take(code[SHAPE]).tolist()

    def definition(self, code: Code) -> dict[str, object]:
        """The value at each point, and whichever settings have a choice."""
        return {"values": self._values(code), **self.named_settings(code)}

    def find(self, definition: object) -> Code:
        parts = definition if isinstance(definition, Mapping) else {"values": definition}
        setting = self.find_settings(parts, "values")
        values = double(parts["values"]).reshape(-1, 1)
        matches = torch.isclose(values, self.levels, rtol=SAME_LEVEL, atol=0)
        if len(matches) != self.grid.points or not matches.any(1).all():
            raise EpicurusError(f"a curve has one of the levels at each of the {amount(self.grid.points)} knots")
        code = (*setting, *matches.long().argmax(1).tolist())
        if self.monotone and (self.rises(torch.tensor([code])) < 0).any():
            raise EpicurusError("the curve is not monotone in that direction")
        return code

    def describe(self, code: Code) -> str:
        values = self._values(code)
        spacing = (self.levels[-1] - self.levels[0]).item() / self.level_count
        if len(self.grid) == 1:
            changes = [knot for knot in range(1, len(values)) if values[knot] != values[knot - 1]]
            later = [f"{self.units.show(values[knot], spacing)} from {self.grid[0].text(knot)}" for knot in changes]
            text = _abridged([self.units.show(values[0], spacing), *later], MOST_STEPS_SHOWN)
        else:
            text = _abridged([self.units.show(value, spacing, 3) for value in values], MOST_VALUES_SHOWN)
        settings = self.named_settings(code)
        if "noise" in settings:
            settings["noise"] = f"noise sd {self.units.show_spread(self.choices.noise[code[NOISE]], 3)}"
        return f"{text} ({'; '.join(map(str, settings.values()))})" if settings else text

    def tally_shapes(self, codes: Tensor, weights: Tensor) -> Tensor:
        """Each level at each point."""
        points = self.grid.points
        cells = codes[:, SHAPE] + self.level_count * torch.arange(points, device=codes.device)
        return cells.flatten().bincount(weights.repeat_interleave(points), points * self.level_count)

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        chances = self.shapes_in(tally).view(self.grid.points, self.level_count)
        return pd.DataFrame(chances.numpy(), self.grid.labels(), pd.Index(self.levels.numpy(), name="level"))


def _abridged(parts: list[str], most: int) -> str:
    return ", ".join(parts if len(parts) <= most else [*parts[:FIRST_SHOWN], "...", *parts[-LAST_SHOWN:]])
