"""What spaces, priors and likelihoods share: their settings are checked, printed and copied in one way."""

import copy
import math
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Self, TypeVar

import torch
from torch import Tensor

from .errors import EpicurusError

Kind = TypeVar("Kind")

Parameter = float | Tensor
"""A setting that may be a tensor, so that the evidence can be differentiated by it."""

_DECLARATIONS = frozenset({"defaults", "needs", "supplies", "takes", "snapshot", "_abc_impl"})
"""What a subclass may redefine without changing any probability."""


class Settings:
    """A declaration that a user makes before learning."""

    def snapshot(self) -> Self:
        """A copy that later changes to its tensors, arrays, lists and modules do not reach.

        Tensors keep their gradients. Functions are not copied, nor is anything that they refer to.

        Returns
        -------
        Settings

        Examples
        --------
        >>> nats = torch.tensor(1.0)
        >>> before = ep.priors.Complexity(nats).snapshot()
        >>> _ = nats.add_(5)
        >>> before
        Complexity(nats=tensor(1.))
        """
        return _with_copied_attributes(self, {})

    def __repr__(self) -> str:
        return changed_settings(self)


def _with_copied_attributes(owner: Kind, copies: dict[int, object]) -> Kind:
    twin = copies[id(owner)] = copy.copy(owner)
    originals = dict(getattr(owner, "__dict__", {}))
    if is_dataclass(owner):
        # With slots, the fields are not in the instance's dict.
        originals |= {field.name: getattr(owner, field.name) for field in fields(owner) if hasattr(owner, field.name)}
    attributes = {name: _copied(value, copies) for name, value in originals.items()}
    changed = {name: value for name, value in attributes.items() if value is not originals[name]}
    for name, value in changed.items():
        object.__setattr__(twin, name, value)
    return twin


def _copied(value: object, copies: dict[int, object]) -> object:
    """`copies` has the objects met so far, by identity, so that one that refers to itself is copied once."""
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, Settings) and type(value).snapshot is not Settings.snapshot:
        return value.snapshot()
    holder = isinstance(value, Settings | SimpleNamespace | torch.nn.Module | torch.distributions.Distribution)
    if holder or (is_dataclass(value) and not isinstance(value, type)):
        # A deep copy of a module would cut its parameters off from their gradients.
        return _with_copied_attributes(value, copies)
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update({key: _copied(item, copies) for key, item in value.items()})
        return twin
    if type(value) is list:
        return [_copied(item, copies) for item in value]
    if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_fields")):
        # A named tuple's own constructor takes its fields one by one.
        return tuple.__new__(type(value), [_copied(item, copies) for item in value])
    # Arrays, frames, sets and graphs all copy themselves.
    copy_itself = None if isinstance(value, type) else getattr(value, "copy", None)
    return copy_itself() if callable(copy_itself) else value


def changed_settings(part: object) -> str:
    """A short repr for a space, a prior or a likelihood: only the settings that are not at their defaults."""
    changed = []
    for field in fields(part) if is_dataclass(part) else ():
        text = repr(getattr(part, field.name))
        if field.repr and text != repr(field.default):
            changed.append(f"{field.name}={text}")
    return f"{type(part).__name__}({', '.join(changed)})"


def redefined(part: object, base: type) -> list[str]:
    """The names by which an instance of a subclass of `base` may behave otherwise than `base` does.

    New names, other defaults for settings, and methods that `base` leaves abstract change nothing that it relies on.
    """
    own = {name for kind in type(part).__mro__ if kind not in base.__mro__ for name in vars(kind)}
    own |= {name for name, value in vars(part).items() if callable(value)}
    harmless = {*_DECLARATIONS, *getattr(base, "__abstractmethods__", ())}
    if is_dataclass(base):
        harmless |= {field.name for field in fields(base)}
    return sorted(name for name in own - harmless if hasattr(base, name) and not name.startswith("__"))


def narrow(value: object, kind: type[Kind]) -> Kind:
    """`value`, which a space's `supplies` or an engine's declaration has promised to be of this kind."""
    if not isinstance(value, kind):
        raise EpicurusError(f"this prior, likelihood or engine needs a {kind.__name__}, not a {type(value).__name__}")
    return value


def check_range(name: str, value: Parameter | None, low: float, high: float, *, closed: bool = False) -> None:
    """Refuse a setting outside (low, high), or outside [low, high] if `closed`. None stands for a default."""
    if value is None:
        return
    try:
        # Adding zero refuses text, which float would read.
        number = float(value.detach() if isinstance(value, Tensor) else value + 0)
    except (TypeError, ValueError, RuntimeError):
        raise EpicurusError(f"{name} must be a single number, not {value!r}") from None
    inside = low <= number <= high if closed else low < number < high
    if not (inside and math.isfinite(number)):
        raise EpicurusError(f"{name} must be {_range_in_words(low, high, closed)}, not {number:g}")


def _range_in_words(low: float, high: float, closed: bool) -> str:
    if low == -math.inf:
        return "finite"
    if high < math.inf:
        return f"between {low:g} and {high:g}"
    return f"at least {low:g}" if closed else f"above {low:g}"


def check_whole(name: str, value: int | None, low: int, high: float = math.inf) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`. None stands for a default."""
    check_range(name, value, low, high, closed=True)
    if value is not None and not hasattr(value, "__index__"):
        raise EpicurusError(f"{name} must be a whole number, not {value!r}")


def check_count(name: str, value: int, low: int = 0, high: float = math.inf) -> None:
    """`check_whole` for an argument that has no default for None to stand for."""
    if value is None:
        raise EpicurusError(f"{name} must be a whole number, not None")
    check_whole(name, value, low, high)
