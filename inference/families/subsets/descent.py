"""A quicker way through the large blocks of independent terms. `descent_kernels` has the method."""

import math
from collections.abc import Iterable

import numpy as np

from epicurus.models.families.subsets.regression import SubsetRegression
from epicurus.models.logspace import double

from .elimination import LABEL, PADDING, Elimination, factor_in_order
from .moments import Moments, noise_variance, pooled, root_of

LANE_COLUMNS = 7
"""Their 128 lanes make loops long enough to pay, while the lowest levels still fit in the nearest cache."""
FEWEST_TERMS = 17
"""A smaller block takes too little time for these kernels to be worth compiling."""
MOST_TERMS = 32
"""The memory goes with the cube of the inner terms."""
OPERATIONS_A_DESCENT = 12
"""For each subset, to score it and then to average its coefficients."""

Part = tuple[Moments, np.ndarray]
"""The moments of a block with no factor, and beside them the weight times the covariance."""


class Descent:
    """The blocks of an elimination, fitted to all the training rows. `order` has the inner terms as the kernels do."""

    def __init__(self, layout: Elimination, regression: SubsetRegression, rows: np.ndarray) -> None:
        self.layout = layout
        self.regression = regression
        self.rows = rows
        self.g = double(regression.g).item()
        of_lanes = layout.terms_of[:LANE_COLUMNS]
        of_levels = layout.terms_of[LANE_COLUMNS : layout.inner][::-1]
        self.order = [term for terms in of_lanes + of_levels for term in terms]
        self.lanes = 1 << LANE_COLUMNS
        self.leaves = layout.lanes // self.lanes
        columns = np.repeat(np.arange(LANE_COLUMNS), list(map(len, of_lanes)))
        self.has = (np.arange(self.lanes) >> columns[:, None] & 1).astype(float)
        self.bounds = np.cumsum([len(columns), *map(len, of_levels)])
        leaf_flags = np.arange(self.leaves)[:, None] >> np.arange(len(of_levels))[::-1] & 1
        self.leaf_sizes = leaf_flags.sum(1)
        self.leaf_widths = leaf_flags @ np.diff(self.bounds)
        lane_sizes = np.array([lane.bit_count() for lane in range(self.lanes)])
        self.sizes = np.arange(len(of_levels) + 1)[:, None] + lane_sizes  # By the size of the leaf, and by lane.
        self.noise_a_residual = noise_variance(np.ones(1), layout.design.rows).item()

    @staticmethod
    def suits(layout: Elimination) -> bool:
        """Whether the blocks are such ones."""
        is_large = layout.inner > LANE_COLUMNS and FEWEST_TERMS <= len(layout.inner_terms) <= MOST_TERMS
        return is_large and layout.design.independent

    def _run(
        self, factor: np.ndarray, leaf_rows: np.ndarray, log_weights: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """The kernel, on the factor of a block's terms, with weights by a leaf's row and by lane. It gives moments."""
        from epicurus.inference.algorithms.machine.alignment import aligned_empty

        from .descent_kernels import Scoring, Tree, descend

        side = len(self.order) + 1
        levels = len(self.bounds)
        triangles = aligned_empty((side + levels + 1, side, side, self.lanes + PADDING))
        factors, moments = triangles[:side], triangles[side:-1]
        factors[0] = factor[-side:, -side:, None]
        factors[0, LABEL, LABEL] **= 2
        tree = Tree(self.has, self.bounds, factors, moments, triangles[-1], np.empty((2, levels), np.int64))

        # The posterior's precision is 1 + g times the prior's, so the determinants follow from the number of terms.
        examples = self.layout.design.rows
        per_term = -math.log1p(self.g)
        log_shrinkage = per_term * (self.leaf_widths + len(factor) - side)
        leaf_offsets = self.regression.log_marginal(examples, log_shrinkage, np.zeros(1))
        scoring = Scoring((1 - examples) / 2, leaf_offsets, leaf_rows, log_weights + per_term / 2 * self.has.sum(0))
        descend(tree, scoring, self.noise_a_residual, scores)
        return moments[0, :, :, : self.lanes]

    def log_likelihoods(self, start: int) -> np.ndarray:
        """Those of a block."""
        factor = factor_in_order(self.rows, self.layout.always_in(start) + self.order)
        scores = np.empty((self.leaves, self.lanes))
        self._run(factor, np.zeros(self.leaves, np.int64), np.zeros((1, self.lanes)), scores)
        return scores.ravel()

    def part(self, start: int, log_weights: np.ndarray, by_size: bool) -> Part:
        """That of a block, given the prior over the evidence: for each of its subsets, or else for each size."""
        from .descent_kernels import NOISE, WEIGHT

        always_in = self.layout.always_in(start)
        terms = np.array(always_in + self.order)
        factor = factor_in_order(self.rows, always_in + self.order)
        leaf_rows = self.leaf_sizes if by_size else np.arange(self.leaves)
        table = log_weights[start.bit_count() + self.sizes] if by_size else log_weights.reshape(-1, self.lanes)
        by_lane = self._run(factor, leaf_rows, table, np.empty((0, self.lanes)))

        weights, means = by_lane[LABEL, WEIGHT], by_lane[:LABEL, LABEL]
        weight = weights.sum()
        noise = self.noise_a_residual * by_lane[LABEL, NOISE].sum()
        mean = means @ weights / weight
        between = means - mean[:, None]
        rows, columns = np.nonzero(np.tri(len(mean)).T)  # The rest was never written.
        within = np.empty((len(mean),) * 2)
        within[rows, columns] = within[columns, rows] = by_lane[rows, columns].sum(1)

        # In every subset, R β = R[y] + noise on the rows of the terms that are always in.
        count = len(always_in)
        equations = np.eye(len(terms))
        equations[:count] = factor[:count, :LABEL]
        of_sides = noise * np.eye(len(terms))
        of_sides[count:, count:] = within + between * weights @ between.T
        undo = np.zeros((len(self.layout.design.terms), len(terms)))
        undo[terms] = np.linalg.inv(equations)
        mean = undo @ np.append(factor[:count, LABEL], mean)
        return Moments(weight, mean, np.empty((0, len(mean))), noise), undo @ of_sides @ undo.T


def whole_of(parts: Iterable[Part]) -> Moments:
    """The moments of some blocks together."""
    means = []
    within = np.zeros(())
    for part, covariance in parts:
        means.append(part)
        within = within + covariance
    between = pooled(means)
    return between._replace(factor=np.vstack([between.factor, root_of(within)]))
