"""Exact inference over all Bayes-net structures."""

from epicurus.inference.family import Family

from .engine import NetworkEngine
from .posterior import NetworkPosterior

NETWORKS = Family(NetworkEngine, NetworkPosterior)
