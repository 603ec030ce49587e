"""A hypothesis space that is written out, one named hypothesis at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data, as_frame, listing, ordered, plain
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Uniform
from epicurus.models.runtime import once
from epicurus.models.space import Encoded, Space, encode

_ARRAYS = (np.ndarray, Tensor, list, tuple)


@dataclass(frozen=True, eq=False)
class Explicit(Space):
    """Named hypotheses: `{name: hypothesis}`, or one array (not copied) or frame of hypotheses × inputs.

    A hypothesis is a function of one row, a set of the inputs that it covers, a table (a dict by input, or an array
    by integer input), or a constant. What it gives is True or False, the probability of the positive label, a label,
    or a dict of label: probability. With `vectorized`, each function gets all of x at once. `sizes`, a list or a dict
    by name, is what `Complexity` penalises, and what `DescriptionLength` takes as bits.
    """

    members: Any
    sizes: Sequence[float] | Mapping[Any, float] | None = None
    vectorized: bool = False
    names: pd.Index = field(init=False)
    table: np.ndarray | None = field(init=False)
    needs_inputs = False

    def __post_init__(self) -> None:
        members, table = plain(self.members), None
        if isinstance(members, Mapping):
            members = dict(members)
            names = pd.Index(list(members), dtype=object, tupleize_cols=False)
            if members and all(isinstance(member, _ARRAYS) for member in members.values()):
                rows = [np.asarray(plain(member)) for member in members.values()]
                if {row.shape for row in rows} == {(len(rows[0]),)} and rows[0].dtype.kind in "biuf":
                    table = np.array(rows)
        elif getattr(members, "ndim", None) == 2:
            table = np.require(members, requirements=["C", "W", "E"])
            names = members.index if isinstance(members, pd.DataFrame) else pd.RangeIndex(len(table))
        else:
            raise EpicurusError("Explicit takes a dict of name: hypothesis, or a table of hypotheses × inputs")
        if not len(names) or names.has_duplicates:
            raise EpicurusError("Explicit needs at least one hypothesis, and a different name for each")
        vars(self).update(members=members, names=names, table=table)
        if self.sizes is not None:
            by_name = isinstance(self.sizes, Mapping)
            sizes = double([self.sizes.get(name, np.nan) for name in names] if by_name else self.sizes)  # type: ignore[union-attr]
            if sizes.shape != (len(names),) or not sizes.isfinite().all():
                raise EpicurusError(f"sizes must give a finite number for each of the {len(names)} hypotheses")
            vars(self).update(sizes=sizes)

    @property
    def supplies(self) -> frozenset[str]:
        if self.table is None:
            concepts = all(isinstance(member, Set | range) for member in self.members.values())
        else:
            concepts = self.table.dtype.kind in "biu"
        extras = ["extension"] * concepts + ["size", "bits"] * (self.sizes is not None)
        return frozenset({"label", "value", "list", *extras})

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Uniform(), NoiseFree()

    def hypotheses(self, x: Any, numbers: bool = False) -> Named:
        return Functions(self, x, numbers) if self.table is None else TableSet(self, self.table, numbers)

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        hypotheses = self.hypotheses(x, numbers=likelihood.takes[0] == "value")
        labels = likelihood.labels(y, hypotheses, positive)
        hypotheses.classes = hypotheses.classes and labels.classes
        return encode(hypotheses, labels, x, y)

    def snapshot(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Explicit({len(self.names):,} hypotheses)"


class Named(Hypotheses):
    """The members of an `Explicit` space, numbered in order. With `numbers`, they give values and not labels."""

    def __init__(self, space: Explicit, numbers: bool) -> None:
        self.space, self.numbers = space, numbers

    @property
    def count(self) -> int:
        return len(self.space.names)

    def _says(self, values: Tensor) -> Tensor:
        if self.numbers:
            return values.double()
        if values.is_floating_point() and self.classes is None:
            return torch.stack([1 - values.double(), values.double()], -1)
        return values

    def describe(self, code: tuple[int, ...]) -> str:
        return str(self.definition(code))

    def definition(self, code: tuple[int, ...]) -> Any:
        return self.space.names[code[0]]

    def find(self, definition: Any) -> tuple[int, ...]:
        if not pd.api.types.is_hashable(definition) or definition not in self.space.names:
            raise EpicurusError(f"no hypothesis is called {definition!r}; there are {listing(self.space.names)}")
        return (self.space.names.get_loc(definition),)

    def size(self, codes: Tensor) -> Tensor:
        return super().size(codes) if self.space.sizes is None else double(self.space.sizes, codes.device)[codes[:, 0]]

    bits = size

    def tabulate(self, tally: Tensor) -> pd.Series:
        return pd.Series(tally.numpy(), self.space.names.rename("hypothesis"), name="probability")


class TableSet(Named):
    """Hypotheses × inputs, as one array. An input is encoded as the number of its column."""

    def __init__(self, space: Explicit, table: np.ndarray, numbers: bool) -> None:
        super().__init__(space, numbers)
        self.inputs = getattr(space.members, "columns", pd.RangeIndex(table.shape[1]))
        if table.dtype.kind not in "biuf" or not table.size:
            raise EpicurusError("a table of hypotheses must hold bools or numbers, for at least one input")
        values = torch.from_numpy(table)
        if not numbers and table.dtype != bool:
            low, high = values.aminmax()
            if not (low >= 0 and high <= 1):
                raise EpicurusError("a table of hypotheses must hold probabilities, between 0 and 1")
            if table.dtype.kind != "f" or not any(part.frac().any() for part in values.split(256)):
                values = values != 0
        self.values = values

    def encode(self, x: Any) -> Tensor:
        x = plain(x)
        inputs = as_frame(x).iloc[:, 0] if getattr(x, "shape", ())[1:] == (1,) else x
        if not pd.api.types.is_list_like(inputs) or getattr(inputs, "ndim", 1) != 1:
            raise EpicurusError("with a table of hypotheses, x is a list of inputs: the columns of the table")
        inputs = pd.Index(inputs, tupleize_cols=False)
        columns = self.inputs.get_indexer(inputs)
        if (columns < 0).any():
            raise EpicurusError(
                f"the table has no column for the input {inputs[columns < 0].tolist()[0]!r}; "
                f"it has {listing(self.inputs)}"
            )
        return torch.from_numpy(columns)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self._says(self.values[codes[:, 0].cpu()].to(x.device).index_select(1, x))

    def log_extension(self, codes: Tensor) -> Tensor:
        return self.values[codes[:, 0].cpu()].to(codes.device).sum(1).double().log()


class Functions(Named):
    """Hypotheses that are called on each row. A row is encoded as what every hypothesis says of it."""

    def __init__(self, space: Explicit, x: Any, numbers: bool) -> None:
        super().__init__(space, numbers)
        self._first = self._call(x)
        said = [value for row in self._first for value in row]
        if not numbers and not all(map(_is_probability, said)):
            if any(isinstance(value, float | list) for value in said):
                raise EpicurusError(
                    "a hypothesis must give True or False, a probability between 0 and 1, a label, or a dict of "
                    f"label: probability, not {next(v for v in said if not _is_probability(v))!r}"
                )
            self.classes = ordered({label for v in said for label in (v if isinstance(v, Mapping) else [v])})

    def encode_training(self, x: Any) -> Tensor:
        return self._tensor(vars(self).pop("_first"))

    def encode(self, x: Any) -> Tensor:
        return self._tensor(self._call([None] if x is None else x))

    def _call(self, x: Any) -> list[Sequence[Any]]:
        """Rows × hypotheses."""
        rows = rows_of(x)
        answers = []
        for name, member in self.space.members.items():
            try:
                if callable(member) and self.space.vectorized:
                    answers.append(np.broadcast_to(plain(member(x)), len(rows)).tolist())
                else:
                    answers.append([_python(_answer(member, row)) for row in rows])
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                hint = "" if self.space.vectorized or not callable(member) else (
                    " A function gets one row at a time; if yours take all of x, pass vectorized=True."
                )  # fmt: skip
                raise EpicurusError(f"hypothesis {name!r} failed with {error!r}.{hint}") from error
        return list(zip(*answers))

    def _tensor(self, answers: list[Sequence[Any]]) -> Tensor:
        shape = (len(answers), self.count)
        if self.classes is None:
            values = double(answers).reshape(shape)
            if not (values.isfinite() if self.numbers else (values >= 0) & (values <= 1)).all():
                raise EpicurusError("a hypothesis gave a number that is not finite, or a probability outside 0 to 1")
            return values if self.numbers or ((values > 0) & (values < 1)).any() else values > 0
        said = [value if isinstance(value, Mapping) else {value: 1} for row in answers for value in row]
        values = double([[chances.get(label, 0) for label in self.classes] for chances in said])
        values = values.reshape(*shape, len(self.classes))
        if not ((values >= 0).all() and ((values.sum(-1) - 1).abs() < 1e-6).all()):
            raise EpicurusError(f"each hypothesis must share probability 1 among the classes {listing(self.classes)}")
        return values if ((values > 0) & (values < 1)).any() else values.argmax(-1)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self._says(x.transpose(0, 1)[codes[:, 0]])

    @once
    def _log_extensions(self) -> Tensor:
        return double([len(member) for member in self.space.members.values()]).log()

    def log_extension(self, codes: Tensor) -> Tensor:
        return self._log_extensions.to(codes.device)[codes[:, 0]]


def _is_probability(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


class _Row(dict[Any, Any]):
    """A row of a frame: row["Sky"] or row.Sky."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no column {name!r}")
        return self[name]


def rows_of(x: Any) -> list[Any]:
    if isinstance(x, Tensor | np.ndarray) and x.ndim > 1:
        return list(x)
    x = plain(x)
    if isinstance(x, pd.DataFrame | Mapping):
        return [_Row(row) for row in as_frame(x).to_dict("records")]
    if not pd.api.types.is_list_like(x):
        raise EpicurusError(f"x must be a sequence with one input per example, not {x!r}")
    return list(x.tolist() if hasattr(x, "tolist") else x)


def _python(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value


def _answer(member: Any, row: Any) -> Any:
    if callable(member):
        return member(row)
    if not isinstance(member, (Set, range, Mapping, pd.Series, *_ARRAYS)) or getattr(member, "ndim", 1) == 0:
        return member
    key: Any = list(row.values()) if isinstance(row, _Row) else _python(row)
    if isinstance(key, list):
        key = key[0] if len(key) == 1 else tuple(key)
    if isinstance(member, _ARRAYS) and key < 0:
        raise IndexError(key)
    if isinstance(member, Mapping) and key is None and None not in member:
        return member  # Without inputs, a dict can only be label: probability.
    return key in member if isinstance(member, Set | range) else member[key]
