"""The exact MAP as the standard by which a learner is judged."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.algorithms.tasks import run_tasks
from epicurus.inference.families.conjunctions.posterior import ConjunctionPosterior, FindS
from epicurus.inference.infer import Inference
from epicurus.inference.posterior import Posterior
from epicurus.models.data.frames import Data, as_frame, plain, take_rows
from epicurus.models.data.labels import read_concept
from epicurus.models.data.printing import show_number
from epicurus.models.errors import EpicurusError, ImpossibleData, OverBudget
from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow
from epicurus.models.specification import Model, Union

from .translation import translate

Learner = Callable[[Any, Any], object]
"""From x and y, in whatever containers the user's data sets have, to anything that `audit` takes."""
Dataset = tuple[Data, Data]


@dataclass(frozen=True)
class Audit:
    """The verdict on one hypothesis, which `audit` gives.

    Attributes
    ----------
    is_map : bool
        Whether it is the most probable hypothesis, or ties with it.
    nats_short : float
        How far its log probability is below the MAP's.
    probability : float
        Its posterior probability.
    hypothesis : Hypothesis or None
        The member of H that it is.
    outside : str or None
        If it is not in H, why not.

    Examples
    --------
    >>> verdict = ep.audit(ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]), "fair")
    >>> verdict.is_map, round(verdict.probability, 3)
    (False, 0.2)
    """

    is_map: bool
    nats_short: float
    probability: float
    hypothesis: Hypothesis | None = None
    outside: str | None = None

    def __repr__(self) -> str:
        if self.hypothesis is None:
            return f"Outside H: {self.outside}"
        verdict = "A MAP hypothesis" if self.is_map else f"{show_number(self.nats_short)} nats short of the MAP"
        return f"{verdict}, with posterior probability {show_number(self.probability)}: {self.hypothesis.brief}"


@computing()
def audit(posterior: Posterior, hypothesis: object, *, probe: Data | None = None) -> Audit:
    """Judge a hypothesis that was found in some other way: is it the MAP, and if not, by how much does it miss?

    Parameters
    ----------
    posterior : Posterior
    hypothesis : object
        A `Hypothesis`, a definition, a graph, a fitted scikit-learn tree, or a function of one row. A function stands
        for the most probable hypothesis that agrees with it on `probe`.

        For a `Union`, give (the name of a part, any of these). Without a name, it stands for its most probable match
        in any part.
    probe : table or sequence, optional
        By default, every combination of the columns' values if there are at most 20,000, and otherwise the training
        rows.

    Returns
    -------
    Audit

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport"))
    >>> ep.audit(posterior, lambda day: day.Sky == "Sunny")
    A MAP hypothesis, with posterior probability 0.01649: Sky = Sunny
    """
    if not isinstance(posterior, Posterior):
        raise EpicurusError(f"audit takes a posterior, as infer(model, x, y) gives, not {posterior!r}")
    try:
        found = translate(posterior, hypothesis, probe)
    except OverBudget:
        raise
    except EpicurusError as error:
        return Audit(False, math.inf, 0.0, outside=str(error))
    score = posterior.score(found)
    best = posterior.score(posterior.map()).log_joint
    nats_short = best - score.log_joint
    is_map = nats_short <= tolerance(best)
    return Audit(is_map, 0.0 if is_map else nats_short, score.probability, found)


def find_s(x: Data, y: Data) -> FindS:
    """Find-S as a learner: the most specific conjunction that covers every positive row.

    Parameters
    ----------
    x : table
    y : sequence
        Labels that say which is positive, such as yes and no.

    Returns
    -------
    FindS
        A hypothesis that also says whether it is `consistent` with the negative rows.

    Examples
    --------
    >>> ep.find_s(*ep.example("enjoysport"))
    Sky = Sunny and AirTemp = Warm and Wind = Strong
    """
    if not read_concept(y).settled:
        raise EpicurusError("which label is positive? Use infer(Model(Conjunctions(), positive=label), x, y).find_s()")
    return narrow(Inference.showing(None).infer(Model(Conjunctions()), x, y), ConjunctionPosterior).find_s()


@dataclass(frozen=True)
class Record:
    """A learner's audits on many data sets, which `audit_learner` gives.

    Attributes
    ----------
    audits : list of Audit or None
        One for each data set. None marks a data set that no hypothesis fits, which does not count.
    counterexample : (x, y) or None
        A data set on which the learner misses the MAP, and from which no row can be dropped.
    counterexample_audit : Audit or None

    Examples
    --------
    >>> ep.audit_learner(ep.Model(ep.Conjunctions()), ep.find_s, [ep.example("enjoysport")]).share
    1.0
    """

    audits: list[Audit | None]
    counterexample: Dataset | None
    counterexample_audit: Audit | None

    @property
    def _verdicts(self) -> list[bool]:
        return [each.is_map for each in self.audits if each is not None]

    @property
    def share(self) -> float:
        """The share of the data sets on which the learner gives a MAP hypothesis."""
        verdicts = self._verdicts
        return sum(verdicts) / len(verdicts) if verdicts else math.nan

    def __repr__(self) -> str:
        text = f"MAP on {self.share:.1%} of {len(self._verdicts)} data sets"
        if self.counterexample is None:
            return text
        rows = _rows(self.counterexample)
        return f"{text}.\nOn a counterexample of {rows} {'row' if rows == 1 else 'rows'}: {self.counterexample_audit}"


class Failure(NamedTuple):
    """A data set on which a learner misses the MAP."""

    dataset: Dataset
    verdict: Audit


def audit_learner(
    model: Model | Union, learner: Learner, datasets: Iterable[Dataset], *, executor: Executor | None = None
) -> Record:
    """Audit a learner on many data sets, and shrink its smallest failure until no row can be dropped.

    Parameters
    ----------
    model : Model or Union
    learner : callable
        `learner(x, y)` gives anything that `audit` takes.
    datasets : iterable of (x, y)
        Such as `generate` gives.
    executor : concurrent.futures.Executor, optional
        Each data set is then one of its tasks.

    Returns
    -------
    Record

    Examples
    --------
    >>> short_rules = ep.Model(ep.Conjunctions(), ep.priors.Complexity(1.0), ep.likelihoods.NoiseFree())
    >>> record = ep.audit_learner(short_rules, ep.find_s, [ep.example("enjoysport")])
    >>> record.share, len(record.counterexample[1])
    (0.0, 1)
    """
    listed = list(datasets)
    judge = partial(_judge, model, learner)
    audits = list(run_tasks(executor, judge, listed))
    failures = [Failure(dataset, verdict) for dataset, verdict in zip(listed, audits) if verdict and not verdict.is_map]
    if not failures:
        return Record(audits, None, None)
    smallest = min(failures, key=lambda failure: _rows(failure.dataset))
    return Record(audits, *_shrunk(smallest, judge))


def _rows(dataset: Dataset) -> int:
    x, y = dataset
    return len(as_frame(x) if y is None else plain(y))


def _judge(model: Model | Union, learner: Learner, dataset: Dataset) -> Audit | None:
    try:
        return audit(Inference.showing(None, progress=False).infer(model, *dataset), learner(*dataset))
    except ImpossibleData:
        return None


def _shrunk(failure: Failure, judge: Callable[[Dataset], Audit | None]) -> Failure:
    """Go round the rows, dropping each that the failure does not need, until a whole round drops none."""
    rows = _rows(failure.dataset)
    row = 0
    tried = 0
    while rows > 1 and tried < rows:
        x, y = failure.dataset
        kept = np.delete(np.arange(rows), row % rows)
        fewer = take_rows(x, kept), take_rows(y, kept)
        try:
            verdict = judge(fewer)
        except ValueError:  # Too few rows for the learner, or a class has gone.
            verdict = None
        if verdict is None or verdict.is_map:
            row += 1
            tried += 1
        else:
            failure = Failure(fewer, verdict)
            rows -= 1
            tried = 0
    return failure
