"""Copying a model's settings, however a user's own classes hold them, so that tensors keep their gradients.

`copy.deepcopy` would cut a tensor off from its gradient, and refuses one that is the result of a computation.
"""

import copy
from dataclasses import fields, is_dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Protocol, Self, TypeVar, runtime_checkable

from torch import Tensor

Kind = TypeVar("Kind")

Copies = dict[int, object]
"""The objects met so far, by identity, so that one that refers to itself is copied once."""


@runtime_checkable
class CopiesItself(Protocol):
    """Settings that know what in them can change."""

    def _snapshot(self, copies: Copies) -> Self: ...


def with_copied_attributes(owner: Kind, copies: Copies, shared: dict[str, object] | None = None) -> Kind:
    """A copy of an object whose attributes are copied too. `shared` are more of them, which its class holds."""
    twin = copies[id(owner)] = copy.copy(owner)
    if twin is owner:  # It is one of a kind, as a logger or a member of an enumeration is.
        return owner
    attributes = {**(shared or {}), **getattr(owner, "__dict__", {})}
    if is_dataclass(owner):
        # With slots, the fields are not in the instance's dict.
        attributes |= {field.name: getattr(owner, field.name) for field in fields(owner) if hasattr(owner, field.name)}
    for name, value in attributes.items():
        object.__setattr__(twin, name, copied(value, copies))
    return twin


def copied(value: object, copies: Copies) -> object:
    """A copy that later changes to the original do not reach. Functions, classes and modules stay as they are."""
    if id(value) in copies:
        return copies[id(value)]
    if value is None or isinstance(value, float | int | str | frozenset | type | FunctionType | ModuleType):
        return value
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, MethodType):
        return MethodType(value.__func__, copied(value.__self__, copies))
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update({key: copied(item, copies) for key, item in value.items()})
        return twin
    if type(value) is list:
        return [copied(item, copies) for item in value]
    if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_fields")):
        # A named tuple's own constructor takes its fields one by one.
        return tuple.__new__(type(value), [copied(item, copies) for item in value])
    if isinstance(value, CopiesItself):
        return value._snapshot(copies)
    copy_itself = getattr(value, "copy", None)  # Arrays, frames, sets and graphs have one.
    if callable(copy_itself):
        return copy_itself()
    try:
        return with_copied_attributes(value, copies) if hasattr(value, "__dict__") or is_dataclass(value) else value
    except TypeError:  # An open file or a connection cannot be copied, and is no setting.
        return value
