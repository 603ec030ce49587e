"""Hypotheses that are asked about each row: functions, sets, small tables and constants."""

import copy
import itertools
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence, Set, Sized
from functools import cache
from numbers import Real
from typing import Self, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import Data, listing, ordered, plain, take_rows
from epicurus.models.data.rows import as_python, key_of, rows_of
from epicurus.models.errors import EpicurusError
from epicurus.models.likelihoods.domain import Listed, require_listable
from epicurus.models.likelihoods.own import SUM_TOLERANCE
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .named import Named

ARRAYS = (np.ndarray, Tensor, list, tuple)
MISTAKES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a slip in a user's function raises."""
CONCEPT_ANSWER = "True, False or a probability between 0 and 1"
ANY_ANSWER = "True, False, a probability between 0 and 1, a label, or a dict of label: probability"

Answers = list[list[object]]
"""What each hypothesis says of each row, as Python objects: hypotheses × rows."""


class Tracked(float):
    """An answer that is a tensor with a gradient. It is checked as the float that it equals."""

    tensor: Tensor

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        number = cls(tensor.item())
        number.tensor = double(tensor).reshape(())
        return number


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
        domain: Listed | None = None,
    ) -> None:
        super().__init__(names, sizes, gives_numbers, domain)
        self.no_rows = None if domain is None else _no_rows(x)
        self.members = members
        self.vectorized = vectorized
        answers = self._ask(x)
        self.classes = None if gives_numbers else self._classes_named(answers)
        self.training = self._encoded(answers)

    def among(self, classes: Sequence[Hashable]) -> Self:
        """The same hypotheses, with their own classes numbered as these are, which may have more."""
        numbers = torch.tensor([classes.index(label) for label in self.classes or ()])
        wider = copy.copy(self)
        wider.classes = classes
        if self.training.is_floating_point():
            wider.training = self.training.new_zeros(*self.training.shape[:-1], len(classes))
            wider.training[..., numbers] = self.training
        else:
            wider.training = numbers[self.training]
        return wider

    def encode_training(self, x: Data) -> Tensor:
        return self.training

    def encode(self, x: Data | None) -> Tensor:
        return self._encoded(self._ask([None] if x is None else x))

    def _ask(self, x: Data) -> Answers:
        rows = cache(lambda: rows_of(x))  # Taking a frame apart is slow, and vectorized functions have no need.
        answers = []
        for name, member in self.members.items():
            if callable(member) and self.vectorized:
                answers.append(_ask_at_once(name, member, x, len(x if isinstance(x, pd.DataFrame) else rows())))
            else:
                answers.append(_ask_row_by_row(name, member, rows()))
        return answers

    def _refuse_first(self, answers: Answers, is_wrong: Callable[[object], bool], wanted: str) -> None:
        """Name the hypothesis and the row of the first wrong answer, if there is one."""
        for name, own in zip(self.members, answers):
            for row, answer in enumerate(own):
                if is_wrong(answer):
                    raise RowError(row, f"needs {wanted} from the hypothesis {name!r}, not {answer!r}: correct it")

    def _classes_named(self, answers: Answers) -> list[Hashable] | None:
        """The labels among the answers, or None if all are a concept's: True, False or a probability."""
        said = [answer for own in answers for answer in own]
        if all(map(_is_probability, said)):
            return None
        self._refuse_first(answers, lambda answer: not (_is_probability(answer) or _names_classes(answer)), ANY_ANSWER)
        self._refuse_first(answers, lambda answer: not _names_classes(answer), "a label, as other answers are labels,")
        return ordered({label for answer in said for label in _as_shares(answer)})

    def _encoded(self, answers: Answers) -> Tensor:
        """Rows × hypotheses, with one more axis for the probabilities of named classes."""
        values = self._as_numbers(answers) if self.classes is None else self._as_classes(answers, self.classes)
        return values.transpose(0, 1)

    def _as_numbers(self, answers: Answers) -> Tensor:
        """Numbers or probabilities; or bools, if every probability is 0 or 1."""
        try:
            values = _as_tensor(answers)
        except (TypeError, ValueError):
            values = double(math.nan)
        if self.gives_numbers:
            if not values.isfinite().all():
                self._refuse_first(answers, lambda answer: not _is_finite(answer), "a finite number")
            return values
        if not ((values >= 0) & (values <= 1)).all():
            self._refuse_first(answers, lambda answer: not _is_probability(answer), CONCEPT_ANSWER)
        return values if _is_uncertain(values) else values > 0

    def _as_classes(self, answers: Answers, classes: Sequence[Hashable]) -> Tensor:
        """The probability of each class; or the number of the class, if every answer is certain."""

        def chances(answer: object) -> list[float]:
            shares = _as_shares(answer) if isinstance(answer, Mapping | Hashable) else {}
            return [cast(float, _read(shares.get(label, 0))) for label in classes]

        def is_wrong(answer: object) -> bool:
            own = chances(answer)
            return not (min(own) >= 0 and abs(sum(own) - 1) < SUM_TOLERANCE)

        values = _as_tensor([chances(answer) for own in answers for answer in own])
        values = values.reshape(self.count, len(answers[0]), len(classes))
        if not ((values >= 0).all() and ((values.sum(-1) - 1).abs() < SUM_TOLERANCE).all()):
            self._refuse_first(answers, is_wrong, f"one of {listing(classes)}, or a dict that shares 1 among them,")
        return values if _is_uncertain(values) else values.argmax(-1)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.as_outputs(x.transpose(0, 1)[codes[:, 0]])

    def covered(self) -> Listed:
        """Where every hypothesis is a set, the inputs that are in any of them."""
        sets = [narrow(member, Collection) for member in self.members.values()]
        require_listable(max(map(len, sets)))
        return Listed(ordered(set().union(*sets)))

    @once
    def _log_extensions(self) -> Tensor:
        if self.domain is None:
            return double([len(narrow(member, Sized)) for member in self.members.values()]).log()
        try:
            answers = self._ask(self.domain.like(self.no_rows))
            covers = self._as_numbers(answers)
            if covers.dtype != torch.bool:
                self._refuse_first(answers, lambda answer: answer not in (0, 1), "True or False")
        except RowError as error:
            example = self.domain.keys[error.position]
            raise EpicurusError(error.restate(f"the input {example!r} of the domain")) from error
        return covers.sum(1).double().log()

    def log_extension(self, codes: Tensor) -> Tensor:
        """The log of the number of inputs of the domain that each covers. With no domain, a set covers its own."""
        return self._log_extensions.to(codes.device)[codes[:, 0]]


def _no_rows(x: Data) -> Data:
    """An empty container of the kind that the user's functions are written for."""
    return [] if isinstance(x, Set) else take_rows(x if isinstance(x, Tensor) else plain(x), np.zeros(0, np.int64))


def _read(answer: object) -> object:
    """An answer as Python's own object."""
    if isinstance(answer, Tensor) and answer.requires_grad and answer.numel() == 1:
        return Tracked.of(answer)
    return as_python(answer)


def _as_tensor(table: Sequence[Sequence[object]]) -> Tensor:
    """A table of numbers, with the gradients of any that have them."""
    values = double(table)
    if Tracked not in set(map(type, itertools.chain.from_iterable(table))):
        return values
    cells = itertools.chain.from_iterable(table)
    tracked = {place: cell.tensor for place, cell in enumerate(cells) if isinstance(cell, Tracked)}
    places = torch.tensor(list(tracked))
    return values.flatten().index_copy(0, places, torch.stack(list(tracked.values()))).view(values.shape)


def _is_probability(answer: object) -> bool:
    return isinstance(answer, int | float) and 0 <= answer <= 1


def _is_uncertain(probabilities: Tensor) -> bool:
    return bool(((probabilities > 0) & (probabilities < 1)).any())


def _as_shares(answer: object) -> Mapping[Hashable, float]:
    """A label, or a dict of label: probability, as such a dict."""
    return answer if isinstance(answer, Mapping) else {answer: 1.0}


def _is_finite(answer: object) -> bool:
    return isinstance(answer, Real) and math.isfinite(answer)


def _names_classes(answer: object) -> bool:
    """Whether it is a label, or a dict of label: number. A float is never a label, and nor is a missing value."""
    if isinstance(answer, Mapping):
        return None not in answer and all(isinstance(share, Real | Tensor) for share in answer.values())
    return isinstance(answer, Hashable) and not isinstance(answer, float) and pd.isna(answer) is not True


def _ask_at_once(name: Hashable, function: Callable[[Data], object], x: Data, rows: int) -> list[object]:
    try:
        answers = function(x)
        as_numbers = np.broadcast_to(plain(answers), rows).tolist()
        if isinstance(answers, Tensor) and answers.requires_grad:
            return [Tracked.of(answer) for answer in answers.expand(rows)]
        return as_numbers
    except MISTAKES as error:
        raise EpicurusError(f"the hypothesis {name!r} must give one answer for each row, but: {error!r}") from error


def _ask_row_by_row(name: Hashable, member: object, rows: list[object]) -> list[object]:
    answers = []
    try:
        for row in rows:
            answers.append(_read(_answer(member, row)))
    except MISTAKES as error:
        complaint = f"makes the hypothesis {name!r} fail with {error!r}"
        if callable(member):
            complaint += ". A function gets one row at a time; if yours take all of x, pass vectorized=True"
        raise RowError(len(answers), complaint) from error
    return answers


def _answer(member: object, row: object) -> object:
    """What one hypothesis says of one row."""
    if callable(member):
        return member(row)
    if isinstance(member, Set | range):
        return key_of(row) in member
    if isinstance(member, Mapping) and key_of(row) is None and None not in member:
        return member  # Without inputs, a dict can only be label: probability.
    if isinstance(member, Mapping | pd.Series):
        return member[key_of(row)]
    if isinstance(member, np.ndarray | Tensor) and member.ndim == 0:
        return member
    if isinstance(member, ARRAYS):
        position = key_of(row)
        if position < 0:  # Python would count from the end.
            raise IndexError(position)
        return member[position]
    return member
