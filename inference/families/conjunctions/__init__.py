"""Exact inference over all conjunctions."""

from epicurus.inference.family import Family

from .engine import ConjunctionGrid, Covers
from .posterior import ConjunctionPosterior

CONJUNCTIONS = Family((Covers, ConjunctionGrid), ConjunctionPosterior)
