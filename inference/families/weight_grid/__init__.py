"""Exact inference over a grid of weights."""

from epicurus.inference.family import Family

from .engine import LayerEngine
from .posterior import WeightPosterior

__all__ = ["WEIGHT_GRID", "WeightPosterior"]

WEIGHT_GRID = Family(LayerEngine, WeightPosterior)
