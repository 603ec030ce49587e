"""Priors over hypotheses."""

from .models.edges import Edges
from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights
from .models.trees import Cart

__all__ = ["Cart", "Complexity", "Custom", "DescriptionLength", "Edges", "Mixture", "Uniform", "Weights"]
