"""The predictions for the rows of --predict, and what --explain says of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, cast

from epicurus.command.predictions import INTERVAL_LEVEL, Prediction
from epicurus.command.summary.words import percentage
from epicurus.command.tables import Table, prediction_table

from .blocks import Aside, Block, Section

MOST_ROWS = 500


class _Rule(TypedDict):
    rule: str
    weight: float
    says: str


class _Why(TypedDict):
    """The fields of a prediction's explanation that the page shows."""

    headline: str
    main_effects: Sequence[tuple[str, str]]
    rules: Sequence[_Rule]


def predictions_section(predictions: Sequence[Prediction] | None) -> Section:
    """It is empty if there are no new rows."""
    heading = "Predictions for the new rows"
    if not predictions:
        return Section(heading, [])
    table = prediction_table(predictions[:MOST_ROWS])
    blocks: list[Block] = [Aside(_key(table)), replace(table, words=range(3))]
    if len(predictions) > MOST_ROWS:
        blocks.append(f"These are the first {MOST_ROWS} rows; --output writes them all.")
    explained = [_explanation(each.line, each.explanation) for each in predictions if each.explanation is not None]
    if explained:
        terms = (
            "The base rate, or the mean, is what would be predicted with no column at all. A rule is the chain of "
            "answers that leads to the row's prediction in one tree. Different trees use different rules, so each "
            "has a probability."
        )
        blocks += [*explained, Aside(terms)]
    return Section(heading, blocks)


def _key(table: Table) -> str:
    sentences = [
        'A row is named by its line in the file. "average" is the prediction to use: it weighs every hypothesis.'
    ]
    if "MAP" in table.head:
        sentences.append('"MAP" is that of the most probable one alone.')
    if "its sd" in table.head:
        sentences.append("The sd is the error to expect.")
    if "to" in table.head:
        sentences.append(f"The truth lies in the interval with probability {INTERVAL_LEVEL:.0%}.")
    if "Monte Carlo error" in table.head:
        sentences.append("The Monte Carlo error is how far another random sample of hypotheses might move the average.")
    if any(name.startswith("P(") for name in table.head):
        sentences.append("P(a class) is the probability of that class.")
    return " ".join(sentences)


def _explanation(line: int, fields: Mapping[str, object]) -> Section:
    why = cast(_Why, fields)
    blocks: list[Block] = [" ".join(f"{sentence}." for sentence in why["headline"].splitlines())]
    if why["main_effects"]:
        blocks.append(Table(["what moved it from there", "by about"], [pair[::-1] for pair in why["main_effects"]]))
    if why["rules"]:
        rows = [[percentage(each["weight"]), f"{each['rule']}\nthen: {each['says']}"] for each in why["rules"]]
        rows.append([percentage(max(1 - sum(each["weight"] for each in why["rules"]), 0)), "all other rules"])
        blocks.append(Table(["probability", "rule"], rows, words=[1]))
    return Section(f"Why line {line} gets its prediction", blocks)
