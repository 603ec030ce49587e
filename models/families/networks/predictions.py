"""What a network's prediction of one column is."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.frames import Data, plain
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.scales import Scale
from epicurus.models.distributions import Prediction


class StatePrediction(Categorical):
    """The distribution of a discrete variable in each row: a torch `Categorical` that knows the variable's states.

    Attributes
    ----------
    probs : Tensor
        Of shape (rows, states).
    classes : list
        The states, in that order.

    Examples
    --------
    >>> table = pd.DataFrame({"sky": ["sun", "rain"] * 10, "road": ["dry", "wet"] * 10})
    >>> prediction = ep.infer(ep.Model(ep.Networks()), table).predict({"road": ["wet"]})
    >>> prediction.classes, prediction.probs.numpy().round(2)
    (['rain', 'sun'], array([[0.98, 0.02]]))
    """

    def __init__(self, logits: Tensor, classes: list[Hashable]) -> None:
        super().__init__(logits=logits, validate_args=False)
        self.classes = classes

    def expand(self, batch_shape: Sequence[int], _instance: Distribution | None = None) -> "StatePrediction":
        return StatePrediction(self.logits.expand(*batch_shape, -1), self.classes)


class TimePrediction(Prediction):
    """The distribution of a date, a duration, a time of day or a period in each row.

    `mean` and `stddev` are in seconds, counted from 1970 for dates and from midnight for times of day; for periods
    they count periods since 1970. So are `icdf` and `interval`. `log_prob` and `cdf` take such numbers, or one value of
    the column's own kind for each row.

    Examples
    --------
    >>> table = pd.DataFrame({"km": [1.0, 2.1, 2.9], "time": pd.to_timedelta([10, 20, 30], "min")})
    >>> prediction = ep.infer(ep.Model(ep.Networks()), table).predict({"km": [2.0]})
    >>> prediction.mean.round().tolist(), str(prediction.expected[0])
    ([1200.0], '0 days 00:20:00')
    """

    def __init__(self, of_numbers: Prediction, scale: Scale) -> None:
        (rows,) = of_numbers.batch_shape
        super().__init__(rows, of_numbers._moments, of_numbers._log_prob, of_numbers._sample, of_numbers._cdf)
        self._scale = scale

    @property
    def expected(self) -> pd.Index:
        """Each row's `mean` as a value of the column's own kind."""
        return self._scale.decode(self.mean.numpy() - origin_of(self._scale))

    def _as_numbers(self, value: Data | float) -> Tensor:
        values = np.asarray(plain(value))
        if values.dtype.kind not in "iuf":
            values = origin_of(self._scale) + self._scale.encode_finite(pd.Series(values, name="value"))
        return super()._as_numbers(values)
