"""The picture that suits any posterior."""

from matplotlib.axes import Axes

from epicurus.command.summary.words import counted, percentage
from epicurus.inference.posterior import Posterior
from epicurus.models.errors import OverBudget
from epicurus.models.problem import Hypothesis

from .style import bars

MOST_BARS = 10
DRAWS = 100


def most_probable(posterior: Posterior, k: int, noun: str) -> tuple[list[Hypothesis], str]:
    """The k most probable hypotheses, and in words what they are the most probable of.

    Where `top` is refused, as it may be under a `Mixture`, they are the best of some draws.
    """
    try:
        return posterior.top(k), counted(posterior.size, noun, noun)
    except OverBudget:
        distinct = dict.fromkeys(posterior.sample(DRAWS, seed=0))
        ranked = sorted(distinct, key=lambda hypothesis: posterior.score(hypothesis).log_joint, reverse=True)
        return ranked[:k], f"{DRAWS} {noun} drawn at random"


def draw_most_probable(posterior: Posterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable hypotheses."""
    best, among = most_probable(posterior, MOST_BARS, "hypotheses")
    names = [hypothesis.brief for hypothesis in best]
    chances = [posterior.score(hypothesis).probability for hypothesis in best]
    title = f"The {len(best)} most probable of {among}\nhold {percentage(min(sum(chances), 1))} of the probability"
    return bars(ax, names, chances, "posterior probability", title)
