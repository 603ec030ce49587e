"""Arithmetic on float64 logarithms, in which zero is -inf and gradients stay finite."""

import math

import torch
from torch import Tensor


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
