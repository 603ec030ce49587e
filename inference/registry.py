"""Which fast engine, and which kind of posterior, each family has."""

from collections.abc import Callable
from dataclasses import dataclass

from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.families.curves.levels import Monotone, Smooth
from epicurus.models.families.curves.segments import Segments
from epicurus.models.families.explicit import Explicit
from epicurus.models.families.formulas import Formulas
from epicurus.models.families.networks.space import Networks
from epicurus.models.families.subsets import Subsets
from epicurus.models.families.trees import Trees
from epicurus.models.families.weight_grid import WeightGrid
from epicurus.models.model import BoundModel

from . import concepts
from .engine import Engine
from .families.conjunctions import engine as conjunctions
from .families.curves import engine as curves
from .families.curves import posterior as curve_posterior
from .families.curves import segments
from .families.explicit import engine as explicit
from .families.formulas import engine as formulas
from .families.networks import engine as networks
from .families.networks import posterior as graph_posterior
from .families.subsets import engine as subsets
from .families.trees import engine as trees
from .families.weight_grid import engine as weights
from .posterior import Posterior
from .resources import Resources


@dataclass(frozen=True)
class Family:
    """`engine` returns None where the prior or the likelihood rules it out, and then enumeration runs.

    `settle` fills in any setting of the space that depends on what inference can afford.
    """

    engine: Callable[[BoundModel, Resources], Engine | None] = lambda problem, resources: None
    posterior: type[Posterior] = Posterior
    settle: Callable[[BoundModel, Resources], BoundModel] = lambda problem, resources: problem


FAMILIES: dict[type, Family] = {
    Explicit: Family(explicit.solve, concepts.ConceptPosterior),
    Conjunctions: Family(conjunctions.solve, concepts.ConjunctionPosterior),
    Trees: Family(trees.solve, trees.TreePosterior, trees.settle),
    Networks: Family(networks.solve, graph_posterior.NetworkPosterior),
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
