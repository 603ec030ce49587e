"""What summing over curves of levels is charged to the budget. An operation is about a nanosecond."""

from epicurus.inference.resources import Resources, by_draws
from epicurus.models.families.curves.curve_set import CurveSet

from .orders import Frontier

STEPS_AN_OPERATION = 16
"""Along a chain, a step from a state to a level is one lane of a vector instruction."""
OPERATIONS_A_STATE = 30
"""A state takes an exponential and a logarithm."""
OPERATIONS_AN_EDGE = 2
"""On a frontier, where most edges are barred."""
OPERATIONS_A_FIT = 8
"""For the likelihood of one more label at one level."""
NOISES_SOLVED = 20
"""About how many sds the search solves for each direction and strength, at most."""

SOLVED_FOR_A_HEAVY_SETTING = 3
"""About how many settings the search solves for each that turns out to matter."""

BYTES_A_STATE_BY_ORDER = {1: 500, 2: 100}
"""For order 1 the marginals of all the heavy settings, which are as large as the states, outweigh the passes."""
BYTES_A_TABLE_ENTRY = 80


def cost_of_a_pass(curves: CurveSet, order: int, frontier: Frontier | None) -> float:
    """The operations in one sum over the curves of one setting."""
    if frontier is not None:
        return OPERATIONS_AN_EDGE * frontier.edges
    states = curves.grid.points * curves.level_count**order
    return states * curves.level_count / STEPS_AN_OPERATION + OPERATIONS_A_STATE * states


def afford_evidence(curves: CurveSet, order: int, pass_cost: float, resources: Resources) -> None:
    """Refuse to sum over all the settings if that is over the budget."""
    directions, strengths, noises = curves.settings
    points = curves.grid.points
    levels = curves.level_count
    priors = directions * strengths
    passes = priors * (1 + min(noises, NOISES_SOLVED))  # The one more is without labels, to normalise the prior.
    tables = priors * min(len(curves.spacings(0).unique()) ** order, points)
    memory = (
        BYTES_A_STATE_BY_ORDER[order] * points * levels**order + BYTES_A_TABLE_ENTRY * tables * (2 * levels) ** order
    )
    job = f"summing over {points:,} knots and {levels} levels"
    resources.check(job, "use fewer levels or knots", passes * pass_cost, memory)


def afford_labels(curves: CurveSet, labels: int, heavy_settings: int, pass_cost: float, resources: Resources) -> None:
    """Refuse to score so many labels one by one if that is over the budget."""
    each = 2 * pass_cost + OPERATIONS_A_FIT * labels * curves.level_count  # A pass forward, and one backward.
    operations = SOLVED_FOR_A_HEAVY_SETTING * heavy_settings * each
    resources.check(f"scoring {labels:,} labels", by_draws("loo() or .predict(x)"), operations)
