"""Exact inference over all decision trees up to a depth."""

from epicurus.inference.family import Family

from .engine import TreeEngine, TreePosterior, settle

TREES = Family(TreeEngine, TreePosterior, settle)
