"""Summing sites out of a product of tables, by Pyro's tensor variable elimination.

Pyro decides what to sum within which plate. The arithmetic is ours: Pyro's own shifts each table by its largest entry,
which turns a small product into zero and zero into 1e-308, and it searches for an order in more than linear time.
"""

import functools
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from pyro.ops.contract import contract_tensor_tree
from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import listing
from epicurus.models.errors import NotExact
from epicurus.models.logspace import log_sum, sum_of_others

from .grid import BYTES_A_CELL
from .running.sites import Site

HYPOTHESES = chr(0)
"""Pyro names each axis of a table by a character. This is the first axis of every table."""


class Table(NamedTuple):
    """A site's term of the log joint: hypotheses × the states of each of `variables` × the site's shape."""

    site: Site
    values: Tensor
    variables: Sequence[str]


class Elimination:
    """`log_total` has, for each hypothesis, the log of the product of the tables, summed over the variables.

    The variables are given in the order in which they were drawn, and are summed out latest first. For a chain that
    is the backward algorithm. With `keep`, every step is kept, so that `without` can retrace them.
    """

    def __init__(
        self, tables: Mapping[str, Table], variables: Sequence[str], resources: Resources, keep: bool = False
    ) -> None:
        self.tables = tables
        self.variables = variables
        self.resources = resources
        self.keep = keep
        self.steps: list[Callable[[dict[Tensor, Tensor]], None]] = []
        numbers = itertools.count(1)
        self.symbols: dict[object, str] = defaultdict(lambda: chr(next(numbers)))
        self.summed = {self.symbols[name] for name in variables}
        self.leaves = {name: self._leaf(table) for name, table in tables.items()}
        tree: OrderedDict[frozenset[str], list[Tensor]] = OrderedDict()
        for leaf in self.leaves.values():
            tree.setdefault(frozenset(_axes(leaf)) - self.summed - {HYPOTHESES}, []).append(leaf)
        try:
            contracted = contract_tensor_tree(tree, self.summed, ring=self)
        except NotImplementedError:
            raise NotExact(
                f"the sites {listing(variables)} lie in plates that cross, so they cannot be summed out row by row: "
                "name the sites of the smaller plate in sites="
            ) from None
        parts = [self.product(term, plates) for plates, terms in contracted.items() for term in terms]
        self.log_total = functools.reduce(self._multiply, parts)

    def _row_axes(self, site: Site) -> str:
        """A dimension that is in no plate is a product too, like a plate that no other site is in."""
        plates = {plate.dim: plate for plate in site.plates}
        dims = [dim for dim in range(-len(site.shape), 0) if site.shape[dim] != 1]
        return "".join(self.symbols[plates.get(dim, (site.name, dim))] for dim in dims)

    def _declared_axes(self, table: Table) -> str:
        return HYPOTHESES + "".join(self.symbols[name] for name in table.variables) + self._row_axes(table.site)

    def _leaf(self, table: Table) -> Tensor:
        """A table with its axes in alphabetical order, which every later step keeps."""
        axes = self._declared_axes(table)
        rows = [size for size in table.site.shape if size != 1]
        values = table.values.reshape(*table.values.shape[: 1 + len(table.variables)], *rows)
        return _named(values.permute([axes.index(axis) for axis in sorted(axes)]), sorted(axes))

    def sumproduct(self, terms: Sequence[Tensor], dims: Collection[str]) -> Tensor:
        """Pyro calls this to multiply some tables and sum over some variables."""
        buckets: dict[str, list[Tensor]] = defaultdict(list)

        def file(term: Tensor) -> None:
            buckets[max((axis for axis in _axes(term) if axis in dims), default=HYPOTHESES)].append(term)

        for term in terms:
            file(term)
        for axis in sorted(dims, reverse=True):
            file(self._sum_out(functools.reduce(self._multiply, buckets.pop(axis)), axis))
        return functools.reduce(self._multiply, buckets[HYPOTHESES])

    def product(self, term: Tensor, ordinal: Collection[str]) -> Tensor:
        """Pyro calls this to multiply a table's rows together, along some plates."""
        return functools.reduce(self._multiply_rows, sorted(ordinal), term)

    # Each step below also says how to retrace it. The *outside* of a table is the rest of the sum: the total is the
    # sum over the table's variables of the table times its outside, in any one row.

    def _multiply(self, first: Tensor, second: Tensor) -> Tensor:
        sizes = dict(zip(_axes(first) + _axes(second), first.shape + second.shape))
        axes = sorted(sizes)
        cells = torch.Size(sizes.values()).numel()
        if not self.resources.allows(memory=BYTES_A_CELL * cells):
            job = f"summing out {listing(self.variables)}"
            self.resources.check(job, "let each site depend on fewer others", memory=BYTES_A_CELL * cells)
        result = _named(_aligned(first, axes) + _aligned(second, axes), axes)

        def retrace(outside: dict[Tensor, Tensor]) -> None:
            for one, other in ((first, second), (second, first)):
                absent = [position for position, axis in enumerate(axes) if axis not in _axes(one)]
                rest = outside[result] + _aligned(other, axes)
                outside[one] = functools.reduce(log_sum, reversed(absent), rest)

        return self._step(result, retrace)

    def _sum_out(self, term: Tensor, axis: str) -> Tensor:
        position = _axes(term).index(axis)
        result = _named(log_sum(term, position), _axes(term).replace(axis, ""))

        def retrace(outside: dict[Tensor, Tensor]) -> None:
            outside[term] = outside[result].unsqueeze(position).expand(term.shape)

        return self._step(result, retrace)

    def _multiply_rows(self, term: Tensor, axis: str) -> Tensor:
        position = _axes(term).index(axis)
        result = _named(term.sum(position), _axes(term).replace(axis, ""))

        def retrace(outside: dict[Tensor, Tensor]) -> None:
            others = sum_of_others(term.movedim(position, -1)).movedim(-1, position)
            outside[term] = outside[result].unsqueeze(position) + others

        return self._step(result, retrace)

    def _step(self, result: Tensor, retrace: Callable[[dict[Tensor, Tensor]], None]) -> Tensor:
        if self.keep:
            self.steps.append(retrace)
        return result

    def without(self, names: Iterable[str]) -> list[Tensor]:
        """For some sites: `log_total` without each element of the site's term in turn, as hypotheses × elements.

        Nothing is divided, so this is right also where the element left out has probability zero.
        """
        outside = {self.log_total: torch.zeros_like(self.log_total)}
        for retrace in reversed(self.steps):
            retrace(outside)
        totals = []
        for name in names:
            leaf = self.leaves[name]
            table = self.tables[name]
            declared = outside[leaf].permute([_axes(leaf).index(axis) for axis in self._declared_axes(table)])
            totals.append(log_sum(declared.reshape(len(leaf), -1, table.site.shape.numel()), 1))
        return totals


def _axes(term: Tensor) -> str:
    return vars(term)["_pyro_dims"]


def _named(term: Tensor, axes: Iterable[str]) -> Tensor:
    vars(term)["_pyro_dims"] = "".join(axes)
    return term


def _aligned(term: Tensor, axes: Sequence[str]) -> Tensor:
    """A table with an axis of length 1 for each that it lacks."""
    if len(axes) == term.dim():
        return term
    sizes = dict(zip(_axes(term), term.shape))
    return term.reshape([sizes.get(axis, 1) for axis in axes])
