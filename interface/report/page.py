"""One HTML page for a result, which needs nothing else to open."""

import base64
import io
import json
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files
from string import Template

from matplotlib import pyplot
from scipy.special import softmax

from epicurus.command.predictions import Prediction
from epicurus.command.results import Learned
from epicurus.command.tables import Table, estimate, fixed, marginal_table, prediction_table, rival_table
from epicurus.command.wording import Wording
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.families.curves import CurvePosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.families.curves.priors import Jumps, RandomWalk
from epicurus.models.families.subsets.space import BetaBinomial
from epicurus.models.families.trees import Cart
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform

from .sliders import sliders

MAP_WIDTH = 200
"""The characters shown of each prior's MAP. Under a flat prior, a deep tree would fill the page."""
USUAL_PRIORS = (
    Uniform(),
    Complexity(1.0),
    Complexity(3.0),
    DescriptionLength(),
    Cart(),
    BetaBinomial(),
    Jumps(),
    RandomWalk(),
)
MOST_ROWS = 500


def report(result: Learned, wording: Wording) -> str:
    """The page for a result of `learn`."""
    posterior = result.posterior
    title = result.family.capitalize()
    if result.examples.target is not None:
        title += f" for {result.examples.target}"
    summary = (
        f"The exact posterior over {amount(posterior.size)} hypotheses, given {posterior.rows:,} rows. "
        f"Log evidence {fixed(result.log_evidence)}."
    )
    values = sliders(posterior) if isinstance(posterior, ConceptPosterior) else None
    template = Template((files(__package__) / "report.html").read_text("utf-8"))
    return template.substitute(
        title=escape(title),
        summary=escape(summary),
        model=escape(repr(posterior.model)),
        notes="".join(f"<li>{escape(note)}</li>" for note in result.notes),
        sections="".join(f"<h2>{heading}</h2>{body}" for heading, body in _sections(result, wording).items()),
        values=json.dumps(values).replace("<", "\\u003c"),  # A user's "</script>" must not end the script.
    )


def _sections(result: Learned, wording: Wording) -> dict[str, str]:
    """The HTML under each heading."""
    sections = {"The most probable hypothesis": _best(result), "Its rivals": _table(rival_table(result.top))}
    if result.details.lines:
        sections["Details"] = _preformatted("\n".join(result.details.lines))
    if len(result.marginals):
        sections["Marginals"] = _table(marginal_table(result.marginals, MOST_ROWS))
    if result.predictions is not None:
        sections["Predictions"] = _predictions(result.predictions)
    sections["Other priors"] = _priors(result.posterior, wording)
    return sections


def _best(result: Learned) -> str:
    best = result.top[0]
    text = _paragraph(result.heading) + _preformatted(str(best.hypothesis)) + _paragraph(str(best.score))
    if isinstance(result.posterior, ConceptPosterior):  # The sliders are its picture.
        return text
    # A picture needs the sum over H, and any family but curves has no marginals if that is over the budget.
    is_summed = len(result.marginals) > 0 or isinstance(result.posterior, CurvePosterior)
    return text + _figure(result.posterior) if is_summed else text


def _figure(posterior: Posterior) -> str:
    pyplot.switch_backend("agg")
    figure = posterior.plot().figure
    image = io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight")
    pyplot.close(figure)
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<div class="scrolls"><img alt="A picture of the posterior" src="{source}"></div>'


def _predictions(predictions: Sequence[Prediction]) -> str:
    table = _table(replace(prediction_table(predictions[:MOST_ROWS]), words=[1, 2]))
    if len(predictions) > MOST_ROWS:
        return _paragraph(f"The first {MOST_ROWS} rows; --output writes them all.") + table
    return table


def _priors(posterior: Posterior, wording: Wording) -> str:
    """The same space and likelihood under each usual prior that fits, all being equally probable beforehand."""
    model = posterior.model
    others = [prior for prior in USUAL_PRIORS if prior.needs <= model.space.supplies and prior != model.prior]
    solved = {f"{model.prior} (the one used)": posterior}
    try:
        solved |= zip(map(str, others), posterior.with_priors(others))
        log_evidences = [each.log_evidence.item() for each in solved.values()]
    except EpicurusError as error:
        return _paragraph(f"The priors were not compared: {wording.of_error(error)}")
    rows = [
        [name, fixed(log_evidence, 2), estimate(probability, 3), textwrap.shorten(each.map().brief, MAP_WIDTH)]
        for (name, each), log_evidence, probability in zip(solved.items(), log_evidences, softmax(log_evidences))
    ]
    return _table(Table(["prior", "log evidence", "probability", "MAP"], rows, words=[0, 3]))


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _table(table: Table) -> str:
    kinds = ["words" if j in table.words else "number" for j in range(len(table.head))]

    def line(cells: Sequence[str], tag: str) -> str:
        tagged = (f'<{tag} class="{kind}">{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells))
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(line(row, "td") for row in table.rows)
    return f'<div class="scrolls"><table>{line(table.head, "th")}{body}</table></div>'
