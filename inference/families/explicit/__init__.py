"""Exact inference over large tables of hypotheses."""
