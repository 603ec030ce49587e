"""Writing files, so that a failure leaves what was there."""

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from epicurus.models.errors import EpicurusError

from .predictions import Prediction
from .results import strict

FORMULA_STARTS = ("=", "+", "-", "@")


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
    """Put a finished draft in the file's place, in one step."""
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


def as_csv(predictions: Sequence[Prediction]) -> str:
    """A row for each prediction, and a column for each class's probability."""
    records = [_columns(prediction) for prediction in predictions]
    text = io.StringIO()
    writer = csv.writer(text)
    if records:
        writer.writerow(map(_cell, records[0]))
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue()


def _columns(prediction: Prediction) -> dict[str, object]:
    single: dict[str, object] = {}
    by_class: dict[str, object] = {}
    for name, value in prediction.fields().items():
        if isinstance(value, dict):
            by_class |= {f"{name} {label}": chance for label, chance in value.items()}
        else:
            single[name] = value
    return single | by_class


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    cell = strict(value)
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell
