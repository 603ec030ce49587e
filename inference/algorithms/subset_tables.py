"""Tables with one number for each subset of some items, indexed by the subset's bits."""

from collections.abc import Callable

import torch
from torch import Tensor


def halves(table: Tensor, item: int) -> tuple[Tensor, Tensor]:
    """Views of the entries without an item, and with it, along the last axis."""
    return table.view(*table.shape[:-1], -1, 2, 1 << item).unbind(-2)  # type: ignore[return-value]


def items_of(table: Tensor) -> range:
    return range(table.shape[-1].bit_length() - 1)


def additive(absent: Tensor, present: Tensor) -> Tensor:
    """For each subset, the sum of `present` over its items and of `absent` over the others."""
    table = absent.new_zeros(1)
    for without, within in zip(absent, present):
        table = torch.cat([table + without, table + within])
    return table


def sizes(items: int) -> Tensor:
    return additive(torch.zeros(items, dtype=torch.uint8), torch.ones(items, dtype=torch.uint8))


def zeta(table: Tensor, combine: Callable[..., Tensor], supersets: bool = False) -> Tensor:
    """In place, replace each entry by the combination of those of its subsets, or of its supersets."""
    for item in items_of(table):
        source, target = halves(table, item)[:: -1 if supersets else 1]
        combine(target, source, out=target)
    return table


def log_determinants(matrix: Tensor) -> Tensor:
    """log det of every principal submatrix. Taking an item in leaves its Schur complement for the rest: O(2^n)."""
    rest, logs = matrix[..., None], matrix.new_zeros(1)
    for _ in range(len(matrix)):
        pivot, column, others = rest[0, 0], rest[1:, 0], rest[1:, 1:]
        logs = torch.cat([logs, logs + pivot.log()])
        rest = torch.cat([others, others - column[:, None] * (column / pivot)], -1)
    return logs
