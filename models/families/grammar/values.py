"""What programs give. Every value is held as a float64, whatever its kind, and NaN stands for undefined."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from enum import IntEnum
from functools import partial
from types import BuiltinFunctionType
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.scales import LARGEST_EXACT_INTEGER
from epicurus.models.errors import EpicurusError

from .arithmetic import CheckedArithmetic
from .rules import Rule

Rows: TypeAlias = pd.DataFrame | pd.Series | Tensor
"""The rows, as a rule with no children gets them."""

MISTAKES = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What a slip in a user's function raises."""
OF_ONE_ROW = ("is ambiguous", "only one element", "cannot be converted to Scalar", "not 'Series'")
"""What torch and pandas say when a function is written for a single value."""
FOR_MANY_ROWS = (
    ". So write a & b, a | b and ~a for and, or and not; torch.where(test, a, b) for if; and torch.maximum or "
    "torch.sin for max or math.sin"
)
FLIPS_BITS = "applies ~ to the whole numbers 0 and 1, which gives -1 and -2: write a == 0 for ~a, or use bools"
SAME_VALUE = 1e-6


class Kind(IntEnum):
    """The type of a symbol's values. One whose rules give several kinds has the last of them."""

    BOOLEAN = 0
    INTEGER = 1
    FLOAT = 2

    @property
    def dtype(self) -> torch.dtype:
        """In which a user's function gets such values."""
        return (torch.bool, torch.int64, torch.float64)[self]


def kind_of(values: Tensor) -> Kind:
    if values.dtype == torch.bool:
        return Kind.BOOLEAN
    return Kind.FLOAT if values.is_floating_point() else Kind.INTEGER


class Values(NamedTuple):
    """What one rule gave for some rows, as it is held."""

    kind: Kind
    held: Tensor


def run(rule: Rule, arguments: Sequence[Rows], advice: str) -> Values:
    """A rule's function on some rows, or on its children's values. If it fails, the error ends with the advice."""
    function = cast(Callable[..., object], rule.function)
    if isinstance(function, np.ufunc) and isinstance(arguments[0], Tensor):
        function = partial(_on_arrays, function)
    length = len(arguments[0])
    # One of torch's own operations on floats needs no watching. A user's function may make bools and whole numbers.
    is_one_operation = bool(rule.children) and isinstance(function, BuiltinFunctionType)
    is_safe = is_one_operation and all(each.dtype == torch.float64 for each in arguments)
    arithmetic = CheckedArithmetic()
    try:
        # Gradients are on only to find out whether the value asks for one.
        with np.errstate(all="ignore"), torch.enable_grad(), nullcontext() if is_safe else arithmetic:
            given = function(*arguments)
    except MISTAKES as error:
        is_for_one_row = any(words in str(error) for words in OF_ONE_ROW)
        raise rule.error(f"fails with {error!r}. {advice}{FOR_MANY_ROWS if is_for_one_row else ''}") from error
    values = _as_tensor(given, rule, length, advice)
    held = _stored(values)
    undefined = [
        each.reshape(length, -1).any(1) if each.shape[:1] == (length,) else each.any() for each in arithmetic.undefined
    ]
    is_unchecked = arithmetic.left_torch or not isinstance(arguments[0], Tensor)
    if is_unchecked and kind_of(values) == Kind.INTEGER:
        undefined.append(_fails_in_floats(function, arguments))
    for failed in undefined:
        held = held.masked_fill(failed, math.nan)
    return Values(kind_of(values), held)


def _on_arrays(function: np.ufunc, *arguments: Tensor) -> object:
    """NumPy warns if it has to turn its result back into a tensor."""
    return function(*(each.cpu().numpy() for each in arguments))


def _fails_in_floats(function: Callable[..., object], arguments: Sequence[Rows]) -> Tensor:
    """NumPy's whole numbers wrap round, and are 0 after a division by zero. The same function of floats shows where."""
    try:
        with np.errstate(all="ignore"):
            rough = np.array(function(*map(_in_floats, arguments)), dtype=float)
    except MISTAKES:  # It needs whole numbers, as operations on bits do.
        return torch.tensor(False)
    return torch.tensor(~(np.abs(rough) < LARGEST_EXACT_INTEGER))


def _in_floats(rows: Rows) -> Rows:
    if isinstance(rows, Tensor):
        return rows.double() if kind_of(rows) == Kind.INTEGER else rows
    return rows.astype(dict.fromkeys(rows.select_dtypes("integer"), float)) if isinstance(rows, pd.DataFrame) else rows


def flips_bits(rule: Rule, arguments: Sequence[Rows], values: Values) -> bool:
    """Whether a rule that gave these values applies ~ to zeros and ones, which makes them -1 and -2.

    It does if, with bools in their place, it gives a bool that is the last bit of each value.
    """
    if values.kind != Kind.INTEGER or not (values.held < 0).any() or not callable(rule.function):
        return False
    try:
        truths = run(rule, list(map(_in_bools, arguments)), "")
    except EpicurusError:
        return False
    return truths.kind == Kind.BOOLEAN and agree(truths.held, values.held % 2)


def _in_bools(rows: Rows) -> Rows:
    """A copy, in which each column of whole numbers that are all 0 or 1 is of bools."""
    if isinstance(rows, Tensor):
        return rows.bool() if kind_of(rows) == Kind.INTEGER and ((rows == 0) | (rows == 1)).all() else rows.clone()
    if isinstance(rows, pd.Series):
        return rows.copy()
    return rows.astype({name: bool for name in rows.select_dtypes("integer") if rows[name].isin((0, 1)).all()})


def constant(rule: Rule, length: int) -> Values:
    """The value of a rule that has one in place of a function."""
    value = rule.function
    is_huge = isinstance(value, int) and abs(value) >= LARGEST_EXACT_INTEGER
    if is_huge:
        raise rule.error("is a whole number past 2^53, which cannot be held exactly: write it as a float")
    values = (value if isinstance(value, Tensor) else torch.tensor(np.array([value]))).cpu().expand(length)
    return Values(kind_of(values), _stored(values))


def agree(some: Tensor, others: Tensor) -> bool:
    """Whether two runs of a function gave the same values, as far as float32 could tell."""
    largest = others.nan_to_num().abs().max().item() if len(others) else 0.0
    return torch.allclose(some, others, rtol=SAME_VALUE, atol=SAME_VALUE**2 * largest, equal_nan=True)


def _as_tensor(given: object, rule: Rule, length: int, advice: str) -> Tensor:
    """What a rule's function gave, as a tensor of bools or numbers with one entry for each of `length` rows."""
    if isinstance(given, Tensor):
        if given.requires_grad:
            raise rule.error(
                "gives values that ask for a gradient, which only a weight can have: detach the tensor that it reads"
            )
        values = given
    else:
        array = given.to_numpy() if isinstance(given, pd.Series) else np.asarray(given, dtype=_dtype_for(given))
        if array.dtype.kind == "O" and array.ndim == 1:
            array = np.array(array.tolist())
        if array.dtype.kind not in "biuf":
            raise rule.error(
                f"must give bools or numbers, with none missing but as NaN, and it gave {_first(array)!r} among others"
                if array.ndim
                else f"must give bools or numbers, not {given!r}"
            )
        values = torch.from_numpy(np.array(array, order="C"))
    if values.is_complex():
        raise rule.error("must give bools or real numbers, not complex ones")
    if values.shape != (length,):
        raise rule.error(
            f"must give one value for each row, here the shape {(length,)}, but gave the shape {tuple(values.shape)}. "
            f"{advice}"
        )
    return values


def _dtype_for(given: object) -> type | None:
    """A list may be ragged, which NumPy accepts only as objects."""
    return object if isinstance(given, list | tuple) and any(np.ndim(each) for each in given[:2]) else None


def _first(array: np.ndarray) -> object:
    """An entry that is neither a bool nor a number."""
    entries = array.ravel().tolist()
    return next((entry for entry in entries if not isinstance(entry, int | float)), array.dtype)


def _stored(values: Tensor) -> Tensor:
    """Values as they are held. Equal ones have equal bits: there is one zero, and one NaN for all that is undefined.

    A whole number too large for a float to hold exactly has overflowed, as has an infinite float.
    """
    kind = kind_of(values)
    held = values + 0.0 if values.dtype == torch.float64 else values.double()  # -0.0 + 0.0 is 0.0.
    if kind == Kind.BOOLEAN or not len(held):
        return held
    if kind == Kind.INTEGER:
        low, high = held.aminmax()
        is_exact = max(-low.item(), high.item()) < LARGEST_EXACT_INTEGER
        return held if is_exact else held.masked_fill(held.abs() >= LARGEST_EXACT_INTEGER, math.nan)
    if values.dtype != torch.float64:
        held += 0.0
    return held if is_surely_finite(held) else held.masked_fill(~held.isfinite(), math.nan)


def is_surely_finite(values: Tensor) -> bool:
    """A quick test, which can fail for finite values only if their sum overflows."""
    return math.isfinite(values.sum().item())
