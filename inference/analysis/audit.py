"""Brute-force MAP as the standard by which a learner is judged, and the prior that a learner acts on."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import torch

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.algorithms.tasks import run_tasks
from epicurus.inference.infer import Inference
from epicurus.inference.marginal import Marginal
from epicurus.inference.posterior import Posterior
from epicurus.models.data.frames import append_rows, take_rows
from epicurus.models.errors import EmptyVersionSpace, EpicurusError, OverBudget, amount
from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.priors.base import Prior
from epicurus.models.priors.listed import Custom
from epicurus.models.priors.penalties import Uniform
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import private_run
from epicurus.models.settings import check_range, check_whole
from epicurus.models.specification import Model, with_prior

from .translation import translate

Learner = Callable[[Any, Any], Any]
Data = tuple[Any, Any]


@dataclass(frozen=True)
class Audit:
    """`nats_short` is how far the hypothesis's score is below the MAP's. If it is not in H, `outside` says why."""

    is_map: bool
    nats_short: float
    probability: float
    hypothesis: Hypothesis | None = None
    outside: str | None = None

    def __repr__(self) -> str:
        if self.hypothesis is None:
            return f"Outside H: {self.outside}"
        verdict = "A MAP hypothesis" if self.is_map else f"{self.nats_short:.4g} nats short of the MAP"
        return f"{verdict}, with posterior probability {self.probability:.4g}: {self.hypothesis.brief}"


def audit(posterior: Posterior, hypothesis: Any, *, probe: Any = None) -> Audit:
    """Judge a hypothesis, a definition, a graph, a fitted scikit-learn tree, or a function of one row.

    A function stands for the most probable hypothesis that agrees with it on the inputs `probe`: by default every
    combination of the columns' values if there are at most 20,000, and otherwise the training rows.
    """
    try:
        found = translate(posterior, hypothesis, probe)
    except OverBudget:
        raise
    except EpicurusError as error:
        return Audit(False, math.inf, 0.0, outside=str(error))
    score, best = posterior.score(found), posterior.score(posterior.map()).log_joint
    tied = best - score.log_joint <= tolerance(best)
    return Audit(tied, 0.0 if tied else best - score.log_joint, score.probability, found)


def find_s(x: Any, y: Any) -> Hypothesis:
    """Find-S as a learner. Its answer says whether it is `consistent`."""
    posterior = Inference.showing(None).infer(Model(Conjunctions()), x, y)
    if posterior.directions:
        raise EpicurusError("which label is positive? Use infer(Model(Conjunctions(), positive=label), x, y).find_s()")
    return posterior.find_s()


def generate(
    model: Model, x: Any, count: int = 100, *, rows: int | None = None, y: Any = None, seed: int = 0
) -> list[Data]:
    """Data sets from the model itself: `rows` of x at random, or all of it, labelled by a hypothesis from the prior.

    `y` declares the classes or the units, as for `Marginal`.
    """
    check_whole("count", count, 1)
    marginal, random = Marginal(model, x, y), np.random.default_rng(seed)
    with private_run(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        labels = [marginal.decode(each) for each in marginal.sample((count,))]
    chosen = (np.arange(len(x)) if rows is None else random.integers(len(x), size=rows) for _ in labels)
    return [(take_rows(x, some), each[some]) for each, some in zip(labels, chosen)]


@dataclass(frozen=True)
class Record:
    """A learner's audits on many data sets. None marks a data set that no hypothesis fits, which does not count."""

    audits: list[Audit | None]
    counterexample: Data | None
    counterexample_audit: Audit | None

    @property
    def share(self) -> float:
        """The share of the data sets on which the learner gives a MAP hypothesis."""
        verdicts = [each.is_map for each in self.audits if each is not None]
        return sum(verdicts) / len(verdicts) if verdicts else math.nan

    def __repr__(self) -> str:
        text = f"MAP on {self.share:.1%} of {sum(each is not None for each in self.audits)} data sets"
        if self.counterexample is None:
            return text
        rows = len(self.counterexample[0])
        return f"{text}.\nOn a counterexample of {rows} row{'s' * (rows != 1)}: {self.counterexample_audit}"


def _judge(model: Model, learner: Learner, data: Data) -> Audit | None:
    try:
        return audit(Inference.showing(None, progress=False).infer(model, *data), learner(*data))
    except EmptyVersionSpace:
        return None


def audit_learner(
    model: Model, learner: Learner, datasets: Iterable[Data], *, executor: Executor | None = None
) -> Record:
    """Audit `learner(x, y)` on each data set. The smallest failure is shrunk until no row can be dropped."""
    datasets, judge = list(datasets), partial(_judge, model, learner)
    audits = list(run_tasks(executor, judge, datasets))
    failures = [(data, verdict) for data, verdict in zip(datasets, audits) if verdict and not verdict.is_map]
    if not failures:
        return Record(audits, None, None)
    (data, verdict), row, unchanged = min(failures, key=lambda failure: len(failure[0][0])), 0, 0
    while 1 < len(data[0]) > unchanged:
        kept = np.delete(np.arange(len(data[0])), row % len(data[0]))
        fewer = take_rows(data[0], kept), take_rows(data[1], kept)
        try:
            again = judge(fewer)
        except ValueError:  # Too few rows for the learner, or a class has gone.
            again = None
        if again and not again.is_map:
            data, verdict, unchanged = fewer, again, 0
        else:
            row, unchanged = row + 1, unchanged + 1
    return Record(audits, data, verdict)


@dataclass(frozen=True)
class ImpliedPrior:
    """Log weights under which each of a learner's answers beats every rival by `margin` nats.

    A margin of 0 means that it is a MAP learner only by ties. A negative one means that no prior within the bound
    does it, and `conflicts` has the positions of data sets that together rule them all out.
    """

    log_weights: dict[Hypothesis, float]
    margin: float
    conflicts: list[int]
    bound_matters: bool = False

    @property
    def prior(self) -> Prior:
        return Custom(self.log_weights.__getitem__)

    def table(self) -> pd.DataFrame:
        rows = [(h.brief, h.size, weight) for h, weight in self.log_weights.items()]
        return pd.DataFrame(rows, columns=["hypothesis", "size", "log_weight"])

    def __repr__(self) -> str:
        if self.margin < 0:
            priors = "No prior within the bound" if self.bound_matters else "No prior"
            return f"{priors} makes it a MAP learner: see data sets {self.conflicts}"
        return f"A MAP learner, by a margin of {self.margin:.4g} nats" if self.margin else "A MAP learner only by ties"


def implied_prior(model: Model, learner: Learner, datasets: Iterable[Data], *, bound: float = 10.0) -> ImpliedPrior:
    """The prior, with log weights within ±`bound`, that makes the learner a MAP learner by the widest margin.

    It is a linear programme. H is fixed by all the data sets together, and the model's own prior is not used.
    """
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    check_range("bound", bound, 0, math.inf)
    datasets = list(datasets)
    whole = Inference.showing(None).prior(
        with_prior(model, Uniform()), *(reduce(append_rows, parts) for parts in zip(*datasets))
    )
    problem: Any = whole._problem
    if whole.size > 100_000:
        raise OverBudget(f"a weight for each of {amount(whole.size)} hypotheses is too many: the limit is 100,000")
    codes = problem.hypotheses.decode(torch.arange(whole.size))
    members = [Hypothesis(problem, tuple(code)) for code in codes.tolist()]
    number = {h.code: i for i, h in enumerate(members)}
    needs: dict[int, Any] = {}
    for position, (x, y) in enumerate(datasets):
        own = replace(problem, x=problem.encode(x), targets=problem.labels.encode(y))
        fits = torch.cat([own.log_likelihood(some) for some in codes.split(4096)]).numpy(force=True)
        chosen = number[translate(whole, learner(x, y)).code]
        if fits[chosen] == -math.inf:
            return ImpliedPrior({}, -math.inf, [position])
        gaps, sources = needs.setdefault(chosen, (np.full(len(fits), -math.inf), np.zeros(len(fits), int)))
        sources[fits - fits[chosen] > gaps] = position
        np.maximum(gaps, fits - fits[chosen], out=gaps)
    # Each row says: weight(rival) - weight(chosen) + margin <= fit(chosen) - fit(rival).
    rows = [
        (chosen, rival, gaps[rival], sources[rival])
        for chosen, (gaps, sources) in needs.items()
        for rival in np.flatnonzero(gaps > -math.inf)
        if rival != chosen
    ]
    if not rows:
        return ImpliedPrior(dict.fromkeys(members, 0.0), math.inf, [])
    winners, rivals, gaps, sources = map(np.array, zip(*rows))
    places = np.tile(np.arange(len(rows)), 3), np.concatenate([rivals, winners, np.full(len(rows), len(members))])
    matrix = coo_array((np.repeat([1.0, -1.0, 1.0], len(rows)), places))
    result = linprog([0] * len(members) + [-1], matrix, -gaps, bounds=[(-bound, bound)] * len(members) + [(None, None)])
    margin = 0.0 if abs(result.x[-1]) < 1e-7 else float(result.x[-1])
    conflicts = sorted(set(sources[result.ineqlin.marginals < -1e-9].tolist())) if margin < 0 else []
    return ImpliedPrior(
        dict(zip(members, result.x[:-1].tolist())), margin, conflicts, bool(abs(result.upper.marginals).max() > 1e-9)
    )
