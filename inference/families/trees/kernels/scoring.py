"""Opening a cell: the statistics and the log likelihood of every leaf up to two tests below it.

Only the rows that pass both groups of a pair are counted. The other three quarters follow by subtraction.
"""

import numpy as np

from epicurus.inference.algorithms.machine import LANES, count_shared, inline, popcount, step

from .batches import put_quarters, put_sides, quarters_at, quarters_before, set_quarters
from .copies import count_copies, looked_up
from .grouping import group_tests, pack_rows
from .layout import (
    LEAST_PLAIN,
    WHOLE,
    Batch,
    Factors,
    NumberLeaves,
    Packed,
    Quarters,
    Scores,
    Scratch,
    Statistics,
    Tail,
    Training,
    padded,
    quarters,
    quarters_of,
)
from .numbers import score_leaves
from .running import sum_sides
from .totals import total_splits


@step
def open_cell(cell: np.ndarray, training: Training, levels: int, scratch: Scratch) -> int:
    """Do all the work on a cell that is the same for every prior, and return its number of groups.

    `levels` is how many levels of tests are allowed below it: 0, 1 or 2.
    """
    packed = scratch.packed
    scores = scratch.scores
    pack_rows(cell, training.columns, training.class_starts, len(packed.hashes) if levels else 0, packed)
    count = group_tests(packed, scratch.groups) if levels else 0
    scores.plain[0] = False
    if not len(training.copies):
        _count_sides(packed, count, scratch.sides)
        _score_sides(training, count, scratch.sides, scores.leaf)
        if levels > 1:
            _count_pairs(packed, count, scratch.pairs.counts)
            _score_pairs(training, count, scratch.sides, scratch.pairs, scratch.batch, scores)
    _score_by_row(scratch.by_row, cell, training, count, levels, scratch)
    total_splits(scratch.groups, count, levels, training.logs, scores)
    return count


@step
def _score_by_row(
    by_row: bool | None, cell: np.ndarray, training: Training, count: int, levels: int, scratch: Scratch
) -> None:
    """The scores that counting bits cannot give. numba compiles no branch that an argument of None rules out."""
    if by_row is not None:
        sides = scratch.sides
        pairs = scratch.pairs
        scores = scratch.scores
        first_test = scratch.groups.first_test[:count]
        if len(training.copies):
            count_copies(cell, training, first_test, levels > 1, scratch.running.copies, sides, pairs)
            _score_copies(training, count, levels, sides, pairs, scores.leaf, scores.splits)
        if training.numeric:
            for part in range(len(training.z)):
                sum_sides(cell, training, part, first_test, levels > 1, scratch.running, sides, pairs)
            _add_number_scores(training.leaves, count, levels, sides, pairs, scratch.batch, scores.leaf, scores.splits)


@inline
def _count_sides(packed: Packed, groups: int, sides: Statistics) -> None:
    """Count each class in the whole cell and in each side."""
    counts = sides.counts
    for k in range(len(counts)):
        whole = 0
        for group in range(groups):
            counts[k, group] = 0
        for word in range(packed.class_starts[k], packed.class_starts[k + 1]):
            whole += popcount(packed.occupied[word])
            for group in range(groups):
                counts[k, group] += popcount(packed.by_group[word, group])
        counts[k, WHOLE] = whole
        for group in range(groups):
            counts[k, groups + group] = whole - counts[k, group]


@inline
def _score_sides(training: Training, groups: int, sides: Statistics, leaf: np.ndarray) -> None:
    """Fill `sides.rows`, and what the counts give the log likelihood of the whole cell and of each side."""
    classes = len(sides.counts) - 1
    for side in range(WHOLE, 2 * groups):
        rows = 0
        score = 0.0
        for k in range(classes):
            rows += sides.counts[k, side]
            score += training.by_class[sides.counts[k, side]]
        sides.rows[side] = rows
        leaf[side] = score + training.by_rows[rows]


@step
def _count_pairs(packed: Packed, groups: int, counts: np.ndarray) -> None:
    """Count each class in the rows that pass each pair of groups."""
    width = counts.shape[2]
    for k in range(len(counts)):
        first_word = packed.class_starts[k]
        end_word = packed.class_starts[k + 1]
        if k == len(counts) - 1 and first_word == end_word:  # No row lacks a label.
            return
        for a in range(groups):
            for b in range(0, a, LANES):
                count_shared(packed.by_group, first_word, end_word, a, b, counts, (k * width + a) * width + b)


@step
def _score_pairs(
    training: Training, groups: int, sides: Statistics, pairs: Statistics, batch: Batch, scores: Scores
) -> None:
    """Fill `splits`, in plain likelihoods if the tables and a float can hold them."""
    classes = len(sides.counts) - 1
    factors = training.factors
    unlabelled = sides.counts[classes, WHOLE] > 0
    likely = scores.leaf[WHOLE] > LEAST_PLAIN and not unlabelled
    most_first, most_second = factors.tabled_counts
    if likely and classes == 2 and sides.counts[0, WHOLE] < most_first and sides.counts[1, WHOLE] < most_second:
        scores.plain[0] = True
        _fill_splits_by_table(factors, groups, sides, pairs, batch.place, scores.splits)
    elif likely and sides.rows[WHOLE] < len(factors.by_rows):
        scores.plain[0] = True
        _fill_splits(
            factors.by_class, factors.by_rows, np.bool_(True), groups, sides, pairs, batch.score, scores.splits
        )
    else:
        # If every row has a label, the table itself can say which quarters are empty.
        by_rows = training.by_rows if unlabelled else training.by_rows_unless_empty
        _fill_splits(training.by_class, by_rows, np.bool_(False), groups, sides, pairs, batch.score, scores.splits)


@inline
def _times(first: float, second: float, plain: bool) -> float:
    """The product of two likelihoods, which are either plain or logs."""
    return first * second if plain else first + second


@inline
def _in_table(table: np.ndarray, places: Quarters[int]) -> Quarters[float]:
    return Quarters(table[places.both], table[places.only_a], table[places.only_b], table[places.neither])


@inline
def _each_times(first: Quarters[float], second: Quarters[float], plain: bool) -> Quarters[float]:
    return Quarters(
        _times(first.both, second.both, plain),
        _times(first.only_a, second.only_a, plain),
        _times(first.only_b, second.only_b, plain),
        _times(first.neither, second.neither, plain),
    )


@inline
def _unless_empty(scores: Quarters[float], labelled: Quarters, unlabelled: Quarters) -> Quarters[float]:
    return Quarters(
        scores.both if labelled.both + unlabelled.both else -np.inf,
        scores.only_a if labelled.only_a + unlabelled.only_a else -np.inf,
        scores.only_b if labelled.only_b + unlabelled.only_b else -np.inf,
        scores.neither if labelled.neither + unlabelled.neither else -np.inf,
    )


@inline
def _fill_splits(
    by_class: np.ndarray,
    by_rows: np.ndarray,
    plain: bool,
    groups: int,
    sides: Statistics,
    pairs: Statistics,
    room: np.ndarray,
    splits: np.ndarray,
) -> None:
    """splits[b, side] = L(side ∧ b) · L(side ∧ ¬b). A pair's four leaves serve both orders of its tests.

    An empty quarter has the likelihood 0, which rules out the splits that would leave it. Each term of the likelihood
    has a loop of its own, which is then short enough to keep all that it needs in registers.
    """
    counts = sides.counts
    classes = len(counts) - 1
    size = np.uint64(groups)
    for a in range(size):
        splits[a, a] = splits[a, size + a] = 0.0 if plain else -np.inf
        for b in range(a):
            pairs.rows[a, b] = pairs.counts[0, a, b]
        for k in range(1, classes):
            for b in range(a):
                pairs.rows[a, b] += pairs.counts[k, a, b]
        _look_up(by_rows, a, sides.rows, pairs.rows, np.bool_(True), plain, room)
        for k in range(classes if classes > 1 else 0):  # Numeric labels have no term for their one class.
            if counts[k, WHOLE]:
                _look_up(by_class, a, counts[k], pairs.counts[k], np.bool_(False), plain, room)
        if counts[classes, WHOLE]:
            for b in range(a):
                rows = quarters_of(sides.rows, pairs.rows, a, b)
                unlabelled = quarters_of(counts[classes], pairs.counts[classes], a, b)
                set_quarters(room, b, _unless_empty(quarters_at(room, b), rows, unlabelled))
        for b in range(a):
            _put_splits(quarters_at(room, b), plain, size, a, b, splits)


@inline
def _look_up(
    table: np.ndarray,
    a: np.uint64,
    by_side: np.ndarray,
    by_pair: np.ndarray,
    afresh: bool,
    plain: bool,
    out: np.ndarray,
) -> None:
    """Multiply the likelihoods of the quarters that group a makes by a table's entries for one of their counts."""
    in_a = np.uint64(by_side[a])
    whole = np.uint64(by_side[WHOLE])
    for b in range(a):
        factors = _in_table(table, quarters(np.uint64(by_pair[a, b]), in_a, np.uint64(by_side[b]), whole))
        set_quarters(out, b, factors if afresh else _each_times(quarters_at(out, b), factors, plain))


@inline
def _put_splits(scores: Quarters[float], plain: bool, groups: int, a: int, b: int, splits: np.ndarray) -> None:
    splits[b, a] = _times(scores.both, scores.only_a, plain)
    splits[b, groups + a] = _times(scores.only_b, scores.neither, plain)
    splits[a, b] = _times(scores.both, scores.only_b, plain)
    splits[a, groups + b] = _times(scores.only_a, scores.neither, plain)


@inline
def _fill_splits_by_table(
    factors: Factors, groups: int, sides: Statistics, pairs: Statistics, room: np.ndarray, splits: np.ndarray
) -> None:
    """`_fill_splits` for a small cell of two classes, with one look-up a leaf in place of three.

    A leaf's place in the table is linear in its counts, so the places too follow by inclusion and exclusion.
    """
    counts = sides.counts
    size = np.uint64(groups)
    width = np.uint64(factors.tabled_counts[1])
    of_whole = width * counts[0, WHOLE] + counts[1, WHOLE]
    of_groups = room[:groups]
    of_pairs = room[groups:]
    for a in range(size):
        splits[a, a] = splits[a, size + a] = 0.0
        of_a = of_groups[a] = width * counts[0, a] + counts[1, a]
        for b in range(np.uint64(padded(np.int64(a)))):  # This part can use vector instructions.
            pairs.rows[a, b] = pairs.counts[0, a, b] + pairs.counts[1, a, b]
            of_pairs[b] = width * pairs.counts[0, a, b] + pairs.counts[1, a, b]
        for b in range(a):
            places = quarters(np.uint64(of_pairs[b]), of_a, np.uint64(of_groups[b]), of_whole)
            _put_splits(_in_table(factors.by_both_classes, places), np.bool_(True), size, a, b, splits)


@inline
def _plus_with_tail(scores: Quarters[float], table: np.ndarray, tail: Tail, counts: Quarters[float]) -> Quarters[float]:
    return Quarters(
        scores.both + looked_up(table, tail, counts.both),
        scores.only_a + looked_up(table, tail, counts.only_a),
        scores.only_b + looked_up(table, tail, counts.only_b),
        scores.neither + looked_up(table, tail, counts.neither),
    )


@step
def _score_copies(
    training: Training,
    groups: int,
    levels: int,
    sides: Statistics,
    pairs: Statistics,
    leaf: np.ndarray,
    splits: np.ndarray,
) -> None:
    """What `_score_sides` and `_fill_splits` do, for counts that may be past the ends of the tables."""
    counts = sides.counts
    classes = len(counts) - 1
    for side in range(WHOLE, 2 * groups):
        sides.rows[side] = 0
        leaf[side] = 0.0
        for k in range(classes):
            sides.rows[side] += counts[k, side]
            leaf[side] += looked_up(training.by_class, training.class_tail, float(counts[k, side]))
        leaf[side] += looked_up(training.by_rows, training.rows_tail, float(sides.rows[side]))
    for a in range(groups if levels > 1 else 0):
        splits[a, a] = splits[a, groups + a] = -np.inf
        for b in range(a):
            scores = Quarters(0.0, 0.0, 0.0, 0.0)
            pairs.rows[a, b] = 0
            for k in range(classes):
                pairs.rows[a, b] += pairs.counts[k, a, b]
                of_class = quarters_of(counts[k], pairs.counts[k], a, b)
                scores = _plus_with_tail(scores, training.by_class, training.class_tail, of_class)
            rows = quarters_of(sides.rows, pairs.rows, a, b)
            scores = _plus_with_tail(scores, training.by_rows, training.rows_tail, rows)
            unlabelled = quarters_of(counts[classes], pairs.counts[classes], a, b)
            _put_splits(_unless_empty(scores, rows, unlabelled), np.bool_(False), groups, a, b, splits)


@step
def _add_number_scores(
    leaves: NumberLeaves,
    groups: int,
    levels: int,
    sides: Statistics,
    pairs: Statistics,
    batch: Batch,
    leaf: np.ndarray,
    splits: np.ndarray,
) -> None:
    """Add the scores of numeric labels to `leaf` and `splits`, which have the terms for the counts."""
    score = batch.score
    score_leaves(leaves, batch, put_sides(groups, sides, batch))
    for side in range(WHOLE, 2 * groups):
        leaf[side] += score[side - WHOLE]
    if levels < 2:
        return
    size = np.uint64(groups)
    first = np.uint64(1)
    while first < size:
        end = put_quarters(first, size, sides, pairs, batch)
        score_leaves(leaves, batch, quarters_before(end, first))
        for a in range(first, end):
            own = score[quarters_before(a, first) :]
            for b in range(a):
                both, only_a, only_b, neither = quarters_at(own, b)
                splits[b, a] += both + only_a
                splits[b, size + a] += only_b + neither
                splits[a, b] += both + only_b
                splits[a, size + b] += only_a + neither
        first = end
