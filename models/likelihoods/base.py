"""A likelihood bound to one H and one set of classes: the arrow from h and x to y."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Labels
from epicurus.models.logspace import sum_of_others
from epicurus.models.space import Hypotheses


@dataclass(frozen=True, eq=False)
class BoundLikelihood(ABC):
    """P(y | x, h). Codes may have any batch shape, which the results keep in front of the rows.

    If `per_row`, the labels are independent given h and `distribution` has the rows in its batch shape. Otherwise it
    is over the whole vector of labels, and `log_without` and `predictive` must be overridden.
    """

    hypotheses: Hypotheses
    labels: Labels
    kind: ClassVar[str] = "labels"
    """What the evidence is the probability of. Evidences are compared only if they are of one kind."""

    @property
    def per_row(self) -> bool:
        return True

    def outputs(self, codes: Tensor, x: Tensor) -> Tensor:
        outputs = self.hypotheses.evaluate(codes.reshape(math.prod(codes.shape[:-1]), codes.shape[-1]), x)
        return outputs.reshape(*codes.shape[:-1], *outputs.shape[1:])

    @abstractmethod
    def distribution(self, codes: Tensor, x: Tensor) -> Distribution: ...

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The log likelihood without each label in turn."""
        return sum_of_others(self.distribution(codes, x).log_prob(y))

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor | Distribution:
        """P(y | x_new, h, D), row by row: log weights with an axis of classes, or a distribution of numbers."""
        distribution = self.distribution(codes, x_new)
        return distribution if self.labels.classes is None else distribution.logits  # type: ignore[attr-defined]
