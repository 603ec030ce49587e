"""The arrays that the kernels share: the training rows, and what is known of the one cell that is *open*.

Tests that split the open cell's rows the same way form a *group*, which is scored once. With G groups, *side* g holds
the rows that pass the first test of group g, and side G + g those that fail it. Two groups cut the cell into four
*quarters*. So a leaf at most two tests below the cell is the whole cell, a side or a quarter.
"""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import LANES, aligned_zeros, inline

Number = TypeVar("Number", int, float)

WHOLE = -1
"""Where an array by side keeps the entry of the whole cell."""
INVALID = -1
"""The side of a test that sends all the cell's rows one way."""
LONE = -1
"""The column of a group whose tests are each the only valid one of their column."""
NEVER = -1e300
"""Stands for -inf as a maximum that is then subtracted, where -inf - -inf would be NaN."""


NORMAL, POISSON, GAMMA = range(3)
"""The kinds of numeric leaf."""
LEAST_PLAIN = -340.0
"""A cell whose log likelihood is above this is scored in plain likelihoods, which saves an exponential for each split.
No leaf is less likely than a cell that holds it, so the product of two is above exp(-680), which a float can hold."""
BATCH = 256
"""Query rows that are evaluated together, so that their shares stay in the processor's cache."""
ROWS_AT_ONCE = 4
"""Training rows that are added to the running sums in one pass."""
LEAVES_AT_ONCE = 2048
"""Numeric leaves that are gathered to be scored together."""
MOST_KNOWN = 1 << 15
"""Gamma leaves that a thread remembers. More would not stay in the processor's cache."""


class NumberLeaves(NamedTuple):
    """The prior of a numeric leaf, with its costly functions in tables. Each kind reads only the fields that it has."""

    kind: int = NORMAL
    strength: float = 1.0
    shape: float = 1.0
    rate: float = 1.0
    mean: float = 1.0  # Poisson.
    rests: np.ndarray = np.zeros((0, 0))  # `log_gamma_rest` of the posterior's shape: 1 × events, or shapes × rows.
    shapes: np.ndarray = np.zeros(0)  # Gamma, like the rest.
    by_shape: np.ndarray = np.zeros(0)  # What each row adds to the log likelihood.
    outgrows_table: bool = False  # Whether a leaf can have more rows than `rests`.
    ceiling: float = 0.0  # What a shape's term has over the log likelihood given that shape.


class Tail(NamedTuple):
    """How a table of log likelihoods goes on past its end. For a count n, it is

    offset + sign · log Γ(multiple · shape + pace · n) - ½ log(strength + n), or with no strength without the last term.
    """

    offset: float = 0.0
    sign: float = 0.0
    shape: float = 1.0
    multiple: float = 1.0
    pace: float = 1.0
    strength: float = 0.0


class Factors(NamedTuple):
    """The plain likelihood of a leaf of classes, which is 0 if it is empty. These tables cover only small leaves."""

    by_class: np.ndarray = np.zeros(0)
    by_rows: np.ndarray = np.zeros(0)  # The likelihood is this times the product of `by_class` over the classes.
    by_both_classes: np.ndarray = np.zeros(0)  # Or with two classes it is here: a flat table by the count of each.
    tabled_counts: tuple[int, int] = (0, 0)  # That table's shape.


class Training(NamedTuple):
    """The training rows, as bits laid out as in `Cells`, and their likelihood.

    A leaf's log likelihood is Σ_k by_class[count of class k] + by_rows[labelled rows]. Numeric labels are all of one
    class, and add a score that depends on the sums of two statistics: the label z in standard units, and a `second`,
    which is z² in a Normal leaf and log z in a gamma leaf.

    A statistic is the sum of its *parts*, which are summed apart. Only wild labels make more than one.
    """

    columns: np.ndarray  # words × tests: the rows that pass. The tests are padded to a multiple of LANES.
    class_starts: np.ndarray  # The first word of each class, then of the rows without a label, and then the end.
    by_class: np.ndarray
    by_rows: np.ndarray
    by_rows_unless_empty: np.ndarray  # The same, but -inf for no rows.
    factors: Factors
    logs: np.ndarray  # log(max(i, 1)), for any number i of tests.
    numeric: bool
    leaves: NumberLeaves
    z: np.ndarray  # parts × bits
    second: np.ndarray  # parts × bits
    passes: np.ndarray  # bits × padded tests, for numeric labels or counted rows: 1 or 0.
    copies: np.ndarray  # By bit: how many times the row stands, which `z` and `second` include. Empty if always once.
    class_tail: Tail
    rows_tail: Tail


class Packed(NamedTuple):
    """The open cell's rows alone, in fewer words than all the rows take."""

    by_test: np.ndarray  # words × tests: the rows that pass.
    by_group: np.ndarray  # words × groups: the rows that pass the group's first test.
    occupied: np.ndarray  # By word: the bits that hold a row.
    class_starts: np.ndarray
    hashes: np.ndarray  # By test.
    slots: np.ndarray  # A hash table of groups.


class Groups(NamedTuple):
    """Which tests split the open cell alike, and have the same prior in it and in its sides."""

    side_of_test: np.ndarray  # By test: the side that passes it, or INVALID.
    first_test: np.ndarray  # By group.
    members: np.ndarray  # By group: its number of tests, as a float.
    column: np.ndarray  # By group: that of all its tests, or LONE.
    rivals: np.ndarray  # By group: the valid tests in the column of any one of its tests.
    column_starts: np.ndarray  # Each column's first test, and then the end. It is the same for every cell.


class Statistics(NamedTuple):
    """What the likelihood needs to know of some sets of rows, which index the last axes."""

    counts: np.ndarray  # First axis: the classes, and then the rows without a label.
    rows: np.ndarray  # Those with a label.
    total: np.ndarray  # Σ z. First axis: the parts.
    second: np.ndarray  # The same for the second statistic.


class Running(NamedTuple):
    """By test: the sums over the rows that pass both that test and the group being summed."""

    total: np.ndarray
    second: np.ndarray
    copies: np.ndarray  # By group: those of the row being counted that pass.
    afresh: np.ndarray  # By group: whether it is summed from nothing, or from the group before.
    reach: np.ndarray  # By group: how many tests it, and those that go on from it, need the sums of.
    changed: np.ndarray  # The rows that join or leave, from one group to the next.
    changes: np.ndarray  # What each of them adds to the two sums.


class Known(NamedTuple):
    """Gamma leaves that have been summed over their shapes. Many paths of tests make the same leaf."""

    by_hash: np.ndarray  # slots × 4: the last leaf that had this hash, as its rows and its two sums; and its number.
    answers: (
        np.ndarray
    )  # By a leaf's number, in a ring: the score, or else the mean and the variance of one more label.
    next_number: np.ndarray  # In its one entry.


class BySize(NamedTuple):
    """A batch's new gamma leaves, roughly from the smallest to the largest, with room to sum over their shapes."""

    new: np.ndarray  # In the batch, before sorting.
    place: np.ndarray  # In the batch.
    entry: np.ndarray  # In the table of `rests`.
    rows: np.ndarray
    total: np.ndarray
    second: np.ndarray
    misfit: np.ndarray  # rows · log(the mean of z) - Σ log z
    term: np.ndarray  # The log term of the shape at hand.
    largest: np.ndarray  # The largest log term so far.
    ratio: np.ndarray  # The sum so far, as a multiple of that term.
    mean: np.ndarray  # The same, with each term times the mean of one more label.
    square: np.ndarray  # The same for the mean of its square.


class Batch(NamedTuple):
    """Some numeric leaves to be scored together."""

    rows: np.ndarray  # As floats.
    total: np.ndarray
    second: np.ndarray
    score: np.ndarray
    variance: np.ndarray  # Of one more label, while `score` has its mean.
    place: np.ndarray  # In a table: for gamma, the answers of the known leaves.
    known_scores: Known
    known_moments: Known
    by_size: BySize


class Scores(NamedTuple):
    """The open cell's log likelihoods, which are the same for all the priors that take the same columns."""

    leaf: np.ndarray  # By side: as one leaf.
    splits: np.ndarray  # groups × sides: the side as two leaves ÷ the column's valid tests, or -inf if invalid.
    plain: np.ndarray  # In its one entry: whether `splits` has likelihoods in place of their logs, and 0 if invalid.
    best_split: np.ndarray  # By side: the log of the best of `splits`, or NEVER.
    splits_over_best: np.ndarray  # By side: Σ_tests exp(split - best_split).
    valid_tests: np.ndarray  # By side, as a float.
    valid_columns: np.ndarray  # By side, as a float: the columns that have a valid test.
    in_column: np.ndarray  # By side: room to count one column's valid tests.


class Weights(NamedTuple):
    """The subtrees of each side under one prior. Their total is kept as a ratio, which saves a logarithm a side."""

    log_stop: np.ndarray  # The prior and the likelihood of the side as a leaf.
    log_split: np.ndarray  # The prior of a split by any one valid test.
    log_best: np.ndarray  # The best subtree.
    total_over_best: np.ndarray


class Scratch(NamedTuple):
    """All that is known of the open cell. Opening the next one overwrites it, so each thread has its own."""

    packed: Packed
    groups: Groups
    sides: Statistics
    pairs: Statistics  # groups × groups, below the diagonal: the rows that pass both.
    running: Running
    batch: Batch
    scores: Scores
    weights: Weights
    by_row: bool | None  # None if counting bits is enough. Kernels are then compiled without numbers and copies.


def side_room(width: int) -> int:
    """The length of an array by side, for so many padded tests: all the sides, and WHOLE beyond them."""
    # An odd number of cache lines to spare keeps the rows of a table from falling in the same few cache sets.
    return 2 * width + 3 * LANES


def new_scratch(training: Training, column_starts: np.ndarray, levels: int) -> Scratch:
    """Room to work on cells that have this many levels of tests below them."""
    words, width = training.columns.shape
    kinds = len(training.class_starts) - 1
    sides = side_room(width)
    paired = 2 * LANES * math.ceil(width / (2 * LANES)) if levels > 1 else 0
    parts = len(training.z)
    packed = Packed(
        by_test=aligned_zeros((words, width), np.uint64),
        by_group=aligned_zeros((words, width), np.uint64),
        occupied=np.empty(words, np.uint64),
        class_starts=np.zeros(kinds + 1, np.int64),
        hashes=aligned_zeros(width, np.uint64),
        slots=np.empty(1 << (2 * width).bit_length(), np.int32),
    )
    groups = Groups(
        side_of_test=np.full(column_starts[-1], INVALID, np.int64),
        first_test=np.empty(width, np.int64),
        members=np.empty(width),
        column=np.empty(width, np.int64),
        rivals=np.empty(width, np.uint64),
        column_starts=column_starts,
    )
    of_sides = Statistics(np.zeros((kinds, sides), np.uint32), np.zeros(sides, np.uint32), *np.zeros((2, parts, sides)))
    of_pairs = Statistics(
        counts=aligned_zeros((kinds, paired, paired), np.uint32),
        rows=aligned_zeros((paired, paired), np.uint32),
        total=np.zeros((parts, paired, paired)),
        second=np.zeros((parts, paired, paired)),
    )
    leaf, *totals = aligned_zeros((6, sides))
    scores = Scores(leaf, aligned_zeros((paired, sides)), np.zeros(1, bool), *totals)
    changed = WORD_BITS * words + ROWS_AT_ONCE if training.numeric else 0
    running = Running(
        total=aligned_zeros(width + LANES),
        second=aligned_zeros(width + LANES),
        copies=np.zeros(width, np.uint32),
        afresh=np.zeros(width, bool),
        reach=np.zeros(width, np.uint64),
        changed=np.empty(changed, np.uint64),
        changes=np.empty((changed, 2)),
    )
    batch = _new_batch(training, sides, quarters=2 * paired**2)
    by_row = True if training.numeric or len(training.copies) else None
    weights = Weights(*aligned_zeros((4, sides)))
    return Scratch(packed, groups, of_sides, of_pairs, running, batch, scores, weights, by_row)


def _new_batch(training: Training, sides: int, quarters: int) -> Batch:
    """Room for all the sides, or the quarters that any one group makes, or a leaf for each of a batch of query rows."""
    room = max(2 * sides, BATCH + LANES, min(quarters, LEAVES_AT_ONCE) if training.numeric else 0)
    for_gamma = _new_for_gamma(room, quarters) if training.leaves.kind == GAMMA else _NOT_GAMMA
    rows, total, second, score, variance = aligned_zeros((5, room))
    return Batch(rows, total, second, score, variance, aligned_zeros(room, np.uint32), *for_gamma)


def _new_for_gamma(batch: int, quarters: int) -> tuple[Known, Known, BySize]:
    slots = 1 << max(2 * batch, min(4 * quarters, MOST_KNOWN - 1)).bit_length()
    # Numbers start well past the ring's length, so that a free slot looks like a leaf that has been forgotten.
    scores, moments = (Known(aligned_zeros((slots, 4)), np.empty((slots, 2)), np.array([2 * slots])) for _ in range(2))
    room = batch + 3 * LANES  # Vector loops run past the last leaf.
    by_size = BySize(*np.zeros((3, room), np.uint32), *aligned_zeros((len(BySize._fields) - 3, room)))
    return scores, moments, by_size


_NOT_GAMMA = _new_for_gamma(0, 0)
"""Other leaves need these only for their types."""


class Quarters(NamedTuple, Generic[Number]):
    """A number for each quarter of two groups a and b, by which of the two its rows pass."""

    both: Number
    only_a: Number
    only_b: Number
    neither: Number


@inline
def quarters(both: Number, in_a: Number, in_b: Number, whole: Number) -> Quarters[Number]:
    """A sum over the rows of each quarter, by inclusion and exclusion."""
    return Quarters(both, in_a - both, in_b - both, whole - in_a - in_b + both)


@inline
def quarters_of(by_side: np.ndarray, by_pair: np.ndarray, a: int, b: int) -> Quarters[float]:
    """One statistic of the quarters of two groups."""
    return quarters(float(by_pair[a, b]), float(by_side[a]), float(by_side[b]), float(by_side[WHOLE]))


@inline
def padded(length: int) -> int:
    """A length at which vector loops leave no remainder. What they compute past the true length is never used."""
    return (length + 2 * LANES - 1) // (2 * LANES) * (2 * LANES)
