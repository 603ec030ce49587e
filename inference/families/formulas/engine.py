"""Exact inference over all Boolean formulas up to a size. Formulas of one size and behaviour form a *cell*, and tie."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.error_counts import ErrorCounting
from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.cache import Key
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import EpicurusError, ImpossibleData, OverBudget, amount
from epicurus.models.families.formulas import Formulas, FormulaSet
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, log_sum
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.problem import Hypothesis

from .behaviours import MOST_COUNTED, Behaviours, Speller, distinct

USUAL_SIZE, USUAL_WORK = 16, 1e9


BEHAVIOURS = Key[Behaviours]("behaviours")


def _behaviours(problem: BoundModel, resources: Resources) -> Behaviours:
    """On every point if there are at most four inputs, and otherwise on the different training rows."""

    def make() -> Behaviours:
        inputs = problem.x.shape[1]
        if inputs <= 4:
            return Behaviours(np.array(list(itertools.product([False, True], repeat=inputs))).T)
        return Behaviours(distinct_rows(problem.x.numpy())[0].T)

    return resources.cache.get(BEHAVIOURS, make)


def settle(problem: BoundModel, resources: Resources, listed: bool) -> BoundModel:
    formulas: Any = problem.hypotheses
    if problem.model.space.max_size is not None:  # type: ignore[attr-defined]
        return problem
    found = _behaviours(problem, resources)
    while len(found.levels) <= USUAL_SIZE and formulas.count_of(len(found.levels)) < MOST_COUNTED:
        operations, memory = found.next_cost()
        if found.work + operations > min(USUAL_WORK, resources.budget) or memory > resources.memory / 4:
            break
        found.grow()
    size = len(found.levels) - 1
    return replace(
        problem, model=replace(problem.model, space=Formulas(size)), hypotheses=FormulaSet(formulas.tests, size)
    )


class FormulaEngine(ErrorCounting):
    name = "formulas"
    priors = PENALTIES
    hypotheses: FormulaSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        formulas = self.hypotheses
        self.found = self._grown(_behaviours(problem, resources), resources)
        self.levels = self.found.levels[1 : formulas.max_size + 1]
        self.bits, self.sizes, self.log_counts = self._cells(self.found)
        sizes = torch.arange(formulas.max_size + 1, dtype=torch.float64)
        self.size_weights = -problem.model.prior.cost(sizes, formulas.bits_of(sizes))  # type: ignore[attr-defined]
        log_normaliser = log_sum(self.log_counts + self.size_weights[self.sizes])
        self.scores = self.size_weights[self.sizes] + self.by_errors[self.errors]
        self.log_evidence, self.log_normaliser = (
            log_sum(self.log_counts + self.scores) - log_normaliser,
            log_normaliser.item(),
        )
        if self.log_evidence.isneginf():
            raise problem.emptied_at(self._last_survivor())
        self.log_chances = (self.log_counts + self.scores).detach().log_softmax(0)

    def _grown(self, found: Behaviours, resources: Resources) -> Behaviours:
        formulas = self.hypotheses
        job = f"summing over {amount(formulas.count)} formulas"
        if formulas.count_of(formulas.max_size) >= MOST_COUNTED:
            raise OverBudget(f"{job} is past the 2^108 that can be counted exactly: use a smaller max_size")
        while len(found.levels) <= formulas.max_size:
            (operations, memory), left = found.next_cost(), formulas.max_size - len(found.levels)
            # Behaviours multiply from size to size until they run out, so look ahead before any long step.
            growth = min(
                len(found.levels[-1].bits) / max(len(found.levels[-2].bits), 1),
                2.0 ** min(found.points.shape[1], 99) / max(len(found.levels[-1].bits), 1),
            )
            ahead = max(growth, 1) ** min(left, 1) if operations > 1e8 and not found.dense else 1
            resources.check(job, "use a smaller max_size", found.work + operations * ahead, memory * ahead)
            found.grow()
        return found

    def _cells(self, found: Behaviours) -> tuple[np.ndarray, Tensor, Tensor]:
        levels = found.levels[1 : self.hypotheses.max_size + 1]
        sizes = torch.arange(1, len(levels) + 1).repeat_interleave(torch.tensor([len(level.bits) for level in levels]))
        return (
            np.vstack([level.bits for level in levels]),
            sizes,
            double(np.concatenate([level.counts for level in levels])).log(),
        )

    @staticmethod
    def _positions(found: Behaviours, x: Tensor) -> np.ndarray:
        """Each row's place among the points, or -1."""
        count = found.points.shape[1]
        position = distinct_rows(np.vstack([found.points.T, x.numpy()]))[1]
        place = np.full(len(position), -1)
        place[position[:count]] = np.arange(count)
        return place[position[count:]]

    def _blocks(self, found: Behaviours, bits: np.ndarray) -> Any:
        return (
            (slice(*span), found.says(bits[slice(*span)]))
            for span in spans(len(bits), (1 << 21) // (found.points.shape[1] + 1))
        )

    def _errors_of(self, found: Behaviours, bits: np.ndarray, inputs: Any = slice(None)) -> Tensor:
        y = self.problem.y.numpy()
        excess = np.bincount(self._positions(found, self.problem.x[:, inputs]), 1 - 2 * y, found.points.shape[1])
        return torch.from_numpy(
            np.concatenate([says @ excess for _, says in self._blocks(found, bits)]) + y.sum()
        ).long()

    def count_errors(self) -> Tensor:
        return self._errors_of(self.found, self.bits)

    def _last_survivor(self) -> int:
        alive = self.bits
        for row, (point, label) in enumerate(
            zip(self._positions(self.found, self.problem.x).tolist(), self.problem.y.tolist())
        ):
            alive = alive[alive[:, point // 64] >> np.uint64(point % 64) & np.uint64(1) == label]
            if not len(alive):
                return row
        raise ImpossibleData()

    def _extended(self, new: np.ndarray) -> list[Behaviours]:
        """The behaviours on the training rows and some new ones: on all at once, or if that is dearer on each."""
        singly = 4 * len(new) * (self.found.work + 1e6)
        try:
            limits = replace(self.resources, budget=min(singly, self.resources.budget))
            return [self._grown(Behaviours(np.hstack([self.found.points, new.T])), limits)]
        except OverBudget:
            self.resources.check(f"predicting {len(new):,} new rows", "use a smaller max_size", singly)
        return (self._grown(Behaviours(np.hstack([self.found.points, row[:, None]])), self.resources) for row in new)  # type: ignore[return-value]

    def _splits(self, log_tables: list[Tensor], x: Tensor) -> Tensor:
        new = distinct_rows(x.numpy()[self._positions(self.found, x) < 0])[0]
        result = torch.zeros(len(log_tables), 2, len(x), dtype=torch.float64)
        for found in self._extended(new) if len(new) else [self.found]:
            bits, sizes, log_counts = (
                (self.bits, self.sizes, self.log_counts) if found is self.found else self._cells(found)
            )
            errors = self.errors if found is self.found else self._errors_of(found, bits)
            logs = log_counts + self.size_weights[sizes] + torch.stack(log_tables)[:, errors]
            peaks = logs.amax(1, keepdim=True).clamp(min=-1e300)
            weights = (logs - peaks).exp()
            sums = sum(
                torch.stack([weights[:, some] @ double(~says), weights[:, some] @ double(says)], 1)
                for some, says in self._blocks(found, bits)
            )
            place = torch.from_numpy(self._positions(found, x))
            result[..., place >= 0] = (sums.log() + peaks[..., None])[..., place[place >= 0]]  # type: ignore[union-attr]
        return result

    def split_by_errors(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        return self._splits([log_table], x)[0]

    def _mixed(self, right: Tensor, wrong: Tensor, x: Tensor, log_floor: float) -> Tensor:
        sums = self._splits([right, wrong], x)
        return sums[0].logaddexp(sums[1].flip(0)).T

    def padded(self, symbols: list[int]) -> Code:
        return (*symbols, *[0] * (self.hypotheses.width - len(symbols)))

    def _spelt(self, scores: Tensor, k: int) -> list[Code]:
        speller, step = Speller(self.found), tolerance(scores.max().item())
        heavy = scores.topk(min(k, len(scores))).values[-1] - step
        cells = ((scores >= heavy) & (scores > -math.inf)).nonzero()[:, 0]
        cells = cells[((scores.max() - scores[cells]) / step).round().argsort(stable=True)]
        formulas = itertools.chain.from_iterable(
            speller.every(int(self.sizes[cell]), self.bits[cell]) for cell in cells
        )
        return list(map(self.padded, itertools.islice(formulas, k)))

    def top(self, k: int) -> list[Code]:
        return self._spelt(self.scores, k)

    def maximum_likelihood(self) -> Code:
        return self._spelt(self.by_errors[self.errors], 1)[0]

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.sizes.double(), self.log_counts, self.log_counts + self.by_errors[self.errors]

    def _count(self, chosen: Tensor) -> int:
        return sum(
            level.exact(part.numpy())
            for level, part in zip(self.levels, chosen.split([len(each.bits) for each in self.levels]))
        )

    def ties(self) -> int:
        return self._count(self.scores >= self.scores.max() - tolerance(self.scores.max().item()))

    def possible(self) -> int:
        return self._count(self.scores > -math.inf)

    def entropy(self) -> float:
        return (self.log_chances.exp() * (self.log_counts - self.log_chances)).nansum().item()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        speller, cells = (
            Speller(self.found),
            self.resources.track(draw(self.log_chances.numpy(), n, generator), "Drawing"),
        )
        return [self.padded(speller.any_one(int(self.sizes[cell]), self.bits[cell], generator)) for cell in cells]

    def tally(self) -> Tensor:
        """A column is used by all formulas but those that can be made without it."""
        owners, used = self.hypotheses.tests.ranges[:, 0].numpy(), []
        columns = len(self.hypotheses.tests.attributes)
        self.resources.check("one more sum for each column", "use a smaller max_size", columns * self.found.work)
        for column in self.resources.track(range(columns), "Marginals"):
            others = self.found.points[owners != column]
            if not len(others):
                used.append(1.0)
                continue
            fewer = Behaviours(distinct_rows(others.T)[0].T)
            bits, sizes, log_counts = self._cells(self._grown(fewer, self.resources))
            errors = self._errors_of(fewer, bits, owners != column)
            used.append(
                -((log_counts + self.size_weights[sizes] + self.by_errors[errors]).logsumexp(0) - self._log_total)
                .expm1()
                .item()
            )
        return double(used).clamp(min=0)


class FormulaPosterior(ConceptPosterior):
    """A posterior over formulas."""

    @torch.no_grad()
    def functions(self, k: int = 5) -> pd.DataFrame:
        """The k most probable Boolean functions, each summed over its formulas, and the shortest of those.

        With more than four inputs, formulas count as one function if they agree on the training rows.
        """
        engine = self._engine
        if not isinstance(engine, FormulaEngine):
            raise EpicurusError("functions needs the engine for formulas: use a size prior, and engine='auto'")
        bits, position = distinct(engine.bits)
        chances, speller, rows = np.bincount(position, engine.log_chances.exp().numpy()), Speller(engine.found), []
        for function in np.argsort(-chances.round(14), kind="stable")[: min(k, np.count_nonzero(chances))]:
            symbols = next(speller.every(int(engine.sizes[(position == function).argmax()]), bits[function]))
            rows.append((Hypothesis(self._problem, engine.padded(symbols)), chances[function]))
        return pd.DataFrame(rows, columns=["formula", "probability"])
