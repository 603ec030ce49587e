"""Moves that score a few parent sets at every step, and that draw any missing values after every sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from epicurus.inference.families.networks import costs
from epicurus.inference.families.networks.listed.lists import count_subsets
from epicurus.inference.families.networks.listed.scores import NOTHING
from epicurus.inference.families.networks.scoring import groups_of
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.families.networks.edges import EdgeWeights
from epicurus.models.families.networks.local_scores import DiscreteScore, GaussianScore, NetworkScore
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

from .moves import BLOCK_A_SET, Moves, Walker, sweep_operations

if TYPE_CHECKING:  # This loads numba.
    from .rescored_kernels import Table, Terms

BLOCK_OF_STATES = 4
BLOCK_OF_NUMBERS = 5
"""A determinant costs far less than a count of the rows, so Gaussian variables can afford longer menus."""
MOST_IN_ONE_BLOCK = 11
"""With up to this many variables, a sweep draws the whole graph afresh. That costs more, but far fewer are needed."""
USUAL_OFFERS = 4
"""From outside the block."""
MENU_OVERHEAD = 3000
RANKING_A_SET = 40
FILLING_A_ROW = 15
FILLING_A_CELL = 150
"""In operations: making a menu, and sorting a set into it; counting a row for a variable that has missing values;
and drawing one of those."""
WARM_UP_A_VARIABLE = 5
LEAST_WARM_UP = 100
BYTES_A_CELL = 80
"""For the table, in the sampler and in each of several chains."""


class Filling(NamedTuple):
    """A chain's rows, and a generator for the regressions of the draws that it keeps."""

    table: Table
    generator: np.random.Generator


class Rescored(Moves[Filling]):
    """`rows` is the table with zeros where it `is_missing`. Each copy of a counted row has its own missing values."""

    def __init__(self, problem: BoundModel, edges: EdgeWeights, resources: Resources) -> None:
        self.score = narrow(problem.bound_likelihood, NetworkScore)
        self.edges = edges
        self.variables = edges.graphs.variables
        self.is_gaussian = isinstance(self.score, GaussianScore)

        is_missing = self.score.labels.is_missing(problem.y).numpy()
        counts = np.ones(problem.rows, np.int64) if problem.counts is None else problem.counts.long().numpy()
        copies = np.where(is_missing.any(1), counts, 1)
        resources.check(
            f"drawing the missing values of {copies.sum():,} rows",
            'use fewer rows, or missing="drop"',
            memory=BYTES_A_CELL * self.variables * int(copies.sum()) if is_missing.any() else 0,
        )
        self.counts = (counts // copies).repeat(copies)
        self.is_missing = is_missing.repeat(copies, 0)
        self.was_set = problem.x.numpy().repeat(copies, 0)
        self.rows = np.where(self.is_missing, 0, problem.y.numpy().repeat(copies, 0))
        self.holes = self.is_missing.T.nonzero()[1].copy()
        self.firsts = np.cumsum([0, *self.is_missing.sum(0)])

        usual_block = min(BLOCK_OF_NUMBERS if self.is_gaussian else BLOCK_OF_STATES, self.variables)
        self.is_whole = self.variables <= MOST_IN_ONE_BLOCK
        self.block = self.variables if self.is_whole else usual_block
        self.terms = self._terms(groups_of(problem.x))
        self.warm_up = max(WARM_UP_A_VARIABLE * self.variables, LEAST_WARM_UP)
        self.operations = self._operations()

    def _operations(self) -> float:
        offers = min(self.block - 1 + USUAL_OFFERS, self.variables - 1)
        sets = count_subsets(offers, self.edges.graphs.max_parents)
        counting = 2 * (costs.SCORING_A_SET + costs.MARGINS_A_ROW * len(self.rows))
        if self.is_whole:  # A group's variables share their counts.
            counting *= len(self.terms.weights) / self.variables
        for_a_set = RANKING_A_SET + BLOCK_A_SET + (costs.DETERMINANT_A_SET if self.is_gaussian else counting)
        filling = FILLING_A_CELL * len(self.holes)
        if not self.is_gaussian:
            filling += FILLING_A_ROW * len(self.rows) * int(self.is_missing.any(0).sum())
        return sweep_operations(self.variables, self.block, MENU_OVERHEAD + sets * for_a_set) + filling

    def _terms(self, firsts: list[int]) -> Terms:
        """`firsts` has the first variable of each one's group."""
        from .rescored_kernels import Terms

        groups, group_of = np.unique(firsts, return_inverse=True)
        weights = (self.counts * ~self.was_set.T[groups]).astype(np.int32, order="C")
        allowed = self.edges.allowed()
        log_odds = np.pad(np.where(allowed, self.edges.present.detach().numpy(), 0.0), ((0, 1), (0, 0)))
        prior = (self.edges.graphs.max_parents, self.block, allowed & ~self.edges.required(), log_odds)
        if isinstance(self.score, DiscreteScore):
            ess = 0.0 if self.score.ess is None else double(self.score.ess).item()
            levels = np.array(self.score.labels.levels)
            alphas = np.array([ess]) if ess else np.unique([1.0, *levels])
            alpha_of = np.zeros_like(levels) if ess else alphas.searchsorted(levels)
            return Terms(*prior, group_of, weights, levels, ess, alphas, alpha_of, np.zeros((0, 0)), np.zeros(0))
        score = narrow(self.score, GaussianScore)
        rows = weights.sum(1)[group_of]
        sizes = double(range(self.variables))
        constants = torch.stack([score.log_constant(child, sizes, int(count)) for child, count in enumerate(rows)])
        degrees = double(score.extra_degrees).item() + rows
        no_states = (NOTHING, 0.0, np.zeros(0), NOTHING)
        return Terms(*prior, group_of, weights, *no_states, constants.detach().numpy(), degrees)

    def start(self, generator: np.random.Generator) -> Filling:
        return Filling(self._table(generator), generator.spawn(1)[0])

    def _table(self, generator: np.random.Generator) -> Table:
        """A missing value starts as that of another row."""
        from .rescored_kernels import Table

        columns = self.rows.T.copy()
        for column, is_missing in zip(columns, self.is_missing.T):
            if is_missing.any():
                column[is_missing] = generator.choice(column[~is_missing], is_missing.sum())
        if not isinstance(self.score, GaussianScore):
            shape = (
                (len(self.terms.weights), len(self.terms.alphas), 1 << self.variables) if self.is_whole else (0, 0, 0)
            )
            table = Table(columns.astype(np.uint16), np.empty(shape), np.zeros((0, 0)), np.zeros((0, 0, 0)))
            self._score_all_sets(table)
            return table
        extended = np.vstack([columns, np.ones(len(self.rows))])
        scale = self.score.prior_scale(torch.device("cpu")).item()
        prior = np.diag([scale] * self.variables + [double(self.score.mean_weight).item()])
        moments = np.stack([prior + (extended * weights) @ extended.T for weights in self.terms.weights])
        return Table(np.zeros((0, 0), np.uint16), np.zeros((0, 0, 0)), columns, moments)

    def _score_all_sets(self, table: Table) -> None:
        """Bring the table's scores up to date with its states, if it keeps any."""
        from epicurus.inference.families.networks.kernels.tails import score_sets

        terms = self.terms
        sets = (NOTHING, np.arange(self.variables), terms.max_parents + 1)
        for scores, weights in zip(table.scores, terms.weights):
            scores[:] = score_sets(table.states, weights, terms.levels, *sets, terms.alphas, terms.ess > 0, False)

    def advance(self, walker: Walker[Filling], generator: np.random.Generator, sweeps: int, warming: bool) -> None:
        from .filling_kernels import fill_states, fill_values
        from .rescored_kernels import take_sweep

        table = walker.own.table
        fill = fill_values if self.is_gaussian else fill_states
        for _ in range(sweeps):
            take_sweep(walker.graph, table, self.terms, warming, generator)
            if len(self.holes):
                fill(walker.graph.parents, table, self.terms, self.holes, self.firsts, generator)
                self._score_all_sets(table)

    def log_joint(self, walker: Walker[Filling]) -> float:
        """With the missing values as they are filled in."""
        from epicurus.inference.families.networks.listed.walk_kernels import walk

        from .rescored_kernels import local_scores

        alone = walk(0, 0)
        total = 0.0
        for child, slots in enumerate(walker.graph.parents.astype(np.int64)):
            parents = slots[slots < self.variables]
            total += self.terms.log_odds[parents, child].sum()
            total += local_scores(walker.own.table, self.terms, child, alone, parents, parents[:0])[0]
        return total

    def filling(self, walker: Walker[Filling]) -> np.ndarray:
        """What a draw needs of the missing values.

        For states it is the values themselves, by variable and then by row. For numbers it is a draw of the
        regressions: for each child, its slope on each variable, its intercept and its sd.
        """
        from .filling_kernels import draw_regression

        table = walker.own.table
        if not self.is_gaussian:
            return table.states[self.is_missing.T]
        regressions = np.zeros((self.variables, self.variables + 2))
        for child, own in enumerate(regressions):
            own[-1] = draw_regression(walker.graph.parents, table, self.terms, child, walker.own.generator, own)
        return regressions
