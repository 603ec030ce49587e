"""Exact inference over the regressions on every subset of the columns."""

from epicurus.inference.family import Family

from .engine import SubsetEngine
from .posterior import SubsetPosterior

__all__ = ["SUBSETS", "SubsetPosterior"]

SUBSETS = Family(SubsetEngine, SubsetPosterior)
