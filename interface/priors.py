"""Priors over hypotheses."""

from .models.edges import Edges
from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights
from .models.trees import Cart
from .models.curve_priors import Jumps, RandomWalk

__all__ = [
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
