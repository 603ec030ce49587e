"""Priors over hypotheses."""

from .models.curve_priors import Jumps, RandomWalk
from .models.edges import Edges
from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights
from .models.subsets import BetaBinomial
from .models.trees import Cart
from .models.weights import Gaussian, Laplace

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
