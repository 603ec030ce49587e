"""The sum over graphs with one row more or one fewer, for each of many rows."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.resources import Resources, spans
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.runtime import once

from . import costs
from .ratios import Ratios, rows_together
from .sums import NetworkSum, log_totals

Changes = Callable[[Tensor, Tensor | None], Tensor]
"""As `Scoring.changes`."""

SCORES_AT_ONCE = 1 << 20
"""The sums for several rows are done together, up to this many parent sets in all, to spare Python's overhead."""
MOST_FOR_RATIOS = 16
"""With more variables, too few rows fit in memory together to gain from sharing a sum, and each gets its own."""
FEWEST_SHARING = 8
ALWAYS_SHARING = 12
"""Fewer rows are summed sooner one by one, unless the variables are so few that it hardly matters."""


class RowSums:
    """`operations_a_row` is what one row's `changes` cost."""

    def __init__(self, total: NetworkSum, operations_a_row: float, resources: Resources) -> None:
        self.total = total
        self.variables = total.variables
        self.operations_a_row = operations_a_row
        self.resources = resources

    @once
    def _ratios(self) -> Ratios:
        return Ratios(self.total, self.resources)

    @property
    def _alone(self) -> float:
        return costs.sum_for_a_row(self.variables, self.total.terms) + self.operations_a_row

    @property
    def _rows_at_once(self) -> int:
        return max(SCORES_AT_ONCE // (self.variables << (self.variables - 1)), 1)

    @property
    def _rows_sharing(self) -> int:
        """Every thread gets whole blocks."""
        rows = rows_together(self.variables) * torch.get_num_threads()
        return rows * max(self._rows_at_once // rows, 1)

    def _shares_sum(self, rows: int) -> bool:
        """Whether so many rows should share one sum."""
        if self.variables > MOST_FOR_RATIOS:
            return False
        memory = costs.ratio_bytes(self.variables, min(rows, self._rows_sharing))
        is_worth_it = rows >= FEWEST_SHARING or self.variables <= ALWAYS_SHARING
        return is_worth_it and self.resources.allows(memory=memory)

    def operations(self, rows: int) -> float:
        """For so many usual rows."""
        if self._shares_sum(rows):
            return rows * (costs.ratio_for_a_row(self.variables) + self.operations_a_row)
        return rows * self._alone

    def require_budget(self, rows: int, operations: float) -> None:
        """Refuse so many operations, which are for so many rows."""
        job = f"one sum over graphs for each of {rows:,} whole rows"
        self.resources.check(job, "average over exact draws with posterior.draws(n)", operations)

    def log_ratios(self, changes: Changes, rows: Tensor, was_set: Tensor | None) -> np.ndarray:
        """log(Z with one row added / Z), for each row; or removed, given which of its cells were set by hand."""

        def of_batch(batch: np.ndarray) -> Tensor:
            return changes(rows[batch], None if was_set is None else was_set[batch])

        log_ratios = np.full(len(rows), math.nan)
        if self._shares_sum(len(rows)):
            self.require_budget(len(rows), self.operations(len(rows)))
            for batch in self._batches(np.arange(len(rows)), self._rows_sharing):
                log_ratios[batch] = self._ratios.of(of_batch(batch))
        remaining = np.flatnonzero(np.isnan(log_ratios))
        if len(remaining):
            self.require_budget(len(remaining), len(remaining) * self._alone)
            scores = torch.stack([self.total.scores(child).detach() for child in range(self.variables)])
            for batch in self._batches(remaining, self._rows_at_once):
                log_ratios[batch] = log_totals(of_batch(batch).contiguous().add_(scores), self.resources.quiet())
            log_ratios[remaining] -= self.total.log_total
        return log_ratios

    def _batches(self, rows: np.ndarray, length: int) -> Iterable[np.ndarray]:
        batches = [rows[start:stop] for start, stop in spans(len(rows), length)]
        return self.resources.track(batches, "Summing for each row")


def different_rows(
    rows: Tensor, was_set: Tensor | None, variables: np.ndarray | slice = slice(None)
) -> tuple[Tensor, Tensor | None, np.ndarray]:
    """One of each set of rows that agree on some variables, with its cells set by hand; and each row's position."""
    if was_set is None and rows.is_floating_point() and isinstance(variables, slice):  # A grid's points all differ.
        return rows, None, np.arange(len(rows))
    keys = (rows[:, variables] if was_set is None else torch.cat([rows[:, variables], was_set], 1)).numpy()
    if rows.is_floating_point():
        keys = np.column_stack([pd.factorize(column)[0] for column in keys.T])
    _, position = distinct_rows(keys)
    _, first = np.unique(position, return_index=True)
    return rows[first], None if was_set is None else was_set[first], position
