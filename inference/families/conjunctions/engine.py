"""Exact inference over all conjunctions, from the number of errors that each makes.

A *grid* holds one count per conjunction: O(|H| + rows). Where H is too large for that, conjunctions that cover the
same rows are merged as they are built, which leaves a lattice of *covers*.
"""

import math

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.error_counts import ErrorCounting
from epicurus.inference.algorithms.lattice import Lattice
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.cache import Key
from epicurus.inference.engine import Declined
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import ImpossibleData, amount
from epicurus.models.families.conjunctions import ConjunctionSet
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, sum_of_others
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once

from .boundaries import emptying_row

SMALL_GRID = 1 << 21
"""Up to this many conjunctions, the grid is done before the kernels for covers have loaded."""
BYTES_A_CELL = 30
BYTES_AN_EDGE = 40


Covering = tuple[list[int], list[Tensor], Tensor, Tensor]
LATTICE = Key[Covering | None]("conjunction lattice")


def _grid_cost(count: int) -> tuple[float, float]:
    """The operations, and the bytes once it predicts."""
    return 30 * count, int(BYTES_A_CELL) * count


def _costs(problem: BoundModel) -> Tensor:
    """What the prior charges for the empty concept, and for constraining each attribute."""
    hypotheses: ConjunctionSet = problem.hypotheses  # type: ignore[assignment]
    return problem.model.prior.cost(hypotheses.part_sizes, hypotheses.part_bits)  # type: ignore[attr-defined]


def _choice_weights(costs: Tensor, radices: list[int]) -> list[Tensor]:
    return [torch.cat([cost.new_zeros(1), -cost.expand(radix - 1)]) for cost, radix in zip(costs, radices)]


def _outer_sum(vectors: list[Tensor]) -> Tensor:
    total = torch.zeros(1, dtype=torch.float64)
    for vector in reversed(vectors):
        total = (vector[:, None] + total).flatten()
    return total


class ConjunctionGrid(ErrorCounting, Enumeration):
    """Errors = positives + Σ over covered rows of ±1. Summing each axis into its "free" slot gives that for all h."""

    name = "conjunction grid"
    keeps_scores = False

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        if not resources.allows(*_grid_cost(problem.hypotheses.count)):
            raise Declined("a count for each conjunction is over the limits")
        super().__init__(problem, resources)

    @property
    def radices(self) -> list[int]:
        return self.hypotheses.radices

    @property
    def footprint(self) -> float:
        return 1e5 + 4 * self.size

    def count_errors(self) -> Tensor:
        x, y = self.problem.x.numpy(), self.problem.y.numpy()
        strides = [math.prod(self.radices[j + 1 :]) for j in range(len(self.radices))]
        errors = np.zeros(self.size, np.int32)
        np.add.at(errors, (x + 1) @ np.array(strides, np.int64), (1 - 2 * y).astype(np.int32))
        # Last axis first: only cells with no "free" among the axes before it are filled yet, which saves most sums.
        filled = np.zeros(1, np.int64)
        prefixes = [filled := (filled[:, None] * radix + np.arange(1, radix)).ravel() for radix in self.radices[:-1]]
        for radix, stride, rows in reversed(list(zip(self.radices, strides, [np.zeros(1, np.int64), *prefixes]))):
            view = errors[:-1].reshape(-1, radix, stride)
            for level in range(1, radix):
                view[rows, 0] += view[rows, level]
        errors += y.sum()
        return torch.from_numpy(errors)

    @once
    def _inner(self) -> int:
        """How many of the last attributes vary within a block."""
        sizes = np.cumprod(self.radices[::-1], dtype=float)
        return min(max(int((sizes <= self.cells // 4).sum()), 1), len(self.radices))

    def plan(self) -> list[tuple[int, int]]:
        length = math.prod(self.radices[len(self.radices) - self._inner :])
        self.resources.check(
            f"counting {amount(self.size)} conjunctions", "use fewer attributes", *_grid_cost(self.size)
        )
        return [*spans(self.size - 1, length), (self.size - 1, self.size)]

    @once
    def _prior_parts(self) -> tuple[Tensor, Tensor]:
        weights, outer = _choice_weights(_costs(self.problem)[1:], self.radices), len(self.radices) - self._inner
        return _outer_sum(weights[:outer]), _outer_sum(weights[outer:])

    def _log_weights(self, start: int, stop: int) -> Tensor:
        if stop == self.size or Covers.objection(self.problem.model):
            return self.log_prior_weights(self.codes(torch.arange(start, stop)))
        outer, inner = self._prior_parts
        return outer[start // len(inner)] + inner

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        return self._log_weights(start, stop), self.by_errors.index_select(0, self.errors[start:stop])

    def tally(self) -> Tensor:
        weights, total = self._weights(self.by_errors)[0][:-1], []
        for radix in self.radices:
            by_choice = weights.view(radix, -1)
            total.append(by_choice[1:].sum())
            weights = by_choice.sum(0)
        return torch.tensor(total, dtype=torch.float64) * math.exp(self.best.max() - self.log_total)

    def _weights(self, log_table: Tensor) -> tuple[Tensor, float]:
        """Prior weight × table entry for every hypothesis, over the largest; and the log of the largest."""
        weights = torch.empty(self.size, dtype=torch.float64)
        for start, stop in self.blocks:
            terms = self._log_weights(start, stop), log_table.index_select(0, self.errors[start:stop])
            torch.add(*terms, out=weights[start:stop])
        largest = max(weights.max().item(), -1e300)
        return _exp_in_place(weights.sub_(largest)), largest

    def split_by_errors(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """Attribute by attribute, keep for each distinct start of a row the weights that still accept it."""
        weights, largest = self._weights(log_table)
        missed, accepting = weights[-1:].clone(), weights[:-1].numpy()[None]
        del weights
        prefix = np.zeros(len(x), np.int64)
        for radix, column in zip(self.radices, x.numpy().T):
            pairs, prefix = np.unique(prefix * radix + (column + 1) % radix, return_inverse=True)
            parent, match = np.divmod(pairs, radix)
            by_choice = accepting.reshape(len(accepting), radix, accepting.shape[1] // radix)
            missed = missed[parent] + _misses(torch.from_numpy(by_choice.sum(-1)))[parent, match]
            accepting = by_choice[parent, 0]
            for start, stop in spans(len(parent), self.cells // accepting.shape[1]):
                matching = by_choice[parent[start:stop], match[start:stop]]
                accepting[start:stop] += matching * (match[start:stop, None] > 0)
        sums = torch.stack([missed, torch.from_numpy(accepting[:, 0])])[:, prefix]
        return sums.log() + self.scale(largest, log_floor)


def _exp_in_place(values: Tensor) -> Tensor:
    """exp is many times slower where it underflows, so those places are set to zero directly."""
    for part in values.split(1 << 17):
        tiny = part < -700
        part.clamp_(min=-700).exp_().masked_fill_(tiny, 0.0)
    return values


def _misses(chances: Tensor) -> Tensor:
    """For each choice that a row may match, the total of the values that it does not. Matching 0 is matching none."""
    return sum_of_others(torch.cat([torch.zeros_like(chances[:, :1]), chances[:, 1:]], 1))


def merge_covers(
    problem: BoundModel, resources: Resources, most_work: float
) -> tuple[list[int], list[Tensor], Tensor, Tensor] | None:
    """The order of the attributes, the lattice's children, the labels, and each final state's errors on them.

    None if that takes more than `most_work` steps. Layer 0 chooses the empty concept, whose states are each layer's
    last.
    """
    from .kernels import cover_sums, refine

    hypotheses: ConjunctionSet = problem.hypotheses  # type: ignore[assignment]
    x, y = problem.x.numpy(), problem.y.numpy()
    distinct, row_of = distinct_rows(x)
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, len(distinct))
    starts, hashes = np.array([0, len(distinct)]), keys.sum(keepdims=True)
    members = np.arange(len(distinct), dtype=np.uint16 if len(distinct) < 1 << 16 else np.uint32)
    # Attributes that split little come first, so that the layers stay small for longest.
    spread = [-(np.bincount(column) ** 2).sum() for column in distinct.T]
    order = np.argsort(spread, kind="stable").tolist()
    layers, edges, work = [np.array([[0, 1]], np.int32)], 0, 0
    for done, j in enumerate(resources.track(order, "Merging conjunctions")):
        radix = hypotheses.radices[j]
        edges += len(hashes) * radix
        work += len(members) + len(hashes) * radix
        if work > most_work:
            return None
        resources.check(
            f"summing over {amount(hypotheses.count)} conjunctions (after {done} of {len(order)} attributes)",
            "use fewer attributes or rows",
            work * 30,
            edges * BYTES_AN_EDGE + 8 * members.nbytes,
        )
        column = np.ascontiguousarray(distinct[:, j])
        starts, members, hashes, children = refine(starts, members, hashes, keys, column, radix - 1)
        layers.append(np.vstack([children, np.array([[len(hashes)] + [-1] * (radix - 1)], np.int32)]))
    excess = np.bincount(row_of, 1 - 2 * y, len(distinct)).astype(np.int32)
    errors = np.append(cover_sums(starts, members, excess), 0) + y.sum()
    return order, list(map(torch.from_numpy, layers)), problem.y, torch.from_numpy(errors)


class Covers(ErrorCounting):
    """A conjunction is a path through the lattice: the empty concept or not, then a choice for each attribute."""

    name = "conjunction covers"
    priors = PENALTIES

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        if self.noise.per_row and self.noise.rate == 0:
            row = emptying_row(problem.x.numpy(), problem.y.numpy())
            if row is not None:
                raise problem.emptied_at(row)
        grid_fits = resources.allows(*_grid_cost(self.size))
        if self.size <= SMALL_GRID and grid_fits:
            raise Declined("a count for each conjunction is quicker")
        most_work = self.size / 8 if grid_fits else math.inf
        lattice = resources.cache.get(LATTICE, lambda: merge_covers(problem, resources, most_work))
        if lattice is None:
            raise Declined("a count for each conjunction is quicker")
        self.order, self.children, self.counted_on, self.counted = lattice
        self.layers = [0, *(j + 1 for j in self.order)]
        costs = _costs(problem)
        self.costs, self.sizes = costs[self.layers], self.hypotheses.part_sizes[self.layers]
        by_attribute = [weights.logsumexp(0) for weights in _choice_weights(costs[1:], self.hypotheses.radices)]
        log_normaliser = (-costs[0]).logaddexp(sum(by_attribute, costs.new_zeros(())))
        self.posterior = self.lattice(self.by_errors, self.costs)
        self.log_evidence, self.log_normaliser = self.posterior.log_total - log_normaliser, log_normaliser.item()
        if self.log_evidence.isneginf():
            raise ImpossibleData()

    @property
    def footprint(self) -> float:
        return 1e5 + 8 * sum(children.numel() for children in self.children)

    def count_errors(self) -> Tensor:
        return self.counted if torch.equal(self.counted_on, self.problem.y) else self.problem.rows - self.counted

    def lattice(self, log_table: Tensor, costs: Tensor) -> Lattice:
        radices = [children.shape[1] for children in self.children]
        return Lattice(self.children, _choice_weights(costs, radices), log_table[self.errors])

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        """Counts of paths by size flow forward, and fit a float's range whatever the likelihood."""
        width, counts = self.hypotheses.width, torch.ones(1, 1, dtype=torch.float64)
        for children, following in zip(self.children[1:], [*map(len, self.children[2:]), len(self.errors)]):
            before, counts = counts, counts.new_zeros(following, counts.shape[1] + 1)
            for choice, targets in enumerate(children[: len(before)].clamp(min=0).T):
                counts[:, int(choice > 0) : before.shape[1] + (choice > 0)].index_add_(0, targets, before)
        by_errors = counts.new_zeros(self.problem.rows + 1, width + 1)
        by_errors[:, :-1].index_add_(0, self.errors, counts)
        by_errors[self.errors[-1], -1] = 1
        return (
            double(range(width + 1)),
            by_errors.sum(0).log(),
            (by_errors.log() + self.by_errors[:, None]).logsumexp(0),
        )

    def _codes(self, paths: list[Code]) -> list[Code]:
        return list(map(tuple, np.array(paths)[:, np.argsort(self.layers)].tolist()))

    def _best(self, k: int, costs: Tensor) -> list[Code]:
        table = self.by_errors - self.by_errors[self.errors].max()
        return self._codes(self.lattice(table, costs + NUDGE * self.sizes).top(k))

    def top(self, k: int) -> list[Code]:
        return self._best(k, self.costs)

    def maximum_likelihood(self) -> Code:
        return self._best(1, torch.zeros_like(self.costs))[0]

    def ties(self) -> int:
        return self.posterior.count_best(tolerance(self.posterior.log_best))

    def possible(self) -> int:
        return self.posterior.count_best(1e300)

    def tally(self) -> Tensor:
        used = torch.stack([chances[1:].sum() for chances in self.posterior.marginals()])
        return used[np.argsort(self.layers)][1:]

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        return self._codes(self.posterior.sample(n, generator))

    def entropy(self) -> float:
        return self.posterior.entropy()

    def split_by_errors(self, log_table: Tensor, x: Tensor, log_floor: float) -> Tensor:
        """Follow each row through the states that are heavy enough to matter."""
        from .kernels import follow

        lattice = self.lattice(log_table, self.costs)
        log_total = lattice.log_total.item()
        if log_total == -math.inf:
            return torch.full((2, len(x)), -math.inf, dtype=torch.float64)
        least = 1e-17 * math.exp(min(log_floor - log_total, 0)) / sum(map(len, self.children))
        flows = lattice.flows(least)
        widths = np.array([children.shape[1] for children in self.children])
        firsts = np.cumsum([0] + [len(states) * width for (states, _, _), width in zip(flows, widths)])
        links = []
        for layer, (states, _, _) in enumerate(flows[:-1]):
            kept = flows[layer + 1][0]
            position = torch.full((len(self.children[layer + 1]) + 1,), -1, dtype=torch.int32)
            position[kept] = (firsts[layer + 1] + widths[layer + 1] * torch.arange(len(kept))).int()
            links.append(position[self.children[layer][states]].flatten())
        links.append(torch.zeros(firsts[-1] - firsts[-2], dtype=torch.int32))
        chances = [log_choices.exp() for _, _, log_choices in flows]
        parts = (links, [each.flatten() for each in chances], [_misses(each).flatten() for each in chances])
        edges = [torch.cat(part).numpy() for part in parts]
        rows, row_of = distinct_rows(x.numpy())
        matches = np.zeros((len(rows), len(widths)), np.int32)
        matches[:, 1:] = (rows[:, self.order] + 1) % widths[1:]
        self.resources.check(f"predicting {len(rows):,} rows", "predict fewer", len(rows) * len(edges[0]) / 100)
        blocks = spans(len(rows), 2048)
        sums = self.resources.in_threads(lambda span: follow(matches[slice(*span)], widths, *edges), blocks, "Rows")
        result = np.concatenate([np.zeros((2, 0)), *sums], 1)[:, row_of]
        return torch.from_numpy(result).log() + self.scale(log_total, log_floor)
