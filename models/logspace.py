"""Arithmetic on float64 logarithms, in which zero is -inf and gradients stay finite."""

import math

import torch
from torch import Tensor

from .errors import EpicurusError

Parameter = float | Tensor
"""A setting that may be a tensor, so that the evidence can be differentiated by it."""


def double(value: object, device: torch.device | str | None = None) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64, device=device)


def log(value: Tensor) -> Tensor:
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


def check_range(name: str, value: Parameter | None, low: float, high: float, *, closed: bool = False) -> None:
    """Refuse a setting outside (low, high), or outside [low, high] if `closed`. None stands for a default."""
    if value is None:
        return
    try:
        number = float(value.detach() if isinstance(value, Tensor) else value + 0)
    except (TypeError, ValueError, RuntimeError):
        raise EpicurusError(f"{name} must be a single number, not {value!r}") from None
    if not math.isfinite(number) or not (low <= number <= high if closed else low < number < high):
        span = f"between {low:g} and {high:g}" if high < math.inf else f"{'at least' if closed else 'above'} {low:g}"
        raise EpicurusError(f"{name} must be {span if low > -math.inf else 'finite'}, not {number:g}")


def check_whole(name: str, value: int | None, low: int, high: float = math.inf) -> None:
    check_range(name, value, low, high, closed=True)
    if value is not None and not hasattr(value, "__index__"):
        raise EpicurusError(f"{name} must be a whole number, not {value!r}")
