"""Sums over conjunctions that are too many to count one by one, as paths through the lattice of covers."""

import math
import sys
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import PRECISION
from epicurus.inference.algorithms.error_counts import common_scale
from epicurus.inference.algorithms.lattice import Flow, Lattice
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.cache import Key
from epicurus.inference.engine import SMALLEST_FOOTPRINT, Declined
from epicurus.inference.resources import Resources, by_draws, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import ImpossibleData
from epicurus.models.families.conjunctions import FREE
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, log
from epicurus.models.priors.penalties import PENALTIES

from .boundaries import emptying_row
from .engine import ConjunctionEngine, choice_weights, grid_fits, matching_choices, rejecting
from .merging import BARRED, CoverLattice, merge_covers

SMALL_GRID = 1 << 21
"""Up to this many conjunctions, the grid is done before the kernels for covers have loaded."""
CELLS_A_STEP = 8
"""The grid counts about this many conjunctions in the time of one step of merging."""
BYTES_A_KEPT_EDGE = 8
EDGES_AN_OPERATION = 100
"""A row reaches only a small share of the edges, so this many are charged as one operation."""
BYTES_A_TRACKED_EDGE = 80
"""What autograd keeps of each edge that leaves a state that a row reaches."""
ROWS_A_TASK = 2048
SKIPPED_SHARE = PRECISION / 10
"""The most of a result that all the states that are too light to follow may hold together."""

LATTICE = Key[CoverLattice | None]("conjunction lattice")


class Edges(NamedTuple):
    """The edges of the heavy states of all the layers, end to end. A state is the position of its first edge."""

    children: np.ndarray  # The state that the edge leads to: -1 if that is too light, and 0 after the last layer.
    chances: np.ndarray  # P(choice | state).
    rejections: np.ndarray  # P(a choice that rejects the row | state), for a row that matches this edge's choice.


class Covers(ConjunctionEngine):
    """A conjunction is a path through the lattice: the empty concept or not, then a choice for each attribute.

    `entries` has, for each layer, the entry of the code that it chooses. `costs` are the prior's charges by layer.
    """

    name = "conjunction covers"
    priors = PENALTIES

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self._refuse_empty_version_space()
        self.merged = self._merge()
        self.entries = [0, *(j + 1 for j in self.merged.order)]
        costs = self.part_costs()
        self.costs = costs[self.entries]
        self.paths = self._weighted(self.by_errors, self.costs)
        # But for the empty concept, the prior is a product over the attributes.
        by_attribute = [weights.logsumexp(0) for weights in choice_weights(costs[1:], self.hypotheses.radices)]
        log_normaliser = (-costs[0]).logaddexp(sum(by_attribute, costs.new_zeros(())))
        self.set_totals(self.paths.log_total, log_normaliser)
        if self.log_evidence.isneginf():
            raise ImpossibleData()

    def _refuse_empty_version_space(self) -> None:
        """Find-S shows that no conjunction fits, however many there are, so it comes before any limit."""
        if self.noise.per_row and self.noise.rate == 0:
            row = emptying_row(self.problem.x.numpy(), self.problem.y.numpy())
            if row is not None:
                raise self.problem.emptied_at(row)

    def _merge(self) -> CoverLattice:
        """The lattice, unless the grid is within the limits and quicker."""
        has_rival = grid_fits(self.size, self.resources)
        merged = None
        if self.size > SMALL_GRID or not has_rival:
            most_steps = self.size / CELLS_A_STEP if has_rival else math.inf
            merged = self.resources.cache.get(LATTICE, lambda: merge_covers(self.problem, self.resources, most_steps))
        if merged is None:
            raise Declined("a count for each conjunction is quicker")
        return merged

    @property
    def footprint(self) -> float:
        return SMALLEST_FOOTPRINT + BYTES_A_KEPT_EDGE * sum(children.numel() for children in self.merged.children)

    def count_errors(self) -> Tensor:
        return self.merged.counts.on(self.problem)

    @property
    def _radices(self) -> list[int]:
        """The number of choices in each layer."""
        return [children.shape[1] for children in self.merged.children]

    def _weighted(self, log_table: Tensor, costs: Tensor) -> Lattice:
        """The paths, each weighted by its costs and by the table's entry for its errors."""
        return Lattice(self.merged.children, choice_weights(costs, self._radices), log_table[self.places])

    def _counts_by_size(self) -> Tensor:
        """How many conjunctions of each size end in each state, leaving out the empty concept: states × sizes."""
        layers = self.merged.children[1:]
        states_after = [*map(len, layers[1:]), len(self.places)]
        counts = torch.ones(1, 1, dtype=torch.float64)
        for children, states in zip(layers, states_after):
            sizes = counts.shape[1]
            following = counts.new_zeros(states, sizes + 1)
            # The empty concept's barred choices carry a count of zero, so they may lead anywhere.
            for choice, targets in enumerate(children[: len(counts)].clamp(min=0).T):
                added = 0 if choice == FREE else 1
                following[:, added : added + sizes].index_add_(0, targets, counts)
            counts = following
        return counts

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        """The paths are counted before they are weighted, since counts fit a float's range whatever the likelihood."""
        sizes = double(range(self.hypotheses.width + 1))
        counts = sizes.new_zeros(len(self.by_errors), len(sizes))  # Errors × sizes.
        counts[:, :-1].index_add_(0, self.places, self._counts_by_size())
        counts[self.places[-1], -1] = 1  # The empty concept has the last state and the last size.
        return sizes, counts.sum(0).log(), (counts.log() + self.by_errors[:, None]).logsumexp(0)

    def _codes(self, paths: list[Code]) -> list[Code]:
        return list(map(tuple, np.array(paths)[:, np.argsort(self.entries)].tolist()))

    def _best(self, k: int, costs: Tensor) -> list[Code]:
        # With the best fit at zero, the nudge that orders ties is not lost in rounding.
        log_table = self.by_errors - self.by_errors[self.places].max()
        nudged = costs + NUDGE * self.hypotheses.part_sizes[self.entries]
        return self._codes(self._weighted(log_table, nudged).top(k))

    def top(self, k: int) -> list[Code]:
        return self._best(k, self.costs)

    def maximum_likelihood(self) -> Code:
        return self._best(1, torch.zeros_like(self.costs))[0]

    def ties(self) -> int:
        return self.paths.count_best(tolerance(self.paths.log_best))

    def possible(self) -> int:
        """Any path of finite weight is within the largest float of the best."""
        return self.paths.count_best(sys.float_info.max)

    def tally(self) -> Tensor:
        constrained = torch.stack([chances[1:].sum() for chances in self.paths.marginals()])
        return constrained[np.argsort(self.entries)][1:]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        return self._codes(self.paths.sample(n, generator))

    def entropy(self) -> float:
        return self.paths.entropy()

    def _edges(self, flows: list[Flow]) -> Edges:
        """The edges of the states that have flow, laid out for the kernel."""
        children = self.merged.children
        firsts = np.cumsum([0, *(flow.log_choices.numel() for flow in flows)])
        links = []
        for layer in range(1, len(flows)):
            kept = flows[layer].states
            # A barred choice reads the extra entry at the end.
            positions = torch.full((len(children[layer]) + 1,), BARRED, dtype=torch.int32)
            positions[kept] = (firsts[layer] + children[layer].shape[1] * torch.arange(len(kept))).int()
            links.append(positions[children[layer - 1][flows[layer - 1].states]].flatten())
        links.append(torch.zeros(flows[-1].log_choices.numel(), dtype=torch.int32))
        chances = [flow.log_choices.exp() for flow in flows]
        return Edges(
            children=torch.cat(links).numpy(),
            chances=torch.cat([each.flatten() for each in chances]).numpy(),
            rejections=torch.cat([rejecting(each).flatten() for each in chances]).numpy(),
        )

    def _lightest(self, log_total: float, log_floor: float) -> float:
        """The probability under which a state need not be followed."""
        states = sum(map(len, self.merged.children))
        return SKIPPED_SHARE * math.exp(min(log_floor - log_total, 0)) / states

    def _matches(self, x: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The choice that each different row matches in each layer, and the position among those of each row."""
        rows, position_of = distinct_rows(x.numpy())
        matches = np.zeros((len(rows), len(self.entries)), np.int32)  # No row matches the empty concept.
        matches[:, 1:] = matching_choices(rows[:, self.merged.order], np.array(self._radices[1:], np.int64))
        return matches, position_of

    def split(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """Follow each row through the states that are heavy enough to matter."""
        from .kernels import acceptance

        paths = self._weighted(log_table, self.costs)
        log_total = paths.log_total.item()
        if log_total == -math.inf:
            return torch.full((2, len(x)), -math.inf, dtype=torch.float64)
        edges = self._edges(paths.flows(self._lightest(log_total, log_floor)))

        matches, position_of = self._matches(x)
        operations = len(matches) * len(edges.children) / EDGES_AN_OPERATION
        self.resources.check(f"predicting {len(matches):,} rows", by_draws("predict(x)"), operations)
        tasks = [matches[start:stop] for start, stop in spans(len(matches), ROWS_A_TASK)]
        answers = self.resources.in_threads(lambda some: acceptance(some, *edges), tasks, "Rows")
        chances = np.concatenate([np.zeros((2, 0)), *answers], 1)[:, position_of]
        return torch.from_numpy(chances).log() + common_scale(log_total, log_floor)

    def tracked_split(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """A *visit* is a row and a state. Its `mass` is the probability of getting there by choices that accept it."""
        paths = self._weighted(log_table, self.costs)
        log_total = paths.log_total.item()
        if log_total == -math.inf:
            return torch.full((2, len(x)), -math.inf, dtype=torch.float64)
        common_scale(log_total, log_floor)  # It refuses a sum that would underflow.
        lightest = self._lightest(log_total, log_floor)
        matches, position_of = self._matches(x)
        rows = torch.arange(len(matches))
        states = torch.zeros_like(rows)
        mass = torch.ones(len(matches), dtype=torch.float64)
        rejected = torch.zeros_like(mass)
        edges = 0
        for layer, radix in enumerate(self._radices):
            edges += len(rows) * radix
            job = f"keeping the gradient of predicting {len(matches):,} rows"
            self.resources.check(job, "use fewer rows or torch.no_grad()", memory=edges * BYTES_A_TRACKED_EDGE)
            ahead = paths.sums[layer + 1]
            weights, children = paths.step(layer, states)
            moved = mass[:, None] * (weights + ahead[children]).softmax(-1)
            choices = torch.arange(radix)
            accepts = (choices == FREE) | (choices == torch.from_numpy(matches[:, layer])[rows, None])
            rejected = rejected.index_add(0, rows, moved.masked_fill(accepts, 0.0).sum(1))
            followed = accepts & (moved > lightest)
            visits, position = (rows[:, None] * len(ahead) + children)[followed].unique(return_inverse=True)
            mass = mass.new_zeros(len(visits)).index_add(0, position, moved[followed])
            rows = visits // len(ahead)
            states = visits % len(ahead)
        accepted = torch.zeros_like(rejected).index_add(0, rows, mass)
        return log(torch.stack([rejected, accepted])[:, position_of]) + paths.log_total
