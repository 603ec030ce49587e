"""Piecewise-constant curves. A hypothesis says where the breaks are, and the levels are integrated out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Hypotheses, Summary, digits
from epicurus.models.likelihoods.automatic import likelihood_for
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.priors.base import Prior
from epicurus.models.settings import changed_settings, check_whole
from epicurus.models.space import Space

from .knots import Axis, KnotGrid
from .levels import one_input
from .priors import Jumps, strength_names


@dataclass(frozen=True)
class Segments(Space):
    """A break may fall between any two neighbouring values of x, or of at most `knots` places. One knot is "flat"."""

    knots: int = 20_000
    supplies = frozenset({"group", "size", "jumps"})

    def __post_init__(self) -> None:
        check_whole("knots", self.knots, 1)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Jumps(), Automatic(("group",), likelihood_for)

    def hypotheses(self, x: Any) -> SegmentSet:
        return SegmentSet(KnotGrid([Axis.of(one_input(x, "Segments"), self.knots, by_rank=1)]))

    def under(self, prior: Prior, hypotheses: Any) -> SegmentSet:
        return SegmentSet(hypotheses.grid, strength_names(prior, hypotheses))

    def __repr__(self) -> str:
        return changed_settings(self)


class SegmentSet(Hypotheses):
    """A code is a zero, the number of the prior's strength, and a flag for each gap. The size is the number of breaks.

    To a prior, this is a curve with two levels, where each break is a jump to the other.
    """

    monotone, levels = False, (0, 1)

    def __init__(self, grid: KnotGrid, strengths: Sequence[str] = ("",)) -> None:
        self.grid, self.axis = grid, grid[0]
        self.width, self.groups = grid.points + 1, grid.points
        self.strengths = list(strengths)
        self.settings = (1, len(self.strengths))

    def gaps(self, direction: int) -> Tensor:
        return self.axis.spacings

    def rises(self, codes: Tensor) -> Tensor:
        return codes[:, 2:]

    @property
    def count(self) -> int:
        return len(self.strengths) * 2 ** (self.grid.points - 1)

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [*self.settings, *[2] * (self.grid.points - 1)])

    def encode(self, x: Any) -> Tensor:
        return self.grid.encode(x)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return (codes[:, 1:].cumsum(1) - codes[:, 1:2]).index_select(1, x)

    def size(self, codes: Tensor) -> Tensor:
        return codes[:, 2:].sum(1).double()

    def setting_labels(self) -> dict[str, list[Any]]:
        return {"strength": self.strengths}

    def definition(self, code: tuple[int, ...]) -> dict[str, Any]:
        """The values of x that a break follows, and the strength if there is a choice."""
        after = self.axis.labels()[[k for k, flag in enumerate(code[2:]) if flag]].tolist()
        strengths = self.setting_labels()["strength"]
        return {"after": after, **({"strength": strengths[code[1]]} if len(strengths) > 1 else {})}

    def find(self, definition: Any) -> tuple[int, ...]:
        definition = definition if isinstance(definition, dict) else {"after": definition}
        strengths, places = self.setting_labels()["strength"], self.axis.labels()[:-1]
        if len(strengths) > 1 and definition.get("strength") not in strengths:
            raise EpicurusError(f"here a hypothesis is a dict with 'after' and a strength from {listing(strengths)}")
        gaps = set(places.get_indexer(definition["after"]))
        if -1 in gaps:
            raise EpicurusError("a break must follow one of the values of x, other than the last")
        strength = strengths.index(definition["strength"]) if len(strengths) > 1 else 0
        return (0, strength, *(int(k in gaps) for k in range(len(places))))

    def describe(self, code: tuple[int, ...]) -> str:
        after = [self.axis.text(k) for k, flag in enumerate(code[2:]) if flag]
        text = ", ".join(after if len(after) <= 12 else [*after[:8], "...", *after[-2:]])
        text = f"{len(after)} break{'s' * (len(after) > 1)}, after {text}" if after else "no break"
        return text + (f" ({self.definition(code)['strength']})" if len(self.strengths) > 1 else "")

    def describe_fitted(self, code: Code, summary: Summary) -> str:
        ends = [k for k, flag in enumerate([*code[2:], 1]) if flag]
        spans = zip(range(30), [0, *(end + 1 for end in ends)], ends)
        lines = [f"  {self.axis.text(a)} to {self.axis.text(b)}: {summary(group)}" for group, a, b in spans]
        return "\n".join([self.describe(code), *lines, *["  ..."] * (len(ends) > 30)])

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """Each break, and then each strength."""
        return torch.cat([weights @ codes[:, 2:].double(), codes[:, 1].bincount(weights, len(self.strengths))])

    def tabulate(self, tally: Tensor) -> pd.Series:
        index = self.axis.labels()[:-1].rename(f"after {self.axis.name}")
        return pd.Series(tally[: len(index)].numpy(), index, name="P(break)")
