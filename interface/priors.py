"""Priors over hypotheses."""

from epicurus.models.families.curves.priors import Jumps as Jumps
from epicurus.models.families.curves.priors import RandomWalk as RandomWalk
from epicurus.models.families.grammar.space import Productions as Productions
from epicurus.models.families.networks.edges import Edges as Edges
from epicurus.models.families.subsets.space import BetaBinomial as BetaBinomial
from epicurus.models.families.trees import Cart as Cart
from epicurus.models.families.weight_grid.regularisers import Gaussian as Gaussian
from epicurus.models.families.weight_grid.regularisers import Laplace as Laplace
from epicurus.models.priors.listed import Custom as Custom
from epicurus.models.priors.listed import Weights as Weights
from epicurus.models.priors.mixture import Mixture as Mixture
from epicurus.models.priors.penalties import Complexity as Complexity
from epicurus.models.priors.penalties import DescriptionLength as DescriptionLength
from epicurus.models.priors.penalties import Uniform as Uniform

__all__ = [name for name in dir() if not name.startswith("_")]
