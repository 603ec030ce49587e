"""The prediction for each training row, made without its label and on the same H."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.inference.engine import Engine, Solves
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data, take_rows
from epicurus.models.distributions import mixture_moments
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.logspace import double, log_sum
from epicurus.models.problem import Problem
from epicurus.models.settings import narrow

OVERHEAD_OF_A_FIT = 2e7
"""Python's part in solving any problem and predicting from it, in operations."""
SWAMPED = 1e-7
"""A smaller probability has few digits left if it is found as 1 less another."""
MOMENTS = ("mean", "sd")
CELLS_AT_ONCE = 1 << 15
"""Pairs of a draw and a row."""


@dataclass(frozen=True)
class HeldOut:
    """`x` is as the user gave it, and `classes` names the columns of a prediction of classes."""

    engine: Engine
    solver: Solves
    x: Data | None
    classes: Sequence[Hashable] | None

    @property
    def problem(self) -> Problem:
        return self.engine.problem

    def predictions(self, folds: int | None, budget: float, draws: int | None = None) -> pd.DataFrame:
        """By position in the data: each class's probability, or the mean and the sd."""
        problem = self.problem
        if not problem.has_rows:
            raise EpicurusError("a Pyro function has no rows to leave out: use loo(), which scores its labels")
        if problem.labels.predicted == "vector":
            raise EpicurusError("a label that is a vector has no single mean to list: use loo(), which scores it")
        columns = pd.Index(MOMENTS if self.classes is None else self.classes, tupleize_cols=False)
        if not problem.rows:
            return pd.DataFrame(np.empty((0, len(columns))), self._positions(), columns)
        if draws is not None:
            values = self._by_draws(draws)
        elif folds is not None and folds < problem.rows:
            values = self._by_folds(folds, budget)
        elif (summed := self._from_the_sums()) is not None:
            values = summed
        else:
            values = self._row_by_row(budget)
        table = pd.DataFrame(values.cpu().numpy(), self._positions(), columns)
        return table[~table.index.duplicated()]  # Counted rows may have been repeated.

    def _positions(self) -> pd.Index:
        """Where each of the problem's rows stands in the data."""
        if self.problem.table is not None:
            return pd.Index(self.problem.table.positions, name="position")
        left_out = [] if self.problem.left_out is None else self.problem.left_out.index
        return pd.RangeIndex(self.problem.rows + len(left_out), name="position").drop(left_out)

    def _from_the_sums(self) -> Tensor | None:
        """The probabilities of the classes, where the solution has them with no further fit."""
        problem = self.problem
        if not isinstance(problem, BoundModel) or problem.labels.classes is None or problem.measure.kind != "labels":
            return None
        if len(problem.labels.classes) != 2:
            return self._by_relabelling()
        # The probability of a row's own class gives that of the other, unless rounding swamps it.
        log_own = self.engine.tracked_loo().clamp(max=0)[:, None]
        if log_own.max() > -SWAMPED and (relabelled := self._by_relabelling()) is not None:
            return relabelled
        return torch.where(problem.y[:, None] == torch.arange(2), log_own.exp(), -log_own.expm1())

    def _by_relabelling(self) -> Tensor | None:
        """The same from the evidence with each class in place of a row's own, where the engine has that."""
        terms = []
        for weight, engine in self.engine.components():
            log_ratios = engine.log_ratios_relabelled(weight)
            if log_ratios is None:
                return None
            terms.append(double(weight).log() + log_ratios)
        return log_sum(torch.stack(terms), 0).softmax(-1)

    def _by_draws(self, draws: int) -> Tensor:
        """Without a label, each drawn h has its weight divided by the probability that it gave to that label."""
        generator = np.random.default_rng(0)
        weights, engines = zip(*self.engine.components())
        repeats = generator.multinomial(draws, np.divide(weights, sum(weights))).tolist()
        total = None
        for engine, own in zip(engines, repeats):
            for block in _reweighted(engine, own, generator):
                total = block if total is None else _pooled(*map(torch.stack, zip(total, block)))
        _, mean, variance = narrow(total, _Pool)
        return torch.stack([mean, variance.sqrt()], -1)

    def _row_by_row(self, budget: float) -> Tensor:
        """Rows that are alike share one fit."""
        first, position = _distinct_examples(self.problem)
        return self._refitted([np.array([row]) for row in first], budget)[position]

    def _by_folds(self, folds: int, budget: float) -> Tensor:
        parts = random_folds(self.problem.rows, folds)
        return self._refitted(parts, budget)[np.concatenate(parts).argsort()]

    def _refitted(self, parts: Sequence[np.ndarray], budget: float) -> Tensor:
        """The predictions for each part's rows in turn, from a fit to all the other rows.

        Each fit gets an equal share of the budget, so the first one refuses if they would not all be within it.
        """
        refusal = OverBudget(
            f"solving again {len(parts):,} times, with rows left out, would take more than the budget of "
            f"{amount(budget)} operations: {self._cheaper()}, or raise the budget setting"
        )
        share = (budget / len(parts) - OVERHEAD_OF_A_FIT) / len(self.engine.components())
        if share <= 0:
            raise refusal
        positions = self._positions().to_numpy()
        x = [None] * (positions[-1] + 1) if self.x is None else self.x
        values = []
        for held in self.solver.resources.track(parts, "Leaving out"):
            try:
                engine = self.solver.afresh_within(share).solve(self.problem.without(held))
                values.append(numbers_of(engine.problem.prediction(take_rows(x, positions[held]), engine.predict)))
            except OverBudget:
                raise refusal from None
        return torch.cat(values)

    def _cheaper(self) -> str:
        """The estimate to name in a refusal."""
        if all(_can_be_reweighted(engine.problem) for _, engine in self.engine.components()):
            return "estimate it with loo_predictions(draws=1000)"
        return "use fewer folds, as in loo_predictions(folds=3)"


class _Pool(NamedTuple):
    """For each row, the log total weight of some draws, and the moments of their weighted average."""

    log_weight: Tensor
    mean: Tensor
    variance: Tensor


def _pooled(log_weights: Tensor, means: Tensor, variances: Tensor) -> _Pool:
    """Each is draws × rows."""
    return _Pool(log_weights.logsumexp(0), *mixture_moments(log_weights.softmax(0), means, variances))


def _can_be_reweighted(problem: Problem) -> bool:
    """Whether a drawn hypothesis can predict each row from the other labels."""
    is_of_numbers = problem.labels.classes is None and not problem.labels.shape
    return isinstance(problem, BoundModel) and isinstance(problem.bound_likelihood, Conjugate) and is_of_numbers


def _reweighted(engine: Engine, draws: int, generator: np.random.Generator) -> Iterator[_Pool]:
    """What so many draws predict for each row from the other labels, a few of the distinct ones at a time."""
    if not _can_be_reweighted(engine.problem):
        raise EpicurusError("draws are for regression trees: leave them out for the exact answer, or give folds")
    if not draws:
        return
    problem = narrow(engine.problem, BoundModel)
    likelihood = narrow(problem.bound_likelihood, Conjugate)
    codes, repeats = torch.tensor(engine.sample(draws, generator)).unique(dim=0, return_counts=True)
    length = max(CELLS_AT_ONCE // problem.rows, 1)
    for some, own in zip(codes.split(length), repeats.split(length)):
        labels = narrow(likelihood.given_others(some, problem.x, problem.y), Distribution)
        yield _pooled(own.double().log()[:, None] - labels.log_prob(problem.y), labels.mean, labels.variance)


def random_folds(rows: int, folds: int) -> list[np.ndarray]:
    """The positions of the rows, dealt into parts of about one size. Every run gives the same."""
    return np.array_split(np.random.default_rng(0).permutation(rows), min(folds, rows))


def numbers_of(prediction: Distribution) -> Tensor:
    """Rows × the probability of each class, or rows × `MOMENTS`."""
    if isinstance(prediction, Categorical):
        return prediction.probs
    return torch.stack([prediction.mean, prediction.stddev], -1)


def _distinct_examples(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, and the kind of each row."""
    if not isinstance(problem, BoundModel):
        return np.arange(problem.rows), np.arange(problem.rows)
    cells = [each.reshape(problem.rows, each[0].numel()).cpu().numpy() for each in (problem.inputs, problem.y)]
    kinds, _ = pd.factorize(np.array([x.tobytes() + y.tobytes() for x, y in zip(*cells)], dtype=object))
    return np.unique(kinds, return_index=True)[1], kinds
