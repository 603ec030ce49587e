"""What the spaces of curves share."""

import numpy as np
import pandas as pd

from epicurus.models.data.frames import Data, as_frame, listing
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue
from epicurus.models.priors.base import Prior
from epicurus.models.settings import narrow
from epicurus.models.space import Space

from .codes import NO_CHOICE, Curves
from .priors import CurvePrior


class CurveSpace(Space):
    """A space whose hypotheses include the prior's strength, where that is averaged over."""

    def under(self, prior: Prior, hypotheses: Catalogue) -> Curves:
        curves = narrow(hypotheses, Curves)
        strengths = prior.strengths(curves) if isinstance(prior, CurvePrior) else []
        names = [strength.describe() for strength in strengths] if len(strengths) > 1 else NO_CHOICE
        return curves.with_strengths(names)


def one_input(x: Data, family: str) -> pd.Series:
    """The only column of x."""
    frame = as_frame(x)
    if frame.shape == (0, 0):  # An empty list does not say how many columns it has.
        frame = as_frame(np.zeros((0, 1)))
    if frame.shape[1] != 1:
        raise EpicurusError(f"{family} takes one input, but there are {listing(frame.columns)}: leave out the others")
    return frame.iloc[:, 0]
