"""One HTML page for a result, which needs nothing else to open. Every number in it is computed here."""

import base64
import html
import io
import json
import math
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from epicurus.command.printing import number, prediction_table, rival_table
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.unions.posterior import UnionPosterior
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.priors import Jumps, RandomWalk
from epicurus.models.families.subsets import BetaBinomial
from epicurus.models.families.trees import Cart
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform

PRIORS = (
    Uniform(),
    Complexity(1.0),
    Complexity(3.0),
    DescriptionLength(),
    Cart(),
    BetaBinomial(),
    Jumps(),
    RandomWalk(),
)
STRENGTHS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
MOST_STEPS, MOST_BARS, MOST_ROWS = 12, 12, 500


def _text(value: Any) -> str:
    return html.escape(str(value))


def _table(head: Sequence[Any], rows: Iterable[Sequence[Any]], words: Iterable[int]) -> str:
    """The columns in `words` hold text, and the others numbers."""

    def line(cells: Sequence[Any], tag: str) -> str:
        opening = (f'<{tag} class="{"words" if j in words else "number"}">' for j in range(len(cells)))
        return "<tr>" + "".join(f"{start}{_text(cell)}</{tag}>" for start, cell in zip(opening, cells)) + "</tr>"

    return f'<div class="scrolls"><table>{line(head, "th")}{"".join(line(row, "td") for row in rows)}</table></div>'


def _figure(posterior: Any) -> str:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure, image = posterior.plot().figure, io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight")
    pyplot.close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<div class="scrolls"><img alt="A picture of the posterior" src="{source}"></div>'


def _priors(posterior: Any) -> str:
    """The same space and likelihood under each usual prior that fits."""
    model, solved = posterior.model, {f"{posterior.model.prior} (the one used)": posterior}
    others = [prior for prior in PRIORS if prior.needs <= model.space.supplies and prior != model.prior]
    try:
        solved |= zip(map(str, others), posterior.with_priors(others))
        weights = UnionPosterior._of(solved).weights
    except EpicurusError as error:
        return f"<p>The priors were not compared: {_text(error)}</p>"
    rows = (
        [name, f"{each.log_evidence.item():.2f}", f"{weights[name]:.3g}", each.map().brief]
        for name, each in solved.items()
    )
    return _table(["prior", "log evidence", "probability", "MAP"], rows, [0, 3])


def slider_values(posterior: Any) -> dict[str, Any]:
    """The probabilities of a few hypotheses, by the examples seen and the strength of a complexity prior."""
    seen = np.unique(
        np.round(
            [0, *np.geomspace(1, max(posterior.rows, 1), MOST_STEPS)]
            if posterior.rows > MOST_STEPS
            else range(posterior.rows + 1)
        )
    )
    best, prior = posterior.map(), posterior.model.prior
    own = float(getattr(prior, "nats", 0))
    if isinstance(prior, DescriptionLength):  # Its charge for the MAP's last unit of size, near enough.
        own = round(math.log(2) * best.problem.hypotheses.bits(best.codes).item() / max(best.size, 1), 1)
    strengths = sorted({*STRENGTHS, own})
    priors = [Complexity(nats) for nats in strengths]
    rivals = [h for each in posterior.with_priors([priors[0], priors[-1]]) for h in each.top(3)]
    shown = list(dict.fromkeys([*posterior.top(8), *rivals, *posterior.after(posterior.rows // 2).top(MOST_BARS)]))[
        :MOST_BARS
    ]
    chances = [
        [[each.score(h).probability for h in shown] for each in posterior.after(int(rows)).with_priors(priors)]
        for rows in seen
    ]
    return {
        "seen": seen.astype(int).tolist(),
        "strengths": strengths,
        "start": strengths.index(own),
        "names": [h.brief for h in shown],
        "chances": chances,
    }


def report(result: dict[str, Any], posterior: Any) -> str:
    best, marginals, sliders = result["map"], result["marginals"], isinstance(posterior, ConceptPosterior)
    sections = {
        "The most probable hypothesis": f"<p>{_text(result['heading'])}</p><pre>{_text(best['text'])}</pre>"
        f"<p>{_text(best['score'])}</p>"
        + ("" if sliders else _figure(posterior) if marginals["values"] or "curve" in result else ""),
        "Its rivals": _table(*rival_table(result["top"]), [3]),
        "Details": f"<pre>{_text(chr(10).join(result['details']))}</pre>" if result["details"] else "",
    }
    if marginals["values"]:
        values = sorted(marginals["values"].items(), key=lambda item: -sum(item[1].values()))[:MOST_ROWS]
        rows = ([name, *(number(value, ".3f") for value in row.values())] for name, row in values)
        sections["Marginals"] = _table([marginals["title"], *values[0][1]], rows, [0])
    if "predictions" in result:
        cut = f"<p>The first {MOST_ROWS} rows; --output writes them all.</p>" * (len(result["predictions"]) > MOST_ROWS)
        sections["Predictions"] = cut + _table(*prediction_table(result["predictions"][:MOST_ROWS]), [1, 2])
    sections["Other priors"] = _priors(posterior)
    return Template((files(__package__) / "report.html").read_text("utf-8")).substitute(
        title=_text(f"{result['family'].capitalize()}" + (f" for {result['target']}" if result["target"] else "")),
        summary=_text(
            f"The exact posterior over {result['hypotheses_text']} hypotheses, given {result['rows']:,} rows. "
            f"Log evidence {number(result['log_evidence'])}."
        ),
        model=_text(result["model"]),
        notes="".join(f"<li>{_text(note)}</li>" for note in result["notes"]),
        sections="".join(f"<h2>{title}</h2>{body}" for title, body in sections.items() if body),
        values=json.dumps(slider_values(posterior) if sliders else None).replace("<", "\\u003c"),
    )
