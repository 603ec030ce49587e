"""Exact inference over the regressions on every subset of the columns."""
