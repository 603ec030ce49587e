"""Enumeration on a `concurrent.futures` executor. A task gets the problem and a range, and builds its own blocks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.distributions import Prediction
from epicurus.models.errors import amount
from epicurus.models.logspace import double, entropy_of
from epicurus.models.problem import Problem

from .engine import Code, Engine, draw, tolerance
from .enumeration import Enumeration
from .resources import Resources, spans

TASKS = 32


class Part(Enumeration):
    """The hypotheses in one range, as a problem of their own. Its evidence may be zero."""

    def __init__(self, problem: Problem, resources: Resources, span: tuple[int, int]) -> None:
        self.span = span
        super().__init__(problem, resources)

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0]

    def codes(self, index: Tensor) -> Tensor:
        return super().codes(index + self.span[0])

    def refuse_if_empty(self) -> None:
        pass


@torch.no_grad()
def _ask(problem: Problem, resources: Resources, question: Callable[[Any], Any], span: tuple[int, int]) -> Any:
    """One task. It keeps nothing, so it can be run again if its worker is lost."""
    return question(Part(problem, resources, span))


def _summary(part: Part) -> list[float]:
    entropy = part.entropy() if part.log_total > -math.inf else 0.0
    return [part.log_total, part.log_weights, part.best.max(), part.likeliest.max(), entropy]


def _call(method: str, arguments: tuple[Any, ...], part: Part) -> Any:
    return getattr(part, method)(*arguments)


def _count_above(floor: float, part: Part) -> int:
    return part.heavy_count(floor - part.log_total)


def _moments(inputs: Any, part: Part) -> Tensor:
    prediction: Any = part.predict(inputs)
    return torch.stack([prediction.mean, prediction.variance])


def _log_prob(inputs: Any, y: Tensor, part: Part) -> Tensor:
    return part.predict(inputs).log_prob(y)  # type: ignore[union-attr]


class Distributed(Engine):
    """Every query is one round of tasks, whose answers are as small as the query's own."""

    name = "enumerate"

    def __init__(self, problem: Problem, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.executor: Any = resources.executor
        resources.check(
            f"enumerating {amount(self.size)} hypotheses",
            "use a smaller space",
            self.size * math.ceil(problem.operations),
        )
        self.spans = spans(self.size, -(-self.size // TASKS))
        self.totals, weights, self.best, self.likeliest, self.entropies = double(self._on(_summary)).T
        self.log_total, self.log_normaliser = (
            self.totals.logsumexp(0).item(),
            0.0 if problem.normalised else weights.logsumexp(0).item(),
        )
        if self.log_total == -math.inf:
            raise Enumeration.failure(problem, max(self._on(partial(_call, "survived", ()))))
        self.log_evidence, self.alive = double(self.log_total - self.log_normaliser), self.totals > -math.inf
        self.log_shares = self.totals[self.alive] - self.log_total

    def _on(self, question: Callable[[Any], Any], chosen: Tensor | None = None) -> list[Any]:
        spans = [span for i, span in enumerate(self.spans) if chosen is None or chosen[i]]
        task = partial(_ask, self.problem, replace(self.resources, executor=None, progress=False), question)
        return list(self.resources.track(self.executor.map(task, spans), "Tasks", len(spans)))

    def _each(self, method: str, *arguments: Any) -> Tensor:
        return torch.stack(self._on(partial(_call, method, arguments), self.alive))

    def _ranked(self, codes: list[Code], k: int, prior: float) -> list[Code]:
        log_weights, log_likelihoods = self.problem.log_terms(torch.tensor(codes))
        scores = (log_likelihoods + log_weights if prior else log_likelihoods).numpy()
        gaps = np.round((scores.max() - scores) / tolerance(scores.max()))
        return [codes[i] for i in np.lexsort((self.hypotheses.size(torch.tensor(codes)).numpy(), gaps))[:k]]

    def top(self, k: int) -> list[Code]:
        floor = self.best.topk(min(k, len(self.best))).values[-1].item() if k <= len(self.best) else -math.inf
        parts = self._on(partial(_call, "top", (k,)), self.alive & (self.best >= floor - tolerance(self.log_total)))
        return self._ranked([code for part in parts for code in part], k, prior=1)

    def maximum_likelihood(self) -> Code:
        near = self.likeliest >= self.likeliest.max() - tolerance(self.log_total)
        return self._ranked(self._on(partial(_call, "maximum_likelihood", ()), near), 1, prior=0)[0]

    def ties(self) -> int:
        floor = self.best.max().item() - tolerance(self.best.max().item())
        return sum(self._on(partial(_count_above, floor), self.best > floor))

    def possible(self) -> int:
        return sum(self._on(partial(_call, "possible", ()), self.alive))

    def entropy(self) -> float:
        return (self.log_shares.exp() @ self.entropies[self.alive] + entropy_of(self.log_shares)).item()

    def tally(self) -> Tensor:
        return torch.tensordot(self.log_shares.exp(), self._each("tally"), 1)

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        parts = draw(self.totals.numpy(), n, generator)
        resources, (used, counts) = (
            replace(self.resources, executor=None, progress=False),
            np.unique(parts, return_counts=True),
        )
        questions = [partial(_call, "sample", pair) for pair in zip(counts.tolist(), generator.spawn(len(used)))]
        answers = self.executor.map(partial(_ask, self.problem, resources), questions, [self.spans[i] for i in used])
        draws = dict(zip(used.tolist(), answers))
        return [draws[part].pop() for part in parts.tolist()]

    def predict(self, inputs: Any) -> Tensor | Distribution:
        if self.problem.labels.classes is not None:
            return (self.log_shares[:, None, None] + self._each("predict", inputs)).logsumexp(0)
        shares = self.log_shares.exp()

        def moments() -> tuple[Tensor, Tensor]:
            means, variances = torch.stack(self._on(partial(_moments, inputs), self.alive), 1)
            return shares @ means, shares @ (variances + (means - shares @ means) ** 2)

        def log_prob(y: Tensor) -> Tensor:
            return (
                self.log_shares[:, None] + torch.stack(self._on(partial(_log_prob, inputs, y), self.alive))
            ).logsumexp(0)

        return Prediction(len(inputs), moments, log_prob, partial(self.draw_labels, inputs))

    def log_mean(self, log_values: Callable[[Tensor], Tensor], cells: int) -> Tensor:
        return (self.log_shares[:, None] + self._each("log_mean", log_values, cells)).logsumexp(0)

    def expected_entropy(self, inputs: Any) -> Tensor:
        return self.log_shares.exp() @ self._each("expected_entropy", inputs)

    def log_evidence_without(self) -> Tensor:
        return torch.stack(self._on(partial(_call, "log_total_without", ()))).logsumexp(0) - self.log_normaliser
