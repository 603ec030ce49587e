"""Walks through all of a model's settings: to copy them, or to pick out those of one task."""
