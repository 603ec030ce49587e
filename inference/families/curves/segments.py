"""Exact inference over all ways to cut a sequence into segments: Z(t) = Σ_s Z(s) · L(s..t) · odds(t), in O(n²)."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.k_best import best_first
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.engine import Declined, Engine
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.labels import Trials
from epicurus.models.distributions import Prediction
from epicurus.models.families.curves.priors import Jumps
from epicurus.models.families.curves.segments import SegmentSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.conjugate import Conjugate, EventRates, Shares
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.logspace import double, entropy_of
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once

from .engine import by_group, log_step_of

Block = tuple[Tensor, Tensor, Tensor, Tensor]
"""Some segments: their first knots, the knots after their last, their log probabilities, and their statistics."""


class SegmentEngine(Engine):
    """`odds[c, t]` is the log odds of a segment starting at knot t under strength c; it is 0 at both ends."""

    name = "segments"
    priors = (Jumps, *PENALTIES)
    likelihoods = (Bernoulli, Binomial, Dirichlet, Poisson, Normal)
    problem: BoundModel
    hypotheses: SegmentSet
    log_normaliser = 0.0

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        if problem.labels.classes is not None and len(problem.labels.classes) > 2:
            raise Declined("the segments engine takes two classes at most")
        segments, self.labels, self.knots = self.hypotheses, problem.labels, self.hypotheses.grid.points
        self.leaves: Conjugate = problem.bound_likelihood  # type: ignore[assignment]
        gaps, one = segments.gaps(0)[:, None], torch.ones(self.knots - 1, 1, dtype=torch.int64)
        steps = [log_step_of(problem.model.prior, segments, c)(gaps, one) for c in range(len(segments.strengths))]
        self.odds = torch.nn.functional.pad(torch.stack(steps), (1, 1))
        self.log_shares = -self.odds[:, 1:-1].logaddexp(double(0.0)).sum(1) - math.log(len(steps))
        totals = by_group(problem.x, self.labels.statistics(problem.y), self.knots)
        self.before = torch.cat([torch.zeros_like(totals[:1]), totals.cumsum(0)])
        self.log_base = self.labels.log_base(problem.y).sum().item()
        self.starts, self.ends = self._passes([False, True])
        self.by_strength = self.log_shares.detach() + self.starts[:, -1]
        self.log_total = self.by_strength.logsumexp(0).item()
        self.log_evidence = self.log_total + self.log_base + self._carrier()

    def _carrier(self) -> Tensor:
        """Zero, with the gradient of the log evidence: each term's own, weighted by its posterior probability."""
        terms = double(0.0)
        if self.odds.requires_grad:
            terms = (
                self.by_strength.softmax(0) @ self.log_shares
                + (self._breaks() * self.odds.nan_to_num(neginf=0.0)).sum()
            )
        if self.leaves.log_marginal(self.before[-1]).requires_grad:
            terms = terms + sum(
                weight.exp() @ self.leaves.log_marginal(totals) for _, _, weight, totals in self.segments()
            )
        return terms - terms.detach()

    @once
    def _likelihood(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The likelihood as the kernel takes it: its kind, its settings with the constant last, and its tables."""
        from .segment_kernels import MEANS, RATES, SHARES

        leaves: Any = self.leaves
        shares = isinstance(leaves, Shares)
        most = self.before[-1].sum() if shares or isinstance(leaves, EventRates) else 0
        counts = torch.arange(max(min(int(most), 1 << 22), self.problem.rows) + 1, dtype=torch.float64)
        if shares:
            alpha = double(leaves.concentration)
            settings = torch.stack([alpha, alpha, (2 * alpha).lgamma() - 2 * alpha.lgamma()])
            parts = SHARES, settings, torch.stack([(counts + alpha).lgamma(), (counts + 2 * alpha).lgamma()])
        elif isinstance(leaves, EventRates):
            rate, shape = leaves.settings()
            settings = torch.stack([rate, shape, shape * rate.log() - shape.lgamma()])
            parts = RATES, settings, torch.stack([(counts + shape).lgamma(), (counts + rate).log()])
        else:
            parts = MEANS, torch.cat([leaves.settings(), double([0.0])]), leaves.log_by_rows(counts).repeat(2, 1)
        return parts[0], parts[1].numpy(force=True), parts[2].numpy(force=True)

    def _passes(
        self, backwards: list[bool], odds: Tensor | None = None, sources: Any = None, best: bool = False
    ) -> list[Tensor]:
        """The weight of all before each knot, or backward of all from it on, with the odds of a break there."""
        from .segment_kernels import forward

        odds = (self.odds if odds is None else odds).detach()
        sources = np.arange(len(odds)) if sources is None else sources
        work = self.knots**2 / 2 * (5 + len(odds))
        self.resources.check(f"summing over the segments of {self.knots:,} knots", "use fewer knots", work)
        likelihood, jobs = self._likelihood, []
        for backward in backwards:
            values = np.full(odds.shape, -math.inf)
            values[(sources < 0) | (sources == np.arange(len(odds))), 0] = 0
            before, own = (-self.before.flip(0), odds.flip(1)) if backward else (self.before, odds)
            jobs.append((*likelihood, before.T.contiguous().numpy(), own.contiguous().numpy(), sources, best, values))
        for first, last in self.resources.track(
            spans(self.knots, int(3e8 / work * self.knots) + 1), "Summing over segments"
        ):
            run = partial(lambda first, last, job: forward(*job, first + 1, last + 1), first, last)
            list(self.resources.in_threads(run, jobs) if work > 1e6 else map(run, jobs))
        return [
            torch.from_numpy(job[-1]).flip(1) if backward else torch.from_numpy(job[-1])
            for job, backward in zip(jobs, backwards)
        ]

    def _breaks(self) -> Tensor:
        """The joint probability of each strength and a break at each knot."""
        once = (self.starts + self.ends - self.odds.detach()).nan_to_num(nan=-math.inf, neginf=-math.inf)
        return (once + self.log_shares.detach()[:, None] - self.log_total).exp()

    def tally(self) -> Tensor:
        return torch.cat([self._breaks().sum(0)[1:-1].clamp(max=1), self.by_strength.softmax(0)])

    def break_counts(self, most: int) -> Tensor:
        """The probability of 0, 1, ... `most` breaks."""
        chances = torch.zeros(most + 1, dtype=torch.float64)
        heavy = (self.by_strength > self.log_total - 40).nonzero()[:, 0]
        sources = (np.arange(most + 2) - 1) + (most + 2) * np.arange(len(heavy))[:, None]
        sources[:, 0] = -1
        (values,) = self._passes([False], self.odds[heavy].repeat_interleave(most + 2, 0), sources.ravel())
        return chances + (
            values[:, -1].view(len(heavy), -1)[:, 1:] + self.log_shares[heavy, None] - self.log_total
        ).exp().sum(0)

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        within = torch.where(codes[:, 2:] > 0, self.odds[codes[:, 1], 1:-1], 0.0).sum(1)
        return within + self.log_shares[codes[:, 1]], self.problem.log_likelihood(codes)

    def _onward(self, ends: Tensor, start: int) -> np.ndarray:
        """The score of a segment from `start` to each later knot, with all that follows."""
        return (self.leaves.log_marginal(self.before[start + 1 :] - self.before[start]) + ends[start + 1 :]).numpy(
            force=True
        )

    def _code(self, strength: int, lengths: list[int]) -> Code:
        flags = np.zeros(self.knots, np.int64)
        flags[np.cumsum(lengths) - 1] = 1
        return (0, strength, *flags[:-1].tolist())

    def _best_ends(self, odds: Tensor) -> Tensor:
        return self._passes(
            [True], odds - torch.nn.functional.pad(torch.full((self.knots - 1,), NUDGE), (1, 1)), best=True
        )[0]

    @once
    def _best(self) -> Tensor:
        return self._best_ends(self.odds)

    def _top(self, k: int, ends: Tensor, log_shares: Tensor) -> list[Code]:
        def options(node: Any) -> tuple[np.ndarray, Callable[[int], list[Any]]]:
            if node is None:
                return (log_shares + ends[:, 0]).numpy(force=True), lambda strength: [(strength, 0)]
            strength, start = node
            return self._onward(
                ends[strength], start
            ), lambda more: [(strength, start + more + 1)] * (start + more + 1 < self.knots)

        derivations = ([choice for _, choice in each] for each in itertools.islice(best_first(None, options), k))
        return [self._code(strength, [more + 1 for more in rest]) for strength, *rest in derivations]

    def top(self, k: int) -> list[Code]:
        return self._top(k, self._best, self.log_shares)

    def maximum_likelihood(self) -> Code:
        return self._top(1, self._best_ends(torch.zeros_like(self.odds[:1])), double([0.0]))[0]

    def ties(self) -> int:
        scores, margin, total = self.log_shares + self._best[:, 0], tolerance(self.log_total), 0
        for ends in self._best[scores >= scores.max() - margin]:
            ways = np.array([1] + [0] * self.knots, object)
            for start in (start for start in range(self.knots) if ways[start]):
                onward = self._onward(ends, start)
                ways[start + 1 + np.flatnonzero(onward >= onward.max() - margin)] += ways[start]
            total += ways[-1]
        return total

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        codes = np.zeros((n, self.knots + 2), np.int64)
        codes[:, 1], at = draw(self.by_strength.numpy(), n, generator), np.zeros(n, np.int64)
        while (start := int(at.min())) < self.knots:
            for strength in np.unique(codes[at == start, 1]):
                here = np.flatnonzero((at == start) & (codes[:, 1] == strength))
                at[here] += 1 + draw(self._onward(self.ends[strength], start), len(here), generator)
                codes[here, at[here] + 1] = 1
        return list(map(tuple, codes[:, :-1].tolist()))

    def segments(
        self, log_gain: Callable[[int, int, Tensor], Tensor] | None = None, margin: float = 37
    ) -> Iterator[Block]:
        """The segments that can matter, if `log_gain` bounds what each is then multiplied by."""
        self.resources.check(f"weighing the segments of {self.knots:,} knots", "use fewer knots", 30 * self.knots**2)
        floor = -margin - 2 * math.log(self.knots)
        kept = self.by_strength > self.log_total + (floor if log_gain is None else -math.inf)
        starts, ends = (self.starts + self.log_shares.detach()[:, None] - self.log_total)[kept], self.ends[kept]
        for first, last in self.resources.track(spans(self.knots, (1 << 16) // self.knots), "Weighing segments"):
            with torch.no_grad():
                valid = torch.arange(first + 1, self.knots + 1) > torch.arange(first, last)[:, None]
                totals = (self.before[first + 1 :] - self.before[first:last, None]) * valid[..., None]
                around, scores = (
                    starts[:, first:last, None] + ends[:, None, first + 1 :],
                    self.leaves.log_marginal(totals),
                )
                gain = 0 if log_gain is None else log_gain(first, last, totals)
                start, end = (valid & (around.amax(0) + scores + gain > floor)).nonzero().T
                block = (
                    start + first,
                    end + first + 1,
                    around[:, start, end].logsumexp(0) + scores[start, end],
                    totals[start, end],
                )
            yield block

    def _at_knots(self, quantity: Callable[[Tensor], Tensor]) -> Tensor:
        """For each knot, the posterior mean of a quantity (segments × columns) of the segment that holds it."""
        changes = quantity(self.before[:1]).new_zeros(self.knots + 1, quantity(self.before[:1]).shape[1])
        for start, end, weight, totals in self.segments():
            values = weight.exp()[:, None] * quantity(totals)
            changes.index_add_(0, start, values).index_add_(0, end, values, alpha=-1)
        return changes.cumsum(0)[:-1]

    def entropy(self) -> float:
        fit = sum(weight.exp() @ self.leaves.log_marginal(totals) for _, _, weight, totals in self.segments())
        prior = (
            self.by_strength.softmax(0) @ self.log_shares + (self._breaks() * self.odds.nan_to_num(neginf=0.0)).sum()
        )
        return self.log_total - float(fit + prior)

    def _log_ratios(self, knots: Tensor, y: Tensor, change: int, blocks: Iterator[Block]) -> Tensor:
        """log Z(with each label added, or for change -1 removed) / Z: a term for each segment and row in it."""
        order = knots.argsort()
        statistics, firsts = (
            change * self.labels.statistics(y[order]),
            torch.searchsorted(knots[order], torch.arange(self.knots + 1)),
        )
        result, work = torch.full((len(y),), -math.inf, dtype=torch.float64), 0
        for start, end, weight, totals in blocks:
            lengths = firsts[end] - firsts[start]
            work += 60 * int(lengths.sum())
            # Early blocks have the most and the longest segments: a quarter of the whole is spent in the first tenth.
            share = 1 - (1 - (start.max().item() + 1) / self.knots) ** 3 if len(start) else 1
            self.resources.check(f"scoring {len(y):,} labels", "use fewer knots", work / share)
            weight = weight - self.leaves.log_marginal(totals)
            for some in torch.arange(len(start)).split(
                max(1, (1 << 18) // max(int(lengths.max()) if len(start) else 1, 1))
            ):
                segment = some.repeat_interleave(lengths[some])
                row = (
                    firsts[start[segment]]
                    + torch.arange(len(segment))
                    - (lengths[some].cumsum(0) - lengths[some]).repeat_interleave(lengths[some])
                )
                terms = weight[segment] + self.leaves.log_marginal(totals[segment] + statistics[row])
                peak = result.clamp(min=-1e300).scatter_reduce(0, row, terms, "amax")
                result = peak + (result - peak).exp().index_add(0, row, (terms - peak[row]).exp()).log()
        return result[order.argsort()] + change * self.labels.log_base(y)

    def log_evidence_without(self) -> Tensor:
        x, y = self.problem.x, self.problem.y
        if isinstance(self.labels, Trials):
            return self.log_evidence + self._log_ratios(
                x, y, -1, self.segments(lambda first, last, totals: double(1e300))
            )

        def log_gain(first: int, last: int, totals: Tensor) -> Tensor:
            """A segment's log likelihood is convex in the label removed, so its lowest or highest gains most."""
            gains = []
            for sign in (1, -1):
                extremes = double([-math.inf] * self.knots).scatter_reduce(0, x, sign * y.double(), "amax")[first:]
                inside = torch.arange(first, self.knots) >= torch.arange(first, last)[:, None]
                label = sign * torch.where(inside, extremes, -math.inf).cummax(1).values
                base = self.labels.log_base(label.flatten()).view_as(label)
                gains.append(self.leaves.log_marginal(totals - self.labels.statistics(label)) - base)
            return (torch.maximum(*gains) - self.leaves.log_marginal(totals)).nan_to_num(0.0, 0.0, 0.0)

        units = math.log(getattr(self.labels, "scale", 1.0))
        return self.log_evidence + self._log_ratios(
            x, y, -1, self.segments(lambda *block: log_gain(*block) - units, 42)
        )

    def predict(self, inputs: Tensor) -> Tensor | Distribution:
        label: Any = self.leaves.next_label
        if self.labels.classes is not None:
            return self._at_knots(lambda totals: label(totals).exp()).log()[inputs]
        centre = label(self.before[-1]).mean

        def moments() -> tuple[Tensor, Tensor]:
            def powers(totals: Tensor) -> Tensor:
                each = label(totals)
                return torch.stack([each.mean - centre, each.variance + (each.mean - centre) ** 2], -1)

            gap, square = self._at_knots(powers)[inputs].T
            return centre + gap, square - gap**2

        def log_prob(y: Tensor) -> Tensor:
            y = torch.stack([y, torch.ones_like(y)], -1) if isinstance(self.labels, Trials) else y
            result = self._log_ratios(inputs, y, 1, self.segments(margin=55))
            rare = result + math.log(getattr(self.labels, "scale", 1.0)) < -14
            if rare.any():
                result[rare] = self._log_ratios(inputs[rare], y[rare], 1, self.segments(margin=math.inf))
            return result

        return Prediction(len(inputs), moments, log_prob, partial(self.draw_labels, inputs))

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self._at_knots(lambda totals: entropy_of(self.leaves.next_label(totals))[:, None])[inputs, 0]  # type: ignore[arg-type]
