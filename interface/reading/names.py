"""Finding a column by a name that is typed a little differently."""

import re
from collections.abc import Sequence

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError

from .cells import fold

_MOST_LISTED = 30


def loose(name: str) -> str:
    """A name without its letter case and the marks between its words."""
    return re.sub(r"[ _.-]", "", fold(name))


def match_name(wanted: str, names: Sequence[str]) -> str | None:
    """The name that is `wanted`, or else the only one that loosely is."""
    if wanted in names:
        return wanted
    key = loose(wanted)
    matches = [name for name in names if loose(name) == key]
    return matches[0] if len(matches) == 1 else None


def find_name(wanted: str, names: Sequence[str]) -> str:
    """`match_name`, with an error if there is no match."""
    name = match_name(wanted, names)
    if name is None:
        raise EpicurusError(f"there is no column {wanted!r}; there are {listing(names, _MOST_LISTED)}")
    return name
