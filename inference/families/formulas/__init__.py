"""Exact inference over all Boolean formulas up to a size: by truth table on a few points, or else as a grammar."""

from epicurus.inference.family import Family

from .engine import FormulaEngine
from .grammar import FormulaChartEngine
from .posterior import FormulaPosterior
from .sizing import settle

__all__ = ["FORMULAS", "FormulaPosterior"]

FORMULAS = Family([FormulaEngine, FormulaChartEngine], FormulaPosterior, settle)
