"""Under the size principle, what is random is not the labels but the examples themselves."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.engine import DRAWS_AT_ONCE
from epicurus.inference.solver import Solver
from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion, as_model
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError, ImpossibleData
from epicurus.models.likelihoods.classes import SizePrinciple
from epicurus.models.likelihoods.domain import Domain, Listed, OfSets, domain_of
from epicurus.models.likelihoods.noise import StrongSampling
from epicurus.models.likelihoods.undefined import unwrapped
from epicurus.models.logspace import double
from epicurus.models.settings import narrow
from epicurus.models.specification import Model, Union

from .splitting import models_in
from .task import Bound, Task

MOST_REDRAWS = 1000
"""Rounds of drawing again for the concepts that cover nothing."""


def gives_examples(model: Model | Union) -> bool:
    """Whether the data of a model is examples that are drawn from the concept."""
    return all(isinstance(each.likelihood, SizePrinciple) for each in models_in(model))


class OfExamples(Task):
    """A value has each example itself if the inputs are numbers, and otherwise its position in the domain."""

    entry = ()

    def __init__(self, problem: Bound, solver: Solver, x: Data | None) -> None:
        super().__init__(problem, solver)
        self.x = [] if x is None else x
        self.domains = {id(part): _domain(part) for part in _leaves(problem)}
        self.domain = _common(list(self.domains.values()))
        self.numbers = self.domain.numbers if isinstance(self.domain, Listed) else None

    def _value(self, positions: Tensor) -> Tensor:
        return positions if self.numbers is None else self.numbers[positions]

    def _positions(self, value: Tensor) -> np.ndarray:
        """Those of some examples in the domain, with -1 for a number that is not in it."""
        if value.dtype == torch.bool:
            raise EpicurusError("these are labels, and not examples: to score labels, pass y to Marginal as well")
        if self.numbers is not None:
            return self.domain.positions(value)
        if not ((value >= 0) & (value < self.domain.size) & (value == value.long())).all():
            raise EpicurusError("a tensor of examples must hold their positions in the domain: see encode")
        return value.long().numpy()

    def encode(self, data: Data) -> Tensor:
        return self._value(torch.from_numpy(self.domain.require(data)))

    def decode(self, value: Tensor) -> Data:
        positions = self._positions(value)
        return value.tolist() if (positions < 0).any() else self.domain.take(positions, self.x)

    def given(self, value: Tensor, seen: Tensor) -> Bound:
        positions = self._positions(value[seen])
        if (positions < 0).any():
            raise ImpossibleData()
        if not len(positions):
            return self.problem.select(slice(0))
        return _with_examples(self.problem, self.domain.take(positions, self.x), len(positions))

    def draw(self, count: int, rows: int) -> tuple[Tensor, Tensor]:
        """A concept that covers nothing gives no example, so another is drawn in its place."""
        codes = torch.empty(count, self.problem.hypotheses.width, dtype=torch.int64)
        positions = torch.empty(count, rows, dtype=torch.int64)
        wanting = torch.arange(count)
        for _ in range(MOST_REDRAWS):
            codes[wanting] = self.draw_codes(len(wanting))
            for some in wanting.split(DRAWS_AT_ONCE):
                positions[some] = self._draw_under(self.problem, codes[some], rows)
            wanting = (positions < 0).any(1).nonzero()[:, 0]
            if not len(wanting):
                return codes, self._value(positions)
        raise EpicurusError("no examples can be drawn, as nearly all the prior is on concepts that cover nothing")

    def _draw_under(self, problem: Bound, codes: Tensor, rows: int) -> Tensor:
        """The positions of examples of each concept: hypotheses × rows, with -1 where it has none to give."""
        if isinstance(problem, BoundUnion):
            positions = torch.empty(len(codes), rows, dtype=torch.int64)
            for part, where, own in problem.hypotheses.by_part(codes):
                positions[where] = self._draw_under(as_model(problem.parts[part]), own, rows)
            return positions
        sampling = narrow(unwrapped(problem.bound_likelihood), StrongSampling)
        domain = self.domains[id(problem)]
        covered = domain.draw_covered(sampling.hypotheses, codes, rows, self.x)
        is_outlier = torch.rand(covered.shape, dtype=torch.float64) < double(sampling.outliers)
        drawn = torch.where(is_outlier, torch.randint(domain.size, covered.shape), covered)
        if domain is not self.domain and (drawn >= 0).any():
            examples = domain.take(drawn[drawn >= 0].numpy(), self.x)
            drawn[drawn >= 0] = torch.from_numpy(self.domain.positions(examples))
        return drawn


def _leaves(problem: Bound) -> list[BoundModel]:
    if isinstance(problem, BoundModel):
        return [problem]
    return [leaf for part in problem.parts for leaf in _leaves(as_model(part))]


def _domain(problem: BoundModel) -> Domain:
    hypotheses = problem.hypotheses
    domain = domain_of(hypotheses)
    if domain is not None:
        return domain
    if isinstance(hypotheses, OfSets):
        return hypotheses.covered()
    raise EpicurusError(f"to draw examples, {type(hypotheses).__name__} needs a domain: the list of all the inputs")


def _common(domains: list[Domain]) -> Domain:
    """The domain of a union."""
    if all(domain == domains[0] for domain in domains):
        return domains[0]
    listed = [domain for domain in domains if isinstance(domain, Listed)]
    others = [domain for domain in domains if not isinstance(domain, Listed)]
    if not others:
        return Listed.joined(listed)
    whole = others[0]
    if all(other == whole for other in others) and all((whole.positions(each.inputs) >= 0).all() for each in listed):
        return whole
    raise EpicurusError("to draw or score examples, give all the parts of the Union the same domain")


def _with_examples(problem: Bound, examples: Data, rows: int) -> Bound:
    """The same H and prior, with these positive examples."""
    if isinstance(problem, BoundUnion):
        return replace(problem, parts=[_with_examples(as_model(part), examples, rows) for part in problem.parts])
    positive = torch.ones(rows, dtype=torch.int64)
    sampling = narrow(unwrapped(problem.bound_likelihood), StrongSampling)
    narrow(problem.model.likelihood, SizePrinciple).check(sampling.hypotheses, examples, positive)
    return replace(problem, x=problem.encode(examples), targets=positive)
