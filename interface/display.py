"""How results show themselves. Inference is handed this, so that it need know nothing of pictures or of HTML."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

from .inference.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HYPOTHESES_SHOWN = 5


class Display:
    """Pictures in matplotlib, and tables for notebooks."""

    def plot(self, subject: object, ax: Axes | None) -> Axes:
        """The picture of a posterior, a comparison or a penalty path."""
        from .plots.pictures import draw  # matplotlib takes a while to import.

        return draw(subject, ax)

    def html(self, posterior: Posterior) -> str:
        """A posterior's summary and its best hypotheses."""
        names = ("", "probability", "log likelihood", "log prior", "log joint")
        rows = ["".join(f"<th>{name}</th>" for name in names)]
        for text, probability, *logs in posterior.table(HYPOTHESES_SHOWN).itertuples(index=False):
            cells = [f'<td style="text-align:left"><pre>{html.escape(text)}</pre></td>', f"<td>{probability:.4g}</td>"]
            rows.append("".join([*cells, *(f"<td>{value:.4f}</td>" for value in logs)]))
        summary = "<br>".join(map(html.escape, posterior.summary()))
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        # These classes stop a notebook from reading a user's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p><table>{table}</table></div>'
