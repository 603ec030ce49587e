"""Priors over hypotheses."""

from .models.edges import Edges
from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights
from .models.trees import Cart
from .models.curve_priors import Jumps, RandomWalk
from .models.subsets import BetaBinomial
from .models.weights import Gaussian, Laplace

__all__ = [
    "BetaBinomial",
    "Gaussian",
    "Laplace",
    "Jumps",
    "RandomWalk",
    "Cart",
    "Complexity",
    "Custom",
    "DescriptionLength",
    "Edges",
    "Mixture",
    "Uniform",
    "Weights",
]
