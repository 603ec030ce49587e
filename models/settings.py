"""What spaces, priors and likelihoods share: their settings are checked, printed and copied in one way."""

import inspect
import math
from dataclasses import fields, is_dataclass
from typing import Self, TypeVar

import torch
from torch import Tensor

from .errors import EpicurusError
from .walks.copying import Copies, with_copied_attributes

Kind = TypeVar("Kind")

Parameter = float | Tensor
"""A setting that may be a tensor, so that the evidence can be differentiated by it."""

_DECLARATIONS = frozenset({"defaults", "needs", "supplies", "takes", "setting_axes", "snapshot", "_abc_impl"})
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
        return self._copy({})

    def _copy(self, copies: Copies) -> Self:
        # A value in the class's body is a setting too. Methods and properties are what has a __get__.
        in_classes = {name: value for kind in reversed(type(self).__mro__) for name, value in vars(kind).items()}
        shared = {name: value for name, value in in_classes.items() if name[0] != "_" and not hasattr(value, "__get__")}
        return with_copied_attributes(self, copies, shared)

    def _snapshot(self, copies: Copies) -> Self:
        """`snapshot`, as a part of larger settings."""
        return self._copy(copies) if type(self).snapshot is Settings.snapshot else self.snapshot()

    def __repr__(self) -> str:
        return changed_settings(self)


def changed_settings(part: object) -> str:
    """A short repr for a space, a prior or a likelihood: only the settings that are not at their defaults."""
    if is_dataclass(part):
        defaults = {field.name: field.default for field in fields(part) if field.repr}
    else:
        parameters = inspect.signature(type(part).__init__).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items() if name in vars(part)}
    texts = {name: repr(getattr(part, name)) for name in defaults}
    changed = [f"{name}={text}" for name, text in texts.items() if text != repr(defaults[name])]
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
    """Refuse a setting outside (low, high), or outside [low, high] if `closed`. None stands for a default.

    A tensor may hold a value for each of many tasks, which `Marginal` takes and `Model.bind` refuses.
    """
    if value is None:
        return
    if isinstance(value, Tensor) and value.numel() > 1:
        for extreme in value.detach().aminmax():
            check_range(name, extreme, low, high, closed=closed)
            if high <= 1 and extreme in (0, 1):
                refuse_gradient_at_zero(name, value)
        return
    try:
        # Adding zero refuses text, which float would read.
        number = float(value.detach() if isinstance(value, Tensor) else value + 0)
    except (TypeError, ValueError, RuntimeError):
        raise EpicurusError(f"{name} must be a single number, not {value!r}") from None
    inside = low <= number <= high if closed else low < number < high
    if not (inside and math.isfinite(number)):
        raise EpicurusError(f"{name} must be {_range_in_words(low, high, closed)}, not {number:g}")
    if high <= 1 and number in (0, 1):
        refuse_gradient_at_zero(name, value)


def refuse_gradient_at_zero(name: str, value: object) -> None:
    """Sums are of logarithms, in which what has probability zero drops out and takes its gradient with it."""
    if isinstance(value, Tensor) and value.is_leaf and value.requires_grad and torch.is_grad_enabled():
        raise EpicurusError(
            f"{name} makes a probability exactly 0, where no gradient can be given: start it inside its range, "
            "or detach it"
        )


def _range_in_words(low: float, high: float, closed: bool) -> str:
    if low == -math.inf:
        return "finite"
    if high < math.inf:
        return f"between {low:g} and {high:g}"
    return f"at least {low:g}" if closed else f"above {low:g}"


def check_whole(name: str, value: int | None, low: int, high: float = math.inf) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`. None stands for a default."""
    check_range(name, value, low, high, closed=True)
    if value is not None and not (hasattr(value, "__index__") and math.prod(getattr(value, "shape", ())) == 1):
        raise EpicurusError(f"{name} must be a whole number, not {value!r}")


def check_count(name: str, value: int, low: int = 0, high: float = math.inf) -> None:
    """`check_whole` for an argument that has no default for None to stand for."""
    if value is None:
        raise EpicurusError(f"{name} must be a whole number, not None")
    check_whole(name, value, low, high)
