"""A result, as text for the terminal."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from epicurus.models.errors import amount

MOST_MARGINALS = 30
MOST_LAID_OUT = 300


def number(value: float | None, layout: str = ".4f") -> str:
    return "-" if value is None else format(value, layout)


class Printer:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = 200

    def _text(self, value: Any, style: str = "") -> Text:
        """Users' words are never markup, and cannot send control codes to the terminal."""
        text = str(value).encode(self.console.encoding, "replace").decode(self.console.encoding)
        return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), style)

    def say(self, line: Any = "", style: str = "") -> None:
        self.console.print(self._text(line, style), soft_wrap=True)

    def table(self, head: Sequence[str], rows: Iterable[Sequence[Any]], left: Iterable[int] = (0,)) -> None:
        """Columns are set to the right, but for those in `left`."""
        rows, left = [list(map(str, row)) for row in rows], set(left)
        if len(rows) > MOST_LAID_OUT or not self.console.is_terminal:
            # rich takes a millisecond a row, and pads lines, which a pipe has no use for.
            widths = [
                max(len(line) for cell in column for line in [*cell.splitlines(), ""]) for column in zip(head, *rows)
            ]
            lines = [
                "  ".join(
                    (str.ljust if j in left else str.rjust)((cell.splitlines() + [""] * (i + 1))[i], width)
                    for j, (cell, width) in enumerate(zip(row, widths))
                ).rstrip()
                for row in [head, *rows]
                for i in range(max(cell.count("\n") for cell in row) + 1)
            ]
            self.say("\n".join(lines))
            return
        table = Table(box=None, pad_edge=False)
        for j, name in enumerate(head):
            table.add_column(self._text(name), justify="left" if j in left else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(self._text, row))
        self.console.print(table)


def print_result(result: dict[str, Any]) -> None:
    out, best = Printer(), result["map"]
    out.say("\n".join(result["notes"]), "dim")
    out.say(f"\n{result['model']}")
    out.say(f"Exact posterior over {result['hypotheses_text']} hypotheses, given {result['rows']:,} rows")
    out.say(f"Log evidence: {number(result['log_evidence'])}")
    if result["directions"]:
        both = " and ".join(
            f"{number(value)} for {label}" if value is not None else f"no fit for {label}"
            for label, value in result["directions"].items()
        )
        out.say(f"The evidence chose the positive label: {both}. --positive sets it")
    out.say(f"\n{result['heading']}" + ("\n" if "\n" in best["text"] else " ") + best["text"], "bold")
    out.say(best["score"] + (f", one of {amount(result['ties'])} tied" if (result["ties"] or 1) > 1 else ""))
    if len(result["top"]) > 1:
        out.say()
        out.table(*rival_table(result["top"]), left=[3])
    if result["details"]:
        out.say("\n" + "\n".join(result["details"]))
    _print_marginals(out, **result["marginals"])
    if "predictions" in result:
        out.say()
        out.table(*prediction_table(result["predictions"]), left=[0, 1, 2])
        for row in (row for row in result["predictions"] if "explanation" in row):
            out.say(f"\nLine {row['line']}:\n{row['explanation']['text']}")


def rival_table(top: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    cells = [
        [number(h["probability"], ".4g"), number(h["log_likelihood"]), number(h["log_prior"]), h["brief"]] for h in top
    ]
    return ["probability", "log likelihood", "log prior", "hypothesis"], cells


def _print_marginals(out: Printer, title: str, values: dict[str, dict[str, float]]) -> None:
    if not values:
        return
    ranked = sorted(values.items(), key=lambda item: -round(sum(item[1].values()), 9))
    shown = [(name, row) for name, row in ranked[:MOST_MARGINALS] if max(row.values()) >= 5e-4]
    if shown:
        out.say()
        out.table([title, *shown[0][1]], ([name, *(number(v, ".3f") for v in row.values())] for name, row in shown))


def prediction_table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The head and the cells: the MAP's prediction beside the average's."""
    if not rows or "average_probabilities" not in rows[0]:
        head = ["line", "MAP", "average", "its sd"]
        cells = [
            [row["line"], *(number(row[name], ".5g") for name in ("map", "average", "average_sd"))] for row in rows
        ]
    else:
        shown = list(rows[0]["average_probabilities"])
        shown = shown[len(shown) == 2 :]
        head = ["line", "MAP", "average", *(f"P({label})" for label in shown)]
        cells = [
            [
                row["line"],
                row["map"],
                row["average"],
                *(f"{row['average_probabilities'][label]:.3f}" for label in shown),
            ]
            for row in rows
        ]
    if rows and "monte_carlo_error" in rows[0]:
        return [*head, "Monte Carlo error"], [
            [*line, f"{row['monte_carlo_error']:.2g}"] for line, row in zip(cells, rows)
        ]
    return head, cells


def comparison_table(models: dict[str, dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    layouts = {"log_evidence": ".2f", "probability": ".3g", "loo": ".2f", "loo_se": ".2f", "entropy": ".2f"}
    cells = [
        [name, *(number(row[key], layout) for key, layout in layouts.items()), textwrap.shorten(row["map"] or "", 60)]
        for name, row in models.items()
    ]
    return ["model", "log evidence", "probability", "leave-one-out", "+/- to best", "entropy", "MAP"], cells


def print_comparison(result: dict[str, Any]) -> None:
    out = Printer()
    out.say("\n".join(result["notes"]) + "\n", "dim")
    out.table(*comparison_table(result["models"]), left=[0, 6])
    for name, row in result["models"].items():
        if row["note"]:
            out.say(f"{name}: {row['note']}", "dim")
    if rows := result.get("predictions"):
        out.say(f"\n{result['predicted']}")
        out.table(
            list(rows[0]),
            (
                [value if isinstance(value, int | str) else number(value, ".4g") for value in row.values()]
                for row in rows
            ),
        )
