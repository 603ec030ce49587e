"""The model average of predictions that come in weighted blocks, and draws by weight."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Labels
from epicurus.models.distributions import Predictive, mixture
from epicurus.models.logspace import double, log_add, log_sum
from epicurus.models.settings import narrow

from .cutoffs import RARE_CLASS

Blocks = Callable[[float], Iterable[tuple[Tensor, Predictive]]]
"""From a floor to the components above it: log posterior weights (components × 1), and their predictions."""


def average(labels: Labels, rows: int, blocks: Blocks, floor: float) -> Predictive:
    """Σ weight · prediction. Components whose log weight is under `floor` are skipped where that changes nothing."""
    if labels.predicted == "row":  # A whole row's density has no upper bound, so no component is too light.
        return log_average(blocks(-math.inf))
    if labels.predicted == "class":
        total = log_average(blocks(floor))
        complete = floor == -math.inf or (total > -RARE_CLASS).all()
        return total if complete else log_average(blocks(-math.inf))

    def of_numbers(least: float) -> Iterator[tuple[Tensor, Distribution]]:
        return ((weights, narrow(part, Distribution)) for weights, part in blocks(least))

    return mixture(rows, lambda: of_numbers(-math.inf), lambda: of_numbers(floor), labels.event)


def log_average(blocks: Iterable[tuple[Tensor, Predictive]]) -> Tensor:
    """log Σ weight · prediction, for predictions that are logarithms."""
    total = double(-math.inf)
    for log_weights, log_classes in blocks:
        terms = log_weights[..., None] + narrow(log_classes, Tensor)
        total = log_add(total, log_sum(terms, 0).cpu())
    return total


def mean_uncertainty(blocks: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """From log weights and uncertainties, which are NaN where a component has no value on a row: for each row, the log
    weight of those that have one, and their mean uncertainty."""
    log_weight = log_total = double(-math.inf)
    for log_weights, uncertainties in blocks:
        own = torch.where(uncertainties.isnan(), -math.inf, log_weights)
        log_weight = log_weight.logaddexp(own.logsumexp(0).cpu())
        log_total = log_total.logaddexp((own + uncertainties.nan_to_num().log()).logsumexp(0).cpu())
    return log_weight, (log_total - log_weight).exp()


def draw(log_weights: np.ndarray, n: int, generator: np.random.Generator) -> np.ndarray:
    """n independent indices, with probabilities in proportion to exp(log_weights)."""
    cumulative = np.exp(log_weights - log_weights.max()).cumsum()
    return np.searchsorted(cumulative, generator.random(n) * cumulative[-1], side="right")


def generator_from_torch() -> np.random.Generator:
    """A generator seeded from torch's, so that `torch.manual_seed` governs it as it does any distribution's draws."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
