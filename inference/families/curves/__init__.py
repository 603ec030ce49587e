"""Exact inference over curves."""
