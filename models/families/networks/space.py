"""Bayes-net structures: every directed acyclic graph over the columns of a table."""

from __future__ import annotations

import graphlib
import itertools
import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import is_continuous
from epicurus.models.data.frames import Data, as_frame, as_series, listing
from epicurus.models.drawing import Arrow, Box, Drawing
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Catalogue, Summary
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Uniform
from epicurus.models.runtime import once
from epicurus.models.settings import changed_settings, check_whole
from epicurus.models.space import Encoded, Space

from .scores import BDeu, BGe

MOST_VARIABLES = 30


@dataclass(frozen=True)
class Networks(Space):
    """Graphs in which no variable has more than `max_parents` parents. The data is one table, with no separate y.

    `interventions` names a column that says, for each row, which variables were set by hand. For the discrete
    likelihoods, a continuous column is cut into `bins` states.
    """

    max_parents: int | None = None
    interventions: Hashable | None = None
    bins: int = 3
    supplies = frozenset({"graph", "size"})

    def __post_init__(self) -> None:
        check_whole("max_parents", self.max_parents, 0)
        check_whole("bins", self.bins, 2, 100)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Uniform(), Automatic(("graph",), self._likelihood_for)

    def _likelihood_for(self, x: Any, y: Any) -> Likelihood:
        columns = [column for _, column in self._table(x, y)[0].items()]
        return BGe() if columns and all(is_continuous(each) and not each.hasnans for each in columns) else BDeu()

    def _table(self, x: Any, y: Any) -> tuple[pd.DataFrame, pd.Series | None]:
        """The variables, with y as the last if it is given, and the column of interventions."""
        table = as_frame(x)
        if y is not None:
            labels = as_series(y)
            name = "y" if labels.name is None else labels.name
            if len(labels) != len(table) or name in table:
                raise EpicurusError(f"y would be the variable {name!r}, so it needs one value per row and a new name")
            table = pd.concat([table.reset_index(drop=True), labels.reset_index(drop=True).rename(name)], axis=1)
        if self.interventions is None:
            return table, None
        if self.interventions not in table:
            raise EpicurusError(f"there is no column of interventions called {self.interventions!r}")
        return table.drop(columns=[self.interventions]), table[self.interventions]

    def hypotheses(self, x: Any) -> NetworkSet:
        return NetworkSet(list(as_frame(x).columns), self.max_parents, self.bins)

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        table, interventions = self._table(x, y)
        graphs = self.hypotheses(table)
        variables = likelihood.labels(table, graphs, positive)
        return Encoded(graphs, variables, graphs.targets(interventions, len(table)), variables.encode(table))

    def __repr__(self) -> str:
        return changed_settings(self)


def sum_over_graphs(variables: int, max_parents: int, edge: Any) -> Any:
    """Σ edge^(number of edges) over all graphs, in the arithmetic of `edge`, by Robinson's recurrence on the sinks."""
    choices = [sum(math.comb(u, k) * edge**k for k in range(min(u, max_parents) + 1)) for u in range(variables)]
    totals = [edge**0]
    for s in range(1, variables + 1):
        totals.append(
            sum((-1) ** (t + 1) * math.comb(s, t) * totals[s - t] * choices[s - t] ** t for t in range(1, s + 1))
        )
    return totals[-1]


class NetworkSet(Catalogue):
    """A code is each variable's set of parents, as bits. The size is the number of edges."""

    def __init__(self, names: list[Any], max_parents: int | None, bins: int) -> None:
        if not 0 < len(names) <= MOST_VARIABLES:
            raise (OverBudget if names else EpicurusError)(
                f"the table has {len(names)} variables. All of the posterior fits for 1 to 22 of them, and the MAP "
                "alone for 24: choose the columns that matter"
            )
        self.names, self.width, self.bins = names, len(names), bins
        self.max_parents = len(names) - 1 if max_parents is None else min(max_parents, len(names) - 1)

    @property
    def count(self) -> int:
        return sum_over_graphs(self.width, self.max_parents, 1)

    def position(self, name: Any) -> int:
        if name not in self.names:
            raise EpicurusError(f"there is no variable {name!r}; there are {listing(self.names, 30)}")
        return self.names.index(name)

    def targets(self, interventions: pd.Series | None, rows: int) -> Tensor:
        """Which variables were set in each row. A cell has a name, a list of names, or names joined by + or ;."""
        mask = np.zeros((rows, self.width), bool)
        if interventions is not None:
            cells = interventions.astype(object).map(
                lambda cell: tuple(cell) if pd.api.types.is_list_like(cell) else cell
            )
            codes, distinct = pd.factorize(cells)
            for code, cell in enumerate(distinct):
                names = cell if isinstance(cell, tuple) else [cell]
                if isinstance(cell, str) and cell not in self.names:
                    names = (
                        []
                        if cell.strip().casefold() in ("", "none", "-", "na")
                        else re.split(r"\s*[+;]\s*", cell.strip())
                    )
                mask[np.ix_(codes == code, [self.position(name) for name in names])] = True
        return torch.from_numpy(mask)

    @once
    def _listed(self) -> Tensor:
        """Every graph's code: all choices of parents, less those with a cycle."""
        sizes = range(self.max_parents + 1)
        if sum(math.comb(self.width - 1, size) for size in sizes) ** self.width > 1 << 22:
            raise OverBudget("there are too many graphs to list: use at most 5 variables, or engine='auto'")
        choices = [
            [sum(1 << i for i in chosen) for size in sizes for chosen in itertools.combinations(others, size)]
            for others in ([i for i in range(self.width) if i != j] for j in range(self.width))
        ]
        codes = torch.cartesian_prod(*map(torch.tensor, choices)).reshape(-1, self.width)
        return codes[_acyclic(codes)]

    def decode(self, index: Tensor) -> Tensor:
        return self._listed[index.cpu()].to(index.device)

    def adjacency(self, codes: Tensor) -> Tensor:
        """Graphs × parent × child."""
        return (codes[:, None, :] >> torch.arange(self.width, device=codes.device)[:, None] & 1).double()

    def size(self, codes: Tensor) -> Tensor:
        return self.adjacency(codes).sum((1, 2))

    def definition(self, code: tuple[int, ...]) -> frozenset[tuple[Any, Any]]:
        """The set of (parent, child) edges."""
        return frozenset(self.edges(code))

    def edges(self, code: tuple[int, ...]) -> list[tuple[Any, Any]]:
        pairs = itertools.product(enumerate(self.names), repeat=2)
        return [(parent, child) for (i, parent), (j, child) in pairs if code[j] >> i & 1]

    def find(self, definition: Any) -> tuple[int, ...]:
        code = [0] * self.width
        for parent, child in edge_list(definition):
            code[self.position(child)] |= 1 << self.position(parent)
        if cycle := self.cycle(code):
            raise EpicurusError(f"the graph has the cycle {cycle}")
        for name, parents in zip(self.names, code):
            if parents.bit_count() > self.max_parents:
                raise EpicurusError(f"{name} has {parents.bit_count()} parents, and max_parents is {self.max_parents}")
        return tuple(code)

    def cycle(self, code: list[int]) -> str | None:
        parents = {j: [i for i in range(self.width) if code[j] >> i & 1] for j in range(self.width)}
        try:
            graphlib.TopologicalSorter(parents).prepare()
        except graphlib.CycleError as error:
            return " -> ".join(str(self.names[j]) for j in error.args[1])
        return None

    def describe(self, code: tuple[int, ...]) -> str:
        return ", ".join(f"{parent} -> {child}" for parent, child in self.edges(code)) or "no edges"

    def drawing(self, code: tuple[int, ...], summary: Summary) -> Drawing:
        return Drawing({name: Box(str(name)) for name in self.names}, [Arrow(*edge) for edge in self.edges(code)])

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return torch.einsum("h,hij->ij", weights, self.adjacency(codes))

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        return pd.DataFrame(tally.numpy(), pd.Index(self.names, name="parent"), pd.Index(self.names, name="child"))


def edge_list(graph: Any) -> list[tuple[Any, Any]]:
    """(parent, child) pairs from a list of them, a frame of two columns, or a networkx or pgmpy graph."""
    edges = graph.to_numpy().tolist() if isinstance(graph, pd.DataFrame) else getattr(graph, "edges", graph)
    pairs: list[Any] = list(edges) if isinstance(edges, Iterable) else [None]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise EpicurusError(f"edges must be a list of (parent, child) pairs, not {graph!r}")
    return list(map(tuple, pairs))


def _acyclic(codes: Tensor) -> Tensor:
    placed, bits = torch.zeros_like(codes[:, :1]), 1 << torch.arange(codes.shape[1])
    for _ in bits:
        placed = ((codes & ~placed == 0) * bits).sum(1, keepdim=True)
    return placed[:, 0] == bits.sum()
