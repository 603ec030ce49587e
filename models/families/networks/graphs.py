"""Every directed acyclic graph over some named variables."""

import graphlib
import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import listing
from epicurus.models.drawing import Arrow, Box, Drawing
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Catalogue, Code, Summary
from epicurus.models.runtime import once

Edge = tuple[Hashable, Hashable]
"""The names of a parent and of its child."""
Exact = TypeVar("Exact", int, Decimal)

MOST_VARIABLES = 30
"""Beyond this, not even one number for each set of variables fits in memory."""
MOST_CANDIDATES = 1 << 22
"""The most combinations of parent sets, cycles included, that are tried in order to list the graphs."""


@runtime_checkable
class HasEdges(Protocol):
    """A graph of networkx or pgmpy."""

    @property
    def edges(self) -> Iterable[Edge]: ...


Graph: TypeAlias = Iterable[Edge] | pd.DataFrame | HasEdges
"""The forms in which users give some edges."""


def edge_list(graph: object) -> list[Edge]:
    """(parent, child) pairs from a list of them, a frame of two columns, or a networkx or pgmpy graph."""
    edges = graph
    if isinstance(graph, pd.DataFrame):
        edges = graph.to_numpy().tolist()
    elif isinstance(graph, HasEdges):
        edges = graph.edges
    if isinstance(edges, Iterable):
        pairs = list(edges)
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return [(parent, child) for parent, child in pairs]
    raise EpicurusError(f"edges must be a list of (parent, child) pairs, not {graph!r}")


def members_of(bits: int) -> list[int]:
    """The positions of the variables in a set that is held as bits."""
    return [i for i in range(bits.bit_length()) if bits >> i & 1]


def parents_first(code: Sequence[int]) -> list[int]:
    """The variables in an order in which each follows its parents. Raises `graphlib.CycleError` if there is none."""
    parents = {child: members_of(bits) for child, bits in enumerate(code)}
    return list(graphlib.TopologicalSorter(parents).static_order())


def sum_over_graphs(variables: int, max_parents: int, edge: Exact) -> Exact:
    """Σ edge^(number of edges) over all graphs, in the arithmetic of `edge`.

    Robinson's recurrence counts by inclusion and exclusion on the t variables that have no child. With choices(u) the
    weight of all the parent sets among u variables,

        total(s) = Σ_t (-1)^(t + 1) · C(s, t) · total(s - t) · choices(s - t)^t
    """
    choices = []
    for candidates in range(variables):
        sizes = range(min(candidates, max_parents) + 1)
        choices.append(sum(math.comb(candidates, size) * edge**size for size in sizes))
    totals: list[Exact] = [edge**0]
    for count in range(1, variables + 1):
        total = edge * 0
        for childless in range(1, count + 1):
            rest = count - childless
            sign = 1 if childless % 2 else -1
            total += sign * math.comb(count, childless) * totals[rest] * choices[rest] ** childless
        totals.append(total)
    return totals[-1]


class NetworkSet(Catalogue):
    """A code is each variable's set of parents, as bits. The size is the number of edges.

    The `isolated` variables have no edge in any graph.
    """

    def __init__(
        self, names: list[Hashable], max_parents: int | None, bins: int, isolated: frozenset[int] = frozenset()
    ) -> None:
        if not names:
            raise EpicurusError("the table has no variables: give it at least one column")
        if len(names) > MOST_VARIABLES:
            raise OverBudget(
                f"the table has {len(names)} variables. All of the posterior fits for 1 to 22 of them, and the MAP "
                "alone for 24: choose the columns that matter"
            )
        self.names = names
        self.width = len(names)
        self.bins = bins
        self.isolated = isolated
        self.linkable = [j for j in range(self.width) if j not in isolated]
        self.max_parents = self.width - 1 if max_parents is None else min(max_parents, self.width - 1)

    @property
    def count(self) -> int:
        return sum_over_graphs(len(self.linkable), self.max_parents, 1)

    def position(self, name: Hashable) -> int:
        """The number of the variable with this name."""
        if name not in self.names:
            raise EpicurusError(f"there is no variable {name!r}; there are {listing(self.names, MOST_VARIABLES)}")
        return self.names.index(name)

    @once
    def _listed(self) -> Tensor:
        """Every graph's code: all choices of parents, less those with a cycle."""
        choices = sum(math.comb(max(len(self.linkable) - 1, 0), size) for size in range(self.max_parents + 1))
        if choices ** len(self.linkable) > MOST_CANDIDATES:
            raise OverBudget("there are too many graphs to list: use at most 5 variables, or engine='auto'")
        parent_sets = [self._parent_sets(child) for child in range(self.width)]
        codes = torch.cartesian_prod(*parent_sets).reshape(-1, self.width)
        return codes[_are_acyclic(codes)]

    def _parent_sets(self, child: int) -> Tensor:
        """A variable's possible sets of parents, as bits, smallest first."""
        others = [1 << i for i in self.linkable if i != child and child in self.linkable]
        sizes = range(self.max_parents + 1)
        return torch.tensor([sum(chosen) for size in sizes for chosen in itertools.combinations(others, size)])

    def decode(self, index: Tensor) -> Tensor:
        return self._listed[index.cpu()].to(index.device)

    def adjacency(self, codes: Tensor) -> Tensor:
        """1 for each edge, and otherwise 0: graphs × parent × child."""
        parents = torch.arange(self.width, device=codes.device)[:, None]
        return (codes[:, None, :] >> parents & 1).double()

    def size(self, codes: Tensor) -> Tensor:
        return self.adjacency(codes).sum((1, 2))

    def edges(self, code: Code) -> list[Edge]:
        """A graph's edges, by parent and then by child."""
        pairs = itertools.product(enumerate(self.names), repeat=2)
        return [(parent, child) for (i, parent), (j, child) in pairs if code[j] >> i & 1]

    def definition(self, code: Code) -> frozenset[Edge]:
        """The set of (parent, child) edges."""
        return frozenset(self.edges(code))

    def find(self, definition: object) -> Code:
        code = [0] * self.width
        for parent, child in edge_list(definition):
            for name in (parent, child):
                if self.position(name) in self.isolated:
                    raise EpicurusError(f"{name} is constant, so it has no edges")
            code[self.position(child)] |= 1 << self.position(parent)
        try:
            parents_first(code)
        except graphlib.CycleError as error:
            cycle = " -> ".join(str(self.names[j]) for j in error.args[1])
            raise EpicurusError(f"the graph has the cycle {cycle}") from None
        for name, parents in zip(self.names, code):
            if parents.bit_count() > self.max_parents:
                raise EpicurusError(f"{name} has {parents.bit_count()} parents, and max_parents is {self.max_parents}")
        return tuple(code)

    def describe(self, code: Code) -> str:
        return ", ".join(f"{parent} -> {child}" for parent, child in self.edges(code)) or "no edges"

    def drawing(self, code: Code, summary: Summary) -> Drawing:
        return self.with_arrows([Arrow(*edge) for edge in self.edges(code)])

    def with_arrows(self, arrows: list[Arrow]) -> Drawing:
        """A box for each variable, and these arrows."""
        return Drawing({name: Box(str(name)) for name in self.names}, arrows)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return torch.einsum("h,hij->ij", weights, self.adjacency(codes))

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        return pd.DataFrame(tally.numpy(), pd.Index(self.names, name="parent"), pd.Index(self.names, name="child"))


def _are_acyclic(codes: Tensor) -> Tensor:
    """Each round places the variables whose parents are all placed. Those on a cycle never are."""
    bits = 1 << torch.arange(codes.shape[1])
    placed = torch.zeros_like(codes[:, :1])
    for _ in bits:
        is_ready = codes & ~placed == 0
        placed = (is_ready * bits).sum(1, keepdim=True)
    return placed[:, 0] == bits.sum()
