"""The answer to a learning problem, and every question that can be put to it."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.frames import append_rows, snapshot, take_rows
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.logspace import check_whole, double, entropy_of
from epicurus.models.model import BoundModel
from epicurus.models.priors.base import DescriptionLength
from epicurus.models.problem import Hypothesis, Problem

from .engine import Code, Engine


def pictures() -> Any:
    """The interface's plots. They are looked up when first drawn, so that inference does not depend on them."""
    return import_module("epicurus.plots.pictures")


@dataclass(frozen=True)
class Score:
    """MAP as penalised maximum likelihood: `log_joint` is `log_likelihood + log_prior`, in nats."""

    log_likelihood: float
    log_prior: float
    log_probability: float
    in_bits: bool = field(default=False, repr=False, compare=False)

    @property
    def bits(self) -> tuple[float, float]:
        """The description length of the hypothesis, and of the labels given it."""
        return -self.log_prior / math.log(2), 0.0 - self.log_likelihood / math.log(2)

    @property
    def log_joint(self) -> float:
        return self.log_likelihood + self.log_prior

    @property
    def probability(self) -> float:
        return math.exp(self.log_probability)

    def __repr__(self) -> str:
        if self.in_bits:
            model, errors = self.bits
            length = f"model {model:.2f} bits + errors {errors:.2f} bits = {model + errors:.2f}"
            return f"{length}; probability {self.probability:.4g}"
        return (
            f"log likelihood {self.log_likelihood:.4f} + log prior {self.log_prior:.4f} = {self.log_joint:.4f}; "
            f"probability {self.probability:.4g}"
        ).replace("nan", "unknown")


@dataclass(frozen=True)
class Origin:
    """How a posterior came about: the data as given, and how to solve for other data or a related problem."""

    model: Any
    x: Any
    y: Any
    infer: Callable[[Any, Any, Any], Any]
    solve: Callable[[Problem], Engine]
    directions: dict[Any, float] | None = None


class Posterior:
    """P(h | D), exactly. It is immutable; `infer` makes it."""

    def __init__(self, engine: Engine, origin: Origin) -> None:
        self._engine, self._origin, self._problem = engine, origin, engine.problem

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the problem and not its solution, which can be a thousand times larger."""
        return {"_origin": self._origin, "_problem": self._problem}

    @cached_property
    def _engine(self) -> Engine:
        return self._origin.solve(self._problem)

    @property
    def engine(self) -> str:
        """The name of the engine that ran."""
        return self._engine.name

    @property
    def model(self) -> Any:
        """The model, with its positive label filled in; or the plain Pyro function."""
        return self._problem.model

    @property
    def size(self) -> int:
        """|H|."""
        return self._engine.size

    @property
    def rows(self) -> int:
        return self._problem.rows

    @property
    def data(self) -> tuple[Any, Any]:
        """Copies of x and y, as they were given."""
        return snapshot(self._origin.x), snapshot(self._origin.y)

    @property
    def classes(self) -> list[Any] | None:
        """The labels, in the order of a prediction's `probs`. For a concept, the positive one is last."""
        classes = self._problem.labels.classes
        return None if classes is None else list(classes)

    @property
    def directions(self) -> dict[Any, float] | None:
        """Where the evidence chose the positive label: the log evidence with each label as the positive one."""
        return self._origin.directions and dict(self._origin.directions)

    @property
    def log_evidence(self) -> Tensor:
        """log P(y | x), differentiable in any tensors among the prior's and the likelihood's settings."""
        return self._engine.log_evidence.clone()

    @property
    def evidence_kind(self) -> str:
        """What the evidence measures: "labels" where it is P(y | x). Only evidences of one kind can be compared."""
        return getattr(getattr(self._problem, "bound_likelihood", None), "kind", "labels")

    def _wrap(self, codes: list[Code]) -> list[Hypothesis]:
        return [Hypothesis(self._problem, code) for code in codes]

    def hypothesis(self, definition: Any) -> Hypothesis:
        """The member of H with this definition (a name, a dict of constraints, ...), or like another's hypothesis."""
        if isinstance(definition, Hypothesis):
            if definition.problem.hypotheses is self._problem.hypotheses:
                return Hypothesis(self._problem, definition.code)
            definition = definition.definition
        return Hypothesis(self._problem, self._problem.hypotheses.find(definition))

    @cached_property
    def _map(self) -> Hypothesis:
        return self.top(1)[0]

    def map(self) -> Hypothesis:
        """The most probable hypothesis. Of tied ones, the smallest."""
        return self._map

    @torch.no_grad()
    def ties(self) -> int:
        """How many hypotheses share the highest probability: 1 if the MAP is alone."""
        return self._engine.ties()

    @torch.no_grad()
    def maximum_likelihood(self) -> Hypothesis:
        """The hypothesis that fits best, whatever its prior. Of tied ones, the smallest."""
        return Hypothesis(self._problem, self._engine.maximum_likelihood())

    @torch.no_grad()
    def top(self, k: int = 10) -> list[Hypothesis]:
        """The k most probable hypotheses, best first; fewer if the others have probability zero."""
        check_whole("k", k, 0)
        if k > 1000:
            memory = min(k, self.size) * (2000 + 100 * self._problem.hypotheses.width)
            self._engine.resources.check(f"listing {k:,} hypotheses", "ask for fewer", memory=memory)
        return self._wrap(self._engine.top(k)) if k else []

    @torch.no_grad()
    def score(self, h: Any) -> Score:
        """The log likelihood, normalised log prior and posterior probability of a hypothesis or its definition."""
        codes = self.hypothesis(h).codes.to(self._engine.resources.device)
        log_weight, log_likelihood = (term.item() for term in self._engine.log_terms(codes))
        log_prior = log_weight - self._known("log_normaliser")
        log_probability = min(log_likelihood + log_prior - self._known("log_evidence"), 0.0)
        return Score(
            log_likelihood,
            log_prior,
            log_probability,
            isinstance(getattr(self.model, "prior", None), DescriptionLength),
        )

    def _known(self, total: str) -> float:
        """One of the engine's totals, or NaN where only its search is within the budget."""
        try:
            return float(double(getattr(self._engine, total)).detach())
        except OverBudget:
            return math.nan

    @torch.no_grad()
    def predict(
        self, x: Any, rule: Literal["average", "map", "gibbs"] = "average", *, seed: int | None = None
    ) -> Distribution:
        """Each row's label by the model average, by the MAP alone, or by one hypothesis drawn from the posterior."""
        if rule in ("map", "gibbs"):
            return (self.map() if rule == "map" else self.sample(1, seed=seed)[0]).predict(x)
        if rule != "average":
            raise EpicurusError(f"rule must be 'average', 'map' or 'gibbs', not {rule!r}")
        return self._average(x)

    def _average(self, x: Any) -> Distribution:
        prediction = self._engine.predict(self._problem.encode(x))
        return Categorical(logits=prediction, validate_args=False) if isinstance(prediction, Tensor) else prediction

    @torch.no_grad()
    def information(self, x: Any) -> Tensor:
        """For each row, how many nats its label is expected to tell about h."""
        if self.classes is None:
            raise EpicurusError("information is computed for class labels only")
        inputs = self._problem.encode(x)
        total = entropy_of(self._engine.predict(inputs).log_softmax(-1))  # type: ignore[union-attr]
        return (total - self._engine.expected_entropy(inputs)).clamp(min=0)

    def next_query(self, pool: Any) -> int:
        """The position in `pool` of the row whose label would tell most about h; the first, if several tie."""
        information = self.information(pool)
        if not len(information):
            raise EpicurusError("the pool of queries is empty")
        return int((information >= information.max() - 1e-12).nonzero()[0])

    @torch.no_grad()
    def marginals(self) -> pd.Series | pd.DataFrame:
        """The posterior probability of each part of a hypothesis, under the user's names."""
        return self._problem.hypotheses.tabulate(self._engine.tally())

    @torch.no_grad()
    def sample(self, n: int = 1, *, seed: int | None = None) -> list[Hypothesis]:
        """Independent exact draws. No global generator is touched."""
        check_whole("n", n, 0)
        width = self._problem.hypotheses.width
        self._engine.resources.check(f"drawing {n:,} hypotheses", "ask for fewer", memory=n * (300 + 30 * width))
        return self._wrap(self._engine.sample(n, np.random.default_rng(seed))) if n else []

    @torch.no_grad()
    def entropy(self) -> float:
        """The entropy of the posterior, in nats."""
        return max(self._engine.entropy(), 0.0)

    @torch.no_grad()
    def loo(self) -> Tensor:
        """log P(y_i | the other labels) for each row, with H held fixed."""
        if not self.rows:
            return torch.zeros(0, dtype=torch.float64)
        return self._engine.log_evidence - self._engine.log_evidence_without()

    def update(self, x: Any, y: Any = None) -> Self:
        """The posterior given these rows as well. It is `infer` on all the rows, so H may grow."""
        origin = self._origin
        return origin.infer(origin.model, append_rows(origin.x, x), append_rows(origin.y, y))

    def with_prior(self, prior: Any) -> Self:
        """The posterior under another prior, with the same H and positive label. The data is not counted again."""
        return next(self.with_priors([prior]))

    def with_priors(self, priors: Sequence[Any]) -> Iterator[Self]:
        """`with_prior` for each prior, as it is asked for."""
        if not isinstance(self._problem, BoundModel):
            raise EpicurusError("a plain Pyro function has its prior built in: call infer on another function")
        origin, models = self._origin, [replace(self.model, prior=prior) for prior in priors]
        if self.model.space.depends_on_prior:
            return (origin.infer(model, origin.x, origin.y) for model in models)
        problems = [replace(self._problem, model=model) for model in models]
        engines = self._engine.siblings(problems) or map(origin.solve, problems)
        return (
            type(self)(engine, replace(origin, model=replace(origin.model, prior=prior), directions=None))
            for engine, prior in zip(engines, priors)
        )

    def after(self, rows: int) -> Self:
        """The posterior over the same H given only the first `rows` examples. After none, it is the prior."""
        check_whole("rows", rows, 0, self.rows)
        origin = self._origin
        problem = self._problem.head(rows)
        seen = replace(origin, x=take_rows(origin.x, slice(rows)), y=take_rows(origin.y, slice(rows)), directions=None)
        return type(self)(origin.solve(problem), seen)

    def history(self) -> list[Self]:
        """The prior, then the posterior after each example."""
        memory = self.rows * self._engine.footprint
        self._engine.resources.check(f"keeping {self.rows + 1:,} posteriors", "use after(rows)", memory=memory)
        return [self.after(rows) for rows in self._engine.resources.track(range(self.rows + 1), "Replaying")]

    def table(self, k: int = 10) -> pd.DataFrame:
        """The k most probable hypotheses with their scores."""
        columns = ["probability", "log_likelihood", "log_prior", "log_joint"]
        scores = [(h.brief, self.score(h)) for h in self.top(k)]
        rows = [[text, *(getattr(score, column) for column in columns)] for text, score in scores]
        return pd.DataFrame(rows, columns=["hypothesis", *columns])

    def plot(self, ax: Any = None) -> Any:
        """The family's natural picture, on new matplotlib axes or on `ax`. Returns the axes."""
        return pictures().picture(self._problem.hypotheses, self, ax)

    def _summary(self) -> list[str]:
        classes, ties = self.classes, ties_if_countable(self)
        lines = [
            f"Posterior over {amount(self.size)} hypotheses, given {self.rows:,} rows (engine: {self.engine})",
            f"log evidence {self._known('log_evidence'):.4f}".replace("nan", "over budget")
            + (f"; classes {classes}" if classes else ""),
        ]
        if self.evidence_kind != "labels":
            lines.append(f"this evidence is not a probability of labels given inputs (its kind: {self.evidence_kind})")
        if self.directions:
            both = ", ".join(f"{label!r} {value:.4f}" for label, value in self.directions.items())
            lines.append(f"positive label chosen by log evidence: {both}")
        return [*lines, f"{amount(ties)} hypotheses tie for the MAP"] if ties and ties > 1 else lines

    def __repr__(self) -> str:
        text = str(self.map())
        shown = "MAP:\n" + text if "\n" in text else "MAP: " + text
        return "\n".join([*self._summary(), shown, str(self.score(self.map()))])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><td style="text-align:left"><pre>{html.escape(text)}</pre></td><td>{probability:.4g}</td>'
            + "".join(f"<td>{value:.4f}</td>" for value in logs)
            + "</tr>"
            for text, probability, *logs in self.table(5).itertuples(index=False)
        )
        head = "".join(f"<th>{name}</th>" for name in ("", "probability", "log likelihood", "log prior", "log joint"))
        summary = "<br>".join(map(html.escape, self._summary()))
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p><table><tr>{head}</tr>{rows}</table></div>'


def ties_if_countable(posterior: Posterior) -> int | None:
    try:
        return posterior.ties()
    except OverBudget:
        return None
