"""New rows can tell the programs of a cell apart. A refined chart divides the cells that matter by their new values."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.resources import Resources, by_draws
from epicurus.models.errors import OverBudget

from .chart import Block, Chart, Cost, Level, Limit, cost_of_block, cost_of_cells, edges, edges_at_once
from .language import Points
from .numbering import Numbering
from .scoring import Said
from .sums import Sums
from .words import as_words, distinct

DROPPED = -1
LOOKED_UP_AT_ONCE = 1 << 15
OPERATIONS_TO_LOOK_UP = 10
GROWTH_BY_A_POINT = 4
"""One more bool divides a cell in two at most, and so an edge from two children in four."""
LARGEST_FLOW = 600
"""In nats. Flows are not logarithms, so they can rank cells only within this range."""
FEWER = 8
"""When some points are too many to add together, this many times fewer are tried."""


class Refined(NamedTuple):
    """A chart on new points alone, whose every cell is a part of one of another chart's: its origin."""

    chart: Chart
    root_origins: np.ndarray
    """For each root, the position of its origin among the other chart's roots."""


class _Parts(NamedTuple):
    """A refined level, and the origin of each of its cells within the coarse level."""

    level: Level
    origins: np.ndarray


class View(NamedTuple):
    """Some of the rows to predict, and parts of roots that each say one thing of each of them."""

    rows: np.ndarray
    """Their positions among all the rows."""
    said: Said
    origins: np.ndarray
    """The root of which each is a part."""
    log_masses: Tensor
    """Each part's log prior weight."""


def views(
    sums: Sums, log_weights: Tensor, x: Tensor, log_terms: np.ndarray, floor: float, resources: Resources
) -> Iterator[View]:
    """Views that have each row of x once, without the cells whose part of the roots' terms is under a floor."""
    coarse = sums.chart
    points = coarse.points.find(x)
    known = np.flatnonzero(points >= 0)
    if len(known) or not len(x):
        heavy = np.flatnonzero(log_terms > floor)
        yield View(known, Said(x[known], coarse, points[known], heavy), heavy, sums.tracked(log_weights)[heavy])
    new = np.flatnonzero(points < 0)
    if not len(new):
        return
    distinct_rows = x[new[distinct(as_words(x[new]))[0]]]
    for chart, origins in _refinements(coarse, _kept(sums, log_terms, floor), distinct_rows, resources):
        points = chart.points.find(x)
        rows = np.flatnonzero(points >= 0)
        log_masses = Sums(chart, sums.log_weights).tracked(log_weights)
        parts = np.flatnonzero((log_terms[origins] > -math.inf) & (log_masses > -math.inf).numpy())
        yield View(rows, Said(x[rows], chart, points[rows], parts), origins[parts], log_masses[parts])


def _kept(sums: Sums, log_terms: np.ndarray, floor: float) -> np.ndarray:
    """The cells through which more than exp(floor) flows from the roots' terms."""
    if log_terms.max() - floor < LARGEST_FLOW:
        return sums.flows(np.exp(log_terms - floor)).by_cell > 1
    # With every weight the same, no share underflows, so all the cells under the possible roots are reached.
    even = Sums(sums.chart, np.where(sums.log_weights > -math.inf, 0.0, -math.inf))
    return even.flows(np.where(log_terms > -math.inf, 1.0, 0.0)).by_cell > 0


def _refined(coarse: Chart, is_kept: np.ndarray, points: Points, limit: Limit) -> Refined:
    """The programs all of whose subtrees lie in the kept cells. Nothing is evaluated on the old points again."""
    parts: dict[Level, _Parts] = {}
    cost = Cost()
    count = 0
    for level in coarse.levels:
        kept = is_kept[level.cells]
        usable = [block for block in level.blocks if all(child in parts for child in block.children)]
        if not (kept.any() and usable):
            continue
        candidates = [math.prod(len(parts[child].origins) for child in block.children) for block in usable]
        for each in candidates:
            cost = cost.plus(cost_of_block(each, OPERATIONS_TO_LOOK_UP))
        limit.check(cost)
        cells = Numbering(1 + points.width(level.symbol), sum(candidates))
        blocks = []
        for block in usable:
            children = [parts[child] for child in block.children]
            targets = np.full([len(child.origins) for child in children], DROPPED, np.int32)
            for where, origins, picks in _kept_edges(block, children, kept, edges_at_once(points, block.production)):
                words = points.apply(block.production, [c.level.words.take(own, 0) for c, own in zip(children, picks)])
                targets.reshape(-1)[where] = cells.add(np.column_stack([origins.astype(np.uint64), words]))
                cost = cost.plus(Cost(len(where) * points.operations(block.production)))
                limit.check(cost.plus(cost_of_cells(cells)))
            blocks.append(block._replace(children=tuple(child.level for child in children), targets=targets))
        if cells.count:
            rows = cells.finished()
            fine = Level(level.symbol, level.size, count, np.ascontiguousarray(rows[:, 1:]), tuple(blocks))
            parts[level] = _Parts(fine, rows[:, 0].astype(np.int64))
            cost = cost.plus(cost_of_cells(cells))
            count += cells.count
    origins = np.concatenate([level.first + own.origins for level, own in parts.items() if level.symbol == 0])
    chart = Chart(points, tuple(own.level for own in parts.values()), cost)
    return Refined(chart, np.searchsorted(coarse.roots, origins))


def _kept_edges(
    block: Block, children: list[_Parts], is_kept: np.ndarray, at_once: int
) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
    """In chunks, the refined edges into kept cells: their positions, those cells, and their children's parts."""
    for chunk, picks in edges([len(child.origins) for child in children], LOOKED_UP_AT_ONCE):
        position = np.zeros(chunk.stop - chunk.start, np.int64)
        for child, own, length in zip(children, picks, block.targets.shape):
            position = position * length + child.origins.take(own)
        origins = block.targets.reshape(-1).take(position)
        kept = np.flatnonzero(is_kept.take(origins))
        for start in range(0, len(kept), max(at_once, 1)):
            some = kept[start : start + max(at_once, 1)]
            yield chunk.start + some, origins.take(some), [own.take(some) for own in picks]


def _refinements(coarse: Chart, is_kept: np.ndarray, x: Tensor, resources: Resources) -> Iterator[Refined]:
    """Refined charts that have all of some distinct new rows between them.

    Many points together can divide a cell into as many parts as it has programs. So they are added together only while
    that is cheaper than adding them one by one.
    """
    language = coarse.points.language
    limit = Limit(resources, f"predicting {len(x):,} new rows", advice=by_draws("predict(x)"))
    spent = 0.0
    one_point = GROWTH_BY_A_POINT * coarse.cost.operations
    together = len(x)
    rows_done = iter(resources.track(range(len(x)), "Predicting"))
    while len(x):
        points = Points(language, x[:together])
        left = resources.budget - spent
        allowed = left if together == 1 else min(left, len(points) * one_point)
        try:
            made = _refined(coarse, is_kept, points, limit._replace(resources=replace(resources, budget=allowed)))
        except OverBudget:
            if together == 1:
                raise
            together = max(together // FEWER, 1)
            continue
        rounds = len(x) / len(points)
        limit.check(Cost(spent + rounds * made.chart.cost.operations))
        spent += made.chart.cost.operations
        x = x[len(points) :]
        yield made
        for _ in range(len(points)):
            next(rows_done)
