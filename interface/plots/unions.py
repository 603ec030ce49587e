"""The picture of a posterior over a union of models."""

from collections.abc import Hashable

from matplotlib.axes import Axes

from epicurus.inference.posterior import Posterior
from epicurus.inference.unions.posterior import UnionPosterior
from epicurus.models.errors import OverBudget, amount

from .style import bars


def draw_parts(posterior: UnionPosterior, ax: Axes | None) -> Axes:
    """A bar for each part, as long as it is probable, named with its own most probable hypothesis."""
    weights = posterior.weights.sort_values(ascending=False, kind="stable")
    parts = posterior.parts
    names = [_name(name, parts.get(name)) for name in weights.index]
    title = f"The parts of a union of {amount(posterior.size)} hypotheses"
    return bars(ax, names, weights, "posterior probability of the part", title)


def _name(name: Hashable, part: Posterior | None) -> str:
    if part is None:
        return f"{name}\n(refuted by the data)"
    try:
        return f"{name}\nMAP: {part.map().brief}"
    except OverBudget:
        return str(name)
