"""Binary decision trees up to a depth."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import Attributes, is_continuous
from epicurus.models.data.frames import as_frame, as_series
from epicurus.models.data.questions import Tests
from epicurus.models.drawing import Arrow, Box, Drawing
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Code, Hypotheses, Summary
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Normal
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.runtime import once
from epicurus.models.settings import Parameter, changed_settings, check_range, check_whole
from epicurus.models.space import Space

MOST_DEPTH = 12
MOST_LISTED = 1 << 24
"""Numbers in the list of all trees, which only enumeration needs."""


@dataclass(frozen=True)
class Trees(Space):
    """Every tree of at most `max_depth` levels of tests, each of which sends training rows both ways.

    With no `max_depth`, `infer` takes the deepest that fits in `work` operations. A numeric column is tested at up to
    `thresholds` quantiles; by default, fewer the more such columns there are.
    """

    max_depth: int | None = None
    thresholds: int | None = None
    work: float = 2.5e9
    supplies = frozenset({"group", "size", "bits", "splits"})

    def __post_init__(self) -> None:
        check_whole("max_depth", self.max_depth, 0, MOST_DEPTH)
        check_whole("thresholds", self.thresholds, 1, 1000)
        check_range("work", self.work, 0, math.inf)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Cart(), Automatic(("group",), _leaves_for)

    def hypotheses(self, x: Any) -> TreeSet:
        frame = as_frame(x)
        attributes = Attributes.of(frame, (self.thresholds or 31) + 1)
        fine = [j for j, each in enumerate(attributes) if len(each.cuts or ()) > 3]
        thresholds = max(3, min(31, 36 // max(len(fine), 1)))
        if self.thresholds is None and any(len(attributes[j].cuts or ()) > thresholds for j in fine):
            attributes = Attributes.of(frame, thresholds + 1)
        return TreeSet(attributes, attributes.encode(frame), self.max_depth)

    def __repr__(self) -> str:
        return changed_settings(self)


def _leaves_for(x: Any, y: Any) -> Likelihood:
    return Normal() if y is not None and is_continuous(as_series(y)) else Dirichlet()


@dataclass(frozen=True)
class Cart(Prior):
    """A node at depth d splits with probability alpha · (1 + d)^-beta, by any of its valid tests with equal chance."""

    alpha: Parameter = 0.95
    beta: Parameter = 0.25

    def __post_init__(self) -> None:
        check_range("alpha", self.alpha, 0, 1)
        check_range("beta", self.beta, 0, math.inf, closed=True)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"splits"})

    def log_chances(self, depths: int) -> Tensor:
        """log P(stop) and log P(split) at each depth: depths × 2."""
        split = double(self.alpha, "cpu") * (1 + torch.arange(depths, dtype=torch.float64)) ** -double(self.beta, "cpu")
        return torch.stack([(-split).log1p(), split.log()], -1)

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weight, problem.hypotheses)

    def _log_weight(self, trees: Any, codes: Tensor) -> Tensor:
        total = torch.zeros(len(codes), dtype=torch.float64, device=codes.device)
        chances = self.log_chances(trees.depth).to(codes.device)
        for depth, (splits, valid) in enumerate(trees.valid_tests(codes)):
            stop, split = chances[depth]
            terms = torch.where(splits, split - valid.clamp(min=1).double().log(), stop)
            total = total + torch.where(valid > 0, terms, 0.0).sum(-1)
        return total


class TreeSet(Hypotheses):
    """A code lists the nodes in heap order: 0 for a leaf, or 1 + the number of a test. Node i passes to 2i + 1.

    The size is the number of splits. The prefix code spends a bit on each node, and log2(tests) bits on each test.
    """

    def __init__(self, attributes: Attributes, x: Tensor, depth: int | None) -> None:
        self.attributes, self.x, self._depth = attributes, x, depth
        self.tests = Tests(attributes)
        self.split_bits = 2 + math.log2(max(len(self.tests), 1))

    def with_depth(self, depth: int) -> TreeSet:
        return TreeSet(self.attributes, self.x, depth)

    @property
    def depth(self) -> int:
        if self._depth is None:
            raise EpicurusError("only infer can choose a depth: give Trees a max_depth")
        return self._depth

    @property
    def width(self) -> int:  # type: ignore[override]
        return max(2**self.depth - 1, 1)

    @property
    def groups(self) -> int:  # type: ignore[override]
        return 2 ** ((self._depth or 0) + 1) - 1

    def encode(self, x: Any) -> Tensor:
        return self.attributes.encode(x)

    def encode_training(self, x: Any) -> Tensor:
        return self.x

    def _descend(self, codes: Tensor, x: Tensor) -> Iterator[Tensor]:
        """The node that each row has reached after 0, 1, ... tests: hypotheses × rows."""
        node = torch.zeros(len(codes), len(x), dtype=torch.int64, device=codes.device)
        tests, rows = self.tests.ranges.to(codes.device), torch.arange(len(x), device=codes.device)
        yield node
        for _ in range(self.depth if len(tests) else 0):
            choice = codes.gather(1, node)
            attribute, low, high = (column[choice - 1] for column in tests.T)
            level = x[rows, attribute]
            node = torch.where(choice > 0, 2 * node + 1 + ((level < low) | (level > high)), node)
            yield node

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        *_, leaves = self._descend(codes, x)
        return leaves

    def valid_tests(self, codes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For the nodes at each depth: whether they split, and how many tests send their rows both ways."""
        x, (attribute, low, high) = self.x.to(codes.device), self.tests.ranges.to(codes.device).T
        starts = torch.tensor([0, *(each.levels for each in self.attributes)], device=codes.device).cumsum(0) + 1
        slots, levels, batch = (x + starts[:-1]).numpy(force=True), int(starts[-1]), len(codes)
        for depth, node in zip(range(self.depth if len(self.tests) else 0), self._descend(codes, x)):
            first, nodes = 2**depth - 1, 2**depth + 1
            place = (node - first + 1).clamp(min=0) + nodes * torch.arange(batch, device=codes.device)[:, None]
            cells = (place.numpy(force=True)[..., None] * levels + slots).ravel()
            counts = torch.from_numpy(np.bincount(cells, minlength=batch * nodes * levels)).to(codes.device)
            below = counts.view(batch, nodes, levels)[:, 1:].cumsum(-1)
            passing = below[..., starts[attribute] + high] - below[..., starts[attribute] + low - 1]
            rows = below[..., -1:] // len(self.attributes)
            yield codes[:, first : 2 * first + 1] > 0, ((passing > 0) & (passing < rows)).sum(-1)

    @once
    def _listed(self) -> Tensor:
        """Every tree's code."""
        masks = [int.from_bytes(np.packbits(row).tobytes()) for row in self.tests.passes(self.x)]

        @cache
        def below(rows: int, node: int) -> np.ndarray:
            parts = [np.zeros((1, self.width), np.int16)]
            for test, mask in enumerate(masks if node < 2**self.depth - 1 else ()):
                if 0 != rows & mask != rows:
                    yes, no = below(rows & mask, 2 * node + 1), below(rows & ~mask, 2 * node + 2)
                    if (sum(map(len, parts)) + len(yes) * len(no)) * self.width > MOST_LISTED:
                        raise OverBudget("there are too many trees to list: use a smaller max_depth, or engine='auto'")
                    parts.append((yes[:, None] + no).reshape(-1, self.width))
                    parts[-1][:, node] = test + 1
            return np.concatenate(parts)

        return torch.from_numpy(below(int.from_bytes(np.packbits(np.ones(len(self.x), bool)).tobytes()), 0))

    @property
    def count(self) -> int:
        return len(self._listed)

    def decode(self, index: Tensor) -> Tensor:
        return self._listed[index.cpu()].to(index.device, torch.int64)

    def size(self, codes: Tensor) -> Tensor:
        return (codes > 0).sum(-1).double()

    def bits(self, codes: Tensor) -> Tensor:
        return self.split_bits * self.size(codes)

    def definition(self, code: tuple[int, ...], node: int = 0) -> tuple[str, Any, Any] | None:
        """None for a leaf, or (test, subtree if it passes, subtree if it fails)."""
        if node >= len(code) or not code[node]:
            return None
        return self.tests.text(code[node] - 1), self.definition(code, 2 * node + 1), self.definition(code, 2 * node + 2)

    def find(self, definition: Any) -> tuple[int, ...]:
        numbers = {self.tests.text(test): test for test in range(len(self.tests))}
        code, passes = [0] * self.width, self.tests.passes(self.x)

        def place(tree: Any, node: int, rows: np.ndarray) -> None:
            if tree is None:
                return
            if not isinstance(tree, tuple | list) or len(tree) != 3:
                raise EpicurusError(f"a tree is None or (test, tree if it passes, tree if it fails), not {tree!r}")
            if node >= 2**self.depth - 1:
                raise EpicurusError(f"the tree is deeper than max_depth={self.depth}")
            if tree[0] not in numbers:
                raise EpicurusError(f"{tree[0]!r} is not one of this space's tests")
            passed = passes[numbers[tree[0]]]
            if passed[rows].all() or not passed[rows].any():
                raise EpicurusError(f"the test {tree[0]!r} sends all the rows that reach it the same way")
            code[node] = numbers[tree[0]] + 1
            place(tree[1], 2 * node + 1, rows & passed)
            place(tree[2], 2 * node + 2, rows & ~passed)

        place(definition, 0, np.ones(len(self.x), bool))
        return tuple(code)

    def describe(self, code: tuple[int, ...]) -> str:
        def brief(tree: Any) -> str:
            return "." if tree is None else f"{tree[0]} ({brief(tree[1])}, {brief(tree[2])})".removesuffix(" (., .)")

        return brief(self.definition(code)) if code[0] else "no split"

    def describe_fitted(self, code: Code, summary: Summary) -> str:
        def lines(node: int, prefix: str, indent: str) -> Iterator[str]:
            if node >= len(code) or not code[node]:
                yield f"{prefix}{summary(node)}"
                return
            yield f"{prefix}{self.tests.text(code[node] - 1)}?"
            yield from lines(2 * node + 1, f"{indent}|- yes: ", f"{indent}|    ")
            yield from lines(2 * node + 2, f"{indent}`- no:  ", f"{indent}     ")

        return "\n".join(lines(0, "", ""))

    def drawing(self, code: Code, summary: Summary) -> Drawing:
        tests = {node: Box(self.tests.text(choice - 1)) for node, choice in enumerate(code) if choice}
        edges = [Arrow(node, 2 * node + side, text) for node in tests for side, text in ((1, "yes"), (2, "no"))]
        nodes = [0, *(2 * node + side for node in tests for side in (1, 2))]
        return Drawing({node: tests.get(node) or summary(node) for node in nodes}, edges)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """For each test: at the root, and anywhere."""
        zeros = weights.new_zeros(len(self.tests) + 1)
        anywhere = zeros.index_add(0, codes.flatten(), weights.repeat_interleave(self.width))
        return torch.stack([zeros.index_add(0, codes[:, 0], weights), anywhere], -1)[1:]

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        by_column = tally.new_zeros(len(self.attributes), 2).index_add(0, self.tests.ranges[:, 0], tally)
        return pd.DataFrame(by_column.numpy(), pd.Index(self.attributes.names, name="column"), ["root", "splits"])
