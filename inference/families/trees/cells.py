"""The cells of a tree space: at each depth, the different sets of rows that a path of tests can select.

Cells are stored down to the *fringe*, two levels above the deepest leaves. They depend on x alone, so they also
tell how much work a depth would be.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from epicurus.inference.algorithms.bit_sets import pack
from epicurus.inference.resources import Resources
from epicurus.models.errors import OverBudget

DEEPEST_BY_DEFAULT = 10
QUICK = 3e7
"""Operations that may be spent on making an estimate better."""


@dataclass
class Cells:
    """`bits[d]` is cells × words. `children[d][cell, test]` is the pair of cells below, or -1s if the test is invalid.

    Rows are sorted by class, and each class starts a new word. `places` is each row's bit, and class k has the words
    from `starts[k]`. Rows without a label count as one more class.
    """

    tests: np.ndarray
    places: np.ndarray
    starts: np.ndarray
    numeric: bool
    bits: list[np.ndarray]
    children: list[np.ndarray] = field(default_factory=list)
    splits: list[float] = field(default_factory=list)
    """At each depth with children: the mean number of different ways to split a cell."""

    @classmethod
    def of(cls, passes: np.ndarray, classes: np.ndarray, count: int, numeric: bool) -> "Cells":
        sizes = np.bincount(classes, minlength=count + 1)
        starts = np.concatenate([[0], np.cumsum(-(-sizes // 64))])
        order, places = np.argsort(classes, kind="stable"), np.empty(len(classes), np.int64)
        places[order] = np.arange(len(classes)) + np.repeat(64 * starts[:-1] - (np.cumsum(sizes) - sizes), sizes)
        source = np.full(64 * starts[-1], -1)
        source[places] = np.arange(len(classes))
        root = pack(source[None] >= 0)
        tests = pack(passes.take(source, axis=1) if len(classes) else passes) & root
        return cls(tests, places, starts, numeric, [root])

    def deepen(self) -> None:
        from epicurus.inference.families.trees.kernels.levels import next_level

        bits, children, splits = next_level(self.bits[-1], self.tests)
        self.splits.append(splits / max(len(self.bits[-1]), 1))
        self.bits.append(bits)
        self.children.append(children)

    def cost(self, depth: int) -> tuple[float, float]:
        """The operations and bytes for this depth. Levels not yet built are extrapolated from the last two."""
        (tests, words), rows, classes = self.tests.shape, len(self.places), len(self.starts) - 2
        cells, splits = [float(len(bits)) for bits in self.bits], list(self.splits) or [float(tests)]
        fringe = max(depth - 2, 0)
        while len(splits) <= fringe:
            splits.append(splits[-1] * min(splits[-1] / max(splits[-2], 1) if len(splits) > 1 else 1, 1))
        for d in range(len(cells), fringe + 1):
            # A cell is reached by d orders of its tests at least, and by more as tests begin to coincide.
            arrivals = 2 * cells[d - 2] * splits[d - 2] / max(cells[d - 1], 1) if d > 1 else 0
            cells.append(2 * cells[-1] * splits[d - 1] / max(d, arrivals * d / max(d - 1, 1)))
        above, share = sum(cells[:fringe]), rows / 2**fringe
        packed = min(words, classes + share / 12)
        pair = 1.2 + 0.5 * classes + 0.035 * packed + 10 * self.numeric
        each = 500 + tests * (8 + 0.2 * words) + splits[fringe] ** 2 * pair * (depth > 1)
        each += self.numeric * (depth > 1) * share * tests * math.sqrt(tests) * 0.3
        operations = above * tests * (60 + 2 * words) + cells[fringe] * each
        memory = above * tests * 8 + (above + 3 * cells[fringe]) * (8 * words + 40)
        return operations, memory + 2 * (depth > 1) * tests**2 * (4 * classes + 56) + 2 * tests * rows

    def _step(self) -> float:
        """The operations that the next level takes to build."""
        return len(self.bits[-1]) * len(self.tests) * (60 + 2 * self.tests.shape[1])

    def reach(self, depth: int, operations: float, memory: float, slack: float) -> bool:
        """Build the levels that this depth needs, unless an estimate on the way is over `slack` times the limits."""
        while len(self.children) < depth - 2:
            estimate = self.cost(depth)
            over = estimate[0] > slack * operations or estimate[1] > slack * memory
            if over and (self._step() > QUICK or self.cost(len(self.children) + 3)[1] > memory):
                return False
            self.deepen()
        estimate = self.cost(depth)
        return estimate[0] <= operations and estimate[1] <= memory

    def deepest(self, work: float, memory: float) -> int:
        """The greatest depth within the limits. Depths that allow no further split are not counted."""
        depth = 1
        while depth < DEEPEST_BY_DEFAULT and self.reach(depth + 1, work, memory, slack=1):
            if depth > 1 and not len(self.bits[depth - 1]):
                return max(depth - 2, 1)
            depth += 1
        kept = max(depth - 2, 0)
        del self.bits[kept + 1 :], self.children[kept:], self.splits[kept:]
        return depth

    def require(self, depth: int, resources: Resources) -> None:
        job = f"summing over the trees of depth {depth} with {len(self.tests):,} tests"
        reached = self.reach(depth, resources.budget, resources.memory, slack=1.5)
        resources.check(job, "use a smaller max_depth or fewer thresholds", *self.cost(depth))
        if not reached:
            raise OverBudget(f"{job} is over the memory limit: use a smaller max_depth or fewer thresholds")
