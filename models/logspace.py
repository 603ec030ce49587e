"""Arithmetic on float64 logarithms, in which zero is -inf and gradients stay finite."""

import math
from typing import TypeVar

import torch
from torch import Tensor

Number = TypeVar("Number", float, Tensor)
"""What a formula takes that is arithmetic alone, and so serves torch and the compiled kernels alike."""

LOG_2_PI = math.log(2 * math.pi)
STIRLING_FROM = 16.0
"""From here on, the first term that `stirling_rest` leaves out is about 1e-16 or less."""


def double(value: object, device: torch.device | str | None = None) -> Tensor:
    """A float64 tensor, which keeps any gradient."""
    return torch.as_tensor(value, dtype=torch.float64, device=device)


def log(value: Tensor) -> Tensor:
    """The logarithm, with a zero gradient where it is -inf."""
    if not value.requires_grad:
        return value.log()
    return torch.where(value > 0, torch.where(value > 0, value, 1.0).log(), -math.inf)


def log_sum(values: Tensor, dim: int = -1) -> Tensor:
    """`logsumexp`, with a zero gradient where every term is -inf."""
    if not values.requires_grad:
        return values.logsumexp(dim)
    empty = values.isneginf().all(dim, keepdim=True)
    return values.masked_fill(empty, 0.0).logsumexp(dim).masked_fill(empty.squeeze(dim), -math.inf)


def log_add(first: Tensor, second: Tensor) -> Tensor:
    """`logaddexp`, with a zero gradient where both terms are -inf."""
    if not (first.requires_grad or second.requires_grad):
        return first.logaddexp(second)
    return log_sum(torch.stack(torch.broadcast_tensors(first, second)), 0)


def sum_of_others(terms: Tensor) -> Tensor:
    """For each term along the last axis, the sum of the rest. Nothing is subtracted, so -inf is safe."""
    zero = torch.zeros_like(terms[..., :1])
    before = torch.cat([zero, terms[..., :-1].cumsum(-1)], -1)
    after = torch.cat([terms[..., 1:].flip(-1).cumsum(-1).flip(-1), zero], -1)
    return before + after


def entropy_of(log_probabilities: Tensor) -> Tensor:
    """-Σ p log p along the last axis."""
    return torch.special.entr(log_probabilities.exp()).sum(-1)


def log_rising(start: Tensor, steps: Tensor) -> Tensor:
    """log Γ(start + steps) - log Γ(start)."""
    return (start + steps).lgamma() - start.lgamma()


def stirling_rest(value: Number, log_value: Number) -> Number:
    """`log_gamma_rest` by Stirling's series, from STIRLING_FROM on. It is arithmetic alone, so kernels share it."""
    inverse = 1 / value
    square = inverse * inverse
    tail = 1 / 1260 - square * (1 / 1680 - square / 1188)
    return (LOG_2_PI - log_value) / 2 + inverse * (1 / 12 - square * (1 / 360 - square * tail))


def log_gamma_rest(value: Tensor) -> Tensor:
    """log Γ(a) - (a log a - a). It stays small where both terms are huge, so that they can be cancelled on paper."""
    log_value = value.log()
    by_series = stirling_rest(value.clamp(min=STIRLING_FROM), log_value)
    return torch.where(value < STIRLING_FROM, value.lgamma() - value * (log_value - 1), by_series)


def deviance(count: Tensor, expected: Tensor) -> Tensor:
    """count · log(count / expected) - (count - expected), which keeps its digits where the two are large and close."""
    excess = count - expected
    close = excess.abs() < expected / 2
    near = count * (torch.where(close, excess, 0.0) / expected).log1p()
    return torch.where(close, near, torch.xlogy(count, count / expected)) - excess


def log_poisson(count: Tensor, mean: Tensor) -> Tensor:
    """The log probability of a count under a Poisson distribution with a mean above 0. Other numbers get -inf."""
    some = count.clamp(min=1)
    log_prob = torch.where(count == 0, -mean, -deviance(some, mean) - log_gamma_rest(some) - some.log())
    return log_prob.masked_fill((count < 0) | (count.frac() > 0) | count.isinf(), -math.inf)


def log_binomial(successes: Tensor, failures: Tensor, chance: Tensor) -> Tensor:
    """The log probability of so many successes and failures. They are two Poisson counts, given their sum."""
    trials = successes + failures
    of_both = log_poisson(successes, trials * chance) + log_poisson(failures, trials * (1 - chance))
    return of_both - log_poisson(trials, trials)
