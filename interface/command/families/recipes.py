"""What the command does for each family: the model that it builds, and what it adds to the result."""

from typing import Any

import pandas as pd

from epicurus.command.options import Options
from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.families.formulas import Formulas
from epicurus.models.families.subsets import Subsets
from epicurus.models.families.trees import Trees
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import Dirichlet, LabelNoise, NoiseFree
from epicurus.models.likelihoods.numeric import Normal
from epicurus.models.specification import Model

from .curves import CURVES
from .networks import NETWORKS
from .recipe import Details, Recipe


def _noise(options: Options) -> Likelihood:
    return NoiseFree() if options.noise == 0 else LabelNoise(options.noise)


def _conjunctions(options: Options, x: pd.DataFrame, y: pd.Series) -> Model:
    return Model(Conjunctions(), options.chosen_prior(), _noise(options), positive=options.positive_among(y))


def _version_space(posterior: Any, options: Options) -> Details:
    size, found, emptied = posterior.version_space_size(), posterior.find_s(), posterior.emptied()
    fields = {
        "version_space_size": size,
        "version_space_emptied_at_row": emptied and emptied.row,
        "find_s": found.definition,
        "find_s_consistent": found.consistent,
        "find_s_negatives_covered": len(found.covers),
        "general_boundary": [],
    }
    if emptied:
        return fields, [emptied.reason[0].upper() + emptied.reason[1:], f"Find-S: {found}"]
    lines = [
        f"Version space: {amount(size)} conjunction{'s fit' if size > 1 else ' fits'} every row",
        f"Find-S: {found}",
    ]
    try:
        general = posterior.boundaries()[1]
    except OverBudget as error:
        return {**fields, "general_boundary": None}, [*lines, f"Most general: not listed, as {error}"]
    shown = " | ".join(map(str, general[:5])) + (f" | and {len(general) - 5:,} more" if len(general) > 5 else "")
    return {**fields, "general_boundary": [h.definition for h in general]}, [*lines, f"Most general: {shown}"]


def _trees(options: Options, x: pd.DataFrame, y: pd.Series) -> Model:
    likelihood = (
        Normal() if options.regression else Dirichlet() if options.regression is False or options.positive else None
    )
    space = Trees(options.depth, options.thresholds)
    return Model(space, options.chosen_prior(), likelihood, positive=options.positive_among(y))


def _depth(posterior: Any, options: Options) -> Details:
    chosen = f"Depth {posterior.depth} is the deepest that fits the work budget or adds any tree; --depth sets it"
    numeric = "The target is read as a number; --no-regression reads it as classes"
    lines = [chosen] * (options.depth is None) + [numeric] * (posterior.classes is None and options.regression is None)
    return {"max_depth": posterior.depth}, lines


def _subsets(options: Options, x: pd.DataFrame, y: pd.Series) -> Model:
    return Model(Subsets(tuple(map(options.table.column, options.force))), options.chosen_prior())


def _coefficients(posterior: Any, options: Options) -> Details:
    table = posterior.coefficients()
    text = table.reset_index().to_string(index=False, float_format="{:.4g}".format)
    fields = {"coefficients": table.to_dict("index"), "log_bayes_factor": posterior.log_bayes_factor}
    return fields, [
        f"Log Bayes factor against the intercept alone: {posterior.log_bayes_factor:.4f}",
        "Averaged coefficients:",
        text,
    ]


def _formulas(options: Options, x: pd.DataFrame, y: pd.Series) -> Model:
    return Model(
        Formulas(options.max_size), options.chosen_prior(), _noise(options), positive=options.positive_among(y)
    )


def _functions(posterior: Any, options: Options) -> Details:
    functions = [
        {"text": str(h), "probability": chance} for h, chance in posterior.functions(3).itertuples(index=False)
    ]
    lines = [f"{each['probability']:.4f}  {each['text']}" for each in functions]
    return {"functions": functions}, ["The most probable functions, each summed over all its formulas:", *lines]


RECIPES = {
    **CURVES,
    **NETWORKS,
    "subsets": Recipe(_subsets, ("prior", "penalty", "force"), "MAP regression for {target}:", _coefficients),
    "formulas": Recipe(
        _formulas,
        ("noise", "positive", "prior", "penalty", "max_size"),
        "MAP formula for {target} = {positive}:",
        _functions,
    ),
    "trees": Recipe(
        _trees,
        ("positive", "prior", "penalty", "depth", "thresholds", "regression", "explain"),
        "MAP tree for {target}:",
        _depth,
    ),
    "conjunctions": Recipe(
        _conjunctions,
        ("noise", "positive", "prior", "penalty"),
        "MAP rule for {target} = {positive}:",
        _version_space,
    ),
}
