"""Exact inference over curves."""

from epicurus.inference.family import Family

from .levels.engine import CurveEngine
from .levels.posterior import CurvePosterior
from .segments.engine import SegmentEngine
from .segments.posterior import SegmentPosterior

__all__ = ["CURVES", "SEGMENTS", "CurvePosterior", "SegmentPosterior"]

CURVES = Family(CurveEngine, CurvePosterior)
SEGMENTS = Family(SegmentEngine, SegmentPosterior)
