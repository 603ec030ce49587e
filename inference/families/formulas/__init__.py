"""Exact inference over all Boolean formulas up to a size."""

from epicurus.inference.family import Family

from .engine import FormulaEngine
from .posterior import FormulaPosterior
from .sizing import settle

__all__ = ["FORMULAS", "FormulaPosterior"]

FORMULAS = Family(FormulaEngine, FormulaPosterior, settle)
