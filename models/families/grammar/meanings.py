"""What the rules with children do: the kind of each symbol's values, and a rule applied to many values at once."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .syntax import Syntax
from .values import FLIPS_BITS, Kind, Values, agree, flips_bits, is_surely_finite, run

EXAMPLES = 24
"""Values of each symbol on which the rules are tried."""
TRIED_ALONE = 3


class Meanings:
    """Kinds are found by trying each rule on values that its children do have, starting from the leaves' own.

    `leaves` has the number of each rule with no children, with its values on some rows.
    """

    def __init__(self, syntax: Syntax, leaves: dict[int, Values]) -> None:
        self.syntax = syntax
        self.leaves = leaves
        self.kinds: dict[int, Kind] = {}
        self.examples: dict[int, Tensor] = {}
        self.given: dict[int, Kind] = {}
        self.flipping: list[int] = []
        self._settle(set())
        if truths := self._truths_written_as_numbers():
            self._settle(truths)
            if any(self.kinds[symbol] != Kind.BOOLEAN for symbol in truths):
                self._settle(set())
        if self.flipping:
            raise syntax.rules[self.flipping[0]].error(FLIPS_BITS)

    def _settle(self, truths: set[int]) -> None:
        """Try every rule until no symbol's kind changes. The leaves of the symbols in `truths` count as Boolean."""
        self.kinds, self.examples, self.flipping = {}, {}, []
        for number, (kind, held) in self.leaves.items():
            symbol = self.syntax.productions[number].symbol
            self._note(number, Values(Kind.BOOLEAN if symbol in truths else kind, held))
        before = None
        while before != self.kinds:
            before = dict(self.kinds)
            for number, (_, children, _) in enumerate(self.syntax.productions):
                if children and all(child in self.kinds for child in children):
                    values = self._run(number, self._trial(children))
                    if flips_bits(self.syntax.rules[number], self._typed(number, self._trial(children)), values):
                        self.flipping.append(number)
                    self._note(number, values)

    def _note(self, number: int, values: Values) -> None:
        symbol = self.syntax.productions[number].symbol
        self.given[number] = values.kind
        self.kinds[symbol] = max(values.kind, self.kinds.get(symbol, Kind.BOOLEAN))
        known = self.examples.get(symbol, values.held[:0])
        if len(known) < EXAMPLES:
            distinct = torch.cat([known, values.held[~values.held.isnan()]]).unique()
            self.examples[symbol] = distinct[:: len(distinct) // EXAMPLES + 1]

    def _truths_written_as_numbers(self) -> set[int]:
        """The symbols that have a Boolean rule, and whose leaves give only 0 and 1, as a table's columns often do."""
        truths = set()
        for symbol, numbers in enumerate(self.syntax.derivations.by_symbol):
            leaves = [self.leaves[number].held for number in numbers if number in self.leaves]
            is_mixed = self.kinds[symbol] != Kind.BOOLEAN and Kind.BOOLEAN in map(self.given.get, numbers)
            if is_mixed and leaves and not any(not_truths(held).any() for held in leaves):
                truths.add(symbol)
        return truths

    def _trial(self, children: Sequence[int]) -> list[Tensor]:
        """Some values of each child, in an order of their own. There are none if a child has no defined value."""
        pools = [self.examples[child] for child in children]
        length = EXAMPLES if all(map(len, pools)) else 0
        random = np.random.default_rng(0)
        return [pool[random.integers(max(len(pool), 1), size=length)] for pool in pools]

    def _typed(self, number: int, children: Sequence[Tensor]) -> list[Tensor]:
        symbols = self.syntax.productions[number].children
        return [held.to(self.kinds[symbol].dtype) for held, symbol in zip(children, symbols)]

    def _run(self, number: int, children: Sequence[Tensor]) -> Values:
        arguments = self._typed(number, children)
        dtypes = ", ".join(str(each.dtype).removeprefix("torch.") for each in arguments)
        advice = f"Its function gets one tensor for each child ({dtypes}), with many rows in each"
        return run(self.syntax.rules[number], arguments, advice)

    def check_row_by_row(self) -> None:
        """Refuse a function whose value in one row depends on other rows, or on chance."""
        for number, (_, children, _) in enumerate(self.syntax.productions):
            trial = self._trial(children)
            if not children or not len(trial[0]):
                continue
            together = self._run(number, [held.clone() for held in trial]).held
            for chosen in [*([row] for row in range(TRIED_ALONE)), list(range(EXAMPLES - 1, 0, -2))]:
                if not agree(self._run(number, [held[chosen] for held in trial]).held, together[chosen]):
                    raise self.syntax.rules[number].error(
                        "gives a row one value alone and another among other rows: its function must work row by row, "
                        "as torch.add and torch.maximum do, with no sum, shift or draw across them"
                    )

    def apply(self, number: int, children: Sequence[Tensor]) -> Tensor:
        """A rule's value from its children's, which are flat tensors. It is undefined wherever one of them is.

        The function may change them in place.
        """
        undefined = None
        defined = list(children)
        for place, symbol in enumerate(self.syntax.productions[number].children):
            if is_surely_finite(children[place]):
                continue
            missing = children[place].isnan()
            if missing.all():
                return children[place]
            # The function is given a value that this child can have, in case it looks it up in a table.
            stand_in = self.examples[symbol][0] if len(self.examples[symbol]) else children[place][~missing][0]
            defined[place] = children[place].masked_fill(missing, stand_in.item())
            undefined = missing if undefined is None else undefined | missing
        kind, held = self._run(number, defined)
        symbol = self.syntax.productions[number].symbol
        if kind > self.kinds[symbol]:
            raise self.syntax.rules[number].error(
                f"gives {self.given[number].dtype} for some values and {kind.dtype} for others: make it give one type"
            )
        return held if undefined is None else held.masked_fill(undefined, math.nan)


def not_truths(held: Tensor) -> Tensor:
    """Where values are defined, and are neither 0 nor 1."""
    return (held != 0) & (held != 1) & ~held.isnan()
