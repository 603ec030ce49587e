"""The sentences that a result opens with. They come from what has been computed already."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from epicurus.command.inputs import Examples
from epicurus.command.results import Learned, Sampled
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.families.formulas import FormulaPosterior
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.networks.draws import NetworkDraws
from epicurus.models.data.printing import show_value
from epicurus.models.families.curves.levels import Monotone

from .links import links_of
from .words import counted, directions_in, joined, percentage, told_apart

LEAST_IMPORTANT = 0.01
"""The share of the target's variation under which a column is not said to matter."""
LEAST_OF_THE_LARGEST = 0.05
"""Nor is one with less than this share of the largest importance."""
PROBABLE = 0.5 - 1e-9
MOST_PLACES_NAMED = 3


class Noun(NamedTuple):
    """What a family's hypothesis is called, and what it is."""

    name: str
    meaning: str


NOUNS = {
    "trees": Noun("tree", "a chain of yes-or-no questions that ends in a prediction"),
    "conjunctions": Noun("rule", "a list of conditions that must all hold"),
    "formulas": Noun("formula", 'conditions joined by "and", "or" and "not"'),
    "networks": Noun("graph", "a set of arrows between the columns, which say what depends directly on what"),
    "monotone": Noun("curve", "a line that only rises or only falls"),
    "smooth": Noun("curve", "a line of any shape, in which small steps are likelier than large ones"),
    "segments": Noun("segmentation", "a way to cut the rows at breaks, where the target changes abruptly"),
    "subsets": Noun("regression", "a weighted sum of some of the columns"),
    "forests": Noun("forest", "a sum of many small decision trees"),
}
"""By the name of the family."""


def task(examples: Examples, classes: Sequence[Hashable] | None, rows: int, family: str) -> str:
    """What was predicted, from what, and how."""
    names = examples.x.columns
    method = f"It averages over many {NOUNS[family].name}s, each weighted by how probable it is"
    method += f" given the {counted(rows, 'row')}."
    if examples.y is None:
        return f"This finds which columns depend directly on one another. {method}"
    target = str(examples.target)
    if isinstance(examples.y, pd.DataFrame):
        target += f" as a share of {examples.y.columns[1]}"
    elif classes is not None:
        target += f" ({joined(classes, 'or')})"
    inputs = joined(names) if 0 < len(names) <= 2 else counted(len(names), "other column")
    return f"This predicts {target} from {inputs}. {method}"


def _is_of_concepts(result: Learned | Sampled) -> bool:
    return isinstance(result, Learned) and isinstance(result.posterior, ConceptPosterior)


def importance_in(result: Learned | Sampled) -> pd.Series:
    """By column, the most important first. It is empty if the family has no such measure, or it is over the budget."""
    marginals = result.marginals
    if "importance" in marginals:
        importance = marginals["importance"]
    elif _is_of_concepts(result) and len(marginals):
        importance = marginals.iloc[:, 0]
    else:
        return pd.Series(dtype=float)
    return importance.round(9).sort_values(ascending=False, kind="stable")


def main_columns(result: Learned | Sampled) -> pd.Series:
    """The part of `importance_in` that is worth a mention."""
    importance = importance_in(result)
    least = PROBABLE if _is_of_concepts(result) else max(LEAST_IMPORTANT, LEAST_OF_THE_LARGEST * importance.max())
    return importance[importance >= least]


def finding(result: Learned) -> list[str]:
    """What matters, in a sentence, or in none where the sum over H is over the budget."""
    posterior = result.posterior
    if isinstance(posterior, CurvePosterior):
        return [_of_curve(posterior, result.examples)]
    if result.marginals.empty:
        return []
    if isinstance(posterior, SegmentPosterior):
        return [_of_breaks(result)]
    if isinstance(posterior, NetworkPosterior):
        return [of_links(posterior.marginals())]
    if _is_of_concepts(result) and len(main_columns(result)):
        return [f"The {NOUNS[result.family].name} probably depends on {joined(main_columns(result).index)}."]
    return [of_columns(main_columns(result))] if len(importance_in(result)) else []


def sampled_finding(result: Sampled) -> list[str]:
    """The same for draws."""
    if isinstance(result.draws, NetworkDraws):
        return [of_links(pd.DataFrame(result.draws.marginals()))]
    return [of_columns(main_columns(result))]


def of_columns(importance: pd.Series) -> str:
    """The main columns, in the order given."""
    if importance.empty:
        return "No column stands out."
    subject = "The column that matters is" if len(importance) == 1 else "The columns that matter most are"
    return f"{subject} {joined(importance.index)}."


def of_links(edges: pd.DataFrame) -> str:
    """The links that are more probable than not, given the probability of each edge."""
    links = links_of(edges, PROBABLE)
    if not links:
        return "No two columns are probably linked."
    pairs = (
        f"from {each.start} to {each.end}" if each.is_directed else f"between {each.start} and {each.end}"
        for each in links
    )
    verb = "is" if len(links) == 1 else "are"
    directed = sum(link.is_directed for link in links)
    if len(links) == 1:
        known = "Its direction is clear" if directed else "Its direction is open"
    else:
        known = f"The direction is clear for {'all' if directed == len(links) else directed or 'none'} of them"
    return (
        f"{counted(len(links), 'link')} {verb} more probable than not: {joined(pairs, most=MOST_PLACES_NAMED)}. "
        f"{known}."
    )


def _of_breaks(result: Learned) -> str:
    places = result.marginals.iloc[:, 0]
    any_break = result.details.fields["any_break"]
    assert isinstance(any_break, float)
    opening = f"The probability that {result.examples.target} changes abruptly somewhere is {percentage(any_break)}."
    if any_break < PROBABLE:
        return opening
    likeliest = places[places >= min(PROBABLE, places.max())].sort_values(ascending=False, kind="stable")
    named = (f"{show_value(place)} ({percentage(probability)})" for place, probability in likeliest.items())
    subject = "The likeliest place is" if len(likeliest) == 1 else "The likeliest places are"
    return f"{opening} {subject} {places.index.name} {joined(named, most=MOST_PLACES_NAMED)}."


def _of_curve(posterior: CurvePosterior, examples: Examples) -> str:
    x = examples.x
    subject = subject_of(examples, posterior.classes[-1] if posterior.classes else None)
    directions = posterior.settings().get("direction")
    if x.shape[1] > 1:
        if directions is None:
            return f"The picture of {examples.target} shows how it moves with {joined(x.columns)}."
        ways = directions_in(directions.idxmax(), x.columns)
        return f"{subject} is {ways}, with probability {percentage(directions.max())}."

    places = x.drop_duplicates().sort_values(x.columns[0])
    bands = posterior.bands(places)
    means = bands["mean"].to_numpy()
    as_share = is_share(examples, posterior.classes)
    names = told_apart(places.iloc[:, 0])

    def point(position: int) -> str:
        width = bands["upper"].iloc[position] - bands["lower"].iloc[position]
        height = percentage(means[position]) if as_share else examples.units.show(means[position], width, 3)
        return f"{height} (where {x.columns[0]} is {names[position]})"

    lowest, highest = int(np.argmin(means)), int(np.argmax(means))
    if not isinstance(posterior.model.space, Monotone):
        return f"{subject} runs from a low of {point(lowest)} to a high of {point(highest)}."
    verb = "rises" if lowest <= highest else "falls"
    certainty = "" if directions is None else f" The probability that it {verb} is {percentage(directions.max())}."
    return f"{subject} {verb} from {point(0)} to {point(-1)}.{certainty}"


def is_share(examples: Examples, classes: Sequence[Hashable] | None) -> bool:
    """Whether a curve's height is a probability: of a class, or of success in one trial."""
    return classes is not None or isinstance(examples.y, pd.DataFrame)


def subject_of(examples: Examples, label: object) -> str:
    """What a sentence about the predictions starts with. `label` is the class in question, or None for a number."""
    if label is not None:
        return f"The chance that {examples.target} is {show_value(label)}"
    return f"The {'share' if isinstance(examples.y, pd.DataFrame) else 'average'} of {examples.target}"


def what_a_map_is(result: Learned) -> str:
    """The term, spelt out."""
    return f"The MAP (maximum a posteriori) is the single most probable {NOUNS[result.family].name}."


def probability_of_best(result: Learned) -> list[str]:
    """The MAP's probability in a sentence or two: with any settings summed over, and why it is small, if it is."""
    noun = NOUNS[result.family].name
    probability = result.top[0].score.probability
    opening = "Its probability is"
    if isinstance(result.posterior, SegmentPosterior):
        probability = result.rivals.rows[0].probability
        opening = "Summed over the settings, the probability of just these breaks is"
    if isinstance(result.posterior, NetworkPosterior) and result.rivals.rows[0].remark != "1":
        own = result.rivals.rows[0]
        probability = own.probability
        opening = "With the graphs that such data cannot tell from it, its probability is"
        opening += " at least" if own.is_lower_bound else ""
    stated = f"{opening} {percentage(probability)}."
    if not probability < PROBABLE:
        return [stated]
    if isinstance(result.posterior, SegmentPosterior):
        return [stated, "That is small because the data leaves open how many breaks there are, or just where."]
    if isinstance(result.posterior, FormulaPosterior) and result.rivals.rows[0].probability >= PROBABLE:
        likeliest = result.rivals.rows[0]
        together = f'those that come to "{likeliest.difference}" have {percentage(likeliest.probability)} together'
        return [stated, f"That is small because many formulas say the same thing in other words: {together}."]
    if result.ties is not None and result.ties * result.top[0].score.probability >= PROBABLE:
        return [
            stated,
            f"That is small because the data cannot choose among the {counted(result.ties, noun)} that tie.",
        ]
    reason = f"{counted(result.posterior.size, noun)} share the total, and many of them differ only in details"
    return [stated, f"That is small because {reason}. It is no sign that the model predicts badly."]
