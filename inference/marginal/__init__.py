"""A model with h summed out, as a Pyro distribution, for one task or many."""

from .distribution import Marginal

__all__ = ["Marginal"]
