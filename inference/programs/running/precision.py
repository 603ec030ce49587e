"""Float64 for all that a user's function computes from latent values, so that rounding makes no probability zero."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from weakref import WeakValueDictionary

import torch
from pyro.poutine.runtime import Message
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .distributions import core, in_double
from .flow import VIEWS, is_in_place, tensors_in, with_tensors

_TYPES_AND_SHAPES = """to type type_as float double clone dim size numel __len__ zeros_like ones_like empty_like
    full_like new_zeros new_ones new_empty new_full new_tensor tensor as_tensor ones zeros empty full eye linspace
    logspace"""
_JUMPS = """eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ equal not_equal less less_equal greater
    greater_equal isin isclose allclose bucketize searchsorted floor ceil round trunc frac floor_divide __floordiv__
    __rfloordiv__ remainder fmod __mod__ __rmod__ long int __int__ __float__ item tolist numpy __array__"""
_UNCHANGED = VIEWS.union(_TYPES_AND_SHAPES.split())
"""Operations that do no arithmetic. A view must go on sharing its base's memory."""
_ROUNDED_FIRST = frozenset(_JUMPS.split())
"""Operations whose result jumps. As in Pyro, 7 / 10 must equal a float32 0.7, and ten times that must floor to 7."""


class Precision(TorchFunctionMode):
    """It sees every torch operation of one run, and does in float64 those that have a latent value behind them.

    Such tensors are *followed*. Those that are float64 only for this reason are also *widened*.
    """

    def __init__(self) -> None:
        super().__init__()
        self._followed: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        self._widened: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        self._paused = False

    @contextmanager
    def at_site(self, message: Message) -> Iterator[None]:
        """Leave alone our own arithmetic at a site, and then follow the value that a latent site was given."""
        latent = message["value"] is None
        self._paused = True
        try:
            yield
            if latent and isinstance(message["value"], Tensor):
                inner = core(message["fn"])
                parameters = vars(vars(inner).get("_categorical", inner)).values()
                self._follow(message["value"], any(id(each) in self._widened for each in parameters))
        finally:
            self._paused = False

    def _follow(self, value: Tensor, widened: bool) -> None:
        self._followed[id(value)] = value
        if widened and value.dtype == torch.float64:
            self._widened[id(value)] = value

    def _rounded(self, value: Tensor) -> Tensor:
        return value.float() if id(value) in self._widened else value

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if self._paused:
            return function(*args, **kwargs)
        operands = tensors_in([*args, *kwargs.values()])
        if not any(id(each) in self._followed for each in operands):
            return function(*args, **kwargs)
        result = self._compute(function, args, kwargs)
        asked = function.__name__ == "double" or any(each is torch.float64 for each in [*args, *kwargs.values()])
        if asked and isinstance(result, Tensor) and id(result) in self._widened:
            result = result.clone()
        given = any(each.dtype == torch.float64 and id(each) not in self._widened for each in operands)
        for each in tensors_in([args[0] if is_in_place(function.__name__) else result]):
            self._follow(each, widened=not (asked or given))
        return result

    def _compute(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> object:
        name = function.__name__
        to_integers = name == "to" and any(each is torch.int64 or each is torch.int32 for each in args)
        if name in _ROUNDED_FIRST or to_integers or kwargs.get("rounding_mode") or "out" in kwargs:
            return with_tensors(self._rounded, function, args, kwargs)
        if name in _UNCHANGED or kwargs.get("dtype") is not None:
            return function(*args, **kwargs)
        if is_in_place(name):
            target = args[0]
            wide = isinstance(target, Tensor) and target.dtype == torch.float64
            convert = in_double if wide else self._rounded
            return with_tensors(lambda each: each if each is target else convert(each), function, args, kwargs)
        if name == "where":
            args = tuple(torch.tensor(each, dtype=torch.float64) if type(each) is float else each for each in args)
            return with_tensors(in_double, function, args, kwargs)
        result = with_tensors(in_double, function, args, kwargs)
        if isinstance(result, Tensor) and result.dtype == torch.float32:  # torch made fractions of whole numbers.
            return with_tensors(Tensor.double, function, args, kwargs)
        return result
