"""The training rows and their likelihood, put as the kernels take them."""

import math

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import LANES, aligned_zeros
from epicurus.models.likelihoods.conjugate import ClassShares, Conjugate, EventRates, MeanAndVariance
from epicurus.models.likelihoods.gamma import MeanAndShape, given_shape
from epicurus.models.logspace import STIRLING_FROM, double, log_gamma_rest

from .cells import Cells
from .kernels.layout import GAMMA, LEAST_PLAIN, POISSON, Factors, NumberLeaves, Tail, Training

TABLED_EVENTS = 1 << 12
TABLED_ROWS = 1 << 11
"""Leaves with more events, or more rows, use Stirling's series in place of a table."""
TABLED_FACTORS = 800
TABLED_COUNTS = 400
"""Plain likelihoods are tabled for leaves of fewer rows than the first, or of fewer than the second in both classes."""
ORDINARY_SIZE = 2.0**13
"""Statistics that are no larger than this on average are summed as they are."""
MOST_RESTS = 1 << 22
"""A billion gamma labels have tens of thousands of shapes, whose table then has fewer rows."""
FLOAT_BITS = 52
"""A float holds any whole number of this many bits, and the sum of two."""
EXACT_BITS = 51
"""Inclusion and exclusion is exact on whole numbers whose sizes add up to under 2^51."""


def number_leaves(leaves: Conjugate, rows: int) -> NumberLeaves:
    """The prior of numeric leaves with up to so many rows. For classes, one that is never read."""
    if isinstance(leaves, MeanAndVariance):
        strength, shape, rate = leaves.settings().tolist()
        return NumberLeaves(strength=strength, shape=shape, rate=rate)
    if isinstance(leaves, EventRates):
        shape = double(leaves.shape).item()
        rests = log_gamma_rest(shape + torch.arange(TABLED_EVENTS, dtype=torch.float64))
        return NumberLeaves(POISSON, shape=shape, mean=float(leaves.labels.mean), rests=rests[None].numpy())
    if isinstance(leaves, MeanAndShape):
        needed = math.ceil(STIRLING_FROM / leaves.shapes.min().item())
        counts = torch.arange(
            min(max(min(TABLED_ROWS, MOST_RESTS // len(leaves.shapes)), needed), rows + 1), dtype=torch.float64
        )
        weights, _ = given_shape(leaves.strength, leaves.shapes[:, None], counts, counts)
        return NumberLeaves(
            GAMMA,
            strength=leaves.strength,
            shapes=leaves.shapes.numpy(),
            by_shape=-log_gamma_rest(leaves.shapes).numpy(),
            rests=log_gamma_rest(weights).numpy(),
            outgrows_table=len(counts) <= rows,
            ceiling=-leaves.log_constant - math.log(len(leaves.shapes)),
        )
    return NumberLeaves()


def tails_of(leaves: Conjugate, by_class: np.ndarray, by_rows: np.ndarray) -> tuple[Tail, Tail]:
    """How the two tables of a leaf's log likelihood go on."""
    of_class = of_rows = Tail()
    if isinstance(leaves, ClassShares):
        concentration = double(leaves.concentration).item()
        of_class = Tail(sign=1.0, shape=concentration)
        of_rows = Tail(sign=-1.0, shape=concentration, multiple=float(len(leaves.labels.classes)))
    elif isinstance(leaves, MeanAndVariance):
        strength, shape, _ = leaves.settings().tolist()
        of_rows = Tail(sign=1.0, shape=shape, pace=0.5, strength=strength)
    return _joined_to(by_class, of_class), _joined_to(by_rows, of_rows)


def _joined_to(table: np.ndarray, tail: Tail) -> Tail:
    """The tail with the offset at which it meets the table's last entry."""
    last = len(table) - 1
    at_last = tail.sign * math.lgamma(tail.multiple * tail.shape + tail.pace * last)
    if tail.strength:
        at_last -= math.log(tail.strength + last) / 2
    return tail._replace(offset=float(table[last] - at_last))


def summed_statistics(leaves: Conjugate, y: torch.Tensor) -> np.ndarray:
    """What the kernels sum of each numeric label: 2 × rows. Counts have no second statistic, so theirs is 0."""
    _, *own = leaves.labels.statistics(y).numpy().T
    return np.stack(own if len(own) > 1 else [own[0], np.zeros(len(y))])


def _in_parts(statistics: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Parts × statistics × rows that add up to these, largest first. Ordinary labels have one part.

    The kernels find most sums by subtraction, which would leave the rounding of a wild label in leaves that lack it.
    So large statistics give their leading bits to parts of their own, whose sums over the `copies` are exact.
    """
    parts: list[np.ndarray] = []
    rest = statistics
    while True:
        sizes = (np.abs(rest) * copies).sum(1, keepdims=True)
        wild = (sizes > ORDINARY_SIZE * copies.sum()) & np.isfinite(sizes)
        if not wild.any():
            return np.stack([*parts, rest] if rest.any() or not parts else parts)
        unit = np.ldexp(1.0, np.frexp(sizes)[1] - EXACT_BITS)
        parts.append(np.trunc(rest / unit, where=wild, out=np.zeros_like(rest)) * unit)
        rest = rest - parts[-1]


def _for_exact_sums(parts: np.ndarray) -> np.ndarray:
    """Parts × statistics × rows, without the last bits, which a sum of them all would round away in any case.

    A leaf's sums are then the very same numbers by whatever additions and subtractions they are found.
    """
    unit = np.ldexp(1.0, np.frexp(np.abs(parts).sum(-1, keepdims=True))[1] - FLOAT_BITS)
    return np.rint(parts / unit) * unit


def _factors(cells: Cells, by_class: np.ndarray, by_rows: np.ndarray) -> Factors:
    """From the two tables of a leaf's log likelihood. `by_rows` is -inf for no rows."""
    if cells.numeric or len(cells.copies):
        return Factors()
    if cells.classes == 2:
        first, second = np.minimum(WORD_BITS * np.diff(cells.class_starts[:3]) + 1, min(TABLED_COUNTS, len(by_class)))
        # Entries for more rows than there are stay unread.
        by_total = sliding_window_view(np.append(by_rows, np.full(first + second, -math.inf)), second)[:first]
        table = np.exp(by_class[:first, None] + by_class[:second] + by_total)
        return Factors(by_both_classes=table.ravel(), tabled_counts=table.shape)
    # Each row takes the same amount from one table to the other, so that no class's factor is above 1.
    counts = np.arange(min(TABLED_FACTORS, len(by_class)))
    moved = counts * (by_class[counts[1:]] / counts[1:]).max()
    counts = counts[np.maximum.accumulate(by_rows[counts] + moved) < -LEAST_PLAIN]
    return Factors(np.exp(by_class[counts] - moved[counts]), np.exp(by_rows[counts] + moved[counts]))


def training_of(
    cells: Cells,
    by_class: np.ndarray,
    by_rows: np.ndarray,
    leaves: NumberLeaves,
    statistics: np.ndarray | None,
    tails: tuple[Tail, Tail] = (Tail(), Tail()),
) -> Training:
    """`statistics` is 2 × labelled rows, or None for classes."""
    tests, words = cells.tests.shape
    columns = aligned_zeros((words, LANES * math.ceil(max(tests, 1) / LANES)), np.uint64)
    columns[:, :tests] = cells.tests.T
    by_bit = np.zeros((2, 0, 0))
    passes = np.zeros((0, 0), np.uint8)
    if statistics is not None:
        places = cells.places[: statistics.shape[1]]
        copies = cells.copies_at(places)
        parts = _in_parts(statistics, copies) * copies
        if leaves.kind == GAMMA:  # The kernels know a leaf again by its sums.
            parts = _for_exact_sums(parts)
        by_bit = np.zeros((2, len(parts), WORD_BITS * words))
        by_bit[..., places] = parts.swapaxes(0, 1)
    if statistics is not None or len(cells.copies):
        passes = np.zeros((WORD_BITS * words, columns.shape[1] + LANES), np.uint8)
        passes[:, :tests] = np.unpackbits(cells.tests.view(np.uint8), axis=1, bitorder="little").T
    unless_empty = np.append(-math.inf, by_rows[1:])
    return Training(
        columns=columns,
        class_starts=cells.class_starts,
        by_class=by_class,
        by_rows=by_rows,
        by_rows_unless_empty=unless_empty,
        factors=_factors(cells, by_class, unless_empty),
        logs=np.log(np.maximum(np.arange(tests + 1), 1)),
        numeric=statistics is not None,
        leaves=leaves,
        z=by_bit[0],
        second=by_bit[1],
        passes=passes,
        copies=cells.copies,
        class_tail=tails[0],
        rows_tail=tails[1],
    )
