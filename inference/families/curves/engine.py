"""Exact inference over curves of levels, summed over the direction, the prior's strength and the noise scale."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.k_best import best_first
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.engine import Engine
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.labels import Trials
from epicurus.models.distributions import Prediction
from epicurus.models.errors import ImpossibleData
from epicurus.models.families.curves.levels import CurveSet
from epicurus.models.families.curves.priors import CurvePrior, Jumps, RandomWalk
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.likelihoods.responses import Response
from epicurus.models.logspace import double, entropy_of
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once

from .chains import Chain, LogStep
from .orders import Frontier, Order

Setting = tuple[int, ...]
"""The numbers of a direction, a strength and a noise scale."""
MARGIN = 48.0
"""Settings whose total is this many nats below the largest, even by the bound, add under 1e-16 between them."""


def log_step_of(prior: Any, curves: Any, strength: int, nudge: float = 0.0) -> LogStep:
    """Any prior that the engines for curves take, as a weight for each step."""

    def log_step(gaps: Tensor, rises: Tensor) -> Tensor:
        changes = (rises[..., -1] != 0).double()
        if isinstance(prior, CurvePrior):
            return prior.log_step(curves, prior.strengths(curves)[strength], gaps, rises) - nudge * changes
        return -(prior.cost(changes, changes) + nudge * changes)

    return log_step


def by_group(groups: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add(0, groups, values)


class CurveEngine(Engine):
    name = "curves"
    priors = (Jumps, RandomWalk, *PENALTIES)
    likelihoods = (Bernoulli, Binomial, Poisson, Normal)
    problem: BoundModel
    hypotheses: CurveSet
    log_normaliser = 0.0

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        curves, self.labels = self.hypotheses, problem.labels
        self.response: Response = problem.bound_likelihood  # type: ignore[assignment]
        self.response.check(curves.levels)
        self.order, self.chain = getattr(problem.model.prior, "order", 1), len(curves.grid) == 1
        self.name = "chain" if self.chain else "partial order"
        self.combinations = list(itertools.product(*map(range, curves.settings[:2])))
        points, levels = curves.grid.points, len(curves.levels)
        self.frontier = None if self.chain else Frontier.of(curves, resources)
        self.pass_cost = points * levels ** (self.order + 1) / 6 + 50 * points * levels**self.order
        if self.frontier:
            self.pass_cost = 10 * sum(children.numel() for children in self.frontier.children)
        passes = len(self.combinations) * (1 + min(curves.settings[2], 20))
        tables = min(len(curves.gaps(0).unique()) ** self.order, points) * (2 * levels) ** self.order
        memory = (500 if self.order == 1 else 100) * points * levels**self.order + 80 * len(self.combinations) * tables
        resources.check(
            f"summing over {points:,} knots and {levels} levels", "use fewer", passes * self.pass_cost, memory
        )
        self.totals = by_group(problem.x, self.labels.statistics(problem.y), points)
        self.log_base = self.labels.log_base(problem.y).sum().item()
        self._structures: dict[tuple[int, int, float], Any] = {}
        self._solved: dict[Setting, Any] = {}
        self._bests: dict[Setting, Tensor] = {}
        flat = torch.zeros(levels, dtype=torch.float64).expand(points, -1)
        jobs = [partial(self._structure(*prior).paths, flat) for prior in self.combinations]
        if math.prod(curves.settings) == 1:  # Then the sum with the labels can run beside the one without.
            jobs.append(partial(self.paths, (0, 0, 0), keep=True))
        shares = self._each(lambda job: self._log_total(job()), jobs)
        self.log_shares = dict(
            zip(self.combinations, (-share - math.log(len(self.combinations) * curves.settings[2]) for share in shares))
        )
        found = self._search(lambda setting: self._log_total(self.paths(setting, keep=True))[None], problem.rows)
        self.log_evidence = torch.cat(list(found.values())).logsumexp(0) + self.log_base
        if self.log_evidence.isneginf():
            raise ImpossibleData("no curve on these levels can give these labels: move the levels off 0 and 1")
        total = self.log_evidence.item() - self.log_base
        self.chances = {key: math.exp(value.item() - total) for key, value in found.items() if value > total - 45}

    def _each(self, work: Callable[[Any], Tensor], items: list[Any]) -> list[Tensor]:
        if self.pass_cost * len(items) < 3e6:
            return list(map(work, items))
        return list(
            self.resources.in_threads(
                torch.set_grad_enabled(torch.is_grad_enabled())(work), items, "Summing over curves"
            )
        )

    def _structure(self, direction: int, strength: int, nudge: float = 0.0) -> Any:
        if (direction, strength, nudge) not in self._structures:
            log_step = log_step_of(self.problem.model.prior, self.hypotheses, strength, nudge)
            built = (
                Order(self.frontier, log_step)
                if self.frontier
                else Chain(self.hypotheses, direction, log_step, self.order)
            )
            self._structures[direction, strength, nudge] = built
        return self._structures[direction, strength, nudge]

    def _log_fit(self, totals: Tensor, noise: int) -> Tensor:
        return self.response.log_fit(totals, self.hypotheses.levels, self.hypotheses.noises[noise])

    def paths(self, setting: Setting, nudge: float = 0.0, keep: bool = False) -> Any:
        """The curves of one setting, with the points in its direction's order."""
        if not nudge and setting in self._solved:
            return self._solved[setting]
        direction, strength, noise = setting
        paths = self._structure(direction, strength, nudge).paths(
            self._log_fit(self.totals[self.hypotheses.orders[direction]], noise)
        )
        if keep and math.prod(self.hypotheses.settings) == 1:
            self._solved[setting] = paths
        return paths

    def _log_total(self, paths: Any) -> Tensor:
        """Autograd follows a stored lattice by itself. A chain's gradient is its expected steps and emissions."""
        total = paths.log_total
        if (
            self.frontier
            or not torch.is_grad_enabled()
            or not (paths.emissions.requires_grad or paths.chain.tables.requires_grad)
        ):
            return total
        for layer, (states, mass, log_choices) in enumerate(paths.flows(1e-30) if total > -math.inf else ()):
            weights = paths.step(layer, states)[0].nan_to_num(neginf=0.0)
            total = total + (mass[:, None] * log_choices.exp() * (weights - weights.detach())).sum()
        return total

    def _search(self, evaluate: Callable[[Setting], Tensor], rows: int, floor: Any = None) -> dict[Setting, Tensor]:
        """A vector of log totals or maxima over `rows` labels, for every setting where any entry can matter.

        Apart from rows · log(sd), each entry is convex in 1 / sd², so its chord bounds it between two noise scales.
        Ranges whose bound is under `floor`, or far under the best found, are never opened.
        """
        sd = self.hypotheses.noises.detach()
        precision, last = (sd[0] / sd) ** 2, len(sd) - 1
        found: dict[Setting, Tensor] = {}
        ranges = [(prior, 0, last) for prior in self.combinations]
        while ranges:
            wanted = list(
                {(*prior, noise): None for prior, *ends in ranges for noise in ends if (*prior, noise) not in found}
            )
            found |= zip(wanted, self._each(lambda setting: evaluate(setting) + self.log_shares[setting[:2]], wanted))
            least = torch.stack(list(found.values())).detach().amax(0) - MARGIN if floor is None else floor(found)
            opened = []
            for prior, low, high in (each for each in ranges if each[2] - each[1] > 1):
                sharp, wide = (found[*prior, end].detach() - rows / 2 * precision[end].log() for end in (low, high))
                slope = (sharp - wide) / (precision[low] - precision[high])
                peak = (rows / 2 / (-slope).clamp(min=1e-300)).clamp(precision[high - 1], precision[low + 1])
                if (wide + slope * (peak - precision[high]) + rows / 2 * peak.log() >= least).any():
                    opened += [(prior, low, (low + high) // 2), (prior, (low + high) // 2, high)]
            ranges = opened
        return found

    @once
    def size(self) -> int:
        if not self.frontier:
            return self.hypotheses.count
        flat = Order(self.frontier, lambda gaps, rises: rises[..., 0].double() * 0).paths(
            self.totals.new_zeros(len(self.totals), len(self.hypotheses.levels))
        )
        return math.prod(self.hypotheses.settings) * flat.count_best(1.0)

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        prior, curves = self.problem.model.prior, self.hypotheses
        within = prior.log_within(curves, codes) if isinstance(prior, CurvePrior) else self.log_prior_weights(codes)
        shares = torch.stack([self.log_shares[direction, strength] for direction, strength in codes[:, :2].tolist()])
        return within + shares, self.problem.log_likelihood(codes)

    def _code(self, setting: Setting, path: Any) -> Code:
        return (*setting, *torch.as_tensor(path)[self.hypotheses.orders[setting[0]]].tolist())

    def _rivals(self, gap: float) -> dict[Setting, float]:
        """The best score of each setting that comes within `gap` of the best of all."""

        def floor(found: dict[Setting, Tensor]) -> Tensor:
            return torch.cat(list(found.values())).max() - gap

        found = self._search(self._log_best, self.problem.rows, floor)
        return {setting: value.item() for setting, value in sorted(found.items()) if value >= floor(found)}

    def _log_best(self, setting: Setting) -> Tensor:
        if setting not in self._bests:
            self._bests[setting] = double([self.paths(setting, NUDGE).log_best])
        return self._bests[setting]

    def top_among(self, rivals: dict[Setting, float], k: int) -> list[Code]:
        settings, opened = list(rivals), {}

        def options(node: Any) -> Any:
            if node is None:
                return np.array(list(rivals.values())), lambda choice: [(settings[choice], (0, 0))]
            if node[0] not in opened:
                opened[node[0]] = self.paths(node[0], NUDGE)
            scores, below = opened[node[0]].options(node[1])
            return scores, lambda choice: [(node[0], child) for child in below(choice)]

        derivations = ([choice for _, choice in each] for each in itertools.islice(best_first(None, options), k))
        return [self._code(settings[first], path) for first, *path in derivations]

    def top(self, k: int) -> list[Code]:
        codes = self.top_among(self._rivals(1e-7), k)
        if k == 1 or math.prod(self.hypotheses.settings) == 1:
            return codes
        first, last = torch.add(*self.log_terms(torch.tensor([codes[0], codes[-1]]))).tolist()
        return self.top_among(self._rivals(first - last + 1e-6 if len(codes) == k else math.inf), k)

    def ties(self) -> int:
        margin = tolerance(self.log_evidence.item())
        return sum(self.paths(setting, NUDGE).count_best(margin) for setting in self._rivals(margin))

    def maximum_likelihood(self) -> Code:
        curves, candidates = self.hypotheses, []
        for direction in range(curves.settings[0]):
            free = lambda gaps, rises: -NUDGE * (rises[..., 0] != 0).double()  # noqa: E731
            structure = Order(self.frontier, free) if self.frontier else Chain(curves, direction, free, 1)
            path = structure.paths(self._log_fit(self.totals[curves.orders[direction]], curves.settings[2] - 1)).top(1)[
                0
            ]
            for noise in range(curves.settings[2]):
                code = self._code((direction, 0, noise), path)
                candidates.append(
                    (self._log_fit(self.totals, noise).gather(1, torch.tensor(code[3:])[:, None]).sum().item(), code)
                )
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        settings, codes = list(self.chances), np.empty((n, self.hypotheses.width), np.int64)
        drawn = draw(np.log(list(self.chances.values())), n, generator)
        for index in np.unique(drawn):
            paths = np.array(self.paths(settings[index]).sample(int((drawn == index).sum()), generator))
            codes[drawn == index, :3], codes[drawn == index, 3:] = (
                settings[index],
                paths[:, self.hypotheses.orders[settings[index][0]]],
            )
        return list(map(tuple, codes.tolist()))

    def entropy(self) -> float:
        heavy = {setting: chance for setting, chance in self.chances.items() if chance > 1e-14}
        return sum(
            chance * (self.paths(key).entropy(min(1e-16 / chance, 1e-8)) - math.log(chance))
            for key, chance in self.resources.track(heavy.items(), "Entropy")
        )

    def _cavities(self, setting: Setting) -> Tensor:
        return self.paths(setting).cavities()[self.hypotheses.orders[setting[0]]]

    @once
    def _levels(self) -> tuple[Tensor, Tensor]:
        """The probability of each level at each point; and there, the posterior mean of the noise's variance."""
        parts = self._each(
            lambda key: self._cavities(key).add_(self._log_fit(self.totals, key[2])).softmax(-1), list(self.chances)
        )
        variance = double(list(self.chances.values())) @ self.hypotheses.noises[[key[2] for key in self.chances]] ** 2
        return sum(part.mul_(chance) for part, chance in zip(parts, self.chances.values())), variance  # type: ignore[return-value]

    def tally(self) -> Tensor:
        settings = torch.zeros(self.hypotheses.settings, dtype=torch.float64)
        for setting, chance in self.chances.items():
            settings[setting] = chance
        return torch.cat([self._levels[0].flatten(), settings.flatten()])

    def _log_evidence_changed(self, points: Tensor, y: Tensor, change: int) -> Tensor:
        """The log evidence with each of these labels added, or for change -1 removed."""
        keys, position = np.unique(
            torch.cat([points[:, None], self.labels.statistics(y)], 1).numpy(), axis=0, return_inverse=True
        )
        at, statistics = torch.from_numpy(keys[:, 0]).long(), torch.from_numpy(keys[:, 1:])
        blocks = [slice(*span) for span in spans(len(at), (1 << 18) // len(self.hypotheses.levels))]
        work = 3 * len(self.chances) * (2 * self.pass_cost + 8 * len(at) * len(self.hypotheses.levels))
        self.resources.check(f"scoring {len(at):,} labels", "use fewer levels or a given sd", work)

        def evaluate(setting: Setting) -> Tensor:
            cavities, totals = self._cavities(setting), self.totals[at] + change * statistics
            return torch.cat(
                [(cavities[at[some]] + self._log_fit(totals[some], setting[2])).logsumexp(-1) for some in blocks]
            )

        total = torch.stack(list(self._search(evaluate, self.problem.rows + change).values())).logsumexp(0)
        return total[position.ravel()] + self.log_base + change * self.labels.log_base(y)

    def log_evidence_without(self) -> Tensor:
        return self._log_evidence_changed(self.problem.x, self.problem.y, -1)

    def _label_at_levels(self) -> Any:
        return self.response.next_label(self.hypotheses.levels, self._levels[1].sqrt())

    def predict(self, inputs: Tensor) -> Tensor | Distribution:
        chances, label = self._levels[0], self._label_at_levels()
        if self.labels.classes is not None:
            return (chances @ label.probs).log()[inputs]

        def moments() -> tuple[Tensor, Tensor]:
            mean = chances @ label.mean
            return mean[inputs], (chances * (label.variance + (label.mean - mean[:, None]) ** 2)).sum(1)[inputs]

        def log_prob(y: Tensor) -> Tensor:
            y = torch.stack([y, torch.ones_like(y)], -1) if isinstance(self.labels, Trials) else y
            return self._log_evidence_changed(inputs, y, 1) - self.log_evidence

        return Prediction(len(inputs), moments, log_prob, partial(self.draw_labels, inputs))

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return (self._levels[0] @ entropy_of(self._label_at_levels().logits))[inputs]
