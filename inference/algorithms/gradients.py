"""Giving a kernel's result to autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: float, gradients: Callable[[], Sequence[Any]], *inputs: Tensor) -> Tensor:
        context.gradients = gradients
        return torch.tensor(value, dtype=torch.float64)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(outer * torch.as_tensor(gradient) for gradient in context.gradients())


def with_gradients(value: float, inputs: Sequence[Tensor], gradients: Callable[[], Sequence[Any]]) -> Tensor:
    """`value` as a function of `inputs`. The backward pass, `gradients`, runs only if autograd asks."""
    return _Known.apply(value, gradients, *inputs)
