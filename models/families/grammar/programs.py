"""The numbered H of a grammar: all its programs up to a size."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Code, Hypotheses, digits
from epicurus.models.likelihoods.domain import Listed
from epicurus.models.likelihoods.undefined import AsClasses, AsNumbers, AsTruths, Reading
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from .leaves import Leaves
from .meanings import Meanings, not_truths
from .syntax import Definition, Syntax
from .values import Kind, Values

PADDING = 0
"""In a code, rule number r is written r + 1, and this fills the end."""
MOST_NUMBERED = 2**62
QUICKLY_LISTED = 200_000
"""Programs that can be visited in a few seconds, even if a user's Python function is called on each."""
USUAL_LARGEST = 40
"""No size that is chosen for the user goes further past the smallest program's."""
VALUES_AT_ONCE = 1 << 21


class ProgramSet(Hypotheses):
    """A code is a program's rules in prefix order, and the size is their number.

    A row is encoded as its leaves' values. The prefix code names each rule among those of its symbol, so it spends
    log2 of their number on it.
    """

    def __init__(self, syntax: Syntax, x: Data, max_size: int | None, domain: Listed | None) -> None:
        self.syntax = syntax
        numbers = [number for number, rule in enumerate(syntax.rules) if not rule.children]
        self.column_of_leaf = {number: column for column, number in enumerate(numbers)}
        self.leaves = Leaves([syntax.rules[number] for number in numbers], x, None if domain is None else domain.inputs)
        self.domain = domain
        training = self.leaves.training
        self.domain_rows = training[:0] if domain is None else self.leaves.encode(domain.like(x))
        self.meanings = self._meanings_from(torch.cat([training, self.domain_rows]))
        self.meanings.check_row_by_row()
        self.reading: Reading = AsTruths() if self.is_boolean else AsNumbers()
        self.is_open = max_size is None
        self.max_size = self._listable_size() if max_size is None else max_size
        self.width = self.effort = self.max_size

    def _kinds_of_leaves(self, x: Tensor) -> list[Kind]:
        """A leaf that gave whole numbers in training gives floats for rows that lie between them."""
        has_fraction = (x.frac().nan_to_num() != 0).any(0).tolist()
        return [Kind.FLOAT if is_float else kind for kind, is_float in zip(self.leaves.kinds, has_fraction)]

    def _meanings_from(self, x: Tensor) -> Meanings:
        kinds = self._kinds_of_leaves(x)
        columns = self.column_of_leaf.items()
        return Meanings(self.syntax, {number: Values(kinds[column], x[:, column].cpu()) for number, column in columns})

    def meanings_on(self, x: Tensor) -> Meanings:
        """What the rules do on some encoded rows. They may have fractions where the training rows had none."""
        known = [values.kind for values in self.meanings.leaves.values()]
        if all(kind <= allowed for kind, allowed in zip(self._kinds_of_leaves(x), known)):
            return self.meanings
        return self._meanings_from(torch.cat([self.leaves.training, self.domain_rows, x.cpu()]))

    @property
    def is_boolean(self) -> bool:
        """Whether the programs say yes or no."""
        return self.meanings.kinds[0] == Kind.BOOLEAN

    @property
    def gives_fractions(self) -> bool:
        """Whether the small programs have values between whole numbers."""
        return bool(self.meanings.examples[0].frac().any())

    def sizes_to_choose_from(self) -> list[int]:
        """The sizes that some program has, from the smallest up to the largest that is ever chosen for the user."""
        derivations = self.syntax.derivations
        return list(derivations.counts(int(derivations.smallest[0]) + USUAL_LARGEST)[0])

    def _listable_size(self) -> int:
        sizes = self.sizes_to_choose_from()
        counts = self.syntax.derivations.counts(sizes[-1])[0]
        total = 0
        listable = sizes[0]
        for size in sizes:
            total += counts[size]
            if total <= QUICKLY_LISTED:
                listable = size
        return listable

    def _twin(self, **changes: object) -> Self:
        twin = copy.copy(self)
        vars(twin).update(changes)
        for name in ("_counts", "count"):
            vars(twin).pop(name, None)
        return twin

    def up_to(self, max_size: int) -> Self:
        """The same grammar on the same rows, with this size."""
        return self._twin(max_size=max_size, width=max_size, effort=max_size, is_open=False)

    def read_as(self, reading: Reading) -> Self:
        """The same programs, with their values taken as a likelihood needs them."""
        return self._twin(reading=reading, classes=reading.classes if isinstance(reading, AsClasses) else None)

    @once
    def _counts(self) -> list[dict[int, int]]:
        return self.syntax.derivations.counts(self.max_size)

    @once
    def count(self) -> int:
        return sum(self._counts[0].values())

    def padded(self, numbers: Sequence[int]) -> Code:
        """The code of a program, from the numbers of its rules in prefix order."""
        return (*(number + 1 for number in numbers), *[PADDING] * (self.width - len(numbers)))

    def decode(self, index: Tensor) -> Tensor:
        """Programs are numbered by size, then by their top rule and its children's sizes, then by their children."""
        # Whatever uses H without choosing a size starts here, and must not get another H than infer's. The first
        # program, on which a likelihood may be tried, is the same at every size.
        if self.is_open and index.any():
            raise EpicurusError("a size cannot be chosen automatically here: give Grammar a max_size")
        if self.count > MOST_NUMBERED:
            raise OverBudget(f"{amount(self.count)} programs are too many to list: use a smaller max_size")
        codes = index.new_full((len(index) * self.width,), PADDING)
        sizes = [list(counts) for counts in self._counts]
        # By size and symbol, the subtrees still to be written: where each starts in `codes`, and its number.
        waiting: dict[tuple[int, int], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        starts = torch.arange(len(index), device=index.device) * self.width
        for choice, here, within in _divided(index, list(self._counts[0].values())):
            waiting[sizes[0][choice], 0].append((starts[here], within))
        while waiting:
            size, symbol = max(waiting)
            starts, numbers = map(torch.cat, zip(*waiting.pop((size, symbol))))
            ways = list(self.syntax.derivations.ways(symbol, size, sizes))
            children = [list(zip(division, self.syntax.productions[rule].children)) for rule, division in ways]
            radices = [[self._counts[child][own] for own, child in each] for each in children]
            for choice, here, within in _divided(numbers, list(map(math.prod, radices))):
                at = starts[here]
                codes[at] = ways[choice][0] + 1
                at = at + 1
                for (own, child), number in zip(children[choice], digits(within, radices[choice]).T):
                    waiting[own, child].append((at, number))
                    at = at + own
        return codes.view(len(index), self.width)

    def encode_training(self, x: Data) -> Tensor:
        return self.leaves.training

    def encode(self, x: Data) -> Tensor:
        encoded = self.leaves.encode(x)
        for number, column in self.column_of_leaf.items():
            is_boolean = self.meanings.kinds[self.syntax.productions[number].symbol] == Kind.BOOLEAN
            if is_boolean and (wrong := not_truths(encoded[:, column])).any():
                row = int(wrong.nonzero()[0])
                text = self.syntax.rules[number].text
                raise RowError(row, f"makes the Boolean rule {text!r} give {encoded[row, column]:g}: it must be 0 or 1")
        return encoded

    def values(self, codes: Tensor, x: Tensor) -> Tensor:
        """Each program's value on each row, or NaN. It is a stack machine, from the last rule to the first."""
        meanings = self.meanings_on(x)
        stack = x.new_zeros(len(codes), self.max_size, len(x))
        depth = codes.new_zeros(len(codes))
        for written in codes.T.flip(0) if len(x) else ():
            for number in (written[written != PADDING].unique() - 1).tolist():
                here = (written == number + 1).nonzero()[:, 0]
                arity = len(self.syntax.rules[number].children)
                children = [stack[here, depth[here] - 1 - place].flatten() for place in range(arity)]
                depth[here] += 1 - arity
                if arity:
                    stack[here, depth[here] - 1] = meanings.apply(number, children).view(len(here), len(x)).to(x.device)
                else:
                    stack[here, depth[here] - 1] = x[:, self.column_of_leaf[number]]
        return stack[:, 0]

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.reading.outputs(self.values(codes, x))

    def defined(self, codes: Tensor, x: Tensor) -> Tensor:
        """Where each program has a value that the likelihood can take."""
        return self.reading.defined(self.values(codes, x))

    def log_extension(self, codes: Tensor) -> Tensor:
        """The log of the number of inputs of the domain that each program says yes to."""
        domain = self.domain_rows.to(codes.device)
        at_once = max(VALUES_AT_ONCE // (len(domain) * self.effort), 1)
        return double(torch.cat([(self.values(some, domain) == 1).sum(1) for some in codes.split(at_once)])).log()

    def size(self, codes: Tensor) -> Tensor:
        return (codes != PADDING).sum(1).double()

    def total(self, by_rule: Tensor, codes: Tensor) -> Tensor:
        """For each program, the sum of a number that each of its rules has."""
        return torch.cat([double([0.0]), by_rule]).to(codes.device)[codes].sum(1)

    def bits(self, codes: Tensor) -> Tensor:
        """Each program's length in the prefix code."""
        return self.total(self.syntax.bits(), codes)

    def describe(self, code: Code) -> str:
        return self.syntax.text(written - 1 for written in code)

    def definition(self, code: Code) -> Definition:
        return self.syntax.definition(written - 1 for written in code)

    def find(self, definition: object) -> Code:
        numbers = self.syntax.find(definition)
        if len(numbers) > self.max_size:
            raise EpicurusError(f"the program uses {len(numbers)} rules, which is more than max_size={self.max_size}")
        return self.padded(numbers)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        uses = weights.new_zeros(len(self.syntax.rules) + 1)
        return uses.index_add(0, codes.flatten(), weights.repeat_interleave(self.width))[1:]

    def tabulate(self, tally: Tensor) -> pd.Series:
        """A rule goes by its text, and by its symbol and its children too where other rules have that text."""
        syntax = self.syntax
        texts = [rule.text for rule in syntax.rules]
        names = [
            rule.text
            if texts.count(rule.text) == 1
            else f"{syntax.symbols[symbol]} → {_with_symbols(rule.template, rule.children)}"
            for rule, (symbol, _, _) in zip(syntax.rules, syntax.productions)
        ]
        return pd.Series(tally.numpy(), pd.Index(names, name="rule"), name="expected uses")


def _with_symbols(template: Sequence[str | int], children: Sequence[str]) -> str:
    return "".join(children[piece] if isinstance(piece, int) else piece for piece in template)


def _divided(numbers: Tensor, lengths: Sequence[int]) -> Iterator[tuple[int, Tensor, Tensor]]:
    """For each of some consecutive ranges that has any of the numbers: which it has, and their places within it."""
    ends = torch.tensor(lengths, device=numbers.device).cumsum(0)
    choices = torch.searchsorted(ends, numbers.contiguous(), right=True)
    for choice in choices.unique().tolist():
        here = (choices == choice).nonzero()[:, 0]
        yield choice, here, numbers[here] - (ends[choice] - lengths[choice])
