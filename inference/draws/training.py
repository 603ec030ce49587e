"""The two questions to draws that need the training rows: leave-one-out, and the importance of each column."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion
from epicurus.models.data.frames import Data, as_frame, plain, take_rows
from epicurus.models.errors import EpicurusError
from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.families.formulas import Formulas
from epicurus.models.families.subsets.regression import SubsetRegression
from epicurus.models.families.trees.hypotheses import TreeSet
from epicurus.models.families.trees.importance import credits, scores_of, variation
from epicurus.models.logspace import double
from epicurus.models.problem import Problem
from epicurus.models.settings import narrow

from .answers import Answers
from .estimates import Estimate, standard_error
from .marginals import marginals_of, summed_importance
from .parameters.base import CELLS, distinct_codes, for_each_code
from .parameters.choosing import without_rows
from .parameters.subsets import DrawnLogistic, cells_a_fit
from .parameters.unions import DrawnParts

PAIRS = 2000
"""Pairs of rows that swap a column's value, for a family that has no measure of importance of its own."""


@dataclass(frozen=True, eq=False)
class Training:
    """The problem with its rows, x as the user gave it, and their name for the labels."""

    problem: Problem
    x: Data | None
    target: str = "y"


def _blocks_given_others(training: Training, answers: Answers) -> Iterator[Tensor]:
    """log P(y_i | h, the other labels), for a few of the distinct draws at a time: draws × rows."""
    problem = training.problem
    drawn, _ = answers.distinct
    job = f"leaving each of {problem.rows:,} rows out under {len(drawn):,} draws"
    answers.resources.check(job, "use fewer draws", len(drawn) * math.ceil(problem.operations))
    if not problem.rows:
        yield problem.in_table(torch.zeros(len(drawn), 0, dtype=torch.float64))
        return
    length = max(CELLS // (problem.cells + problem.rows), 1)
    for start, stop in answers.resources.track(spans(len(drawn), length), "Leaving out"):
        some = drawn.take(slice(start, stop))
        if _can_be_refuted(problem, some.codes):
            raise EpicurusError(
                "one label can refute a hypothesis here, so leaving it out brings back hypotheses that are never "
                "drawn: use the posterior's own loo(), which is exact"
            )
        yield problem.in_table(some.log_given_others(problem))


def log_given_others(training: Training, answers: Answers) -> Tensor:
    """The same for every draw at once."""
    answers.hold(training.problem.rows)
    return torch.cat(list(_blocks_given_others(training, answers)))[answers.distinct[1]]


def _can_be_refuted(problem: Problem, codes: Tensor) -> bool:
    """Whether one of some hypotheses rules a class out on a training row."""
    if isinstance(problem, BoundUnion):
        return any(_can_be_refuted(problem.parts[part], own) for part, _, own in problem.hypotheses.by_part(codes))
    if problem.labels.classes is None:
        return False
    if not isinstance(problem, BoundModel):  # All that a Pyro function shows is that it was sure of a label.
        terms = problem.log_rows(codes)
        return bool((terms == 0).any()) and not getattr(problem, "summed_out", ())
    is_independent = problem.bound_likelihood.per_row
    return is_independent and bool(narrow(problem.predictive(codes, problem.inputs), Tensor).isneginf().any())


def leave_one_out(training: Training, answers: Answers, chains: int | None) -> Estimate:
    """P(y_i | the others) is one over the posterior mean of 1 / P(y_i | h, the others)."""
    draws = len(answers.drawn)
    if chains is not None or draws == 1:  # The errors depend on the order of the draws.
        log_inverses = -log_given_others(training, answers)
        values = math.log(draws) - log_inverses.logsumexp(0)
        return Estimate(values, standard_error((log_inverses + values).exp(), chains))
    log_mean = log_mean_square = double(-math.inf)
    done = 0
    for terms in _blocks_given_others(training, answers):
        log_shares = answers.shares[done : done + len(terms), None].log()
        log_mean = log_mean.logaddexp((log_shares - terms).logsumexp(0))
        log_mean_square = log_mean_square.logaddexp((log_shares - 2 * terms).logsumexp(0))
        done += len(terms)
    relative_variance = (log_mean_square - 2 * log_mean).expm1().clamp(min=0)
    return Estimate(-log_mean, (relative_variance / (draws - 1)).sqrt())


def importance(training: Training, answers: Answers) -> pd.Series:
    """By column. It is the measure that the posterior has, if that has one."""
    problem = training.problem
    if problem.labels.predicted == "row":
        raise EpicurusError("a network has no label for a column to matter to: marginals() gives each edge's weight")
    codes = answers.drawn.codes
    if isinstance(problem, BoundUnion):
        return summed_importance(list(_of_parts(problem, training.x, answers)))
    if isinstance(problem, BoundModel) and isinstance(problem.model.space, Conjunctions | Formulas):
        return narrow(marginals_of(problem.hypotheses, codes), pd.Series).rename_axis("column")
    if isinstance(problem, BoundModel) and isinstance(problem.hypotheses, TreeSet):
        by_column = _of_splits(problem, problem.hypotheses, codes)
    elif isinstance(problem, BoundModel) and isinstance(problem.bound_likelihood, SubsetRegression):
        by_column = _of_refits(problem, problem.bound_likelihood, codes)
    elif isinstance(problem, BoundModel) and isinstance(answers.drawn, DrawnLogistic):
        own, other = _pairs(problem.rows, None if problem.counts is None else problem.counts.long().numpy())
        by_column = answers.drawn.importance(problem.x[own], problem.x[other])
    else:
        by_column = _of_swaps(training, answers)
    return by_column.rename("importance").rename_axis("column")


def _of_parts(problem: BoundUnion, x: Data | None, answers: Answers) -> Iterator[pd.Series]:
    for number, drawn in narrow(answers.drawn, DrawnParts).parts.items():
        part = problem.parts[number]
        own = importance(Training(part, x), Answers.of(without_rows(part), drawn, answers.resources))
        yield own * len(drawn) / len(answers.drawn)


def _of_splits(problem: BoundModel, trees: TreeSet, codes: Tensor) -> pd.Series:
    scores = scores_of(problem)
    cells = problem.cells + 3 * scores.shape[1] * (trees.groups + len(scores))
    (by_draw,) = for_each_code(codes, cells, lambda some: [credits(trees, codes[some], problem, scores)])
    return pd.Series(by_draw.mean(0).numpy() / (variation(scores, problem.counts) or 1.0), trees.attributes.names)


def _of_refits(problem: BoundModel, regression: SubsetRegression, codes: Tensor) -> pd.Series:
    subsets = regression.hypotheses
    sums = regression.sums(problem.x, problem.y)
    first, position = distinct_codes(codes)
    shares = position.bincount().double() / len(codes)
    cells = cells_a_fit(codes, subsets.chosen(codes[first]).terms.shape[1], len(sums.stacked))
    length = max(CELLS // cells, 1)
    pieces = zip(first.split(length), shares.split(length))
    gains = sum((regression.residual_gains(codes[some], weights, sums) for some, weights in pieces), double(0.0))
    return pd.Series(gains.clamp(min=0).numpy() / (sums.label_squares.item() or 1.0), subsets.names)


def _pairs(rows: int, counts: np.ndarray | None) -> np.ndarray:
    """Training rows taken at random, each as often as it stands: 2 × PAIRS."""
    ends = np.cumsum(np.ones(rows, np.int64) if counts is None else counts)
    return ends.searchsorted(np.random.default_rng(0).integers(ends[-1], size=(2, PAIRS)), "right")


def _of_swaps(training: Training, answers: Answers) -> pd.Series:
    """Half the mean squared change in a prediction when a row takes another's value, over the label's variance."""
    x = training.x
    if x is None or not len(as_frame(x)):
        raise EpicurusError("importance is of the columns of x, and there are no training inputs")
    frame = as_frame(x)
    table = training.problem.table
    own, other = _pairs(len(frame), None if table is None else table.counts)
    rows = take_rows(x, own)
    is_of_classes = answers.classes(x) is not None

    def predicted(new: Data) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each label, or of each class's indicator: rows × numbers."""
        prediction = answers.predict(new)
        if not is_of_classes:
            return prediction.mean.reshape(PAIRS, -1), prediction.variance.reshape(PAIRS, -1)
        chances = getattr(prediction, "probs").reshape(PAIRS, -1)  # noqa: B009
        return chances, chances * (1 - chances)

    mean, variance = predicted(rows)
    total = (mean.var(0, correction=0) + variance.mean(0)).sum().item()
    changes = [
        (predicted(_with_column(rows, take_rows(x, other), column))[0] - mean).square().sum(1).nanmean().item()
        for column in range(frame.shape[1])
    ]
    return pd.Series(changes, frame.columns) / (2 * total or 1.0)


def _with_column(rows: Data, donors: Data, column: int) -> Data:
    """Some rows with one column of as many others, in the container that a user's functions were written for."""
    if as_frame(rows).shape[1] == 1:
        return donors
    if isinstance(rows, Tensor | np.ndarray):
        swapped = rows.clone() if isinstance(rows, Tensor) else rows.copy()
        swapped[:, column] = donors[:, column]  # type: ignore[index, call-overload, assignment]
        return swapped
    frame = as_frame(rows).reset_index(drop=True)
    frame.isetitem(column, as_frame(donors).iloc[:, column].array)
    table = plain(rows)
    if isinstance(table, list | tuple) and isinstance(table[0], list | tuple):
        return list(frame.itertuples(index=False, name=None))
    return frame
