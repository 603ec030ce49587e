"""Exact inference over `Segments`."""
