"""Hypotheses that are asked about each row: functions, sets, small tables and constants."""

import copy
from collections.abc import Hashable, Mapping, Sequence, Set, Sized
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data, as_frame, listing, ordered, plain
from epicurus.models.errors import EpicurusError
from epicurus.models.likelihoods.own import SUM_TOLERANCE
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .named import Named

ARRAYS = (np.ndarray, Tensor, list, tuple)

Answers = list[list[object]]
"""What each hypothesis says of each row, as Python objects: hypotheses × rows."""


class FunctionSet(Named):
    """A row is encoded as what every hypothesis says of it, so the user's functions run once for each row.

    The answers for the training rows tell whether the hypotheses name classes, or are concepts.
    """

    def __init__(
        self,
        names: pd.Index,
        sizes: Tensor,
        gives_numbers: bool,
        members: Mapping[Hashable, object],
        vectorized: bool,
        x: Data,
    ) -> None:
        super().__init__(names, sizes, gives_numbers)
        self.members = members
        self.vectorized = vectorized
        answers = self._ask(x)
        self.classes = None if gives_numbers else _classes_named(answers)
        self.training = self._encoded(answers)

    def among(self, classes: Sequence[Hashable]) -> Self:
        """The same hypotheses, where their own classes are followed by others that only the labels have."""
        wider = copy.copy(self)
        wider.classes = classes
        if self.training.is_floating_point():
            wider.training = torch.nn.functional.pad(self.training, (0, len(classes) - self.training.shape[-1]))
        return wider

    def encode_training(self, x: Data) -> Tensor:
        return self.training

    def encode(self, x: Data | None) -> Tensor:
        return self._encoded(self._ask([None] if x is None else x))

    def _ask(self, x: Data) -> Answers:
        rows = rows_of(x)
        answers = []
        for name, member in self.members.items():
            try:
                if callable(member) and self.vectorized:
                    answers.append(np.broadcast_to(plain(member(x)), len(rows)).tolist())
                else:
                    answers.append([_python(_answer(member, row)) for row in rows])
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                message = f"hypothesis {name!r} failed with {error!r}."
                if callable(member) and not self.vectorized:
                    message += " A function gets one row at a time; if yours take all of x, pass vectorized=True."
                raise EpicurusError(message) from error
        return answers

    def _encoded(self, answers: Answers) -> Tensor:
        """Rows × hypotheses, with one more axis for the probabilities of named classes."""
        values = self._as_numbers(answers) if self.classes is None else self._as_classes(answers, self.classes)
        return values.transpose(0, 1)

    def _as_numbers(self, answers: Answers) -> Tensor:
        """Numbers or probabilities; or bools, if every probability is 0 or 1."""
        values = double(answers)
        is_valid = values.isfinite() if self.gives_numbers else (values >= 0) & (values <= 1)
        if not is_valid.all():
            raise EpicurusError("a hypothesis gave a number that is not finite, or a probability outside 0 to 1")
        return values if self.gives_numbers or _is_uncertain(values) else values > 0

    def _as_classes(self, answers: Answers, classes: Sequence[Hashable]) -> Tensor:
        """The probability of each class; or the number of the class, if every answer is certain."""
        shares = [_as_shares(answer) for own in answers for answer in own]
        values = double([[share.get(label, 0) for label in classes] for share in shares])
        values = values.reshape(self.count, len(answers[0]), len(classes))
        if not ((values >= 0).all() and ((values.sum(-1) - 1).abs() < SUM_TOLERANCE).all()):
            raise EpicurusError(f"each hypothesis must share probability 1 among the classes {listing(classes)}")
        return values if _is_uncertain(values) else values.argmax(-1)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.as_outputs(x.transpose(0, 1)[codes[:, 0]])

    @once
    def _log_extensions(self) -> Tensor:
        return double([len(narrow(member, Sized)) for member in self.members.values()]).log()

    def log_extension(self, codes: Tensor) -> Tensor:
        """Where every hypothesis is a set, the log of its number of members."""
        return self._log_extensions.to(codes.device)[codes[:, 0]]


def _is_probability(answer: object) -> bool:
    return isinstance(answer, int | float) and 0 <= answer <= 1


def _is_uncertain(probabilities: Tensor) -> bool:
    return bool(((probabilities > 0) & (probabilities < 1)).any())


def _as_shares(answer: object) -> Mapping[Hashable, float]:
    """A label, or a dict of label: probability, as such a dict."""
    return answer if isinstance(answer, Mapping) else {answer: 1.0}


def _classes_named(answers: Answers) -> list[Hashable] | None:
    """The labels among the answers, or None if all are a concept's: True, False or the positive label's probability."""
    said = [answer for own in answers for answer in own]
    if all(map(_is_probability, said)):
        return None
    if any(isinstance(answer, float | list) for answer in said):
        raise EpicurusError(
            "a hypothesis must give True or False, a probability between 0 and 1, a label, or a dict of "
            f"label: probability, not {next(answer for answer in said if not _is_probability(answer))!r}"
        )
    return ordered({label for answer in said for label in _as_shares(answer)})


class Row(dict[Hashable, object]):
    """A row of a frame: row["Sky"] or row.Sky."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(f"there is no column {name!r}")
        return self[name]


def rows_of(x: Data) -> list[object]:
    """The inputs one by one, as a user's function of one row gets them."""
    if isinstance(x, Tensor | np.ndarray) and x.ndim > 1:
        return list(x)
    inputs = plain(x)
    if isinstance(inputs, pd.DataFrame | Mapping):
        return [Row(row) for row in as_frame(inputs).to_dict("records")]
    if not pd.api.types.is_list_like(inputs):
        raise EpicurusError(f"x must be a sequence with one input per example, not {inputs!r}")
    return inputs.tolist() if isinstance(inputs, np.ndarray) else list(inputs)


def _python(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value


def _key(row: object) -> Any:
    """A row as a member of a set or an index of a table: its one cell, or a tuple of its cells."""
    cells = list(row.values()) if isinstance(row, Row) else _python(row)
    if not isinstance(cells, list):
        return cells
    return cells[0] if len(cells) == 1 else tuple(cells)


def _answer(member: object, row: object) -> object:
    """What one hypothesis says of one row."""
    if callable(member):
        return member(row)
    if isinstance(member, Set | range):
        return _key(row) in member
    if isinstance(member, Mapping) and _key(row) is None and None not in member:
        return member  # Without inputs, a dict can only be label: probability.
    if isinstance(member, Mapping | pd.Series):
        return member[_key(row)]
    if isinstance(member, np.ndarray | Tensor) and member.ndim == 0:
        return member
    if isinstance(member, ARRAYS):
        position = _key(row)
        if position < 0:  # Python would count from the end.
            raise IndexError(position)
        return member[position]
    return member
