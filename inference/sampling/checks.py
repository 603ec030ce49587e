"""Whether chains have run for long enough. The limits on R-hat and effective size are Vehtari and others' (2021)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.draws.estimates import diagnosed, standard_error

from .sampler import Kept

FEWEST_A_CHAIN = 10
"""With fewer draws, the checks themselves are mostly noise."""

MOST_R_HAT = 1.01
LEAST_SIZE = 400
FULL_DRAWS = 1000
"""Those two limits are for this many draws. Fewer could not meet them even if independent, so they ease in step."""

MOST_ERROR = 0.007
"""For a probability. The worst of some hundreds is then seldom 0.02 from the exact one."""


@dataclass(frozen=True)
class Checks:
    """The worst R-hat and least effective size of the watched quantities, and any largest error of the averages."""

    draws: int
    r_hat: float
    size: float
    error: float | None

    @staticmethod
    def of(kept: Sequence[Kept], chains: int) -> Checks:
        """`kept` has one whole chain after another."""
        watched = watched_in(kept)
        table = diagnosed(torch.stack(list(watched.values()), 1), list(watched), chains)
        r_hat = table["r_hat"].fillna(1.0).max()  # What never varies has none.
        return Checks(len(kept), r_hat, table["ess_bulk"].min(), _largest_error(kept, chains))

    @property
    def shortfall(self) -> float:
        """About how many times as long the chains need to be. Each figure's excess falls as one over their length."""
        ease = min(self.draws / FULL_DRAWS, 1.0)
        of_r_hat = ease * (self.r_hat - 1) / (MOST_R_HAT - 1)
        of_size = ease * LEAST_SIZE / self.size
        of_error = ((self.error or 0.0) / MOST_ERROR) ** 2
        shortfalls = [of_r_hat, of_size, of_error]
        return math.inf if np.isnan(shortfalls).any() else max(shortfalls)

    @property
    def mixed(self) -> bool:
        """Whether all is well, but perhaps for the error of the averages."""
        return replace(self, error=None).passed

    @property
    def passed(self) -> bool:
        return bool(self.shortfall <= 1)

    def __str__(self) -> str:
        figures = f"worst r_hat {self.r_hat:.2f}, least effective size {self.size:,.0f}"
        return figures if self.error is None else f"{figures}, largest standard error of a marginal {self.error:.3f}"


def watched_in(kept: Sequence[Kept]) -> Mapping[str, Tensor]:
    """Each watched quantity's value in every draw."""
    return {name: torch.tensor([each.watched[name] for each in kept], dtype=torch.float64) for name in kept[0].watched}


def _largest_error(kept: Sequence[Kept], chains: int) -> float | None:
    if kept[0].averages is None:
        return None
    averages = torch.from_numpy(np.stack([np.ravel(np.asarray(each.averages)) for each in kept]))
    if not averages.numel():
        return 0.0
    # An error is at most the spread, so the many pieces that hardly vary need no effective size.
    spreads = averages.std(0)
    may_be_worst = spreads >= min(MOST_ERROR, spreads.max().item())
    return standard_error(averages[:, may_be_worst].double(), chains).max().item()
