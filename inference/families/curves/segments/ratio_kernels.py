"""How the evidence for Normal labels changes when one label is added or removed: a term for each segment that holds it.

Either change is one point, added to a line's fit or taken from it. A table of points is fields × rows, made flat.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_log, inline, kernel, step
from epicurus.inference.algorithms.machine.log_sums import LogSums, add_terms
from epicurus.models.families.curves import scatter
from epicurus.models.families.curves.lines import LEAST_LEFT
from epicurus.models.families.curves.scatter import Line, Scatter

from .line_kernels import (
    EMPTY,
    FIELDS,
    KnotScatters,
    LinePrior,
    by_rows,
    height,
    joined,
    line_of,
    log_fit,
    scatter_at,
    scatters_of,
)

_with_point = inline(scatter.with_point)


class RowPoints(NamedTuple):
    """Tables of the training rows' points, by which of their neighbours they are given."""

    alone: np.ndarray
    given_earlier: np.ndarray
    given_later: np.ndarray
    given_both: np.ndarray
    bridges: np.ndarray  # Given the row before the one before.
    copies: np.ndarray  # By row. A table has the point of one copy.


@inline
def _log_rest(line: Line[float], log_chance: float, sign: int, prior: LinePrior) -> float:
    """What all of a segment's terms share: its probability over its likelihood, and the new `by_rows`."""
    change = by_rows(prior, line.rows + sign) - by_rows(prior, line.rows)
    return log_chance + change + fast_log(line.narrowing) / 2 - log_fit(prior.shape, line.rows, fast_log(line.rate))


@step
def _fill_changed(line: Line[float], shape: float, sign: int, points: np.ndarray, first: int, terms: np.ndarray) -> int:
    """The rest of the terms, for the points from `first` on. Where a subtraction cannot be trusted, the term is NaN.

    Returns how many are.
    """
    stride = len(points) // FIELDS
    untrusted = 0
    for i in range(len(terms)):
        point = scatter_at(points, first + i, stride)
        mean, variance = height(line, point.x)
        narrowing, rate = _with_point(line, sign * point.weight, point.z - mean, variance)
        term = sign * point.log_stretch - fast_log(narrowing) / 2 + log_fit(shape, line.rows + sign, fast_log(rate))
        is_trusted = rate > LEAST_LEFT * line.rate
        terms[i] = term if is_trusted else np.nan
        untrusted += not is_trusted
    return untrusted


@kernel
def add_with_labels(
    series: KnotScatters,
    prior: LinePrior,
    segments: tuple[np.ndarray, np.ndarray, np.ndarray],
    points: np.ndarray,
    labels_before: np.ndarray,
    sums: LogSums,
) -> None:
    """Add these segments' terms for some new labels, which are in order. `labels_before` counts them by knot."""
    starts, stops, log_chances = segments
    scatters = scatters_of(series, starts, stops)
    scratch = np.empty(len(sums.peaks))
    for i in range(len(starts)):
        first, last = labels_before[starts[i]], labels_before[stops[i]]
        if first == last:
            continue
        ends = (series.positions[starts[i]], series.positions[stops[i] - 1])
        line = line_of(scatter_at(scatters, i * FIELDS, 1), ends[0], ends[1], prior)
        terms = scratch[: last - first]
        _fill_changed(line, prior.shape, 1, points, first, terms)
        terms += _log_rest(line, log_chances[i], 1, prior)
        add_terms(terms, sums.peaks[first:], sums.totals[first:])


@step
def _refitted(
    rows: RowPoints, first: int, last: int, left_out: int, ends: tuple[float, float], prior: LinePrior
) -> Line[float]:
    """The line through the rows from `first` up to `last` less one copy of one, fitted afresh."""
    stride = len(rows.alone) // FIELDS
    so_far = EMPTY
    for row in range(first, last):
        copies = rows.copies[row] - (row == left_out)
        if not copies:
            continue
        table = rows.alone if so_far.rows == 0 else rows.bridges if row == left_out + 1 else rows.given_earlier
        one = scatter_at(table, row, stride)
        point = Scatter(copies, one.log_stretch, copies * one.weight, one.x, one.z, 0.0, 0.0, 0.0)
        so_far = joined(so_far, point) if so_far.rows else point
    return line_of(so_far, ends[0], ends[1], prior)


@inline
def _bound(line: Line[float], shape: float, weight: float, residual: float, variance: float) -> float:
    """The term of `_fill_changed` without such a point, or inf if that cannot be trusted."""
    narrowing, rate = _with_point(line, -weight, residual, variance)
    if narrowing <= 0 or rate < LEAST_LEFT * line.rate:
        return np.inf
    return -fast_log(narrowing) / 2 + log_fit(shape, line.rows - 1, fast_log(rate))  # No `log_stretch` is below 0.


@inline
def _end_bound(line: Line[float], shape: float, points: np.ndarray, row: int) -> float:
    """The same for one row of a table."""
    point = scatter_at(points, row, len(points) // FIELDS)
    mean, variance = height(line, point.x)
    return _bound(line, shape, point.weight, point.z - mean, variance)


@inline
def _inner_bound(line: Line[float], shape: float, extremes: np.ndarray) -> float:
    """No term of `_fill_changed` is above this, for points within these `extremes`, as `_widen` has them."""
    weight, least_x, most_x, least_z, most_z = extremes[0], extremes[1], extremes[2], extremes[3], extremes[4]
    one_mean, one_variance = height(line, least_x)
    other_mean, other_variance = height(line, most_x)
    residual = max(most_z - min(one_mean, other_mean), max(one_mean, other_mean) - least_z)
    return _bound(line, shape, weight, residual, max(one_variance, other_variance))


@inline
def _widen(extremes: np.ndarray, points: np.ndarray, row: int) -> None:
    """Take one more point into the largest weight, the least and the most x, and the least and the most z."""
    point = scatter_at(points, row, len(points) // FIELDS)
    extremes[0] = max(extremes[0], point.weight)
    extremes[1], extremes[2] = min(extremes[1], point.x), max(extremes[2], point.x)
    extremes[3], extremes[4] = min(extremes[3], point.z), max(extremes[4], point.z)


@step
def _add_without(
    line: Line[float],
    log_rest: float,
    points: np.ndarray,
    some: tuple[int, int],
    segment: tuple[int, int],
    ends: tuple[float, float],
    rows: RowPoints,
    prior: LinePrior,
    sums: LogSums,
    scratch: np.ndarray,
) -> None:
    """Add one segment's terms for `some` of its rows, whose points within it are in this table."""
    first, last = some
    terms = scratch[: last - first]
    if _fill_changed(line, prior.shape, -1, points, first, terms):
        for i in range(len(terms)):
            if np.isnan(terms[i]):
                rest = _refitted(rows, segment[0], segment[1], first + i, ends, prior)
                fit = log_fit(prior.shape, rest.rows, np.log(rest.rate))
                terms[i] = rest.log_stretch - line.log_stretch - np.log(rest.narrowing) / 2 + fit
    for i in range(len(terms)):
        terms[i] += log_rest
    add_terms(terms, sums.peaks[first:], sums.totals[first:])


@kernel
def add_without_labels(
    series: KnotScatters,
    prior: LinePrior,
    segments: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: RowPoints,
    floor: float,
    sums: LogSums,
) -> int:
    """Add these segments' terms for the training labels, and return how many there were.

    A segment's first and last rows have one neighbour in it. The others have two. Each of those three kinds is skipped
    if a bound puts all its terms under the floor.
    """
    starts, stops, log_chances = segments
    scatters = scatters_of(series, starts, stops)
    scratch = np.empty(len(sums.peaks))
    extremes = np.empty(5)
    reached = count = 0
    for i in range(len(starts)):
        first, last = series.rows_before[starts[i]], series.rows_before[stops[i]]
        if i == 0 or starts[i - 1] != starts[i]:
            extremes[:] = (0.0, np.inf, -np.inf, np.inf, -np.inf)
            reached = first + 1
        while reached < last - 1:
            _widen(extremes, rows.given_both, reached)
            reached += 1
        if first == last:
            continue

        ends = (series.positions[starts[i]], series.positions[stops[i] - 1])
        line = line_of(scatter_at(scatters, i * FIELDS, 1), ends[0], ends[1], prior)
        log_rest = _log_rest(line, log_chances[i], -1, prior)
        whole = (first, last)
        if last - first == 1:
            _add_without(line, log_rest, rows.alone, whole, whole, ends, rows, prior, sums, scratch)
            continue
        for points, row in ((rows.given_later, first), (rows.given_earlier, last - 1)):
            if log_rest + _end_bound(line, prior.shape, points, row) > floor:
                _add_without(line, log_rest, points, (row, row + 1), whole, ends, rows, prior, sums, scratch)
        if last - first > 2 and log_rest + _inner_bound(line, prior.shape, extremes) > floor:
            _add_without(
                line, log_rest, rows.given_both, (first + 1, last - 1), whole, ends, rows, prior, sums, scratch
            )
            count += last - first
    return count
