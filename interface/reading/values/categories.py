"""Words, with one spelling for each."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.models.data.polarity import says_yes
from epicurus.reading.cells import BLANK, NOT_AVAILABLE, among, as_mask, fold_all, keep_where, tidy_all

from .column import Column, Precedent, Reading

_MOST_SHOWN = 4
"""How many changed spellings a note shows."""

_MOST_CATEGORIES = 10_000
"""With more different cells than this in its first rows, a column is names or free text, and is left as it is."""

_MOST_ANSWERS = 50
"""With more different words than this, a column is not all ways of saying yes and no."""

_LONGEST_CODE = 2
_MANY_CODES = 12


def read_as_written(column: Column) -> Reading:
    """The cells untouched, with None for a missing value."""
    cells = keep_where(column.cells, ~among(column.cells, BLANK))
    return Reading(pd.Series(cells.to_numpy(zero_copy_only=False), dtype=object))


def read_categories(column: Column, precedent: Precedent | None) -> Reading:
    """The cells as categories. Each is spelt as in the training table, or else in its most frequent way."""
    if len(column.cells[: 2 * _MOST_CATEGORIES].unique()) > _MOST_CATEGORIES:
        return read_as_written(column)
    encoded = column.cells.dictionary_encode()
    codes = encoded.indices.to_numpy()
    cells = tidy_all(encoded.dictionary)
    known = _known_values(precedent)
    known_cells = pa.array([str(value) for value in known], pa.string())

    # Every spelling, best first, so that the first with each meaning is the one to use.
    counts = np.bincount(codes, minlength=len(cells))
    by_frequency = _most_frequent_first(cells, counts)
    spellings = pa.concat_arrays([pc.utf8_trim_whitespace(known_cells), cells.take(by_frequency)])
    meanings = _meanings(spellings).dictionary_encode(null_encoding="encode")
    meaning_codes = meanings.indices.to_numpy()
    _, first_with_meaning = np.unique(meaning_codes, return_index=True)
    chosen = first_with_meaning[meaning_codes]
    # A training table may itself tell apart two spellings, as a Parquet file can.
    chosen = _prefer_exact(chosen, spellings, len(known))

    values = spellings.to_numpy(zero_copy_only=False)
    values[: len(known)] = known
    missing = as_mask(meanings.dictionary.is_null())[meaning_codes]
    missing &= chosen >= len(known)
    values = np.where(missing, None, values[chosen])

    respelt = np.flatnonzero(as_mask(pc.not_equal(spellings, spellings.take(chosen))) & ~missing)
    changes = [f"{spellings[i].as_py()!r} as {values[i]!r}" for i in respelt[:_MOST_SHOWN]]
    notes = (f"In {column.name}, read {', '.join(dict.fromkeys(changes))}",) if changes else ()

    value_of_cell = np.empty(len(cells), dtype=object)
    value_of_cell[by_frequency] = values[len(known) :]
    return Reading(pd.Series(value_of_cell[codes], dtype=object), notes)


def _known_values(precedent: Precedent | None) -> list[Hashable]:
    if precedent is None:
        return []
    if isinstance(precedent.values.dtype, pd.CategoricalDtype):
        return precedent.values.cat.categories.tolist()
    return precedent.values.dropna().unique().tolist()


def _most_frequent_first(cells: pa.StringArray, counts: np.ndarray) -> np.ndarray:
    """An order that does not depend on the order of the rows."""
    table = pa.table({"count": counts, "cell": cells})
    return pc.sort_indices(table, [("count", "descending"), ("cell", "ascending")]).to_numpy()


def _prefer_exact(chosen: np.ndarray, spellings: pa.StringArray, known: int) -> np.ndarray:
    """Send a spelling that is one of the first `known` to that one."""
    exact = pc.index_in(spellings, spellings[:known]).fill_null(-1).to_numpy()
    return np.where(exact >= 0, exact, chosen)


def _meanings(spellings: pa.StringArray) -> pa.StringArray:
    """A key for each spelling, equal for those that mean the same, and null for a missing value."""
    # A program that holds the code 2 as a float writes 2.0.
    spellings = pc.replace_substring_regex(spellings, r"^(-?\d+)\.0+$", r"\1")
    words = fold_all(spellings)
    filled = ~among(words, BLANK)
    distinct = pc.filter(words, filled).unique()
    if len(distinct) <= _MOST_ANSWERS and _are_yes_and_no(set(distinct.to_pylist()) - NOT_AVAILABLE):
        return pa.array([says_yes(word) for word in words.to_pylist()], pa.bool_()).cast(pa.string())
    return keep_where(spellings if _case_matters(pc.filter(spellings, filled)) else words, filled)


def _are_yes_and_no(words: set[str]) -> bool:
    """Whether all the words say yes or no. Two letters that would say the same, as Y and T do, are codes instead."""
    letters = [says_yes(word) for word in words if len(word) == 1]
    return {says_yes(word) for word in words} == {True, False} and len(set(letters)) == len(letters)


def _case_matters(spellings: pa.StringArray) -> bool:
    """Among short codes the letter case may be the point, as in the genotypes AA, Aa and aa, or in an alphabet."""
    short = spellings.filter(pc.less_equal(pc.utf8_length(spellings), _LONGEST_CODE)).unique().to_pylist()
    codes = {code for code in short if says_yes(code) is None}
    genotypes = any(len(code) == 2 and code.istitle() and code.upper() in codes for code in codes)
    return genotypes or _MANY_CODES < len({code.casefold() for code in codes}) < len(codes)
