"""Labels whose meaning is plain: which of them says yes, and what its opposite is."""

import re
from typing import Any

PAIRS = (
    ("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("1", "-1"), ("+", "-"),
    ("positive", "negative"), ("pos", "neg"), ("present", "absent"), ("on", "off"), ("pass", "fail"),
    ("sí", "no"), ("si", "no"), ("sim", "não"), ("oui", "non"), ("ja", "nein"), ("ja", "nee"),
    ("verdadero", "falso"), ("vrai", "faux"), ("wahr", "falsch"), ("+1", "-1"),
)  # fmt: skip
_SAYS_YES = {word: word == pair[0] for pair in PAIRS for word in pair}


def _word(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip().casefold()


def says_yes(label: Any) -> bool | None:
    """True for yes, 1 and the like; False for their opposites; None for any other label."""
    return _SAYS_YES.get(_word(label))


def plain_positive(first: Any, second: Any) -> Any:
    """The one of two labels that plainly says yes, or None."""
    for yes, no in ((first, second), (second, first)):
        negated = re.fullmatch(r"(?:not?|non)[ _-](.+)", _word(no))
        if (says_yes(yes), says_yes(no)) == (True, False) or (negated and negated[1] == _word(yes)):
            return yes
    return None


def opposite(label: Any) -> Any:
    """The other half of a plain pair, in the same type and letter case, or None."""
    word = _word(label)
    other = next((pair[pair[0] == word] for pair in PAIRS if word in pair), None)
    if other is None:
        return None
    if isinstance(label, str):
        return other.upper() if label.isupper() else other.title() if label.istitle() else other
    return not label if isinstance(label, bool) else type(label)(other)
