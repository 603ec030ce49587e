"""Exact inference over all decision trees up to a depth."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.cache import Key
from epicurus.inference.engine import Engine
from epicurus.inference.posterior import Posterior
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.distributions import Prediction
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import Cart, TreeSet
from epicurus.models.hypotheses import Code
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.conjugate import MeanAndVariance
from epicurus.models.likelihoods.numeric import Bernoulli, Normal
from epicurus.models.logspace import double, entropy_of, log_rising
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once

from .cells import Cells

if TYPE_CHECKING:
    from .choices import Choices
    from .sums import Forest, Sums


CELLS = Key[Cells]("tree cells")


def _cells(problem: BoundModel, resources: Resources) -> Cells:
    """H is fixed by all the training rows; those beyond the labels given take part without one."""

    def make() -> Cells:
        trees: Any = problem.hypotheses
        classes = problem.labels.classes
        count = 1 if classes is None else len(classes)
        of_row = np.full(len(trees.x), count)
        of_row[: problem.rows] = 0 if classes is None else problem.y.numpy()
        return Cells.of(trees.tests.passes(trees.x), of_row, count, classes is None)

    return resources.cache.get(CELLS, make)


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    """Choose the depth if none was given."""
    space: Any = problem.model.space
    if space.max_depth is not None:
        return problem
    depth = _cells(problem, resources).deepest(min(space.work, resources.budget), resources.memory / 2)
    model = replace(problem.model, space=replace(space, max_depth=depth))
    return replace(problem, model=model, hypotheses=problem.hypotheses.with_depth(depth))  # type: ignore[attr-defined]


def log_weights(prior: Prior, trees: TreeSet) -> Tensor:
    """The log weight of stopping and of splitting at each depth: depths × 2."""
    if isinstance(prior, Cart):
        return prior.log_chances(trees.depth)
    cost = prior.cost(double(1.0), double(trees.split_bits))  # type: ignore[attr-defined]
    return torch.stack([torch.zeros_like(cost), -cost]).expand(trees.depth, 2)


def _for_kernels(weights: Tensor, share: bool, heat: float = 1.0) -> np.ndarray:
    prior = np.tile([0.0, 0.0, share, heat], (len(weights) + 2, 1))
    prior[: len(weights), :2] = weights.numpy(force=True)
    return prior


class TreeEngine(Engine):
    name = "trees"
    priors = (Cart, *PENALTIES)
    likelihoods = (Dirichlet, Bernoulli, Normal)
    problem: BoundModel
    hypotheses: TreeSet

    def __init__(self, problem: BoundModel, resources: Resources, solved: list[Sums] | None = None) -> None:
        super().__init__(problem, resources)
        self.leaves: Any = problem.bound_likelihood
        self.numeric = isinstance(self.leaves, MeanAndVariance)
        tables = self._tables()
        self.forest = solved[0].forest if solved else self._forest(*(table.numpy(force=True) for table in tables))
        weights = log_weights(problem.model.prior, self.hypotheses)
        self.sums, *alone = solved or self.forest.solve(np.stack(self._variants(problem.model.prior)))
        self.log_normaliser = alone[0].log_total if alone else 0.0

        def gradients() -> list[np.ndarray]:
            by_prior = self.sums.prior_gradient() - (alone[0].prior_gradient() if alone else 0)
            needed = any(table.requires_grad for table in tables)
            return [by_prior, *(self.sums.table_gradients() if needed else map(torch.zeros_like, tables))]

        value = self.sums.log_total - self.log_normaliser + self.leaves.labels.log_base(problem.y).sum().item()
        self.log_evidence = with_gradients(value, [weights, *tables], gradients)

    def _variants(self, prior: Prior) -> list[np.ndarray]:
        """The prior with the labels, and if it has to be normalised, without them."""
        weights, cart = log_weights(prior, self.hypotheses), isinstance(prior, Cart)
        return [_for_kernels(weights, cart)] + [_for_kernels(weights, cart, heat=0.0)] * (not cart)

    def siblings(self, problems: list[BoundModel]) -> Iterator[Engine] | None:
        at_once = int(self.resources.memory / 300 / sum(map(len, self.forest.cells.bits)))
        return itertools.chain.from_iterable(
            self._together(problems[slice(*span)]) for span in spans(len(problems), at_once)
        )

    def _together(self, problems: list[BoundModel]) -> list[Engine]:
        variants = [self._variants(each.model.prior) for each in problems]
        solved = iter(self.forest.solve(np.concatenate(variants)))
        return [TreeEngine(each, self.resources, [next(solved) for _ in own]) for each, own in zip(problems, variants)]

    def _tables(self) -> list[Tensor]:
        """The likelihood as `Data` holds it."""
        counts = torch.arange(len(self.hypotheses.x) + 2, dtype=torch.float64)
        if self.numeric:
            return [torch.zeros_like(counts), self.leaves.log_by_rows(counts), self.leaves.settings()]
        alpha = double(self.leaves.concentration)
        return [log_rising(alpha, counts), -log_rising(alpha * len(self.leaves.labels.classes), counts), double([])]

    def _forest(self, by_class: np.ndarray, by_rows: np.ndarray, normal: np.ndarray) -> Forest:
        cells = _cells(self.problem, self.resources)
        cells.require(self.hypotheses.depth, self.resources)
        from epicurus.inference.families.trees.kernels.fringe import Data

        from .sums import Forest

        tests, words = cells.tests.shape
        columns = np.zeros((words, -(-max(tests, 1) // 8) * 8), np.uint64)
        columns[:, :tests] = cells.tests.T
        z, passes = np.zeros(64 * words * self.numeric), np.zeros((0, 0), np.uint8)
        if self.numeric:
            z[cells.places[: self.problem.rows]] = self.leaves.labels.statistics(self.problem.y)[:, 1].numpy()
            passes = np.unpackbits(cells.tests.view(np.uint8), axis=1, bitorder="little").T.copy()
        logs = np.log(np.maximum(np.arange(tests + 1), 1))
        data = Data(
            columns, cells.starts, by_class, by_rows, np.append(-math.inf, by_rows[1:]), logs, normal, z, passes
        )
        return Forest(cells, data, self.hypotheses.depth, self.resources)

    @once
    def size(self) -> int:
        return self.sums.count()

    @property
    def footprint(self) -> float:
        return 1e5 + self.forest.cells.cost(self.forest.depth)[1] / 2

    def choices(self, sums: Any = None) -> Choices:
        from .choices import Choices

        return Choices(sums or self.sums)

    def top(self, k: int) -> list[Code]:
        return self.choices().top(k)

    def ties(self) -> int:
        return self.choices().ties()

    def maximum_likelihood(self) -> Code:
        flat = _for_kernels(torch.zeros(self.forest.depth, 2), share=False)
        return self.choices(self.forest.solve(flat[None])[0]).top(1)[0]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        return self.choices().sample(n, generator)

    def entropy(self) -> float:
        return float(self.sums.expectations[2])

    def tally(self) -> Tensor:
        splits = self.sums.expectations[0]
        return torch.from_numpy(np.stack([splits[0], splits.sum(0)], -1))

    def _batches(self, rows: int, least: float, densities: bool = False) -> Iterable[slice]:
        """As many query rows at once as there is room for."""
        operations, memory = self.sums.cost_over_leaves(rows, least, densities)
        self.resources.check(f"averaging over the leaves for {rows:,} rows", "use a smaller max_depth", operations)
        length = max(min(int(self.resources.memory / 2 / memory), 1 << 15), 16)
        return self.resources.track([slice(*span) for span in spans(rows, length)], "Rows")

    def _least(self, smallest: float) -> float:
        """A weight so light that all the terms below it are under 1e-16 of `smallest`."""
        return 1e-16 * smallest / (1 + math.comb(max(self.forest.tests, 2 * self.forest.depth), self.forest.depth))

    def average(self, x: Tensor, payoff: str, *more: str, classes: range = range(1)) -> Tensor:
        """The posterior mean of what each row's leaf gives it: (payoffs × classes) × rows."""
        from .kernels import queries as kernels

        channels = np.array([(getattr(kernels, name), k) for name in (payoff, *more) for k in classes])
        if self.numeric:
            settings, smallest = self.forest.data.normal, 1e-3
        else:
            alpha = double(self.leaves.concentration).item()
            settings = np.array([alpha, alpha * len(self.leaves.labels.classes), 0.0])
            smallest = alpha / (self.problem.rows + settings[1])
        rows, row_of = distinct_rows(x.numpy())
        result, least = np.zeros((len(channels), len(rows))), self._least(smallest)
        for batch in self._batches(len(rows), least):
            passes = self.hypotheses.tests.passes(torch.from_numpy(rows[batch]))
            result[:, batch] = sum(self.sums.over_leaves(kernels.average, passes, least, channels, settings, least))
        return torch.from_numpy(result[:, row_of])

    def _log_ratios(self, x: Tensor, y: Tensor, step: float, least: float) -> Tensor:
        """log Z(with each numeric label added, or for step -1 removed) / Z."""
        from epicurus.inference.families.trees.kernels.queries import densities

        z, result = self.leaves.labels.statistics(y)[:, 1].numpy(), np.full(len(x), -math.inf)
        log_least = math.log(least) if least else -math.inf
        for batch in self._batches(len(x), least * (step > 0), densities=True):
            # A light route can matter once an outlier is removed, so there only single leaves are skipped.
            arguments = self.hypotheses.tests.passes(x[batch]), least * (step > 0), z[batch].copy(), step, log_least
            for part in self.sums.over_leaves(densities, *arguments):
                result[batch] = np.logaddexp(result[batch], part)
        return torch.from_numpy(result) + step * self.leaves.labels.log_base(y)

    def predict(self, inputs: Tensor) -> Tensor | Distribution:
        if not self.numeric:
            classes = len(self.leaves.labels.classes)
            # With an ordinary prior no share is tiny, so the first can be found by subtraction.
            first = int(double(self.leaves.concentration) > 1e-5 * self.problem.rows)
            shares = self.average(inputs, "SHARE", classes=range(first, classes))
            return torch.cat([1 - shares.sum(0, keepdim=True)] * first + [shares]).T.clamp(min=0).log()
        labels = self.leaves.labels

        def moments() -> tuple[Tensor, Tensor]:
            mean, square, variance = self.average(inputs, "MEAN", "SQUARE", "VARIANCE")
            return labels.location + labels.scale * mean, labels.scale**2 * (variance + square - mean**2)

        def log_prob(y: Tensor) -> Tensor:
            result = self._log_ratios(inputs, y, 1.0, self._least(1e-8))
            rare = result + math.log(labels.scale) < math.log(1e-6)
            if rare.any():
                result[rare] = self._log_ratios(inputs[rare], y[rare], 1.0, 0.0)
            return result

        return Prediction(len(inputs), moments, log_prob, partial(self.draw_labels, inputs))

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        return self.average(inputs, "ENTROPY", classes=range(len(self.leaves.labels.classes))).sum(0)

    def log_evidence_without(self) -> Tensor:
        x, y = self.problem.x, self.problem.y
        if self.numeric:
            return self.log_evidence + self._log_ratios(x, y, -1.0, self._least(1e-3))
        inverse = self.average(x, "INVERSE_SHARE", classes=range(len(self.leaves.labels.classes)))
        return self.log_evidence + inverse.gather(0, y[None])[0].log()


@dataclass(frozen=True)
class Explanation:
    """Why one row gets its prediction.

    `rules` lists leaves that the row may fall in: each one's probability, and what it predicts. `uncertainty` is the
    prediction's entropy in nats, or for numbers its variance; `from_tree` is the part that comes from not knowing the
    tree, and the rest would remain if it were known.
    """

    rules: pd.DataFrame
    uncertainty: float
    from_tree: float

    def __repr__(self) -> str:
        lines = [f"{weight:7.2%}  {rule}  ->  {says}" for rule, weight, says in self.rules.itertuples(index=False)]
        rest = f"{max(1 - self.rules['weight'].sum(), 0):7.2%}  all other rules"
        share = f"{self.from_tree / self.uncertainty:.0%} of the uncertainty comes from not knowing the tree"
        return "\n".join([*lines, rest, share])


class TreePosterior(Posterior):
    """A posterior over trees."""

    _problem: BoundModel

    @property
    def depth(self) -> int:
        """The greatest depth in H: the one given, or the one that `infer` chose."""
        return self.model.space.max_depth

    @torch.no_grad()
    def explain(self, row: Any, rules: int = 5) -> Explanation:
        """The rules that carry one row's prediction. A beam search finds them, and each weight is exact."""
        engine, x = self._engine, self._problem.encode(row)
        if len(x) != 1:
            raise EpicurusError(f"explain takes one row, not {len(x)}")
        if not isinstance(engine, TreeEngine):
            raise EpicurusError("explain needs the tree engine: use Cart or a size prior, and leave engine at 'auto'")
        trees = engine.hypotheses
        passes, training = trees.tests.passes(x)[:, 0], trees.tests.passes(self._problem.x)
        found = engine.choices().rules(passes, max(4 * rules, 20))
        statistics, table = engine.leaves.labels.statistics(self._problem.y), []
        for tests in sorted(found, key=found.__getitem__, reverse=True)[:rules]:
            inside = (training[list(tests)] == passes[list(tests), None]).all(0)
            text = " and ".join(trees.tests.text(test, passes[test]) for test in sorted(tests)) or "always"
            table.append((text, found[tests], str(engine.leaves.describe(statistics[inside].sum(0)))))
        if engine.numeric:
            mean, square, variance = engine.average(x, "MEAN", "SQUARE", "VARIANCE")[:, 0]
            total, part = double([variance + square - mean**2, square - mean**2]) * engine.leaves.labels.scale**2
        else:
            total = entropy_of(engine.predict(x))[0]  # type: ignore[arg-type]
            part = total - engine.expected_entropy(x)[0]
        return Explanation(pd.DataFrame(table, columns=["rule", "weight", "says"]), float(total), max(float(part), 0.0))
