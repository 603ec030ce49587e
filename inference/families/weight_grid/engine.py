"""Enumeration of a grid of weights, with a stack's outputs found by `Stack`."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import margin
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.weight_grid.regularisers import Gaussian, Hinge, Laplace, WeightPrior
from epicurus.models.families.weight_grid.weights import WeightSet
from epicurus.models.likelihoods.numeric import Bernoulli, Normal
from epicurus.models.likelihoods.responses import Residuals
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .layers import Stack

OPERATIONS_A_HYPOTHESIS = 10
OPERATIONS_A_ROW = 8
"""Weighing and keeping a hypothesis; and for each row, its share of the matrix product and the label's probability."""
OPERATIONS_A_ROW_LEFT_OUT = 60
"""For a hypothesis that matters to leave-one-out."""
OUTPUTS_A_BLOCK = 1 << 19
FEWEST_ROWS = 4
"""A block has about so many hypotheses × rows. Its few arrays of one number a hypothesis count as four rows."""


class ByNumber(WeightSet):
    """The same hypotheses, evaluated by their numbers, which spares decoding every weight.

    It is only for likelihoods that ask nothing of a hypothesis but its outputs.
    """

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack.grid.module, stack.grid.values, stack.grid.scales)
        self.stack = stack

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.stack.outputs(codes[:, 0], x)


class LayerEngine(Enumeration[Tensor]):
    """A block is whole runs of the stack. The prior is a sum of an outer and an inner part."""

    name = "layers"
    takes_baseline = True
    priors = (Gaussian, Laplace)
    likelihoods = (Bernoulli, Normal, Hinge)
    problem: BoundModel
    hypotheses: WeightSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.stack = Stack(narrow(problem.hypotheses, WeightSet), problem.x)
        self.by_number = replace(problem, hypotheses=ByNumber(self.stack))
        super().__init__(problem, resources)

    def plan(self) -> list[tuple[int, int]]:
        rows = self.problem.rows
        self.afford("scoring", self.size, OPERATIONS_A_HYPOTHESIS + OPERATIONS_A_ROW * rows)
        runs = max(OUTPUTS_A_BLOCK // (self.stack.length * max(rows, FEWEST_ROWS)), 1)
        return spans(self.size, runs * self.stack.length)

    def rows_of(self, index: Tensor) -> tuple[BoundModel, Tensor]:
        return self.by_number, index[:, None]

    def _outer_codes(self, start: int, stop: int) -> Tensor:
        return self.stack.outer_codes(torch.arange(start // self.stack.length, stop // self.stack.length))

    @once
    def _log_densities(self) -> Tensor:
        """The prior's, values × weights."""
        density = narrow(self.problem.model.prior, WeightPrior).density(self.hypotheses)
        return density.log_prob(self.hypotheses.values[:, None])

    @once
    def _log_inner_weights(self) -> Tensor:
        return self._log_densities[:, -self.stack.inner :].gather(0, self.stack.inner_codes).sum(1)

    def _log_weights(self, start: int, stop: int) -> Tensor:
        log_outer_weights = self._log_densities.gather(0, self._outer_codes(start, stop)).sum(1)
        return (log_outer_weights[:, None] + self._log_inner_weights).flatten()

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        likelihood = self.by_number.bound_likelihood
        fits = likelihood.distribution(torch.arange(start, stop)[:, None], self.problem.x).log_prob(self.problem.y)
        return self._log_weights(start, stop), self.problem.summed(fits) if likelihood.per_row else fits

    def _most_without(self, index: Tensor) -> Tensor:
        """For each hypothesis, a bound on its log likelihood without any one label: it loses the worst fitted."""
        likelihood = self.by_number.bound_likelihood
        x, y = self.problem.x, self.problem.y
        if isinstance(likelihood, Residuals):
            return likelihood.log_without_worst(index[:, None], x, y)
        fits = likelihood.distribution(index[:, None], x).log_prob(y)
        return self.problem.summed(fits) - fits.amin(-1) + math.log(2)  # A hinge's two labels weigh up to 1 each.

    def left_out_batches(self) -> Iterator[Tensor]:
        """Each row's sum is at least the best hypothesis's term. Those that cannot come near that are skipped."""
        if self.tracking or self.problem.baseline is not None:
            yield from super().left_out_batches()
            return
        best = torch.tensor(self.top(1))
        least = (self.log_prior_weights(best) + self.problem.log_without(best).min()).item()
        each = OPERATIONS_A_ROW_LEFT_OUT * self.problem.rows
        if not self.resources.allows(self.size * each):  # The probable ones alone may be too many.
            self.afford("leave-one-out over", self.heavy_count(-margin(self.size)), each, "loo()")
        count = 0
        for start, stop in self.resources.track(self.blocks, "Leave-one-out"):
            index = torch.arange(start, stop)
            is_light = self._log_weights(start, stop) + self._most_without(index) < least - margin(self.size)
            kept = index[~is_light]
            count += len(kept)
            self.afford("leave-one-out over", count, each, "loo()")
            if len(kept):
                yield kept

    def tally(self) -> Tensor:
        values = len(self.hypotheses.values)
        total = torch.zeros(self.hypotheses.width, values, dtype=torch.float64)
        for start, stop in self.heavy_blocks("Marginals"):
            chances = (self.joint(start, stop) - self.log_total).exp().view(-1, self.stack.length)
            of_runs = chances.sum(1)
            of_inner = chances.sum(0)
            outer = [positions.bincount(of_runs, values) for positions in self._outer_codes(start, stop).T]
            inner = [positions.bincount(of_inner, values) for positions in self.stack.inner_codes.T]
            total += torch.stack(outer + inner)
        return total
