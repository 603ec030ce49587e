"""How deep the trees go: choosing a depth that the user left open, and refusing one that is out of reach."""

from dataclasses import replace

import numpy as np

from epicurus.inference.cache import Key
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.families.trees import Trees, TreeSet
from epicurus.models.settings import narrow

from .cells import Cells

CELLS = Key[Cells]("tree cells")


def _cells(problem: BoundModel, resources: Resources) -> Cells:
    """H is fixed by all the training rows; those beyond the labels given take part without one."""

    def make() -> Cells:
        trees = narrow(problem.hypotheses, TreeSet)
        classes = problem.labels.classes
        count = 1 if classes is None else len(classes)
        of_row = np.full(len(trees.x), count)
        of_row[: problem.rows] = 0 if classes is None else problem.y.numpy()
        return Cells.of(trees.tests.passes(trees.x), of_row, count, classes is None)

    return resources.cache.get(CELLS, make)


def cells_for(problem: BoundModel, resources: Resources) -> Cells:
    """The cells down to the fringe of a problem's trees, unless summing over them is over a limit."""
    cells = _cells(problem, resources)
    cells.require(narrow(problem.hypotheses, TreeSet).depth, resources)
    return cells


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """Choose the depth if none was given."""
    space = narrow(problem.model.space, Trees)
    if space.max_depth is not None:
        return problem
    depth = _cells(problem, resources).deepest(min(space.work, resources.budget), resources.memory / 2)
    model = replace(problem.model, space=replace(space, max_depth=depth))
    return replace(problem, model=model, hypotheses=narrow(problem.hypotheses, TreeSet).with_depth(depth))
