"""The default likelihood of the families whose hypotheses give each row a number."""

import numpy as np

from epicurus.models.data.frames import Data, plain
from epicurus.models.data.labels import labels_in

from .base import Likelihood
from .numeric import Bernoulli, Binomial, Normal


def likelihood_for(x: Data, y: Data | None) -> Likelihood:
    """`Binomial` for two columns, `Normal` for numbers other than 0 and 1, and otherwise `Bernoulli`."""
    shape = np.shape(plain(y))
    if len(shape) == 2 and shape[1] == 2:
        return Binomial()
    labels = labels_in(y)[:3]  # Three distinct labels are enough to rule out two classes.
    are_numbers = all(isinstance(label, int | float) for label in labels)
    if are_numbers and not set(labels) <= {0, 1}:
        return Normal()
    return Bernoulli()
