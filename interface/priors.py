"""Priors over hypotheses."""

from epicurus.models.families.curves.priors import Jumps, RandomWalk
from epicurus.models.families.networks.edges import Edges
from epicurus.models.families.subsets import BetaBinomial
from epicurus.models.families.trees import Cart
from epicurus.models.families.weight_grid import Gaussian, Laplace
from epicurus.models.priors.listed import Custom, Weights
from epicurus.models.priors.mixture import Mixture
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform

__all__ = [
    "BetaBinomial",
    "Cart",
    "Complexity",
    "Custom",
    "DescriptionLength",
    "Edges",
    "Gaussian",
    "Jumps",
    "Laplace",
    "Mixture",
    "RandomWalk",
    "Uniform",
    "Weights",
]
