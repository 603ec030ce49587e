"""All curves along one input, under one strength of the prior: O(knots × levels^(order + 1)).

`fits` is knots × levels: the log likelihood of the labels at each knot, if the curve has that level there.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import CHAIN_DROPPED, CHAIN_TRUSTED, GRADIENT_STATE
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.lattice import Paths, with_barred
from epicurus.inference.families.curves.terms import LogStep
from epicurus.models.families.curves.curve_set import CurveSet
from epicurus.models.runtime import once


class _KernelTables(NamedTuple):
    """A chain as the kernel takes it, with each table's peak taken out. `peaks_before` sums those up to each knot."""

    log_tables: np.ndarray
    tables: np.ndarray
    table_of_step: np.ndarray
    peaks_before: np.ndarray


class Chain:
    """The prior's log weights as tables by rise, or for order 2 by two rises. Steps with equal spacings share one."""

    def __init__(self, curves: CurveSet, direction: int, log_step: LogStep, order: int) -> None:
        self.levels = curves.level_count
        self.order = min(order, curves.grid.points)
        self.choices = torch.arange(self.levels)
        self._entries_from_lowest = self.choices + self.levels - 1  # A table starts with the longest fall.
        one_rise = torch.arange(1 - self.levels, self.levels)
        rises = torch.cartesian_prod(*[one_rise] * self.order).reshape(-1, self.order)
        if curves.grid.points <= order:  # There are too few knots for any step to be weighed.
            self.table_of_step = np.zeros(0, np.int64)
            self.log_tables = torch.zeros(1, len(rises), dtype=torch.float64)
            return
        spacings = curves.spacings(direction).unfold(0, order, 1)
        distinct, table_of_step = np.unique(spacings.numpy(), axis=0, return_inverse=True)
        self.table_of_step = table_of_step.ravel()
        self.log_tables = log_step(torch.from_numpy(distinct)[:, None], rises).expand(len(distinct), -1)
        if curves.monotone:
            self.log_tables = self.log_tables.masked_fill(rises[:, 0] < 0, -math.inf)

    def entries(self, states: Tensor) -> Tensor:
        """Where a table has the step from each state to each level: states × levels."""
        if self.order == 1:
            return self._entries_from_lowest - states[:, None]
        before_last = states[:, None] // self.levels
        last = states[:, None] % self.levels
        first_rise = self._entries_from_lowest[last] - before_last
        return first_rise * (2 * self.levels - 1) + (self._entries_from_lowest - last)

    @once
    def _forward(self) -> _KernelTables:
        return self._for_kernel(self.log_tables.detach(), self.table_of_step)

    @once
    def _backward(self) -> _KernelTables:
        """Along the reversed chain each rise is a fall, and two rises come in the other order."""
        by_rise = self.log_tables.detach().unflatten(1, [2 * self.levels - 1] * self.order)
        log_tables = by_rise.flip(list(range(1, self.order + 1))).transpose(1, -1).flatten(1)
        return self._for_kernel(log_tables, self.table_of_step[::-1].copy())

    def _for_kernel(self, log_tables: Tensor, table_of_step: np.ndarray) -> _KernelTables:
        from .kernels import LIFT

        peaks = log_tables.amax(1, keepdim=True)
        logs = (log_tables - peaks).contiguous()
        # The clamp is for speed: exp is many times slower where it underflows.
        tables = logs.clamp(min=-CHAIN_DROPPED).exp().mul_(LIFT).masked_fill_(logs <= -CHAIN_DROPPED, 0.0)
        peaks_before = np.append(np.zeros(self.order), peaks.numpy()[table_of_step, 0]).cumsum()
        return _KernelTables(logs.numpy(), tables.numpy(), table_of_step, peaks_before)

    def before(self, fits: Tensor, best: bool = False) -> Tensor:
        """The log total, or the best, of all that comes before each state: see `log_weights_before`."""
        return self._run(self._forward, fits.detach(), best)

    def after(self, fits: Tensor, best: bool = False) -> Tensor:
        """The same for all that comes after. For order 2, a state's later level is its first axis."""
        return self._run(self._backward, fits.detach().flip(0), best).flip(0)

    def _run(self, tables: _KernelTables, fits: Tensor, best: bool) -> Tensor:
        from .kernels import log_weights_before

        log_weights = log_weights_before(
            fits.contiguous().numpy(), tables.log_tables, tables.tables, tables.table_of_step, self.order, best
        )
        log_weights += tables.peaks_before[:, None, None]
        return torch.from_numpy(log_weights)

    def paths(self, fits: Tensor) -> "ChainPaths":
        """The curves, weighted by the prior and by these fits."""
        return ChainPaths(self, fits)


class ChainPaths(Paths):
    """Layer k chooses the level at knot k. A state is the last level, or for order 2 the last two."""

    def __init__(self, chain: Chain, fits: Tensor) -> None:
        self.chain = chain
        self.fits = fits
        self.layers = len(fits)

    def step(self, layer: int, states: Tensor) -> tuple[Tensor, Tensor]:
        chain = self.chain
        children = chain.choices.expand(len(states), -1)
        if chain.order == 2:
            children = children + chain.levels * (states[:, None] % chain.levels)
        if layer < chain.order:
            return self.fits[layer], children
        log_table = chain.log_tables[chain.table_of_step[layer - chain.order]]
        return self.fits[layer] + log_table[chain.entries(states)], children

    @once
    def _before(self) -> Tensor:
        return self.chain.before(self.fits)

    @once
    def _after(self) -> Tensor:
        return self.chain.after(self.fits)

    @once
    def sums(self) -> Tensor:
        return self._by_layer(self._after, torch.logsumexp)

    @once
    def maxima(self) -> Tensor:
        return self._by_layer(self.chain.after(self.fits, best=True), torch.amax)

    def _by_layer(self, after: Tensor, combine: Callable[[Tensor, int], Tensor]) -> Tensor:
        """The table that `Paths` reads. The kernel leaves out the first layers, whose states are not yet whole."""
        fits = self.fits.detach()
        if self.chain.order == 2:
            after_pairs = after[:-1].transpose(1, 2)
            after_first = combine(after_pairs[0] + fits[1], -1).repeat(self.chain.levels, 1)
            after = torch.cat([after_first[None], after_pairs])
        whole = combine(fits[0] + after[0, 0], -1).expand_as(after[:1])
        return with_barred(torch.cat([whole, after]).flatten(1))

    @property
    def log_total(self) -> Tensor:
        if self.chain.order == 2:
            total = super().log_total
        else:
            total = (self._before[-1, 0] + self.fits[-1].detach()).logsumexp(0)
        return with_gradients(total, [self.fits, self.chain.log_tables], self._expected_uses)

    def _expected_uses(self) -> tuple[Tensor, Tensor]:
        """How often a curve is expected to use each fit and each entry of the tables, which is the gradient."""
        chain = self.chain
        of_fits = torch.zeros(self.fits.shape, dtype=torch.float64)
        of_tables = torch.zeros(chain.log_tables.shape, dtype=torch.float64)
        if self.sums[0, 0] == -math.inf:
            return of_fits, of_tables
        for layer, flow in enumerate(self.flows(GRADIENT_STATE)):
            chances = flow.mass[:, None] * flow.log_choices.exp()
            of_fits[layer] = chances.sum(0)
            if layer >= chain.order:
                table = of_tables[chain.table_of_step[layer - chain.order]]
                table.index_add_(0, chain.entries(flow.states).flatten(), chances.flatten())
        return of_fits, of_tables

    def entropy(self, least: float = 0.0) -> float:
        """log Z less the expected log weight. With one table, the steps of all knots are one scaled matrix product."""
        chain = self.chain
        if chain.order == 2 or len(chain.log_tables) > 1:
            return super().entropy(least)
        fits = self.fits.detach()
        log_steps = chain.log_tables.detach()[0, chain.entries(chain.choices)]
        steps = (log_steps - log_steps.max()).exp()
        leaving = (self._before[:-1, 0] + fits[:-1]).softmax(1)
        arriving = (self._after[1:, 0] + fits[1:]).softmax(1)
        totals = (leaving @ steps * arriving).sum(1)
        if not (totals > CHAIN_TRUSTED).all():
            return super().entropy(least)
        # A log weight of -inf has probability zero, and adds nothing.
        step_sums = (leaving @ (steps * log_steps.nan_to_num(neginf=0.0)) * arriving).sum(1)
        expected_fit = ((self.log_totals_by_level() + fits).softmax(1) * fits.nan_to_num(neginf=0.0)).sum()
        return (self.log_total - (step_sums / totals).sum() - expected_fit).item()

    def log_totals_by_level(self) -> Tensor:
        """The log total with each knot held at each level, and its own fit left out: knots × levels."""
        if self.chain.order == 1:
            return (self._before + self._after)[:, 0]
        after = self.sums[1:, :-1]
        before_pairs = self._before[1:]
        pairs = before_pairs + after[1:].view_as(before_pairs) + self.fits.detach()[:-1, :, None]
        first_knot = after[:1, : self.chain.levels]
        return torch.cat([first_knot, pairs.logsumexp(1)])
