"""Exact inference over all decision trees up to a depth."""
