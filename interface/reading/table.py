"""Reading a table from a file as people save it, with an account of every choice made."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from epicurus.models.data.attributes import kind_of
from epicurus.models.data.frames import listing
from epicurus.models.data.polarity import plain_positive
from epicurus.models.errors import EpicurusError

from .cells import Column, fold
from .formats import SEPARATORS, WORKBOOKS, check_size, text_rows, workbook_rows
from .layout import Layout

_ID_NAME = re.compile(r"(|.*[ _.-])(id|uuid|index|key)|id[ _.-].*|unnamed.*|column 1|#|n[or]\.?|s\.? ?no\.?")
_ROW_NAME = re.compile(r"example|day|row|case|sample|instance|record|item|obs\w*|name|number|subject|patient")


@dataclass(frozen=True)
class FileTable:
    """A file's `frame`, indexed by line number, and `notes` on how it was read."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    conventions: dict[str, Any] = field(default_factory=dict, repr=False)

    def column(self, wanted: str) -> str:
        """A column's name, given in any letter case."""
        return _find(wanted, list(self.frame.columns))

    def without(self, ignore: Collection[str] = (), keep: Collection[str] = (), identifiers: bool = True) -> FileTable:
        """The table less the columns to `ignore`, and less any empty column or row ID that is not one to `keep`."""
        kept, reasons = set(map(self.column, keep)), dict.fromkeys(map(self.column, ignore), "as asked")
        for position, (name, column) in enumerate(self.frame.items()):
            if name not in kept and name not in reasons and len(column):
                if column.isna().all():
                    reasons[name] = "it is empty"
                elif identifiers and _identifies(str(name), column, position):
                    reasons[name] = "it identifies the rows; --keep uses it"
        notes = (f"Set aside the column {name!r} ({reason})" for name, reason in reasons.items())
        return replace(self, frame=self.frame.drop(columns=list(reasons)), notes=(*self.notes, *notes))

    def split(
        self, target: str | None = None, ignore: Collection[str] = (), keep: Collection[str] = ()
    ) -> tuple[pd.DataFrame, pd.Series, tuple[str, ...]]:
        """The inputs, the labels and the notes. The target defaults to the last column that is not ignored."""
        ignored = list(map(self.column, ignore))
        others = [name for name in self.frame.columns if name not in ignored]
        if len(others) < 2:
            raise EpicurusError(f"a target and at least one other column are needed, but there is {listing(others)}")
        name = others[-1] if target is None else self.column(target)
        if name in ignored:
            raise EpicurusError(f"the target {name!r} cannot also be ignored")
        labelled = self.frame[name].notna()
        if not labelled.any():
            raise EpicurusError(f"no row has a value for the target {name!r}")
        table = replace(self, frame=self.frame[labelled]).without(ignore, [*keep, name])
        x, y = table.frame.drop(columns=name), table.frame[name]
        notes = [*table.notes, f"Target: {name}" + " (the last column)" * (target is None)]
        if not labelled.all():
            lines = self.frame.index[~labelled]
            notes.append(f"Set aside the rows with no {name}: line{'s' * (len(lines) > 1)} {listing(lines.tolist())}")
            y = y.astype(np.int64) if y.dtype.kind == "f" and (y == y.round()).all() and y.abs().max() < 2**53 else y
        if target is None and not _is_yes_or_no(y):
            # An ID, then the label, then the attributes is the other usual layout.
            answers = [other for other in x.columns if _is_yes_or_no(x[other])]
            if others[0] not in x.columns and answers == others[1:2]:
                raise EpicurusError(
                    f"the target is ambiguous: {name!r} is the last column, but {answers[0]!r} follows the row ID and "
                    "is the only yes/no column: choose with --target"
                )
        if x.shape[1] == 0:
            raise EpicurusError(f"no column is left to learn from. {'. '.join(table.notes[1:])}")
        return x, y, tuple(notes)


def _find(wanted: str, names: Sequence[Any]) -> Any:
    def loose(name: Any) -> str:
        return re.sub(r"[ _.-]", "", fold(str(name)))

    matches = [name for name in names if name == wanted] or [name for name in names if loose(name) == loose(wanted)]
    if len(matches) != 1:
        raise EpicurusError(f"there is no column {wanted!r}; there are {listing(names, 30)}")
    return matches[0]


def _is_yes_or_no(column: pd.Series) -> bool:
    values = column.dropna().unique()
    return len(values) == 2 and plain_positive(*values) is not None


def _identifies(name: str, column: pd.Series, position: int) -> bool:
    """Whether a column names the rows. Being all different is not enough in a small table, nor for numbers."""
    rows, distinct, kind = len(column), column.nunique(), kind_of(column)
    if rows < 3 or distinct < 0.9 * rows or kind == "dates" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    named = bool(_ID_NAME.fullmatch(fold(name)) or re.search(r"[a-z]I[Dd]$", name))
    hinted = distinct == rows and bool(_ROW_NAME.fullmatch(fold(name)))
    if kind == "numbers":
        counts = column.dtype.kind in "iu" and column.min() in (0, 1) and column.max() - column.min() + 1 == rows
        return bool(
            (column % 1 == 0).all() if named and np.isfinite(column).all() else counts and (hinted or position == 0)
        )
    numbered = distinct == rows and column.astype(str).str.replace(r"\d+", "", regex=True).nunique() == 1
    return named or rows >= 12 or hinted or (numbered and position == 0)


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    categorical: Collection[str] = (),
    like: FileTable | None = None,
) -> FileTable:
    """Read CSV, TSV (either may be gzipped), a workbook or Parquet. None means: tell from the file, or refuse.

    `like` is the training table, whose column names, types and spellings a file of new rows then takes.
    """
    path = Path(path)
    usual_mark: str | None
    try:
        check_size(path, path.stat().st_size)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path, categorical, like)
        if path.suffix.lower() in WORKBOOKS:
            rows, name = workbook_rows(path, sheet)
            form, usual_mark = f"sheet {name!r}", "."
        else:
            rows, separator = text_rows(path)
            form, usual_mark = f"separated by {SEPARATORS[separator]}", None if separator == ";" else "."
    except (OSError, EOFError, zlib.error) as error:
        raise EpicurusError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    layout = Layout(rows, header, [] if like is None else [fold(str(name)) for name in like.frame.columns])
    lines = [line for line, _ in layout.body]
    columns = _columns(layout, lines, like)
    conventions = {"decimal": decimal, "dayfirst": dayfirst}
    marks = {mark for column in columns if len(column.marks()) == 1 for mark in column.marks()}
    for setting, value in [
        ("decimal", marks.pop() if len(marks) == 1 else None),
        *(like.conventions.items() if like else ()),
        ("decimal", usual_mark),
    ]:
        conventions[setting] = value if conventions[setting] is None else conventions[setting]
    forced = {_find(name, [column.name for column in columns]) for name in categorical}
    frame = pd.DataFrame({each.name: _typed(each, each.name in forced, like, conventions) for each in columns})
    shape = f"{len(frame):,} rows and {frame.shape[1]} columns"
    notes = [f"Read {path.name}: {shape}, {form}, {'with a' if layout.names else 'no'} header", *layout.notes]
    notes += [note for column in columns for note in column.notes]
    return FileTable(frame.set_axis(pd.Index(lines, name="line")), tuple(notes), conventions)


def _like(name: Any, like: FileTable | None) -> Any:
    try:
        return name if like is None else like.column(name)
    except EpicurusError:
        return name


def _columns(layout: Layout, lines: list[int], like: FileTable | None) -> list[Column]:
    cells = list(zip(*(cells for _, cells in layout.body))) or [()] * layout.width
    named = [(name, list(column)) for name, column in zip(layout.names or [""] * layout.width, cells)]
    named = [(name, column) for name, column in named if name or any(map(str.strip, column))]
    names = [_like(name, like) or f"column {j + 1}" for j, (name, _) in enumerate(named)]
    if like is not None and layout.names is None:
        if len(named) not in (like.frame.shape[1], like.frame.shape[1] - 1):
            raise EpicurusError(f"the new rows have no header, and {len(named)} columns: add the column names")
        names = list(like.frame.columns)
    for name in names:
        if names.count(name) > 1:
            raise EpicurusError(f"two columns are called {name!r}: rename one")
    return [Column(name, column, lines) for name, (_, column) in zip(names, named)]


def _typed(column: Column, forced: bool, like: FileTable | None, conventions: dict[str, Any]) -> pd.Series:
    model = like.frame[column.name] if like is not None and column.name in like.frame else None
    kind = "categories" if forced or (like is not None and model is None) else None if model is None else kind_of(model)
    typed = column.numbers(conventions["decimal"], kind is not None) if kind in (None, "numbers") else None
    if typed is None and kind in (None, "dates"):
        typed = column.dates(conventions["dayfirst"], kind is not None)
        conventions["dayfirst"] = conventions["dayfirst"] if column.dayfirst is None else column.dayfirst
    if typed is not None:
        return typed
    known = [] if model is None else list(getattr(model.dtype, "categories", model.dropna().unique()))
    spelt = {str(value): value for value in known}
    words = column.categories(list(spelt))
    return words if all(isinstance(value, str) for value in known) else words.map(lambda word: spelt.get(word, word))


def _read_parquet(path: Path, categorical: Collection[str], like: FileTable | None) -> FileTable:
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        check_size(path, 2 * metadata.num_rows * metadata.num_columns)
        frame = pd.read_parquet(path)
    except pyarrow.ArrowException as error:
        raise EpicurusError(f"{path.name} cannot be read as Parquet: {error}") from None
    frame = frame.rename(columns=lambda name: _like(str(name), like))
    frame = frame.astype({_find(name, list(frame.columns)): "category" for name in categorical})
    note = f"Read {path.name}: {len(frame):,} rows and {frame.shape[1]} columns, Parquet"
    return FileTable(frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="line")), (note,))
