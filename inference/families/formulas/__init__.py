"""Exact inference over all Boolean formulas up to a size."""

from epicurus.inference.family import Family

from .engine import FormulaEngine, FormulaPosterior, settle

FORMULAS = Family(FormulaEngine, FormulaPosterior, settle)
