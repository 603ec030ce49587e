"""Monotone, smooth and piecewise-constant functions."""
