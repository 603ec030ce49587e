"""The command for Bayes-net structures."""

from typing import Any

import pandas as pd

from epicurus.command.options import Options
from epicurus.models.errors import EpicurusError
from epicurus.models.families.networks.edges import Edges
from epicurus.models.families.networks.scores import K2, BDeu, BGe
from epicurus.models.families.networks.space import Networks
from epicurus.models.specification import Model

from .recipe import Data, Details, Recipe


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


NETWORKS = {
    "networks": Recipe(
        _networks,
        ("prior", "penalty", "max_parents", "interventions", "score", "ess", "require", "forbid", "samples"),
        "MAP graph:",
        _equivalence,
        _whole_table,
        _edge_list,
    ),
}
