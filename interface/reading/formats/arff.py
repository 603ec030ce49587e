"""ARFF, the format of Weka and OpenML, which declares each column's type."""

import datetime
import re

import arff
import numpy as np
import pandas as pd
import pyarrow as pa

from epicurus.models.errors import EpicurusError
from epicurus.reading.values.column import Column, Conventions
from epicurus.reading.values.kinds import Kind, read_as
from epicurus.reading.values.numbers import whole_if_possible

SUFFIX = ".arff"

_DECLARATION = re.compile(
    r"""@attribute\s+(?P<name>"[^"]*"|'(?:[^'\\]|\\.)*'|[^\s{]+)\s*(?P<type>\{.*\}|\w+)\s*(?P<rest>.*)""", re.IGNORECASE
)
_JAVA_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p",
    "EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip
"""ARFF gives the form of a date in Java's letters. These are Python's."""

_PROBLEMS: dict[type, str] = {
    arff.BadNominalValue: "has a value that its @attribute line does not declare",
    arff.BadNumericalValue: "has a word where its @attribute line declares a number",
    arff.BadDataFormat: "does not have one value for each @attribute",
    arff.BadAttributeType: "declares a type other than numeric, string, date or {a, list, of, values}",
    arff.BadAttributeName: "repeats the name of an @attribute",
}


def read_arff(text: str) -> pd.DataFrame:
    """The declared columns, indexed by line. Declared categories are kept even if no row has them."""
    lines = [line.strip() for line in text.split("\n")]
    first_row = next((number for number, line in enumerate(lines, 1) if line.lower().startswith("@data")), None)
    if first_row is None:
        raise EpicurusError("the file has no @data line, so it is not ARFF: add one, or name the file .csv")
    header, date_forms = _simplified(lines[:first_row])
    try:
        content = arff.load([*header, *lines[first_row:]])
    except arff.ArffException as error:
        problem = _PROBLEMS.get(type(error), "is not valid ARFF")
        raise EpicurusError(f"line {error.line} {problem}: correct it") from None
    except (ValueError, IndexError) as error:
        raise EpicurusError(f"the file is not valid ARFF ({error}): check its header and its quoted values") from None

    numbered = enumerate(lines[first_row:], first_row + 1)
    index = pd.Index([number for number, line in numbered if line and not line.startswith("%")], int, name="line")
    rows = np.array(content["data"], dtype=object).reshape(len(index), len(content["attributes"]))
    columns = {}
    for position, (name, declared) in enumerate(content["attributes"]):
        values = pd.Series(rows[:, position], index, dtype=object, name=name)
        if position in date_forms:
            values = _dates(values, date_forms[position])
        elif isinstance(declared, list):
            values = values.astype(
                pd.CategoricalDtype([value for value in dict.fromkeys(declared) if value is not None])
            )
        elif declared != "STRING":
            values = whole_if_possible(values.astype(float))
        columns[name] = values
    return pd.DataFrame(columns, index)


def _simplified(header: list[str]) -> tuple[list[str], dict[int, str]]:
    """The header in the part of ARFF that the library reads rightly, and the form of each date column by position.

    The library has no dates, cuts the fraction off an "integer", and takes neither tabs nor comments in a declaration.
    """
    simplified = []
    date_forms = {}
    position = 0
    for line in header:
        if declaration := _DECLARATION.fullmatch(line):
            declared = declaration["type"]
            if declared.lower() == "date":
                date_forms[position] = _unquoted(declaration["rest"].split("%")[0].strip())
            declared = {"date": "string", "integer": "numeric"}.get(declared.lower(), declared)
            line = f"@attribute {declaration['name']} {declared}"
            position += 1
        elif line.lower().startswith("@relation"):
            line = "@relation table"
        simplified.append(line)
    return simplified, date_forms


def _unquoted(text: str) -> str:
    return text[1:-1].replace("\\'", "'") if text.startswith(("'", '"')) else text


def _python_form(java_form: str) -> str:
    def translate(match: re.Match[str]) -> str:
        return _JAVA_FIELDS.get(match[0], match[0].strip("'"))

    return re.sub(r"'[^']*'|([a-zA-Z])\1*", translate, java_form)


def _dates(values: pd.Series, java_form: str) -> pd.Series:
    """Dates in their declared form, by way of ISO 8601, the default, so that zones are treated as in CSV."""
    cells = values.fillna("")
    if java_form:
        form = _python_form(java_form)
        standard = {"": ""}
        for line, cell in values.dropna().drop_duplicates().items():
            try:
                standard[cell] = datetime.datetime.strptime(cell, form).isoformat()
            except (ValueError, re.error):
                raise EpicurusError(
                    f"line {line}, column {values.name!r}: {cell!r} is not a date of the form {java_form}: correct it"
                ) from None
        cells = cells.map(standard)
    column = Column(str(values.name), pa.array(cells.tolist(), pa.string()), values.index.to_numpy())
    return read_as(Kind.DATES, column, Conventions()).values.set_axis(values.index)
