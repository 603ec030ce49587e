"""Exact inference over curves."""

from epicurus.inference.family import Family

from .engine import CurveEngine
from .posterior import CurvePosterior, SegmentPosterior
from .segments import SegmentEngine

CURVES = Family(CurveEngine, CurvePosterior)
SEGMENTS = Family(SegmentEngine, SegmentPosterior)
