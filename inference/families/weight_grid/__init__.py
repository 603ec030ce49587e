"""Exact inference over a grid of weights."""
