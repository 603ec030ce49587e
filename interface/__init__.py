"""Epicurus: exact Bayesian learning over discrete hypothesis spaces.

The public names load on first use, so that `epicurus --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import likelihoods as likelihoods
    from . import priors as priors
    from .estimators import BayesianSubsetRegressor as BayesianSubsetRegressor
    from .estimators import BayesianTreeClassifier as BayesianTreeClassifier
    from .estimators import BayesianTreeRegressor as BayesianTreeRegressor
    from .estimators import MonotoneClassifier as MonotoneClassifier
    from .examples import example as example
    from .inference.analysis.audit import audit as audit
    from .inference.analysis.audit import audit_learner as audit_learner
    from .inference.analysis.audit import find_s as find_s
    from .inference.analysis.audit import generate as generate
    from .inference.analysis.audit import implied_prior as implied_prior
    from .inference.analysis.comparison import compare as compare
    from .inference.analysis.path import penalty_path as penalty_path
    from .inference.enumeration import Enumeration as Enumeration
    from .inference.families.weight_grid.continuous import Continuous as Continuous
    from .inference.infer import infer as infer
    from .inference.marginal import Marginal as Marginal
    from .inference.posterior import Posterior as Posterior
    from .inference.posterior import Score as Score
    from .inference.registry import Family as Family
    from .inference.registry import register as register
    from .models.errors import EmptyVersionSpace as EmptyVersionSpace
    from .models.errors import EpicurusError as EpicurusError
    from .models.errors import NotExact as NotExact
    from .models.errors import OverBudget as OverBudget
    from .models.families.conjunctions import Conjunctions as Conjunctions
    from .models.families.curves.levels import Monotone as Monotone
    from .models.families.curves.levels import Smooth as Smooth
    from .models.families.curves.segments import Segments as Segments
    from .models.families.explicit import Explicit as Explicit
    from .models.families.formulas import Formulas as Formulas
    from .models.families.networks.space import Networks as Networks
    from .models.families.subsets import Subsets as Subsets
    from .models.families.trees import Trees as Trees
    from .models.families.weight_grid import WeightGrid as WeightGrid
    from .models.model import Model as Model
    from .models.problem import Hypothesis as Hypothesis
    from .models.space import Hypotheses as Hypotheses
    from .models.space import Space as Space
    from .reading.table import read_table as read_table

_HOMES = {
    "estimators": ["BayesianSubsetRegressor", "BayesianTreeClassifier", "BayesianTreeRegressor", "MonotoneClassifier"],
    "examples": ["example"],
    "inference.infer": ["infer"],
    "inference.posterior": ["Posterior", "Score"],
    "models.families.conjunctions": ["Conjunctions"],
    "models.families.curves.levels": ["Monotone", "Smooth"],
    "models.families.curves.segments": ["Segments"],
    "inference.families.weight_grid.continuous": ["Continuous"],
    "models.families.formulas": ["Formulas"],
    "models.families.subsets": ["Subsets"],
    "models.families.weight_grid": ["WeightGrid"],
    "inference.analysis.audit": ["audit", "audit_learner", "find_s", "generate", "implied_prior"],
    "inference.analysis.comparison": ["compare"],
    "inference.marginal": ["Marginal"],
    "inference.analysis.path": ["penalty_path"],
    "inference.registry": ["Family", "register"],
    "inference.enumeration": ["Enumeration"],
    "models.space": ["Hypotheses", "Space"],
    "models.errors": ["EmptyVersionSpace", "EpicurusError", "NotExact", "OverBudget"],
    "models.families.explicit": ["Explicit"],
    "models.model": ["Model"],
    "models.families.networks.space": ["Networks"],
    "models.problem": ["Hypothesis"],
    "models.families.trees": ["Trees"],
    "reading.table": ["read_table"],
}
_MODULES = ["likelihoods", "priors"]
__all__ = sorted([*_MODULES, *(name for names in _HOMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("epicurus")
    raise AttributeError(f"module 'epicurus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
