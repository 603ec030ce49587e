"""Brute force: score every hypothesis, block by block. It is the definition that the other engines are held to."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction, Predictive
from epicurus.models.errors import EpicurusError, ImpossibleData, amount
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.undefined import MayBeUndefined
from epicurus.models.logspace import double, entropy_of, log_add, log_sum
from epicurus.models.problem import Inputs, Problem
from epicurus.models.settings import narrow

from .algorithms.averaging import average, draw, mean_uncertainty
from .algorithms.cutoffs import LIGHT, RARE_CLASS, UNDERFLOW
from .algorithms.ranking import ranked, tolerance
from .engine import Engine
from .resources import Resources, by_draws, spans

CELLS = 1 << 20
"""Numbers in one block on a CPU: enough to hide Python's overhead, few enough to stay in the cache."""
LARGER_ON_A_GPU = 64
MOST_KEPT = 1 << 24
"""Up to this many hypotheses, each one's score is kept."""
OPERATIONS_A_CELL = 10
"""For a number in a prediction, which goes through a logarithm and an exponential."""
BYTES_A_TRACKED_CELL = 40
"""What autograd keeps of a number in a prediction until the backward pass."""
WORTH_COUNTING = 1e9
"""Numbers in a prediction from which it pays to count the hypotheses that matter before starting."""


class Enumeration(Engine[Inputs]):
    """The engine that visits every hypothesis. Subclass it with a quicker `terms`, and inherit every query.

    Its memory is one block, and one score for each hypothesis if there are at most 2^24.

    Attributes
    ----------
    priors, likelihoods : tuple of classes, optional
        Set these to the classes that your `terms` is right for. Any others go to ordinary enumeration.
    problem : BoundModel
        With the `model`, and the encoded `x` and `y`.
    hypotheses : Hypotheses

    Examples
    --------
    >>> class Rules(ep.Conjunctions):
    ...     pass
    >>> class CountsErrors(ep.Enumeration):
    ...     likelihoods = (ep.likelihoods.NoiseFree,)
    ...     def terms(self, start, stop):
    ...         codes = self.codes(torch.arange(start, stop))
    ...         fits = (self.hypotheses.evaluate(codes, self.problem.x) == self.problem.y).all(1)
    ...         return self.log_prior_weights(codes), fits.double().log()
    >>> ep.register(Rules, ep.Family(CountsErrors))
    >>> ep.infer(ep.Model(Rules(), likelihood=ep.likelihoods.NoiseFree()), *ep.example("enjoysport")).engine
    'CountsErrors'
    """

    name = "enumerate"
    differentiable = True
    keeps_scores = True
    takes_baseline = True

    def __init__(self, problem: Problem[Inputs], resources: Resources) -> None:
        super().__init__(problem, resources)
        if self.size < 1:
            raise EpicurusError("the space has no hypothesis for these inputs")
        self.cells = CELLS if resources.on_cpu else CELLS * LARGER_ON_A_GPU
        self.blocks = self.plan()
        keep = self.keeps_scores and self.size <= MOST_KEPT
        self.scores = torch.empty(self.size, dtype=torch.float64) if keep else None
        self.tracked_joints: dict[int, Tensor] = {}
        masses, prior_masses, best, likeliest = self._score_blocks()
        log_total = log_sum(masses)
        log_prior_total = log_sum(prior_masses)
        self.log_total = log_total.item()
        self.log_prior_total = log_prior_total.item()
        self.refuse_if_empty()
        self.set_totals(log_total, double(0.0) if problem.normalised else log_prior_total)
        self.masses = masses.detach().numpy()
        self.best = best.detach().numpy()
        self.likeliest = likeliest.detach().numpy()

    def _score_blocks(self) -> tuple[Tensor, ...]:
        """For each block: the log total of the joint and of the prior, and the best log joint and log likelihood."""
        # Results go straight into one array: small tensors kept between big ones would fragment the heap.
        summary = torch.empty(len(self.blocks), 4, dtype=torch.float64)
        for row, (start, stop) in enumerate(self.resources.track(self.blocks, "Scoring hypotheses")):
            log_weight, log_likelihood = self.terms(start, stop)
            joint = log_weight + log_likelihood
            summary[row] = torch.stack([log_sum(joint), log_sum(log_weight), joint.max(), log_likelihood.max()]).cpu()
            if self.scores is not None:
                self.scores[start:stop] = joint.detach()
            if joint.requires_grad:  # The evidence's gradient holds on to it in any case.
                self.tracked_joints[start] = joint
        return self.checked(summary)

    @staticmethod
    def checked(summary: Tensor) -> tuple[Tensor, ...]:
        """The columns of the blocks' summaries, which must be numbers."""
        if not (summary < math.inf).all():
            raise EpicurusError("the prior or the likelihood gave NaN or +inf for some hypothesis")
        return summary.unbind(1)

    @property
    def footprint(self) -> float:
        return super().footprint + 8 * min(self.size, MOST_KEPT)

    def plan(self) -> list[tuple[int, int]]:
        """The blocks, as ranges of hypothesis numbers."""
        self.afford("enumerating", self.size, self.problem.operations)
        return spans(self.size, self.cells // self.problem.cells)

    def afford(self, job: str, hypotheses: int, operations_each: float, estimate: str = "") -> None:
        """Refuse a job on so many hypotheses if it is over the budget. `estimate` is the draws' query for the same."""
        job = f"{job} {amount(hypotheses)} hypotheses"
        advice = by_draws(estimate) if estimate else "use a smaller space or fewer rows"
        self.resources.check(job, advice, hypotheses * math.ceil(operations_each))

    def afford_gradient(self, job: str, cells_each: int) -> None:
        """Refuse a job on all the hypotheses if autograd would have to keep too much of it."""
        if self.tracking:
            memory = self.size * cells_each * BYTES_A_TRACKED_CELL
            self.resources.check(f"keeping the gradient of {job}", "use fewer rows or torch.no_grad()", memory=memory)

    def codes(self, index: Tensor) -> Tensor:
        """The codes of the hypotheses with these numbers, on the device."""
        return self.hypotheses.decode(index.to(self.resources.device))

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """The log prior weights and the log likelihoods of the hypotheses numbered from `start` up to `stop`.

        Parameters
        ----------
        start, stop : int

        Returns
        -------
        log_weights, log_likelihoods : Tensor
            In float64, each of shape (stop - start,).
        """
        return self.log_terms(self.codes(torch.arange(start, stop, device=self.resources.device)))

    def joint(self, start: int, stop: int) -> Tensor:
        """The log prior weight plus the log likelihood of a block."""
        if start in self.tracked_joints and torch.is_grad_enabled():
            return self.tracked_joints[start].cpu()
        return torch.add(*self.terms(start, stop)).cpu() if self.scores is None else self.scores[start:stop]

    def rows_of(self, index: Tensor) -> tuple[Problem, Tensor]:
        """The problem and the codes with which to evaluate these hypotheses row by row."""
        return self.problem, self.codes(index)

    @property
    def floor(self) -> float:
        """The log posterior under which hypotheses are too light to matter, even all together."""
        return -LIGHT - math.log(self.size)

    def heavy_blocks(self, what: str, floor: float | None = None) -> Iterable[tuple[int, int]]:
        """The blocks that have a hypothesis above the floor."""
        heavy = np.flatnonzero(self.best - self.log_total > (self.floor if floor is None else floor))
        return self.resources.track([self.blocks[block] for block in heavy], what)

    def _above(self, floor: float, what: str) -> Iterator[tuple[Tensor, Tensor]]:
        """The numbers and log posteriors of the hypotheses whose log posterior is above `floor`."""
        log_total = self.log_evidence + self.tracked_normaliser if self.tracking else self.log_total
        for start, stop in self.heavy_blocks(what, floor):
            log_posterior = self.joint(start, stop) - log_total
            kept = (log_posterior > floor).nonzero()[:, 0]
            yield kept + start, log_posterior[kept]

    def weighted(self, floor: float, cells: int, what: str) -> Iterator[tuple[Tensor, Tensor]]:
        """As `_above`, but with the weights on the device, in batches sized for `cells` numbers a hypothesis."""
        for index, log_posterior in self._above(floor, what):
            for start, stop in spans(len(index), self.cells // max(cells, 1)):
                yield index[start:stop], log_posterior[start:stop].to(self.resources.device)

    def heavy_count(self, floor: float | None = None) -> int:
        """How many hypotheses are above the floor."""
        return sum(len(index) for index, _ in self._above(self.floor if floor is None else floor, "Counting"))

    def refuse_if_empty(self) -> None:
        """Raise the error that says why, if no hypothesis has any weight."""
        if self.log_prior_total == -math.inf:
            raise EpicurusError("the prior gives every hypothesis weight zero")
        if self.log_total == -math.inf:
            raise failure(self.problem, self.survived())

    def _blocks_by_row(self) -> list[tuple[int, int]]:
        return spans(self.size, self.cells // (self.problem.cells + self.problem.rows))

    def survived(self) -> int:
        """The most rows, from the first on, that any hypothesis gives positive probability."""
        survived = 0
        for start, stop in self._blocks_by_row():
            codes = self.codes(torch.arange(start, stop))
            allowed = codes[self.log_prior_weights(codes) > -math.inf]
            alive = self.problem.allows(allowed)
            survived = max([survived, *alive.long().cumprod(-1).sum(-1).tolist()])
        return survived

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        blocks = self.resources.track(self.blocks, "Summing by size")
        parts = [_by_weight(*self.terms(start, stop)) for start, stop in blocks]
        log_weights, log_counts, log_totals = torch.cat(parts, 1)
        return -log_weights, log_counts, log_totals

    def _best(self, k: int, scores_of: Callable[[int, int], Tensor], peaks: np.ndarray) -> list[Code]:
        """The k best by a score whose maximum in each block is known."""
        best = peaks.max()
        step = tolerance(best)
        index = np.empty(0, np.int64)
        scores = np.empty(0)
        for block in np.argsort(-peaks, kind="stable"):
            floor = scores.min() - step if len(scores) == k else -math.inf
            if peaks[block] <= floor:
                break
            start, stop = self.blocks[block]
            new = scores_of(start, stop)
            last_wanted = new.max() if k == 1 else new.topk(min(k, len(new))).values[-1]
            floor = max(floor, last_wanted.item() - step)
            kept = (new > floor).nonzero()[:, 0]
            index = np.append(index, kept.numpy() + start)
            scores = np.append(scores, new[kept].numpy())
            in_order = np.argsort(index, kind="stable")
            sizes = self.hypotheses.size(self.codes(torch.from_numpy(index[in_order]))).cpu().numpy()
            chosen = in_order[ranked(scores[in_order], sizes, best)[:k]]
            index = index[chosen]
            scores = scores[chosen]
        return self._tuples(index)

    def _tuples(self, index: np.ndarray) -> list[Code]:
        return list(map(tuple, self.codes(torch.from_numpy(index)).tolist()))

    def top(self, k: int) -> list[Code]:
        return self._best(k, self.joint, self.best)

    def maximum_likelihood(self) -> Code:
        return self._best(1, lambda start, stop: self.terms(start, stop)[1].cpu(), self.likeliest)[0]

    def ties(self) -> int:
        best = self.best.max()
        return self.heavy_count(best - tolerance(best) - self.log_total)

    def possible(self) -> int:
        return self.heavy_count(-math.inf)

    def entropy(self) -> float:
        return sum(entropy_of(log_posterior).item() for _, log_posterior in self._above(-UNDERFLOW, "Entropy"))

    def tally(self) -> Tensor:
        total = double(0.0)
        for index, log_posterior in self.weighted(-UNDERFLOW, self.hypotheses.width, "Marginals"):
            total = total + self.hypotheses.tally(self.codes(index), log_posterior.exp()).cpu()
        return total

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        blocks = draw(self.masses, n, generator)
        index = np.empty(n, np.int64)
        for block in np.unique(blocks):
            start, stop = self.blocks[block]
            here = blocks == block
            index[here] = start + draw(self.joint(start, stop).numpy(), here.sum(), generator)
        return self._tuples(index)

    def _predicting(self, inputs: Inputs, floor: float) -> Iterator[tuple[Tensor, Problem, Tensor]]:
        """Batches of hypotheses for these new rows: their log posteriors (hypotheses × 1), and their `rows_of`."""
        classes = self.problem.labels.classes
        cells = self.problem.cells + len(inputs) * (1 if classes is None else len(classes))
        if self.size * cells > WORTH_COUNTING:
            job = f"predicting {len(inputs):,} rows with"
            self.afford(job, self.heavy_count(floor), OPERATIONS_A_CELL * cells, "predict(x)")
        self.afford_gradient(f"predicting {len(inputs):,} rows", cells)
        for index, log_posterior in self.weighted(floor, cells, "Predicting"):
            yield log_posterior[:, None], *self.rows_of(index)

    def _predictives(self, inputs: Inputs, floor: float) -> Iterator[tuple[Tensor, Predictive]]:
        for log_posterior, problem, codes in self._predicting(inputs, floor):
            yield log_posterior, problem.predictive(codes, inputs)

    def predict(self, inputs: Inputs) -> Predictive:
        # A light hypothesis can have a steep gradient, as it has by a prior weight near zero.
        floor = -math.inf if self.tracking else self.floor
        predictive = average(self.problem.labels, len(inputs), lambda least: self._predictives(inputs, least), floor)
        if isinstance(predictive, Prediction):
            predictive.log_defined = self.log_defined(inputs)
        return predictive

    def log_defined(self, inputs: Inputs) -> Tensor:
        """For each row, the log posterior probability that h has a value there."""
        if not isinstance(self.hypotheses, MayBeUndefined):
            return torch.zeros(len(inputs), dtype=torch.float64)
        problem = narrow(self.problem, BoundModel)
        cells = problem.cells + len(inputs) * self.hypotheses.width
        batches = self.weighted(-math.inf, cells, "Predicting")
        terms = (
            torch.where(problem.defined(self.codes(index), narrow(inputs, Tensor)), weights[:, None], -math.inf)
            for index, weights in batches
        )
        return log_sum(torch.stack([log_sum(each, 0).cpu() for each in terms]), 0)

    def log_mean(self, log_values: Callable[[Tensor], Tensor], cells: int) -> Tensor:
        """The log posterior mean of exp(log_values(codes)), which is hypotheses × `cells`."""
        self.afford("averaging over", self.size, OPERATIONS_A_CELL * cells)
        total = double(-math.inf)
        for index, log_posterior in self.weighted(-math.inf, self.problem.cells + cells, "Averaging"):
            terms = log_posterior[:, None] + log_values(self.codes(index))
            total = total.logaddexp(terms.logsumexp(0).cpu())
        return total

    def expected_entropy(self, inputs: Inputs) -> Tensor:
        def above(floor: float) -> tuple[Tensor, Tensor]:
            batches = self._predicting(inputs, floor)
            return mean_uncertainty(
                (weights, problem.uncertainty(codes, inputs)) for weights, problem, codes in batches
            )

        log_defined, mean = above(self.floor)
        return mean if (log_defined > -RARE_CLASS).all() else above(-math.inf)[1]

    def log_evidence_without(self) -> Tensor:
        return self.log_total_without() - self.tracked_normaliser

    def left_out_batches(self) -> Iterator[Tensor]:
        """The numbers of the hypotheses that leave-one-out needs. That is all: a light one may fit all but one row."""
        operations = self.problem.operations + 2 * OPERATIONS_A_CELL * self.problem.rows
        self.afford("leave-one-out over", self.size, operations, "loo()")
        self.afford_gradient("leave-one-out", self.problem.cells + self.problem.rows)
        for start, stop in self.resources.track(self._blocks_by_row(), "Leave-one-out"):
            yield torch.arange(start, stop)

    def log_total_without(self) -> Tensor:
        """The same before the prior is normalised."""
        total = double(-math.inf)
        for index in self.left_out_batches():
            problem, codes = self.rows_of(index)
            terms = self.log_prior_weights(self.codes(index))[:, None] + problem.log_without(codes)
            total = log_add(total, log_sum(terms, 0).cpu())
        return total


class Unrefused(Enumeration[Inputs]):
    """Enumeration of some hypotheses that are only a part of H, and so may all be refuted."""

    def refuse_if_empty(self) -> None:
        """An evidence of zero is an answer here."""


def failure(problem: Problem, survived: int) -> ImpossibleData:
    """The error for data that no hypothesis allows, given how many of its first rows some hypothesis does."""
    if survived == problem.rows:
        return ImpossibleData()
    error = ImpossibleData(
        f"every hypothesis gives probability zero to the first {problem.row_number(survived):,} labels together: "
        "use a likelihood that allows them, or a larger space"
    )
    if problem.labels.predicted == "class":
        error = problem.emptied_at(survived)
    if isinstance(problem.hypotheses, MayBeUndefined):
        error.add_note(
            f"No noise saves a program that is undefined on a row: see whether row {problem.row_number(survived):,} "
            "has a missing value, or makes a rule divide by zero."
        )
    return error


def _by_weight(log_weights: Tensor, log_likelihoods: Tensor) -> Tensor:
    """A block's different log weights, and for each the log count and the log total likelihood: 3 × weights."""
    groups, distinct = pd.factorize(log_weights.cpu().numpy().round(9))
    fits = log_likelihoods.cpu()
    lowest = torch.finfo(torch.float64).min
    peaks = double([lowest] * len(distinct)).scatter_reduce(0, torch.from_numpy(groups), fits, "amax")
    # exp is many times slower where it underflows, and such terms add nothing beside the peak's.
    scaled = np.exp(np.maximum(fits.numpy() - peaks.numpy()[groups], -LIGHT * 2))
    return torch.stack(
        [double(distinct), double(np.bincount(groups)).log(), peaks + double(np.bincount(groups, scaled)).log()]
    )
