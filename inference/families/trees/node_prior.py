"""A prior on trees in the one form that the recurrence takes: a weight for each node, by its depth and its choice."""

import numpy as np
import torch
from torch import Tensor

from epicurus.models.families.trees import Cart, TreeSet
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Penalty
from epicurus.models.settings import narrow

from .cells import FRINGE_LEVELS

NODE_PRIOR = np.dtype(
    [
        ("log_stop", np.float64),  # For a leaf that could have split. One that could not has weight 1.
        ("log_split", np.float64),
        ("shared", np.bool_),  # Whether the valid columns share the weight of a split, or each has all of it.
        ("by_column", np.bool_),  # If not, each test counts as a column of its own.
        ("uses_labels", np.bool_),  # If not, every likelihood counts as 1, and the sum is the prior's normaliser.
    ],
    align=True,
)
"""A prior at one depth. A *node prior* is an array of these, by depth."""


def node_prior(
    log_weights: np.ndarray, *, shared: bool = False, by_column: bool = False, uses_labels: bool = True
) -> np.ndarray:
    """The node prior with these log weights of stopping and of splitting, depths × 2."""
    depths = len(log_weights)
    # The kernels read their two levels even where the trees end sooner.
    prior = np.zeros(depths + FRINGE_LEVELS, NODE_PRIOR)
    prior["log_stop"][:depths] = log_weights[:, 0]
    prior["log_split"][:depths] = log_weights[:, 1]
    prior["shared"] = shared
    prior["by_column"] = by_column
    prior["uses_labels"] = uses_labels
    return prior


def flat_prior(depth: int) -> np.ndarray:
    """The node prior under which a tree's score is its likelihood."""
    return node_prior(np.zeros((depth, 2)))


def log_weights_of(prior: Prior, trees: TreeSet) -> Tensor:
    """The log weights of stopping and of splitting, depths × 2, under a prior that the tree engine accepts."""
    if isinstance(prior, Cart):
        return prior.log_chances(trees.depth)
    cost = narrow(prior, Penalty).cost(double(1.0), double(trees.split_bits))
    return torch.stack([torch.zeros_like(cost), -cost]).expand(trees.depth, 2)


def priors_to_sum(prior: Prior, trees: TreeSet) -> list[np.ndarray]:
    """The node prior with the labels, and then, unless it already sums to one, the same without them."""
    log_weights = log_weights_of(prior, trees).numpy(force=True)
    if isinstance(prior, Cart):
        return [node_prior(log_weights, shared=True, by_column=prior.by_column)]
    return [node_prior(log_weights), node_prior(log_weights, uses_labels=False)]
