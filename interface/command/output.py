"""Writing files, so that a failure leaves what was there."""

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from epicurus.models.errors import EpicurusError


def check_destinations(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, a place that cannot be written or that holds the user's data."""
    taken = [Path(name).resolve() for name in inputs if name]
    for path in (Path(name) for name in outputs if name):
        if path.resolve() in taken or (path.exists() and any(each.exists() and path.samefile(each) for each in taken)):
            raise EpicurusError(f"{path} is already an input or an output of this command: choose another name")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise EpicurusError(f"cannot write {path}: it is a folder, or its folder does not exist")
        taken.append(path.resolve())


def write(name: str, text: str) -> None:
    path = Path(name).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8", newline="")
            if path.exists():
                shutil.copymode(path, draft)
            os.replace(draft, path)
    except OSError as error:
        raise EpicurusError(f"cannot write {name}: {error.strerror}") from None


def as_csv(records: list[dict[str, Any]]) -> str:
    """Nested fields become columns. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def flat(record: dict[str, Any]) -> dict[str, Any]:
        nested = {
            f"{key} {inner}": value
            for key, item in record.items()
            if isinstance(item, dict)
            for inner, value in item.items()
        }
        return {key: item for key, item in record.items() if not isinstance(item, dict)} | nested

    def safe(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    rows, out = (
        [flat({key: item for key, item in record.items() if key != "explanation"}) for record in records],
        io.StringIO(),
    )
    csv.writer(out).writerows(map(safe, row) for row in [*rows[:1], *(row.values() for row in rows)])
    return out.getvalue()
