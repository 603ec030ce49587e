"""What every way of solving a problem answers. The `Posterior` puts it in the user's terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Generic, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.bound import BoundModel, ModelParts
from epicurus.models.distributions import Predictive
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import Inputs, LogWeight, Problem
from epicurus.models.runtime import once
from epicurus.models.settings import narrow, redefined

from .algorithms.averaging import generator_from_torch
from .algorithms.gradients import Answer, refusing_gradients
from .resources import Resources

SMALLEST_FOOTPRINT = 1e5
"""About how many bytes any solution holds, in Python objects alone."""
DRAWS_AT_ONCE = 64
"""Drawn hypotheses whose labels are drawn together."""


class Declined(Exception):
    """Raised by an engine's constructor to pass a problem on to the next engine, and in the end to enumeration.

    Its message is what `Posterior.why_enumerated` says.

    Examples
    --------
    >>> str(ep.Declined("the rows are not sorted"))
    'the rows are not sorted'
    """


class Engine(ABC, Generic[Inputs]):
    """An exact solution. Creating it computes `log_evidence`, and `log_normaliser`, the log of the summed prior.

    `priors` and `likelihoods` declare the classes that it accepts, where None is any. Its constructor may still raise
    `Declined`, for a reason that lies in the data. A class that sets `takes_baseline` also solves a problem that
    `Problem.less` has made; `algorithms/baseline.py` says why.

    A `differentiable` engine calls `set_totals`, and keeps the whole gradient in `predict`, `log_evidence_without` and
    `log_terms`. Any other runs those with autograd off, and its answers refuse a backward pass.
    """

    name: str
    priors: ClassVar[tuple[type[Prior], ...] | None] = None
    likelihoods: ClassVar[tuple[type[Likelihood], ...] | None] = None
    takes_baseline: ClassVar[bool] = False
    differentiable = False

    log_evidence: Tensor
    log_normaliser: float
    why_enumerated: str | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__
        cls.takes_baseline = vars(cls).get("takes_baseline", False)  # A subclass's own sums would ignore it.
        if "differentiable" not in vars(cls) and not {"predict", "log_evidence_without"}.isdisjoint(vars(cls)):
            cls.differentiable = False  # What its base class promised was about other methods.
        for declared in (cls.priors, cls.likelihoods):
            if not isinstance(declared, tuple | list | None):
                raise EpicurusError(
                    f"{cls.__name__}'s priors and likelihoods must be tuples of classes, such as (Uniform,)"
                )

    def __init__(self, problem: Problem[Inputs], resources: Resources) -> None:
        self.problem = problem
        self.hypotheses = problem.hypotheses
        self.resources = resources
        self.records = torch.is_grad_enabled()

    def set_totals(self, log_total: Tensor, log_normaliser: Tensor) -> None:
        """Keep the evidence, given log Σ weight(h) · P(y | x, h) and log Σ weight(h)."""
        self.log_evidence = log_total - log_normaliser
        self.log_normaliser = log_normaliser.item()
        self._tracked_normaliser = log_normaliser

    @property
    def tracked_normaliser(self) -> Tensor:
        """`log_normaliser`, with its gradient if the engine is `differentiable`."""
        return self._tracked_normaliser if self.differentiable else double(self.log_normaliser)

    def recording(self) -> AbstractContextManager[None]:
        """Autograd as it was when the engine was made. What is kept for later queries must be computed so."""
        return torch.set_grad_enabled(self.records)

    @property
    def tracking(self) -> bool:
        """Whether the posterior depends on a tensor by which the caller may want a gradient."""
        return torch.is_grad_enabled() and self.records and self.log_evidence.requires_grad

    def tracked(self, query: Callable[[], Answer]) -> Answer:
        """The answer to a query with its whole gradient, or else with none."""
        return query() if self.differentiable and self.records else self.untracked(query)

    def untracked(self, query: Callable[[], Answer]) -> Answer:
        """The answer to a query that autograd cannot follow."""
        with torch.no_grad():
            answer = query()
        if not self.tracking:
            return answer
        complaint = f"this answer has no gradient (engine: {self.name}): fit by log_evidence or Marginal"
        if self.name != "enumerate":
            complaint += ", or pass engine='enumerate' if the space is small"
        return refusing_gradients(answer, self.log_evidence, complaint)

    def tracked_terms(self, codes: Tensor) -> Tensor:
        """`relative_terms` with the prior normalised, as `tracked` gives them: 2 × hypotheses."""

        def both() -> Tensor:
            log_weights, log_likelihoods = self.relative_terms(codes)
            return torch.stack([log_weights - self.tracked_normaliser, log_likelihoods])

        return self.tracked(both)

    def tracked_loo(self) -> Tensor:
        """log P(y_i | the other labels), as `tracked` gives it."""
        return self.tracked(lambda: self.baseline + (self.relative_evidence - double(self.relative_without())))

    @classmethod
    def objection(cls, model: ModelParts) -> str | None:
        """Why the engine does not accept this model's prior or likelihood, or None if it accepts both."""
        return cls._objection_to(model.prior, cls.priors) or cls._objection_to(model.likelihood, cls.likelihoods)

    @classmethod
    def _objection_to(cls, part: object, accepted: Sequence[type] | None) -> str | None:
        if accepted is None:
            return None
        changes = [redefined(part, kind) for kind in accepted if isinstance(part, kind)]
        if not changes:
            kinds = ", ".join(kind.__name__ for kind in accepted)
            return f"the {cls.name} engine does not take {type(part).__name__}; it takes {kinds}"
        if all(changes):
            return (
                f"{type(part).__name__} redefines {min(changes, key=len)[0]}, which the {cls.name} engine would ignore"
            )
        return None

    @property
    def size(self) -> int:
        """|H|."""
        return int(self.hypotheses.count)

    @property
    def footprint(self) -> float:
        """About how many bytes the solution holds."""
        return SMALLEST_FOOTPRINT

    @once
    def log_prior_weights(self) -> LogWeight:
        """The prior, from codes to log weights that are not normalised."""
        with self.recording():
            return self.problem.bind_prior()

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The log prior weights, relative to `log_normaliser`, and the log likelihoods."""
        return self.problem.log_terms(codes, self.log_prior_weights)

    @once
    def baseline(self) -> Tensor:
        """What the next three take off each row's log probability, so that differences of them keep their digits."""
        return torch.zeros(self.problem.rows, dtype=torch.float64)

    @property
    def relative_evidence(self) -> Tensor:
        """`log_evidence`, less the baseline."""
        return self.log_evidence

    def relative_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """`log_terms`, less the baseline."""
        return self.log_terms(codes)

    def relative_without(self) -> Tensor:
        """`log_evidence_without`, less the baseline of the other rows."""
        return self.log_evidence_without()

    def components(self) -> list[tuple[float, Engine]]:
        """Solutions on this H, with their probabilities, whose average this one is. Only a `Mixture` has several."""
        return [(1.0, self)]

    def by_size(self) -> tuple[Tensor, Tensor, Tensor] | None:
        """Under `Complexity(1)`: sizes, which may repeat, with the log count and log total likelihood of each."""
        return None

    def siblings(self, problems: Sequence[BoundModel]) -> Iterator[Engine] | None:
        """Solutions under other priors that it accepts, if it is quicker to find them together than one by one."""
        return None

    @abstractmethod
    def top(self, k: int) -> list[Code]:
        """Up to k hypotheses of positive probability, best first, and among ties smallest first."""

    @abstractmethod
    def ties(self) -> int:
        """How many hypotheses share the highest probability."""

    def possible(self) -> int:
        """How many hypotheses have positive probability."""
        return self.size

    @abstractmethod
    def maximum_likelihood(self) -> Code:
        """The hypothesis that fits best, and among ties the smallest."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Predictive:
        """The posterior mean of the problem's `predictive`: logarithms, rows × classes, or a distribution."""

    @abstractmethod
    def expected_entropy(self, inputs: Inputs) -> Tensor:
        """The posterior mean of the entropy of P(y | x, h, D), for each row. Classes only."""

    @abstractmethod
    def tally(self) -> Tensor:
        """The posterior mean of the family's tally."""

    @abstractmethod
    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """n independent draws from the posterior."""

    @abstractmethod
    def entropy(self) -> float:
        """The entropy of the posterior, in nats."""

    @abstractmethod
    def log_evidence_without(self) -> Tensor:
        """The log evidence without each label in turn."""

    def log_ratios_relabelled(self, weight: float) -> Tensor | None:
        """log (the evidence if one row had each class in turn / the evidence), rows × classes, if that is quick.

        It need only be as precise as its `weight` among the `components` of a posterior calls for.
        """
        return None

    def draw_labels(self, inputs: Inputs, n: int) -> Tensor:
        """n draws of a numeric label for each row. As any torch distribution does, it uses torch's generator."""
        codes = torch.tensor(self.sample(n, generator_from_torch()))
        predictives = (self.problem.predictive(some, inputs) for some in codes.split(DRAWS_AT_ONCE))
        return torch.cat([narrow(each, Distribution).sample() for each in predictives])


class Solves(Protocol):
    """What picks and runs an engine, for those that need related problems solved."""

    @property
    def resources(self) -> Resources: ...

    def solve(self, problem: Problem) -> Engine:
        """The solution, by the quickest engine that accepts the problem."""

    def solve_whole(self, problem: Problem) -> Engine:
        """The same, but with a `Mixture` taken as one prior, which means listing H."""

    def solve_each(self, problems: Sequence[BoundModel], like: Engine) -> Iterator[Engine]:
        """The solutions of problems that differ from a solved one in their prior alone."""

    def afresh(self) -> Self:
        """A solver for other rows."""

    def afresh_within(self, budget: float) -> Self:
        """The same under another budget, and with no progress bar."""

    def for_part(self, part: int) -> Self:
        """A solver for one part of a union."""
