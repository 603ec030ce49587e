"""Walks through all of a model's settings: to copy them, to pick out those of one task, or to check its functions."""
