"""Priors over hypotheses."""

from .models.priors import Complexity, Custom, DescriptionLength, Mixture, Uniform, Weights

__all__ = ["Complexity", "Custom", "DescriptionLength", "Mixture", "Uniform", "Weights"]
