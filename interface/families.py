"""What the command does for each family: the model that it builds, and what it adds to the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .models.conjunctions import Conjunctions
from .models.curve_priors import RandomWalk
from .models.curves import Monotone, Smooth
from .models.edges import Edges
from .models.errors import EpicurusError, OverBudget, amount
from .models.formulas import Formulas
from .models.graph_scores import K2, BDeu, BGe
from .models.likelihoods import Dirichlet, LabelNoise, Likelihood, NoiseFree
from .models.model import Model
from .models.networks import Networks
from .models.numeric_likelihoods import Bernoulli, Normal, Poisson
from .models.segments import Segments
from .models.space import Space
from .models.subsets import Subsets
from .models.trees import Trees
from .options import Options

Details = tuple[dict[str, Any], list[str]]
"""Fields for the JSON, and the same in words."""


Data = tuple[pd.DataFrame, Any, tuple[str, ...]]


def _labelled(options: Options) -> Data:
    return options.table.split(options.target, options.ignore, options.keep)


@dataclass(frozen=True)
class Recipe:
    """`options` are those, of the ones that only some families take, that this one does."""

    model: Callable[[Options, pd.DataFrame, Any], Model]
    options: tuple[str, ...]
    heading: str
    details: Callable[[Any, Options], Details] = lambda posterior, options: ({}, [])
    data: Callable[[Options], Data] = _labelled
    marginals: Callable[[Any], pd.DataFrame] = lambda posterior: pd.DataFrame(posterior.marginals())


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


def _whole_table(options: Options) -> Data:
    """Every column is a variable. A target is put last, where `predict` looks by default."""
    last = [options.table.column(name) for name in (options.target, options.interventions) if name is not None]
    table = options.table.without(options.ignore, [*options.keep, *last])
    return table.frame[[*table.frame.columns.drop(last), *last]], None, table.notes


def _networks(options: Options, x: pd.DataFrame, y: None) -> Model:
    def edges(texts: tuple[str, ...]) -> list[tuple[str | None, ...]]:
        pairs = [[name.strip() for name in text.split("->")] for text in texts]
        if any(len(pair) != 2 for pair in pairs):
            raise EpicurusError("an edge is written PARENT->CHILD, in quotation marks; * stands for any variable")
        return [tuple(None if name == "*" else options.table.column(name) for name in pair) for pair in pairs]

    prior = options.chosen_prior()
    if options.require or options.forbid:
        penalty = 0.0 if prior is None else getattr(prior, "nats", 0.0)
        prior = Edges(required=edges(options.require), forbidden=edges(options.forbid), penalty=penalty)
    if options.ess is not None and options.score not in (None, "bdeu"):
        raise EpicurusError("--ess belongs to --score bdeu")
    likelihood = (
        {"bdeu": BDeu(), "k2": K2(), "bge": BGe()}.get(str(options.score)) if options.ess is None else BDeu(options.ess)
    )
    column = None if options.interventions is None else options.table.column(options.interventions)
    return Model(Networks(options.max_parents, column), prior, likelihood)


def _equivalence(posterior: Any, options: Options) -> Details:
    found = posterior.equivalence_class()
    return {"equivalence_class": vars(found)}, [f"Equivalence class of the MAP: {found}"]


def _edge_list(posterior: Any) -> pd.DataFrame:
    chances = {f"{a} -> {b}": chance for (a, b), chance in posterior.marginals().stack().items() if a != b}
    return pd.Series(chances, name="probability", dtype=float).rename_axis("edge").to_frame()


def _curve_data(options: Options) -> Data:
    """A running number is the input if there is no other. With --trials, y is successes and trials."""
    table, inputs = options.table, [options.table.column(name) for name in options.input]
    trials = [] if options.trials is None else [table.column(options.trials)]
    candidates = list(table.frame.columns.drop([*trials, *map(table.column, options.ignore)]))
    target = options.target or next((name for name in reversed(candidates) if name not in inputs), None)
    x, y, notes = table.split(
        target, options.ignore, [*options.keep, *(inputs or candidates[: 2 * (len(candidates) == 2)]), *trials]
    )
    labels = pd.concat([y, x[trials]], axis=1) if trials else y
    return x[inputs] if inputs else x.drop(columns=trials), labels, notes


def _curve(space: Callable[[Options], Space]) -> Callable[[Options, pd.DataFrame, Any], Model]:
    def model(options: Options, x: pd.DataFrame, y: Any) -> Model:
        if options.trials is not None and options.likelihood not in (None, "binomial"):
            raise EpicurusError("--trials belongs to --likelihood binomial")
        if options.likelihood == "binomial" and options.trials is None:
            raise EpicurusError("--likelihood binomial needs --trials COLUMN")
        likelihood = {"bernoulli": Bernoulli(), "poisson": Poisson(), "normal": Normal()}.get(str(options.likelihood))
        positive = None if options.trials else options.positive_among(y)
        prior = RandomWalk(order=options.order) if options.order else None
        return Model(
            space(options), prior, likelihood or (None if positive is None else Bernoulli()), positive=positive
        )

    return model


def _bands(posterior: Any, options: Options) -> Details:
    bands, direction = posterior.bands(), posterior.settings().get("direction")
    shown = bands.iloc[np.unique(np.linspace(0, len(bands) - 1, 12).round().astype(int))]
    lines = [
        f"The best curve at the likeliest settings: {posterior.conditional_map()}",
        "The mean curve and its 90% band:",
        shown.reset_index().to_string(index=False, float_format="{:.4g}".format),
    ]
    fields = {"curve": bands.reset_index().to_dict("records")}
    if direction is not None:
        fields["direction"] = direction.to_dict()
        lines.insert(
            0, "Direction: " + "; ".join(f"{name} {chance:.3g}" for name, chance in direction.nlargest(4).items())
        )
    return fields, lines


def _breaks(posterior: Any, options: Options) -> Details:
    counts = posterior.breaks()
    shown = ", ".join(f"{count}: {chance:.3f}" for count, chance in counts.items() if chance >= 5e-4)
    lines = [f"Probability of any break: {1 - counts[0]:.4g}", f"Number of breaks: {shown.replace('more', 'over 10')}"]
    return {"any_break": 1 - counts[0], "breaks": counts.to_dict()}, lines


_CURVE_OPTIONS = ("positive", "input", "trials", "likelihood")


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
    "subsets": Recipe(_subsets, ("prior", "penalty", "force"), "MAP regression for {target}:", _coefficients),
    "formulas": Recipe(
        _formulas,
        ("noise", "positive", "prior", "penalty", "max_size"),
        "MAP formula for {target} = {positive}:",
        _functions,
    ),
    "monotone": Recipe(
        _curve(lambda options: Monotone(direction=options.direction or "either")),
        (*_CURVE_OPTIONS, "direction"),
        "MAP curve for {target}:",
        _bands,
        _curve_data,
        lambda posterior: pd.DataFrame(),
    ),
    "smooth": Recipe(
        _curve(lambda options: Smooth()),
        (*_CURVE_OPTIONS, "order"),
        "MAP curve for {target}:",
        _bands,
        _curve_data,
        lambda posterior: pd.DataFrame(),
    ),
    "segments": Recipe(_curve(lambda options: Segments()), _CURVE_OPTIONS, "MAP for {target}:", _breaks, _curve_data),
    "networks": Recipe(
        _networks,
        ("prior", "penalty", "max_parents", "interventions", "score", "ess", "require", "forbid", "samples"),
        "MAP graph:",
        _equivalence,
        _whole_table,
        _edge_list,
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
