"""The local scores of listed parent sets. The formulas, and the rows that they read, are those of `scoring.py`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.cache import Key
from epicurus.inference.families.networks import costs
from epicurus.inference.families.networks.scoring import Counting, Determinants, scoring_of
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

from .lists import ParentList, count_subsets

if TYPE_CHECKING:
    from .walk_kernels import Walk

OPERATIONS_A_TASK = 5e7
TINY_STEP = 1e-100
"""f(x + i · step) has the imaginary part step · f'(x), with no difference to lose digits in."""
NOTHING = np.zeros(0, np.int64)


class ListScores(ABC):
    """The log likelihood of each set in each variable's list. Nothing is scored until it is asked for."""

    def __init__(self, lists: list[ParentList], resources: Resources) -> None:
        self.lists = lists
        self.resources = resources
        self.sets = sum(each.count for each in lists)

    @property
    @abstractmethod
    def operations(self) -> float:
        """About how many it takes to score all the lists."""

    @property
    def bytes(self) -> float:
        """About how many the tables that the lists share take."""
        return 0

    @abstractmethod
    def operations_a_row(self, child: int) -> float:
        """The same for one row's `changes`."""

    @abstractmethod
    def local(self, child: int, parents: np.ndarray) -> Tensor:
        """The scores of a variable's list, whose `parents` these are."""

    @abstractmethod
    def changes(self, child: int, rows: Tensor, change: int) -> np.ndarray:
        """How they change if each row is added (change 1) or removed (-1): sets × rows."""

    def _walk(self, child: int) -> Walk:
        from .walk_kernels import walk

        return walk(len(self.lists[child].optional), self.lists[child].largest)


class ListCounts(ListScores):
    """A group of variables shares one walk over all the small sets, unless their own lists are shorter."""

    def __init__(self, lists: list[ParentList], resources: Resources, scoring: Counting) -> None:
        super().__init__(lists, resources)
        self.scoring = scoring

    def _largest_family(self, group: int) -> int:
        return 1 + max(self.lists[child].slots for child in self.scoring.members(group))

    def _shared_sets(self, group: int) -> int:
        return count_subsets(len(self.lists), self._largest_family(group))

    def _own_sets(self, group: int) -> int:
        return 2 * sum(self.lists[child].count for child in self.scoring.members(group))

    def _is_shared(self, group: int) -> bool:
        return self._shared_sets(group) <= self._own_sets(group)

    def _operations_a_set(self, group: int) -> float:
        rows = len(self.scoring.distinct[group].weights)
        return costs.SCORING_A_SET * len(self.scoring.alphas) + costs.COUNTING_A_ROW * rows

    @property
    def operations(self) -> float:
        groups = set(self.scoring.group_of)
        return sum(self._operations_a_set(each) * min(self._shared_sets(each), self._own_sets(each)) for each in groups)

    @property
    def bytes(self) -> float:
        shared = sum(self._shared_sets(group) for group in set(self.scoring.group_of) if self._is_shared(group))
        return 2 * costs.FLOAT_BYTES * len(self.scoring.alphas) * shared

    def operations_a_row(self, child: int) -> float:
        own = self.lists[child]
        rows = len(self.scoring.distinct[self.scoring.group_of[child]].weights)
        return own.count * (costs.CHANGING_A_SET + costs.MATCHING_A_BIT * rows) + rows * len(own.optional)

    def _table(self, group: int, subsets: Walk, forced: np.ndarray, scope: np.ndarray) -> Tensor:
        """F for each α and each set of a walk."""
        from .walk_kernels import score_counts

        scoring = self.scoring
        rows = (*scoring.distinct[group], np.array(scoring.levels))
        prior = (np.array(scoring.alphas, float), scoring.ess is not None)
        stretches = spans(len(subsets.sizes), int(OPERATIONS_A_TASK / self._operations_a_set(group)))

        def count(slope: bool) -> Tensor:
            def of_stretch(stretch: tuple[int, int]) -> np.ndarray:
                return score_counts(subsets, forced, scope, *rows, *prior, slope, *stretch)

            return torch.from_numpy(np.hstack(list(self.resources.in_threads(of_stretch, stretches, "Counting"))))

        if scoring.ess is None:
            return count(False)
        with torch.enable_grad():
            return with_gradients(count(False), [scoring.ess], lambda: [count(True) / scoring.alphas[0]])

    def _shared(self, group: int) -> tuple[Walk, Tensor]:
        from .walk_kernels import walk

        largest = self._largest_family(group)

        def make() -> tuple[Walk, Tensor]:
            subsets = walk(len(self.lists), largest)
            return subsets, self._table(group, subsets, NOTHING, np.arange(len(self.lists)))

        return self.resources.cache.get(Key(("small sets", self.scoring, group, largest)), make)

    def local(self, child: int, parents: np.ndarray) -> Tensor:
        from .walk_kernels import find_families

        scoring = self.scoring
        group = scoring.group_of[child]
        of_parents = scoring.alphas.index(scoring.levels[child]) if scoring.ess is None else 0
        if self._is_shared(group):
            subsets, table = self._shared(group)
            margins, joints = torch.from_numpy(find_families(subsets, parents, child))
            return table[0, joints] - table[of_parents, margins]
        own = self.lists[child]
        subsets = self._walk(child)
        joint = self._table(group, subsets, np.append(own.required, child), own.optional)[0]
        return joint - self._table(group, subsets, own.required, own.optional)[of_parents]

    def changes(self, child: int, rows: Tensor, change: int) -> np.ndarray:
        from .row_kernels import WORD, log_row_chances

        scoring = self.scoring
        own = self.lists[child]
        columns, weights = scoring.distinct[scoring.group_of[child]]
        places = np.arange(int(weights.max(initial=0)).bit_length())
        padded = np.pad(weights, (0, -len(weights) % WORD))
        digits = np.packbits(padded >> places[:, None] & 1, axis=1, bitorder="little").view(np.uint64)
        training = (columns, digits, np.array(scoring.levels), float(scoring.alphas[0]), scoring.ess is not None)
        log_chances: np.ndarray = log_row_chances(
            self._walk(child), own.required, own.optional, child, *training, rows.contiguous().numpy(), int(change < 0)
        )
        return np.multiply(log_chances, change, out=log_chances)


class ListDeterminants(ListScores):
    """A score follows from the scale matrix's determinant on the parents, and the child's residual given them."""

    def __init__(self, lists: list[ParentList], resources: Resources, scoring: Determinants) -> None:
        super().__init__(lists, resources)
        self.scoring = scoring

    @property
    def operations(self) -> float:
        return costs.DETERMINANT_A_SET * self.sets

    def operations_a_row(self, child: int) -> float:
        return costs.CHANGING_A_SET * self.lists[child].count

    def _sizes(self, child: int, subsets: Walk) -> Tensor:
        return torch.from_numpy(subsets.sizes).int() + len(self.lists[child].required)

    def _eliminated(self, child: int, subsets: Walk) -> Tensor:
        """`eliminate` on the scale matrix, with its gradient by the prior's settings."""
        from .walk_kernels import eliminate

        own = self.lists[child]
        score = self.scoring.score
        group = self.scoring.group_of[child]
        scatter = self.scoring.scatters[group].detach().numpy()

        def slopes() -> list[np.ndarray]:
            mean = self.scoring.row_change(group, torch.zeros(1, len(scatter)), 1)[1].detach().numpy()
            nudged = (scatter + 1j * TINY_STEP * direction for direction in (np.eye(len(scatter)), mean.T @ mean))
            return [eliminate(subsets, own.required, own.optional, each, child).imag / TINY_STEP for each in nudged]

        table = torch.from_numpy(eliminate(subsets, own.required, own.optional, scatter, child))
        return with_gradients(table, [score.prior_scale(table.device), double(score.mean_weight)], slopes)

    def local(self, child: int, parents: np.ndarray) -> Tensor:
        subsets = self._walk(child)
        margin, residual = self._eliminated(child, subsets)
        return self.scoring.from_determinants(child, self._sizes(child, subsets), margin, margin + residual.log())

    def changes(self, child: int, rows: Tensor, change: int) -> np.ndarray:
        from .row_kernels import determinant_changes

        own = self.lists[child]
        scoring = self.scoring
        group = scoring.group_of[child]
        factor, deviations = scoring.row_change(group, rows, change)
        of_rows = (scoring.scatters[group].detach().numpy(), deviations.T.contiguous().numpy(), factor.item())
        sets = (self._walk(child), own.required, own.optional, child)
        changes: np.ndarray = determinant_changes(*sets, *of_rows, scoring.terms_of_changes[child, change].numpy())
        return changes


def list_scores(problem: BoundModel, lists: list[ParentList], resources: Resources) -> ListScores:
    """The scores under the problem's likelihood."""
    scoring = scoring_of(problem, resources)
    if isinstance(scoring, Counting):
        return ListCounts(lists, resources, scoring)
    return ListDeterminants(lists, resources, narrow(scoring, Determinants))
