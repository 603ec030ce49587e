"""Likelihoods: how labels arise from a hypothesis."""

from epicurus.models.families.networks.scores import K2, BDeu, BGe
from epicurus.models.families.subsets import GPrior
from epicurus.models.families.weight_grid import Hinge
from epicurus.models.likelihoods.classes import Dirichlet, LabelNoise, NoiseFree, SizePrinciple
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.likelihoods.own import Custom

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
