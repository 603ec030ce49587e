"""Which fast engine, and which kind of posterior, each family has."""

from collections.abc import Callable
from dataclasses import dataclass

from ..models.conjunctions import Conjunctions
from ..models.explicit import Explicit
from ..models.model import Network
from . import concepts, conjunctions, explicit
from .engine import Engine
from .posterior import Posterior
from .resources import Resources


@dataclass(frozen=True)
class Family:
    """`engine` returns None where the prior or the likelihood rules it out, and then enumeration runs."""

    engine: Callable[[Network, Resources], Engine | None] = lambda network, resources: None
    posterior: type[Posterior] = Posterior


FAMILIES: dict[type, Family] = {
    Explicit: Family(explicit.solve, concepts.ConceptPosterior),
    Conjunctions: Family(conjunctions.solve, concepts.ConjunctionPosterior),
}
