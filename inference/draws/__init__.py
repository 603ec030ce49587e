"""Draws from a posterior: the one form of every answer that is sampled."""
