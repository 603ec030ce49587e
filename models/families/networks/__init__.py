"""Bayes-net structures."""
