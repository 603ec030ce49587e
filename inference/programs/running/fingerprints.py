"""A short summary of the numbers that went into a run, by which a second run is seen to be the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .distributions import compact

MOST_READ = 1 << 18
"""Numbers that are read of one tensor. Of a larger one, they are evenly spaced."""
SUMS = 251
"""A site's numbers are dealt into this many sums. It is prime, so that no table's columns line up with it."""
TOLERANCE = 1e-5
"""The function's own float32 arithmetic may round otherwise in a process that has another number of threads."""
LARGEST = 1e3
"""What stands for infinity, after the numbers are put on a logarithmic scale."""


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """For each site, a summary of the constants that met a latent value since the site before it."""

    by_site: dict[str, np.ndarray]

    @classmethod
    def of(cls, constants: Mapping[str, Sequence[Tensor | float]]) -> Fingerprint:
        """The fingerprint of a run."""
        return cls({name: _summary(numbers) for name, numbers in constants.items()})

    def first_difference(self, other: Fingerprint) -> str | None:
        """The first site at which another run with the same sites differs, if any does."""
        for name, mine in self.by_site.items():
            theirs = other.by_site[name]
            if np.array_equal(mine, theirs):
                continue
            if mine.shape != theirs.shape or not np.allclose(mine, theirs, rtol=TOLERANCE, atol=TOLERANCE):
                return name
        return None


def _summary(constants: Sequence[Tensor | float]) -> np.ndarray:
    scalars = np.array([each for each in constants if not isinstance(each, Tensor)], dtype=float)
    tensors = {id(each): each for each in constants if isinstance(each, Tensor) and each.layout == torch.strided}
    numbers = np.concatenate([scalars, *map(_some_numbers, tensors.values())])
    # On this scale a huge number hides no other in its sum. fmin also turns NaN into the bound.
    numbers = np.fmax(np.fmin(np.copysign(np.log1p(np.abs(numbers)), numbers), LARGEST), -LARGEST)
    if len(numbers) <= SUMS:
        return numbers
    return np.pad(numbers, (0, -len(numbers) % SUMS)).reshape(-1, SUMS).sum(0)


def _some_numbers(value: Tensor) -> np.ndarray:
    flat = compact(value.detach()).reshape(-1)
    return flat[:: 1 + len(flat) // MOST_READ].to("cpu", torch.float64).numpy()
