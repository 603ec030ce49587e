"""A result, as text for the terminal."""

import math
import re
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import replace

import rich.table
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.networks.draws import NetworkDraws
from epicurus.models.data.printing import show_value
from epicurus.models.errors import amount

from .predictions import Prediction
from .results import Compared, Learned, Predicted, Sampled
from .summary.answer import finding, probability_of_best, sampled_finding, task, what_a_map_is
from .summary.links import links_of
from .tables import (
    LEAST_SHOWN,
    Table,
    aligned,
    as_text,
    comparison_table,
    fixed,
    frame_table,
    link_table,
    marginal_table,
    prediction_table,
    rival_table,
)

MOST_MARGINALS = 30
CELL_WIDTH = 80
MOST_LAID_OUT = 300
"""rich takes a millisecond a row, so a longer table is aligned without it."""
CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
"""All but the line feed."""
STIFF_MAP = (
    "The MAP is the most probable curve and settings together. It leans to stiff settings, which have few curves to "
    "share their probability among, so it may be flat where the data is not"
)


class Printer:
    """Standard output. Users' words are never read as markup, and cannot send control codes to the terminal."""

    def __init__(self) -> None:
        self.console = Console(highlight=False)

    def _text(self, words: str, style: str = "") -> Text:
        return Text(self._printable(words), style)

    def _printable(self, words: str) -> str:
        encoding = self.console.encoding
        return CONTROL_CODES.sub("?", words.encode(encoding, "replace").decode(encoding))

    def say(self, words: str = "", style: str = "") -> None:
        """Print one or more lines."""
        self.console.print(self._text(words, style), soft_wrap=True)

    def paragraph(self, words: str, style: str = "") -> None:
        """Print some sentences. On a terminal, the lines break between words."""
        self.console.print(self._text(words, style), soft_wrap=not self.console.is_terminal)

    def table(self, table: Table) -> None:
        """Print a table. On a terminal, long cells are folded to fit its width."""
        if len(table.rows) > MOST_LAID_OUT or not self.console.is_terminal:
            self.console.print(Segments([Segment(self._printable(aligned(table)) + "\n")]), crop=False)
            return
        layout = rich.table.Table(box=None, pad_edge=False)
        for j, name in enumerate(table.head):
            layout.add_column(self._text(name), justify="left" if j in table.words else "right", overflow="fold")
        for row in table.rows:
            layout.add_row(*map(self._text, row))
        self.console.print(layout)


def print_learned(result: Learned, output: str | None) -> None:
    """The result of `learn`. Predictions that were written to `output` are not printed as well."""
    out = Printer()
    out.say("\n".join(result.notes), "dim")
    out.say()
    out.paragraph(task(result.examples, result.posterior.classes, result.posterior.rows, result.family))
    for sentence in finding(result):
        out.paragraph(sentence, "bold")
    _print_best(out, result)
    _print_findings(out, result, model_lines(result), output)


def print_sampled(result: Sampled, output: str | None) -> None:
    """The result of `learn --sample`."""
    out = Printer()
    draws = result.draws
    out.say("\n".join(result.notes), "dim")
    out.say()
    out.paragraph(task(result.examples, draws.classes, result.rows, result.family))
    for sentence in sampled_finding(result):
        out.paragraph(sentence, "bold")
    out.say(f"\nApproximate: {len(draws):,} draws ({draws.method})")
    out.say(result.verdict, "bold" if draws.converged is False else "")
    _print_findings(out, result, [result.model], output)


def _print_findings(out: Printer, result: Learned | Sampled, model: Sequence[str], output: str | None) -> None:
    marginals = _marginals(result)
    if marginals.rows:
        out.say()
        out.table(marginals)
    if result.details.lines:
        out.say()
        out.say("\n".join(as_text(result.details.lines)))
    out.say()
    out.say("\n".join(model), "dim")
    if result.predictions is not None:
        _print_predictions(out, result.predictions, output)


def print_predicted(result: Predicted, output: str | None) -> None:
    """The result of `predict`."""
    out = Printer()
    out.say("\n".join(result.notes), "dim")
    _print_predictions(out, result.predictions, output)


def _print_predictions(out: Printer, predictions: Sequence[Prediction], output: str | None) -> None:
    out.say()
    if output is None:
        out.table(prediction_table(predictions))
    else:
        out.say(f"Wrote {len(predictions):,} {'prediction' if len(predictions) == 1 else 'predictions'} to {output}")
    _print_explanations(out, predictions)


def _marginals(result: Learned | Sampled) -> Table:
    answer = result.answer
    if isinstance(answer, NetworkPosterior | NetworkDraws) and len(result.marginals):
        return link_table(links_of(answer.marginals(), LEAST_SHOWN)[:MOST_MARGINALS])
    return marginal_table(result.marginals, MOST_MARGINALS, LEAST_SHOWN)


def model_lines(result: Learned) -> list[str]:
    """The model, the size of H and the evidence, and the MAP if something else was shown in its place."""
    posterior = result.posterior
    lines = [
        repr(posterior.model),
        f"Exact posterior over {amount(posterior.size)} hypotheses, given {posterior.rows:,} rows",
        f"Log evidence: {fixed(result.log_evidence)}",
    ]
    if result.details.in_place_of_map:
        lines += [f"{result.heading} {result.top[0].hypothesis}", _score(result), STIFF_MAP]
    if posterior.directions:
        both = " and ".join(_direction(label, log_evidence) for label, log_evidence in posterior.directions.items())
        lines.append(f"The evidence chose the positive label: {both}. --positive sets it")
    return lines


def _direction(label: Hashable, log_evidence: float) -> str:
    fit = fixed(log_evidence) if math.isfinite(log_evidence) else "no fit"
    return f"{fit} for {show_value(label)}"


def _score(result: Learned) -> str:
    score = result.top[0].score
    return str(score) if result.ties in (None, 1) else f"{score}, one of {amount(result.ties)} tied"


def _print_best(out: Printer, result: Learned) -> None:
    out.say()
    if result.details.in_place_of_map:
        out.say("\n".join(as_text(result.details.in_place_of_map)))
    else:
        text = str(result.top[0].hypothesis)
        separator = "\n" if "\n" in text else " "
        out.say(f"{result.heading}{separator}{text}", "bold")
        out.say(_score(result))
        out.paragraph(" ".join([what_a_map_is(result), *probability_of_best(result)]), "dim")
    if len(result.rivals.rows) > 1:
        out.say()
        out.table(_folded(rival_table(result.rivals)))
        if result.rivals.grouping:
            out.paragraph(result.rivals.grouping, "dim")


def _folded(table: Table) -> Table:
    """A table whose long cells take several lines, so that one does not push the next column out of sight."""

    def fold(cell: str) -> str:
        lines = (textwrap.fill(line, CELL_WIDTH, break_long_words=False) for line in cell.splitlines())
        return "\n".join(lines)

    return replace(table, rows=[list(map(fold, row)) for row in table.rows])


def _print_explanations(out: Printer, predictions: Sequence[Prediction]) -> None:
    for prediction in predictions:
        if prediction.explanation is not None:
            out.say(f"\nLine {prediction.line}:\n{prediction.explanation['text']}")


def print_compared(result: Compared) -> None:
    """The result of `compare`."""
    out = Printer()
    out.say("\n".join(result.notes), "dim")
    out.say()
    out.table(comparison_table(result.models))
    for name, note in result.models["note"].items():
        if note:
            out.say(f"{name}: {note}", "dim")
    if result.spread is not None and len(result.spread.table):
        out.say(f"\n{result.spread.heading}")
        out.table(frame_table(result.spread.table))
