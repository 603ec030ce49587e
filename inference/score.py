"""The numbers by which one hypothesis is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import torch
from torch import Tensor

from epicurus.models.bound import ModelParts
from epicurus.models.data.printing import show_number
from epicurus.models.errors import OverBudget
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import DescriptionLength

from .engine import Engine

Number = TypeVar("Number", float, Tensor)


@dataclass(frozen=True)
class Score(Generic[Number]):
    """MAP as penalised maximum likelihood: `log_joint` is `log_likelihood + log_prior`, in nats.

    The numbers are floats. If one of the model's settings requires a gradient, they are tensors of shape ().

    Attributes
    ----------
    log_likelihood : float
        log P(y | x, h).
    log_prior : float
        log P(h), normalised over H.
    log_probability : float
        log P(h | D). It is NaN where the MAP is within the budget but the evidence is not.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1])
    >>> posterior.score("heads")
    log likelihood 0.0000 + log prior -0.6931 = -0.6931; probability 0.8
    """

    log_likelihood: Number
    log_prior: Number
    log_probability: Number
    in_bits: bool = field(default=False, repr=False, compare=False)

    @property
    def bits(self) -> tuple[Number, Number]:
        """The description length of the hypothesis, and of the labels given it."""
        # Subtracting from zero avoids a negative zero.
        return 0.0 - self.log_prior / math.log(2), 0.0 - self.log_likelihood / math.log(2)

    @property
    def log_joint(self) -> Number:
        """log P(y, h | x), which the MAP maximises."""
        return self.log_likelihood + self.log_prior

    @property
    def probability(self) -> Number:
        """P(h | D)."""
        if isinstance(self.log_probability, Tensor):
            return self.log_probability.exp()
        return math.exp(self.log_probability)

    def __repr__(self) -> str:
        if self.in_bits:
            model, errors = self.bits
            total = f"model {model:.2f} bits + errors {errors:.2f} bits = {model + errors:.2f}"
        else:
            total = f"log likelihood {self.log_likelihood:.4f} + log prior {self.log_prior:.4f} = {self.log_joint:.4f}"
        probability = double(self.probability).item()
        return f"{total}; probability {show_number(probability)}".replace("nan", "unknown")


def score_of(engine: Engine, codes: Tensor) -> Score:
    """The score of the one hypothesis in `codes`."""
    codes = codes.to(engine.resources.device)
    model = engine.problem.model
    in_bits = isinstance(model, ModelParts) and isinstance(model.prior, DescriptionLength)
    log_evidence = _unless_over_budget(lambda: engine.relative_evidence.item())
    if not math.isnan(log_evidence) and engine.tracking:
        prior, fit = engine.tracked_terms(codes)[:, 0].cpu()
        log_posterior = (fit + prior - engine.relative_evidence).clamp(max=0)
        return Score(_whole_likelihood(engine, codes, fit), prior, log_posterior, in_bits)
    with torch.no_grad():
        log_weight, fit = engine.relative_terms(codes)
        log_likelihood = _whole_likelihood(engine, codes, fit).item()
    log_prior = log_weight.item() - _unless_over_budget(lambda: engine.log_normaliser)
    return Score(log_likelihood, log_prior, min(fit.item() + log_prior - log_evidence, 0.0), in_bits)


def _whole_likelihood(engine: Engine, codes: Tensor, relative: Tensor) -> Tensor:
    """Adding the baseline back would round the likelihood of a hypothesis that fits the wild rows."""
    return engine.problem.log_likelihood(codes)[0].cpu() if engine.baseline.any() else relative


def log_evidence_if_known(engine: Engine) -> float:
    """The log evidence, or NaN if it is over the budget."""
    return _unless_over_budget(lambda: engine.log_evidence.item())


def _unless_over_budget(total: Callable[[], float]) -> float:
    """One of an engine's totals, or NaN where only its search is within the budget."""
    try:
        return total()
    except OverBudget:
        return math.nan
