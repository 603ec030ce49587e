"""The one way in which a result that autograd did not follow, such as a kernel's, gets its gradients."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from epicurus.models.logspace import double

Gradients = Callable[[], Sequence[Tensor | np.ndarray | float]]


class _Context(Protocol):
    gradients: Gradients
    shapes: list[torch.Size]


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(context: _Context, value: Tensor, gradients: Gradients, *inputs: Tensor) -> Tensor:
        context.gradients = gradients
        context.shapes = [each.shape for each in inputs]
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: _Context, outer: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(context.gradients(), context.shapes, strict=True)
        return None, None, *((outer * double(gradient)).sum_to_size(shape) for gradient, shape in pairs)


def with_gradients(value: float | Tensor, inputs: Sequence[Tensor], gradients: Gradients) -> Tensor:
    """`value` as a function of `inputs`. The backward pass, `gradients`, runs only if autograd asks.

    For a single number, each gradient has its input's shape. For a table of numbers, each input is a single number,
    and its gradient has the table's shape.
    """
    result = double(value).detach()
    return _Known.apply(result, gradients, *inputs) if any(each.requires_grad for each in inputs) else result
