"""The default likelihood of the families whose hypotheses give each row a number."""

import numpy as np

from epicurus.models.data.frames import Data, as_series, plain
from epicurus.models.data.labels import labels_in
from epicurus.models.data.units import Units

from .base import Likelihood
from .numeric import Bernoulli, Binomial, Normal


def likelihood_for(x: Data, y: Data | None) -> Likelihood:
    """`Binomial` for two columns, `Normal` for times and for numbers other than 0 and 1, and otherwise `Bernoulli`."""
    shape = np.shape(plain(y))
    if len(shape) == 2 and shape[1] == 2:
        return Binomial()
    if y is not None and Units.of(as_series(y)).time is not None:
        return Normal()
    labels = labels_in(y)[:3]  # Three distinct labels are enough to rule out two classes.
    are_numbers = all(isinstance(label, int | float) for label in labels)
    if are_numbers and not set(labels) <= {0, 1}:
        return Normal()
    return Bernoulli()
