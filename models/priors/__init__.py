"""Priors that fit more than one family."""
