"""The numbers at the head and the foot of an explanation, from one pass over each of a posterior's components."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.models.distributions import mixture_moments, uncertainty_of
from epicurus.models.families.trees import TreeSet
from epicurus.models.logspace import double

from ..engine import TreeEngine
from .paths import listed, rows_for


class Forecast(NamedTuple):
    """By row. An uncertainty is an entropy, or for numbers a variance."""

    prediction: Tensor  # The mean, or the probability of each class.
    uncertainty: Tensor
    given_tree: Tensor  # The posterior mean of the uncertainty of the row's leaf.


def forecast(trees: TreeSet, components: Sequence[tuple[float, Engine]], x: Tensor) -> Forecast:
    """For some encoded rows, under the average of some components."""
    each = [_forecast_of(engine, share, rows_for(trees, engine, x)) for share, engine in components]
    predictions, uncertainties, given_tree = map(torch.stack, zip(*each))
    shares = double([share for share, _ in components])
    if predictions.dim() == uncertainties.dim():
        return Forecast(*mixture_moments(shares[:, None], predictions, uncertainties), shares @ given_tree)
    return _of_classes(torch.tensordot(shares, predictions, 1), shares @ given_tree)


def _of_classes(probabilities: Tensor, given_tree: Tensor) -> Forecast:
    return Forecast(probabilities, uncertainty_of(probabilities.log()), given_tree)


def _forecast_of(engine: Engine, share: float, x: Tensor) -> Forecast:
    if isinstance(engine, TreeEngine):
        if engine.recurrence.training.numeric:
            return Forecast(*engine.numbers(share).moments(x))
        return _of_classes(*engine.classes(share).probabilities_and_entropy(x))
    predictive = engine.predict(x)
    if isinstance(predictive, Tensor):
        return _of_classes(predictive.softmax(-1), engine.expected_entropy(x))
    trees = listed(engine)
    blocks = trees.weighted(trees.floor, trees.problem.cells, "Variances")
    terms = [log_weights.exp() @ trees.problem.uncertainty(trees.codes(index), x) for index, log_weights in blocks]
    return Forecast(predictive.mean, uncertainty_of(predictive), torch.stack(terms).sum(0))
