"""Pairs of labels such as yes and no: which of the two says yes, and what the opposite of one is."""

import re
from collections.abc import Hashable

PAIRS = (
    ("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("1", "-1"), ("+", "-"),
    ("positive", "negative"), ("pos", "neg"), ("present", "absent"), ("on", "off"), ("pass", "fail"),
    ("sí", "no"), ("si", "no"), ("sim", "não"), ("oui", "non"), ("ja", "nein"), ("ja", "nee"),
    ("verdadero", "falso"), ("vrai", "faux"), ("wahr", "falsch"), ("+1", "-1"),
)  # fmt: skip
"""A word for yes and its opposite. A word in several pairs takes its opposite from the first."""

_SAYS_YES = {yes: True for yes, _ in PAIRS} | {no: False for _, no in PAIRS}
_OPPOSITES = {word: other for yes, no in reversed(PAIRS) for word, other in ((yes, no), (no, yes))}
_NEGATION = re.compile(r"(?:no|not|non)[ _-](.+)")


def _word(label: object) -> str:
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(label).strip().casefold()


def says_yes(label: object) -> bool | None:
    """True for yes, 1 and the like; False for their opposites; None for any other label."""
    return _SAYS_YES.get(_word(label))


def plain_positive(first: Hashable, second: Hashable) -> Hashable | None:
    """The one of two labels that says yes, as in yes and no or spam and not spam. None if their words do not tell."""
    for yes, no in ((first, second), (second, first)):
        if says_yes(yes) is True and says_yes(no) is False:
            return yes
        negation = _NEGATION.fullmatch(_word(no))
        if negation and negation[1] == _word(yes):
            return yes
    return None


def opposite(label: object) -> Hashable | None:
    """The other label of a pair, in the same type and letter case, or None."""
    other = _OPPOSITES.get(_word(label))
    if other is None:
        return None
    if isinstance(label, bool):
        return not label
    if isinstance(label, float):
        return float(other)
    if not isinstance(label, str):
        return int(other) if other.lstrip("-").isdecimal() else other == "true"
    if label.isupper():
        return other.upper()
    return other.title() if label.istitle() else other
