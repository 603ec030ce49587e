"""The engine that sums over all decision trees up to a depth.

The modules that use kernels load numba, which is slow, so they are imported only where they are first needed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.engine import SMALLEST_FOOTPRINT, Engine
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction, Predictive, Shortcuts
from epicurus.models.families.trees import Cart, Trees, TreeSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.conjugate import ClassShares, Conjugate, EventRates, MeanAndVariance
from epicurus.models.likelihoods.gamma import Gamma, MeanAndShape
from epicurus.models.likelihoods.numeric import Bernoulli, Normal, Poisson
from epicurus.models.logspace import double, log_gamma_rest, log_rising
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .costs import SOLVED_CELL_BYTES, fit_cost
from .depth import cells_for
from .node_prior import flat_prior, log_weights_of, priors_to_sum

if TYPE_CHECKING:
    from .backward import Expectations
    from .choices import Choices, Ranking
    from .kernels.layout import Training
    from .predictions import ClassQueries
    from .regression import NumberQueries
    from .sums import Recurrence, Sums


TABLED_EXAMPLES = 1 << 14
"""Where rows have counts, a larger leaf is scored by Stirling's series in place of a table."""


class LeafTables(NamedTuple):
    """A leaf's log likelihood as the kernels' `Training` holds it, but in tensors, which keep their gradients."""

    by_class: Tensor
    by_rows: Tensor
    settings: Tensor  # The strength, the shape and the rate of a leaf's prior, or zeros. A concentration is a shape.


def _tables_of(leaves: Conjugate, rows: int) -> LeafTables:
    counts = torch.arange(rows + 2, dtype=torch.float64)  # From none to all the rows and a new one.
    zeros = torch.zeros_like(counts)
    if isinstance(leaves, MeanAndVariance):
        return LeafTables(zeros, leaves.log_by_rows(counts), leaves.settings())
    if isinstance(leaves, EventRates):
        shape = double(leaves.shape)
        return LeafTables(zeros, zeros - log_gamma_rest(shape), shape * double([0, 1, 0]))
    if isinstance(leaves, MeanAndShape):
        return LeafTables(zeros, zeros + leaves.log_constant, double([0, 0, 0]))
    shares = narrow(leaves, ClassShares)
    concentration = double(shares.concentration)
    by_rows = -log_rising(concentration * len(shares.labels.classes), counts)
    return LeafTables(log_rising(concentration, counts), by_rows, concentration * double([0, 1, 0]))


class TreeEngine(Engine[Tensor]):
    """Trees share their subtrees, so each set of rows is solved once, whatever path of tests selects it."""

    name = "trees"
    priors = (Cart, *PENALTIES)
    likelihoods = (Dirichlet, Bernoulli, Normal, Poisson, Gamma)
    problem: BoundModel
    hypotheses: TreeSet

    def __init__(self, problem: BoundModel, resources: Resources, solved: list[Sums] | None = None) -> None:
        """`solved` has the sums for `priors_to_sum`, if a sibling has found them."""
        super().__init__(problem, resources)
        self.leaves = narrow(problem.bound_likelihood, Conjugate)
        rows = len(self.hypotheses.x) if self.hypotheses.counts is None else TABLED_EXAMPLES
        self._tables = _tables_of(self.leaves, rows)
        if solved is None:
            solved = self._new_recurrence().solve(priors_to_sum(problem.model.prior, self.hypotheses))
        self.sums = solved[0]
        self.recurrence = self.sums.recurrence
        self._expected: dict[float, Expectations] = {}
        self._prior_sums = solved[1] if len(solved) > 1 else None
        self.log_normaliser = 0.0 if self._prior_sums is None else self._prior_sums.log_total

        value = self.sums.log_total - self.log_normaliser + self.leaves.log_base(problem.y).item()
        log_weights = log_weights_of(problem.model.prior, self.hypotheses)
        gradients = partial(_gradients, self.sums, self._prior_sums, self._tables)
        self.log_evidence = with_gradients(value, [log_weights, *self._tables], gradients)

    @property
    def tracked_normaliser(self) -> Tensor:
        if self._prior_sums is None:
            return double(0.0)
        log_weights = log_weights_of(self.problem.model.prior, self.hypotheses)
        return with_gradients(self.log_normaliser, [log_weights], partial(_prior_gradients, self._prior_sums))

    def _new_recurrence(self) -> Recurrence:
        cells = cells_for(self.problem, self.resources)
        from .sums import Recurrence
        from .training import number_leaves, summed_statistics, tails_of, training_of

        statistics = summed_statistics(self.leaves, self.problem.y) if cells.numeric else None
        by_class, by_rows, _ = (table.numpy(force=True) for table in self._tables)
        leaves = number_leaves(self.leaves, cells.examples + 1)
        training = training_of(cells, by_class, by_rows, leaves, statistics, tails_of(self.leaves, by_class, by_rows))
        return Recurrence(cells, training, self.hypotheses.tests.column_starts, self.hypotheses.depth, self.resources)

    def siblings(self, problems: Sequence[BoundModel]) -> Iterator[Engine]:
        each = SOLVED_CELL_BYTES * sum(map(len, self.recurrence.cells.bits))
        at_once = int(min(self.resources.memory / each, len(problems)))
        for start, stop in spans(len(problems), at_once):
            batch = problems[start:stop]
            priors = [priors_to_sum(problem.model.prior, self.hypotheses) for problem in batch]
            solved = iter(self.recurrence.solve([prior for own in priors for prior in own]))
            for problem, own in zip(batch, priors):
                yield TreeEngine(problem, self.resources, [next(solved) for _ in own])

    @once
    def size(self) -> int:
        return self.sums.count()

    @property
    def footprint(self) -> float:
        # About half of what a fit takes is scratch, which is then freed.
        return SMALLEST_FOOTPRINT + fit_cost(self.recurrence.cells, self.recurrence.depth).memory / 2

    def choices(self, sums: Sums | None = None) -> Choices:
        """The choices that make a tree, scored by this posterior or by other sums."""
        from .choices import Choices

        return Choices(sums or self.sums)

    @once
    def _ranking(self) -> Ranking:
        from .choices import Ranking

        return Ranking(self.sums)

    def top(self, k: int) -> list[Code]:
        return self._ranking.top(k)

    def ties(self) -> int:
        return self.choices().ties()

    def maximum_likelihood(self) -> Code:
        [by_likelihood] = self.recurrence.solve([flat_prior(self.recurrence.depth)])
        return next(self.choices(by_likelihood).best_first())

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        return self.choices().sample(n, generator)

    def expected(self, weight: float = 1.0, scored: Training | None = None) -> Expectations:
        """`expectations` for a part of a union with this weight. A pass for the credits serves `tally` too."""
        from .backward import expectations

        if scored is not None or weight not in self._expected:
            self._expected[weight] = expectations(self.sums, weight, scored=scored)
        return self._expected[weight]

    @once
    def _entropy(self) -> float:
        from .backward import expectations

        return expectations(self.sums, with_entropy=True).entropy

    def entropy(self) -> float:
        return self._entropy

    def tally(self, weight: float = 1.0) -> Tensor:
        splits = self.expected(weight).splits
        return torch.from_numpy(np.stack([splits[0], splits.sum(0)], -1))

    @property
    def _is_routine(self) -> bool:
        """Whether the library might itself have chosen trees this large, and the user has not lowered the budget."""
        recurrence = self.recurrence
        cells = replace(recurrence.cells, priced_rows=min(recurrence.cells.priced_rows, recurrence.cells.examples))
        work = narrow(self.problem.model.space, Trees).work
        is_small = recurrence.depth <= 1 or fit_cost(cells, recurrence.depth).operations <= work
        return is_small and not self.resources.is_lowered

    def classes(self, weight: float = 1.0) -> ClassQueries:
        """The queries of rows with classes, as precise as a part of a union with this weight needs them."""
        from .predictions import ClassQueries

        shares = narrow(self.leaves, ClassShares)
        concentration = double(shares.concentration).item()
        classes = len(shares.labels.classes)
        return ClassQueries(
            self.sums, self.hypotheses.tests, weight, self._is_routine, classes, concentration, self.problem.examples
        )

    def numbers(self, weight: float = 1.0) -> NumberQueries:
        """The queries of rows with numeric labels, as precise as a part of a union with this weight needs them."""
        from .regression import NumberQueries

        return NumberQueries(self.sums, self.hypotheses.tests, weight, self._is_routine, self.leaves)

    def predict(self, inputs: Tensor) -> Predictive:
        if not self.recurrence.training.numeric:
            return self.classes().probabilities(inputs).log()
        numbers = self.numbers()
        moments = partial(numbers.mean_and_variance, inputs)
        log_prob = partial(numbers.log_densities, inputs)
        shortcuts = Shortcuts(partial(numbers.mean, inputs), partial(self._ranked_labels, inputs))
        draw = partial(self.draw_labels, inputs)
        return Prediction(len(inputs), moments, log_prob, draw, numbers.cdf(inputs), shortcuts=shortcuts)

    def _ranked_labels(self, inputs: Tensor, draws: int, rank: int) -> tuple[Tensor, Tensor]:
        from .many_rows.tails import Part, ranked_labels

        return ranked_labels([Part(self, inputs, draws)], rank)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self.classes().expected_entropy(inputs)

    def log_evidence_without(self) -> Tensor:
        x, y = self.problem.x, self.problem.y
        if self.recurrence.training.numeric:
            return self.log_evidence + self.numbers().log_ratios_without(x, y)
        return self.log_evidence + self.classes().ratios_without(x, y).log()

    def log_ratios_relabelled(self, weight: float) -> Tensor:
        return self.classes(weight).log_ratios_relabelled(self.problem.x, self.problem.y)


def _prior_gradients(prior_sums: Sums) -> list[np.ndarray]:
    """The log normaliser's gradient by the prior's log weights."""
    from .backward import expectations

    return [expectations(prior_sums).by_log_weights(prior_sums.recurrence.depth)]


def _gradients(sums: Sums, prior_sums: Sums | None, tables: LeafTables) -> list[np.ndarray]:
    """The log evidence's gradients by the prior's log weights, and then by each table."""
    from .backward import expectations, table_gradients

    depth = sums.recurrence.depth
    by_prior = expectations(sums).by_log_weights(depth)
    if prior_sums is not None:
        by_prior -= expectations(prior_sums).by_log_weights(depth)
    if any(table.requires_grad for table in tables):
        return [by_prior, *table_gradients(sums)]
    return [by_prior, *(np.zeros(table.shape) for table in tables)]
