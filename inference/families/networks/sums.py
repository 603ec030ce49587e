"""The sum over all directed acyclic graphs of a product of parent-set weights, in O(3^n)."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.cutoffs import PRECISION, order_margin
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.subset_tables import sizes
from epicurus.inference.resources import Resources
from epicurus.models.families.networks.graphs import members_of
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from . import costs
from .kernels import sums as kernels
from .kernels.orders import best_orders, steps_within
from .parent_sets import Scores, set_at

TERMS_A_ROUND = 50_000_000
"""For each thread: about a tenth of a second, after which progress is shown and Ctrl-C is heard."""
WORTH_THREADS = 100_000
"""Fewer terms than this are added sooner than threads start."""


class Adjoints(NamedTuple):
    """What the backward pass finds."""

    of_totals: np.ndarray  # ∂ log Z / ∂ H(U), for each set U
    chances: np.ndarray  # variables × sets: the probability that the set is the variable's non-descendants


def _add_up_subsets(tables: np.ndarray) -> np.ndarray:
    """In place, turn tables of scores into log A_j(U), relative to each table's best score. Returns those offsets."""
    offsets = tables.max(-1)
    tables -= offsets[..., None]
    kernels.add_up_subsets(tables.reshape(-1, tables.shape[-1]), np.empty(tables.shape[-1]))
    return offsets


def log_totals(scores: Tensor, resources: Resources) -> np.ndarray:
    """log Z for each of several problems, problems × variables × parent sets. It overwrites the scores.

    A lone sum is shared among the threads. Of several, each thread takes whole ones.
    """
    variables = scores.shape[1]
    if len(scores) == 1:
        return np.array([NetworkSum(variables, scores[0].__getitem__, resources).log_total])
    margin = order_margin(variables)

    def add_up(part: np.ndarray) -> np.ndarray:
        log_sums = _add_up_subsets(part).sum(1)
        extensions = kernels.room_for_extensions(variables)
        for problem, tables in enumerate(part):
            scale, _, totals = kernels.sum_over_graphs(tables, margin, extensions)
            log_sums[problem] += scale[-1] + math.log(totals[-1])
        return log_sums

    return np.concatenate(list(resources.in_threads(add_up, np.array_split(scores.numpy(), torch.get_num_threads()))))


class NetworkSum:
    """Z = Σ_graphs Π_j exp(scores(j)[the parents of j]), and the posterior that it normalises.

    H(S), the sum over the graphs on S, is kept relative to the best single order of S, so it lies between 1 and |S|!.
    """

    def __init__(self, variables: int, scores: Scores, resources: Resources) -> None:
        self.variables = variables
        self.scores = scores
        self.resources = resources
        self.tables = np.empty((variables, 1 << (variables - 1)))
        with torch.no_grad():
            for child, table in enumerate(self.tables):
                table[:] = scores(child).detach().numpy()
        self.offsets = np.concatenate(self._for_each(lambda child: _add_up_subsets(self.tables[child : child + 1])))

        self.starts = best_orders(self.tables, backwards=False)
        self.steps = self.steps_within(order_margin(variables))
        self.sizes = sizes(variables).numpy()
        kept = np.flatnonzero(self.steps)
        kept_sizes = self.sizes[kept]
        self.sources = [kept[kept_sizes == size] for size in range(variables)]
        self.terms = self.terms_from(self.steps)
        resources.check(
            f"summing over the graphs of {variables} variables",
            "use ep.sample, or at most 20 variables; map() alone reaches 24",
            costs.SUM_A_TERM * self.terms,
        )
        self.scale = np.where(self.starts > -math.inf, self.starts, 0.0)
        self.totals = self._forward()
        self.log_total = float(self.offsets.sum() + self.scale[-1] + math.log(self.totals[-1]))

    def steps_within(self, margin: float) -> np.ndarray:
        """For each set, the variables that come next after it in an order within so many nats of the best."""
        steps: np.ndarray = steps_within(self.tables, self.starts, best_orders(self.tables, backwards=True), margin)
        return steps

    def terms_from(self, steps: np.ndarray) -> int:
        """How many extensions the sets with these steps have."""
        return int((1 << self.sizes[steps[steps > 0]].astype(np.int64)).sum())

    def _for_each(self, work: Callable[[int], np.ndarray]) -> list[np.ndarray]:
        """Some work on each variable's table."""
        children = range(self.variables)
        if self.tables.size < WORTH_THREADS:
            return list(map(work, children))
        return list(self.resources.in_threads(work, children))

    def _room_for(self, sets: np.ndarray) -> kernels.Extensions:
        return kernels.room_for_extensions(int(self.sizes[self.steps[sets]].max(initial=0)))

    def _rounds(self, set_sizes: range) -> list[list[np.ndarray]]:
        """The kept sets, size by size. A round has sets of one size, in a part for each thread."""
        threads = torch.get_num_threads()
        rounds = []
        for size in set_sizes:
            terms = self.terms_from(self.steps[self.sources[size]])
            for sets in np.array_split(self.sources[size], 1 + terms // (threads * TERMS_A_ROUND)):
                parts = np.array_split(sets, threads if terms > WORTH_THREADS else 1)
                rounds.append([part for part in parts if len(part)])
        return rounds

    def _forward(self) -> np.ndarray:
        """H of each kept set. Each thread adds into an array of its own, and a set's are joined when it is reached."""
        totals = np.zeros(len(self.scale))
        by_thread = np.zeros((torch.get_num_threads(), len(self.scale)))
        by_thread[0, 0] = 1

        def extend(job: tuple[np.ndarray, np.ndarray]) -> None:
            sets, out = job
            totals[sets] = by_thread[:, sets].sum(0)
            kernels.add_extensions(self.tables, self.scale, self.steps, sets, totals, self._room_for(sets), out)

        for parts in self.resources.track(self._rounds(range(self.variables)), "Summing over graphs"):
            list(self.resources.in_threads(extend, list(zip(parts, by_thread))))
        totals[-1] = by_thread[:, -1].sum()
        return totals

    @once
    def _backward(self) -> Adjoints:
        adjoints = np.zeros(len(self.scale))
        adjoints[-1] = 1 / self.totals[-1]
        chances = np.zeros(self.tables.shape)

        def find(sets: np.ndarray) -> None:
            room = self._room_for(sets)
            kernels.find_adjoints(self.tables, self.scale, self.steps, sets, self.totals, room, adjoints, chances)

        largest_first = range(self.variables - 1, -1, -1)
        for parts in self.resources.track(self._rounds(largest_first), "Edge probabilities"):
            list(self.resources.in_threads(find, parts))
        return Adjoints(adjoints, chances)

    def tracked_total(self) -> Tensor:
        """log Z, whose gradient by a parent set's score is the probability of that parent set."""
        children = range(self.variables)
        if not self.scores(0).requires_grad:
            return double(self.log_total)
        scores = [self.scores(child) for child in children]
        return with_gradients(self.log_total, scores, lambda: [self.parent_chances(child) for child in children])

    def edges(self) -> Tensor:
        """Parent × child probabilities."""
        of_non_descendants = self._backward.chances

        def of_parents(child: int) -> np.ndarray:
            chances = self._parent_chances(child, of_non_descendants[child])
            edges = np.zeros(self.variables)
            for parent in reversed(range(self.variables)):
                if parent != child:  # The upper half has the last parent. Adding the halves sums that one out.
                    without, within = chances.reshape(2, -1)
                    edges[parent] = within.sum()
                    chances = without + within
            return edges

        return torch.from_numpy(np.stack(self._for_each(of_parents), 1)).clamp(0, 1)

    def relative_scores(self, child: int) -> Tensor:
        """A variable's scores, less their best."""
        return self.scores(child).detach() - self.offsets[child]

    def parent_chances(self, child: int) -> Tensor:
        """The probability of each parent set P: its weight times Σ_{U ⊇ P} P(the non-descendants are U) / A(U)."""
        return torch.from_numpy(self._parent_chances(child, self._backward.chances[child]))

    def _parent_chances(self, child: int, chances: np.ndarray) -> np.ndarray:
        possible = np.flatnonzero(chances > 0)
        # Backwards, a table has each set's complement in its place, so supersets become subsets.
        log_shares = np.full((1, len(chances)), -math.inf)
        log_shares[0, -1 - possible] = np.log(chances[possible]) - self.tables[child, possible]
        kernels.add_up_subsets(log_shares, np.empty(len(chances)))
        return np.exp(self.relative_scores(child).numpy() + log_shares[0, ::-1])

    def entropy(self) -> float:
        """log Z less the mean score, both without the offsets, which cancel.

        Given its non-descendants U, a variable's mean score is log A(U) less the entropy of its parents. The chances of
        the sets U share their rounding with Z, so it cancels. That of `parent_chances` would grow with the scores.
        """
        chances = self._backward.chances

        def mean_score(child: int) -> np.ndarray:
            entropies = np.zeros(self.tables.shape[1])
            kernels.fill_entropies(self.relative_scores(child).numpy(), entropies)
            possible = np.flatnonzero(chances[child])
            return np.asarray(chances[child, possible] @ (self.tables[child, possible] - entropies[possible]))

        return float(self.scale[-1] + math.log(self.totals[-1]) - sum(self._for_each(mean_score)))

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """Draw each graph's layers, and then each variable's parents given its layer."""
        before, earlier = self._draw_layers(n, generator)
        columns = []
        for child in range(self.variables):
            chances = self.parent_chances(child).numpy()
            candidates = np.flatnonzero(chances > PRECISION / len(chances))
            candidates = candidates[np.argsort(-chances[candidates], kind="stable")]
            scores = self.relative_scores(child).numpy()[candidates]
            drawn = np.zeros(n, np.int64)
            kernels.draw_parents(
                child, self.tables[child], candidates, scores, before[child], earlier[child], generator.random(n), drawn
            )
            columns.append(set_at(drawn, child).tolist())
        return list(zip(*columns))

    def _draw_layers(self, n: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The first layer of a graph is its variables with no parent, the second those with none but these, and so on.

        Returns, as variables × draws, the set of the layers before each variable's, and that set less its last layer.
        """
        bounds = np.empty((self.variables, n, 2), np.int64)
        # Draws that have reached the same pair of sets share one table of weights. They wait by the size of the first.
        waiting: list[dict[tuple[int, int], list[int]]] = [defaultdict(list) for _ in range(self.variables + 1)]
        waiting[0][0, kernels.NO_LAYER] = list(range(n))
        for states in self.resources.track(waiting[:-1], "Drawing graphs"):
            for (placed, earlier), draws in states.items():
                for index, longer in zip(draws, self._draw_next(placed, earlier, len(draws), generator)):
                    bounds[members_of(longer ^ placed), index] = (placed, earlier)
                    waiting[longer.bit_count()][longer, placed].append(index)
        return bounds[..., 0], bounds[..., 1]

    def _draw_next(self, placed: int, earlier: int, n: int, generator: np.random.Generator) -> list[int]:
        """n draws of the set that is placed after one more layer."""
        adjoints = self._backward.of_totals
        layers = kernels.room_for_extensions(int(self.steps[placed]).bit_count())
        kernels.weigh_next_layers(self.tables, self.scale, self.steps, adjoints, placed, earlier, layers)
        possible = layers.terms > 0
        return layers.sets[possible][draw(np.log(layers.terms[possible]), n, generator)].tolist()
