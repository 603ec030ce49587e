"""Running a user's function on whole numbers and bools, where torch's own arithmetic would mislead.

An int64 product wraps round in silence, one division by zero fails the whole tensor, 1 / 3 comes out in float32, and
True + True is True.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from epicurus.models.logspace import double

SAFE_IN_INT64 = 2.0**62
SAFE_OPERAND = 2**31
"""No sum or product of two numbers below this overflows."""

_BOUNDED = {"add", "sub", "subtract", "mul", "multiply", "square", "lcm"}
_DIVISIONS = {"div", "divide", "floor_divide", "floordiv", "mod", "remainder", "fmod"}
_SHIFTS = {"lshift", "bitwise_left_shift"}
_COUNTING = {"add", "sub", "subtract", "neg", "negative"}
"""These take bools as 0 and 1, as Python does."""
_RISKY = {*_BOUNDED, *_DIVISIONS, *_SHIFTS, "pow"}
_CASTS = {"float", "to", "type", "tensor", "as_tensor", "from_numpy"}
"""Whoever asks for float32 by one of these may need it, as for a network's layers."""
_TO_NUMPY = {"__array__", "numpy"}


class CheckedArithmetic(TorchFunctionMode):
    """While it is on, each of torch's operations gives float64 for float32, and marks the entries that have no value.

    Attributes
    ----------
    undefined : list of Tensor
        For each operation on whole numbers that divided by zero or overflowed, where it did.
    left_torch : bool
        Whether NumPy was given a tensor, so that some arithmetic was not seen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.undefined: list[Tensor] = []
        self.left_torch = False

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        self.left_torch |= name in _TO_NUMPY
        operation, is_reflected = _operation(name)
        if operation in _COUNTING:
            args = [each.long() if _is_bool(each) else each for each in args]
        if operation in _RISKY and all(map(_is_whole, args)):
            failed = _failures(operation, args[::-1] if is_reflected else args)
            if failed is not None and failed.any():
                self.undefined.append(failed)
                args = [torch.where(failed, 1, each) if isinstance(each, Tensor) else each for each in args]
        result = function(*args, **kwargs)
        if _is_float32(result) and name not in _CASTS and "dtype" not in kwargs and not any(map(_is_float32, args)):
            return _in_float64(function, args, kwargs, result)
        return result


def _operation(name: str) -> tuple[str, bool]:
    """The operation behind a name such as __rmul__ or add_, and whether its operands come the other way round."""
    bare = name.strip("_")
    if bare not in _RISKY and bare[1:] in _RISKY:
        return bare[1:], bare[0] == "r"
    return bare, False


def _is_float32(operand: object) -> TypeGuard[Tensor]:
    return isinstance(operand, Tensor) and operand.dtype == torch.float32


def _is_bool(operand: object) -> TypeGuard[Tensor]:
    return isinstance(operand, Tensor) and operand.dtype == torch.bool


def _is_whole(operand: object) -> bool:
    return not operand.is_floating_point() if isinstance(operand, Tensor) else isinstance(operand, int)


def _is_small(operand: object) -> bool:
    whole = torch.as_tensor(operand)
    return not whole.numel() or all(abs(end.item()) < SAFE_OPERAND for end in whole.aminmax())


def _failures(operation: str, operands: Sequence[object]) -> Tensor | None:
    """Where an operation on whole numbers has no value in int64, or None if it is sure to have one."""
    if operation in _BOUNDED and all(map(_is_small, operands)):
        return None
    first, second = double(operands[0]), double(operands[-1])
    if operation in _DIVISIONS:
        return second == 0
    if operation == "pow":
        # torch rounds a negative power to zero, which is not its value.
        return ((second < 0) & (first.abs() != 1)) | (first.pow(second).abs() > SAFE_IN_INT64)
    if operation in _SHIFTS:
        return (second < 0) | ((first * second.exp2()).abs() > SAFE_IN_INT64)
    if operation in ("add", "sub", "subtract"):
        return first.abs() + second.abs() > SAFE_IN_INT64
    return (first * second).abs() > SAFE_IN_INT64


def _in_float64(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object], result: Tensor
) -> Tensor:
    """A float32 result again, from operands in float64 if the operation takes them."""

    def widened(operand: object) -> object:
        is_number = isinstance(operand, Tensor) and operand.dtype != torch.bool
        return double(operand, result.device) if is_number or isinstance(operand, float) else operand

    try:
        return double(function(*map(widened, args), **kwargs))
    except (IndexError, RuntimeError, TypeError):
        return result.double()
