"""A matplotlib figure as a picture for the page."""

import base64
import io
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .blocks import Picture

NARROW_WIDTH = 3.7
"""In inches. A phone shows so much without shrinking the type."""
AS_TEXT = {"svg.fonttype": "none", "svg.hashsalt": "epicurus"}
"""The browser then draws the letters, with fonts for every script. The salt makes each run's page the same."""


def picture(draw: Callable[[], Axes], alt: str) -> Picture:
    """The figure that `draw` makes, laid out for both widths. `alt` should state what a reader would see in it."""
    pyplot.switch_backend("agg")
    with matplotlib.rc_context(AS_TEXT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw().figure
        figure.suptitle("")  # The page states the finding in its own text.
        try:
            wide = _data_url(figure)
            figure.set_figwidth(min(NARROW_WIDTH, figure.get_figwidth()))
            return Picture(wide, _data_url(figure), alt)
        finally:
            pyplot.close(figure)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
