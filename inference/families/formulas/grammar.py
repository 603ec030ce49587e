"""Formulas as a grammar of one symbol: F → F and F | F or F | a literal. Only a literal adds to the size."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from epicurus.inference.algorithms.charts.concepts import ConceptChartEngine
from epicurus.inference.algorithms.charts.language import Language
from epicurus.inference.algorithms.charts.sums import Sums
from epicurus.inference.algorithms.charts.words import TruthTable
from epicurus.inference.resources import by_draws
from epicurus.models.bound import BoundModel
from epicurus.models.derivations import Derivations, Production
from epicurus.models.families.formulas import LITERAL, FormulaSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.undefined import AsTruths
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import PENALTIES, Penalty
from epicurus.models.settings import narrow

FIRST_LITERAL = LITERAL - 1
"""A production's number is one less than its symbol in a code."""
SHARE_OF_BUILDING = 0.2
"""What one more sum over a chart costs."""


class FormulaLanguage(Language):
    noun = "formulas"
    booleans = frozenset({0})
    symmetric = frozenset({0, 1})
    reading = AsTruths()

    def __init__(self, formulas: FormulaSet) -> None:
        self.formulas = formulas
        self.max_size = formulas.max_size
        self.tables = {0: TruthTable([False, False, False, True]), 1: TruthTable([False, True, True, True])}
        operators = [Production(0, (0, 0), size=0)] * FIRST_LITERAL
        self.derivations = Derivations((*operators, *[Production(0, ())] * len(formulas.literals)))

    def leaves(self, x: Tensor) -> dict[int, Tensor]:
        return dict(enumerate(torch.stack([x.T, ~x.T], 1).flatten(0, 1).double(), FIRST_LITERAL))

    def log_weights(self, prior: Prior) -> Tensor:
        one, two = self.formulas.bits_of(double([1, 2])).tolist()
        literals = len(self.formulas.literals)
        sizes = double([0] * FIRST_LITERAL + [1] * literals)
        bits = double([two - 2 * one] * FIRST_LITERAL + [one] * literals)
        return -narrow(prior, Penalty).cost(sizes, bits)

    def code(self, productions: Sequence[int]) -> Code:
        return self.formulas.padded([production + 1 for production in productions])


class FormulaChartEngine(ConceptChartEngine):
    """For more points than a table of all behaviours could have."""

    name = "grammar"
    priors = PENALTIES
    hypotheses: FormulaSet

    @staticmethod
    def language_of(problem: BoundModel) -> FormulaLanguage:
        return FormulaLanguage(narrow(problem.hypotheses, FormulaSet))

    def _log_chance_without(self, column: int) -> float:
        """The log posterior probability of the formulas that have no literal of this column."""
        log_weights = self.sums.log_weights.copy()
        is_of_column = self.hypotheses.column_of_input.repeat_interleave(2).numpy() == column
        log_weights[FIRST_LITERAL:][is_of_column] = -math.inf
        log_masses = Sums(self.chart, log_weights).tracked(torch.from_numpy(log_weights))
        return (self.log_chances + log_masses - self.log_masses).logsumexp(0).item()

    def tally(self) -> Tensor:
        columns = range(len(self.hypotheses.attributes))
        operations = len(columns) * SHARE_OF_BUILDING * self.chart.cost.operations
        self.resources.check("one more sum for each column", by_draws("marginals()"), operations)
        log_unused = double([self._log_chance_without(column) for column in self.resources.track(columns, "Marginals")])
        return (-log_unused.expm1()).clamp(min=0)
