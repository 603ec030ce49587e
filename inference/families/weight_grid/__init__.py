"""Exact inference over a grid of weights."""

from epicurus.inference.family import Family

from .engine import Stack, WeightPosterior

WEIGHT_GRID = Family(Stack, WeightPosterior)
