"""What each step costs, so that one that is over the budget is refused before it starts.

An operation is about a nanosecond. The constants are round estimates, and choose no setting of the model.
"""

import math

FLOAT_BYTES = 8

SEARCH_BYTES_A_SET = 28
"""Beside its tables, a search holds the best start and ending of each set, and a few tables of one variable."""
TABLES_OF_A_SUM = 4
"""A sum holds its tables and their adjoints, and leave-one-out as many again."""
TABLES_KEPT = 3
"""A solution that has been both summed and searched keeps this many."""

SCORING_A_SET = 150
"""Turning one set's counts into a score, for one prior count: some logarithms."""
COUNTING_A_ROW = 1.5
"""Moving one distinct row into its cell, for one set."""
MARGINS_A_ROW = 0.6
"""The same where all the subsets of some variables are scored, so that most tables are margins of others."""
CROWDING = 8
"""Rows start to be alone in their cells, and so to be skipped, once cells outnumber rows this many times."""
DETERMINANT_A_SET = 60
"""A set's share of the Schur complements, and its logarithm."""
WORKING_TABLES = 3
"""While the determinants are found, the Schur complements take this many numbers a set."""

SUM_A_TERM = 2.5
"""A term of the sum over graphs: an exponential in a vector register, and a scattered addition."""
SUM_OVERHEAD = 2e4
"""Python's part in the sum for one new or left-out row."""
RATIO_A_TERM = 0.5
RATIO_A_SCORE = 10
"""For a row that shares its sum with others: a term, and changing a score and averaging its factor."""
MATCHING_A_ROW = 2
"""Comparing a new row with one distinct training row."""
CHANGING_A_SET = 30
MATCHING_A_BIT = 0.02
"""For one row and one listed parent set: a few logarithms, and comparing with one distinct training row."""
BYTES_A_LISTED_SET = 48
"""Its position in a table, and five scores."""
DRAW_OVERHEAD = 1e5
"""Python's part in drawing one graph."""
SEARCH_OVERHEAD = 2e5
SEARCH_A_SET = 15
"""Each next best graph runs one search for each variable: Python's part, and the part for each set."""
ALWAYS_LISTED = 6
"""With up to this many variables, searches are so short that only memory limits how many graphs are listed."""
TIE_A_STEP = 10
"""Testing one rival, or one extension of a set, while ties are counted."""


def table_bytes(variables: int) -> int:
    """One number for each parent set of each variable."""
    return FLOAT_BYTES * variables * 2 ** (variables - 1)


def counting(levels: list[int], largest: int, distinct_rows: int, rows: int, prior_counts: int) -> float:
    """The operations to score every set of up to `largest` variables with these numbers of states."""
    variables = len(levels)
    bits_a_variable = sum(map(math.log2, levels)) / variables
    operations = 0.0
    for size in range(1, largest + 1):
        cells = 2 ** (bits_a_variable * (size - 1))
        # Real rows cluster, so the share that is not yet alone falls only as a square root.
        active_rows = distinct_rows * math.sqrt(min(1, CROWDING * rows / cells))
        operations += math.comb(variables, size) * (SCORING_A_SET * prior_counts + MARGINS_A_ROW * active_rows)
    return operations


def sum_for_a_row(variables: int, terms: float) -> float:
    """The operations to change every score for one row, add up the parent sets inside each set, and sum again."""
    return SUM_OVERHEAD + 2 * terms + 2 * variables**2 * 2**variables


def ratio_for_a_row(variables: int) -> float:
    """The same for a row that shares the sum with others. Hardly a term of that sum can be skipped."""
    return RATIO_A_TERM * 3**variables + RATIO_A_SCORE * variables * 2 ** (variables - 1)


def ratio_bytes(variables: int, rows: int) -> float:
    """For so many rows at once: the shares, and for each row its changes, its means, and less than that in totals."""
    return (variables + 3 * rows) * table_bytes(variables)


def drawing(variables: int) -> float:
    """The operations to draw one graph."""
    return DRAW_OVERHEAD + 2.0**variables


def listing(variables: int, graphs: int) -> float:
    """The operations to find so many of the best graphs, after the first."""
    if variables <= ALWAYS_LISTED:
        return 0
    return (graphs - 1) * variables * (SEARCH_OVERHEAD + SEARCH_A_SET * 2.0**variables)


def counting_ties(sets: int, rivals: int) -> float:
    """The operations to count ties. 2^k sets have 3^k nested pairs, which gives the number of extensions."""
    return TIE_A_STEP * (sets * rivals + sets ** math.log2(3))
