"""A result that autograd did not follow, such as a kernel's, either gets its gradients or refuses to give any."""

import copy
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.distributions import Prediction
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

Answer = TypeVar("Answer", bound=Tensor | Distribution)

Gradients = Callable[[], Sequence[Tensor | np.ndarray | float]]


class _Context(Protocol):
    gradients: Gradients
    shapes: list[torch.Size]
    transpose: Callable[[Tensor], Tensor]
    complaint: str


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


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: _Context, source: Tensor, value: Tensor, transpose: Callable[[Tensor], Tensor]) -> Tensor:
        context.transpose = transpose
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: _Context, outer: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose(outer), None, None


def linear_in(source: Tensor, value: Tensor, transpose: Callable[[Tensor], Tensor]) -> Tensor:
    """`value` as a linear function of `source`, given the transpose of that function."""
    return _Linear.apply(source, value, transpose) if source.requires_grad else value


class _Unknown(torch.autograd.Function):
    @staticmethod
    def forward(context: _Context, value: Tensor, complaint: str, source: Tensor) -> Tensor:
        context.complaint = complaint
        return value.clone()

    @staticmethod
    def backward(context: _Context, outer: Tensor) -> NoReturn:
        raise EpicurusError(context.complaint)


def refusing_gradients(answer: Answer, source: Tensor, complaint: str) -> Answer:
    """An answer that depends on whatever `source` does, in a way that autograd did not follow.

    Left as a constant, it would drop out of a larger loss's gradient unnoticed. So the backward pass raises an error.
    """

    def refusing(value: Tensor) -> Tensor:
        return _Unknown.apply(value, complaint, source)

    if isinstance(answer, Tensor):
        return cast(Answer, refusing(answer))
    if isinstance(answer, Categorical):
        twin = copy.copy(answer)
        vars(twin).update(logits=refusing(answer.logits), probs=refusing(answer.probs))
        return cast(Answer, twin)
    return cast(Answer, narrow(answer, Prediction)._through(refusing))
