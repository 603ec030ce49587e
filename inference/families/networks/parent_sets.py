"""How sets of variables are numbered. Variable i is bit i of a set.

A variable is never its own parent, so its table of parent sets leaves its own bit out, and is half as long.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from torch import Tensor

Sets = TypeVar("Sets", int, np.ndarray)

Scores = Callable[[int], Tensor]
"""From a variable to its table: the log weight of each of its parent sets."""


def position_of(members: Sets, child: int) -> Sets:
    """The position of a set of other variables in a child's table."""
    below = members & ((1 << child) - 1)
    return below | members >> (child + 1) << child


def set_at(position: Sets, child: int) -> Sets:
    """The set of variables at a position in a child's table."""
    below = position & ((1 << child) - 1)
    return below | position >> child << (child + 1)
