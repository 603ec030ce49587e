"""Distributions that the model needs and torch lacks: exact at probability zero, and in float64."""

from .cumulative import cdf_of, special
from .integrals import FromDensity
from .labels import Coupled, Given, NextCount, NoisyLabel, Unchecked, WithinSupport
from .mixtures import Components, log_density, log_weight_defined, mixture, mixture_cdf, mixture_moments, moments
from .predictions import PartlyDefined, Prediction, Predictive, Shortcuts, Stacked, as_distribution, uncertainty_of

__all__ = [
    "Components",
    "Coupled",
    "FromDensity",
    "Given",
    "NextCount",
    "NoisyLabel",
    "PartlyDefined",
    "Prediction",
    "Predictive",
    "Shortcuts",
    "Stacked",
    "Unchecked",
    "WithinSupport",
    "as_distribution",
    "cdf_of",
    "log_density",
    "log_weight_defined",
    "mixture",
    "mixture_cdf",
    "mixture_moments",
    "moments",
    "special",
    "uncertainty_of",
]
