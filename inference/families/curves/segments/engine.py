"""Exact inference over all the ways to cut a sequence into segments, in time that grows with knots²."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.k_best import Choices, best_first
from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.engine import Declined, Engine
from epicurus.inference.families.curves.terms import LogStep, as_training_labels, free_step, log_steps, nudged
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction, Predictive
from epicurus.models.families.curves.codes import SETTINGS, SHAPE, STRENGTH, Setting
from epicurus.models.families.curves.priors import Jumps
from epicurus.models.families.curves.segments import SegmentSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.logspace import double, entropy_of
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .passes import LabelSequence
from .ratios import log_ratios_with, log_ratios_without
from .sums import SegmentSums

Node = tuple[int, int] | None
"""In the search for the best hypotheses: a strength and a segment's first knot, or None before any choice."""


class SegmentEngine(Engine[Tensor]):
    """Sums come from `sums`. Rankings and draws go along the knots, choosing where each segment stops."""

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
        self.sequence = LabelSequence(problem, resources)
        self.likelihood = self.sequence.likelihood
        self.knots = self.sequence.knots
        self._log_steps = log_steps(problem.model.prior, self.hypotheses)
        self.sums = SegmentSums(self.sequence, self._log_odds(self._log_steps))
        log_base = self.likelihood.labels.log_base(problem.y).sum().item()
        self.log_evidence = self.sums.differentiable_log_total() + log_base

    def _log_odds(self, strengths: Sequence[LogStep]) -> Tensor:
        """The log odds of a segment that starts at each knot: strengths × (knots + 1), with 0 at both ends."""
        spacings = self.hypotheses.spacings(0)[:, None]
        one_jump = torch.ones(len(spacings), 1, dtype=torch.int64)
        return torch.nn.functional.pad(torch.stack([log_step(spacings, one_jump) for log_step in strengths]), (1, 1))

    def tally(self) -> Tensor:
        breaks = self.sums.break_chances().sum(0)[1:-1]
        return torch.cat([breaks.clamp(max=1), self.sums.strength_chances])

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        strengths = codes[:, STRENGTH]
        within = torch.where(codes[:, SHAPE] > 0, self.sums.log_odds[strengths, 1:-1], 0.0).sum(1)
        return within + self.sums.log_shares[strengths], self.problem.log_likelihood(codes)

    def _best_after(self, strengths: Sequence[LogStep]) -> Tensor:
        return self.sequence.best_after(self._log_odds([nudged(log_step) for log_step in strengths]))

    @once
    def _best(self) -> Tensor:
        return self._best_after(self._log_steps)

    def _top(self, k: int, best_after: Tensor, log_shares: Tensor) -> list[Code]:
        """The first choice is of a strength. Each of the rest is how many more knots a segment has after its first."""

        def options(node: Node) -> Choices[Node]:
            if node is None:
                return (log_shares + best_after[:, 0]).numpy(force=True), lambda strength: [(strength, 0)]
            strength, start = node

            def opened(more: int) -> list[Node]:
                stop = start + 1 + more
                return [(strength, stop)] if stop < self.knots else []

            return self.sequence.onward(start, best_after[strength]), opened

        codes = []
        for derivation in itertools.islice(best_first(None, options), k):
            strength, *more = (choice for _, choice in derivation)
            stops = np.cumsum(np.add(more, 1))
            flags = np.zeros(self.knots - 1, np.int64)
            flags[stops[:-1] - 1] = 1
            codes.append((*Setting(0, strength, 0), *flags.tolist()))
        return codes

    def top(self, k: int) -> list[Code]:
        return self._top(k, self._best, self.sums.log_shares)

    def maximum_likelihood(self) -> Code:
        return self._top(1, self._best_after([free_step]), double([0.0]))[0]

    def ties(self) -> int:
        within = tolerance(self.sums.log_total)
        scores = self.sums.log_shares + self._best[:, 0]
        return sum(self._count_best(best_after, within) for best_after in self._best[scores >= scores.max() - within])

    def _count_best(self, best_after: Tensor, within: float) -> int:
        """The number of ways to cut the knots in which every segment is this near to the best choice."""
        ways_to = np.zeros(self.knots + 1, object)  # Python's ints never overflow.
        ways_to[0] = 1
        for start in range(self.knots):
            if ways_to[start]:
                scores = self.sequence.onward(start, best_after)
                ways_to[start + 1 + np.flatnonzero(scores >= scores.max() - within)] += ways_to[start]
        return ways_to[-1]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """The draws go along the knots together, so that those at one knot share its scores."""
        strengths = draw(self.sums.log_strength_chances.numpy(), n, generator)
        reached = np.zeros(n, np.int64)
        # The last segment stops too, which takes one more flag than a code has.
        codes = np.zeros((n, SETTINGS + self.knots), np.int64)
        codes[:, STRENGTH] = strengths
        flags = codes[:, SHAPE]
        while (start := int(reached.min())) < self.knots:
            for strength in np.unique(strengths[reached == start]):
                here = np.flatnonzero((reached == start) & (strengths == strength))
                scores = self.sequence.onward(start, self.sums.after[strength])
                reached[here] += 1 + draw(scores, len(here), generator)
                flags[here, reached[here] - 1] = 1
        return list(map(tuple, codes[:, :-1].tolist()))

    def entropy(self) -> float:
        return self.sums.entropy()

    def log_evidence_without(self) -> Tensor:
        return self.log_evidence + log_ratios_without(self.sums, self.problem.x, self.problem.y)

    def _log_classes(self, totals: Tensor) -> Tensor:
        return narrow(self.likelihood.next_label(totals), Tensor)

    def _next_number(self, totals: Tensor) -> Distribution:
        return narrow(self.likelihood.next_label(totals), Distribution)

    def _moments(self, knots: Tensor) -> tuple[Tensor, Tensor]:
        """`mixture_moments` would visit every knot of every segment. Moments about one centre need only be summed."""
        centre = self._next_number(self.sequence.running[-1]).mean

        def about_centre(totals: Tensor) -> Tensor:
            label = self._next_number(totals)
            offset = label.mean - centre
            return torch.stack([offset, label.variance + offset**2], -1)

        offset, square = self.sums.mean_at_knots(about_centre)[knots].T
        return centre + offset, square - offset**2

    def predict(self, inputs: Tensor) -> Predictive:
        labels = self.likelihood.labels
        if labels.classes is not None:
            return self.sums.mean_at_knots(lambda totals: self._log_classes(totals).exp()).log()[inputs]

        def log_prob(y: Tensor) -> Tensor:
            return log_ratios_with(self.sums, inputs, as_training_labels(labels, y))

        return Prediction(len(inputs), partial(self._moments, inputs), log_prob, partial(self.draw_labels, inputs))

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self.sums.mean_at_knots(lambda totals: entropy_of(self._log_classes(totals))[:, None])[inputs, 0]
