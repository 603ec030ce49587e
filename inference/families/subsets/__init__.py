"""Exact inference over the regressions on every subset of the columns."""

from epicurus.inference.family import Family

from .engine import SubsetEngine, SubsetPosterior

SUBSETS = Family(SubsetEngine, SubsetPosterior)
