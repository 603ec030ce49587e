"""Exact inference over all conjunctions."""
