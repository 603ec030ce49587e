"""Settings with a value for each task: tensors with axes in front, as a latent site inside a `pyro.plate` has."""

import copy
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache
from typing import TypeVar, cast

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.settings import Parameter, Settings

Part = TypeVar("Part")

Change = Callable[[str, Tensor, int], Tensor]
"""From a setting's name, its tensor, and how many of the last axes make up one value, to another tensor."""


def batch_shape(model: object) -> torch.Size:
    """The shape of the tasks that a model's settings broadcast to."""
    shapes = _batched(model)
    try:
        return torch.broadcast_shapes(*(shape for _, shape in shapes))
    except RuntimeError:
        each = ", ".join(f"{name} has {tuple(shape)}" for name, shape in shapes)
        raise EpicurusError(f"the settings must be for the same tasks, but their shapes differ: {each}") from None


def require_one_task(model: object) -> None:
    """Refuse settings with a value for each of several tasks."""
    for name, shape in _batched(model):
        if shape.numel() != 1:
            raise EpicurusError(
                f"{name} has a value for each of {' × '.join(map(str, shape))} tasks, which only Marginal takes: "
                "give a single value"
            )


def for_task(model: Part, shape: torch.Size, task: tuple[int, ...]) -> Part:
    """The model of one task. Parts with nothing to choose among stay the very same objects."""

    def pick(name: str, setting: Tensor, axes: int) -> Tensor:
        return setting.expand(*shape, *setting.shape[setting.dim() - axes :])[task]

    return _changed(model, pick, ())


def _batched(model: object) -> list[tuple[str, torch.Size]]:
    shapes = []

    def note(name: str, setting: Tensor, axes: int) -> Tensor:
        shapes.append((name, setting.shape[: setting.dim() - axes]))
        return setting

    _changed(model, note, ())
    return shapes


@cache
def _setting_axes(kind: type) -> dict[str, int]:
    """The settings that may have tasks in front, each with the number of axes of one value.

    Ours say so by their types. A user's tensor may be a vector for reasons of its own, so theirs must be declared.
    """
    axes = {}
    for base in reversed(kind.__mro__):
        if _is_ours(base) and is_dataclass(base):
            for name, hint in inspect.get_annotations(base).items():
                # In a module that postpones its annotations they are text, which may name what it has not imported.
                options = hint.split(" | ") if isinstance(hint, str) else typing.get_args(hint)
                if "Parameter" in options or (float in options and Tensor in options):
                    axes[name] = 0
                elif "Sequence[Parameter]" in options or Sequence[Parameter] in options:
                    axes[name] = 1
    return axes | dict(getattr(kind, "setting_axes", {}))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("epicurus.")


def _holds_parts(value: object) -> bool:
    """Whether settings may lie within it. A long list is judged by its first item, so that none is read through."""
    if isinstance(value, dict | list | tuple):
        return _holds_parts(next(iter(value.values() if isinstance(value, dict) else value), None))
    return isinstance(value, Settings) or (is_dataclass(value) and _is_ours(type(value)))


def _each(container: Part, work: Callable[[object], object]) -> Part:
    """A dict or a list with `work` done on its items, or itself if that changes none."""
    items = list(container.values() if isinstance(container, Mapping) else cast(Sequence[object], container))
    results = list(map(work, items))
    if all(result is item for result, item in zip(results, items)):
        return container
    if isinstance(container, Mapping):
        return cast(Part, dict(zip(container, results)))
    return cast(Part, tuple(results) if isinstance(container, tuple) else results)


def _changed_setting(name: str, setting: object, axes: int, change: Change) -> object:
    if isinstance(setting, Tensor):
        return change(name, setting, axes) if setting.dim() > axes else setting
    if axes and isinstance(setting, Mapping | list | tuple):
        # Each item is one entry of the list, so any axis that it has is of tasks.
        return _each(setting, lambda item: _changed_setting(name, item, 0, change))
    return setting


def _changed(part: Part, change: Change, within: tuple[int, ...]) -> Part:
    """A part with `change` made to each setting that has tasks. `within` stops at a part that holds itself."""
    if not _holds_parts(part) or id(part) in within:
        return part
    within = (*within, id(part))
    if isinstance(part, dict | list | tuple):
        return cast(Part, _each(part, lambda item: _changed(item, change, within)))
    axes = _setting_axes(cast(type, type(part)))
    twin = part
    for name, old in {**getattr(part, "__dict__", {}), **{name: getattr(part, name, None) for name in axes}}.items():
        if name in axes:
            new = _changed_setting(f"{type(part).__name__}'s {name}", old, axes[name], change)
        else:
            new = _changed(old, change, within)
        if new is not old:
            twin = copy.copy(part) if twin is part else twin
            object.__setattr__(twin, name, new)
    return twin
