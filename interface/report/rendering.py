"""From sections to one HTML page, which needs nothing else to open."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files

import jinja2
from markupsafe import Markup
from rich.cells import cell_len

from epicurus.command.tables import Table
from epicurus.plots.wrapping import JOINTS

from .blocks import Section

SPACES = re.compile(r"(\s+)")
LONGEST_KEPT_WHOLE = 30
"""A longer word would leave too much of the line before it empty."""
MOST_COLUMNS = 8
COLUMNS_ON_A_PHONE = 4
LETTERS_ON_A_PHONE = 42
LETTERS_BETWEEN_COLUMNS = 2


def render(title: str, lead: Sequence[str], sections: Sequence[Section]) -> str:
    """The page. `lead` is the answer in a few sentences. A section with no blocks is left out."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["as_dict"] = asdict
    environment.filters["foldable"] = _foldable
    environment.filters["layout"] = _layout
    filled = [section for section in sections if section.blocks]
    return environment.get_template("page.html").render(title=title, lead=lead, sections=filled)


def _foldable(text: str) -> Markup:
    """Escaped text, in which a name or an arrow stays on one line if it can, and else folds between its parts."""
    return Markup().join(map(_foldable_word, SPACES.split(text)))


def _foldable_word(word: str) -> Markup:
    parts = JOINTS.split(word)
    folding = Markup("<wbr>").join(parts)
    if (len(parts) > 1 or "-" in word) and cell_len(word) <= LONGEST_KEPT_WHOLE:
        return Markup('<span class="whole">{}</span>').format(folding)
    return folding


def _layout(table: Table) -> str:
    """The table's class: where its columns would not fit side by side, each row becomes a card."""
    if len(table.head) > MOST_COLUMNS:
        return "cards"
    letters = 0
    for name, *cells in zip(table.head, *table.rows):
        parts_of_name = (part for word in name.split() for part in JOINTS.split(word))
        letters += LETTERS_BETWEEN_COLUMNS + max(map(cell_len, [*parts_of_name, *cells]), default=0)
    return "cards-if-narrow" if letters > LETTERS_ON_A_PHONE or len(table.head) > COLUMNS_ON_A_PHONE else "plain"


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")
