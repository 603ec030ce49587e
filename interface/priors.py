"""Priors over hypotheses."""

from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights
from .models.trees import Cart

__all__ = ["Cart", "Complexity", "Custom", "DescriptionLength", "Mixture", "Uniform", "Weights"]
