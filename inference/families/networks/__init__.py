"""Exact inference over all Bayes-net structures."""
