"""A user's grammar, as a chart needs to know it."""

import itertools
import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.charts.language import Apply, Language
from epicurus.inference.algorithms.charts.words import TruthTable
from epicurus.models.families.grammar.programs import ProgramSet
from epicurus.models.families.grammar.values import Kind
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Penalty

MOST_TABULATED = 6
"""Children of a rule whose truth table is written out."""
SYMMETRIC = (
    *(torch.add, torch.mul, torch.multiply, torch.maximum, torch.minimum, torch.eq, torch.ne),
    *(np.add, np.multiply, np.maximum, np.minimum),
    *(operator.add, operator.mul, operator.eq, operator.ne),
)
"""Functions that give the very same bits for their two arguments in either order, so that one order is enough."""


class GrammarLanguage(Language):
    noun = "programs"

    def __init__(self, programs: ProgramSet) -> None:
        self.programs = programs
        self.derivations = programs.syntax.derivations
        self.max_size = programs.max_size
        self.reading = programs.reading
        self.booleans = {symbol for symbol, kind in programs.meanings.kinds.items() if kind == Kind.BOOLEAN}
        tables = {number: self._table(number) for number in range(len(self.derivations.productions))}
        self.tables = {number: table for number, table in tables.items() if table is not None}
        self.symmetric = {number for number, table in self.tables.items() if table.is_symmetric}
        for number, rule in enumerate(programs.syntax.rules):
            if len(rule.children) == 2 and any(rule.function is function for function in SYMMETRIC):
                self.symmetric.add(number)

    def _table(self, number: int) -> TruthTable | None:
        """A function that works row by row is known by what it makes of each combination of bools."""
        symbol, children, _ = self.derivations.productions[number]
        if not (0 < len(children) <= MOST_TABULATED and {symbol, *children} <= self.booleans):
            return None
        combinations = double(list(itertools.product([0, 1], repeat=len(children))))
        outputs = self.programs.meanings.apply(number, [column.clone() for column in combinations.T])
        return None if outputs.isnan().any() else TruthTable(outputs.bool().tolist())

    def leaves(self, x: Tensor) -> dict[int, Tensor]:
        return {number: x[:, column] for number, column in self.programs.column_of_leaf.items()}

    def applying(self, x: Tensor) -> Apply:
        return self.programs.meanings_on(x).apply

    def domain(self, x: Tensor) -> Tensor:
        return self.programs.domain_rows

    def log_weights(self, prior: Prior) -> Tensor:
        syntax = self.programs.syntax
        if not isinstance(prior, Penalty):
            return syntax.log_chances()
        bits = syntax.bits()
        return -prior.cost(torch.ones_like(bits), bits)

    def code(self, productions: Sequence[int]) -> Code:
        return self.programs.padded(productions)
