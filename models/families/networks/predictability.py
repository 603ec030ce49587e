"""Whether the values that were observed predict which rows are incomplete.

If values are missing completely at random, the incomplete rows are a random choice among all the rows. Put the rows in
groups by one column, or by two. Given the total, the incomplete rows' counts by group are then hypergeometric. The
rival says that each group has a rate of its own, which makes them Dirichlet-multinomial.

A ratio of two such probabilities has a mean of at most 1 under the first, and so has any fixed average of such ratios.
By Markov's inequality the average reaches `CLEAR` in at most 1 / `CLEAR` of tables, however few the rows are, however
many the columns, and whichever cells go missing together.
"""

import itertools
import math
from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy

from epicurus.models.counts import RowCounts
from epicurus.models.data.cells import MISSING, distinct_cells
from epicurus.models.data.columns import scale_of

CLEAR = 100
"""The Bayes factor from which the observed columns clearly predict which rows are incomplete."""
BINS = (2, 3, 6, 20)
"""An ordered column is cut at quantiles into so many groups: few for a trend or a U, and many for a tail."""
BINS_IN_A_PAIR = 3
PRIOR_COUNTS = (0.5, 4.0)
"""The rival's imaginary incomplete rows in a group of average size: for rates that differ much, and little."""
SHARE_OF_PAIRS = 0.2
"""The weight in the average of all the pairs of columns together."""


def predictors(table: pd.DataFrame, is_incomplete: np.ndarray, counts: RowCounts = None) -> list[Hashable]:
    """The columns that clearly predict which rows are incomplete, the clearest first. Usually there are none."""
    copies = np.ones(len(table)) if counts is None else counts
    groupings = {name: _groupings(column, copies) for name, column in table.items()}
    singles = {(name,): _log_factor(each, is_incomplete, copies) for name, each in groupings.items()}
    for_pairs = {name: each[min(BINS.index(BINS_IN_A_PAIR), len(each) - 1)] for name, each in groupings.items()}
    pairs = {
        (first, second): _log_factor([_crossed(for_pairs[first], for_pairs[second])], is_incomplete, copies)
        for first, second in itertools.combinations(groupings, 2)
    }
    terms: dict[tuple[Hashable, ...], float] = {}
    for log_factors, share in ((singles, 1 - SHARE_OF_PAIRS), (pairs, SHARE_OF_PAIRS)):
        terms |= {names: log_factor + math.log(share / len(log_factors)) for names, log_factor in log_factors.items()}
    if scipy.special.logsumexp(list(terms.values())) < math.log(CLEAR):
        return []
    ranked = sorted(terms, key=terms.__getitem__, reverse=True)
    clear_alone = [names[0] for names in ranked if len(names) == 1 and terms[names] >= math.log(CLEAR)]
    return clear_alone or list(ranked[0])


def _groupings(column: pd.Series, copies: np.ndarray) -> list[np.ndarray]:
    """Some ways to group the rows by a column. Each has a group's number for each row, or `MISSING`."""
    scale = scale_of(column)
    if scale is None:
        codes, _ = distinct_cells(column)
        return [codes.astype(np.int64)]
    numbers = scale.encode(column)
    is_known = ~np.isnan(numbers)
    _, values = np.unique(numbers[is_known], return_inverse=True)
    counts = np.bincount(values, copies[is_known])
    quantiles = (counts.cumsum() - counts / 2) / counts.sum()
    groupings = []
    for bins in BINS:
        of_values = np.arange(len(counts)) if len(counts) <= bins else (quantiles * bins).astype(np.int64)
        groups = np.full(len(column), MISSING, np.int64)
        groups[is_known] = of_values[values]
        groupings.append(groups)
        if len(counts) <= bins:
            break
    return groupings


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The groups of the rows that agree in both groupings."""
    return np.where((first == MISSING) | (second == MISSING), MISSING, first * (second.max() + 1) + second)


def _log_factor(groupings: list[np.ndarray], is_incomplete: np.ndarray, copies: np.ndarray) -> float:
    """The log of the mean Bayes factor for a rate in each group. Rows that lack the column take no part."""
    log_factors = []
    for groups in groupings:
        is_known = groups != MISSING
        known = groups[is_known]
        sizes = np.bincount(known, copies[is_known])
        incomplete = np.bincount(known, (is_incomplete * copies)[is_known])[sizes > 0]
        sizes = sizes[sizes > 0]
        if len(sizes) < 2:
            log_factors.append(0.0)
            continue
        # The multinomial coefficients, which both probabilities have, are left out.
        at_random = _log_rising(sizes - incomplete + 1, incomplete).sum()
        at_random -= _log_rising(sizes.sum() - incomplete.sum() + 1, incomplete.sum())
        for prior_count in PRIOR_COUNTS:
            prior = prior_count * sizes / sizes.mean()
            by_group = _log_rising(prior, incomplete).sum() - _log_rising(prior.sum(), incomplete.sum())
            log_factors.append(by_group - at_random)
    return scipy.special.logsumexp(log_factors) - math.log(len(log_factors))


def _log_rising(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return scipy.special.gammaln(start + steps) - scipy.special.gammaln(start)
