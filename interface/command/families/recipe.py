"""What the command needs to know of a family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from epicurus.command.options import Options
from epicurus.models.specification import Model

Details = tuple[dict[str, Any], list[str]]
"""Fields for the JSON, and the same in words."""


Data = tuple[pd.DataFrame, Any, tuple[str, ...]]


def _labelled(options: Options) -> Data:
    return options.table.split(options.target, options.ignore, options.keep)


@dataclass(frozen=True)
class Recipe:
    """`options` are those, of the ones that only some families take, that this one does."""

    model: Callable[[Options, pd.DataFrame, Any], Model]
    options: tuple[str, ...]
    heading: str
    details: Callable[[Any, Options], Details] = lambda posterior, options: ({}, [])
    data: Callable[[Options], Data] = _labelled
    marginals: Callable[[Any], pd.DataFrame] = lambda posterior: pd.DataFrame(posterior.marginals())
