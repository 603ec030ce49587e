"""The exact posterior over the programs of a chart, under any likelihood of what they say."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import BYTES_A_TRACKED_CELL, OPERATIONS_A_CELL, failure
from epicurus.inference.resources import Resources, by_draws
from epicurus.models.bound import BoundModel
from epicurus.models.data.labels import Numbers
from epicurus.models.distributions import Predictive
from epicurus.models.errors import EpicurusError, amount
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, entropy_of, log_add, log_sum
from epicurus.models.runtime import once

from .chart import SMALLER, chart_of
from .forecast import Blocks, Forecast
from .language import Language
from .refining import View, views
from .scoring import Scorer
from .spelling import best_programs, drawn_programs
from .sums import Sums


class ChartEngine(Engine[Tensor]):
    """The programs of a root share their likelihood, so the posterior of a root is its prior mass times that.

    `log_masses`, `log_fits` and `log_chances` have one entry for each root.
    """

    name = "grammar"
    differentiable = True
    problem: BoundModel

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.language = self.language_of(problem)
        self.chart = chart_of(self.language, problem.x, self.size, resources)
        self.for_new_rows = resources.for_new_rows(self.chart.cost.operations)
        self.scorer = Scorer(problem, self.chart, self.language.reading)
        self.log_weights = self.language.log_weights(problem.model.prior)
        self.sums = Sums(self.chart, self.log_weights.detach().numpy())
        self.log_masses = self.sums.tracked(self.log_weights)
        log_normaliser = log_sum(self.log_masses)
        if log_normaliser.isneginf():
            raise EpicurusError("the prior gives every hypothesis weight zero")
        self.log_fits = self.fit()
        if not (self.log_fits < math.inf).all():
            raise EpicurusError("the prior or the likelihood gave NaN or +inf for some hypothesis")
        log_joints = self.log_masses + self.log_fits
        self.set_totals(log_sum(log_joints), log_normaliser)
        if self.log_evidence.isneginf():
            raise failure(problem, self.survived())
        self.log_chances = log_joints.detach().log_softmax(0)

    @staticmethod
    @abstractmethod
    def language_of(problem: BoundModel) -> Language:
        """The problem's programs."""

    @property
    def footprint(self) -> float:
        return super().footprint + self.chart.cost.memory

    def _by_block(
        self, job: str, roots: np.ndarray, more_rows: int = 0, advice: str = SMALLER, limits: Resources | None = None
    ) -> Iterator[np.ndarray]:
        """The roots in blocks, unless it is over the limits to score them."""
        numbers = len(roots) * (self.problem.rows + more_rows)
        is_tracked = self.scorer.is_tracked or (more_rows and self.log_weights.requires_grad)
        kept = numbers * BYTES_A_TRACKED_CELL if torch.is_grad_enabled() and is_tracked else 0
        (limits or self.resources).check(
            f"{job} {amount(self.size)} {self.language.noun}", advice, numbers * OPERATIONS_A_CELL, kept
        )
        return iter(self.resources.track(list(self.scorer.blocks(roots, more_rows)), job.capitalize()))

    @property
    def _allowed(self) -> np.ndarray:
        """The roots that the prior allows."""
        return np.flatnonzero(self.log_masses.detach().numpy() > -math.inf)

    def fit(self) -> Tensor:
        """Each root's log likelihood."""
        every = np.arange(len(self.chart.roots))
        return torch.cat([self.scorer.log_fits(some) for some in self._by_block("scoring", every)])

    def survived(self) -> int:
        """The most rows, from the first on, that one program gives positive probability."""
        allowed = map(self.scorer.allows, self._by_block("scoring", self._allowed))
        return max(int(each.long().cumprod(1).sum(1).max()) for each in allowed)

    @once
    def _best(self) -> np.ndarray:
        return self.sums.best()

    def _ranked(self, sums: Sums, best: np.ndarray, log_fits: Tensor, k: int) -> list[Code]:
        """The k best programs. Every root has a program as good as its score, so k roots suffice."""
        scores = best[self.chart.roots] + log_fits.detach().numpy()
        step = tolerance(scores.max())
        # Scores that differ by rounding tie, and then the smaller program is first.
        scores = np.round((scores - scores.max()) / step) * step - NUDGE * self.chart.root_sizes
        floor = np.partition(scores, -min(k, len(scores)))[-min(k, len(scores))]
        heavy = np.flatnonzero((scores >= floor) & (scores > -math.inf))
        heavy = heavy[np.argsort(-scores[heavy], kind="stable")[:k]]
        programs = best_programs(sums, best, self.chart.roots[heavy], scores[heavy], k)
        return [self.language.code(program) for program in programs]

    def top(self, k: int) -> list[Code]:
        return self._ranked(self.sums, self._best, self.log_fits, k)

    def best_in(self, root: int) -> Code:
        """The most probable program of one root."""
        (program,) = best_programs(self.sums, self._best, self.chart.roots[[root]], np.zeros(1), 1)
        return self.language.code(program)

    def maximum_likelihood(self) -> Code:
        even = Sums(self.chart, np.zeros(len(self.log_weights)))
        return self._ranked(even, even.best(), self.log_fits, 1)[0]

    def ties(self) -> int:
        scores = self._best[self.chart.roots] + self.log_fits.detach().numpy()
        return self.sums.count(scores >= scores.max() - tolerance(scores.max()), self._best)

    def possible(self) -> int:
        return self.sums.count(self.log_chances.numpy() > -math.inf)

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        sizes, starts = np.unique(self.chart.root_sizes, return_index=True)
        log_counts = torch.from_numpy(self.chart.counts[self.chart.roots]).log()
        by_level = torch.stack([log_counts, log_counts + self.log_fits.detach()]).tensor_split(starts[1:].tolist(), 1)
        totals = torch.stack([level.logsumexp(1) for level in by_level], 1)
        return double(sizes), totals[0], totals[1]

    def entropy(self) -> float:
        return entropy_of(self.log_chances).item() + self.sums.entropy(self.log_chances.exp().numpy())

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        cells = self.chart.roots[draw(self.log_chances.numpy(), n, generator)]
        return [self.language.code(program) for program in drawn_programs(self.sums, cells, generator)]

    def log_evidence_without(self) -> Tensor:
        """No root is skipped: a light one may fit all but one row."""
        total = double(-math.inf)
        for some in self._by_block("leave-one-out over", self._allowed, 2 * self.problem.rows, by_draws("loo()")):
            total = log_add(total, log_sum(self.log_masses[some, None] + self.scorer.log_without(some), 0))
        return total - self.tracked_normaliser

    def views(self, x: Tensor, log_terms: np.ndarray, log_lost: float) -> Iterator[View]:
        """Views that have each of the rows x once. Given a term for each root, they leave out under exp(log_lost)."""
        return views(self.sums, self.log_weights, x, log_terms, log_lost - math.log(len(self.chart)), self.for_new_rows)

    def _blocks(self, view: View) -> Blocks:
        log_total = self.log_evidence + self.tracked_normaliser
        log_chances = view.log_masses + self.log_fits[view.origins] - log_total
        parts = np.arange(len(view.origins))
        for some in self._by_block("predicting with", parts, len(view.rows), by_draws("predict(x)"), self.for_new_rows):
            said = view.said._replace(roots=view.said.roots[some])
            yield log_chances[some, None], self.scorer.predictive(view.origins[some], said)

    def _forecast(self, x: Tensor) -> Forecast:
        return Forecast(x, lambda rows, lost: self.views(rows, self.log_chances.numpy(), lost), self._blocks, [])

    def predict(self, inputs: Tensor) -> Predictive:
        labels = self.problem.labels
        if labels.predicted == "class":
            return self._forecast(inputs).log_classes()
        return self._forecast(inputs).numbers(math.log(labels.scale) if isinstance(labels, Numbers) else 0.0)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self._forecast(inputs).expected_entropy()
