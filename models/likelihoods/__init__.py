"""Likelihoods that fit more than one family."""
