"""The report of a result: the answer in plain words, and then a list of sections that back it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from matplotlib.axes import Axes

from epicurus.command.families.recipe import Recipe, Solved
from epicurus.command.printing import model_lines
from epicurus.command.results import Learned
from epicurus.command.summary.answer import NOUNS, finding, importance_in, main_columns, task
from epicurus.command.summary.words import percentage
from epicurus.command.tables import Table
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.resources import BUDGET
from epicurus.models.data.printing import show_value
from epicurus.models.errors import OverBudget
from epicurus.plots.style import LABEL_SIZE

from . import effects, skill
from .best import best_section, priors_section
from .blocks import Aside, Bar, Bars, Block, Section, Verbatim
from .figures import picture
from .networks import links_section, skill_on_last_column
from .new_rows import predictions_section
from .questions import questions_section
from .rendering import render
from .sliders import example_by_example

DRAWS = 400
"""For the direction of each main column's effect, and its band."""
DIRECTIONS_IN_THE_LEAD = 2
MOST_BREAKS = 8
KEY_OF_CURVES = "The dashed line is the most probable single curve, of those as flexible as the data calls for."
KEY_OF_SEGMENTS = (
    "The dashed line is the MAP: the single most probable hypothesis. "
    "The bars underneath are the probability of a break just after each place."
)


def report(result: Learned, recipe: Recipe[Solved]) -> str:
    """The page for an exact result of `learn`."""
    posterior, examples = result.posterior, result.examples
    how_well = _how_well(result, recipe)
    what_matters = _what_matters(result, recipe)
    lead = [
        task(examples, posterior.classes, posterior.rows, result.family),
        how_well.headline,
        " ".join([*finding(result), *what_matters.directions[:DIRECTIONS_IN_THE_LEAD]]),
    ]
    sections = [
        questions_section(result.details),
        how_well.section,
        what_matters.section,
        *recipe.sections(result),
        predictions_section(result.predictions),
        best_section(result),
        *_sliders(result),
        priors_section(result, recipe.wording),
        details_section(result.notes, [*result.details.lines, *model_lines(result)]),
    ]
    return render(title(examples.target), list(filter(None, lead)), sections)


def title(target: object) -> str:
    """The page's heading. A network has no target."""
    return "How the columns depend on one another" if target is None else f"What predicts {target}"


def _how_well(result: Learned, recipe: Recipe[Solved]) -> skill.Skill:
    posterior = result.posterior
    try:
        held = skill.left_out(posterior, recipe.options.budget or BUDGET)
        if isinstance(posterior, NetworkPosterior):
            return skill_on_last_column(posterior, held)
    except OverBudget:
        excuse = "It was not tested, as fitting again without some rows is over a limit: raise --budget or --memory."
        return skill.Skill("", Section(skill.HEADING, [excuse]))
    return skill.skill(held, result.examples, posterior.classes)


def _what_matters(result: Learned, recipe: Recipe[Solved]) -> effects.Matters:
    posterior = result.posterior
    importance = importance_in(result)
    try:
        if isinstance(posterior, CurvePosterior | SegmentPosterior):
            return effects.Matters([], _curve_section(result))
        if isinstance(posterior, NetworkPosterior):
            return effects.Matters([], links_section(posterior.marginals()))
        if importance.empty:
            return effects.Matters([], Section(effects.HEADING, []))
        main = list(main_columns(result).index)
        return effects.matters(posterior.draws(DRAWS, seed=0), result.examples, importance, main, result.family)
    except OverBudget as error:
        excuse = f"It was not worked out, as {recipe.wording.of_error(error)}."
        return effects.Matters([], Section(effects.HEADING, [excuse]))


def _curve_section(result: Learned) -> Section:
    examples = result.examples
    inputs = " and ".join(map(str, examples.x.columns))
    blocks: list[Block] = [
        picture(
            lambda: _with_legend_above(result.posterior.plot()),
            " ".join([f"{examples.target} by {inputs}.", *finding(result)]),
        )
    ]
    if examples.x.shape[1] == 1:
        key = "The dots are the data, and the solid line is the average of all the hypotheses, each weighted by its "
        key += "probability. The true curve lies in the band with probability 90%. "
        key += KEY_OF_SEGMENTS if isinstance(result.posterior, SegmentPosterior) else KEY_OF_CURVES
        blocks.append(Aside(key))
    else:
        blocks.append(Aside("Each shade is the average of all the hypotheses, each weighted by its probability."))
    if isinstance(result.posterior, SegmentPosterior) and len(result.marginals):
        likeliest = result.marginals.iloc[:, 0].nlargest(MOST_BREAKS)
        bars = [Bar(f"after {show_value(place)}", share, percentage(share)) for place, share in likeliest.items()]
        blocks.append(Section("The chance of a break at each of the likeliest places", [Bars(bars)]))
    return Section(f"How {examples.target} moves with {inputs}", blocks)


def _with_legend_above(ax: Axes) -> Axes:
    """On a phone there is no room for it among the data."""
    if ax.get_legend() is not None:
        ax.get_legend().remove()
        ax.figure.legend(frameon=False, fontsize=LABEL_SIZE, loc="outside upper center", ncols=2)
    return ax


def _sliders(result: Learned) -> list[Section]:
    if isinstance(result.posterior, ConceptPosterior):
        with suppress(OverBudget):
            return [example_by_example(result.posterior, result.examples, NOUNS[result.family].name)]
    return []


def details_section(notes: Sequence[str], lines: Sequence[str | Table]) -> Section:
    """How the file was read, and the family's own figures as the command prints them."""
    figures: list[Block] = []
    for is_text, group in groupby(lines, lambda part: isinstance(part, str)):
        parts = list(group)
        figures += [Verbatim("\n".join(map(str, parts)).strip("\n"))] if is_text else parts
    return Section(
        "Details",
        [
            Section("How the data was read", [Verbatim("\n".join(notes))]),
            Section("The model, for specialists", figures),
        ],
    )
