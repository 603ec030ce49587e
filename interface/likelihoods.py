"""Likelihoods: how labels arise from a hypothesis."""

from .models.graph_scores import K2, BDeu, BGe
from .models.likelihoods import Custom, Dirichlet, LabelNoise, NoiseFree, SizePrinciple
from .models.numeric_likelihoods import Bernoulli, Binomial, Normal, Poisson
from .models.subsets import GPrior
from .models.weights import Hinge

__all__ = [
    "K2",
    "BDeu",
    "BGe",
    "Bernoulli",
    "Binomial",
    "Custom",
    "Dirichlet",
    "GPrior",
    "Hinge",
    "LabelNoise",
    "NoiseFree",
    "Normal",
    "Poisson",
    "SizePrinciple",
]
