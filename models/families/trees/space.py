"""The space of trees as a user declares it, with its default thresholds, prior and likelihood."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd

from epicurus.models.data.attributes import Attributes, is_continuous
from epicurus.models.data.frames import Data, as_frame, as_series
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Normal
from epicurus.models.priors.base import Prior
from epicurus.models.settings import check_range, check_whole
from epicurus.models.space import Space

from .cart import Cart
from .hypotheses import OpenDepth, TreeSet

MOST_DEPTH = 12
MOST_THRESHOLDS = 1000
SHARED_THRESHOLDS = 36
FEWEST_BY_DEFAULT = 3
MOST_BY_DEFAULT = 31
"""By default the numeric columns share 36 thresholds, from 3 to 31 each: the cost grows as tests^depth."""


@dataclass(frozen=True, repr=False)
class Trees(Space):
    """Every binary decision tree up to a depth, in which each test sends training rows both ways.

    A tree's size is its number of splits, and its `definition` is None for a leaf or (test, tree if it passes, tree if
    it fails). The default prior is `Cart()`. The default likelihood is `Normal()` for numbers and `Dirichlet()` for
    classes.

    Parameters
    ----------
    max_depth : int, optional
        The most tests on the way to a leaf, from 0 to 12. By default, `infer` takes the deepest that fits in `work`.
    thresholds : int, optional
        The most quantiles at which a numeric column is tested. By default, fewer the more such columns there are.
    work : float
        The operations, each about a nanosecond on two cores, that decide a depth which is not given.

    Examples
    --------
    >>> x = pd.DataFrame({"age": [20, 30, 60, 70]})
    >>> ep.infer(ep.Model(ep.Trees(max_depth=1)), x, ["no", "no", "yes", "yes"]).map()
    age <= 45?
    |- yes: no [no 2]
    `- no:  yes [yes 2]
    """

    max_depth: int | None = None
    thresholds: int | None = None
    work: float = 2.5e9
    supplies = frozenset({"group", "size", "bits", "splits"})

    def __post_init__(self) -> None:
        check_whole("max_depth", self.max_depth, 0, MOST_DEPTH)
        check_whole("thresholds", self.thresholds, 1, MOST_THRESHOLDS)
        check_range("work", self.work, 0, math.inf)

    def defaults(self) -> tuple[Prior, Automatic]:
        return Cart(), Automatic(("group",), _leaves_for)

    def hypotheses(self, x: Data) -> TreeSet:
        frame = as_frame(x)
        attributes = _shared_out(frame) if self.thresholds is None else Attributes.of(frame, bins=self.thresholds + 1)
        rows = attributes.encode(frame)
        return OpenDepth(attributes, rows) if self.max_depth is None else TreeSet(attributes, rows, self.max_depth)


def _shared_out(frame: pd.DataFrame) -> Attributes:
    """The columns with their default thresholds. Those with only a few values do not count towards the sharing."""
    finest = Attributes.of(frame, bins=MOST_BY_DEFAULT + 1)
    counts = [len(attribute.cuts or ()) for attribute in finest]
    sharing = sum(count > FEWEST_BY_DEFAULT for count in counts)
    each = max(SHARED_THRESHOLDS // max(sharing, 1), FEWEST_BY_DEFAULT)
    return Attributes.of(frame, bins=each + 1) if max(counts, default=0) > each else finest


def _leaves_for(x: Data, y: Data | None) -> Likelihood:
    return Normal() if y is not None and is_continuous(as_series(y)) else Dirichlet()
