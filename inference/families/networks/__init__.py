"""Exact inference over all Bayes-net structures.

`scoring` finds the local score of every parent set. From those, `sums` adds up all the graphs, and `search` finds the
best ones.
"""

from epicurus.inference.family import Family

from .engine import NetworkEngine
from .posterior import NetworkPosterior

__all__ = ["NETWORKS", "NetworkPosterior"]

NETWORKS = Family(NetworkEngine, NetworkPosterior)
