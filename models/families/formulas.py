"""Boolean formulas: trees of AND and OR over inputs and their negations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.counts import RowCounts
from epicurus.models.data.attributes import Attribute, Attributes, distinct_rows, read_attribute
from epicurus.models.data.frames import Data, as_frame, listing, with_columns
from epicurus.models.data.questions import Tests
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Code, Hypotheses
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import LabelNoise
from epicurus.models.likelihoods.spread import Completions
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import DescriptionLength
from epicurus.models.runtime import once
from epicurus.models.settings import check_whole
from epicurus.models.space import Space

PADDING = 0
AND = 1
OR = 2
LITERAL = 3
"""The symbols of a code. Input j is LITERAL + 2j, and its negation one more."""
OPERATORS = {AND: "and", OR: "or"}

LARGEST_SIZE = 24
BINS = 4
"""A numeric column is cut into this many intervals, which gives three inputs."""
MOST_SYMBOLS = 1 << 27
"""In the list of all the formulas, which only enumeration needs."""
MOST_FILLINGS = 1 << 16
"""Ways to fill in the unknown values of one row."""
QUICKLY_LISTED = 200_000
"""Formulas that can be visited in a few seconds, even if a user's Python function is called on each."""

Formula: TypeAlias = "str | tuple[str, Formula, Formula]"
"""A literal's text, or ("and" or "or", formula, formula)."""


@dataclass(frozen=True, repr=False)
class Formulas(Space):
    """Every formula of AND, OR and negated inputs, up to a number of literals.

    A column of two values is one input. Any other gives one for each of its values, or for each of three thresholds.
    A hypothesis's `definition` is a literal's text, or a tuple ("and" or "or", formula, formula). The default prior is
    `DescriptionLength()`, and the default likelihood `LabelNoise()`.

    Parameters
    ----------
    max_size : int, optional
        The most literals. By default, 16 for up to four inputs, and otherwise what a few seconds allow. Where every
        formula must be visited, as under a prior of your own, that is about 4. The posterior's `model` has the choice.

    Examples
    --------
    >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 0, 1] * 3})
    >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] > x["b"]).map().definition
    ('and', 'a', 'not b')
    """

    max_size: int | None = None
    supplies = frozenset({"label", "size", "bits", "negations"})
    _takes_counts = True

    def __post_init__(self) -> None:
        check_whole("max_size", self.max_size, 1, LARGEST_SIZE)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return DescriptionLength(), LabelNoise()

    def hypotheses(self, x: Data) -> FormulaSet:
        attributes = Attributes(_read_column(column, self._counts) for _, column in as_frame(x).items())
        tests = Tests(attributes, attributes.encode(x), self._counts)
        if not len(tests):
            raise EpicurusError("a formula needs at least one column that varies")
        return (
            OpenSize(tests, _listable_size(len(tests))) if self.max_size is None else FormulaSet(tests, self.max_size)
        )


def _read_column(column: pd.Series, counts: RowCounts) -> Attribute:
    """A column of zeros and ones is an input as it stands, even if the training rows show only one of the two."""
    is_binary = column.astype(object).isin([0, 1]).all()
    return Attribute(column.name, (0, 1)) if is_binary else read_attribute(column, BINS, counts=counts)


def count_formulas(inputs: int, size: int) -> int:
    """The formulas of just so many literals: shapes of tree (a Catalan number) × operators × literals."""
    shapes = math.comb(2 * size - 2, size - 1) // size
    return shapes * 2 ** (size - 1) * (2 * inputs) ** size


def _count_up_to(inputs: int, max_size: int) -> int:
    return sum(count_formulas(inputs, size) for size in range(1, max_size + 1))


def _listable_size(inputs: int) -> int:
    size = 1
    while _count_up_to(inputs, size + 1) <= QUICKLY_LISTED:
        size += 1
    return size


class FormulaSet(Hypotheses):
    """A code is the formula in prefix order, padded at the end. The size is the number of literals.

    The prefix code spends a bit on whether each node is a literal, a bit on each AND or OR, and log2(2 · inputs) bits
    on each literal. Each input is one of `tests`.
    """

    def __init__(self, tests: Tests, max_size: int) -> None:
        self.tests = tests
        self.attributes = tests.attributes
        self.inputs = len(tests)
        self.max_size = max_size
        self.width = 2 * max_size - 1
        self.effort = max_size
        self.literals = [self._literal(j, passed) for j in range(self.inputs) for passed in (True, False)]

    @property
    def column_of_input(self) -> Tensor:
        """The number of the column that each input tests."""
        return self.tests.columns

    def _literal(self, j: int, passed: bool) -> str:
        attribute = self.attributes[int(self.column_of_input[j])]
        if attribute.values != (0, 1) or attribute.has_missing:
            return self.tests.text(j, passed)
        return str(attribute.name) if passed else f"not {attribute.name}"

    @property
    def count(self) -> int:
        return _count_up_to(self.inputs, self.max_size)

    def padded(self, symbols: Sequence[int]) -> Code:
        """The code of a formula, from its symbols in prefix order."""
        return (*symbols, *[PADDING] * (self.width - len(symbols)))

    @once
    def _listed(self) -> np.ndarray:
        """Every formula's code, shortest first."""
        if self.count * self.width > MOST_SYMBOLS:
            raise OverBudget(f"{amount(self.count)} formulas are too many to list: use a smaller max_size")
        by_size = {1: np.arange(LITERAL, LITERAL + len(self.literals), dtype=np.uint16)[:, None]}
        for size in range(2, self.max_size + 1):
            joined = []
            for left_size in range(1, size):
                left = by_size[left_size]
                right = by_size[size - left_size]
                pairs = np.hstack([left.repeat(len(right), 0), np.tile(right, (len(left), 1))])
                joined += [np.insert(pairs, 0, operator, axis=1) for operator in OPERATORS]
            by_size[size] = np.vstack(joined)
        padded = [np.pad(codes, ((0, 0), (0, self.width - codes.shape[1]))) for codes in by_size.values()]
        return np.vstack(padded)

    def decode(self, index: Tensor) -> Tensor:
        codes = self._listed[index.cpu().numpy()]
        return torch.from_numpy(codes.astype(np.int64)).to(index.device)

    def _inputs_of(self, x: Data) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, rows × inputs, and whether each value is unknown, rows × columns.

        A new category is not unknown here: it plainly differs from the others, which is all that a literal says of it.
        """
        codes = self.attributes.encode(x)
        unknown = codes.numpy() == [attribute.levels for attribute in self.attributes]
        unknown &= np.diff(self.tests.column_starts) > 0
        unknown &= self.tests.shares[0].any()  # With no training row there is nothing to average over.
        for j in np.flatnonzero(unknown.any(0)):
            if not self.attributes[j].ordered and self.attributes[j].values != (0, 1):
                unknown[:, j] &= with_columns(x, self.attributes.names).iloc[:, j].isna().to_numpy()
        return self.tests.passes(codes).T, unknown

    def encode(self, x: Data) -> Tensor:
        inputs, unknown = self._inputs_of(x)
        if unknown.any():
            names = listing(self.attributes[j].name for j in np.flatnonzero(unknown.any(0)))
            raise EpicurusError(
                f"a new row has a missing or new value in {names}, where no training row has one, and only the predict "
                "of a posterior over Formulas alone can average over it: fill it in, or leave the row out"
            )
        return torch.from_numpy(inputs)

    def completions(self, x: Data) -> Completions | None:
        """Each row with its unknown values as in each training row, in the proportions that those have."""
        inputs, unknown = self._inputs_of(x)
        if not unknown.any():
            return None
        patterns, pattern_of_row = distinct_rows(unknown)
        pieces = []
        for number, pattern in enumerate(patterns):
            rows = np.flatnonzero(pattern_of_row == number)
            lacking = pattern[self.column_of_input.numpy()]
            donors, shares = self._donors(pattern)
            fillings, filling_of_row = distinct_rows(self.tests.passes(donors).T & lacking)
            filled = (inputs[rows, None] & ~lacking | fillings).reshape(-1, self.inputs)
            chances = np.bincount(filling_of_row, shares)
            pieces.append((filled, rows.repeat(len(fillings)), np.tile(chances, len(rows))))
        return Completions(*(torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*pieces)))

    def _donors(self, is_unknown: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Encoded rows to take some columns' values from, with their probabilities.

        They are the training rows. Saved draws have none, and take each column's value independently of the others.
        """
        counts = self.tests.counts
        if rows := len(self.tests.x):
            return self.tests.x, np.full(rows, 1 / rows) if counts is None else counts / counts.sum()
        columns = np.flatnonzero(is_unknown)
        choices = [np.flatnonzero(self.tests.shares[j]) for j in columns]
        if math.prod(map(len, choices)) > MOST_FILLINGS:
            raise OverBudget("a new row lacks too many values to average over them all: fill some of them in")
        donors = np.zeros((math.prod(map(len, choices)), len(is_unknown)), np.int32)
        donors[:, columns] = list(itertools.product(*choices))
        chances = np.ones(len(donors))
        for j in columns:
            chances *= self.tests.shares[j][donors[:, j]]
        return torch.from_numpy(donors), chances

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        if len(x) <= 2**self.inputs:
            return self._run(codes, x)
        # Some rows must be alike, and each is run once.
        distinct, position = (torch.from_numpy(each).to(x.device) for each in distinct_rows(x.numpy(force=True)))
        return self._run(codes, distinct)[:, position]

    def _run(self, codes: Tensor, x: Tensor) -> Tensor:
        """A stack machine, from the last symbol to the first. Padding only joins the empty stack's own entries."""
        literals = torch.stack([x.T, ~x.T], 1).flatten(0, 1)
        stack = x.new_zeros(len(codes), self.max_size + 2, len(x))  # Hypotheses × depth × rows, with its top first.
        for symbols in codes.T.flip(0):
            literal = literals[(symbols - LITERAL).clamp(min=0)]
            pushed = torch.cat([literal[:, None], stack[:, :-1]], 1)
            left = stack[:, :1]
            right = stack[:, 1:2]
            result = torch.where(symbols[:, None, None] == AND, left & right, left | right)
            joined = torch.cat([result, stack[:, 2:], stack[:, -1:]], 1)
            stack = torch.where(symbols[:, None, None] >= LITERAL, pushed, joined)
        return stack[:, 0]

    def size(self, codes: Tensor) -> Tensor:
        return (codes >= LITERAL).sum(1).double()

    def bits_of(self, size: Tensor) -> Tensor:
        """The code length at s literals: 2s - 1 bits for the nodes, s - 1 for the operators, and the literals' own."""
        return size * (3 + math.log2(len(self.literals))) - 2

    def bits(self, codes: Tensor) -> Tensor:
        """Each formula's length in the prefix code."""
        return self.bits_of(self.size(codes))

    def definition(self, code: Code) -> Formula:
        return self._read(iter(code))

    def _read(self, symbols: Iterator[int]) -> Formula:
        symbol = next(symbols)
        if symbol >= LITERAL:
            return self.literals[symbol - LITERAL]
        return OPERATORS[symbol], self._read(symbols), self._read(symbols)

    def find(self, definition: object) -> Code:
        symbols = self._symbols(definition)
        if len(symbols) > self.width:
            raise EpicurusError(f"the formula has more literals than max_size={self.max_size}")
        return self.padded(symbols)

    def _symbols(self, formula: object) -> list[int]:
        match formula:
            case str() if formula in self.literals:
                return [LITERAL + self.literals.index(formula)]
            case ("and", left, right):
                return [AND, *self._symbols(left), *self._symbols(right)]
            case ("or", left, right):
                return [OR, *self._symbols(left), *self._symbols(right)]
        raise EpicurusError(
            f"{formula!r} is neither a literal, such as {self.literals[1]!r}, nor ('and' or 'or', a, b)"
        )

    def describe(self, code: Code) -> str:
        return _text(self.definition(code))

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        no_column = torch.full((LITERAL,), -1)
        column_of_symbol = torch.cat([no_column, self.column_of_input.repeat_interleave(2)]).to(codes.device)
        columns = torch.arange(len(self.attributes), device=codes.device)
        is_used = (column_of_symbol[codes][..., None] == columns).any(1)
        return weights @ is_used.double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        return pd.Series(tally.numpy(), pd.Index(self.attributes.names, name="column"), name="P(used)")


def _text(formula: Formula) -> str:
    """Operators group from the left, so only a left side with the same operator goes without brackets."""
    if isinstance(formula, str):
        return formula
    operator, left, right = formula
    left_text = _text(left) if isinstance(left, str) or left[0] == operator else f"({_text(left)})"
    right_text = right if isinstance(right, str) else f"({_text(right)})"
    return f"{left_text} {operator} {right_text}"


class OpenSize(FormulaSet):
    """What `Formulas()` gives until inference has chosen a size: the formulas that would be quick to list."""

    def decode(self, index: Tensor) -> Tensor:
        """Whatever uses H without choosing a size starts by listing it, and must not get another H than `infer`'s.

        The first formula, on which a likelihood may be tried, is the same at every size.
        """
        if index.any():
            raise EpicurusError("a size cannot be chosen automatically here: give Formulas a max_size")
        return super().decode(index)
