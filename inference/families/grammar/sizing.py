"""The size that `Grammar` takes if it is given none."""

from dataclasses import replace
from functools import partial

from epicurus.inference.algorithms.charts.sizing import listable_size, summable_size
from epicurus.inference.algorithms.charts.words import as_words, distinct
from epicurus.inference.enumeration import OPERATIONS_A_CELL
from epicurus.inference.resources import SHARE_FOR_A_CHOSEN_SIZE, Resources
from epicurus.models.bound import BoundModel
from epicurus.models.counts import priced_rows
from epicurus.models.families.grammar.programs import ProgramSet
from epicurus.models.families.grammar.space import Grammar
from epicurus.models.settings import narrow

from .language import GrammarLanguage

OPERATIONS_A_BIT = 0.5


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """The problem, with the largest size that is affordable if it was given none."""
    if narrow(problem.model.space, Grammar).max_size is not None:
        return problem
    programs = narrow(problem.hypotheses, ProgramSet)
    sizes = programs.sizes_to_choose_from()
    usual = replace(resources, budget=SHARE_FOR_A_CHOSEN_SIZE * resources.budget)
    if listed:
        quickly_listed = [size for size in sizes if size <= programs.max_size]
        return _with_size(problem, listable_size(partial(_with_size, problem), quickly_listed, usual.budget))
    a_row = OPERATIONS_A_BIT if programs.is_boolean else OPERATIONS_A_CELL
    rows = len(distinct(as_words(problem.x))[0]) if programs.is_boolean else priced_rows(problem.rows, problem.counts)
    return _with_size(problem, summable_size(GrammarLanguage(programs), problem.x, sizes, usual, a_row * rows))


def _with_size(problem: BoundModel, size: int) -> BoundModel:
    space = replace(narrow(problem.model.space, Grammar), max_size=size)
    programs = narrow(problem.hypotheses, ProgramSet).up_to(size)
    return replace(problem, model=replace(problem.model, space=space), hypotheses=programs)
