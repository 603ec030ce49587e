"""Brute force: score every hypothesis, block by block. It is the definition that the fast engines are held to."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.distributions import Components, mixture
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.logspace import double, entropy_of, log_sum
from epicurus.models.problem import Problem

from .engine import Code, Engine, draw, tolerance
from .resources import Resources, spans

CELLS = 1 << 20
"""Numbers in one block on a CPU: enough to hide Python's overhead, few enough to stay in the cache."""
MOST_KEPT = 1 << 24
NEGLIGIBLE = 75.0
"""Hypotheses whose mass adds up to less than exp(-NEGLIGIBLE) are skipped where they cannot change a sum."""


class Enumeration(Engine):
    """Memory is one block, plus one score per hypothesis if there are at most 2^24.

    A subclass that scores blocks faster overrides `terms`, and inherits every query.
    """

    name = "enumerate"
    keeps_scores = True

    def __init__(self, problem: Problem, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.cells = CELLS * (1 if torch.device(resources.device).type == "cpu" else 64)
        self.blocks = self.plan()
        self.scores = None
        if self.keeps_scores and self.size <= MOST_KEPT:
            self.scores = torch.empty(self.size, dtype=torch.float64)
        # Results go straight into one array: small tensors kept between big ones would fragment the heap.
        summary = torch.empty(len(self.blocks), 4, dtype=torch.float64)
        for row, (start, stop) in enumerate(resources.track(self.blocks, "Scoring hypotheses")):
            log_weight, log_likelihood = self.terms(start, stop)
            joint = log_weight + log_likelihood
            summary[row] = torch.stack([log_sum(joint), log_sum(log_weight), joint.max(), log_likelihood.max()]).cpu()
            if self.scores is not None:
                self.scores[start:stop] = joint.detach()
        if not (summary < math.inf).all():
            raise EpicurusError("the prior or the likelihood gave NaN or +inf for some hypothesis")
        log_total, log_normaliser = log_sum(summary[:, 0]), log_sum(summary[:, 1])
        self.log_total, self.log_weights = log_total.item(), log_normaliser.item()
        self.refuse_if_empty()
        self.log_evidence = log_total if problem.normalised else log_total - log_normaliser
        self.log_normaliser = 0.0 if problem.normalised else self.log_weights
        self.masses, _, self.best, self.likeliest = summary.detach().numpy().T

    @property
    def footprint(self) -> float:
        return super().footprint + 8 * min(self.size, MOST_KEPT)

    def plan(self) -> list[tuple[int, int]]:
        """The blocks, as ranges of hypothesis numbers."""
        self.afford("enumerating", self.size, self.problem.operations)
        return spans(self.size, self.cells // self.problem.cells)

    def afford(self, job: str, hypotheses: int, operations_each: float) -> None:
        job = f"{job} {amount(hypotheses)} hypotheses"
        self.resources.check(job, "use a smaller space or fewer rows", hypotheses * math.ceil(operations_each))

    def codes(self, index: Tensor) -> Tensor:
        return self.hypotheses.decode(index.to(self.resources.device))

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """The log prior weights and log likelihoods of a block."""
        return self.problem.log_terms(self.codes(torch.arange(start, stop, device=self.resources.device)))

    def joint(self, start: int, stop: int) -> Tensor:
        return torch.add(*self.terms(start, stop)).cpu() if self.scores is None else self.scores[start:stop]

    def _above(self, floor: float, what: str) -> Iterator[tuple[Tensor, Tensor]]:
        """The numbers and log posteriors of the hypotheses whose log posterior is above `floor`."""
        blocks = [self.blocks[block] for block in np.flatnonzero(self.best - self.log_total > floor)]
        for start, stop in self.resources.track(blocks, what):
            log_posterior = self.joint(start, stop) - self.log_total
            kept = (log_posterior > floor).nonzero()[:, 0]
            yield kept + start, log_posterior[kept]

    def weighted(self, floor: float, cells: int, what: str) -> Iterator[tuple[Tensor, Tensor]]:
        """As `_above`, but with the weights on the device, in batches sized for `cells` numbers a hypothesis."""
        for index, log_posterior in self._above(floor, what):
            for start, stop in spans(len(index), self.cells // max(cells, 1)):
                yield index[start:stop], log_posterior[start:stop].to(self.resources.device)

    @property
    def floor(self) -> float:
        return -NEGLIGIBLE - math.log(self.size)

    def heavy_blocks(self, what: str) -> Iterable[tuple[int, int]]:
        return self.resources.track(
            [self.blocks[b] for b in np.flatnonzero(self.best - self.log_total > self.floor)], what
        )

    def heavy_count(self, floor: float | None = None) -> int:
        return sum(len(index) for index, _ in self._above(self.floor if floor is None else floor, "Counting"))

    def rows_of(self, index: Tensor) -> tuple[Problem, Tensor]:
        """The problem and the codes with which to evaluate these hypotheses row by row."""
        return self.problem, self.codes(index)

    def refuse_if_empty(self) -> None:
        if self.log_weights == -math.inf:
            raise EpicurusError("the prior gives every hypothesis weight zero")
        if self.log_total == -math.inf:
            raise self.failure(self.problem, self.survived())

    def survived(self) -> int:
        """The most rows, from the first on, that any hypothesis gives positive probability."""
        survived = 0
        for start, stop in spans(self.size, self.cells // (self.problem.cells + self.problem.rows)):
            codes = self.codes(torch.arange(start, stop))
            alive = self.problem.log_rows(codes[self.problem.log_prior_weights(codes) > -math.inf]) > -math.inf
            survived = max([survived, *alive.long().cumprod(-1).sum(-1).tolist()])
        return survived

    @staticmethod
    def failure(problem: Problem, survived: int) -> EpicurusError:
        if survived == problem.rows:
            return EpicurusError("the model gives the data probability zero under every hypothesis")
        return problem.emptied_at(survived)

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        parts = []
        for start, stop in self.resources.track(self.blocks, "Summing by size"):
            log_weights, fits = (term.cpu().numpy() for term in self.terms(start, stop))
            codes, sizes = pd.factorize(log_weights.round(9))
            peaks = double([-1e300] * len(sizes)).scatter_reduce(0, torch.from_numpy(codes), double(fits), "amax")
            sums = np.bincount(codes, np.exp(np.maximum(fits - peaks.numpy()[codes], -700)))
            parts.append(torch.stack([-double(sizes), double(np.bincount(codes)).log(), peaks + double(sums).log()]))
        return tuple(torch.cat(parts, 1))

    def _ranked(self, k: int, scores_of: Callable[[int, int], Tensor], peaks: np.ndarray) -> list[Code]:
        """The k best by a score whose maximum in each block is known."""
        best, step = peaks.max(), tolerance(peaks.max())
        index, scores = np.empty(0, np.int64), np.empty(0)
        for block in np.argsort(-peaks, kind="stable"):
            floor = scores.min() - step if len(scores) == k else -math.inf
            if peaks[block] <= floor:
                break
            start, stop = self.blocks[block]
            new = scores_of(start, stop)
            floor = max(floor, new.topk(min(k, len(new))).values[-1].item() - step)
            kept = (new > floor).nonzero()[:, 0]
            index, scores = np.append(index, kept.numpy() + start), np.append(scores, new[kept].numpy())
            sizes = self.hypotheses.size(self.codes(torch.from_numpy(index))).cpu().numpy()
            order = np.lexsort((index, sizes, np.round((best - scores) / step)))[:k]
            index, scores = index[order], scores[order]
        return self._tuples(index)

    def _tuples(self, index: np.ndarray) -> list[Code]:
        return list(map(tuple, self.codes(torch.from_numpy(index)).tolist()))

    def top(self, k: int) -> list[Code]:
        return self._ranked(k, self.joint, self.best)

    def maximum_likelihood(self) -> Code:
        return self._ranked(1, lambda start, stop: self.terms(start, stop)[1].cpu(), self.likeliest)[0]

    def ties(self) -> int:
        return self.heavy_count(self.best.max() - tolerance(self.best.max()) - self.log_total)

    def possible(self) -> int:
        return self.heavy_count(-math.inf)

    def entropy(self) -> float:
        return sum(entropy_of(log_posterior).item() for _, log_posterior in self._above(-750, "Entropy"))

    def tally(self) -> Tensor:
        hypotheses = self.hypotheses
        batches = self.weighted(-750, hypotheses.width, "Marginals")
        return sum(hypotheses.tally(self.codes(index), weight.exp()) for index, weight in batches).cpu()  # type: ignore[union-attr]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        blocks, index = draw(self.masses, n, generator), np.empty(n, np.int64)
        for block in np.unique(blocks):
            start, stop = self.blocks[block]
            here = blocks == block
            index[here] = start + draw(self.joint(start, stop).numpy(), here.sum(), generator)
        return self._tuples(index)

    def _predictives(self, inputs: Any, floor: float) -> Iterator[tuple[Tensor, Any]]:
        cells = self.problem.cells + len(inputs) * len(self.problem.labels.classes or ".")
        count = self.heavy_count(floor) if self.size * cells > 1e9 else 0
        self.afford(f"predicting {len(inputs):,} rows with", count, 10 * cells)
        for index, log_posterior in self.weighted(floor, cells, "Predicting"):
            problem, codes = self.rows_of(index)
            yield log_posterior[:, None], problem.predictive(codes, inputs)

    def _components(self, inputs: Any, floor: float) -> Callable[[], Components]:
        return lambda: self._predictives(inputs, floor)

    def predict(self, inputs: Any) -> Tensor | Distribution:
        if self.problem.labels.classes is None:
            return mixture(len(inputs), self._components(inputs, -math.inf), self._components(inputs, self.floor))
        for floor in (self.floor, -math.inf):
            total = torch.tensor(-math.inf, dtype=torch.float64)
            for log_posterior, log_classes in self._predictives(inputs, floor):
                total = total.logaddexp((log_posterior[..., None] + log_classes).logsumexp(0).cpu())
            if (total > 37 - NEGLIGIBLE).all():  # What was skipped is under 1e-16 of every sum.
                break
        return total

    def log_mean(self, log_values: Callable[[Tensor], Tensor], cells: int) -> Tensor:
        """The log posterior mean of exp(log_values(codes)), which is hypotheses × `cells`."""
        self.afford("averaging over", self.size, 10 * cells)
        batches = self.weighted(-math.inf, self.problem.cells + cells, "Averaging")
        return torch.stack(
            [(weight[:, None] + log_values(self.codes(index))).logsumexp(0).cpu() for index, weight in batches]
        ).logsumexp(0)

    def expected_entropy(self, inputs: Any) -> Tensor:
        parts = self._predictives(inputs, self.floor)
        return sum((weight.exp() * entropy_of(classes.log_softmax(-1))).sum(0).cpu() for weight, classes in parts)  # type: ignore[return-value]

    def log_evidence_without(self) -> Tensor:
        return self.log_total_without() - self.log_normaliser

    def log_total_without(self) -> Tensor:
        self.afford("leave-one-out over", self.size, self.problem.operations + 20 * self.problem.rows)
        total = torch.tensor(-math.inf, dtype=torch.float64)
        blocks = spans(self.size, self.cells // (self.problem.cells + self.problem.rows))
        for start, stop in self.resources.track(blocks, "Leave-one-out"):
            index = torch.arange(start, stop)
            problem, codes = self.rows_of(index)
            terms = self.problem.log_prior_weights(self.codes(index))[:, None] + problem.log_without(codes)
            total = total.logaddexp(terms.logsumexp(0).cpu())
        return total
