"""Exact inference over `Monotone` and `Smooth`, whose curves take one of a few levels at each knot."""
