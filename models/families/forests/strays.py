"""Labels that a forest leaves out, such as 99999 for "unknown".

All the rows share one noise, so a single such label would widen it until nothing else could be learnt. A *stray* is one
of a few labels that a wide gap parts from all the others, and that the columns do not account for. A model in which any
label may be a slip, unrelated to its row, would be all but sure of these, and would learn nothing from their rows.
"""

import numpy as np
import scipy

from epicurus.models.counts import RowCounts, quantile
from epicurus.models.data.questions import Tests

FEWEST_EXAMPLES = 10
"""Among fewer, a wide gap may be chance."""
QUARTILES = (0.25, 0.75)
TAIL = 0.05
LEAST_GAP = 3
"""Between the strays and the other labels, in spans of those."""
FEW_VALUES = 30
"""So few different values say little about their tail, and the gap must then be twice as wide."""
MOST_LUCK = 0.01
"""A test picks out the far labels if, among all the tests, chance would seldom give one as good."""


def find_strays(tests: Tests, labels: np.ndarray, counts: RowCounts) -> np.ndarray:
    """Whether each training row's label is a stray. The others are gathered from the middle outwards."""
    copies = np.ones(len(labels)) if counts is None else np.asarray(counts, float)
    values = np.unique(labels)
    if copies.sum() < FEWEST_EXAMPLES or len(values) < 2:
        return np.zeros(len(labels), bool)
    # A code is one value, however many rows have it. So the tails are of the different values, but for the middle rows.
    low = min(quantile(values, None, TAIL, "higher"), quantile(labels, counts, QUARTILES[0], "higher"))
    high = max(quantile(values, None, 1 - TAIL, "lower"), quantile(labels, counts, QUARTILES[1], "lower"))
    if np.average(labels == 0, weights=copies) > TAIL:  # A common 0 is likelier to mean "none" than "unknown".
        low, high = min(low, 0), max(high, 0)
    while True:
        is_far = (labels < low) | (labels > high)
        if not is_far.any():
            return is_far
        gaps = np.maximum(low - labels, labels - high)
        is_near = gaps <= _widest_gap(values[(values >= low) & (values <= high)])
        if not (is_near & is_far).any():
            if not _is_accounted_for(tests, is_far, copies):
                return is_far
            is_near = gaps <= gaps[is_far].min()
        low, high = labels[is_near].min(), labels[is_near].max()


def _widest_gap(values: np.ndarray) -> float:
    """That may follow some different values. After a long tail it is wider, as the span is to its middle half."""
    span = float(np.ptp(values))
    middle = float(np.ptp(np.quantile(values, QUARTILES)))
    if not middle:
        return np.inf
    return span * max(LEAST_GAP, span / middle * (1 + FEW_VALUES / len(values)))


def _is_accounted_for(tests: Tests, is_far: np.ndarray, copies: np.ndarray) -> bool:
    """Whether over half the far labels are in regions where such labels are usual."""
    half = copies[is_far].sum() / 2
    while copies[is_far].sum() >= half:
        region = _far_region(tests, is_far, copies)
        if not region.any():
            return False
        copies = copies * ~region
    return True


def _far_region(tests: Tests, is_far: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Rows whose labels are mostly far, and that some tests pick out, each better than luck. There may be none."""
    region = copies > 0
    while len(tests):
        inside = copies * region
        far = inside * is_far
        sizes = _on_each_side(tests, inside)
        hits = _on_each_side(tests, far)
        luck = scipy.stats.hypergeom.sf(hits - 1, inside.sum(), far.sum(), sizes)
        side, test = np.unravel_index(luck.argmin(), luck.shape)
        if luck[side, test] * len(tests) > MOST_LUCK:
            break
        column, low, high, also = tests.ranges[test]
        levels = tests.x[:, column].numpy()
        passes = ((levels >= low) & (levels <= high)) | (levels == also)
        region &= passes == side
        if hits[side, test] > sizes[side, test] / 2:
            return region
    return np.zeros_like(region)


def _on_each_side(tests: Tests, weights: np.ndarray) -> np.ndarray:
    """The weight of the training rows that fail each test, and then of those that pass it."""
    passing = []
    by_column = np.split(tests.ranges, tests.column_starts[1:-1])
    for attribute, levels, ranges in zip(tests.attributes, tests.x.numpy().T, by_column):
        by_level = np.bincount(levels, weights, attribute.levels + 1)
        under = np.append(0, by_level.cumsum())
        _, low, high, also = ranges.T
        passing.append(under[high + 1] - under[low] + (also > high) * by_level[also])
    passed = np.concatenate(passing)
    return np.stack([weights.sum() - passed, passed])
