"""One model on one x, with h summed out: the probability of its labels, and draws of them."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import generator_from_torch
from epicurus.inference.concepts import gives_labels
from epicurus.inference.engine import DRAWS_AT_ONCE, Engine
from epicurus.inference.solver import Solver
from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion, as_model
from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes
from epicurus.models.errors import EpicurusError, ImpossibleData
from epicurus.models.likelihoods.classes import SizePrinciple
from epicurus.models.likelihoods.numeric import Normal, Poisson
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import narrow
from epicurus.models.specification import Model, Union, declared_parts, join

Bound = BoundModel | BoundUnion

MOST_DRAWS_FOR_ONE = 10_000
UNDECLARED = 'If a setting of your own class has a value for each task, say so there: setting_axes = {"its name": 0}'


class Task(ABC):
    """A value is a tensor with an entry for each row. `entry` is the shape of one."""

    entry: tuple[int, ...]

    def __init__(self, problem: Bound, solver: Solver) -> None:
        problem.labels.require_settled()
        self.problem = problem
        self.solver = solver

    @abstractmethod
    def encode(self, data: Data) -> Tensor:
        """The user's data as a value."""

    @abstractmethod
    def decode(self, value: Tensor) -> Data:
        """A value as the user's data."""

    @abstractmethod
    def given(self, value: Tensor, seen: Tensor) -> Bound:
        """The problem whose data is those entries of a value that are `seen`."""

    @abstractmethod
    def draw(self, count: int, rows: int) -> tuple[Tensor, Tensor]:
        """The codes of hypotheses drawn from the prior, and a value drawn under each. It uses torch's generator."""

    def log_prob(self, value: Tensor, seen: Tensor) -> Tensor:
        """The log evidence of those entries of a value that are `seen`."""
        try:
            return self.solver.afresh().solve(self.given(value, seen)).log_evidence
        except ImpossibleData:
            return double(-math.inf)
        except RuntimeError as error:
            if "size of tensor" in str(error):
                error.add_note(UNDECLARED)
            raise

    @once
    def _prior(self) -> Engine:
        return self.solver.afresh().solve(self.problem.select(slice(0)))

    def draw_codes(self, count: int) -> Tensor:
        """Hypotheses drawn from the prior."""
        return torch.tensor(self._prior.sample(count, generator_from_torch()))


class OfLabels(Task):
    """A value has the number of each row's class, or its numeric label."""

    def __init__(self, problem: Bound, solver: Solver) -> None:
        super().__init__(problem, solver)
        self.entry = problem.labels.shape

    def encode(self, data: Data) -> Tensor:
        return self.problem.labels.encode(data)

    def decode(self, value: Tensor) -> Data:
        labels = self.problem.labels
        return labels.decode(value.long()) if isinstance(labels, Classes) else value.numpy()

    def given(self, value: Tensor, seen: Tensor) -> Bound:
        classes = self.problem.labels.classes
        problem = self.problem
        if not seen.all():
            problem = problem.select(seen.nonzero()[:, 0])
            value = value[seen]
        if classes is None:
            return problem.observing(value.double())
        if not torch.isin(value.double(), double(range(len(classes)))).all():
            raise EpicurusError(f"a tensor of labels must hold the numbers of the classes {classes}: see encode")
        return problem.observing(value.long())

    def draw(self, count: int, rows: int) -> tuple[Tensor, Tensor]:
        if self.problem.measure.kind != "labels":
            raise EpicurusError("the size principle draws examples and not labels: leave out y")
        codes = self._draw_defined(count)
        if not rows:
            return codes, torch.zeros(count, 0, *self.entry, dtype=torch.int64)
        return codes, torch.cat([self.problem.draw_labels(some) for some in codes.split(DRAWS_AT_ONCE)])

    def _draw_defined(self, count: int) -> Tensor:
        """A program that is undefined on a row gives no labels, so another is drawn in its place."""
        codes = self.draw_codes(count)
        codes = codes[_is_defined(self.problem, codes)]
        drawn = count
        while len(codes) < count:
            if drawn > MOST_DRAWS_FOR_ONE * (len(codes) + 1):
                raise EpicurusError("no labels can be drawn, as nearly all the prior is on programs undefined on a row")
            more = self.draw_codes(drawn)
            codes = torch.cat([codes, more[_is_defined(self.problem, more)]])
            drawn *= 2
        return codes[:count]


def _is_defined(problem: Bound, codes: Tensor) -> Tensor:
    """Whether each hypothesis has a value on every row."""
    if isinstance(problem, BoundUnion):
        return problem.hypotheses.gather(codes, lambda part, own: _is_defined(as_model(problem.parts[part]), own)) > 0
    return torch.cat([problem.defined(some, problem.inputs).all(1) for some in codes.split(DRAWS_AT_ONCE)])


def bind(model: Model | Union, x: Data | None, y: Data | None, solver: Solver) -> Bound:
    """H and the classes or units, with some labels in place."""
    if isinstance(model, Union):
        return join(model, [bind(part, x, y, solver) for part in declared_parts(model)])
    problem = model.bind(x, y)
    if problem.measure.kind != "labels" and not isinstance(problem.model.likelihood, SizePrinciple):
        raise EpicurusError(f"this model's evidence is not a probability of labels (its kind: {problem.measure.kind})")
    if problem.targets is None:
        _require_units(problem.model.likelihood)
        # The depth of trees depends on how the rows divide among the classes, so some labels must stand in.
        stand_in = torch.zeros(problem.rows, *problem.labels.shape)
        problem = problem.observing(stand_in.double() if problem.labels.classes is None else stand_in.long())
    return solver.afresh().settle(problem)


def rebind(model: Model | Union, other: Model | Union, bound: Bound) -> Bound | None:
    """`bind` for the data that another task's model is `bound` to, or None if H may depend on their settings.

    A space of concepts has the same H under any prior and noise, and reading x again would take most of the time.
    """
    if isinstance(model, Union):
        pairs = zip(declared_parts(model), declared_parts(narrow(other, Union)), narrow(bound, BoundUnion).parts)
        parts = [rebind(own, others, as_model(part)) for own, others, part in pairs]
        return None if None in parts else join(model, [part for part in parts if part is not None])
    other = narrow(other, Model)
    bound = narrow(bound, BoundModel)
    if model.space is not other.space or not gives_labels(bound):
        return None
    likelihood = bound.model.likelihood if model.likelihood is other.likelihood else model.likelihood
    return replace(bound, model=replace(bound.model, likelihood=likelihood)).with_prior(model.prior)


def _require_units(likelihood: object) -> None:
    """Without labels, a likelihood cannot read from them the units that its prior is stated in."""
    if isinstance(likelihood, Normal) and likelihood.sd is None and None in (likelihood.location, likelihood.scale):
        raise EpicurusError("declare the likelihood's location and scale, or pass labels to read them from")
    if isinstance(likelihood, Poisson) and likelihood.mean is None:
        raise EpicurusError("declare the likelihood's mean, or pass labels to read it from")
