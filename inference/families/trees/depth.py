"""How deep the trees go: choosing a depth that the user left open, and refusing one that is out of reach."""

from dataclasses import replace

import numpy as np

from epicurus.inference.cache import Key
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.families.trees import Trees, TreeSet
from epicurus.models.families.trees.hypotheses import MOST_LISTED
from epicurus.models.settings import narrow

from .cells import FRINGE_LEVELS, Cells, fringe_of
from .costs import Cost, fit_cost, listed_tree_operations, next_level_operations

DEEPEST_BY_DEFAULT = 10
QUICK = 3e7
"""Operations that may be spent on building a level only to make an estimate better."""
SLACK = 1.5
"""How far over the limits a forecast may be before a depth that was asked for is refused without building its cells."""


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """The problem with its depth chosen, if none was given. With `listed`, enumeration will have to solve it."""
    space = narrow(problem.model.space, Trees)
    if space.max_depth is not None:
        return problem
    # Half of the memory is left for the queries.
    limit = Cost(min(space.work, resources.budget), resources.memory / 2)
    trees = narrow(problem.hypotheses, TreeSet)
    depth = _listed_depth(trees, limit.operations) if listed else _summed_depth(problem, resources, limit)
    model = replace(problem.model, space=replace(space, max_depth=depth))
    return replace(problem, model=model, hypotheses=trees.with_depth(depth))


def _listed_depth(trees: TreeSet, operations: float) -> int:
    """The greatest depth that adds any tree and that enumeration can afford in so many operations, but at least 1."""
    count = 0
    for depth in range(1, DEEPEST_BY_DEFAULT + 1):
        deeper = trees.with_depth(depth)
        each = listed_tree_operations(len(trees.x), len(trees.attributes), depth)
        most = min(int(operations / each), MOST_LISTED // deeper.width)
        shallower = count
        count = deeper.count_up_to(most)
        if count > most or count == shallower:
            return max(depth - 1, 1)
    return DEEPEST_BY_DEFAULT


def _summed_depth(problem: BoundModel, resources: Resources, limit: Cost) -> int:
    """The depth for the tree engine. The search always starts from the root, so no earlier work can sway it."""

    def search() -> int:
        depth, cells = _deepest(_root(problem), limit)
        resources.cache.get(_cells_key(problem, depth), lambda: cells.down_to(fringe_of(depth)))
        return depth

    return resources.cache.get(Key[int](("tree depth", problem.labels.classes, limit)), search)


def _deepest(cells: Cells, limit: Cost) -> tuple[int, Cells]:
    """The greatest depth within the limit that adds any tree, but at least 1; and cells that reach its fringe."""
    for depth in range(2, DEEPEST_BY_DEFAULT + 1):
        cells = _built_towards(cells, depth, limit, slack=1)
        if cells.depth < fringe_of(depth) or not fit_cost(cells, depth).within(limit):
            return depth - 1, cells
        if not len(cells.bits[-1]):  # Nothing in the level above can split, so that is where the leaves end.
            return max(cells.depth - 1, 1), cells
    return DEEPEST_BY_DEFAULT, cells


def cells_for(problem: BoundModel, resources: Resources) -> Cells:
    """The cells down to the fringe of a problem's trees, unless summing over them is over a limit."""
    trees = narrow(problem.hypotheses, TreeSet)

    def build() -> Cells:
        cells = _built_towards(_root(problem), trees.depth, Cost(resources.budget, resources.memory), SLACK)
        # If they stop short of the fringe, it is because their forecast is over a limit, and this refuses them.
        job = f"summing over the trees of depth {trees.depth} with {len(trees.tests):,} tests"
        resources.check(job, "use a smaller max_depth or fewer thresholds", *fit_cost(cells, trees.depth))
        return cells

    return resources.cache.get(_cells_key(problem, trees.depth), build)


def _cells_key(problem: BoundModel, depth: int) -> Key[Cells]:
    return Key[Cells](("tree cells", problem.labels.classes, depth))


def _root(problem: BoundModel) -> Cells:
    """H is fixed by all the training rows. Those beyond the labels given, as in `after`, take part without one."""
    trees = narrow(problem.hypotheses, TreeSet)
    classes = problem.labels.classes
    count = 1 if classes is None else len(classes)
    class_of_row = np.full(len(trees.x), count)
    class_of_row[: problem.rows] = 0 if classes is None else problem.y.numpy()
    return Cells.root(trees.tests.passes(trees.x), class_of_row, count, numeric=classes is None)


def _built_towards(cells: Cells, depth: int, limit: Cost, slack: float) -> Cells:
    """More levels, down to the fringe of a depth. It stops short only at a forecast of over `slack` times the limit."""
    loose_limit = Cost(slack * limit.operations, slack * limit.memory)
    while cells.depth < fringe_of(depth):
        # Forecasts from few levels can be far too high, so a level that is cheap is built whatever they say.
        next_memory = fit_cost(cells, cells.depth + 1 + FRINGE_LEVELS).memory
        cheap = next_level_operations(cells) <= QUICK and next_memory <= limit.memory
        if not (cheap or fit_cost(cells, depth).within(loose_limit)):
            break
        cells = cells.deeper()
    return cells
