"""How large formulas may be: growing behaviours within the limits, and the size that `Formulas()` takes."""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from epicurus.inference.cache import Key
from epicurus.inference.enumeration import OPERATIONS_A_CELL
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.formulas import Formulas, FormulaSet, count_formulas
from epicurus.models.settings import narrow

from .behaviours import MOST_COUNTED, Behaviours

MOST_TABULATED = 4
"""Up to this many inputs, the points are all their combinations, so that a behaviour is a truth table."""
USUAL_SIZE = 16
"""Enough for any function of four inputs. Parity needs them all."""
USUAL_WORK = 1e9
USUAL_SHARE_OF_MEMORY = 0.25
"""With no `max_size`, the sum may take this much. A prediction does it again with more points, which takes more."""
LONG_STEP = 1e8
"""Operations from which a size is not started unless the size after it looks affordable too."""
SMALLER = "use a smaller max_size"


def behaviours_on(points: np.ndarray, formulas: FormulaSet, resources: Resources) -> Behaviours:
    """The behaviours of all the formulas on some points, which are points × inputs."""
    behaviours = Behaviours.of_literals(points)
    while behaviours.max_size < formulas.max_size:
        behaviours = _grown_within(behaviours, formulas, resources)
    return behaviours


def training_behaviours(problem: BoundModel, resources: Resources) -> Behaviours:
    """The behaviours on the points that the training rows need. Each size is kept for related problems."""
    formulas = narrow(problem.hypotheses, FormulaSet)
    if count_formulas(formulas.inputs, formulas.max_size) >= MOST_COUNTED:
        raise OverBudget(f"{_job(formulas)} is past the 2^108 that can be counted exactly: {SMALLER}")
    behaviours = _training_literals(problem, resources)
    for size in range(2, formulas.max_size + 1):
        behaviours = resources.cache.get(_up_to(size), partial(_grown_within, behaviours, formulas, resources))
    return behaviours


def _up_to(size: int) -> Key[Behaviours]:
    return Key(("behaviours", size))


def _training_literals(problem: BoundModel, resources: Resources) -> Behaviours:
    def make() -> Behaviours:
        inputs = problem.x.shape[1]
        if inputs <= MOST_TABULATED:
            return Behaviours.of_literals(np.array(list(itertools.product([False, True], repeat=inputs))))
        rows, _ = distinct_rows(problem.x.numpy())
        return Behaviours.of_literals(rows)

    return resources.cache.get(_up_to(1), make)


def _job(formulas: FormulaSet) -> str:
    return f"summing over {amount(formulas.count)} formulas"


def _grown_within(behaviours: Behaviours, formulas: FormulaSet, resources: Resources) -> Behaviours:
    """One more size, unless that is over the limits, or is long and the one after it will be."""
    cost = behaviours.next_cost()
    is_last = behaviours.max_size + 1 == formulas.max_size
    ahead = 1.0 if is_last or cost.operations <= LONG_STEP else _growth(behaviours)
    resources.check(_job(formulas), SMALLER, behaviours.work + cost.operations * ahead, cost.memory * ahead)
    return behaviours.grown()


def _growth(behaviours: Behaviours) -> float:
    """By about how much the next size multiplies the behaviours: as the last did, until they run out."""
    last = len(behaviours.levels[-1])
    before = len(behaviours.levels[-2]) if behaviours.max_size > 1 else 1
    most = min(last**2 // before, 2 ** len(behaviours.points))
    return max(most / last, 1.0)


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """The problem, with the largest size that takes a few seconds if it was given none."""
    if narrow(problem.model.space, Formulas).max_size is not None:
        return problem
    size = _listed_size(problem, resources) if listed else _summable_size(problem, resources)
    return _with_size(problem, size)


def _with_size(problem: BoundModel, size: int) -> BoundModel:
    space = replace(narrow(problem.model.space, Formulas), max_size=size)
    formulas = FormulaSet(narrow(problem.hypotheses, FormulaSet).tests, size)
    return replace(problem, model=replace(problem.model, space=space), hypotheses=formulas)


def _listed_size(problem: BoundModel, resources: Resources) -> int:
    """Of the formulas that are quick to list, as many as can be scored on these rows, with each row left out too."""
    for size in range(narrow(problem.hypotheses, FormulaSet).max_size, 1, -1):
        sized = _with_size(problem, size)
        operations_each = math.ceil(sized.operations + 2 * OPERATIONS_A_CELL * sized.rows)
        if sized.hypotheses.count * operations_each <= min(USUAL_WORK, resources.budget):
            return size
    return 1


def _summable_size(problem: BoundModel, resources: Resources) -> int:
    """Each size's cost depends on the behaviours before it, so they are grown here, and kept for the engine."""
    inputs = narrow(problem.hypotheses, FormulaSet).inputs
    behaviours = _training_literals(problem, resources)
    for size in range(2, USUAL_SIZE + 1):
        cost = behaviours.next_cost()
        is_quick = behaviours.work + cost.operations <= min(USUAL_WORK, resources.budget)
        is_small = cost.memory <= USUAL_SHARE_OF_MEMORY * resources.memory
        if not (is_quick and is_small and count_formulas(inputs, size) < MOST_COUNTED):
            break
        behaviours = resources.cache.get(_up_to(size), behaviours.grown)
    return behaviours.max_size
