"""The exact posterior of trees that lie in several parts. A tree's probability is the sum of its probabilities in them.

The search loads numba, which is slow, so it is imported only where it is needed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.engine import Engine, Solves
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import Resources
from epicurus.inference.unions.mixture import ENTROPY_TOLERANCE, QUICKLY_LISTED
from epicurus.inference.unions.parts import Solved
from epicurus.inference.unions.weighted import Weighted, WeightedSum
from epicurus.models.bound import BoundModel, ModelParts
from epicurus.models.distributions import Prediction, Predictive, Shortcuts, mixture_moments
from epicurus.models.distributions.cumulative import Cdf
from epicurus.models.distributions.integrals import TOLERANCE
from epicurus.models.families.trees import TreeSet
from epicurus.models.families.trees.hypotheses import MOST_LISTED
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.conjugate import ClassShares
from epicurus.models.likelihoods.one_of import terms_of
from epicurus.models.logspace import double, entropy_of, log_sum
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from ..engine import TreeEngine
from ..node_prior import flat_prior
from .parts import names_of, nested, parts_of

if TYPE_CHECKING:
    from ..predictions import ClassQueries
    from ..regression import NumberQueries
    from ..sums import Sums
    from .search import Search, Term


class TreeUnionEngine(WeightedSum[Tensor]):
    """A resolution's share of the prior is its total weight, which under `Cart` is the same for all."""

    name = "trees"
    problem: BoundModel
    hypotheses: TreeSet

    def __init__(self, problem: BoundModel, resources: Resources, engines: Sequence[Engine] | None = None) -> None:
        """`engines` has the solution of each of `parts_of`, if they have been found."""
        self.trees = nested(narrow(problem.hypotheses, TreeSet))
        self.tree_parts = parts_of(problem)
        self.engines = engines or [TreeEngine(part.problem, resources) for part in self.tree_parts]
        totals = [part.log_share + engine.tracked_normaliser for part, engine in zip(self.tree_parts, self.engines)]
        self._log_total_weight = log_sum(torch.stack(totals))
        log_shares = torch.stack(totals) - self._log_total_weight
        super().__init__(problem, resources, list(map(Solved, self.engines)), log_shares)

    @classmethod
    def objection(cls, model: ModelParts) -> str | None:
        objections = (TreeEngine.objection(replace(model, likelihood=each)) for each in terms_of(model.likelihood))
        return next(filter(None, objections), None)

    def _engine(self, part: int) -> TreeEngine:
        return narrow(self.engines[part], TreeEngine)

    def siblings(self, problems: Sequence[BoundModel]) -> Iterator[Engine]:
        by_part = zip(*([part.problem for part in parts_of(problem)] for problem in problems))
        solved = [self._engine(part).siblings(own) for part, own in enumerate(by_part)]
        return (TreeUnionEngine(problem, self.resources, own) for problem, own in zip(problems, zip(*solved)))

    def whole_code(self, part: int, code: Code) -> Code:
        return tuple(self.trees.from_part(self.tree_parts[part].resolution, torch.tensor([code]))[0].tolist())

    def part_inputs(self, part: int, inputs: Tensor) -> Tensor:
        return self.trees.rows_in_part(self.tree_parts[part].resolution, inputs)

    def relative_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The tree engine takes no baseline off."""
        log_weights, log_likelihoods = self.problem.log_terms(codes, self.log_prior_weights)
        return log_weights - self._log_total_weight, log_likelihoods

    @property
    def floor(self) -> float:
        """No leaf gives a class less than a known probability, so a part under 1e-16 of that is skipped."""
        leaves = self.problem.bound_likelihood
        if not isinstance(leaves, ClassShares):
            return super().floor
        concentration = double(leaves.concentration).item()
        least = concentration / (self.problem.examples + concentration * len(leaves.labels.classes))
        return math.log(least / len(self.parts)) - NEGLIGIBLE

    @property
    def _by_need(self) -> bool:
        """Whether the parts can be asked for no more precision than their weights need."""
        return all(isinstance(engine, TreeEngine) for engine in self.engines) and not self.tracking

    def _classes(self, each: Weighted) -> ClassQueries:
        return self._engine(each.part).classes(each.weight)

    def _numbers(self, each: Weighted) -> NumberQueries:
        return self._engine(each.part).numbers(each.weight)

    def _heaviest_first(self) -> list[Weighted]:
        return sorted(self.alive, key=lambda each: -each.log_weight)

    def predict(self, inputs: Tensor) -> Predictive:
        if not self._by_need:
            return super().predict(inputs)
        if self.problem.labels.classes is not None:
            return self.mean(lambda each: self._classes(each).probabilities(self.part_inputs(each.part, inputs))).log()
        moments = partial(self._mean_and_variance, inputs)
        log_prob = partial(self._log_densities, inputs)
        draw = partial(self._draws, inputs)
        shortcuts = Shortcuts(partial(self._mean_label, inputs), partial(self._ranked_labels, inputs))
        return Prediction(len(inputs), moments, log_prob, draw, self._cdf(inputs), shortcuts=shortcuts)

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        if not self._by_need:
            return super().expected_entropy(inputs)
        return self.mean(lambda each: self._classes(each).expected_entropy(self.part_inputs(each.part, inputs)))

    def _mean_label(self, inputs: Tensor) -> Tensor:
        return self.mean(lambda each: self._numbers(each).mean(self.part_inputs(each.part, inputs)))

    def _cdf(self, inputs: Tensor) -> Cdf:
        @cache
        def of_part(each: Weighted) -> Cdf:
            return self._numbers(each).cdf(self.part_inputs(each.part, inputs))

        # A part that is lighter than the error of the others' integrals is left out.
        heavy = self.heavy(math.log(TOLERANCE / len(self.parts)))
        shares = double([each.log_weight for each in heavy]).softmax(0)
        return lambda values: torch.stack([of_part(each)(values) for each in heavy], -1) @ shares

    def _mean_and_variance(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        heavy = self.heavy()
        moments = [self._numbers(each).mean_and_variance(self.part_inputs(each.part, inputs)) for each in heavy]
        means, variances = map(torch.stack, zip(*moments))
        return mixture_moments(double([[each.weight] for each in heavy]), means, variances)

    def _log_densities(self, inputs: Tensor, y: Tensor) -> Tensor:
        total = torch.full_like(y, -math.inf)
        for part, log_weight, _ in self._heaviest_first():
            own = self._engine(part).numbers().log_densities(self.part_inputs(part, inputs), y, total - log_weight)
            total = total.logaddexp(log_weight + own)
        return total

    def _draws(self, inputs: Tensor, n: int) -> Tensor:
        """Each draw has one part for all the rows, as it has one tree."""
        parts = torch.multinomial(self.log_weights.exp(), n, replacement=True)
        draws = torch.empty(n, len(inputs), dtype=torch.float64)
        for part in parts.unique().tolist():
            drawn = parts == part
            draws[drawn] = self.engines[part].draw_labels(self.part_inputs(part, inputs), int(drawn.sum()))
        return draws

    def _ranked_labels(self, inputs: Tensor, draws: int, rank: int) -> tuple[Tensor, Tensor]:
        from ..many_rows.tails import Part, ranked_labels

        counts = torch.multinomial(self.log_weights.exp(), draws, replacement=True).bincount().tolist()
        parts = [Part(self.engines[part], self.part_inputs(part, inputs), n) for part, n in enumerate(counts) if n]
        return ranked_labels(parts, rank)

    def _log_ratios_without(self) -> Tensor:
        total = torch.full((self.problem.rows,), -math.inf, dtype=torch.float64)
        for part, log_weight, _ in self._heaviest_first():
            engine = self._engine(part)
            own = engine.numbers().log_ratios_without(engine.problem.x, engine.problem.y, total - log_weight)
            total = total.logaddexp(log_weight + own)
        return total

    def relative_without(self) -> Tensor:
        """Leaving out a class raises a part's evidence by at most 1 / that probability. A number has no such bound."""
        if not self._by_need:
            return super().relative_without()
        if self.problem.labels.classes is None:
            return self.relative_evidence + self._log_ratios_without()

        def ratios(each: Weighted) -> Tensor:
            problem = self.tree_parts[each.part].problem
            return self._classes(each).ratios_without(problem.x, problem.y)

        return self.relative_evidence + self.mean(ratios).log()

    @once
    def size(self) -> int:
        # Reversed, so that each resolution ends up with its first likelihood. Any would give the same count.
        engines = {part.resolution: engine for part, engine in zip(self.tree_parts[::-1], self.engines[::-1])}
        count = sum(engine.size for engine in engines.values())
        for resolution, shared in enumerate(self.trees.shared_trees()):
            problem = narrow(engines[resolution].problem, BoundModel)
            count -= TreeEngine(replace(problem, hypotheses=shared), self.resources).size
        return count

    def tally(self) -> Tensor:
        def by_whole_test(each: Weighted) -> Tensor:
            own = each.engine.tally(each.weight) if isinstance(each.engine, TreeEngine) else each.engine.tally()
            tests = self.trees.whole_choices(self.tree_parts[each.part].resolution)[1:] - 1
            return own.new_zeros(len(self.trees.tests), *own.shape[1:]).index_add(0, tests, own)

        return self.mean(by_whole_test)

    def entropy(self) -> float:
        """H(tree) = H(part, tree) - H(part | tree). The last term is not a sum over nodes, so only a list gives it.

        Where the trees are too many, this is H(part, tree), which is higher by no more than H(part).
        """
        if entropy_of(self.log_weights) > ENTROPY_TOLERANCE:
            most = min(QUICKLY_LISTED / self.problem.operations, MOST_LISTED / self.trees.width)
            if self.size <= most:
                return Enumeration(self.problem, self.resources).entropy()
        return super().entropy()

    def _term(self, part: int, log_share: float, sums: Sums | None = None) -> Term:
        """A part's term in the log of Σ share · (prior weight, or under other sums theirs) · likelihood."""
        from .search import Term

        engine = self._engine(part)
        left_out_of_sums = engine.log_evidence.item() + engine.log_normaliser - engine.sums.log_total
        whole_choices = self.trees.whole_choices(self.tree_parts[part].resolution).numpy()
        return Term(log_share + left_out_of_sums, engine.choices(sums), whole_choices)

    def _contenders(self, floor: float) -> list[int]:
        """The parts in which some tree's log joint probability is not negligible beside a floor."""
        return [part for part, best in enumerate(self._bests) if best > floor - NEGLIGIBLE]

    def _joint_term(self, part: int) -> Term:
        return self._term(part, self.log_shares[part].item() - self.engines[part].log_normaliser)

    @once
    def _bests(self) -> list[float]:
        """The log joint probability of each part together with its best tree."""
        offsets = self.log_weights + self.log_evidence.item()
        sums = (self._engine(part).sums for part in range(len(self.engines)))
        return [offset + own.log_bests[0][0] - own.log_total for offset, own in zip(offsets.tolist(), sums)]

    def _search(self, terms: Sequence[Term], floor: float) -> Search:
        """A search for the trees that tie with a floor or beat it. Its scores are nudged, and a floor's need not be."""
        from .search import Search

        return Search(terms, floor - tolerance(floor) - NUDGE * self.trees.width)

    def top(self, k: int) -> list[Code]:
        # The sum's kth best scores at least what any one part's kth best does there.
        leader = self._bests.index(max(self._bests))
        own = self.engines[leader].top(k)
        floor = -math.inf
        if len(own) == k:
            floor = (self.log_shares[leader] + torch.add(*self.parts[leader].log_terms(torch.tensor(own[-1:])))).item()
        contenders = self._contenders(floor)
        if contenders == [leader]:
            return [self.whole_code(leader, code) for code in own]
        return self._search(list(map(self._joint_term, contenders)), floor).top(k, self.trees.width)

    def ties(self) -> int:
        from .search import Search

        [best] = self.top(1)
        score = self.log_joints([best]).item()
        floor = score - tolerance(score) - NUDGE * sum(map(bool, best))
        contenders = self._contenders(floor)
        if len(contenders) == 1:
            return self.engines[contenders[0]].ties()
        return Search(list(map(self._joint_term, contenders)), floor).count()

    def maximum_likelihood(self) -> Code:
        codes = [self._best_fit(resolution) for resolution in range(len(self.trees.parts))]
        return self.best_first(codes, self.problem.log_likelihood(torch.tensor(codes)))[0]

    def _best_fit(self, resolution: int) -> Code:
        """The tree of one resolution with the highest sum of likelihoods."""
        terms = []
        for number, part in enumerate(self.tree_parts):
            if part.resolution == resolution:
                recurrence = self._engine(number).recurrence
                [by_likelihood] = recurrence.solve([flat_prior(recurrence.depth)])
                terms.append(self._term(number, part.log_share.item(), by_likelihood))
        return self._search(terms, max(term.best for term in terms)).top(1, self.trees.width)[0]


def _taken_apart(problem: BoundModel, solver: Solves) -> list[tuple[float, TreeUnionEngine]]:
    """A problem solved part by part, under each prior that its own is a sum of, with that prior's probability."""
    log_joints, unions = [], []
    for log_share, prior in problem.model.prior.parts(problem.hypotheses):
        own = problem.with_prior(prior)
        unions.append(TreeUnionEngine(own, solver.resources, [solver.solve(part.problem) for part in parts_of(own)]))
        log_joints.append(log_share + unions[-1].log_evidence)
    return list(zip(torch.stack(log_joints).softmax(0).tolist(), unions))


def part_weights(engine: Engine, solver: Solves) -> pd.Series:
    """The posterior probability of each part of any solved problem on trees."""
    problem = narrow(engine.problem, BoundModel)
    names = pd.Index(names_of(parts_of(problem)), name="part")
    if len(names) == 1:
        return pd.Series(1.0, names, name="probability")
    unions = [(1.0, engine)] if isinstance(engine, TreeUnionEngine) else _taken_apart(problem, solver)
    weights = torch.stack([share * union.log_weights.exp() for share, union in unions]).sum(0)
    return pd.Series(weights.numpy(), names, name="probability")


def with_one_likelihood(engine: Engine, solver: Solves) -> list[tuple[float, Engine]]:
    """The `components` of any solved problem on trees, each with one likelihood. Enumeration alone has them summed."""
    problem = narrow(engine.problem, BoundModel)
    if engine.why_enumerated is None or len(terms_of(problem.model.likelihood)) == 1:
        return engine.components()
    unions = _taken_apart(problem, solver)
    return [(share * weight, part) for share, union in unions for weight, part in union.components()]
