"""The lowest and the highest of the labels that drawn trees give each row, without drawing one for every tree and row.

An interval is a matter of one row, so the rows in a leaf can share one drawn label. With the leaves of all the trees in
the order of those labels, a row's kth lowest is the label of the kth leaf that holds it. Rows are taken as bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import generator_from_torch
from epicurus.inference.algorithms.bit_sets import WORD_BITS, pack
from epicurus.inference.algorithms.machine import lowest_bit, step
from epicurus.inference.draws.parameters.base import for_each_code
from epicurus.inference.draws.parameters.trees import Leaves
from epicurus.inference.engine import Engine
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.questions import PASSES, UNKNOWN, Tests
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.settings import narrow

WAYS = 4
"""For each test: the rows that pass and that fail; and the same if those whose value is unknown are made to pass."""
EVERY_ROW = 0
"""The way that fills a path to its full length. Those of the tests come after it."""
ROWS_AT_ONCE = 1 << 12


class Part(NamedTuple):
    """One of the solutions to draw from, the rows as it encodes them, and how many trees it gives."""

    engine: Engine
    inputs: Tensor
    draws: int

    @property
    def trees(self) -> TreeSet:
        return narrow(self.engine.hypotheses, TreeSet)


def ranked_labels(parts: Sequence[Part], rank: int) -> tuple[Tensor, Tensor]:
    """For each row, the drawn label of this rank from the lowest, and that from the highest."""
    generator = generator_from_torch()
    depth = max(part.trees.depth for part in parts)
    first_way = EVERY_ROW + 1
    by_part = []
    for part in parts:
        by_part.append(_drawn_leaves(part, depth, first_way, generator))
        first_way += WAYS * len(part.trees.tests)
    paths, labels = map(np.concatenate, zip(*by_part))
    order = np.argsort(labels)
    orders = [(paths[each], labels[each]) for each in (order, order[::-1])]

    def work(span: tuple[int, int]) -> np.ndarray:
        rows = slice(*span)
        every_row = pack(np.ones((1, rows.stop - rows.start), bool))
        ways = np.vstack([every_row, *(_ways(part.trees.tests, part.inputs[rows]) for part in parts)])
        bounds = np.empty((2, rows.stop - rows.start))
        for in_order, own in zip(orders, bounds):
            _fill_ranked(*in_order, ways, np.full(len(own), rank), every_row[0].copy(), every_row[0].copy(), own)
        return bounds

    batches = spans(len(parts[0].inputs), ROWS_AT_ONCE)
    lower, upper = np.hstack([np.zeros((2, 0)), *parts[0].engine.resources.in_threads(work, batches, "Intervals")])
    return torch.from_numpy(lower), torch.from_numpy(upper)


def _ways(tests: Tests, x: Tensor) -> np.ndarray:
    """The rows that go each way, as bits: (tests · WAYS) × words."""
    outcomes = tests.outcomes(x)
    passing = pack(outcomes == PASSES)
    with_unknown = passing | pack(outcomes == UNKNOWN)
    return np.stack([passing, ~passing, with_unknown, ~with_unknown], 1).reshape(-1, passing.shape[1])


def _drawn_leaves(
    part: Part, depth: int, first_way: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each leaf of some drawn trees: the ways that lead to it, leaves × depth; and a drawn label."""
    engine, _, draws = part
    problem = narrow(engine.problem, BoundModel)
    likelihood = narrow(problem.bound_likelihood, Conjugate)
    codes = torch.from_numpy(np.array(engine.sample(draws, generator), np.int64))
    leaves = Leaves.of(part.trees, codes, problem.x, problem.counts)
    (totals,) = for_each_code(
        codes,
        codes.shape[1] + likelihood.labels.statistics(problem.y).numel(),
        lambda some: [likelihood.totals(leaves.take(some).groups(problem.x), problem.y, leaves.count)],
    )
    is_leaf = torch.arange(leaves.count) < leaves.used[:, None]
    labels = narrow(likelihood.next_label(totals[is_leaf]), Distribution).sample()

    paths = np.full((draws, leaves.count, depth), EVERY_ROW)
    lengths = np.zeros((draws, leaves.count), np.int64)
    unknown_passes = generator.random(leaves.shares.shape) < leaves.shares.numpy()
    for split in range(leaves.count - 1):
        trees = np.flatnonzero(split < leaves.used.numpy() - 1)
        test, stay, move = leaves.splits.numpy()[trees, split].T
        passing = first_way + WAYS * test + 2 * unknown_passes[trees, split]
        length = lengths[trees, stay]
        paths[trees, move] = paths[trees, stay]
        paths[trees, stay, length] = passing
        paths[trees, move, length] = passing + 1
        lengths[trees, stay] = lengths[trees, move] = length + 1
    return paths[is_leaf.numpy()], labels.double().numpy()


@step
def _fill_ranked(
    paths: np.ndarray,
    labels: np.ndarray,
    ways: np.ndarray,
    to_come: np.ndarray,
    waiting: np.ndarray,
    inside: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Give each row the label of the leaf at which its count `to_come` runs out. `waiting` starts with every row."""
    unfinished = len(bounds)
    for leaf in range(len(paths)):
        for word in range(len(waiting)):
            inside[word] = waiting[word]
        for place in range(paths.shape[1]):
            way = np.uint64(paths[leaf, place])
            for word in range(len(waiting) if way != EVERY_ROW else 0):
                inside[word] &= ways[way, word]
        for word in range(len(waiting)):
            left = inside[word]
            while left:
                bit = lowest_bit(left)
                left &= left - np.uint64(1)
                row = np.uint64(WORD_BITS * word + bit)
                to_come[row] -= 1
                if not to_come[row]:
                    bounds[row] = labels[leaf]
                    waiting[word] ^= np.uint64(1) << np.uint64(bit)
                    unfinished -= 1
        if not unfinished:
            return
