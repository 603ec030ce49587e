"""What the samplers of linear and of logistic regressions share: the chain of subsets."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.draws.run import Run
from epicurus.inference.draws.training import Training
from epicurus.inference.families.subsets.draws import SubsetDraws
from epicurus.inference.families.subsets.layout import in_stages, varying_terms
from epicurus.inference.resources import Resources
from epicurus.inference.sampling.sampler import Kept, Sampler, Schedule
from epicurus.models.bound import BoundModel
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.settings import narrow

from .neighbours import nearest_columns
from .priors import OwnPrior, log_counts_by_size, table_by_size

if TYPE_CHECKING:
    from .blocks import Menu, Plan
    from .kernels import Regressions, Subset

BLOCK = 10
BLOCK_UNDER_OWN_PRIOR = 5
"""The most columns that are redrawn together. A prior that must be asked about each subset gets fewer."""
COLD_COLUMNS = 100
LEAST_COLD_SHARE = 0.1
"""A *pass* visits the probable columns, and about so many of the others. A sweep has enough passes for this share of
those. Nearly all the error is in the probable columns, so they must not wait for a long sweep to end."""
CHAINS = 4
WARM_UP = 150
HEAT_MEMORY = 50
"""In sweeps. A column's heat forgets the chain's start."""
TRIAL_SWEEPS = 10
"""A short chain shows how large the subsets will be, and so what a sweep costs."""
TRIES_TO_START = 200

OPERATIONS_A_SWEEP = 3e4
OPERATIONS_A_BLOCK = 4e3
OPERATIONS_A_HOT_BLOCK = 8e3
OPERATIONS_A_BLOCK_UNDER_OWN_PRIOR = 3e5
OPERATIONS_A_PAIR = 5
OPERATIONS_A_ROW = 0.1
"""The last two are for taking one term from another: the fixed cost, and that for each row."""
OPERATIONS_A_CORRELATION = 0.01
"""For each row."""


@dataclass(eq=False)
class Chain:
    """`totals` has the sum of the subset's `chances` over the `sweeps` since the last draw was kept."""

    subset: Subset
    regressions: Regressions
    heat: np.ndarray
    totals: np.ndarray
    sweeps: int = 0
    warmed: int = 0

    @property
    def columns(self) -> np.ndarray:
        """Those of the present subset."""
        return self.subset.members[: self.subset.size[0]]


class SubsetSampler(Sampler[Chain]):
    """`order` has the design's terms as the kernels take them."""

    method = "by Gibbs sampling of blocks of columns"

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.subsets = narrow(problem.hypotheses, SubsetSet)
        self.order, self.bounds = in_stages(*varying_terms(self.subsets))
        self.by_size = table_by_size(problem)
        self.own_prior = OwnPrior(problem) if self.by_size is None else None
        self.regressions = self._regressions()
        self.passes = max(round(LEAST_COLD_SHARE * self.subsets.width / COLD_COLUMNS), 1)
        self.menu = self._menu()
        favoured = self._favoured_size()
        self._afford_warm_up(favoured)
        self.usual_size = max(favoured, self._size_in_a_trial())
        self.operations = self.passes * self._operations(self.usual_size)

    @abstractmethod
    def _regressions(self) -> Regressions:
        """The least-squares problems that a chain starts with."""

    @abstractmethod
    def _log_cost(self) -> float:
        """About how much a column of noise lowers the log likelihood."""

    def _new_chain(self, subset: Subset) -> Chain:
        return Chain(subset, self.regressions, np.zeros(len(subset.flags)), np.zeros(len(subset.flags)))

    def _after_sweep(self, chain: Chain, generator: np.random.Generator) -> None:
        """Redraw whatever else the chain holds."""

    @abstractmethod
    def _kept(self, chain: Chain, log_prior: float) -> tuple[dict[str, float], object]:
        """What to watch besides the size, and any parameters."""

    @abstractmethod
    def _draws(
        self, codes: Tensor, kept: Sequence[Kept], training: Training, generator: np.random.Generator, run: Run
    ) -> SubsetDraws:
        """The kept subsets with their parameters."""

    def _menu(self) -> Menu:
        from .blocks import Menu

        terms = self.subsets.design.factor.numpy().T[self.order]
        operations = OPERATIONS_A_CORRELATION * len(terms) * terms.size
        self.resources.check(f"comparing {len(terms):,} columns", "use fewer columns", operations)
        length = BLOCK if self.own_prior is None else BLOCK_UNDER_OWN_PRIOR
        cold_share = max(COLD_COLUMNS / self.subsets.width, LEAST_COLD_SHARE / self.passes)
        return Menu(*nearest_columns(terms, self.bounds), np.diff(self.bounds), length, min(cold_share, 1.0))

    def _cold_blocks(self) -> int:
        """Those of one pass. They are counted, since a cold column brings its neighbours, if it has any."""
        from .blocks import plan_sweep

        return len(plan_sweep(self.menu, np.zeros(len(self.subsets.free)), np.random.default_rng(0)).lengths)

    def _favoured_size(self) -> int:
        """The most probable size if no column mattered. Past the number of rows, a further column costs nothing."""
        if self.by_size is None:
            return 0
        ranks = np.minimum(np.arange(len(self.by_size)), self.subsets.design.rows)
        return int((self.by_size + log_counts_by_size(self.subsets) - self._log_cost() * ranks).argmax())

    def _afford_warm_up(self, size: int) -> None:
        job = f"sampling regressions on {amount(self.subsets.design.rows)} rows"
        advice = "use fewer rows or columns"
        if size > BLOCK:
            job = f"sampling subsets of about {size:,} columns, as the prior would have them,"
            advice = "set max_size, or use a prior that favours fewer"
        self.resources.check(job, advice, CHAINS * WARM_UP * self.passes * self._operations(size))

    def _size_in_a_trial(self) -> int:
        generator = np.random.default_rng(0)
        chain = self._start(0, generator)
        self.advance(chain, generator, TRIAL_SWEEPS, warming=True)
        return len(chain.columns)

    def _operations(self, size: int) -> float:
        """Those of a pass, where the subsets have about this size."""
        free = len(self.subsets.free)
        hot_blocks = min(2 * size, free / 4)
        blocks = hot_blocks + self._cold_blocks()
        terms = self.bounds[0] + min(size + self.menu.length, free) * self.menu.widths.sum() / self.subsets.width
        rows = len(self.regressions.label) + terms * (self.regressions.g == 0)
        fixed = OPERATIONS_A_BLOCK if self.own_prior is None else OPERATIONS_A_BLOCK_UNDER_OWN_PRIOR
        each = fixed + terms**2 / 2 * (OPERATIONS_A_PAIR + OPERATIONS_A_ROW * rows)
        return float(OPERATIONS_A_SWEEP + blocks * each + hot_blocks * OPERATIONS_A_HOT_BLOCK)

    def schedule(self, draws: int) -> Schedule:
        return Schedule(CHAINS, WARM_UP, 2 * draws, tops_up=True)

    def start(self, generator: np.random.Generator) -> Chain:
        return self._start(2 * self.usual_size + 2, generator)

    def _start(self, most: int, generator: np.random.Generator) -> Chain:
        """A chain at some columns taken at random, up to so many if the prior allows such a subset."""
        from .kernels import Subset

        free = len(self.subsets.free)
        for attempt in range(TRIES_TO_START):
            size = generator.integers(min(most + attempt, self.subsets.max_size) + 1)
            members = generator.permutation(free)
            flags = np.zeros(free, np.bool_)
            flags[members[:size]] = True
            if self._log_prior(flags) > -math.inf:
                chain = self._new_chain(Subset(flags, members, np.array([size]), flags.astype(float)))
                self._after_sweep(chain, generator)
                return chain
        raise EpicurusError(
            f"the prior gave weight zero to {TRIES_TO_START} subsets taken at random, so no chain can start: "
            "use forced and max_size to say which subsets are allowed"
        )

    def _code(self, flags: np.ndarray) -> np.ndarray:
        """A copy of the flags. With no free column, a code still has one number."""
        return flags.copy() if len(flags) else np.zeros(1, np.bool_)

    def _log_prior(self, flags: np.ndarray) -> float:
        if self.by_size is not None:
            return self.by_size[np.count_nonzero(flags)]
        return narrow(self.own_prior, OwnPrior)(self._code(flags)[None]).item()

    def advance(self, state: Chain, generator: np.random.Generator, sweeps: int, warming: bool) -> None:
        from . import blocks, kernels

        chances = state.subset.chances
        for _ in range(sweeps * self.passes):
            plan = blocks.plan_sweep(self.menu, state.heat, generator)
            uniforms = generator.random(len(plan.lengths))
            if self.own_prior is None:
                kernels.sweep(state.regressions, state.subset, plan, self.by_size, uniforms)
            else:
                self._sweep_under(self.own_prior, state, plan, uniforms)
            self._after_sweep(state, generator)
            if warming:
                state.warmed += 1
                state.heat += (chances - state.heat) / min(state.warmed, HEAT_MEMORY * self.passes)
            else:
                state.sweeps += 1
                state.totals += chances

    def _sweep_under(self, prior: OwnPrior, chain: Chain, plan: Plan, uniforms: np.ndarray) -> None:
        """`kernels.sweep`, asking the prior about each subset."""
        from . import kernels

        subset = chain.subset
        for columns, length, room, uniform in zip(*plan, uniforms):
            block = columns[:length]
            route, scores, _ = kernels.score_block(chain.regressions, subset, block, room, self.subsets.max_size)
            if len(scores):
                flags = np.tile(subset.flags, (len(scores), 1))
                flags[:, block] = False
                path: list[int] = []
                for node in range(1, len(scores)):
                    path[route.sizes[node] - 1 :] = [block[route.lasts[node]]]
                    flags[node, path] = True
                scores += prior(flags)
            kernels.redraw(subset, block, route, scores, uniform)

    def keep(self, state: Chain) -> Kept:
        averages = (state.totals / state.sweeps).astype(np.float32)
        state.totals[:] = 0.0
        state.sweeps = 0
        watched, parameters = self._kept(state, self._log_prior(state.subset.flags))
        return Kept(self._code(state.subset.flags), {"size": len(state.columns), **watched}, averages, parameters)

    def draws(self, kept: Sequence[Kept], training: Training, generator: np.random.Generator, run: Run) -> SubsetDraws:
        codes = torch.from_numpy(np.stack([each.code for each in kept])).long()
        tally = torch.from_numpy(np.mean([np.asarray(each.averages) for each in kept], 0, np.float64))
        return self._draws(codes, kept, training, generator, replace(run, tally=tally))
