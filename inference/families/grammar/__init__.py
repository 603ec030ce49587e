"""Exact inference over all the programs of a user's grammar up to a size."""

from epicurus.inference.family import Family

from .engine import ConceptEngine, GrammarEngine
from .posterior import GrammarPosterior
from .sizing import settle

__all__ = ["GRAMMAR", "GrammarPosterior"]

GRAMMAR = Family([ConceptEngine, GrammarEngine], GrammarPosterior, settle)
