"""New rows, and the ways to fill in what they lack.

A network gives the probability of a whole row. So a prediction is a sum of whole rows: one for each value of the column
to predict, and of every value that is missing. `quadrature.py` chooses the values of continuous variables.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.models.data.attributes import distinct_rows
from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import listing
from epicurus.models.errors import OverBudget, amount
from epicurus.models.logspace import double

LogRow = Callable[[Tensor], Tensor]
"""From whole encoded rows to the log probability of each as one more row."""

MOST_WAYS = 1 << 21
"""The most ways to fill in one row, and the most whole rows that are scored together."""
MOST_IN_ALL = 1 << 25
"""The most ways to fill in all the rows, beyond `FREE_WAYS` for each."""
FREE_WAYS = 1000


@dataclass(frozen=True)
class Budgeted:
    """An average over graphs that can refuse so many whole rows, which differ in some variables, before they exist."""

    average: Callable[[Tensor], Tensor]
    require_budget: Callable[[int, list[int]], None]

    def __call__(self, rows: Tensor) -> Tensor:
        return self.average(rows)


class CannotSumOut(RowError, OverBudget):
    """The unknown values of one new row are past what can be summed or integrated out."""


class NewRows(NamedTuple):
    """Encoded rows in which to predict one column. A value is zero where it `is_unknown`: both rows × variables."""

    column: int
    values: Tensor
    is_unknown: Tensor
    names: list[Hashable]
    require_budget: Callable[[int, list[int]], None] | None = None

    def patterns(self) -> Iterator[tuple[Tensor, list[int]]]:
        """The positions of the rows that have the same unknown variables, and those variables."""
        patterns, pattern_of = distinct_rows(self.is_unknown.numpy())
        in_order = torch.from_numpy(pattern_of).argsort(stable=True)
        for pattern, positions in zip(patterns, in_order.split(torch.from_numpy(pattern_of).bincount().tolist())):
            yield positions, pattern.nonzero()[0].tolist()

    def filled(self, positions: Tensor, unknown: list[int], ways: Tensor) -> Tensor:
        """Some rows with each way to fill them in, which is (rows ×) ways × unknown: rows × ways × variables."""
        rows = self.values[positions, None].repeat(1, ways.shape[-2], 1)
        rows[..., unknown] = ways.to(rows.dtype)
        return rows

    def too_many(self, positions: Tensor, unknown: list[int]) -> CannotSumOut:
        """The refusal of a row that has more than `MOST_WAYS` fillings."""
        lacking = listing(self.names[j] for j in unknown if j != self.column)
        way = "estimate it with posterior.draws(n)" if self.values.is_floating_point() else "ask with query(...)"
        return CannotSumOut(
            int(positions[0]),
            f"has no known value for {lacking}, which is too much to sum out exactly: fill some in, or {way}",
        )

    def require_within_reach(self, ways: int) -> None:
        """Refuse rows that have too many fillings together."""
        if ways > MOST_IN_ALL + FREE_WAYS * len(self.values):
            raise OverBudget(
                f"there are {amount(ways)} ways to fill in the missing values of the new rows: "
                "predict fewer rows at a time, or fill some values in"
            )


class Fillings(NamedTuple):
    """Some of the new rows, each filled in in as many ways.

    `rows` is rows × ways × variables. `log_widths` is the log of the volume that each way stands for.
    """

    positions: Tensor
    rows: Tensor
    log_widths: Tensor


Scored = Iterator[tuple[Fillings, Tensor]]
"""Fillings, with the log probability of each together with the rest of its row: rows × ways."""


def scored(blocks: Iterable[Fillings], log_row: LogRow) -> Scored:
    """Small blocks are scored together, so that they share their work and are held to one budget."""
    for batch in _batches(blocks):
        whole_rows = [block.rows.flatten(0, 1) for block in batch]
        log_rows = log_row(torch.cat(whole_rows)).split([len(rows) for rows in whole_rows])
        for block, own in zip(batch, log_rows):
            yield block, own.view(block.rows.shape[:2]) + block.log_widths


def _batches(blocks: Iterable[Fillings]) -> Iterator[list[Fillings]]:
    batch: list[Fillings] = []
    size = 0
    for block in blocks:
        batch.append(block)
        size += math.prod(block.rows.shape[:2])
        if size >= MOST_WAYS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def every_state(new: NewRows, levels: list[int]) -> Iterator[Fillings]:
    """Every way to fill in discrete variables. The column to predict changes fastest."""
    patterns = [(positions, unknown, math.prod(levels[j] for j in unknown)) for positions, unknown in new.patterns()]
    for positions, unknown, ways in patterns:
        if ways > MOST_WAYS:
            raise new.too_many(positions, unknown)
    new.require_within_reach(sum(len(positions) * ways for positions, _, ways in patterns))
    for positions, unknown, ways in patterns:
        unknown.sort(key=lambda variable: variable == new.column)
        states = torch.cartesian_prod(*(torch.arange(levels[j], dtype=torch.int32) for j in unknown)).view(ways, -1)
        for some in positions.split(MOST_WAYS // ways):
            yield Fillings(some, new.filled(some, unknown, states), double(0.0))
