"""How results show themselves. Inference is handed this, so that it need know nothing of pictures or of HTML."""

from __future__ import annotations

import html
from contextlib import suppress
from typing import TYPE_CHECKING

import pandas as pd

from .inference.posterior import Posterior
from .models.data.printing import show_number
from .models.errors import OverBudget
from .models.runtime import computing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HYPOTHESES_SHOWN = 5


class Display:
    """Pictures in matplotlib, and tables for notebooks."""

    def plot(self, subject: object, ax: Axes | None) -> Axes:
        """The picture of a posterior, a comparison or a penalty path."""
        from .plots.pictures import draw  # matplotlib takes a while to import.

        with computing():
            return draw(subject, ax)

    def html(self, posterior: Posterior) -> str:
        """A posterior's summary and its best hypotheses."""
        summary = "<br>".join(map(html.escape, posterior.summary()))
        # These classes stop a notebook from reading a user's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{_best(posterior)}</div>'


def _best(posterior: Posterior) -> str:
    """The best few hypotheses, or the MAP alone if those are refused, or else the reason."""
    with suppress(OverBudget):
        return _table(posterior.table(HYPOTHESES_SHOWN))
    try:
        return _table(posterior.table(1))
    except OverBudget as error:
        return f"<p>no MAP: {html.escape(str(error))}</p>"


def _table(best: pd.DataFrame) -> str:
    names = ("", "probability", "log likelihood", "log prior", "log joint")
    rows = ["".join(f"<th>{name}</th>" for name in names)]
    for text, probability, *logs in best.itertuples(index=False):
        numbers = [show_number(probability), *(f"{value:.4f}" for value in logs)]
        hypothesis = f'<td style="text-align:left"><pre>{html.escape(text)}</pre></td>'
        rows.append(hypothesis + "".join(f"<td>{number}</td>" for number in numbers))
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
