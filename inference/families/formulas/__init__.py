"""Exact inference over all Boolean formulas up to a size."""
