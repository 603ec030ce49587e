"""Exact inference over large tables of hypotheses."""

from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.family import Family

from .engine import LabelTable, ProbabilityTable

__all__ = ["EXPLICIT", "ConceptPosterior"]

EXPLICIT = Family((LabelTable, ProbabilityTable), ConceptPosterior)
