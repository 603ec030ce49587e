"""Query rows, sent down through the stored cells to the ones where the kernels take over."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from epicurus.inference.algorithms.cutoffs import TREE_LEVEL, tree_route
from epicurus.inference.resources import Resources, spans
from epicurus.models.data.questions import PASSES, UNKNOWN

from .backward import without_lightest
from .costs import ROUTES_A_CHUNK
from .kernels.rows.routes import Arrivals, Edges, follow_edges
from .sums import Sums

POSITION_BITS = 32


class Visit(NamedTuple):
    """Cells of one depth for a kernel to open: those at the fringe, or those above it where the tree may stop."""

    depth: int
    cells: np.ndarray
    arrivals: Callable[[slice], Arrivals]
    """The rows at a slice of the cells. They are listed chunk by chunk, as all together could fill the memory."""


class Travellers(Protocol):
    """What is sent down through the cells: some query rows, or a polynomial that stands for any row."""

    @property
    def any_unknown(self) -> bool:
        """Whether the edges need their `unsure_chances`."""

    def at_root(self) -> Arrivals:
        """All of them, with a mass of 1."""

    def follow(self, edges: Edges, above: Arrivals, offered: np.ndarray, least: float) -> Arrivals:
        """What arrives by some edges. `offered` is as in `Routes`, and a mass under `least` may be dropped."""

    def heaviest(self, masses: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For the cells whose entries start at these places, a mass that no row has more of."""


class QueryRows:
    """Those `Travellers` that are rows. `outcomes` is tests × rows."""

    def __init__(self, outcomes: np.ndarray) -> None:
        self.rows = outcomes.shape[1]
        self.outcomes = np.vstack([outcomes, np.full(self.rows, PASSES, np.uint8)])
        self.any_unknown = bool((outcomes == UNKNOWN).any())

    def at_root(self) -> Arrivals:
        return Arrivals(np.array([0, self.rows]), np.arange(self.rows, dtype=np.uint32), np.ones(self.rows))

    def follow(self, edges: Edges, above: Arrivals, offered: np.ndarray, least: float) -> Arrivals:
        room = np.minimum(offered, self.rows).sum()
        return Arrivals(*follow_edges(edges, above, self.outcomes, least, room))

    def heaviest(self, masses: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(masses, starts)


class Routes:
    """The edges into some cells, and the travellers that stand at their other ends."""

    def __init__(self, edges: Edges, above: Arrivals, travellers: Travellers) -> None:
        self.edges = edges
        self.above = above
        self.travellers = travellers
        by_edge = np.diff(above.starts)[edges.parents]
        self.offered = np.diff(np.append(0, by_edge.cumsum())[edges.starts])
        """By cell: the entries at the other ends of its edges, each as often as it stands there."""

    def arrivals(self, some: slice, least: float = 0.0) -> Arrivals:
        """What reaches a slice of the cells with a mass over `least`."""
        edges = self.edges._replace(starts=self.edges.starts[some.start : some.stop + 1])
        return self.travellers.follow(edges, self.above, self.offered[some], least)

    def all_arrivals(self, least: float, resources: Resources) -> Arrivals:
        """The same for all the cells, in threads."""
        cells = len(self.offered)
        pieces = spans(cells, cells // (1 + int(self.offered.sum() / ROUTES_A_CHUNK)))
        chunks = list(resources.in_threads(lambda span: self.arrivals(slice(*span), least), pieces))
        counts = np.concatenate([np.diff(chunk.starts) for chunk in chunks])
        rows = np.concatenate([chunk.rows for chunk in chunks])
        masses = np.concatenate([chunk.masses for chunk in chunks])
        return Arrivals(np.append(0, counts.cumsum()), rows, masses)


def routed_visits(sums: Sums, travellers: Travellers, smallest: float) -> Iterator[Visit]:
    """Every leaf above the fringe and every cell on it that the travellers come to.

    Routes and cells are dropped if they are too light to change a sum of masses that is at least `smallest`.
    """
    recurrence = sums.recurrence
    least = tree_route(smallest, recurrence.tests, recurrence.depth)

    def staying(parents: np.ndarray, chances: np.ndarray, above: Arrivals) -> Routes:
        """With one more test, which every row passes, stopping at a cell is an edge like any other."""
        branches = np.full(len(parents), 2 * recurrence.tests)
        return Routes(Edges(np.arange(len(parents) + 1), parents, branches, chances, chances), above, travellers)

    cells = np.zeros(1, np.int64)
    routes = staying(cells, np.ones(1), travellers.at_root())
    for depth in range(recurrence.fringe):
        arrivals = routes.all_arrivals(least, recurrence.resources)
        occupied = np.flatnonzero(np.diff(arrivals.starts))
        cells = cells[occupied]
        chances = np.exp(sums.log_chances(depth, cells))
        flows = travellers.heaviest(arrivals.masses, arrivals.starts[occupied])[:, None] * chances

        stops = np.flatnonzero(flows[:, 0] > least)
        yield Visit(depth, cells[stops], staying(occupied[stops], chances[stops, 0], arrivals).arrivals)

        parents, tests = np.nonzero(flows[:, 1:] > least)
        children = recurrence.cells.children[depth][cells[parents], tests].ravel()
        order = _into_heavy_cells(children, flows[parents, 1 + tests].repeat(2), TREE_LEVEL * smallest)
        if not len(order):
            return
        parents, tests, children = parents[order >> 1], tests[order >> 1], children[order]
        firsts = np.flatnonzero(np.diff(children, prepend=-1))
        by_edge = unsure = chances[parents, 1 + tests]
        if travellers.any_unknown:
            unsure = by_edge * recurrence.cells.shares(depth, cells[parents], children)
        edges = Edges(np.append(firsts, len(children)), occupied[parents], 2 * tests + (order & 1), by_edge, unsure)
        cells = children[firsts].astype(np.int64)
        routes = Routes(edges, arrivals, travellers)
    yield Visit(recurrence.fringe, cells, routes.arrivals)


def _into_heavy_cells(children: np.ndarray, flows: np.ndarray, least: float) -> np.ndarray:
    """The positions of some edges, sorted by their children, without those into cells that get under `least` in all."""
    into = np.bincount(children, flows)
    is_heavy = np.zeros(len(into), bool)
    is_heavy[without_lightest(into, least)] = True
    kept = np.flatnonzero(is_heavy[children])
    # With each position as the low bits of its cell's number, numpy's quicker sort is stable.
    return np.sort(children[kept].astype(np.int64) << POSITION_BITS | kept) & (1 << POSITION_BITS) - 1


def training_visits(sums: Sums, endings: list[np.ndarray], rows: np.ndarray) -> Iterator[Visit]:
    """The visits of these training rows, in this order, with log masses. `endings` is the tree's `log_endings`.

    Training rows need no routes: a cell's own bits say which it holds, and every path to the cell brings them all.
    """
    stored = sums.recurrence.cells
    places = stored.places[rows]

    def arrivals(depth: int, cells: np.ndarray, some: slice) -> Arrivals:
        bits = np.unpackbits(stored.bits[depth][cells[some]].view(np.uint8), axis=1, bitorder="little")
        positions, inside = np.nonzero(bits.view(bool).take(places, axis=1))
        return _listed(positions, len(bits), rows[inside], endings[depth][cells[some]][positions])

    for depth, log_masses in enumerate(endings):
        cells = np.flatnonzero(log_masses > -math.inf)
        yield Visit(depth, cells, partial(arrivals, depth, cells))


def separate_visits(endings_by_row: list[list[np.ndarray]]) -> Iterator[Visit]:
    """The visits of query rows that each have their own `log_endings`, with log masses."""

    def arrivals(log_masses: np.ndarray, some: slice) -> Arrivals:
        chunk = log_masses[some]
        positions, rows = np.nonzero(chunk > -math.inf)
        return _listed(positions, len(chunk), rows, chunk[positions, rows])

    for depth, by_row in enumerate(zip(*endings_by_row)):
        log_masses = np.stack(by_row, -1)
        cells = np.flatnonzero(log_masses.max(1) > -math.inf)
        yield Visit(depth, cells, partial(arrivals, log_masses[cells]))


def in_logs(visit: Visit) -> Visit:
    """The same visit, with log masses."""

    def arrivals(some: slice) -> Arrivals:
        starts, rows, masses = visit.arrivals(some)
        return Arrivals(starts, rows, np.log(masses))

    return visit._replace(arrivals=arrivals)


def _listed(positions: np.ndarray, cells: int, rows: np.ndarray, masses: np.ndarray) -> Arrivals:
    """The arrivals at so many cells, from entries that are sorted by their cell's position."""
    return Arrivals(np.searchsorted(positions, np.arange(cells + 1)), rows.astype(np.uint32), masses)
