"""How the evidence changes when a numeric label is added to the training rows, or taken from them.

    Z(with the change) / Z = Σ over the leaves that hold the row of P(leaf) · L(leaf with the change) / L(leaf)

The ratio depends on the row's own label, so there is no quadratic to share: each leaf is visited for each row.

An outlier's ratio can be exp(1000) in one leaf and 1 in another, so a leaf of probability exp(-900) may carry the sum.
That is why every weight here is a logarithm.
"""

import numpy as np

from epicurus.inference.algorithms.machine import kernel

from ..layout import BATCH, Scratch, Training
from ..leaves import Chances, Leaves, fill_log_chances, list_leaves
from ..scoring import open_cell
from .changes import Change, keep_heavy, score_changed
from .ratios import Ratios, add_leaves, find_sides
from .routes import Arrivals, Shares, find_shares, find_unknown


@kernel
def add_ratios(
    cells: np.ndarray,
    arrivals: Arrivals,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    shares: Shares,
    queries: np.ndarray,
    leaves: Leaves,
    change: Change,
    ratios: Ratios,
) -> None:
    """Add these cells' part in that sum to `ratios`, for each row of `queries`, which is rows × tests.

    If rows arrive in the order of their labels, a light leaf is skipped for all but the first and the last batches.
    """
    statistics = leaves.statistics
    room = scratch.batch
    for_cell, for_batch, bounds = ratios.for_cell, ratios.for_batch, ratios.bounds
    for cell in range(len(cells)):
        rows = arrivals.rows[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        log_masses = arrivals.masses[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        if not len(rows):
            continue
        heaviest = -np.inf
        for log_mass in log_masses:
            heaviest = max(heaviest, log_mass)
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_log_chances(groups, levels, prior, training.logs, scratch, chances)
        least = change.log_least - change.log_greatest - heaviest
        listed = list_leaves(groups, levels, least, np.bool_(True), chances, scratch.sides, scratch.pairs, leaves)
        for leaf in range(listed):
            for_cell[leaf] = leaf
        for start in range(0, listed, BATCH):
            some = for_cell[start : min(start + BATCH, listed)]
            score_changed(training, statistics, some, change, np.int64(rows[0]), 0.0, room)
            for i in range(len(some)):
                leaves.weight[start + i] -= room.score[i]
        if len(rows) > BATCH:
            listed = keep_heavy(training, leaves, for_cell[:listed], rows, log_masses, change, room, bounds, for_cell)

        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            batch_masses = log_masses[start : start + BATCH]
            kept = keep_heavy(training, leaves, for_cell[:listed], batch, batch_masses, change, room, bounds, for_batch)
            if not kept:
                continue
            find_shares(queries, batch, groups, scratch.groups, shares)
            unsure = find_unknown(queries, batch, groups, scratch.groups, scratch.sides, scratch.pairs, shares)
            find_sides(groups, len(batch), shares.by_group, ratios.in_side, ratios.is_shared)
            add_leaves(
                training,
                groups,
                leaves,
                for_batch[:kept],
                batch,
                batch_masses,
                unsure,
                chances.splits,
                scratch,
                shares,
                change,
                ratios,
            )
