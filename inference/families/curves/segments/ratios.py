"""How the evidence changes when one label is added or removed. Only the segment that holds the label changes:

Z(changed) / Z = Σ P(segment) · L(segment, changed) / L(segment), over the segments that hold its knot.
"""

import math
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import RARE_LABEL, SEGMENT_WITH_LABEL, SEGMENT_WITHOUT_LABEL
from epicurus.inference.families.curves.terms import log_sum_by_group
from epicurus.models.data.labels import Numbers, Trials

from .passes import LabelSequence
from .sums import Block, SegmentSums

OPERATIONS_A_TERM = 60
TERMS_AT_ONCE = 1 << 18


def log_ratios_with(sums: SegmentSums, knots: Tensor, y: Tensor) -> Tensor:
    """The log probability, or density, of each new label at its knot."""
    sequence = sums.sequence
    log_ratios = _log_ratios(sequence, knots, y, 1, sums.segments(SEGMENT_WITH_LABEL))
    rare = log_ratios + _log_unit(sequence) < -RARE_LABEL
    if rare.any():
        log_ratios[rare] = _log_ratios(sequence, knots[rare], y[rare], 1, sums.segments(math.inf))
    return log_ratios


def log_ratios_without(sums: SegmentSums, knots: Tensor, y: Tensor) -> Tensor:
    """Minus the log probability, or density, of each training label given the others."""
    sequence = sums.sequence
    if isinstance(sequence.likelihood.labels, Trials):  # Pairs have no lowest and highest to bound the gain by.
        segments = sums.segments(math.inf)
    else:
        segments = sums.segments(SEGMENT_WITHOUT_LABEL, partial(_largest_gains, sequence, knots, y))
    return _log_ratios(sequence, knots, y, -1, segments)


def _log_unit(sequence: LabelSequence) -> float:
    """What to add to a label's log density to have it in standard units."""
    labels = sequence.likelihood.labels
    return math.log(labels.scale) if isinstance(labels, Numbers) else 0.0


def _largest_gains(sequence: LabelSequence, knots: Tensor, y: Tensor, starts: slice, totals: Tensor) -> Tensor:
    """The most that each segment's log likelihood gains by losing a label, in standard units.

    That gain is convex in the label, so it is largest for the segment's lowest label or its highest.
    """
    likelihood = sequence.likelihood
    labels = likelihood.labels
    numbers = torch.arange(sequence.knots)
    later = slice(starts.start, None)
    from_start = numbers[later] >= numbers[starts, None]
    without = []
    for sign in (1, -1):
        none = torch.full((sequence.knots,), -math.inf, dtype=torch.float64)
        at_knots = none.scatter_reduce(0, knots, sign * y.double(), "amax")
        extremes = sign * torch.where(from_start, at_knots[later], -math.inf).cummax(1).values
        log_base = labels.log_base(extremes.flatten()).view_as(extremes)
        without.append(likelihood.log_marginal(totals - labels.statistics(extremes)) - log_base)
    gains = torch.maximum(*without) - likelihood.log_marginal(totals)
    # A segment with no label has no extreme, and gains nothing.
    return gains.nan_to_num(nan=0.0, posinf=0.0, neginf=0.0) - _log_unit(sequence)


def _log_ratios(sequence: LabelSequence, knots: Tensor, y: Tensor, change: int, blocks: Iterable[Block]) -> Tensor:
    """log Z(changed) / Z for each label added, or for a change of -1 removed: a term for each segment and row in it."""
    likelihood = sequence.likelihood
    in_order = knots.argsort()  # Then each segment's rows are consecutive.
    changes = change * likelihood.labels.statistics(y[in_order])
    rows_before = torch.searchsorted(knots[in_order], torch.arange(sequence.knots + 1))
    log_ratios = torch.full((len(y),), -math.inf, dtype=torch.float64)
    operations = 0
    for block in blocks:
        if not len(block.start):
            continue
        first_rows = rows_before[block.start]
        lengths = rows_before[block.stop] - first_rows
        operations += OPERATIONS_A_TERM * int(lengths.sum())
        # The work that is left falls with the cube of the knots that are left, so the whole is known early.
        share_done = 1 - (1 - (block.start.max().item() + 1) / sequence.knots) ** 3
        sequence.resources.check(f"scoring {len(y):,} labels", "use fewer knots", operations / share_done)

        log_rest = block.log_chance - likelihood.log_marginal(block.totals)
        segments_at_once = max(TERMS_AT_ONCE // max(int(lengths.max()), 1), 1)
        for some in torch.arange(len(lengths)).split(segments_at_once):
            segment = some.repeat_interleave(lengths[some])
            row = first_rows[segment] + _positions_in_runs(lengths[some])
            terms = log_rest[segment] + likelihood.log_marginal(block.totals[segment] + changes[row])
            log_ratios = log_ratios.logaddexp(log_sum_by_group(terms, row, len(y)))
    return log_ratios[in_order.argsort()] + change * likelihood.labels.log_base(y)


def _positions_in_runs(lengths: Tensor) -> Tensor:
    """0, 1, 2, ... within each of some runs: for the lengths 2 and 3 it is 0, 1, 0, 1, 2."""
    run_starts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
    return torch.arange(len(run_starts)) - run_starts
