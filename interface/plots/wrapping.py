"""Folding a label into lines, at the places where a reader would."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

JOINTS = re.compile(r"(?<=[_/・、])(?=[^\W_])|(?<=[a-z]{2})(?=[A-Z][a-z]{2})|(?<=\w)(?=[（「])")
"""Between the parts of one name: after_an_underscore, inCamelCase, or before a Japanese bracket."""
BREAKS = (
    re.compile(r"(?= (?:and|or) )"),
    re.compile(r"(?= (?:<=|>|!=|=) )"),
    re.compile(r"(?= )"),
    JOINTS,
    re.compile(r"(?<=[-.,:])(?=\D)"),
    re.compile(r"(?<![（「(])(?![）」、。)])"),
)
"""The best places first. The last is anywhere that leaves no bracket on its own."""
CUT_SHORT = " ..."


def folded(text: str, width: int, most: int) -> list[str]:
    """At most so many lines of about this width, in which a Japanese letter counts twice."""
    lines = [""]
    for piece in _pieces(text, width, BREAKS):
        if lines[-1] and cell_len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] = (lines[-1] + piece).lstrip()
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1] + CUT_SHORT]
    return lines


def _pieces(text: str, width: int, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """The text in pieces that each fit on a line. A worse place is used only in a piece that is still too long."""
    if cell_len(text.strip()) <= width or not breaks:
        yield text
        return
    for part in filter(None, breaks[0].split(text)):
        yield from _pieces(part, width, breaks[1:])
