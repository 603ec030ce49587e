"""How much of the labels' variation a tree owes to each column.

A split earns *credit* for making the rows in each child alike. With d the labels less their mean in the node,

    credit = Σ_children Σ_{i ≠ j in the child} d_i · d_j / (the child's rows), or 0 if that is less.

With the terms i = j, this would be the usual fall in the sum of squares. Those terms reward any split at all, and most
of all one that sets a few odd rows apart. Without them, a split that chance made earns next to nothing.
"""

from typing import TypeVar

import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.counts import examples_in, weighted_rows
from epicurus.models.data.labels import Trials

from .hypotheses import TreeSet, nodes_above

Number = TypeVar("Number", float, Tensor)


def likeness(rows: Number, total: Number, squares: Number, mean: Number) -> Number:
    """A child's term in the credit, from its Σ 1, Σ y and Σ y², and the mean of its parent."""
    deviation = total - rows * mean
    own_terms = squares - 2 * mean * total + rows * mean * mean
    # A kernel finds the reciprocal once for all the terms that share it, which it may not do for a quotient.
    return (deviation * deviation - own_terms) * (1 / (rows + (rows == 0)))


def scores_of(problem: BoundModel) -> Tensor:
    """The labels whose variation is shared out, rows × scores: a 0 or 1 for each class, or a number's rank.

    A rank gives an outlier no more weight than the next largest label, and is the same on any scale.
    """
    labels = problem.labels
    y = problem.y
    if labels.classes is not None:
        return (y[:, None] == torch.arange(len(labels.classes))).double()
    numbers = y[:, 0] / y[:, 1].clamp(min=1) if isinstance(labels, Trials) else y
    _, position = numbers.unique(return_inverse=True)
    ties = position.bincount(problem.counts).double()
    middles = ties.cumsum(0) - ties / 2
    return middles[position, None] / problem.examples - 0.5


def variation(scores: Tensor, counts: Tensor | None) -> float:
    """The sum of squares about the mean, which no tree's credits can exceed."""
    mean = weighted_rows(scores, counts).sum(0) / examples_in(len(scores), counts)
    return weighted_rows((scores - mean).square(), counts).sum().item()


def credits(trees: TreeSet, codes: Tensor, problem: BoundModel, scores: Tensor) -> Tensor:
    """The credit of each tree's splits, for the scores of a problem's rows: hypotheses × columns."""
    by_column = scores.new_zeros(len(codes), len(trees.attributes))
    if not len(trees.tests) or not trees.depth:
        return by_column
    statistics = torch.stack([torch.ones_like(scores), scores, scores * scores], 1).flatten(1)
    statistics = weighted_rows(statistics, problem.counts)
    *_, leaves = trees.descend(codes, problem.x)
    sums = scores.new_zeros(len(codes), trees.groups, statistics.shape[1])
    sums.scatter_add_(1, leaves[..., None].expand(-1, -1, sums.shape[2]), statistics.expand(len(codes), -1, -1))
    for depth in reversed(range(trees.depth)):
        first, below, end = (nodes_above(depth + step) for step in range(3))
        children = sums[:, below:end].unflatten(1, (-1, 2))  # hypotheses × nodes × 2 × statistics
        sums[:, first:below] += children.sum(2)
        rows, total, squares = children.unflatten(-1, (3, -1)).unbind(-2)
        mean = total.sum(2, keepdim=True) / rows.sum(2, keepdim=True).clamp(min=1)
        credit = likeness(rows, total, squares, mean).sum((2, 3)).clamp(min=0)  # A leaf's children are empty.
        by_column.scatter_add_(1, trees.tests.columns[codes[:, first:below] - 1], credit)
    return by_column
