"""Likelihoods: how labels arise from a hypothesis."""

from .models.graph_scores import K2, BDeu, BGe
from .models.likelihoods import Custom, Dirichlet, LabelNoise, NoiseFree, Normal, SizePrinciple

__all__ = ["K2", "BDeu", "BGe", "Custom", "Dirichlet", "LabelNoise", "NoiseFree", "Normal", "SizePrinciple"]
