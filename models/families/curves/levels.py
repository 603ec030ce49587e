"""Curves that take one of a few levels at each knot: monotone ones, and smooth ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data, as_frame, listing
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Hypotheses, digits
from epicurus.models.likelihoods.automatic import likelihood_for
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.runtime import once
from epicurus.models.settings import changed_settings, check_whole
from epicurus.models.space import Encoded, Space, encode

from .knots import Axis, KnotGrid
from .priors import Jumps, RandomWalk, strength_names

SETTINGS = 3
"""A code starts with the numbers of its direction, its prior's strength and its noise scale."""
SIGNS = {"increasing": (1,), "decreasing": (-1,), "either": (1, -1)}
GRID_DEFAULTS = {2: (6, 8), 3: (3, 5), 4: (2, 5), 5: (2, 3), 6: (2, 2)}
"""By the number of inputs: the knots on each, and the levels, that an exact sum reaches in seconds."""


def one_input(x: Any, family: str) -> pd.Series:
    frame = as_frame(x)
    frame = as_frame(np.zeros((0, 1))) if frame.shape == (0, 0) else frame
    if frame.shape[1] != 1:
        raise EpicurusError(f"{family} takes one input, but there are {listing(frame.columns)}: leave out the others")
    return frame.iloc[:, 0]


class _Curves(Space):
    levels: Any
    knots: int | None

    def __post_init__(self) -> None:
        check_whole("knots", self.knots, 1, 10**6)
        if np.ndim(self.levels) == 0:
            check_whole("levels", self.levels, 2, 4096)
            return
        values = np.asarray(self.levels, dtype=float)
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
            raise EpicurusError("levels must be a number of levels, or a list of finite numbers in increasing order")
        vars(self)["levels"] = tuple(values.tolist())

    def hypotheses(self, x: Any) -> Hypotheses:
        raise NotImplementedError("the levels depend on the labels too")

    def under(self, prior: Prior, hypotheses: Any) -> CurveSet:
        return hypotheses.with_strengths(strength_names(prior, hypotheses))

    def _bind(
        self, likelihood: Any, positive: Any, x: Any, y: Any, grid: KnotGrid, levels: int, directions: Any
    ) -> Encoded:
        labels = likelihood.labels(y, CurveSet(grid, double([0.0]), directions, double([1.0])), positive)
        encoded = None if y is None else labels.encode(y)
        wanted = levels if self.levels is None else self.levels
        values = likelihood.levels(labels, encoded, wanted) if np.ndim(wanted) == 0 else double(wanted)
        noises = likelihood.noises(labels, 0 if encoded is None else len(encoded))
        return encode(CurveSet(grid, values, directions, noises), labels, x, y)

    def _axis(self, column: pd.Series, usual: int, by_rank: float) -> Axis:
        """With levels of your own, the knots are the values of x, so that the model is just what you wrote."""
        own = self.levels is not None and self.knots is None
        return Axis.of(column, self.knots or (10_000 if own else usual), fill=not own, by_rank=by_rank)

    def __repr__(self) -> str:
        text = changed_settings(self)
        return text if len(text) < 120 else f"{type(self).__name__}({len(self.levels)} levels)"


@dataclass(frozen=True, repr=False)
class Monotone(_Curves):
    """Functions that never fall as an input rises. `direction` may also be "decreasing" or "either", or a list of
    these, one per input. `levels` is a list of values or a number of them; `knots` is a number for each input.
    """

    levels: int | Sequence[float] | None = None
    direction: str | Sequence[str] = "increasing"
    knots: int | None = None
    supplies = frozenset({"level", "size", "jumps"})

    def __post_init__(self) -> None:
        super().__post_init__()
        for direction in [self.direction] if isinstance(self.direction, str) else self.direction:
            if direction not in SIGNS:
                raise EpicurusError(f"direction must be one of {listing(SIGNS)}, not {direction!r}")

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Jumps(), Automatic(("level",), likelihood_for)

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        frame = as_frame(x)
        inputs = max(frame.shape[1], 1)
        directions = [self.direction] * inputs if isinstance(self.direction, str) else self.direction
        if len(directions) != inputs:
            raise EpicurusError(f"there are {len(directions)} directions for {inputs} inputs")
        if inputs > max(GRID_DEFAULTS):
            raise OverBudget(f"an exact sum over monotone functions reaches 6 inputs, not {inputs}: leave some out")
        if inputs == 1:
            grid, levels = KnotGrid([self._axis(one_input(x, "Monotone"), 128, 0.5)]), 128
        else:
            knots, levels = GRID_DEFAULTS[inputs]
            most = self.knots or (knots if self.levels is None else 100)
            grid = KnotGrid(Axis.of(column, most, by_rank=1) for _, column in frame.items())
        return self._bind(
            likelihood, positive, x, y, grid, levels, list(itertools.product(*map(SIGNS.__getitem__, directions)))
        )


@dataclass(frozen=True, repr=False)
class Smooth(_Curves):
    """Every function of one input; the prior makes rough ones improbable. `levels` and `knots` are as in `Monotone`."""

    levels: int | Sequence[float] | None = None
    knots: int | None = None
    supplies = frozenset({"level", "size", "jumps", "walk"})

    def defaults(self) -> tuple[Prior, Likelihood]:
        return RandomWalk(), Automatic(("level",), likelihood_for)

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        knots, levels = (32, 96) if getattr(prior, "order", 1) == 2 else (100, 160)
        return self._bind(
            likelihood, positive, x, y, KnotGrid([self._axis(one_input(x, "Smooth"), knots, 0)]), levels, None
        )


class CurveSet(Hypotheses):
    """After the settings, a code has the level at each point of the grid. The size is the number of changes of level.

    A direction is a sign for each input. Reversing the inputs whose sign is negative makes any curve increasing.
    """

    noises: Tensor

    def __init__(
        self, grid: KnotGrid, levels: Tensor, directions: Any, noises: Tensor, strengths: Sequence[str] = ("",)
    ) -> None:
        self.grid, self.levels, self.noises = grid, levels, noises
        self.monotone, self.directions = directions is not None, directions or [(1,)]
        self.width = SETTINGS + grid.points
        self.strengths = list(strengths)
        self.settings = (len(self.directions), len(self.strengths), len(noises))
        numbers = np.arange(grid.points).reshape(grid.shape)
        flipped = (numbers[tuple(slice(None, None, sign) for sign in signs)] for signs in self.directions)
        self.orders = torch.from_numpy(np.stack([each.ravel() for each in flipped]))

    def with_strengths(self, strengths: Sequence[str]) -> CurveSet:
        directions = self.directions if self.monotone else None
        return CurveSet(self.grid, self.levels, directions, self.noises, strengths)

    def gaps(self, direction: int) -> Tensor:
        """The distance to each point after the first, in a direction's order."""
        if len(self.grid) > 1:
            return torch.ones(self.grid.points - 1, dtype=torch.float64)
        return self.grid[0].spacings.flip(0) if self.directions[direction][0] < 0 else self.grid[0].spacings

    def below(self, point: int) -> list[int]:
        """The points one step lower along each input."""
        place, shape = np.unravel_index(point, self.grid.shape), self.grid.shape
        return [point - math.prod(shape[j + 1 :]) for j in range(len(shape)) if place[j]]

    def rises(self, codes: Tensor) -> Tensor:
        """How many levels each point after the first lies above the highest point just below it."""
        levels = codes[:, SETTINGS:].gather(1, self.orders.to(codes.device)[codes[:, 0]])
        if len(self.grid) == 1:
            return levels.diff()
        floors = [levels[:, self.below(point) or [point]].amax(1) for point in range(self.grid.points)]
        return (levels - torch.stack(floors, 1))[:, 1:]

    @once
    def _increasing(self) -> Tensor:
        curves = torch.zeros(1, 0, dtype=torch.int16)
        for point in range(self.grid.points):
            floor = curves[:, self.below(point)].amax(1) if point else torch.zeros(1)
            old, level = (torch.arange(len(self.levels)) >= floor[:, None]).nonzero().T
            if len(old) * self.grid.points > 1 << 26:
                raise OverBudget("there are too many monotone functions to list: use fewer levels, or engine='auto'")
            curves = torch.cat([curves[old], level[:, None].short()], 1)
        return curves

    @property
    def curves(self) -> int:
        """The number of curves for each choice of the settings."""
        points, levels = self.grid.points, len(self.levels)
        if not self.monotone:
            return levels**points
        return math.comb(points + levels - 1, points) if len(self.grid) == 1 else len(self._increasing)

    @property
    def count(self) -> int:
        return math.prod(self.settings) * self.curves

    def decode(self, index: Tensor) -> Tensor:
        if not self.monotone:
            return digits(index, [*self.settings, *[len(self.levels)] * self.grid.points])
        codes = digits(index, [*self.settings, self.curves])
        levels = self._increasing[codes[:, -1].cpu()].to(index.device, torch.int64)
        return torch.cat([codes[:, :-1], levels.gather(1, self.orders.to(index.device)[codes[:, 0]])], 1)

    def encode(self, x: Any) -> Tensor:
        return self.grid.encode(x)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.levels.to(x.device)[codes[:, SETTINGS:].index_select(1, x)]

    def noise(self, codes: Tensor) -> Tensor:
        return self.noises.to(codes.device)[codes[..., 2:3]]

    def size(self, codes: Tensor) -> Tensor:
        return (self.rises(codes) != 0).sum(1).double()

    def setting_labels(self) -> dict[str, list[Any]]:
        """The values of each setting, in the user's terms."""
        words = {1: "increasing", -1: "decreasing"}
        return {
            "direction": [", ".join(words[sign] for sign in signs) for signs in self.directions],
            "strength": self.strengths,
            "noise": self.noises.tolist(),
        }

    def definition(self, code: tuple[int, ...]) -> dict[str, Any]:
        """The value at each point, and whichever settings have a choice."""
        labels = self.setting_labels()
        settings = {name: values[choice] for (name, values), choice in zip(labels.items(), code) if len(values) > 1}
        return {"values": self.levels[list(code[SETTINGS:])].tolist(), **settings}

    def find(self, definition: Any) -> tuple[int, ...]:
        definition = definition if isinstance(definition, dict) else {"values": definition}
        code = []
        for name, values in self.setting_labels().items():
            if len(values) > 1 and definition.get(name) not in values:
                raise EpicurusError(f"here a hypothesis is a dict of its values and a {name} from {listing(values)}")
            code.append(values.index(definition[name]) if len(values) > 1 else 0)
        matches = torch.isclose(double(definition["values"]).reshape(-1, 1), self.levels, rtol=1e-12, atol=0)
        if len(matches) != self.grid.points or not matches.any(1).all():
            raise EpicurusError(f"a curve has one of the levels at each of the {amount(self.grid.points)} knots")
        code += matches.long().argmax(1).tolist()
        if self.monotone and (self.rises(torch.tensor([code])) < 0).any():
            raise EpicurusError("the curve is not monotone in that direction")
        return tuple(code)

    def describe(self, code: tuple[int, ...]) -> str:
        definition = self.definition(code)
        values = definition.pop("values")
        if len(self.grid) == 1:
            starts = [k for k in range(1, len(values)) if values[k] != values[k - 1]]
            parts = [f"{values[0]:.4g}", *(f"{values[k]:.4g} from {self.grid[0].text(k)}" for k in starts)]
        else:
            parts = [f"{value:.3g}" for value in values]
        text = ", ".join(
            parts if len(parts) <= 36 // (3 if len(self.grid) == 1 else 1) else [*parts[:6], "...", *parts[-3:]]
        )
        if "noise" in definition:
            definition["noise"] = f"noise sd {definition['noise']:.3g}"
        return text + (f" ({'; '.join(definition.values())})" if definition else "")

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """Each level at each point, and then each combination of the settings."""
        cells = codes[:, SETTINGS:] + len(self.levels) * torch.arange(self.grid.points, device=codes.device)
        setting = (codes[:, 0] * self.settings[1] + codes[:, 1]) * self.settings[2] + codes[:, 2]
        levels = cells.flatten().bincount(
            weights.repeat_interleave(self.grid.points), self.grid.points * len(self.levels)
        )
        return torch.cat([levels, setting.bincount(weights, math.prod(self.settings))])

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        chances = tally[: -math.prod(self.settings)].view(self.grid.points, -1)
        return pd.DataFrame(chances.numpy(), self.grid.labels(), pd.Index(self.levels.numpy(), name="level"))
