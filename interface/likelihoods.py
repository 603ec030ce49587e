"""Likelihoods: how labels arise from a hypothesis."""

from .models.likelihoods import Custom, LabelNoise, NoiseFree, SizePrinciple

__all__ = ["Custom", "LabelNoise", "NoiseFree", "SizePrinciple"]
