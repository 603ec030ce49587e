"""How deep and how fine the trees are: choosing what the user left open, and refusing what is out of reach.

The choice is made from the inputs and the kind of the labels. No label's value has any say.
"""

import math
from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.cache import Key
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.counts import RowCounts, examples_in
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.trees import Trees, TreeSet
from epicurus.models.families.trees.hypotheses import MOST_LISTED
from epicurus.models.families.trees.resolutions import NestedTrees, OpenTrees
from epicurus.models.families.trees.space import AVERAGED_THRESHOLDS
from epicurus.models.grids import coarsened
from epicurus.models.likelihoods.one_of import under_each
from epicurus.models.settings import narrow

from .cells import FRINGE_LEVELS, Cells, fringe_of, rows_to_price
from .costs import Cost, fit_cost, listed_tree_operations, next_level_operations, numeric_pair_price, outcomes_cost

DEEPEST_BY_DEFAULT = 10
WORK_SHARES = dict(zip(AVERAGED_THRESHOLDS, (0.22, 0.35, 0.08, 0.04), strict=True))
"""Depth usually predicts better than fine thresholds, so the coarse grids get the most. The shares were chosen by the
held-out loss and the time in experiments/benchmarks/tree_defaults.py."""
MOST_DEEPER = 2
LEAST_TO_CAP = 4
"""A grid goes at most this much deeper than a finer one that has reached depth 4. Deeper cells cost time, and in that
benchmark add no accuracy."""
USUAL_ROWS = 2000
"""The length of table that the shares are for."""
MOST_FOR_FINEST = 0.8
FINEST_DISCOUNT = 10
"""With a depth given, a grid of over 63 thresholds moves cuts by under 1% of the rows, and gets a tenth of the work."""
QUICK = 3e7
"""Operations that may be spent on building a level only to make an estimate better."""
SLACK = 1.5
"""How far over the limits a forecast may be before a depth that was asked for is refused without building its cells."""


class _Prices(Protocol):
    """What one way of solving a problem can afford."""

    def affords(self, trees: TreeSet, limit: Cost) -> bool:
        """Whether these trees are within a limit."""

    def deepest(self, trees: TreeSet, limit: Cost) -> int:
        """The greatest depth, up to that of these trees, that is within a limit and adds any tree."""


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """The problem with its resolutions chosen, if any setting is open. With `listed`, enumeration will solve it."""
    choices = problem.hypotheses
    if not isinstance(choices, OpenTrees):
        return problem
    space = narrow(problem.model.space, Trees)
    prices: _Prices = _Listing() if listed else _Summing(problem, resources)
    # Of several likelihoods the cheapest decides, so that adding one costs no depth; but each must be in the budget.
    pair_prices = _pair_prices(problem)
    operations = min(space.work, resources.budget * min(pair_prices) / max(pair_prices))
    limit = Cost(operations, resources.memory / 2)  # Half of the memory is left for the queries.
    if choices.has_depth:
        resolutions = [(_finest(choices, prices, limit), choices.depth)]
    else:
        resolutions = _staircase(choices, prices, limit)

    thresholds, depths = zip(*resolutions)
    if len(resolutions) > 1:
        space = replace(space, resolutions=resolutions)
        grids = [choices.grids[count] for count in thresholds]
        trees: TreeSet = NestedTrees(grids, coarsened(choices.x, choices.attributes, grids[-1]), depths, choices.counts)
    else:
        space = replace(space, max_depth=depths[0])
        if len(choices.grids) > 1:
            space = replace(space, thresholds=thresholds[0])
        trees = choices.at(*resolutions[0])
    return replace(problem, model=replace(problem.model, space=space), hypotheses=trees, x=trees.x)


def _pair_prices(problem: BoundModel) -> list[float]:
    return [numeric_pair_price(each.bound_likelihood) for _, each in under_each(problem)]


def _can_start(trees: TreeSet, limit: Cost) -> bool:
    """Whether there is room to try each test on each row, which even a forecast needs."""
    return outcomes_cost(len(trees.tests), trees.priced_rows).within(limit)


def _finest(choices: OpenTrees, prices: _Prices, limit: Cost) -> int:
    """The most thresholds that are within a limit at the depth given, or else the fewest."""

    def is_too_fine(thresholds: int) -> bool:
        trees = choices.at(thresholds, choices.depth)
        own_limit = limit.over(FINEST_DISCOUNT) if thresholds > max(AVERAGED_THRESHOLDS) else limit
        return not (_can_start(trees, own_limit) and prices.affords(trees, own_limit))

    counts = list(choices.grids)
    return counts[bisect_left(counts, True, lo=1, key=is_too_fine) - 1]


def _work_shares(rows: int) -> dict[int, float]:
    """By thresholds: the share of the work for a table of so many rows."""
    length = rows / USUAL_ROWS
    if length < 1:
        # Few rows cannot fill deep trees, and they leave so many trees probable that a prediction costs several fits.
        return {thresholds: share * math.sqrt(length) for thresholds, share in WORK_SHARES.items()}
    # Many rows can tell near thresholds apart, so the finest grid keeps its depth as they add to its cost.
    finest = max(WORK_SHARES)
    return WORK_SHARES | {finest: min(WORK_SHARES[finest] * length, MOST_FOR_FINEST)}


def _shared_out(choices: OpenTrees, limit: Cost) -> dict[int, Cost]:
    """Each grid's part of a limit. One that stands for finer grids too, as they add no test, has their shares."""
    if len(choices.grids) == 1:
        return dict.fromkeys(choices.grids, limit)
    shares = _work_shares(choices.priced_rows)
    limits = {}
    for coarse, fine in pairwise([*choices.grids, math.inf]):
        share = sum(share for thresholds, share in shares.items() if coarse <= thresholds < fine)
        limits[int(coarse)] = Cost(min(share, 1) * limit.operations, limit.memory / len(choices.grids))
    return limits


def _staircase(choices: OpenTrees, prices: _Prices, limit: Cost) -> list[tuple[int, int]]:
    """Each grid with its greatest depth, coarsest first. One that is no deeper than a finer one would add no tree."""
    resolutions = []
    deepest = 0
    for thresholds, own_limit in reversed(_shared_out(choices, limit).items()):
        most = min(deepest + MOST_DEEPER, DEEPEST_BY_DEFAULT) if deepest >= LEAST_TO_CAP else DEEPEST_BY_DEFAULT
        trees = choices.at(thresholds, most)
        depth = prices.deepest(trees, own_limit) if _can_start(trees, own_limit) else 0
        if depth > deepest:
            resolutions.append((thresholds, depth))
            deepest = depth
    return resolutions[::-1] or [(min(choices.grids), 1)]


class _Listing:
    """Enumeration's prices."""

    def _most(self, trees: TreeSet, limit: Cost) -> int:
        each = listed_tree_operations(trees.priced_rows, len(trees.attributes), trees.depth)
        return min(int(limit.operations / each), MOST_LISTED // trees.width)

    def affords(self, trees: TreeSet, limit: Cost) -> bool:
        most = self._most(trees, limit)
        return trees.count_up_to(most) <= most

    def deepest(self, trees: TreeSet, limit: Cost) -> int:
        count = 0
        for depth in range(1, trees.depth + 1):
            deeper = trees.with_depth(depth)
            most = self._most(deeper, limit)
            shallower = count
            count = deeper.count_up_to(most)
            if count > most or count == shallower:
                return depth - 1
        return trees.depth


def _labelled_first(trees: TreeSet, problem: BoundModel) -> tuple[Tensor, RowCounts]:
    """The rows that fixed H, and their counts: first the problem's own, which may be any of them, and then the rest."""
    if problem.examples == examples_in(len(trees.x), trees.counts):
        return trees.x, trees.counts
    own = np.ones(problem.rows, np.int64) if problem.counts is None else problem.counts.long().numpy()
    whole = np.ones(len(trees.x), np.int64) if trees.counts is None else trees.counts
    kinds, kind_of_row = distinct_rows(torch.cat([trees.x, problem.x]).numpy())
    rest = np.bincount(kind_of_row, np.concatenate([whole, -own])).astype(np.int64)
    if trees.counts is None:
        return torch.cat([problem.x, torch.from_numpy(kinds.repeat(rest, 0))]), None
    return torch.cat([problem.x, torch.from_numpy(kinds[rest > 0])]), np.concatenate([own, rest[rest > 0]])


class _Summing:
    """The tree engine's prices. A search always starts from the root, so no earlier work can sway it.

    The cells that it builds are kept for the engine.
    """

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.problem = problem
        self.resources = resources
        self.pair_price = min(_pair_prices(problem))

    def _cost(self, cells: Cells, depth: int) -> Cost:
        return fit_cost(cells, depth, self.pair_price)

    def _key(self, trees: TreeSet) -> Key[Cells]:
        """The grids of one table are nested, so the number of tests tells them apart."""
        return Key[Cells](("tree cells", self.problem.labels.classes, len(trees.tests), trees.depth))

    def _keep(self, trees: TreeSet, cells: Cells) -> None:
        def for_engine() -> Cells:
            return replace(
                cells.down_to(fringe_of(trees.depth)), priced_rows=rows_to_price(len(cells.places), trees.counts)
            )

        self.resources.cache.get(self._key(trees), for_engine)

    def _root(self, trees: TreeSet) -> Cells:
        """H is fixed by all the training rows. Those whose labels were left out, as by `after`, come last."""
        problem = self.problem
        classes = problem.labels.classes
        count = 1 if classes is None else len(classes)
        x, copies = _labelled_first(trees, problem)
        class_of_row = np.full(len(x), count)
        class_of_row[: problem.rows] = 0 if classes is None else problem.y.numpy()
        return Cells.root(trees.tests.passes(x), class_of_row, count, classes is None, copies)

    def _root_to_choose(self, trees: TreeSet) -> Cells:
        """The root at the prices of the repeated table, so that the same depth is chosen as for that."""
        return replace(self._root(trees), priced_rows=trees.priced_rows)

    def _built_towards(self, cells: Cells, depth: int, limit: Cost, slack: float = 1) -> Cells:
        """More levels, down to the fringe of a depth. It stops short only at a forecast of over `slack` limits."""
        while cells.depth < fringe_of(depth):
            # Forecasts from few levels can be far too high, so a level that is cheap is built whatever they say.
            next_memory = self._cost(cells, cells.depth + 1 + FRINGE_LEVELS).memory
            cheap = next_level_operations(cells) <= QUICK and next_memory <= limit.memory
            if not (cheap or self._cost(cells, depth).over(slack).within(limit)):
                break
            cells = cells.deeper()
        return cells

    def _reaches(self, cells: Cells, depth: int, limit: Cost) -> bool:
        return cells.depth >= fringe_of(depth) and self._cost(cells, depth).within(limit)

    def affords(self, trees: TreeSet, limit: Cost) -> bool:
        def search() -> bool:
            cells = self._built_towards(self._root_to_choose(trees), trees.depth, limit)
            affordable = self._reaches(cells, trees.depth, limit)
            if affordable:
                self._keep(trees, cells)
            return affordable

        return self.resources.cache.get(Key[bool](("affords", self._key(trees), self.pair_price, limit)), search)

    def deepest(self, trees: TreeSet, limit: Cost) -> int:
        def search() -> int:
            depth, cells = self._deepest(self._root_to_choose(trees), trees.depth, limit)
            self._keep(trees.with_depth(depth), cells)
            return depth

        return self.resources.cache.get(Key[int](("deepest", self._key(trees), self.pair_price, limit)), search)

    def _deepest(self, cells: Cells, most: int, limit: Cost) -> tuple[int, Cells]:
        """The greatest depth within the limit that adds any tree, but at least 1; and cells that reach its fringe."""
        for depth in range(2, most + 1):
            cells = self._built_towards(cells, depth, limit)
            if not self._reaches(cells, depth, limit):
                return depth - 1, cells
            if not len(cells.bits[-1]):  # Nothing in the level above can split, so that is where the leaves end.
                return max(cells.depth - 1, 1), cells
        return most, cells

    def cells(self, trees: TreeSet) -> Cells:
        """The cells down to the fringe of some trees, unless summing over them is over a limit."""
        resources = self.resources

        def build() -> Cells:
            cells = self._built_towards(self._root(trees), trees.depth, Cost(resources.budget, resources.memory), SLACK)
            # If they stop short of the fringe, it is because their forecast is over a limit, and this refuses them.
            check(cells)
            return cells

        def check(cells: Cells) -> None:
            job = f"summing over the trees of depth {trees.depth} with {len(trees.tests):,} tests"
            resources.check(job, "use a smaller max_depth or fewer thresholds", *self._cost(cells, trees.depth))

        cells = resources.cache.get(self._key(trees), build)
        check(cells)  # They may have been built for a likelihood that costs less.
        return cells


def cells_for(problem: BoundModel, resources: Resources) -> Cells:
    """The cells down to the fringe of a problem's trees, unless summing over them is over a limit."""
    return _Summing(problem, resources).cells(narrow(problem.hypotheses, TreeSet))
