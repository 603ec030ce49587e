"""The Pyro distribution, which broadcasts settings, inputs, labels and masks over tasks."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.solver import Limits, Solver
from epicurus.models.data.frames import Data, as_series, plain, take_rows
from epicurus.models.data.labels import labels_in
from epicurus.models.distributions import Unchecked
from epicurus.models.errors import EpicurusError
from epicurus.models.runtime import computing
from epicurus.models.settings import check_whole
from epicurus.models.specification import Model, Union
from epicurus.models.walks.batches import batch_shape, for_task

from .examples import OfExamples, gives_examples
from .splitting import axes_of_inputs, axes_of_labels, count_rows, filled_in, seen_labels, shape_of, split
from .task import Bound, OfLabels, Task, bind, rebind


class Marginal(Unchecked):
    """The distribution of all the labels with h summed out: P(y | x) = Σ_h P(y | x, h) P(h).

    Use it as a site of a larger Pyro model, so that NUTS or SVI can learn the model's settings. Its values are tensors:
    of class numbers, in the order of `classes`, or of the labels themselves if they are numbers. NaN is a label that
    was not seen.

    Under `SizePrinciple`, with no y, it is the distribution of as many examples as x has. A value then holds the
    examples if they are numbers, and otherwise their positions in the domain.

    A *task* is one data set with an h of its own. The model's settings, x, y and the mask may each have axes of tasks
    in front, which broadcast to the `batch_shape`.

    Parameters
    ----------
    model : Model or Union
    x : table or sequence
        For many tasks, an array of shape (tasks, rows, columns), or a list of tables, which may differ in length.
    y : sequence, optional
        It only fixes the classes or the units. Otherwise those are 0 and 1, or as the likelihood declares.
    mask : array or Tensor of bools, optional
        Of shape (..., rows). A label counts only where this is True.
    task_axes : int, optional
        How many axes of x come before its rows. By default a row is taken to have one axis, of columns, or none if the
        space is of sets of single values or is a table.
    **limits
        As for `infer`.

    Attributes
    ----------
    classes : tuple or None

    Examples
    --------
    >>> coins = ep.Explicit({"fair": 0.5, "heads": 1.0})
    >>> round(ep.Marginal(ep.Model(coins), [None, None]).log_prob(torch.tensor([1, 1])).exp().item(), 3)
    0.625
    >>> two_tasks = ep.Model(coins, ep.priors.Weights(torch.tensor([[1.0, 0.0], [1.0, 1.0]])))
    >>> ep.Marginal(two_tasks, [None, None], mask=[True, False]).log_prob(torch.tensor([1, 0])).exp().numpy()
    array([0.5 , 0.75])
    """

    @computing(gradients=True)
    def __init__(
        self,
        model: Model | Union,
        x: Data | None,
        y: Data | None = None,
        *,
        mask: Data | None = None,
        task_axes: int | None = None,
        **limits: Unpack[Limits],
    ) -> None:
        if not isinstance(model, Model | Union):
            raise EpicurusError(f"Marginal takes a Model or a Union, not {model!r}")
        check_whole("task_axes", task_axes, 0)
        limits.setdefault("progress", False)
        self._solver = Solver.within(**limits)
        self._model = model.snapshot()
        self._of_examples = y is None and gives_examples(model)
        self._inputs = split(x, axes_of_inputs(x, model) if task_axes is None else task_axes, "x")
        labels = self._split(y)
        rows = max(
            (count_rows(each) for each in (labels if x is None else self._inputs).flat if each is not None), default=0
        )
        self._mask = None if mask is None else _read_mask(mask, rows)
        settings = batch_shape(self._model)
        shapes = {"the settings": settings, "x": self._inputs.shape, "y": labels.shape}
        batch = _broadcast(shapes if self._mask is None else shapes | {"the mask": self._mask.shape[:-1]})
        try:
            self._tasks = self._bind(settings, labels if y is None else self._declared(labels, settings))
        except EpicurusError as error:
            if task_axes is None and len(shape_of(x)) > 1 and not isinstance(x, pd.DataFrame):
                error.add_note(self._how_x_was_read)
            raise
        first: Task = self._tasks.flat[0]
        self.classes: tuple[Hashable, ...] | None = first.problem.labels.classes
        if any(task.problem.labels.classes != self.classes for task in self._tasks.flat):
            raise EpicurusError("the tasks must have the same classes: name the likelihood, and pass y")
        super().__init__(batch, (rows, *first.entry))

    @property
    def _how_x_was_read(self) -> str:
        return (
            f"x was read as having {self._inputs.ndim} axes of tasks before its rows: if that is wrong, set task_axes"
        )

    def _split(self, data: Data | None) -> np.ndarray:
        """Each task's labels, or its examples."""
        if self._of_examples:
            return split(data, 0 if data is None else self._inputs.ndim or axes_of_inputs(data, self._model), "x")
        first = self._inputs.flat[0]
        return split(data, axes_of_labels(data, None if first is None else count_rows(first), self._model), "y")

    def _declared(self, labels: np.ndarray, settings: torch.Size) -> np.ndarray:
        """Each task's labels with no gaps, and with the classes of all the tasks declared."""
        filled, pooled = filled_in(labels, seen_labels(labels, self._mask))
        if labels.size == 1:
            return filled
        x = self._inputs.flat[0]
        if x is not None:
            x = take_rows(x, np.arange(count_rows(pooled)) % count_rows(x))
        if for_task(self._model, settings, (0,) * len(settings)).bind(x, pooled).labels.classes is not None:
            classes = pd.CategoricalDtype(labels_in(pooled))
            for index, y in np.ndenumerate(filled):
                filled[index] = as_series(y).astype(classes)
        return filled

    def _bind(self, settings: torch.Size, labels: np.ndarray) -> np.ndarray:
        """A `Task` for each different model and data."""
        shape = torch.broadcast_shapes(settings, self._inputs.shape, labels.shape)
        inputs = np.broadcast_to(self._inputs, shape)
        labels = np.broadcast_to(labels, shape)
        tasks = np.empty(shape, object)
        on_same_data: dict[tuple[int, int], tuple[Model | Union, Bound]] = {}
        for index in np.ndindex(*shape):
            model = for_task(self._model, shape, index)
            x = inputs[index]
            data = id(x), id(labels[index])
            problem = rebind(model, *on_same_data[data]) if data in on_same_data else None
            if problem is None:
                problem = bind(model, x, labels[index], self._solver)
                on_same_data[data] = model, problem
            tasks[index] = (
                OfExamples(problem, self._solver, x) if self._of_examples else OfLabels(problem, self._solver)
            )
        return tasks

    @property
    def _encoders(self) -> np.ndarray:
        """The tasks whose encodings may differ. All share their classes, but an x may have a domain of its own."""
        axes = self._inputs.shape if self._of_examples else ()
        if not axes:
            return self._tasks.ravel()[:1].reshape(())
        first = self._tasks[(0,) * (self._tasks.ndim - len(axes))]
        return first[tuple(map(slice, axes))]

    @computing()
    def encode(self, y: Data) -> Tensor:
        """The user's labels, or under `SizePrinciple` the examples, as a value of this distribution.

        Parameters
        ----------
        y : sequence
            Or one for each task.

        Returns
        -------
        Tensor
            Of shape (..., rows). It has NaN for a label that is missing or masked, and after a task's last row.

        Examples
        --------
        >>> x, y = ep.example("enjoysport")
        >>> ep.Marginal(ep.Model(ep.Conjunctions()), x, y).encode(y)
        tensor([1, 1, 0, 1])
        """
        given = self._split(y)
        shape = _broadcast({"x": self._encoders.shape, "y": given.shape})
        _broadcast({"the distribution": self.batch_shape, "y": given.shape})
        given = np.broadcast_to(given, shape)
        seen = seen_labels(given, self._mask)
        encoders = np.broadcast_to(self._encoders, shape)
        values = []
        for encoder, own, flags in zip(encoders.flat, given.flat, seen.flat):
            self._require_rows(len(flags), self._inputs.size > 1)
            if flags.all() and len(flags) == self.event_shape[0]:
                values.append(encoder.encode(own))
                continue
            value = torch.full(self.event_shape, math.nan, dtype=torch.float64)
            if flags.any():
                rows = np.flatnonzero(flags)
                # Seen labels stand in for the others, as a likelihood may go by position.
                whole = take_rows(own, np.where(flags, np.arange(len(flags)), rows[0]))
                value[rows] = encoder.encode(whole).double()[rows]
            values.append(value)
        return torch.stack(values).view(*shape, *self.event_shape)

    def _require_rows(self, labels: int, may_be_fewer: bool) -> None:
        rows = self.event_shape[0]
        if labels > rows or (labels < rows and not may_be_fewer):
            raise EpicurusError(f"there are {labels:,} labels, but x has {rows:,} rows")

    @computing()
    def decode(self, value: Tensor) -> Data:
        """A value of this distribution as the user's labels, or under `SizePrinciple` as examples.

        Parameters
        ----------
        value : Tensor
            Of shape (..., rows).

        Returns
        -------
        ndarray
            Of the same shape, with None for a class that was not seen. Examples come as x did, in nested lists.

        Examples
        --------
        >>> x, y = ep.example("enjoysport")
        >>> ep.Marginal(ep.Model(ep.Conjunctions()), x, y).decode(torch.tensor([1, 1, 0, 1])).tolist()
        ['yes', 'yes', 'no', 'yes']
        """
        unseen = value.isnan()
        if not self._of_examples:
            task: Task = self._tasks.flat[0]
            if self.classes is None or not unseen.any():
                return task.decode(value)
            labels = np.array(task.decode(value.nan_to_num()), object)
            labels[unseen.numpy()] = None
            return labels
        shape = _broadcast({"x": self._encoders.shape, "the value": value.shape[:-1]})
        decoded = np.empty(shape, object)
        for index, encoder in np.ndenumerate(np.broadcast_to(self._encoders, shape)):
            own = value.expand(*shape, -1)[index]
            decoded[index] = encoder.decode(own[~own.isnan()])
        return decoded.tolist()

    @computing(gradients=True)
    def log_prob(self, value: Data) -> Tensor:
        """The log evidence of some labels. It is differentiable in any tensors among the model's settings.

        Parameters
        ----------
        value : Tensor or sequence
            A tensor of shape (..., rows), or the user's own labels.

        Returns
        -------
        Tensor
            Of shape (...), broadcast with the `batch_shape`.

        Examples
        --------
        >>> ep.Marginal(ep.Model(ep.Explicit({"heads": 1.0})), [None]).log_prob(torch.tensor([[0], [1]])).tolist()
        [-inf, 0.0]
        """
        labels = value if isinstance(value, Tensor) else self.encode(value)
        in_front = labels.shape[: max(labels.dim() - len(self.event_shape), 0)]
        if labels.shape[len(in_front) :] != self.event_shape:
            raise EpicurusError(
                f"the labels have shape {tuple(labels.shape)}, but x needs {tuple(self.event_shape)}. "
                f"{self._how_x_was_read}"
            )
        shape = _broadcast({"the distribution": self.batch_shape, "the labels": in_front})
        labels = labels.expand(*shape, *self.event_shape)
        seen = ~labels.isnan().reshape(*shape, self.event_shape[0], self.event_shape[1:].numel()).any(-1)
        if self._mask is not None:
            seen = seen & self._mask
        terms = [
            task.log_prob(labels[index][: task.problem.rows], seen[index][: task.problem.rows])
            for index, task in np.ndenumerate(np.broadcast_to(self._tasks, shape))
        ]
        return torch.stack(terms).view(shape) if terms else torch.zeros(shape, dtype=torch.float64)

    @computing()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Labels for all the rows, each set from one hypothesis drawn from the prior. It uses torch's generator.

        Parameters
        ----------
        sample_shape : tuple of int

        Returns
        -------
        Tensor
            Of shape (*sample_shape, *batch_shape, rows). Masked labels are drawn too. After a task's last row is NaN.

        Examples
        --------
        >>> ep.Marginal(ep.Model(ep.Explicit({"heads": 1.0})), [None] * 3).sample()
        tensor([1, 1, 1])
        """
        count = math.prod(sample_shape)
        draws = []
        for task in np.broadcast_to(self._tasks, self.batch_shape).flat:
            _, values = task.draw(count, task.problem.rows)
            lacking = self.event_shape[0] - task.problem.rows
            if lacking:
                values = torch.cat([values.double(), torch.full((count, lacking, *task.entry), math.nan)], 1)
            draws.append(values)
        return torch.stack(draws, 1).view((*sample_shape, *self.batch_shape, *self.event_shape))

    def mask(self, mask: Tensor | bool) -> Distribution:
        """Pyro's mask, which is over whole tasks. To mask single labels, pass `mask=` to `Marginal`.

        Parameters
        ----------
        mask : bool or Tensor
            Of the `batch_shape`.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> coin = ep.Marginal(ep.Model(ep.Explicit({"fair": 0.5})), [None]).expand([2])
        >>> coin.mask(torch.tensor([True, False])).log_prob(torch.tensor([1])).exp().tolist()
        [0.5, 1.0]
        """
        # Pyro would take such a mask for so many copies of all the labels.
        if isinstance(mask, Tensor) and mask.dim() > len(self.batch_shape) and mask.shape[-1] == self.event_shape[0]:
            raise EpicurusError(
                "to mask labels, use Marginal(model, x, mask=mask); to mask tasks, use .expand(mask.shape).mask(mask)"
            )
        return super().mask(mask)


def _read_mask(mask: Data, rows: int) -> Tensor:
    wrong = f"mask must hold True or False for each of the {rows:,} rows, on its last axis"
    try:
        flags = np.array(plain(mask))
    except ValueError:
        raise EpicurusError(wrong) from None
    if flags.dtype != bool or flags.shape[-1:] != (rows,):
        raise EpicurusError(wrong)
    return torch.from_numpy(flags)


def _broadcast(shapes: Mapping[str, Sequence[int]]) -> torch.Size:
    """The shape of the tasks, given that of each thing that has some."""
    try:
        return torch.broadcast_shapes(*map(tuple, shapes.values()))
    except RuntimeError:
        each = ", ".join(f"{tuple(shape)} in {name}" for name, shape in shapes.items() if len(shape))
        raise EpicurusError(f"the tasks must have shapes that broadcast together, but they are {each}") from None
