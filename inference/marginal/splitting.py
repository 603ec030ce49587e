"""The user's x and y for many tasks, split into arrays that hold each task's own."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data, append_rows, as_frame, plain, take_rows
from epicurus.models.errors import EpicurusError
from epicurus.models.likelihoods.numeric import Binomial
from epicurus.models.specification import Model, Union, declared_parts


def models_in(model: Model | Union) -> list[Model]:
    """A model, or all the models within a union."""
    return [model] if isinstance(model, Model) else [each for part in declared_parts(model) for each in models_in(part)]


def shape_of(data: object) -> tuple[int, ...]:
    """The lengths of the axes of any container. A list of lists, which may differ, is judged by its first."""
    if isinstance(data, Tensor):
        return tuple(data.shape)
    data = plain(data)
    if isinstance(data, Mapping):
        is_one_row = not any(map(pd.api.types.is_list_like, data.values()))
        return (len(data),) if is_one_row else as_frame(data).shape
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return (len(data), *shape_of(data[0])) if len(data) else (0,)
    return tuple(getattr(data, "shape", ()))


def axes_of_inputs(x: Data | None, model: Model | Union) -> int:
    """How many axes of x come before its rows."""
    shape = shape_of(x)
    single = all(each.space.takes_single_values for each in models_in(model))
    has_columns = not single or shape[-1:] == (1,) or _holds_frames(x)
    return max(len(shape) - (2 if has_columns else 1), 0)


def axes_of_labels(y: Data | None, rows: int | None, model: Model | Union) -> int:
    """How many axes of y come before its rows, of which the first task has so many. A label may be a short vector."""
    shape = shape_of(y)
    in_pairs = shape[-1:] == (2,) and any(isinstance(each.likelihood, Binomial) for each in models_in(model))
    fits_columns = len(shape) > 1 and shape[-2] == rows and (in_pairs or shape[-1] != rows)
    return max(len(shape) - (2 if fits_columns or _holds_frames(y) else 1), 0)


def _holds_frames(data: object) -> bool:
    if isinstance(data, list | tuple) and data:
        return _holds_frames(data[0])
    return not isinstance(data, Tensor) and isinstance(plain(data), pd.DataFrame)


def split(data: Data | None, axes: int, name: str) -> np.ndarray:
    """An array with so many axes, whose items are the tasks' own data."""
    shape = shape_of(data)[:axes]
    tasks = np.empty(shape, object)
    if len(shape) < axes or not tasks.size:
        raise EpicurusError(f"{name} must have {axes} axes of tasks before its rows, and at least one task")
    for index in np.ndindex(*shape):
        own = data
        for depth, position in enumerate(index):
            if not isinstance(own, Tensor | np.ndarray | Sequence) or len(own) != shape[depth]:
                raise EpicurusError(f"{name} must be an array or a list, of the shape {shape} before its rows")
            own = own[position]
        tasks[index] = own
    return tasks


def count_rows(data: Data) -> int:
    """The number of rows of one task's x or y."""
    return len(as_frame(data) if isinstance(data, Mapping) else plain(data))


def present(y: Data) -> np.ndarray:
    """Whether each of one task's labels is there, and not NaN, None or masked by NumPy."""
    labels = plain(y)
    if isinstance(labels, np.ma.MaskedArray):
        flags = pd.isna(labels.data) | np.ma.getmaskarray(labels)
    else:
        flags = np.asarray(pd.isna(labels if hasattr(labels, "shape") else pd.DataFrame(list(map(plain, labels)))))
    return ~flags.any(tuple(range(1, flags.ndim)))


def seen_labels(tasks: np.ndarray, mask: Tensor | None) -> np.ndarray:
    """For each task's labels, which are present and are not masked for every task that shares them."""
    seen = np.empty(tasks.shape, object)
    if mask is not None:
        shape = (*tasks.shape, mask.shape[-1])
        mask = mask.expand(torch.broadcast_shapes(mask.shape, shape)).long().sum_to_size(shape) > 0
    for index, y in np.ndenumerate(tasks):
        flags = present(y)
        if mask is not None and len(flags) > mask.shape[-1]:
            raise EpicurusError(f"there are {len(flags):,} labels, but x has {mask.shape[-1]:,} rows")
        seen[index] = flags if mask is None else flags & mask[index].numpy()[: len(flags)]
    return seen


def filled_in(tasks: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, Data]:
    """Each task's labels with seen ones standing in for the others, since binding takes no gaps; and all seen ones."""
    kept = [take_rows(y, np.flatnonzero(flags)) for y, flags in zip(tasks.flat, seen.flat) if flags.any()]
    if not kept:
        raise EpicurusError("every label of y is missing or masked, so it fixes no classes or units: leave it out")
    pooled = functools.reduce(append_rows, kept)
    filled = np.empty(tasks.shape, object)
    for index, y in np.ndenumerate(tasks):
        flags = seen[index]
        rows = np.arange(len(flags))
        if flags.any():
            filled[index] = take_rows(y, np.where(flags, rows, np.resize(np.flatnonzero(flags), len(rows))))
        else:
            filled[index] = take_rows(pooled, rows % count_rows(pooled))
    return filled, pooled
