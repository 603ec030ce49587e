"""Likelihoods: how labels arise from a hypothesis."""

from .models.likelihoods import Custom, Dirichlet, LabelNoise, NoiseFree, Normal, SizePrinciple

__all__ = ["Custom", "Dirichlet", "LabelNoise", "NoiseFree", "Normal", "SizePrinciple"]
