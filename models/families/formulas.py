"""Boolean formulas: trees of AND and OR over inputs and their negations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import Attribute, Attributes, read_attribute
from epicurus.models.data.frames import as_frame
from epicurus.models.data.questions import Tests
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import LabelNoise
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import DescriptionLength
from epicurus.models.runtime import once
from epicurus.models.settings import changed_settings, check_whole
from epicurus.models.space import Space

AND, OR, LITERAL = 1, 2, 3
"""The symbols of a code. Input j is LITERAL + 2j, and its negation one more; 0 pads the end."""


@dataclass(frozen=True)
class Formulas(Space):
    """Every formula of at most `max_size` literals. By default: 16 for up to four inputs, or what a few seconds allow.

    A column of two values is one input. Any other gives one for each of its values, or each of three thresholds.
    """

    max_size: int | None = None
    supplies = frozenset({"label", "size", "bits"})

    def __post_init__(self) -> None:
        check_whole("max_size", self.max_size, 1, 24)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return DescriptionLength(), LabelNoise()

    def hypotheses(self, x: Any) -> FormulaSet:
        def read(column: pd.Series) -> Attribute:
            return (
                Attribute(column.name, (0, 1))
                if column.astype(object).isin([0, 1]).all()
                else read_attribute(column, 4)
            )

        tests = Tests(Attributes(read(column) for _, column in as_frame(x).items()))
        if not len(tests):
            raise EpicurusError("a formula needs at least one column that varies")
        return FormulaSet(tests, self.max_size)

    def __repr__(self) -> str:
        return changed_settings(self)


class FormulaSet(Hypotheses):
    """A code is the formula in prefix order. The size is the number of literals.

    The prefix code spends a bit on whether each node is a literal, a bit on each AND or OR, and log2(2 · inputs) bits
    on each literal.
    """

    def __init__(self, tests: Tests, max_size: int | None) -> None:
        self.tests, self.inputs, self._max_size = tests, len(tests), max_size
        self.literals = [self._literal(j, passed) for j in range(self.inputs) for passed in (True, False)]

    def _literal(self, j: int, passed: bool) -> str:
        attribute = self.tests.attributes[self.tests.ranges[j, 0]]
        plain = attribute.values == (0, 1) and not attribute.has_missing
        return f"{'' if passed else 'not '}{attribute.name}" if plain else self.tests.text(j, passed)

    @property
    def max_size(self) -> int:
        if self._max_size is None:
            raise EpicurusError("only infer can choose a size: give Formulas a max_size")
        return self._max_size

    @property
    def width(self) -> int:  # type: ignore[override]
        return 2 * self.max_size - 1

    @property
    def effort(self) -> int:  # type: ignore[override]
        return self.max_size

    def count_of(self, size: int) -> int:
        return math.comb(2 * size - 2, size - 1) // size * 2 ** (size - 1) * (2 * self.inputs) ** size

    @property
    def count(self) -> int:
        return sum(map(self.count_of, range(1, self.max_size + 1)))

    @once
    def _listed(self) -> Tensor:
        if self.count * self.width > 1 << 27:
            raise OverBudget(f"{amount(self.count)} formulas are too many to list: use a smaller max_size")
        by_size = [np.zeros((0, 0), np.int16), np.arange(LITERAL, LITERAL + 2 * self.inputs, dtype=np.int16)[:, None]]
        for size in range(2, self.max_size + 1):
            parts = []
            for left, right in zip(by_size[1:size], by_size[size - 1 : 0 : -1]):
                pairs = np.hstack([left.repeat(len(right), 0), np.tile(right, (len(left), 1))])
                parts += [np.pad(pairs, ((0, 0), (1, 0)), constant_values=symbol) for symbol in (AND, OR)]
            by_size.append(np.vstack(parts))
        return torch.from_numpy(
            np.vstack([np.pad(each, ((0, 0), (0, self.width - each.shape[1]))) for each in by_size[1:]])
        )

    def decode(self, index: Tensor) -> Tensor:
        return self._listed[index.cpu()].to(index.device, torch.int64)

    def encode(self, x: Any) -> Tensor:
        return torch.from_numpy(self.tests.passes(self.tests.attributes.encode(x))).T

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        """A stack machine, from the last symbol to the first."""
        literals = torch.stack([x.T, ~x.T], 1).flatten(0, 1)
        stack = x.new_zeros(len(codes), self.max_size + 2, len(x))
        for symbol in codes.T.flip(0)[:, :, None, None]:
            pushed = torch.cat([literals[(symbol[:, 0] - LITERAL).clamp(min=0)], stack[:, :-1]], 1)
            joined = torch.where(symbol == AND, stack[:, :1] & stack[:, 1:2], stack[:, :1] | stack[:, 1:2])
            stack = torch.where(symbol >= LITERAL, pushed, torch.cat([joined, stack[:, 2:], stack[:, -1:]], 1))
        return stack[:, 0]

    def size(self, codes: Tensor) -> Tensor:
        return (codes >= LITERAL).sum(1).double()

    def bits_of(self, size: Tensor) -> Tensor:
        return size * (3 + math.log2(2 * self.inputs)) - 2

    def bits(self, codes: Tensor) -> Tensor:
        return self.bits_of(self.size(codes))

    def definition(self, code: tuple[int, ...]) -> Any:
        """A literal's text, or ("and" or "or", formula, formula)."""

        def read(symbols: Iterator[int]) -> Any:
            symbol = next(symbols)
            return (
                self.literals[symbol - LITERAL]
                if symbol >= LITERAL
                else ("and" if symbol == AND else "or", read(symbols), read(symbols))
            )

        return read(iter(code))

    def find(self, definition: Any) -> tuple[int, ...]:
        def symbols(formula: Any) -> list[int]:
            if isinstance(formula, str) and formula in self.literals:
                return [LITERAL + self.literals.index(formula)]
            if not isinstance(formula, tuple | list) or len(formula) != 3 or formula[0] not in ("and", "or"):
                raise EpicurusError(
                    f"{formula!r} is neither a literal, such as {self.literals[1]!r}, nor ('and' or 'or', a, b)"
                )
            return [AND if formula[0] == "and" else OR, *symbols(formula[1]), *symbols(formula[2])]

        code = symbols(definition)
        if len(code) > self.width:
            raise EpicurusError(f"the formula has more literals than max_size={self.max_size}")
        return (*code, *[0] * (self.width - len(code)))

    def describe(self, code: tuple[int, ...]) -> str:
        def text(formula: Any, outer: str | None = None) -> str:
            if isinstance(formula, str):
                return formula
            joined = f"{text(formula[1], formula[0])} {formula[0]} {text(formula[2], '')}"
            return joined if outer in (None, formula[0]) else f"({joined})"

        return text(self.definition(code))

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        column = torch.cat([torch.full((LITERAL,), -1), self.tests.ranges[:, 0].repeat_interleave(2)]).to(codes.device)[
            codes
        ]
        return (
            weights
            @ (column[..., None] == torch.arange(len(self.tests.attributes), device=codes.device)).any(1).double()
        )

    def tabulate(self, tally: Tensor) -> pd.Series:
        return pd.Series(tally.numpy(), pd.Index(self.tests.attributes.names, name="column"), name="P(used)")
