"""Exact inference over all the ways to cut a sequence into segments, in time that grows with knots²."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, RARE_LABEL, SEGMENT_WITH_LABEL, SEGMENT_WITHOUT_LABEL
from epicurus.inference.algorithms.k_best import Choices, best_first
from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.draws.parameters.base import distinct_codes
from epicurus.inference.engine import Declined, Engine
from epicurus.inference.families.curves.terms import LogStep, as_training_labels, free_step, log_steps, nudged
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import FromDensity, Prediction, Predictive, mixture_moments
from epicurus.models.families.curves.codes import DIRECTION, NOISE, SETTINGS, SHAPE, STRENGTH, Setting
from epicurus.models.families.curves.lines import Lines
from epicurus.models.families.curves.priors import Jumps
from epicurus.models.families.curves.segment_set import SegmentSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.logspace import double, entropy_of
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import Lock
from epicurus.models.settings import narrow

from .counts import CountSequence
from .lines import line_sequences
from .passes import Pass, run
from .sequence import Block, LabelSequence, Meter, Ratios
from .sums import SegmentSums

Node = tuple[int, int, int] | None
"""In the search for the best hypotheses: a sequence, a strength and a segment's first knot; None before any choice."""

BestAfter = dict[int, Tensor]
"""By the number of a sequence, the log weight of the best way to cut it from each knot on: strengths × (knots + 1)."""

PREDICT = "predict(x)"
NEARLY_TIED = 1e-6
"""Nats that cover both rounding and the nudges, when a sequence's total is compared with a hypothesis's score."""


def sequences_of(problem: BoundModel, resources: Resources) -> Sequence[LabelSequence]:
    """The labels under each trend and correlation, numbered as `sequence_numbers` has them."""
    if isinstance(problem.bound_likelihood, Lines):
        return line_sequences(problem, resources)
    return [CountSequence(problem, resources)]


def sequence_numbers(segments: SegmentSet, codes: Tensor) -> Tensor:
    """The number of each hypothesis's trend and correlation."""
    return codes[:, DIRECTION] * len(segments.choices.noise) + codes[:, NOISE]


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
        self.sequences = sequences_of(problem, resources)
        self.labels = self.sequences[0].likelihood.labels
        self.knots = self.hypotheses.groups
        self._log_steps = log_steps(problem.model.prior, self.hypotheses)
        self.sums = SegmentSums(self.sequences, self._log_odds(self._log_steps))
        log_base = problem.total(self.labels.log_base(problem.y)).item()
        self.log_evidence = self.sums.differentiable_log_total() + log_base
        self._best: BestAfter = {}
        self._lock = Lock()

    def _log_odds(self, strengths: Sequence[LogStep]) -> Tensor:
        """The log odds of a segment that starts at each knot: strengths × (knots + 1), with 0 at both ends."""
        spacings = self.hypotheses.spacings(0)[:, None]
        one_jump = torch.ones(len(spacings), 1, dtype=torch.int64)
        return torch.nn.functional.pad(torch.stack([log_step(spacings, one_jump) for log_step in strengths]), (1, 1))

    def _setting(self, number: int, strength: int) -> Setting:
        trend, correlation = divmod(number, len(self.hypotheses.choices.noise))
        return Setting(trend, strength, correlation)

    def tally(self) -> Tensor:
        breaks = self.sums.break_chances().sum(0)[1:-1]
        trends, strengths, correlations = self.hypotheses.settings
        settings = self.sums.log_chances.exp().view(trends, correlations, strengths).transpose(1, 2)
        return torch.cat([breaks.clamp(max=1), settings.flatten()])

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        strengths = codes[:, STRENGTH]
        within = torch.where(codes[:, SHAPE] > 0, self.sums.log_odds[strengths, 1:-1], 0.0).sum(1)
        if not len(codes):
            return within, within
        # The strength is the prior's alone, so hypotheses that differ only in that are fitted once.
        fitted = codes.index_fill(1, torch.tensor(STRENGTH), 0)
        first, position = distinct_codes(fitted)
        return within + self.sums.log_shares[strengths], self.problem.log_likelihood(fitted[first])[position]

    def _best_after(self, numbers: Sequence[int], strengths: Sequence[LogStep]) -> BestAfter:
        log_odds = self._log_odds([nudged(log_step) for log_step in strengths])
        return dict(zip(numbers, run([Pass(self.sequences[number], log_odds, best=True) for number in numbers])))

    def _rivals(self, log_chance: float) -> BestAfter:
        """For the sequences that could have a hypothesis this probable: none is more probable than its settings."""
        numbers = self.sums.above(log_chance - NEARLY_TIED)
        with self._lock:
            self._best |= self._best_after([number for number in numbers if number not in self._best], self._log_steps)
        return {number: self._best[number] for number in numbers}

    def _top(self, k: int, rivals: BestAfter, log_shares: Tensor) -> list[Code]:
        """The first choice is of the settings. Each of the rest is how many knots a segment has after its first."""
        settings = list(itertools.product(rivals, range(len(log_shares))))

        def options(node: Node) -> Choices[Node]:
            if node is None:
                scores = torch.cat([log_shares + best_after[:, 0] for best_after in rivals.values()])
                return scores.numpy(force=True), lambda choice: [(*settings[choice], 0)]
            number, strength, start = node

            def opened(more: int) -> list[Node]:
                stop = start + 1 + more
                return [(number, strength, stop)] if stop < self.knots else []

            return self.sequences[number].onward(start, rivals[number][strength]), opened

        codes = []
        for derivation in itertools.islice(best_first(None, options), k):
            setting, *more = (choice for _, choice in derivation)
            stops = np.cumsum(np.add(more, 1))
            flags = np.zeros(self.knots - 1, np.int64)
            flags[stops[:-1] - 1] = 1
            codes.append((*self._setting(*settings[setting]), *flags.tolist()))
        return codes

    def _log_chance(self, code: Code) -> float:
        return (torch.add(*self.log_terms(torch.tensor([code]))) - self.log_evidence).item()

    def top(self, k: int) -> list[Code]:
        codes = self._top(k, self._rivals(self.sums.log_chances.max().item()), self.sums.log_shares)
        if len(self.sequences) == 1:
            return codes
        # Another sequence matters only if it may beat the last of these.
        return self._top(
            k, self._rivals(self._log_chance(codes[-1]) if len(codes) == k else -math.inf), self.sums.log_shares
        )

    def maximum_likelihood(self) -> Code:
        return self._top(1, self._best_after(range(len(self.sequences)), [free_step]), double([0.0]))[0]

    def ties(self) -> int:
        within = tolerance(self.sums.log_total)
        rivals = self._rivals(self._log_chance(self.top(1)[0]))
        scores = {number: self.sums.log_shares + best_after[:, 0] for number, best_after in rivals.items()}
        least = max(each.max().item() for each in scores.values()) - within
        return sum(
            self._count_best(self.sequences[number], best_after, within)
            for number in rivals
            for best_after in rivals[number][scores[number] >= least]
        )

    def _count_best(self, sequence: LabelSequence, best_after: Tensor, within: float) -> int:
        """The number of ways to cut the knots in which every segment is this near to the best choice."""
        ways_to = np.zeros(self.knots + 1, object)  # Python's ints never overflow.
        ways_to[0] = 1
        for start in range(self.knots):
            if ways_to[start]:
                scores = sequence.onward(start, best_after)
                ways_to[start + 1 + np.flatnonzero(scores >= scores.max() - within)] += ways_to[start]
        return ways_to[-1]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """The draws of one sequence go along the knots together, so that those at one knot share its scores."""
        numbers, strengths = divmod(draw(self.sums.log_chances.flatten().numpy(), n, generator), len(self._log_steps))
        # The last segment stops too, which takes one more flag than a code has.
        codes = np.zeros((n, SETTINGS + self.knots), np.int64)
        codes[:, :SETTINGS] = list(map(self._setting, numbers, strengths))
        flags = codes[:, SHAPE]
        for number in np.unique(numbers):
            after = self.sums.after[number].numpy()
            reached = np.where(numbers == number, 0, self.knots)
            while (start := int(reached.min())) < self.knots:
                (scores,) = self.sequences[number].scores(start, start + 1)
                for strength in np.unique(strengths[reached == start]):
                    here = np.flatnonzero((reached == start) & (strengths == strength))
                    reached[here] += 1 + draw(scores + after[strength, start + 1 :], len(here), generator)
                    flags[here, reached[here] - 1] = 1
        return list(map(tuple, codes[:, :-1].tolist()))

    def entropy(self) -> float:
        return self.sums.entropy()

    def _log_ratios(self, nats: float, ratios_of: Callable[[LabelSequence], Ratios], labels: int, query: str) -> Tensor:
        """The sum over the segments that `sums.segments(nats)` gives, for so many labels."""
        meter = Meter(self.resources, self.knots, labels, query)

        def work_for(number: int) -> Callable[[Block], np.ndarray]:
            ratios = ratios_of(self.sequences[number])
            meter.start_sequence()
            return lambda block: ratios(block, meter.charge)

        return double(reduce(np.logaddexp, self.sums.in_threads(nats, work_for)))

    def log_evidence_without(self) -> Tensor:
        """An improbable segment may be so only because of the label that is left out, so each is offered."""
        floor = self.sums.floor(SEGMENT_WITHOUT_LABEL)
        rows = self.problem.rows
        return self.log_evidence + self._log_ratios(math.inf, lambda each: each.without_labels(floor), rows, "loo()")

    def _log_predictive(self, knots: Tensor, y: Tensor) -> Tensor:
        """The log probability, or density, of each new label at its knot."""
        labels = as_training_labels(self.labels, y)

        def summed(nats: float, rows: Tensor) -> Tensor:
            return self._log_ratios(nats, lambda each: each.with_labels(knots[rows], labels[rows]), len(rows), PREDICT)

        log_ratios = summed(SEGMENT_WITH_LABEL, torch.arange(len(y)))
        rare = (log_ratios + self.sequences[0].log_unit < -RARE_LABEL).nonzero()[:, 0]
        if len(rare):
            log_ratios[rare] = summed(math.inf, rare)
        return log_ratios

    def _moments(self, knots: Tensor) -> tuple[Tensor, Tensor]:
        # A segment that holds a wild label adds to a variance by the square of that label.
        segments = self.sums.segments(NEGLIGIBLE + 2 * math.log1p(self.sequences[0].widest))
        parts = [self.sequences[number].moments(blocks) for number, blocks in segments.items()]
        mean, variance = mixture_moments(*(torch.stack(each) for each in zip(*parts)))
        return mean[knots], variance[knots]

    def _mean_of_classes(self, quantity: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """The posterior mean, for each row, of a function of the log probabilities of its classes."""
        means = narrow(self.sequences[0], CountSequence).mean_at_knots(self.sums.segments()[0], quantity)
        return means[self.hypotheses.points_of(inputs)]

    def predict(self, inputs: Tensor) -> Predictive:
        if self.labels.classes is not None:
            return self._mean_of_classes(torch.exp, inputs).log()
        knots = self.hypotheses.points_of(inputs)
        log_prob = partial(self._log_predictive, knots)
        moments = partial(self._moments, knots)
        # There is a sequence of lines for each trend and correlation, and only their densities have a quick kernel.
        of_lines = FromDensity(self.labels, knots, self._log_predictive, moments)
        cdf = partial(self._cdf_of_counts, knots) if isinstance(self.sequences[0], CountSequence) else of_lines
        return Prediction(len(inputs), moments, log_prob, partial(self.draw_labels, inputs), cdf)

    def _cdf_of_counts(self, knots: Tensor, values: Tensor) -> Tensor:
        sequence = narrow(self.sequences[0], CountSequence)
        meter = Meter(self.resources, self.knots, values.numel(), PREDICT)
        return sequence.cdf(self.sums.segments()[0], knots, values, meter.charge)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self._mean_of_classes(lambda log_classes: entropy_of(log_classes)[:, None], inputs)[:, 0]
