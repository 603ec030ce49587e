"""What the command does for each family: the model that it builds, and what it adds to the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .models.conjunctions import Conjunctions
from .models.errors import OverBudget, amount
from .models.likelihoods import Dirichlet, LabelNoise, Likelihood, NoiseFree, Normal
from .models.model import Model
from .models.trees import Trees
from .options import Options

Details = tuple[dict[str, Any], list[str]]
"""Fields for the JSON, and the same in words."""


@dataclass(frozen=True)
class Recipe:
    """`options` are those, of the ones that only some families take, that this one does."""

    model: Callable[[Options, pd.DataFrame, pd.Series], Model]
    options: tuple[str, ...]
    heading: str
    marginals: str
    details: Callable[[Any, Options], Details] = lambda posterior, options: ({}, [])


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
    likelihood = Normal() if options.is_regression(y) else Dirichlet()
    space = Trees(options.depth, options.thresholds)
    return Model(space, options.chosen_prior(), likelihood, positive=options.positive_among(y))


def _depth(posterior: Any, options: Options) -> Details:
    chosen = f"Depth {posterior.depth} is the deepest that fits the work budget or adds any tree; --depth sets it"
    numeric = "The target is read as a number; --no-regression reads it as classes"
    lines = [chosen] * (options.depth is None) + [numeric] * (posterior.classes is None and options.regression is None)
    return {"max_depth": posterior.depth}, lines


RECIPES = {
    "trees": Recipe(
        _trees,
        ("positive", "prior", "penalty", "depth", "thresholds", "regression", "explain"),
        "MAP tree for {target}:",
        "column",
        _depth,
    ),
    "conjunctions": Recipe(
        _conjunctions,
        ("noise", "positive", "prior", "penalty"),
        "MAP rule for {target} = {positive}:",
        "attribute",
        _version_space,
    ),
}
