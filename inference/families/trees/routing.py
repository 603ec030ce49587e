"""Query rows, sent down through the stored cells to the ones where the kernels take over."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from epicurus.inference.resources import Resources, spans
from epicurus.models.data.questions import PASSES, UNKNOWN

from .costs import ROUTES_A_CHUNK
from .kernels.routes import Arrivals, Edges, follow_edges
from .sums import Sums


class Visit(NamedTuple):
    """Cells of one depth for a kernel to open: those at the fringe, or those above it where the tree may stop."""

    depth: int
    cells: np.ndarray
    arrivals: Callable[[slice], Arrivals]
    """The rows at a slice of the cells. They are listed chunk by chunk, as all together could fill the memory."""


class Routes:
    """The edges into some cells, and the query rows that stand at their other ends. `outcomes` is tests × rows."""

    def __init__(self, edges: Edges, above: Arrivals, outcomes: np.ndarray) -> None:
        self.edges = edges
        self.above = above
        self.outcomes = outcomes
        by_edge = np.diff(above.starts)[edges.parents]
        self.offered = np.diff(np.append(0, by_edge.cumsum())[edges.starts])
        """By cell: the rows at the other ends of its edges, each as often as it stands there."""

    def arrivals(self, some: slice, least: float = 0.0) -> Arrivals:
        """The rows that reach a slice of the cells with a mass over `least`."""
        edges = self.edges._replace(starts=self.edges.starts[some.start : some.stop + 1])
        room = np.minimum(self.offered[some], self.outcomes.shape[1]).sum()
        return Arrivals(*follow_edges(edges, self.above, self.outcomes, least, room))

    def all_arrivals(self, least: float, resources: Resources) -> Arrivals:
        """The same for all the cells, in threads."""
        cells = len(self.offered)
        pieces = spans(cells, cells // (1 + int(self.offered.sum() / ROUTES_A_CHUNK)))
        chunks = list(resources.in_threads(lambda span: self.arrivals(slice(*span), least), pieces))
        counts = np.concatenate([np.diff(chunk.starts) for chunk in chunks])
        rows = np.concatenate([chunk.rows for chunk in chunks])
        masses = np.concatenate([chunk.masses for chunk in chunks])
        return Arrivals(np.append(0, counts.cumsum()), rows, masses)


def routed_visits(sums: Sums, outcomes: np.ndarray, least: float) -> Iterator[Visit]:
    """Every leaf above the fringe and every cell on it that holds a query row. `outcomes` is tests × rows.

    A route is dropped as soon as it weighs under `least`.
    """
    recurrence = sums.recurrence
    tests, rows = outcomes.shape
    # With one more test, which every row passes, stopping at a cell is an edge like any other.
    outcomes = np.vstack([outcomes, np.full(rows, PASSES, np.uint8)])
    any_unknown = (outcomes == UNKNOWN).any()

    def staying(parents: np.ndarray, chances: np.ndarray, above: Arrivals) -> Routes:
        edges = Edges(np.arange(len(parents) + 1), parents, np.full(len(parents), 2 * tests), chances, chances)
        return Routes(edges, above, outcomes)

    cells = np.zeros(1, np.int64)
    every_row = Arrivals(np.array([0, rows]), np.arange(rows, dtype=np.uint32), np.ones(rows))
    routes = staying(cells, np.ones(1), every_row)
    for depth in range(recurrence.fringe):
        arrivals = routes.all_arrivals(least, recurrence.resources)
        occupied = np.flatnonzero(np.diff(arrivals.starts))
        cells = cells[occupied]
        heaviest = np.maximum.reduceat(arrivals.masses, arrivals.starts[occupied])
        chances = np.exp(sums.log_chances(depth, cells))
        heavy = heaviest[:, None] * chances > least

        stops = np.flatnonzero(heavy[:, 0])
        yield Visit(depth, cells[stops], staying(occupied[stops], chances[stops, 0], arrivals).arrivals)

        parents, branches = np.nonzero(heavy[:, 1:].repeat(2, axis=1))
        if not len(parents):
            return
        children = recurrence.cells.children[depth][cells[parents], branches >> 1, branches & 1]
        order = _stable_order(children)
        parents, branches, children = (each[order] for each in (parents, branches, children))
        firsts = np.flatnonzero(np.diff(children, prepend=-1))
        starts = np.append(firsts, len(children))
        by_edge = chances[parents, 1 + (branches >> 1)]
        unsure = by_edge * recurrence.cells.shares(depth, cells[parents], children) if any_unknown else by_edge
        edges = Edges(starts, occupied[parents], branches, by_edge, unsure)
        cells = children[firsts].astype(np.int64)
        routes = Routes(edges, arrivals, outcomes)
    yield Visit(recurrence.fringe, cells, routes.arrivals)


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


def _stable_order(numbers: np.ndarray) -> np.ndarray:
    """A stable argsort of 32-bit numbers. With each one's position as its low bits, numpy's quicker sort will do."""
    return np.argsort(numbers.astype(np.int64) << 32 | np.arange(len(numbers)))
