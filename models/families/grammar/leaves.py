"""The rules with no children, which are all that see the user's rows. A row is encoded as what each of them gives."""

import itertools
from collections.abc import Hashable, Mapping, Sequence, Set

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.cells import widen
from epicurus.models.data.frames import Data, as_frame, plain, with_columns
from epicurus.models.errors import EpicurusError

from .columns import as_trained, widened
from .rules import Rule
from .values import FLIPS_BITS, Rows, Values, agree, constant, flips_bits, run


class Leaves:
    """The kind of each leaf's values is fixed by the training rows, as is the form in which it gets rows.

    If there are none, those of the `domain` fix both.
    """

    def __init__(self, rules: Sequence[Rule], x: Data, domain: Data | None) -> None:
        self.rules = rules
        rows = natural(x)
        count = len(rows)
        if rows.shape == (0,) and domain is not None:
            rows = natural(domain)
        self.columns: list[Hashable] | None = list(rows.columns) if isinstance(rows, pd.DataFrame) else None
        self.trained = None if isinstance(rows, Tensor) else rows
        self.row_shape = rows.shape[1:]
        given = [_ask(rule, rows) for rule in rules]
        for rule, values in zip(rules, given):
            if flips_bits(rule, [rows], values):
                raise rule.error(FLIPS_BITS)
        self.kinds = [values.kind for values in given]
        self.training = torch.stack([values.held for values in given], 1)
        self._check_row_by_row(rows)
        self.training = self.training[:count]

    def _check_row_by_row(self, rows: Rows) -> None:
        """A function that looks at other rows gives other values when the rows come in another order, or alone."""
        count = len(rows)
        for chosen in ([0], [count - 1], list(range(count - 1, -1, -2))) if count > 1 else ():
            some = rows[chosen] if isinstance(rows, Tensor) else rows.iloc[chosen].reset_index(drop=True)
            for rule, expected in zip(self.rules, self.training[chosen].T):
                if callable(rule.function) and not agree(_ask(rule, some).held, expected):
                    raise rule.error(
                        "gives a row one value alone and another among other rows, so it could not predict: "
                        "work out anything that depends on all the rows, such as a mean, beforehand"
                    )

    def encode(self, x: Data) -> Tensor:
        """Rows × leaves."""
        rows = natural(x if self.columns is None else self._with_columns(x, self.columns))
        if not len(rows):
            return self.training[:0]
        if isinstance(rows, pd.DataFrame) and self.columns is None:
            rows = natural(rows.to_numpy())
        if rows.shape[1:] != self.row_shape and self.columns is None:
            rows = self._reshaped(rows)
        if isinstance(rows, pd.Series) and isinstance(self.trained, pd.Series):
            rows = as_trained(rows, self.trained)
        elif isinstance(rows, pd.DataFrame) and isinstance(self.trained, pd.DataFrame):
            for place, (name, column) in enumerate(list(rows.items())):
                if name in self.trained:
                    rows.isetitem(place, as_trained(column, self.trained[name]))
        return torch.stack([_ask(rule, rows).held for rule in self.rules], 1)

    @staticmethod
    def _with_columns(x: Data, columns: list[Hashable]) -> Data:
        """A frame that lacks some training columns is passed on as it is, since the rules may not need them."""
        is_part = isinstance(x, pd.DataFrame) and set(x.columns) < set(columns)
        return x if is_part else with_columns(x, columns)

    def _reshaped(self, rows: Rows) -> Tensor:
        """A column for a sequence of numbers, or the reverse; or one row alone."""
        cells = self.row_shape.numel() if isinstance(self.row_shape, torch.Size) else 1
        if isinstance(rows, Tensor) and (rows[0].numel() == cells or rows.shape == self.row_shape):
            return rows.reshape(-1, *self.row_shape)
        raise EpicurusError(
            f"each training row has the shape {tuple(self.row_shape)}, but each new one has {tuple(rows.shape[1:])}"
        )


def natural(x: Data) -> Rows:
    """A frame if the columns have names; or else a tensor of bools, int64 or float64; or else, as for words, pandas."""
    rows = plain(x)
    is_records = isinstance(rows, list | tuple) and any(isinstance(row, Mapping) for row in rows[:1])
    if isinstance(rows, pd.DataFrame):
        return widened(rows)
    if is_records or isinstance(rows, Mapping):
        return widened(as_frame(rows))
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf" and rows.ndim:
        return _as_tensor(rows)
    if isinstance(rows, list | tuple | pd.Series) and _are_collections(rows):
        return pd.Series(list(rows), dtype=object)
    frame = as_frame(list(rows) if isinstance(rows, range) else rows).reset_index(drop=True)
    is_flat = frame.shape[1] <= 1 and not any(np.ndim(row) for row in list(rows[:1]))
    if all(pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes):
        is_plain = frame.dtypes.nunique() == 1 and not frame.isna().any(axis=None)
        array = np.array(frame.to_numpy().tolist()) if is_plain else frame.to_numpy(float, na_value=np.nan)
        return _as_tensor(array.reshape(-1) if is_flat else array)
    return frame.iloc[:, 0] if is_flat else frame


def _are_collections(rows: Sequence[object] | pd.Series) -> bool:
    """Whether each row is one thing that has parts, and is not to be spread over columns: a set, or a Series's cell."""
    return any(
        isinstance(row, Set) or (isinstance(rows, pd.Series) and isinstance(row, list | tuple))
        for row in itertools.islice(rows, 1)
    )


def _as_tensor(array: np.ndarray) -> Tensor:
    if array.dtype.kind == "f":
        return torch.tensor(widen(array.ravel()).reshape(array.shape))
    return torch.tensor(array.astype(bool if array.dtype.kind == "b" else np.int64))


def _ask(rule: Rule, rows: Rows) -> Values:
    if not callable(rule.function):
        return constant(rule, len(rows))
    form = f"a tensor of shape {tuple(rows.shape)}" if isinstance(rows, Tensor) else f"a pandas {type(rows).__name__}"
    # Each function has its own copy, so that one that changes it in place harms no other.
    copy = rows.clone() if isinstance(rows, Tensor) else rows.copy()
    return run(rule, [copy], f"Its function gets all the rows at once, as {form}")
