"""Following values through a run of a user's function: what each tensor was computed from, and what Python reads.

The run is under `torch.vmap`, with a batch of one. A tensor is then batched if it was computed from a latent value,
and vmap refuses every operation that would let such a value steer Python, such as `if`, `item` or a slice's length.
So nothing is inferred from the values that this one run happens to have.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import torch
from torch import Tensor, UntypedStorage
from torch.func import debug_unwrap
from torch.overrides import TorchFunctionMode

Names = frozenset[str]

_NUMBER = (Tensor, int, float)
_SEQUENCE = (list, tuple)
NO_ARITHMETIC = frozenset({"__get__", "dim", "size", "stride", "numel", "__len__", "is_floating_point"})
_VIEWS = """__get__ __getitem__ __iter__ view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand
    expand_as t transpose permute movedim select narrow diagonal unbind split chunk detach contiguous"""
VIEWS = frozenset(_VIEWS.split())
"""Operations whose result may share the memory of their first argument."""
_SHAPE_ALONE = frozenset({"zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "new_empty"})
_OPERATORS = ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_ASSIGNMENTS = frozenset({"__setitem__", "__set__", *(f"__i{name}__" for name in _OPERATORS)})


class Flow(TorchFunctionMode):
    """It sees every torch operation of one run.

    `read` has the sites whose values reached Python. `constants` has the other numbers that were combined with latent
    values: two runs with the same constants compute the same thing for every hypothesis.
    """

    def __init__(self) -> None:
        super().__init__()
        self.read: set[str] = set()
        self.constants: list[Tensor | float] = []
        self.started: list[str] = []
        self._sources: dict[UntypedStorage, Names] = {}  # By storage, so that a change to a view reaches its base.

    def start(self, name: str, value: Tensor) -> None:
        """Follow a batched tensor, which shares its memory with no other, under this name."""
        self.started.append(name)
        with torch.DisableTorchFunction():
            self._sources[debug_unwrap(value).untyped_storage()] = frozenset([name])

    def sources(self, value: Tensor) -> Names:
        """The names of all that a tensor was computed from."""
        with torch.DisableTorchFunction():
            return self._sources_of(debug_unwrap(value)) if is_batched(value) else frozenset()

    def _sources_of(self, inner: Tensor) -> Names:
        known = self._sources.get(inner.untyped_storage())
        # Compiled code is out of sight, so its results may come from anything.
        return frozenset(self.started) if known is None else known

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        name = function.__name__
        if name in NO_ARITHMETIC:
            return function(*args, **kwargs)
        followed = []
        constants = []
        for each in _numbers([*args, *kwargs.values()]):
            if isinstance(each, Tensor) and (inner := debug_unwrap(each, recurse=False)) is not each:
                followed.append(self._sources_of(inner))
            else:
                constants.append(each)
        if not followed:
            return function(*args, **kwargs)
        sources = followed[0].union(*followed[1:])
        self.constants += constants
        try:
            result = function(*args, **kwargs)
        except (RuntimeError, TypeError, ValueError):
            self.read |= sources
            return with_tensors(concrete, function, args, kwargs)
        self._record(name, args, result, frozenset() if name in _SHAPE_ALONE else sources)
        return result

    def _record(self, name: str, args: tuple[object, ...], result: object, sources: Names) -> None:
        in_place = is_in_place(name)
        for each in _numbers(args[:1] if in_place else [result]):
            if isinstance(each, Tensor) and (inner := debug_unwrap(each, recurse=False)) is not each:
                storage = inner.untyped_storage()
                if in_place or storage not in self._sources:  # A view holds nothing that its base did not.
                    self._sources[storage] = sources


class Failures(TorchFunctionMode):
    """It notes whether an operation on a batch failed, even if the function went on to catch the error."""

    any = False

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        try:
            return function(*args, **(kwargs or {}))
        except Exception:
            operands = _numbers([*args, *(kwargs or {}).values()])
            self.any |= any(isinstance(each, Tensor) and is_batched(each) for each in operands)
            raise


def is_in_place(operation: str) -> bool:
    """Whether the torch operation of this name changes its first argument."""
    return operation in _ASSIGNMENTS or (operation.endswith("_") and not operation.endswith("__"))


def is_batched(value: Tensor) -> bool:
    """Whether vmap holds a value of this tensor for each member of its batch."""
    return debug_unwrap(value, recurse=False) is not value


def concrete(value: Tensor) -> Tensor:
    """The ordinary tensor that stands behind one in a batch of one."""
    with torch.DisableTorchFunction():
        return debug_unwrap(value).reshape(value.shape) if is_batched(value) else value


def _numbers(items: Iterable[object]) -> Iterator[Tensor | float]:
    """The tensors and Python numbers among an operation's arguments or results."""
    for item in items:
        if isinstance(item, _NUMBER):
            yield item
        elif isinstance(item, _SEQUENCE):
            yield from _numbers(item)
        elif isinstance(item, slice):
            yield from _numbers([item.start, item.stop, item.step])


def tensors_in(items: Iterable[object]) -> list[Tensor]:
    """The tensors among an operation's arguments or results."""
    return [each for each in _numbers(items) if isinstance(each, Tensor)]


def with_tensors(
    convert: Callable[[Tensor], Tensor],
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
) -> object:
    """Call an operation with each tensor among its arguments converted."""
    named = {key: _converted(convert, each) for key, each in kwargs.items()}
    return function(*(_converted(convert, each) for each in args), **named)


def _converted(convert: Callable[[Tensor], Tensor], item: object) -> object:
    if isinstance(item, Tensor):
        return convert(item)
    if isinstance(item, list):
        return [_converted(convert, each) for each in item]
    if isinstance(item, tuple):
        return tuple(_converted(convert, each) for each in item)
    if isinstance(item, slice):
        return slice(*(_converted(convert, each) for each in (item.start, item.stop, item.step)))
    return item
