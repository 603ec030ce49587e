"""Exact inference over all conjunctions."""

from epicurus.inference.family import Family

from .covers import Covers
from .grid import ConjunctionGrid
from .posterior import ConjunctionPosterior

__all__ = ["CONJUNCTIONS", "ConjunctionPosterior"]

CONJUNCTIONS = Family((Covers, ConjunctionGrid), ConjunctionPosterior)
