"""Which picture each kind of result has."""

from functools import singledispatch

from matplotlib.axes import Axes

from .analysis import draw_comparison, draw_path
from .curves import draw_levels, draw_segments
from .forests import draw_effects
from .formulas import draw_functions
from .history import draw_history
from .hypotheses import draw_most_probable
from .networks import draw_edges
from .subsets import draw_inclusion
from .trees import draw_best_tree
from .unions import draw_parts
from .weight_grid import draw_weights


@singledispatch
def draw(subject: object, ax: Axes | None) -> Axes:
    """The picture of a posterior, a comparison or a penalty path, on the axes given or on new ones."""
    raise TypeError(f"a {type(subject).__name__} has no picture")


# Each function is chosen by the annotation of its first parameter; the nearest base class wins.
draw.register(draw_most_probable)
draw.register(draw_best_tree)
draw.register(draw_effects)
draw.register(draw_edges)
draw.register(draw_functions)
draw.register(draw_inclusion)
draw.register(draw_levels)
draw.register(draw_segments)
draw.register(draw_weights)
draw.register(draw_parts)
draw.register(draw_comparison)
draw.register(draw_path)
draw.register(draw_history)
