"""Opening a cell: the statistics and the log likelihood of every leaf up to two tests below it.

Only the rows that pass both groups of a pair are counted. The other three quarters follow by subtraction.
"""

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import LANES, count_shared, inline, lowest_bit, popcount, step

from .batches import put_quarters, put_sides, quarters_at
from .copies import count_copies, looked_up
from .grouping import group_tests, pack_rows
from .layout import (
    TABLED_COUNTS,
    WHOLE,
    Batch,
    NumberLeaves,
    Packed,
    Quarters,
    Running,
    Scratch,
    Statistics,
    Tail,
    Training,
    quarters,
    quarters_of,
)
from .numbers import score_leaves
from .totals import total_splits

NO_SCORES = Quarters(-0.0, -0.0, -0.0, -0.0)
"""The compiler drops an addition to -0.0, but not one to 0.0."""


@step
def open_cell(cell: np.ndarray, training: Training, levels: int, scratch: Scratch) -> int:
    """Do all the work on a cell that is the same for every prior, and return its number of groups.

    `levels` is how many levels of tests are allowed below it: 0, 1 or 2.
    """
    packed, groups, sides, pairs, running, batch, scores, _ = scratch
    pack_rows(cell, training.columns, training.class_starts, len(packed.hashes) if levels else 0, packed)
    count = group_tests(packed, groups) if levels else 0
    if len(training.copies):
        count_copies(cell, training, groups.first_test[:count], levels > 1, running.copies, sides, pairs)
        _score_copies(training, count, levels, sides, pairs, scores.leaf, scores.splits)
    else:
        _count_sides(packed, count, sides)
        _score_sides(training, count, sides, scores.leaf)
        if levels > 1:
            _score_pairs(training, packed, count, sides, pairs, scores.splits)
    if training.numeric:
        for part in range(len(training.z)):
            sum_sides(cell, training, part, groups.first_test[:count], levels > 1, running, sides, pairs)
        _add_number_scores(training.leaves, count, levels, sides, pairs, batch, scores.leaf, scores.splits)
    total_splits(groups, count, levels, training.logs, scores)
    return count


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
def _sum_whole_cell(cell: np.ndarray, words: int, z: np.ndarray, seconds: np.ndarray) -> tuple[float, float]:
    """The sums of both statistics over the cell's first so many words."""
    total = second = 0.0
    for word in range(words):
        left = cell[word]
        while left:
            row = np.uint64(WORD_BITS * word + lowest_bit(left))
            left &= left - np.uint64(1)
            total += z[row]
            second += seconds[row]
    return total, second


@step
def sum_sides(
    cell: np.ndarray,
    training: Training,
    part: int,
    first_test: np.ndarray,
    with_pairs: bool,
    running: Running,
    sides: Statistics,
    pairs: Statistics,
) -> None:
    """Sum one part of both statistics over the cell, each side, and the rows that pass each pair of groups.

    Neighbouring thresholds differ in few rows. So a group starts from the sums of the one before, and adds or takes
    away the rows that differ, unless those are more than its own.
    """
    columns = training.columns
    labelled_words = training.class_starts[1]
    z = training.z[part]
    seconds = training.second[part]
    all_total, all_second = _sum_whole_cell(cell, labelled_words, z, seconds)
    sides.total[part, WHOLE] = all_total
    sides.second[part, WHOLE] = all_second

    groups = len(first_test)
    tests = first_test[groups - 1] + 1 if with_pairs and groups else 0
    total = second = 0.0
    for group in range(groups):
        test = first_test[group]
        previous = first_test[max(group - 1, 0)]
        changed = passing = 0
        for word in range(labelled_words):
            changed += popcount(cell[word] & (columns[word, test] ^ columns[word, previous]))
            passing += popcount(cell[word] & columns[word, test])
        afresh = group == 0 or changed >= passing
        if afresh:
            total = second = 0.0
            for other in range(tests):
                running.total[other] = running.second[other] = 0.0

        for word in range(labelled_words):
            inside = cell[word] & columns[word, test]
            left = inside if afresh else inside ^ (cell[word] & columns[word, previous])
            while left:
                bit = lowest_bit(left)
                left &= left - np.uint64(1)
                row = np.uint64(WORD_BITS * word + bit)
                joins = (inside >> np.uint64(bit)) & np.uint64(1)
                signed = z[row] if joins else -z[row]
                signed_second = seconds[row] if joins else -seconds[row]
                total += signed
                second += signed_second
                for other in range(tests):
                    running.total[other] += signed * training.passes[row, other]
                    running.second[other] += signed_second * training.passes[row, other]

        sides.total[part, group] = total
        sides.second[part, group] = second
        sides.total[part, groups + group] = all_total - total
        sides.second[part, groups + group] = all_second - second
        if with_pairs:
            for earlier in range(group):
                pairs.total[part, group, earlier] = running.total[first_test[earlier]]
                pairs.second[part, group, earlier] = running.second[first_test[earlier]]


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
def _score_pairs(
    training: Training, packed: Packed, groups: int, sides: Statistics, pairs: Statistics, splits: np.ndarray
) -> None:
    """Count each class in the rows that pass each pair of groups, and fill `splits`."""
    classes = len(sides.counts) - 1
    width = pairs.counts.shape[2]
    unlabelled = sides.counts[classes, WHOLE] > 0
    for k in range(classes + 1 if unlabelled else classes):
        first_word = packed.class_starts[k]
        end_word = packed.class_starts[k + 1]
        for a in range(groups):
            for b in range(0, a, LANES):
                count_shared(packed.by_group, first_word, end_word, a, b, pairs.counts, (k * width + a) * width + b)
    if classes == 2 and not unlabelled and max(sides.counts[0, WHOLE], sides.counts[1, WHOLE]) < TABLED_COUNTS:
        _fill_splits_by_table(training.by_both_classes, groups, sides, pairs, splits)
    elif classes == 2 and not unlabelled:
        # Constant arguments give the usual case code of its own, with no branches and no loop over the classes.
        _fill_splits(training, groups, sides, pairs, splits, np.int64(2), np.bool_(False))
    else:
        _fill_splits(training, groups, sides, pairs, splits, classes, unlabelled)


@inline
def _plus_looked_up(scores: Quarters[float], table: np.ndarray, counts: Quarters[int]) -> Quarters[float]:
    return Quarters(
        scores.both + table[counts.both],
        scores.only_a + table[counts.only_a],
        scores.only_b + table[counts.only_b],
        scores.neither + table[counts.neither],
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
    training: Training,
    groups: int,
    sides: Statistics,
    pairs: Statistics,
    splits: np.ndarray,
    classes: int,
    unlabelled: bool,
) -> None:
    """splits[b, side] = log L(side ∧ b) + log L(side ∧ ¬b). A pair's four leaves serve both orders of its tests.

    An empty quarter scores -inf, which rules out the splits that would leave it.
    """
    # If every row has a label, the table itself can say which quarters are empty.
    by_rows = training.by_rows if unlabelled else training.by_rows_unless_empty
    counts = sides.counts
    whole = np.uint64(len(sides.rows) - 1)
    size = np.uint64(groups)
    no_label = np.uint64(classes)
    for a in range(size):
        splits[a, a] = splits[a, size + a] = -np.inf
        for b in range(a):
            scores = NO_SCORES
            in_both = np.uint64(0)
            for k in range(np.uint64(classes)):
                of_class = quarters(np.uint64(pairs.counts[k, a, b]), counts[k, a], counts[k, b], counts[k, whole])
                scores = _plus_looked_up(scores, training.by_class, of_class)
                in_both += of_class.both
            pairs.rows[a, b] = in_both
            rows = quarters(in_both, sides.rows[a], sides.rows[b], sides.rows[whole])
            scores = _plus_looked_up(scores, by_rows, rows)
            if unlabelled:
                shared = np.uint64(pairs.counts[no_label, a, b])
                others = quarters(shared, counts[no_label, a], counts[no_label, b], counts[no_label, whole])
                scores = _unless_empty(scores, rows, others)
            _put_splits(scores, size, a, b, splits)


@inline
def _put_splits(scores: Quarters[float], groups: int, a: int, b: int, splits: np.ndarray) -> None:
    splits[b, a] = scores.both + scores.only_a
    splits[b, groups + a] = scores.only_b + scores.neither
    splits[a, b] = scores.both + scores.only_b
    splits[a, groups + b] = scores.only_a + scores.neither


@inline
def _fill_splits_by_table(
    table: np.ndarray, groups: int, sides: Statistics, pairs: Statistics, splits: np.ndarray
) -> None:
    """`_fill_splits` for a small cell of two classes, with one look-up a leaf in place of three.

    A leaf's place in the table is linear in its counts, so the places too follow by inclusion and exclusion.
    """
    counts = sides.counts
    size = np.uint64(groups)
    width = np.uint64(TABLED_COUNTS)
    of_whole = width * counts[0, WHOLE] + counts[1, WHOLE]
    for a in range(size):
        splits[a, a] = splits[a, size + a] = -np.inf
        of_a = width * counts[0, a] + counts[1, a]
        for b in range(a):
            first = pairs.counts[0, a, b]
            second = pairs.counts[1, a, b]
            pairs.rows[a, b] = first + second
            places = quarters(width * first + second, of_a, width * counts[0, b] + counts[1, b], of_whole)
            _put_splits(_plus_looked_up(NO_SCORES, table, places), size, a, b, splits)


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
            scores = NO_SCORES
            pairs.rows[a, b] = 0
            for k in range(classes):
                pairs.rows[a, b] += pairs.counts[k, a, b]
                of_class = quarters_of(counts[k], pairs.counts[k], a, b)
                scores = _plus_with_tail(scores, training.by_class, training.class_tail, of_class)
            rows = quarters_of(sides.rows, pairs.rows, a, b)
            scores = _plus_with_tail(scores, training.by_rows, training.rows_tail, rows)
            unlabelled = quarters_of(counts[classes], pairs.counts[classes], a, b)
            _put_splits(_unless_empty(scores, rows, unlabelled), groups, a, b, splits)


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
    for a in range(np.uint64(1), size):
        score_leaves(leaves, batch, put_quarters(a, sides, pairs, batch))
        for b in range(a):
            both, only_a, only_b, neither = quarters_at(score, b)
            splits[b, a] += both + only_a
            splits[b, size + a] += only_b + neither
            splits[a, b] += both + only_b
            splits[a, size + b] += only_a + neither
