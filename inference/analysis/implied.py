"""The prior that a learner acts on, found by a linear programme.

Where the learner answers h on the data D, each rival g gives one constraint on the log weights w:

    w(g) - w(h) + margin ≤ log P(D | h) - log P(D | g)

The programme makes the margin as wide as it can.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import coo_array
from torch import Tensor

from epicurus.inference.infer import Inference
from epicurus.models.bound import BoundModel, log_copies
from epicurus.models.bound_union import BoundUnion
from epicurus.models.data.frames import append_rows
from epicurus.models.data.printing import show_number
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.listed import Custom
from epicurus.models.priors.penalties import Uniform
from epicurus.models.problem import Hypothesis, Problem
from epicurus.models.runtime import computing
from epicurus.models.settings import check_range, narrow
from epicurus.models.specification import Model, Union, with_prior

from .audit import Dataset, Learner
from .translation import translate

MOST_WEIGHTS = 100_000
SCORED_AT_ONCE = 4096
ZERO_MARGIN = 1e-7
"""The solver's own tolerance."""
ZERO_PRICE = 1e-9
"""A constraint holds the margin down only if its dual value is further than this from zero."""


@dataclass(frozen=True)
class ImpliedPrior:
    """Log weights under which each of a learner's answers beats every rival, which `implied_prior` gives.

    Attributes
    ----------
    log_weights : dict
        By hypothesis.
    margin : float
        The nats by which every answer wins. If it is 0, the learner is a MAP learner only by ties. If it is negative,
        no prior within the bound makes it one.
    conflicts : list of int
        With a negative margin, the positions of data sets that together rule out every prior.
    bound_matters : bool
        Whether a larger bound would give a wider margin.

    Examples
    --------
    >>> coins = ep.Model(ep.Explicit({"fair": 0.5, "bent": 0.75}))
    >>> found = ep.implied_prior(coins, lambda x, y: "fair", [([None], [1])], bound=1)
    >>> found.log_weights, found.bound_matters
    ({fair: 1.0, bent: -1.0}, True)
    """

    log_weights: dict[Hypothesis, float]
    margin: float
    conflicts: list[int]
    bound_matters: bool = False

    @property
    def prior(self) -> Prior:
        """The weights as a prior for `Model`. A `Union` has no one prior: use `model`."""
        model = self.model
        if isinstance(model, Union):
            raise EpicurusError("a Union has a prior for each part, and their weights: use .model, which has them all")
        return model.prior

    @property
    def model(self) -> Model | Union:
        """The model or the union that was given, with these weights as its prior."""
        if not self.log_weights:
            raise EpicurusError(
                f"there is no such prior: data set {self.conflicts[0]} refutes the learner's own answer"
            )
        problem = next(iter(self.log_weights)).problem
        return _weighted(problem, {h.code: weight for h, weight in self.log_weights.items()})

    def table(self) -> pd.DataFrame:
        """The weights, hypothesis by hypothesis.

        Returns
        -------
        DataFrame
            With a row for each member of H, and the columns hypothesis, size and log_weight.

        Examples
        --------
        >>> coins = ep.Model(ep.Explicit({"fair": 0.5, "bent": 0.75}))
        >>> ep.implied_prior(coins, lambda x, y: "fair", [([None], [1])]).table()
          hypothesis  size  log_weight
        0       fair     0        10.0
        1       bent     0       -10.0
        """
        rows = [(h.brief, h.size, weight) for h, weight in self.log_weights.items()]
        return pd.DataFrame(rows, columns=["hypothesis", "size", "log_weight"])

    def __repr__(self) -> str:
        if self.margin < 0:
            priors = "No prior within the bound" if self.bound_matters else "No prior"
            return f"{priors} makes it a MAP learner: see data sets {self.conflicts}"
        if self.margin == 0:
            return "A MAP learner only by ties"
        return f"A MAP learner, by a margin of {show_number(self.margin)} nats"


def _weighted(problem: Problem, log_weights: dict[Code, float]) -> Model | Union:
    """A problem's model under these log weights. Each part of a union gets the total of its hypotheses' weights."""
    if not isinstance(problem, BoundUnion):
        members = [Hypothesis(problem, code) for code in log_weights]
        by_hypothesis = {h: log_weights[h.code] - log_copies(h) for h in members}
        return with_prior(problem.model, Custom(partial(_look_up, by_hypothesis)))
    by_part: list[dict[Code, float]] = [{} for _ in problem.parts]
    for code, weight in log_weights.items():
        number, own = problem.hypotheses.split(code)
        by_part[number][own] = weight
    log_totals = torch.stack([double(list(weights.values())).logsumexp(0) for weights in by_part])
    models = map(_weighted, problem.parts, by_part)
    return Union(dict(zip(problem.hypotheses.names, models)), log_totals.softmax(0).tolist())


def _look_up(log_weights: dict[Hypothesis, float], h: Hypothesis) -> float:
    if h not in log_weights:
        raise EpicurusError("it is not among those that the data sets of implied_prior gave, so it has no weight")
    return log_weights[h]


class Leads:
    """For one answer of the learner: the most that each rival fits better on any data set where that was its answer."""

    def __init__(self, hypotheses: int) -> None:
        self.nats = np.full(hypotheses, -math.inf)
        self.datasets = np.zeros(hypotheses, int)

    def add(self, nats: np.ndarray, dataset: int) -> None:
        """Take in the rivals' leads on one more data set."""
        is_larger = nats > self.nats
        self.nats[is_larger] = nats[is_larger]
        self.datasets[is_larger] = dataset


class Constraints(NamedTuple):
    """One entry for each pair of an answer and a rival, with the rival's lead and the data set that it comes from."""

    answers: np.ndarray
    rivals: np.ndarray
    leads: np.ndarray
    datasets: np.ndarray


@computing()
def implied_prior(
    model: Model | Union, learner: Learner, datasets: Iterable[Dataset], *, bound: float = 10.0
) -> ImpliedPrior:
    """The prior that makes a learner a MAP learner by the widest margin: its inductive bias, as numbers.

    Parameters
    ----------
    model : Model or Union
        Its own prior is not used. H is fixed by all the data sets together, and may have 100,000 hypotheses.
    learner : callable
        `learner(x, y)` gives anything that `audit` takes.
    datasets : iterable of (x, y)
    bound : float
        The log weights lie within ±`bound`.

    Returns
    -------
    ImpliedPrior

    Examples
    --------
    >>> coins = ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0}))
    >>> def cautious(x, y):
    ...     return "heads" if len(y) > 2 else "fair"
    >>> ep.implied_prior(coins, cautious, [([None] * n, [1] * n) for n in range(1, 5)])
    A MAP learner, by a margin of 0.3466 nats
    """
    check_range("bound", bound, 0, math.inf)
    listed = list(datasets)
    if not listed:
        raise EpicurusError("implied_prior needs at least one data set, as a pair (x, y)")
    x, y = (reduce(append_rows, parts) for parts in zip(*listed))
    before_data = Inference.showing(None).prior(with_prior(model, Uniform()), x, y)
    if before_data.size > MOST_WEIGHTS:
        raise OverBudget(
            f"a weight for each of {amount(before_data.size)} hypotheses is too many, and the limit is "
            f"{MOST_WEIGHTS:,}: use a smaller space"
        )
    problem = before_data._problem
    codes = torch.cat(list(problem.hypotheses.blocks()))
    members = [Hypothesis(problem, tuple(code)) for code in codes.tolist()]
    number_of = {h.code: number for number, h in enumerate(members)}
    leads: dict[int, Leads] = {}
    for position, dataset in enumerate(listed):
        answer = number_of[translate(before_data, learner(*dataset)).code]
        fits = _log_likelihoods(_given(problem, dataset), codes)
        if fits[answer] == -math.inf:
            return ImpliedPrior({}, -math.inf, [position])
        leads.setdefault(answer, Leads(len(members))).add(fits - fits[answer], position)
    return _widest_margin(members, _constraints(leads), bound)


def _given(problem: Problem, dataset: Dataset) -> Problem:
    """The same H with these examples."""
    if isinstance(problem, BoundUnion):
        return replace(problem, parts=[_given(part, dataset) for part in problem.parts])
    x, y = dataset
    bound = narrow(problem, BoundModel)
    return replace(bound, x=bound.encode(x), targets=bound.labels.encode(y))


def _log_likelihoods(problem: Problem, codes: Tensor) -> np.ndarray:
    return torch.cat([problem.log_likelihood(some) for some in codes.split(SCORED_AT_ONCE)]).numpy()


def _constraints(leads: dict[int, Leads]) -> Constraints:
    """A rival that the data refutes loses under any prior, and needs no constraint."""
    parts = []
    for answer, own in leads.items():
        rivals = np.flatnonzero(own.nats > -math.inf)
        rivals = rivals[rivals != answer]
        parts.append(Constraints(np.full(len(rivals), answer), rivals, own.nats[rivals], own.datasets[rivals]))
    return Constraints(*map(np.concatenate, zip(*parts)))


def _widest_margin(members: list[Hypothesis], constraints: Constraints, bound: float) -> ImpliedPrior:
    """The programme's variables are the members' log weights, and last the margin."""
    from scipy.optimize import linprog

    count = len(constraints.leads)
    if not count:
        return ImpliedPrior(dict.fromkeys(members, 0.0), math.inf, [])
    rows = np.tile(np.arange(count), 3)
    columns = np.concatenate([constraints.rivals, constraints.answers, np.full(count, len(members))])
    matrix = coo_array((np.repeat([1.0, -1.0, 1.0], count), (rows, columns)))
    minus_margin = np.append(np.zeros(len(members)), -1)
    ranges = [*[(-bound, bound)] * len(members), (None, None)]
    solution = linprog(minus_margin, matrix, -constraints.leads, bounds=ranges)

    *log_weights, margin = solution.x.tolist()
    if abs(margin) < ZERO_MARGIN:
        margin = 0.0
    binding = constraints.datasets[solution.ineqlin.marginals < -ZERO_PRICE]
    conflicts = np.unique(binding).tolist() if margin < 0 else []
    bound_matters = bool(abs(solution.upper.marginals).max() > ZERO_PRICE)
    return ImpliedPrior(dict(zip(members, log_weights)), margin, conflicts, bound_matters)
