"""How long the chains run: for a fixed number of sweeps, or in ever longer rounds until their checks pass."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from epicurus.inference.draws.draws import Draws
from epicurus.inference.draws.run import Run
from epicurus.inference.draws.training import Training
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.settings import check_whole

from .chains import Chain, Round, run_round
from .checks import FEWEST_A_CHAIN, Checks, watched_in
from .sampler import Kept, Sampler, State

MOST_CHAINS = 8
"""That are chosen by default."""

GROWTH = (2.0, 8.0)
"""The least and the most by which a round is longer than the last."""

MARGIN = 1.3
"""A round aims this far past what the checks call for, since their figures are noisy and a near miss costs a round."""

BYTES_A_DRAW = 1000
"""Besides its arrays."""

CALLER = 5
"""How far up the stack the user's call of `sample` is."""


class ShortRun(UserWarning):
    """The budget ended before the chains' checks passed."""


@dataclass(frozen=True)
class Request:
    """The settings of `sample` that are not limits."""

    draws: int | None = None
    chains: int | None = None
    sweeps: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_whole("draws", self.draws, 1)
        check_whole("chains", self.chains, 1)
        check_whole("sweeps", self.sweeps, 1)
        check_whole("seed", self.seed, 0)
        if self.chains is not None and self.draws is not None and self.draws % self.chains:
            raise EpicurusError(
                f"{self.chains} chains cannot share {self.draws:,} draws equally: make draws a multiple of chains"
            )


def run_sampler(sampler: Sampler[State], training: Training, request: Request) -> Draws:
    """The draws of the last round. Any before it serve as its warm-up, unless it only tops them up."""
    draws = request.draws or _multiple_of(request.chains or 1, sampler.usual_draws)
    schedule = sampler.schedule(draws)
    count = request.chains or _dividing(draws, schedule.chains)
    each = draws // count
    after_warm_up = schedule.sweeps / count if request.sweeps is None else request.sweeps
    plan = Round(schedule.warm_up, each, max(math.ceil(after_warm_up / each), 1))
    is_fixed = schedule.fixed or request.sweeps is not None

    resources = sampler.resources
    cost = count * max(sampler.operations, 1)
    job = f"sampling for {amount(count * plan.sweeps)} sweeps"
    memory = draws * (BYTES_A_DRAW + 16 * sampler.problem.hypotheses.width)
    resources.check(job, "ask for fewer draws or sweeps", cost * plan.sweeps, memory)

    for_parameters, *generators = np.random.default_rng(request.seed).spawn(count + 1)
    chains = [Chain[State](generator) for generator in generators]
    sweeps = 0
    kept: list[Kept] = []
    carried = 0  # The sweeps behind each draw's averages that earlier rounds hand on.
    while True:
        chains = run_round(sampler, chains, plan)
        sweeps += plan.sweeps
        latest = [draw for chain in chains for draw in chain.kept]
        spacing = carried + plan.spacing
        kept = [_joined(*pair, carried / spacing) for pair in zip(kept, latest)] if carried else latest
        checks = Checks.of(kept, count) if each >= FEWEST_A_CHAIN else None
        if checks is None or checks.passed or is_fixed:
            break
        carried = spacing if schedule.tops_up and checks.mixed else 0
        longer = _next_round(Round(0, each, spacing), checks, resources.budget / cost - sweeps, carried > 0)
        if longer is None:
            break
        plan = longer

    verdict = _verdict(checks, sweeps, is_fixed)
    if checks is not None and not checks.passed and not is_fixed:
        warnings.warn(verdict, ShortRun, stacklevel=CALLER)
    run = Run(sampler.method, count, sweeps, watched_in(kept), None if checks is None else checks.passed, verdict)
    return sampler.draws(kept, training, for_parameters, run)


def _multiple_of(factor: int, least: int) -> int:
    return factor * math.ceil(least / factor)


def _dividing(draws: int, preferred: int) -> int:
    """The number of chains nearest the preferred one that share the draws equally, with enough each to be checked."""
    counts = [n for n in range(2, MOST_CHAINS + 1) if draws % n == 0 and draws // n >= FEWEST_A_CHAIN]
    return 1 if preferred == 1 else min(counts, key=lambda n: abs(n - preferred), default=1)


def _next_round(last: Round, checks: Checks, sweeps_left: float, topping_up: bool) -> Round | None:
    """As long a round as the checks call for and the budget allows, unless that would add nothing to the last."""
    if topping_up:
        wanted = math.ceil(last.spacing * (min(MARGIN * checks.shortfall, GROWTH[1]) - 1))
    else:
        wanted = math.ceil(last.spacing * np.clip(MARGIN * checks.shortfall, *GROWTH))
    spacing = int(min(wanted, sweeps_left / last.draws))
    return Round(0, last.draws, spacing) if spacing > (0 if topping_up else last.spacing) else None


def _joined(earlier: Kept, later: Kept, share: float) -> Kept:
    """The draw from the round that has this `share` of the sweeps or from the other, whichever has more of them.

    Its averages are over both.
    """
    averages = share * np.asarray(earlier.averages) + (1 - share) * np.asarray(later.averages)
    return replace(earlier if share >= 1 / 2 else later, averages=averages)


def _verdict(checks: Checks | None, sweeps: int, is_fixed: bool) -> str:
    length = f"{amount(sweeps)} sweeps of each chain"
    if checks is None:
        return f"After {length}, there are too few draws to check"
    if checks.passed:
        return f"The checks passed after {length} ({checks})"
    if is_fixed:
        return f"The checks had not passed after a fixed {length} ({checks}): more sweeps would be steadier"
    return f"The budget ended before the checks passed, after {length} ({checks}): raise the budget setting"
