"""Tables with one number for each subset of n items. Item i is in the subset whose index has bit i set."""

from collections.abc import Callable

import torch
from torch import Tensor


def halves(table: Tensor, item: int) -> tuple[Tensor, Tensor]:
    """Views of the entries without an item, and of the matching entries with it. Subsets lie along the last axis."""
    without, within = table.view(*table.shape[:-1], -1, 2, 1 << item).unbind(-2)
    return without, within


def items_of(table: Tensor) -> range:
    """The n items of a table whose last axis has 2^n entries."""
    return range(table.shape[-1].bit_length() - 1)


def additive(absent: Tensor, present: Tensor) -> Tensor:
    """table[S] = Σ_{i in S} present[i] + Σ_{i not in S} absent[i]. Each item doubles the table: O(2^n)."""
    table = absent.new_zeros(1)
    for without, within in zip(absent, present):
        table = torch.cat([table + without, table + within])
    return table


def sizes(items: int) -> Tensor:
    """The number of items in each subset, as uint8."""
    return additive(torch.zeros(items, dtype=torch.uint8), torch.ones(items, dtype=torch.uint8))


def zeta(table: Tensor, combine: Callable[..., Tensor], supersets: bool = False) -> Tensor:
    """In place, replace each entry by the combination of those of its subsets, or of its supersets: O(n 2^n).

    `combine` is a torch function that takes `out=`, such as `add`, `logaddexp` or `maximum`. For each item i in turn,
    and every S without i:

        table[S + i] = combine(table[S + i], table[S])      for subsets
        table[S] = combine(table[S], table[S + i])          for supersets
    """
    for item in items_of(table):
        without, within = halves(table, item)
        if supersets:
            combine(without, within, out=without)
        else:
            combine(within, without, out=within)
    return table


def log_determinants(matrix: Tensor) -> Tensor:
    """table[S] = log det matrix[S, S], for a symmetric positive definite matrix: O(2^n).

    Items are decided in turn. Each subset of the decided items keeps a matrix M over the others. Leaving item i out
    drops its row and column. Taking it in adds log M[i, i], and leaves the Schur complement

        M[j, k] - M[j, i] M[i, k] / M[i, i]
    """
    remaining = matrix[..., None]  # undecided items × undecided items × subsets of the decided ones
    table = matrix.new_zeros(1)
    for _ in range(len(matrix)):
        pivot = remaining[0, 0]
        column = remaining[1:, 0]
        others = remaining[1:, 1:]
        table = torch.cat([table, table + pivot.log()])
        remaining = torch.cat([others, others - column[:, None] * (column / pivot)], -1)
    return table
