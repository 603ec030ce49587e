"""--query, --given and --do: questions to a network, and their answers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import pandas as pd

from epicurus.command.options import LearnOptions
from epicurus.command.predictions import INTERVAL_LEVEL, Estimate
from epicurus.command.results import Details
from epicurus.command.tables import Table, fixed
from epicurus.inference.families.networks.draws import NetworkDraws
from epicurus.models.data.printing import show_value
from epicurus.models.data.units import Units
from epicurus.models.errors import EpicurusError
from epicurus.reading.table import FileTable

CAUSAL_READING = "--do gives an effect only if the edges are causes, and no common cause is left out of the table"
PLACES = 3


class Row(TypedDict):
    """The answer for one state, or for a continuous variable's mean or its sd."""

    of: Hashable
    estimate: float | Estimate
    standard_error: float | Estimate
    lower: float | Estimate
    upper: float | Estimate


class Answered(TypedDict):
    """One query under the names that it has in JSON."""

    variable: str
    given: dict[Hashable, object]
    do: dict[Hashable, object]
    text: str
    draws: int
    level: float
    answer: list[Row]


@dataclass(frozen=True)
class Queries:
    """The variables to ask about, and the values as they were typed. A value that is left empty is None."""

    variables: list[str]
    given: dict[Hashable, str | None]
    do: dict[Hashable, str | None]
    table: FileTable

    @classmethod
    def of(cls, options: LearnOptions, table: FileTable) -> Self:
        """What the options ask. It needs no posterior, so a mistyped name shows before the work."""
        if not options.query and (options.given or options.do):
            raise EpicurusError("--given and --do need a question: add --query COLUMN")
        variables = [table.column(name) for name in options.query]
        given = _assignments("--given", options.given, table)
        return cls(variables, given, _assignments("--do", options.do, table), table)

    def answers(self, draws: NetworkDraws, x: pd.DataFrame) -> Details:
        """The field `queries`, and a table for each. x is the table that was learnt from."""
        given, do = (_as_values(typed, draws, self.table) for typed in (self.given, self.do))
        fields = []
        lines: list[str | Table] = []
        for variable in self.variables:
            bands = draws.query_bands(variable, given, do, INTERVAL_LEVEL)
            title = draws._question(variable, given, do).title
            if draws.states(variable) is None:
                bands = _in_units(bands, Units.of(x[variable]))
            answer = [
                Row(of=entry, estimate=value, standard_error=error, lower=lower, upper=upper)
                for entry, value, error, lower, upper in bands.itertuples()
            ]
            query = Answered(
                variable=variable, given=given, do=do, text=title, draws=len(draws), level=INTERVAL_LEVEL, answer=answer
            )
            fields.append(query)
            lines += ["", f"{title}, approximately, from {len(draws):,} drawn graphs:", answer_table(query)]
        return Details({"queries": fields}, [*lines, *[CAUSAL_READING] * bool(do)])


def _assignments(option: str, typed: Sequence[str], table: FileTable) -> dict[Hashable, str | None]:
    """A column's name may itself hold "=", and so may the name of a bin."""
    values: dict[Hashable, str | None] = {}
    for text in typed:
        if "=" not in text:
            raise EpicurusError(f"{option} takes COLUMN=VALUE, not {text!r}")
        exact = [name for name in table.frame.columns if text.startswith(f"{name}=")]
        start = max(exact, key=len, default=text.partition("=")[0])
        name = table.column(start.strip())
        if name in values:
            raise EpicurusError(f"{option} names {name!r} twice")
        values[name] = text[len(start) + 1 :].strip() or None
    return values


def _as_values(typed: dict[Hashable, str | None], draws: NetworkDraws, table: FileTable) -> dict[Hashable, object]:
    return {name: None if text is None else _as_value(str(name), text, draws, table) for name, text in typed.items()}


def _as_value(name: str, text: str, draws: NetworkDraws, table: FileTable) -> object:
    """One of the states but for its letter case, or else a value as the file writes it. The library reads any other."""
    states = [state for state in draws.states(name) or () if state is not None]
    alike = [state for state in states if show_value(state).casefold() == text.casefold()]
    if alike:
        return alike[0] if len(alike) == 1 else text
    try:
        return table._read_cell(name, text)
    except EpicurusError:
        return text


def _in_units(bands: pd.DataFrame, units: Units) -> pd.DataFrame:
    """A mean may be a time. Its sd, and every standard error, is then a duration."""
    rows = []
    for own, row in zip((units, units.of_spreads), bands.itertuples()):
        value = Estimate(row.estimate, row.upper - row.lower, own)
        error = Estimate(row.standard_error, row.standard_error, units.of_spreads)
        rows.append([value, error, replace(value, number=row.lower), replace(value, number=row.upper)])
    return pd.DataFrame(rows, bands.index, bands.columns)


def answer_table(query: Answered) -> Table:
    """A row for each state, or for the mean and for the sd."""
    rows = []
    for row in query["answer"]:
        name = "missing" if row["of"] is None else show_value(row["of"])
        error = row["standard_error"]
        shown = error.units.show_spread(error.number, 2) if isinstance(error, Estimate) else fixed(error, PLACES + 1)
        rows.append([name, _shown(row["estimate"]), _shown(row["lower"]), _shown(row["upper"]), shown])
    kind = "estimate" if isinstance(query["answer"][0]["estimate"], Estimate) else "probability"
    return Table([query["variable"], kind, f"{query['level']:.0%} from", "to", "Monte Carlo error"], rows)


def _shown(value: float | Estimate) -> str:
    return value.units.show(value.number, value.spread) if isinstance(value, Estimate) else fixed(value, PLACES)
