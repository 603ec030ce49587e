"""Which fast engine, and which kind of posterior, each family has."""

from collections.abc import Callable
from dataclasses import dataclass

from ..models.conjunctions import Conjunctions
from ..models.curves import Monotone, Smooth
from ..models.explicit import Explicit
from ..models.formulas import Formulas
from ..models.model import Network
from ..models.networks import Networks
from ..models.segments import Segments
from ..models.subsets import Subsets
from ..models.trees import Trees
from ..models.weights import WeightGrid
from . import (
    concepts,
    conjunctions,
    curve_posterior,
    curves,
    explicit,
    formulas,
    graph_posterior,
    networks,
    segments,
    subsets,
    trees,
    weights,
)
from .engine import Engine
from .posterior import Posterior
from .resources import Resources


@dataclass(frozen=True)
class Family:
    """`engine` returns None where the prior or the likelihood rules it out, and then enumeration runs.

    `settle` fills in any setting of the space that depends on what inference can afford.
    """

    engine: Callable[[Network, Resources], Engine | None] = lambda network, resources: None
    posterior: type[Posterior] = Posterior
    settle: Callable[[Network, Resources], Network] = lambda network, resources: network


FAMILIES: dict[type, Family] = {
    Explicit: Family(explicit.solve, concepts.ConceptPosterior),
    Conjunctions: Family(conjunctions.solve, concepts.ConjunctionPosterior),
    Trees: Family(trees.solve, trees.TreePosterior, trees.settle),
    Networks: Family(networks.solve, graph_posterior.GraphPosterior),
    Monotone: Family(curves.solve, curve_posterior.CurvePosterior),
    Smooth: Family(curves.solve, curve_posterior.CurvePosterior),
    Segments: Family(segments.solve, curve_posterior.SegmentPosterior),
    WeightGrid: Family(weights.solve, weights.WeightPosterior),
    Subsets: Family(subsets.solve, subsets.SubsetPosterior),
    Formulas: Family(formulas.solve, formulas.FormulaPosterior, formulas.settle),
}


def register(space: type, family: Family) -> None:
    """Give a space of your own a fast engine, or a posterior with more queries."""
    FAMILIES[space] = family
