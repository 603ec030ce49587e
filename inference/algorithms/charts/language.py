"""What a family tells a chart of its programs, and the same on some points, where values are rows of words."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set

import numpy as np
import torch
from torch import Tensor

from epicurus.models.derivations import Derivations
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.undefined import Reading
from epicurus.models.priors.base import Prior
from epicurus.models.runtime import once

from .words import TruthTable, as_words, distinct, find_rows, packed, unpacked, words_for

Apply = Callable[[int, Sequence[Tensor]], Tensor]
"""From a production and its children's values, in flat float64 tensors, to its own. NaN is undefined."""

# What an edge costs, in operations of about a nanosecond: in all, and for each word or number that it reads or writes.
OPERATIONS_AN_EDGE = 40
OPERATIONS_A_WORD = 2.5
OPERATIONS_A_NUMBER = 1.5


class Language(ABC):
    """The programs of one H."""

    noun: str
    """What the family calls them."""
    derivations: Derivations
    max_size: int
    booleans: Set[int]
    """The symbols whose values are bools."""
    tables: Mapping[int, TruthTable]
    """By production, for those that make a bool from bools."""
    reading: Reading
    """How the likelihood takes the start symbol's values."""
    symmetric: Set[int]
    """The productions of two children whose order does not change their value."""

    @abstractmethod
    def leaves(self, x: Tensor) -> dict[int, Tensor]:
        """By production, the float64 values on some encoded rows of those with no children."""

    @abstractmethod
    def log_weights(self, prior: Prior) -> Tensor:
        """For each production, what it adds to the log prior weight of a program."""

    @abstractmethod
    def code(self, productions: Sequence[int]) -> Code:
        """The code of a program, from its productions in prefix order."""

    def applying(self, x: Tensor) -> Apply | None:
        """What the other productions do on these rows, if any of them has no table."""
        return None

    def domain(self, x: Tensor) -> Tensor:
        """The encoded rows, besides the training rows x, on which a likelihood depends."""
        return x[:0]


class Points:
    """Some distinct encoded rows, and what the productions do on them.

    A number is a word. Bools are bits; where one can be undefined, they are followed by as many bits that say so.
    """

    def __init__(self, language: Language, x: Tensor) -> None:
        self.language = language
        self.rows = x[distinct(as_words(x))[0]]
        self._leaves = language.leaves(self.rows)
        self._apply = language.applying(self.rows)
        self._always = packed(np.ones((1, len(self)), bool))
        self.bit_words = words_for(len(self))
        self.has_undefined_bools = any(
            self._leaves[number].isnan().any() if number in self._leaves else number not in language.tables
            for number, production in enumerate(language.derivations.productions)
            if production.symbol in language.booleans
        )

    def __len__(self) -> int:
        return len(self.rows)

    @once
    def of_domain(self) -> np.ndarray:
        """The number of the point that each input of the domain is."""
        return self.find(self.language.domain(self.rows))

    def find(self, x: Tensor) -> np.ndarray:
        """The number of the point that each encoded row is, or -1."""
        return find_rows(self.rows, x)

    def width(self, symbol: int) -> int:
        """The words in a value of this symbol."""
        if symbol in self.language.booleans:
            return self.bit_words * (1 + self.has_undefined_bools)
        return max(len(self), 1)

    def operations(self, number: int) -> float:
        """About what one edge of this production costs."""
        symbol, children, _ = self.language.derivations.productions[number]
        if number in self.language.tables:
            return OPERATIONS_AN_EDGE + OPERATIONS_A_WORD * self.width(symbol) * (len(children) + 1)
        return OPERATIONS_AN_EDGE + OPERATIONS_A_NUMBER * len(self) * (len(children) + 1)

    def values(self, symbol: int, words: np.ndarray) -> Tensor:
        """Rows of words as float64, rows × points."""
        if symbol not in self.language.booleans:
            return torch.from_numpy(words.view(np.float64)[:, : len(self)])
        values = torch.from_numpy(unpacked(words, len(self))).double()
        undefined = self.undefined(words)
        if undefined is None:
            return values
        return values.masked_fill_(torch.from_numpy(unpacked(undefined, len(self))), math.nan)

    def undefined(self, words: np.ndarray) -> np.ndarray | None:
        """From rows of bools, the bits that say where they are undefined; or None if they are defined everywhere."""
        bits = words[:, self.bit_words :]
        return bits if bits.any() else None

    def words(self, symbol: int, values: Tensor) -> np.ndarray:
        """The inverse of `values`."""
        if symbol not in self.language.booleans:
            return as_words(values) if len(self) else np.zeros((len(values), 1), np.uint64)
        numbers = values.numpy()
        says = packed(numbers == 1)
        return np.hstack([says, packed(np.isnan(numbers))]) if self.has_undefined_bools else says

    def apply(self, number: int, children: Sequence[np.ndarray]) -> np.ndarray:
        """A production's words from those of its children, row by row. With no children, there is one row."""
        symbol, symbols, _ = self.language.derivations.productions[number]
        if not children:
            return self.words(symbol, self._leaves[number][None])
        if number in self.language.tables:
            return self._by_table(self.language.tables[number], children)
        if self._apply is None or not len(self):
            return np.zeros((len(children[0]), self.width(symbol)), np.uint64)
        flat = self._apply(number, [self.values(*pair).reshape(-1) for pair in zip(symbols, children)])
        return self.words(symbol, flat.view(-1, len(self)))

    def _by_table(self, table: TruthTable, children: Sequence[np.ndarray]) -> np.ndarray:
        if not self.has_undefined_bools:
            return table(children, self._always)
        undefined = np.bitwise_or.reduce([child[:, self.bit_words :] for child in children])
        says = table([child[:, : self.bit_words] for child in children], self._always)
        return np.hstack([says & ~undefined, undefined])
