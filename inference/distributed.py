"""Enumeration on a `concurrent.futures` executor. A task gets the problem and a range, and builds its own blocks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.distributions import Prediction, Predictive, mixture_moments
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.undefined import MayBeUndefined
from epicurus.models.logspace import double, entropy_of
from epicurus.models.problem import Inputs, Problem
from epicurus.models.settings import narrow

from .algorithms.averaging import draw
from .algorithms.gradients import refusing_gradients
from .algorithms.ranking import ranked, tolerance
from .algorithms.tasks import run_tasks
from .engine import Engine
from .enumeration import Unrefused, failure
from .resources import Resources, spans

Answer = TypeVar("Answer")
Span = tuple[int, int]

TASKS = 32


class Range(Unrefused[Inputs]):
    """The hypotheses in one range of numbers, as a problem of their own."""

    def __init__(self, problem: Problem[Inputs], resources: Resources, span: Span) -> None:
        self.start, self.stop = span
        super().__init__(problem, resources)

    @property
    def size(self) -> int:
        return self.stop - self.start

    def codes(self, index: Tensor) -> Tensor:
        return super().codes(index + self.start)

    def summary(self) -> list[float]:
        """The log total of the joint and of the prior, the best log joint and log likelihood, and the entropy.

        Last comes 1 if the range depends on a tensor that requires a gradient.
        """
        entropy = self.entropy() if self.log_total > -math.inf else 0.0
        return [
            self.log_total,
            self.log_prior_total,
            self.best.max(),
            self.likeliest.max(),
            entropy,
            self.log_evidence.requires_grad,
        ]

    def numbers(self, inputs: Inputs) -> Distribution:
        """`predict`, for numeric labels."""
        return narrow(self.predict(inputs), Distribution)


def _ask(problem: Problem, resources: Resources, task: tuple[Span, Callable[[Range], Answer]]) -> Answer:
    """One task. It keeps nothing, so it can be run again if its worker is lost."""
    span, question = task
    with torch.enable_grad():  # Only so that the summary can say whether a gradient is being lost.
        part = Range(problem, resources, span)
    with torch.no_grad():
        return question(part)


class Distributed(Engine[Inputs]):
    """Every query is one round of tasks, whose answers are as small as the query's own."""

    name = "enumerate"
    takes_baseline = True

    def __init__(self, problem: Problem[Inputs], resources: Resources) -> None:
        super().__init__(problem, resources)
        operations = self.size * math.ceil(problem.operations)
        resources.check(f"enumerating {amount(self.size)} hypotheses", "use a smaller space", operations)
        self.spans = spans(self.size, -(-self.size // TASKS))
        summaries = double(self._on(Range.summary))
        self.totals, prior_totals, self.best, self.likeliest, self.entropies, tracked = summaries.T
        if prior_totals.isneginf().all():
            raise EpicurusError("the prior gives every hypothesis weight zero")
        self.log_total = self.totals.logsumexp(0).item()
        if self.log_total == -math.inf:
            raise failure(problem, max(self._on(Range.survived)))
        self.log_normaliser = 0.0 if problem.normalised else prior_totals.logsumexp(0).item()
        self.log_evidence = double(self.log_total - self.log_normaliser)
        if tracked.any() and self.records:
            start, _ = self.spans[int(tracked.argmax())]
            source = torch.add(*self.log_terms(self.hypotheses.decode(torch.tensor([start]))))
            complaint = "enumeration on an executor has no gradient: leave out the executor"
            self.log_evidence = refusing_gradients(self.log_evidence, source, complaint)
        self.alive = self.totals > -math.inf
        self.log_shares = self.totals[self.alive] - self.log_total

    def _run(self, tasks: Iterable[tuple[Span, Callable[[Range], Answer]]]) -> list[Answer]:
        listed = list(tasks)
        work = partial(_ask, self.problem, replace(self.resources, executor=None, progress=False))
        return list(self.resources.track(run_tasks(self.resources.executor, work, listed), "Tasks", len(listed)))

    def _on(self, question: Callable[[Range], Answer], chosen: Tensor | None = None) -> list[Answer]:
        """A question's answer from each range, or from those chosen."""
        return self._run((span, question) for i, span in enumerate(self.spans) if chosen is None or chosen[i])

    def _each(self, question: Callable[[Range], Tensor]) -> Tensor:
        """The answers of the ranges that have any weight, stacked."""
        return torch.stack(self._on(question, self.alive))

    def _best(self, codes: list[Code], scores: Tensor, k: int) -> list[Code]:
        sizes = self.hypotheses.size(torch.tensor(codes))
        return [codes[i] for i in ranked(scores.numpy(), sizes.numpy())[:k]]

    def top(self, k: int) -> list[Code]:
        floor = self.best.topk(k).values[-1].item() if k <= len(self.best) else -math.inf
        near = self.alive & (self.best >= floor - tolerance(self.log_total))
        codes = [code for some in self._on(lambda part: part.top(k), near) for code in some]
        return self._best(codes, torch.add(*self.log_terms(torch.tensor(codes))), k)

    def maximum_likelihood(self) -> Code:
        near = self.likeliest >= self.likeliest.max() - tolerance(self.log_total)
        codes = self._on(Range.maximum_likelihood, near)
        return self._best(codes, self.problem.log_likelihood(torch.tensor(codes)), 1)[0]

    def ties(self) -> int:
        best = self.best.max().item()
        floor = best - tolerance(best)
        return sum(self._on(lambda part: part.heavy_count(floor - part.log_total), self.best > floor))

    def possible(self) -> int:
        return sum(self._on(Range.possible, self.alive))

    def entropy(self) -> float:
        within = self.log_shares.exp() @ self.entropies[self.alive]
        return (within + entropy_of(self.log_shares)).item()

    def tally(self) -> Tensor:
        return torch.tensordot(self.log_shares.exp(), self._each(Range.tally), 1)

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        drawn = draw(self.totals.numpy(), n, generator)
        used, counts = np.unique(drawn, return_counts=True)
        tasks = [
            (self.spans[part], partial(Range.sample, n=int(count), generator=own))
            for part, count, own in zip(used, counts, generator.spawn(len(used)))
        ]
        draws = dict(zip(used.tolist(), self._run(tasks)))
        return [draws[part].pop() for part in drawn.tolist()]

    def predict(self, inputs: Inputs) -> Predictive:
        if self.problem.labels.predicted in ("class", "row"):
            log_classes = self._each(lambda part: narrow(part.predict(inputs), Tensor))
            return (self.log_shares[:, None, None] + log_classes).logsumexp(0)

        log_shares = self._log_shares_by_row(inputs)

        def own_moments(part: Range) -> Tensor:
            prediction = part.numbers(inputs)
            return torch.stack([prediction.mean, prediction.variance])

        def moments() -> tuple[Tensor, Tensor]:
            means, variances = self._each(own_moments).unbind(1)
            return mixture_moments(log_shares.exp(), means, variances)

        def log_prob(y: Tensor) -> Tensor:
            terms = log_shares + self._each(lambda part: part.numbers(inputs).log_prob(y))
            return torch.where(log_shares.isneginf(), log_shares, terms).logsumexp(0)

        def cdf(values: Tensor) -> Tensor:
            terms = log_shares.exp()[:, None] * self._each(lambda part: part.numbers(inputs).cdf(values))
            return torch.where(log_shares.isneginf()[:, None], 0.0, terms).sum(0)

        sample = partial(self.draw_labels, inputs)
        return Prediction(len(inputs), moments, log_prob, sample, cdf, event=self.problem.labels.event)

    def _log_shares_by_row(self, inputs: Inputs) -> Tensor:
        """Ranges × rows: the log probability of each range, given that h has a value on the row."""
        if not isinstance(self.hypotheses, MayBeUndefined):
            return self.log_shares[:, None]
        return (self.log_shares[:, None] + self._each(lambda part: part.log_defined(inputs))).log_softmax(0)

    def log_mean(self, log_values: Callable[[Tensor], Tensor], cells: int) -> Tensor:
        """As `Enumeration.log_mean`."""
        return (self.log_shares[:, None] + self._each(lambda part: part.log_mean(log_values, cells))).logsumexp(0)

    def expected_entropy(self, inputs: Inputs) -> Tensor:
        return (self._log_shares_by_row(inputs).exp() * self._each(lambda part: part.expected_entropy(inputs))).nansum(
            0
        )

    def log_evidence_without(self) -> Tensor:
        return torch.stack(self._on(Range.log_total_without)).logsumexp(0) - self.log_normaliser
