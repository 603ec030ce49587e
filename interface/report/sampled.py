"""The report of a result that was sampled."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from torch.distributions import Categorical, Distribution

from epicurus.command.families.sampled import Drawn, SampledRecipe
from epicurus.command.inputs import Examples
from epicurus.command.results import Sampled
from epicurus.command.summary.answer import importance_in, main_columns, sampled_finding, task
from epicurus.command.tables import frame_table
from epicurus.inference.families.forests.draws import ForestDraws, stray_note
from epicurus.inference.families.networks.draws import NetworkDraws
from epicurus.models.errors import EpicurusError

from . import effects, skill
from .blocks import Aside, Section
from .networks import links_section
from .new_rows import predictions_section
from .page import DIRECTIONS_IN_THE_LEAD, details_section, title
from .questions import questions_section
from .rendering import render

MOST_CHECKS = 12


def report(result: Sampled, recipe: SampledRecipe[Drawn]) -> str:
    """The page for `learn --sample`."""
    draws = result.draws
    examples = result.examples
    how_well = _how_well(result, recipe)
    what_matters = _what_matters(result)
    lead = [
        task(examples, draws.classes, result.rows, result.family),
        how_well.headline,
        " ".join([*sampled_finding(result), *what_matters.directions[:DIRECTIONS_IN_THE_LEAD]]),
        "All of this is approximate: it rests on a random sample of the hypotheses, and not on all of them.",
    ]
    sections = [
        questions_section(result.details),
        how_well.section,
        what_matters.section,
        *recipe.sections(result),
        predictions_section(result.predictions),
        _checks(result),
        details_section(result.notes, [*result.details.lines, result.model]),
    ]
    return render(title(examples.target), list(filter(None, lead)), sections)


def _how_well(result: Sampled, recipe: SampledRecipe[Drawn]) -> skill.Skill:
    examples = result.examples
    classes = result.draws.classes
    if examples.y is None:
        return skill.Skill("", Section(skill.HEADING, []))

    def predict(kept: np.ndarray, held: np.ndarray) -> Distribution:
        draws = recipe.solve(kept)
        prediction = draws.predict(examples.x.iloc[held])
        if classes is None or not isinstance(prediction, Categorical):
            return prediction
        # A rare class may be absent from the rows that were kept.
        chances = prediction.probs.new_zeros(len(held), len(classes))
        chances[:, [classes.index(label) for label in draws.classes or ()]] = prediction.probs
        return Categorical(chances)

    try:
        held = skill.cross_validated(len(examples.x), predict)
        if isinstance(result.draws, ForestDraws) and len(strays := result.draws.strays()):
            return _skill_without(strays, held, examples)
        return skill.skill(held, examples, classes)
    except EpicurusError as error:
        return skill.Skill("", Section(skill.HEADING, [f"It was not tested, as {recipe.wording.of_error(error)}."]))


def _skill_without(strays: pd.Series, held: skill.HeldOutRows, examples: Examples) -> skill.Skill:
    """The error on a stray label would hide that on all the others."""
    is_kept = ~examples.x.index.isin(strays.index)
    x, y, counts = (None if each is None else each[is_kept] for each in (examples.x, examples.y, examples.counts))
    others = replace(examples, x=x, y=y, counts=counts)
    headline, section = skill.skill(held._replace(predictions=held.predictions[is_kept]), others, None)
    return skill.Skill(f"{stray_note(strays)}. {headline}", section)


def _what_matters(result: Sampled) -> effects.Matters:
    draws = result.draws
    if isinstance(draws, NetworkDraws):
        return effects.Matters([], links_section(draws.marginals()))
    main = list(main_columns(result).index)
    measured_as = result.family if draws.classes is None else ""  # No sampler of classes has a measure of its own.
    return effects.matters(draws, result.examples, importance_in(result), main, measured_as)


def _quantity(name: str) -> str:
    """A watched quantity's name, with any row counted from 1 as people do."""
    return re.sub(r"^prediction\[(\d+)\]$", lambda row: f"the prediction for row {int(row[1]) + 1}", name)


def _checks(result: Sampled) -> Section:
    draws = result.draws
    table = result.checks.head(MOST_CHECKS)[["mean", "standard_error", "ess_bulk", "r_hat"]].reset_index()
    table.columns = ["quantity", "mean", "standard error", "effective size", "r_hat"]
    table["quantity"] = table["quantity"].map(_quantity)
    return Section(
        "How far the sample can be trusted",
        [
            f"There are too many hypotheses to sum, so {len(draws):,} were drawn {draws.method}. {result.verdict}.",
            frame_table(table),
            Aside(
                "A chain wanders among the hypotheses, and visits each as often as it is probable. A sweep is one pass "
                "that redraws every part. The effective size is how many independent draws these are worth. r_hat "
                "compares the chains: near 1 they agree, and well above 1.01 the answer may change with the --seed."
            ),
        ],
    )
