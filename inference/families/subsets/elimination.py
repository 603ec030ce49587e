"""Many regressions at once. Taking a term in leaves the Schur complement of the scatter matrix for those after it:

    M[j, k] - M[j, i] M[i, k] / M[i, i]

Leaving it out drops its row and column. The matrices shrink as their number doubles, so the whole tree costs a few
dozen operations a subset. What is left at the end is the label's entry: the residual.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.models.families.subsets.design import FORCED, SubsetSet

LABEL = -1
"""The label's row and column in a scatter matrix."""


class Eliminated(NamedTuple):
    """The state of each subset of the columns that have been decided. Subsets lie along the last axis."""

    remaining: Tensor  # matrices × undecided terms × undecided terms × subsets, with the label last
    ranks: Tensor
    log_determinants: Tensor  # matrices × subsets; no matrices if they are not wanted

    @property
    def residuals(self) -> Tensor:
        """The first matrix's, once every column is decided."""
        return self.remaining[0, 0, 0]


class Elimination:
    """It fits a block of subsets: those that differ only in the first `inner` free columns."""

    def __init__(self, subsets: SubsetSet, inner: int) -> None:
        design = subsets.design
        self.inner = inner
        self.least_pivot = design.least_pivot
        self.rank = int(torch.linalg.matrix_rank(design.gram, self.least_pivot, hermitian=True)) if design.terms else 0
        self.independent = self.rank == int(design.varies.sum())

        def varying_terms(owner: int) -> list[int]:
            return ((subsets.owners == owner) & design.varies).nonzero()[:, 0].tolist()

        self.forced_terms = varying_terms(FORCED)
        self.terms_of = [varying_terms(column) for column in range(len(subsets.free))]

    def run(self, matrices: Tensor, start: int, determinants: bool) -> Eliminated:
        """The block whose first subset has the number `start`, in some matrices side by side.

        The last matrix decides which terms depend on those before them.
        """
        always_in = list(self.forced_terms)
        for column in range(self.inner, len(self.terms_of)):
            if start >> column & 1:
                always_in += self.terms_of[column]
        inner_columns = self.terms_of[: self.inner]
        order = [*always_in, *(term for terms in inner_columns for term in terms), LABEL]
        state = Eliminated(
            matrices[:, order][:, :, order, None],
            matrices.new_zeros(1),
            matrices.new_zeros(len(matrices) if determinants else 0, 1),
        )
        state = self._take_in(state, len(always_in))
        for terms in inner_columns:
            count = len(terms)
            without = state._replace(remaining=state.remaining[:, count:, count:])
            within = self._take_in(state, count)
            state = Eliminated(*(torch.cat(both, -1) for both in zip(without, within)))
        return state

    def _take_in(self, state: Eliminated, terms: int) -> Eliminated:
        """Every subset with the next few terms added. One that adds nothing to a subset changes nothing."""
        remaining, ranks, log_determinants = state
        for _ in range(terms):
            pivot = remaining[:, 0, 0]
            column = remaining[:, 1:, 0]
            if self.independent:
                ranks = ranks + 1
            else:
                is_new = (pivot[-1] > self.least_pivot) & (ranks < self.rank)
                pivot = torch.where(is_new, pivot, 1.0)
                column = column * is_new
                ranks = ranks + is_new
            slopes = column / pivot[:, None]
            remaining = torch.addcmul(remaining[:, 1:, 1:], column[:, :, None], slopes[:, None], value=-1)
            log_determinants = log_determinants + pivot[: len(log_determinants)].log()
        return Eliminated(remaining, ranks, log_determinants)
