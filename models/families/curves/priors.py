"""Priors over curves. With no strength given, each averages over a grid of strengths, which become part of h."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double, log, log_sum
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, changed_settings, check_range

Strength = tuple[Any, ...]


class CurvePrior(Prior):
    """A weight for each step between neighbouring knots. Every direction and strength has the same total."""

    order: int = 1

    @abstractmethod
    def strengths(self, curves: Any) -> list[Strength]: ...

    @abstractmethod
    def describe(self, strength: Strength) -> str: ...

    @abstractmethod
    def log_step(self, curves: Any, strength: Strength, gaps: Tensor, rises: Tensor) -> Tensor:
        """The log weight of rising so many levels over such gaps. The last axis of both has `order` steps in a row."""

    def parts(self, hypotheses: Any) -> list[tuple[Tensor, Prior]]:
        strengths = self.strengths(hypotheses)
        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        share = double(-math.log(len(strengths)))
        return [(share, replace(self, **dict(zip(names, strength)))) for strength in strengths]  # type: ignore[type-var]

    def log_within(self, curves: Any, codes: Tensor) -> Tensor:
        """The log weights, before each strength is normalised."""
        total = torch.zeros(len(codes), dtype=torch.float64, device=codes.device)
        for direction, strength in codes[:, :2].unique(dim=0).tolist() if curves.grid.points > self.order else ():
            here = (codes[:, 0] == direction) & (codes[:, 1] == strength)
            steps = (
                each.unfold(-1, self.order, 1) for each in (curves.gaps(direction), curves.rises(codes[here]).cpu())
            )
            total[here] = self.log_step(curves, self.strengths(curves)[strength], *steps).sum(-1).to(codes.device)
        return total

    def bind(self, problem: Problem) -> LogWeight:
        curves: Any = problem.hypotheses
        weights = torch.cat([self.log_within(curves, codes) for codes in curves.blocks()])
        return partial(self._log_weight, curves, log_sum(weights.view(*curves.settings[:2], -1)))

    def _log_weight(self, curves: Any, totals: Tensor, codes: Tensor) -> Tensor:
        return self.log_within(curves, codes) - totals.to(codes.device)[codes[:, 0], codes[:, 1]]

    def __repr__(self) -> str:
        return changed_settings(self)


def strength_names(prior: Prior, curves: Any) -> list[str]:
    """What to call each strength that a prior averages over. Most priors have one, which needs no name."""
    return list(map(prior.describe, prior.strengths(curves))) if isinstance(prior, CurvePrior) else [""]


@dataclass(frozen=True, repr=False)
class Jumps(CurvePrior):
    """Stay, or jump: with probability `rate` over an average gap between knots, and more over a longer one.

    For `Segments`, a jump is a break. Otherwise it goes to any other level with equal weight; or, with `size`, by a
    geometric number of levels that averages this share of them all. `Monotone` by default averages over sizes too.
    """

    rate: Parameter | None = None
    size: Parameter | None = None

    def __post_init__(self) -> None:
        check_range("rate", self.rate, 0, 1 - 1e-12, closed=True)
        check_range("size", self.size, 0, math.inf)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"jumps"} if self.size is None else {"jumps", "level"})

    def strengths(self, curves: Any) -> list[Strength]:
        if self.rate is not None:
            return [(self.rate, self.size)]
        steps = max(curves.grid.points - 1, 1)
        expected = [count for count in (0.5 * 2.5**power for power in range(8)) if count <= max(steps, 1)]
        if not curves.monotone or self.size is not None:
            return [(count / (count + steps), self.size) for count in expected]
        counts = [count for count in (1, 3, 8, 20) if count <= steps]
        return [(count / (count + steps), rise / count) for count in counts for rise in (0.15, 0.6, 2.4)]

    def describe(self, strength: Strength) -> str:
        rate, size = (value if value is None else double(value).item() for value in strength)
        return f"jump rate {rate:.3g}" + ("" if size is None else f", size {size:.2g}")

    def log_step(self, curves: Any, strength: Strength, gaps: Tensor, rises: Tensor) -> Tensor:
        (rate, size), distance, levels = strength, rises[..., 0].abs(), len(curves.levels)
        hazard = -gaps[..., 0] * (-double(rate)).log1p()
        log_odds = hazard + log(-(-hazard).expm1())
        decay = double(0.0) if size is None else (1 / (double(size) * levels)).log1p()
        log_total = (-decay * torch.arange(1, max(levels, 2))).logsumexp(0)
        return torch.where(distance > 0, log_odds - decay * distance - log_total, 0.0)


@dataclass(frozen=True, repr=False)
class RandomWalk(CurvePrior):
    """A penalty on the first or second differences d: d² / (2 scale²), or |d| / scale.

    `scale` is in the units of the levels, over an average gap between knots; it grows with the root of a longer gap.
    Differences are counted in steps of the grid of levels, each taken at the grid's mean spacing.
    """

    scale: Parameter | None = None
    order: int = 1
    penalty: Literal["squared", "absolute"] = "squared"

    def __post_init__(self) -> None:
        check_range("scale", self.scale, 0, math.inf)
        if self.order not in (1, 2) or self.penalty not in ("squared", "absolute"):
            raise EpicurusError("order must be 1 or 2, and penalty 'squared' or 'absolute'")

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"walk"})

    @staticmethod
    def _spacing(curves: Any) -> float:
        return curves.levels.diff().mean().item() if len(curves.levels) > 1 else 1.0

    def strengths(self, curves: Any) -> list[Strength]:
        """From a curve that hardly leaves its level to one that crosses all the levels several times."""
        if self.scale is not None:
            return [(self.scale,)]
        least = 0.25 if self.penalty == "squared" else 0.12
        most = 3 * len(curves.levels) / curves.grid.points ** (self.order / 2)
        steps = max(math.ceil(math.log(max(most / least, 1)) / math.log(1.7)), 1)
        return [(self._spacing(curves) * least * 1.7**step,) for step in range(steps + 1)]

    def describe(self, strength: Strength) -> str:
        return f"scale {double(strength[0]).item():.3g}"

    def log_step(self, curves: Any, strength: Strength, gaps: Tensor, rises: Tensor) -> Tensor:
        change = rises[..., 0] if self.order == 1 else (rises / gaps).diff()[..., 0]
        z = change / gaps.mean(-1).sqrt() * (self._spacing(curves) / double(strength[0]))
        return -(z**2) / 2 if self.penalty == "squared" else -z.abs()
