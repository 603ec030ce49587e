"""The command for regressions on subsets of the columns."""

from collections.abc import Hashable
from contextlib import suppress

import pandas as pd

from epicurus.command.inputs import chosen_prior, positive_label
from epicurus.command.predictions import estimates
from epicurus.command.results import Details
from epicurus.command.tables import Table, frame_table
from epicurus.inference.families.subsets import SubsetDraws, SubsetPosterior
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.printing import show_value
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.families.subsets.logistic import Logistic
from epicurus.models.families.subsets.regression import GPrior
from epicurus.models.families.subsets.space import Subsets
from epicurus.models.specification import Model

from .recipe import Answer, Recipe, Setup
from .sampled import SampledRecipe

MOST_SHOWN = 30
"""Columns whose coefficients are printed."""
MOST_TERMS = 500_000
"""An exact interval has a term for each subset and row."""
FIT_IN_TERMS = 20
"""What fitting one subset costs."""


class _SubsetSetup(Setup[Answer]):
    """What the exact sum and the sampler share."""

    def required(self, x: pd.DataFrame) -> list[Hashable]:
        """Among categories, being missing is one more category."""
        return [name for name, column in x.items() if kind_of(column) != "categories"]

    def model(self) -> Model:
        forced = tuple(self.table.column(name) for name in self.options.force)
        space = Subsets(forced, self.options.max_size)
        positive = positive_label(self.options, self.examples.y)
        prior = chosen_prior(self.options)
        if positive is None:
            return Model(space, prior, GPrior() if self.options.likelihood else None)
        if self.options.likelihood:
            raise EpicurusError("--positive is for two classes, and --likelihood g-prior is for numbers: leave one out")
        return Model(space, prior, Logistic(), positive=positive)

    def coefficients(self, answer: SubsetPosterior | SubsetDraws) -> Details:
        """All of them as a field. Of many columns, only the most probable have lines."""
        table = answer.coefficients()
        chances = answer.marginals()
        is_shown = table.index.isin(chances.nlargest(MOST_SHOWN).index)
        is_shown[0] = True  # The intercept's row.
        shown = _by_term(table[is_shown])
        shown = shown.assign(mean=estimates(shown["mean"], shown["sd"]))
        heading = "Averaged coefficients"
        if len(chances) > MOST_SHOWN:
            heading += f" of the {MOST_SHOWN} most probable columns"
        if answer.classes is not None:
            heading += f", in log odds of {show_value(answer.classes[-1])}"
        elif self.examples.units.time is not None:
            heading += f", in {self.examples.units.name}"
        lines: list[str | Table] = [f"{heading}:", frame_table(shown.reset_index())]
        return Details({"coefficients": _by_term(table).to_dict("index")}, lines)


class SubsetRecipe(_SubsetSetup[SubsetPosterior], Recipe[SubsetPosterior]):
    """Adds the averaged coefficients."""

    posterior_type = SubsetPosterior
    title = "MAP regression for {target}:"

    def marginals(self, posterior: SubsetPosterior) -> pd.DataFrame:
        """With the importance, unless so many columns put its several passes over the budget."""
        table = super().marginals(posterior)
        with suppress(OverBudget):
            table["importance"] = posterior.importance()
        return table

    def has_quick_intervals(self, posterior: SubsetPosterior, rows: int) -> bool:
        return posterior.size * (rows + FIT_IN_TERMS) <= MOST_TERMS

    def details(self, posterior: SubsetPosterior) -> Details:
        coefficients = self.coefficients(posterior)
        factor = posterior.log_bayes_factor
        lines = [f"Log Bayes factor against the intercept alone: {factor:.4f}", *coefficients.lines]
        return Details({**coefficients.fields, "log_bayes_factor": factor}, lines)


class SampledSubsetRecipe(_SubsetSetup[SubsetDraws], SampledRecipe[SubsetDraws]):
    """For many columns, or for a target with two classes."""

    draws_type = SubsetDraws

    def details(self, draws: SubsetDraws) -> Details:
        return self.coefficients(draws)


def _by_term(coefficients: pd.DataFrame) -> pd.DataFrame:
    """The mean and the sd, with each category's row under a name of its own."""
    if "category" not in coefficients:
        return coefficients
    terms = [category or name for name, category in coefficients["category"].items()]
    return coefficients[["mean", "sd"]].set_axis(pd.Index(terms, name="term"))
