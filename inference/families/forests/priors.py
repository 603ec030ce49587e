"""The priors of what a forest's trees share. Their constants were chosen by held-out loss.

The leaves of a tree have one precision. It is the product of a *scale*, which the forest has, and a factor for the
tree's *kind*: a few trees take large steps, and most take small ones.
"""

from __future__ import annotations

import numpy as np
import scipy

from epicurus.models.bound import BoundModel
from epicurus.models.data.labels import Numbers
from epicurus.models.families.forests import ForestSet
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Normal
from epicurus.models.priors.cart import Cart
from epicurus.models.settings import narrow

from .kernels.layout import Priors

TREES_OF_PRIOR = 10
"""The prior shares of the depths weigh as much as this many trees."""
TESTS_OF_PRIOR = 1
"""Those of the columns weigh as much as this many tests for each column."""

SPREAD_OF_NUMBERS = 1.0
SPREAD_OF_CLASSES = 3.0
"""The median prior sd of a row's sum of leaves: in standard units, and in the log of a class's weight."""
LOG_SCALES = np.linspace(-4, 4, 401)
"""The log of a scale over its median is standard normal, on this grid."""
KIND_SHARES = np.array([1, 3, 9]) / 13
KIND_PRECISIONS = np.array([1, 6, 36])
LEAST_GAMMA_SHAPE = 0.2
"""With less, a product of leaves could be rounded to zero."""


def priors_of(problem: BoundModel) -> Priors:
    """For a model of `Forests`."""
    forests = narrow(problem.hypotheses, ForestSet)
    cart = narrow(problem.model.prior, Cart)
    likelihood = problem.model.likelihood
    if len(forests.tests):
        depths = TREES_OF_PRIOR * _depth_shares(cart, forests.depth)
        columns = _column_concentrations(cart, np.diff(forests.tests.column_starts))
    else:
        depths = np.eye(forests.depth + 1)[0]
        columns = np.ones(1)
    log_scales = -(LOG_SCALES**2) / 2
    log_kinds = np.log(KIND_SHARES)
    if isinstance(likelihood, Normal):
        precisions = _precisions(forests.trees, SPREAD_OF_NUMBERS)
        if likelihood.sd is None:
            noise = float(likelihood.shape), float(likelihood.rate)
        else:
            noise = 0.0, (float(likelihood.sd) / narrow(problem.labels, Numbers).scale) ** 2
        return Priors(depths, columns, log_scales, log_kinds, precisions, np.log(precisions) / 2, *noise)

    concentration = narrow(likelihood, Dirichlet).concentration
    if concentration is None:
        shapes = _precisions(forests.trees, SPREAD_OF_CLASSES).clip(LEAST_GAMMA_SHAPE)
    else:  # The sum of the trees then varies about as much as a single leaf with that concentration.
        shapes = np.array([[forests.trees * float(concentration)]])
        log_scales = log_kinds = np.zeros(1)
    classes = len(problem.labels.classes or ())
    log_norms = scipy.special.gammaln(classes * shapes) - classes * scipy.special.gammaln(shapes)
    return Priors(depths, columns, log_scales, log_kinds, shapes, log_norms, 0.0, 1.0)


def _depth_shares(cart: Cart, deepest: int) -> np.ndarray:
    """A tree gains each level with the probability that a node of that depth splits."""
    stop, split = cart.log_chances(deepest).detach().exp().numpy().T
    return np.append(1, split.cumprod()) * np.append(stop, 1)


def _column_concentrations(cart: Cart, tests: np.ndarray) -> np.ndarray:
    """From the number of tests that each column has."""
    weights = np.minimum(tests, 1) if cart.by_column else tests
    return TESTS_OF_PRIOR * np.count_nonzero(tests) * weights / weights.sum()


def _precisions(trees: int, spread: float) -> np.ndarray:
    """Scales × kinds."""
    by_kind = KIND_PRECISIONS * (KIND_SHARES / KIND_PRECISIONS).sum()
    return np.outer(trees / spread**2 * np.exp(LOG_SCALES), by_kind)
