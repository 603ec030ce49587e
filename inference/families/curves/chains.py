"""All curves along one input, under one strength of the prior: O(knots × levels^(order + 1))."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.lattice import Paths, with_barred
from epicurus.models.families.curves.levels import CurveSet
from epicurus.models.runtime import once

LogStep = Callable[[Tensor, Tensor], Tensor]
"""From gaps and rises, each with a last axis of `order` steps, to log weights."""


class Chain:
    """The prior's steps as tables by rise. Steps over the same gaps share a table."""

    def __init__(self, curves: CurveSet, direction: int, log_step: LogStep, order: int) -> None:
        self.size, self.order = len(curves.levels), order if curves.grid.points > 1 else 1
        gaps = curves.gaps(direction)
        steps = gaps.unfold(0, order, 1) if len(gaps) >= order else gaps.new_ones(1, order)
        distinct, which = np.unique(steps.numpy(), axis=0, return_inverse=True)
        span = torch.arange(1 - self.size, self.size)
        rises = torch.cartesian_prod(*[span] * order).reshape(-1, order)
        tables = log_step(torch.from_numpy(distinct)[:, None], rises).expand(len(distinct), -1)
        tables = tables.masked_fill(rises[:, 0] < 0, -math.inf) if curves.monotone else tables
        self.which, self.steps = which.ravel(), max(len(gaps) - order + 1, 0)
        self.tables, self.peaks = tables, tables.detach().amax(1, keepdim=True)

    @once
    def _arrays(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """For the chain and for it reversed: the kernel's tables, and the peaks taken out before each knot."""
        from .chain_kernels import LIFT, SMALLEST

        logs, shape = self.tables.detach() - self.peaks, [-1, *[2 * self.size - 1] * self.order]
        backward = (
            logs
            if not self.steps
            else logs.view(shape).flip(list(range(1, self.order + 1))).transpose(1, -1).flatten(1)
        )
        arrays = []
        for table, which in ((logs, self.which), (backward, self.which[::-1].copy())):
            weights = table.clamp(min=SMALLEST).exp().mul_(LIFT).masked_fill_(table <= SMALLEST, 0.0)
            peaks = np.cumsum(np.append(np.zeros(self.order), self.peaks.numpy()[which[: self.steps], 0]))
            arrays.append((table.contiguous().numpy(), weights.contiguous().numpy(), which, peaks[:, None, None]))
        return arrays

    def messages(self, emissions: Tensor, best: bool = False, backward: bool = False) -> Tensor:
        from .chain_kernels import forward

        *tables, peaks = self._arrays[backward]
        values = np.ascontiguousarray(emissions.numpy(force=True)[:: -1 if backward else 1])
        messages = forward(values, *tables, self.order, best)
        return torch.from_numpy(np.add(messages, peaks, out=messages))

    def paths(self, emissions: Tensor) -> "ChainPaths":
        return ChainPaths(self, emissions)


class ChainPaths(Paths):
    """Layer k chooses the level at knot k. A state is the last level, or for order 2 the last two."""

    def __init__(self, chain: Chain, emissions: Tensor) -> None:
        self.chain, self.emissions, self.layers = chain, emissions, len(emissions)

    def step(self, layer: int, states: Any) -> tuple[Tensor, Tensor]:
        chain, size = self.chain, self.chain.size
        levels, last = torch.arange(size), states[:, None] % size
        children = levels + size * last if chain.order == 2 else levels.expand(len(states), -1)
        if layer < chain.order:
            return self.emissions[layer], children
        index = levels - last + size - 1
        if chain.order == 2:
            index = index + (2 * size - 1) * (last - states[:, None] // size + size - 1)
        return self.emissions[layer] + chain.tables[chain.which[layer - chain.order]][index], children

    def _ahead(self, best: bool) -> Tensor:
        """Row k is what follows the state that knot k - 1 ends."""
        after, emissions = (
            (self.chain.messages(self.emissions, True, True) if best else self.after).flip(0),
            self.emissions.detach(),
        )
        combine = torch.amax if best else torch.logsumexp
        if self.chain.order == 2:
            pairs = after[:-1].transpose(1, 2)
            first = combine(pairs[0] + emissions[1], -1).repeat(self.chain.size, 1)
            after = torch.cat([first[None], pairs])
        start = combine(emissions[0] + after[0, 0], -1).expand_as(after[:1])
        return with_barred(torch.cat([start, after]).flatten(1))

    @once
    def sums(self) -> Any:
        return self._ahead(best=False)

    @once
    def maxima(self) -> Any:
        return self._ahead(best=True)

    @once
    def before(self) -> Tensor:
        return self.chain.messages(self.emissions)

    @once
    def after(self) -> Tensor:
        """The messages of the reversed chain."""
        return self.chain.messages(self.emissions, backward=True)

    @property
    def log_total(self) -> Tensor:
        if self.chain.order == 2:
            return super().log_total
        return (self.before[-1, 0] + self.emissions[-1].detach()).logsumexp(0)

    def entropy(self, least: float = 0.0) -> float:
        """log Z less the expected log weight. With one table, the steps of all knots are one scaled matrix product."""
        chain, emissions = self.chain, self.emissions.detach()
        if chain.order == 1 and len(chain.tables) == 1:
            levels = torch.arange(chain.size)
            logs = chain.tables.detach()[0, levels - levels[:, None] + chain.size - 1]
            before, after = self.before[:, 0] + emissions, self.after.flip(0)[:, 0] + emissions
            left, right, weights = before[:-1].softmax(1), after[1:].softmax(1), (logs - logs.max()).exp()
            totals = (left @ weights * right).sum(1)
            if (totals > 1e-200).all():
                steps = ((left @ (weights * logs.nan_to_num(neginf=0.0)) * right).sum(1) / totals).sum()
                fit = ((self.cavities() + emissions).softmax(1) * emissions.nan_to_num(neginf=0.0)).sum()
                return (self.log_total - steps - fit).item()
        return super().entropy(least)

    def cavities(self) -> Tensor:
        """The log total with each knot held at each level, and its own emission left out."""
        if self.chain.order == 1:
            return self.after.flip(0).add_(self.before)[:, 0]
        before, after, emissions = self.before, self.sums[1:, :-1], self.emissions.detach()
        pairs = before[1:] + after[1:].view_as(before[1:]) + emissions[:-1, :, None]
        return torch.cat([after[:1, : self.chain.size], pairs.logsumexp(1)])
