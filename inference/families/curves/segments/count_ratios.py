"""How the evidence for classes or counts changes with one label more or fewer: a term for each segment that holds it.

Equal labels have equal terms. So a block is summed once for each different label, unless its segments are so short that
a term for each of their rows is less work.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from epicurus.inference.resources import spans
from epicurus.models.data.labels import Summable

from .sequence import Block, Charge

OPERATIONS_A_TERM = 20
TERMS_AT_ONCE = 1 << 18


class ChangedLabels:
    """Some labels at these knots, each added to the training labels, or for a `sign` of -1 taken from them.

    `running` and `scores_of` are those of the `CountSequence`. The rows are kept in the order of their knots.
    """

    def __init__(
        self,
        running: np.ndarray,
        scores_of: Callable[[np.ndarray], np.ndarray],
        labels: Summable,
        knots: Tensor,
        y: Tensor,
        sign: int,
        floor: float,
    ) -> None:
        self.running = running
        self.scores_of = scores_of
        self.floor = floor
        in_order = knots.argsort()
        self.places = in_order.argsort().numpy()
        self.knots = knots[in_order].numpy()
        self.rows_before = np.searchsorted(self.knots, np.arange(len(running)))
        self.changes = sign * labels.statistics(y[in_order]).numpy(force=True)
        self.log_base = sign * labels.log_base(y[in_order]).numpy(force=True)
        _, self.examples, self.kinds = np.unique(self.changes, axis=0, return_index=True, return_inverse=True)
        self.is_bounded = floor > -np.inf and y.dim() == 1  # Pairs have no lowest and highest.
        self.values = y[in_order].double().numpy(force=True)

    def log_ratios(self, block: Block, charge: Charge) -> np.ndarray:
        """log Σ P(segment) · L(segment, changed) / L(segment), for each label."""
        start, stop, log_chance, score = (each.numpy() for each in block)
        totals = self.running.take(stop, 0) - self.running.take(start, 0)
        log_rest = log_chance - score
        if self.is_bounded and len(start):
            matters = np.flatnonzero(log_rest + self._best_changed(start, stop, totals) > self.floor)
            start, stop, totals, log_rest = (each.take(matters, 0) for each in (start, stop, totals, log_rest))
        lengths = self.rows_before[stop] - self.rows_before[start]
        by_row = int(lengths.sum())
        by_label = len(self.examples) * (len(start) + len(self.running))
        charge(OPERATIONS_A_TERM * min(by_row, by_label), block)
        if by_label < by_row:
            return (self._by_label(start, stop, totals, log_rest) + self.log_base)[self.places]
        return (self._by_row(self.rows_before[start], lengths, totals, log_rest) + self.log_base)[self.places]

    def _best_changed(self, start: np.ndarray, stop: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The most that each segment's score can be without a label, its `log_base` included.

        That is convex in the label, so it is largest for the segment's lowest label or its highest.
        """
        from .count_kernels import extreme_rows

        best = np.full(len(start), -np.inf)
        for rows in extreme_rows(self.values, self.rows_before, start, stop):
            np.maximum(best, self.scores_of(totals + self.changes.take(rows, 0)) + self.log_base[rows], out=best)
        return best

    def _by_label(self, start: np.ndarray, stop: np.ndarray, totals: np.ndarray, log_rest: np.ndarray) -> np.ndarray:
        """A segment that lacks a label has a term for it that is nonsense, but holds no knot at which that is read."""
        from epicurus.inference.algorithms.machine.log_sums import logarithms, no_terms

        from .count_kernels import add_at_knots

        log_ratios = np.empty(len(self.knots))
        for kind, row in enumerate(self.examples):
            sums = no_terms(len(self.running))
            add_at_knots(start, stop, log_rest + self.scores_of(totals + self.changes[row]), sums)
            rows = self.kinds == kind
            log_ratios[rows] = logarithms(sums)[self.knots[rows]]
        return log_ratios

    def _by_row(self, firsts: np.ndarray, lengths: np.ndarray, totals: np.ndarray, log_rest: np.ndarray) -> np.ndarray:
        from epicurus.inference.algorithms.machine.log_sums import logarithms, no_terms

        from .count_kernels import add_runs

        sums = no_terms(len(self.knots))
        for low, high in spans(len(lengths), TERMS_AT_ONCE // max(lengths.max(initial=0), 1)):
            counts = lengths[low:high]
            rows = np.arange(counts.sum()) + (firsts[low:high] - counts.cumsum() + counts).repeat(counts)
            changed = totals[low:high].repeat(counts, 0) + self.changes.take(rows, 0)
            add_runs(firsts[low:high], counts, log_rest[low:high].repeat(counts) + self.scores_of(changed), sums)
        return logarithms(sums)
