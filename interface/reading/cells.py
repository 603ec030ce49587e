"""The text of cells: which differences count, and which words stand for a missing value."""

import re
import unicodedata
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLANK = frozenset({"", "?"})
"""A missing value in any column."""

SHEET_ERRORS = frozenset({"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"})
NOT_AVAILABLE = SHEET_ERRORS | {"na", "n/a", "n.a", "nan", "null", "<na>", "nat", "\\n"}
"""Missing values among yes/no answers. Among other words they are categories: NA may be North America."""

NO_VALUE = BLANK | NOT_AVAILABLE | {"none", "nil", "missing", "unknown", "-", "--", "–", "—", ".", ".."}
"""Missing values among numbers, dates and times."""

_INVISIBLE = re.compile("[\u200b\ufeff]")
_WIDE_OR_NARROW = re.compile("[\uff00-\uffef]+")
_FOREIGN_DIGIT = re.compile(r"(?![0-9])\d")
_UNTIDY = r"[^ -~]|  "
"""Where `tidy` may have work to do in a trimmed cell: any character but printable ASCII, or a double space."""

_FIRST_LOOK = 50
"""How many cells are tried before a whole column is. A test that fails usually fails on these."""


def tidy(cell: str) -> str:
    """A cell without invisible characters and stray spaces. Its line breaks stay."""
    if cell.isascii() and cell.isprintable() and "  " not in cell:
        return cell.strip()
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", cell))
    return "\n".join(" ".join(line.split()) for line in visible.splitlines() if line.strip())


def one_line(cell: str) -> str:
    """A tidy cell with spaces for its line breaks."""
    return tidy(cell).replace("\n", " ")


def fold(cell: str) -> str:
    """A cell without the differences that typing makes: letter case, character width, a full stop after a word."""
    word = one_line(cell)
    if not word.isascii():
        # Only widths are normalised: the whole of NFKC would turn 10² into 102.
        word = _WIDE_OR_NARROW.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
        word = _FOREIGN_DIGIT.sub(lambda match: str(unicodedata.digit(match[0])), word)
    if word.endswith(".") and word[-2:-1].isalpha():
        word = word[:-1]
    return word.casefold()


def tidy_all(cells: pa.StringArray) -> pa.StringArray:
    """`tidy` of each trimmed cell."""
    return _apply_where(cells, _UNTIDY, tidy)


def fold_all(cells: pa.StringArray) -> pa.StringArray:
    """`fold` of each trimmed cell."""
    return _apply_where(pc.ascii_lower(cells), rf"{_UNTIDY}|\.$", fold)


def _apply_where(cells: pa.StringArray, pattern: str, change: Callable[[str], str]) -> pa.StringArray:
    """Spend a Python call only on the cells that contain the pattern."""
    chosen = pc.match_substring_regex(cells, pattern)
    changed = [change(cell) for cell in cells.filter(chosen).to_pylist()]
    return pc.replace_with_mask(cells, chosen, pa.array(changed, pa.string())) if changed else cells


def as_mask(flags: pa.BooleanArray) -> np.ndarray:
    """Arrow's flags as NumPy's, with False where there is none."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def among(cells: pa.StringArray, words: Collection[str]) -> np.ndarray:
    """Which cells are one of the words."""
    # Looking a cell up is slow, and in a column of dates or names none is as short as a word for a missing value.
    shortest = pc.min(pc.binary_length(cells)).as_py() or 0
    if all(len(word.encode()) < shortest for word in words):
        return np.zeros(len(cells), dtype=bool)
    return as_mask(pc.is_in(cells, pa.array(list(words), pa.string())))


def matching(cells: pa.StringArray, pattern: str) -> np.ndarray:
    """Which cells match a pattern from end to end."""
    return as_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def all_match(cells: pa.StringArray, pattern: str) -> bool:
    """Whether every cell that is not null matches a pattern from end to end."""
    return all(matching(part, pattern).sum() == len(part) - part.null_count for part in (cells[:_FIRST_LOOK], cells))


def cast_all(cells: pa.StringArray, dtype: pa.DataType) -> pa.Array | None:
    """The cells as Arrow itself reads them, or None if there is one that it cannot read."""
    try:
        cells[:_FIRST_LOOK].cast(dtype)
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def keep_where(cells: pa.StringArray, mask: np.ndarray) -> pa.StringArray:
    """The cells, with null outside the mask."""
    # Not if_else, which garbles a slice of an array in some versions of Arrow.
    return cells if mask.all() else cells.take(pa.array(np.arange(len(cells)), mask=~mask))


def fields(cells: pa.StringArray, pattern: str) -> dict[str, pa.StringArray]:
    """The text of each named group of a pattern: empty for an unused group, and null for a cell that does not match."""
    found = pc.extract_regex(cells, f"^(?:{pattern})$")
    return {field.name: text for field, text in zip(found.type, found.flatten())}


def integers(digits: pa.StringArray) -> np.ndarray:
    """Runs of digits as integers, with zero for none."""
    return pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
