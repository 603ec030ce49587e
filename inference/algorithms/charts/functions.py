"""The most probable functions, each summed over all the programs that compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.ranking import ranked
from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import CELLS
from epicurus.models.hypotheses import Code
from epicurus.models.problem import Hypothesis, Problem

from .engine import ChartEngine
from .words import distinct

SAME_NUMBER = 1e-12
"""Floats are one value if they are within this share of their size, or of the usual size: they differ by rounding."""


class Groups(NamedTuple):
    """Groups of programs that each have one size and one row of words as their values."""

    words: np.ndarray
    chances: np.ndarray
    sizes: np.ndarray
    member: Callable[[int], Code]


def of_chart(engine: ChartEngine) -> Groups:
    chances = engine.log_chances.exp().numpy()
    roots = np.flatnonzero(chances)
    chart = engine.chart
    return Groups(
        chart.root_words(roots), chances[roots], chart.root_sizes[roots], lambda at: engine.best_in(roots[at])
    )


def by_listing(engine: Engine, words_of: Callable[[Tensor], np.ndarray], cells: int) -> Groups:
    """From a visit to every program. `words_of` gives the values of some codes, with `cells` numbers for each."""
    log_total = engine.log_evidence.item() + engine.log_normaliser
    parts = []
    for codes in engine.hypotheses.blocks(max(CELLS // (engine.problem.cells + cells), 1)):
        chances = (torch.add(*engine.log_terms(codes.to(engine.resources.device))).cpu() - log_total).exp()
        codes = codes[chances > 0]
        words = words_of(codes)
        first, numbers = distinct(words)  # Programs are listed smallest first.
        parts.append((words[first], np.bincount(numbers, chances[chances > 0].numpy()), codes[first].numpy()))
    words, totals, members = map(np.concatenate, zip(*parts))
    sizes = engine.hypotheses.size(torch.from_numpy(members)).numpy()
    return Groups(words, totals, sizes, lambda group: tuple(members[group].tolist()))


def most_probable(
    problem: Problem, parts: Sequence[tuple[float, Groups]], k: int, noun: str, of_floats: bool = False
) -> pd.DataFrame:
    """The k best functions under an average of posteriors. Floats need agree only up to rounding."""
    possible = [np.flatnonzero(groups.chances) for _, groups in parts]
    part_of = np.repeat(np.arange(len(parts)), list(map(len, possible)))
    group_of = np.concatenate(possible)
    words = np.concatenate([groups.words[own] for (_, groups), own in zip(parts, possible)])
    chances = np.concatenate([share * groups.chances[own] for (share, groups), own in zip(parts, possible)])
    sizes = np.concatenate([groups.sizes[own] for (_, groups), own in zip(parts, possible)])

    _, function_of = distinct(_rounded(words.view(np.float64), chances.argmax()) if of_floats else words)
    totals = np.bincount(function_of, chances)
    shortest = np.full(len(totals), math.inf)
    np.minimum.at(shortest, function_of, sizes.astype(float))
    likely = np.flatnonzero((totals > 0) & (totals >= np.sort(totals)[-min(k, len(totals))] * (1 - 1e-6)))
    rows = []
    for function in likely[ranked(np.log(totals[likely]), shortest[likely])[:k]]:
        candidates = np.flatnonzero((function_of == function) & (sizes == shortest[function]))
        chosen = candidates[chances[candidates].argmax()]
        _, groups = parts[part_of[chosen]]
        rows.append((Hypothesis(problem, groups.member(int(group_of[chosen]))), totals[function]))
    return pd.DataFrame(rows, columns=[noun, "probability"])


def _rounded(values: np.ndarray, best: np.intp) -> np.ndarray:
    """In each column, a number for each run of values that lie within rounding of the next.

    Near zero, rounding is judged by the usual size of the values in the `best` row.
    """
    usual_size = np.nanmedian(np.abs(values[best])) if np.isfinite(values[best]).any() else 0.0
    runs = np.empty(values.shape, np.int64)
    for place, column in enumerate(values.T):
        numbers, found = pd.factorize(column, sort=True)  # NaN gets -1.
        with np.errstate(over="ignore"):
            is_apart = np.diff(found) > SAME_NUMBER * np.maximum(np.abs(found[1:]), usual_size)
        runs[:, place] = np.concatenate([[0], is_apart.cumsum(), [-1]])[numbers]
    return runs
