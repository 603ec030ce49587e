"""What a family of hypotheses supplies.

A `Space` is the user's declaration. Given the training inputs it becomes `Hypotheses`: a numbered, finite H in which
each hypothesis is a *code*, a vector of integers of one fixed width.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor

from .drawing import Drawing
from .errors import EpicurusError

if TYPE_CHECKING:
    from epicurus.models.likelihoods.classes import Likelihood
    from epicurus.models.priors.base import Prior

    from .model import BoundModel, Model


class Space(ABC):
    """A family of hypotheses, before any data.

    `supplies` names what priors and likelihoods may ask of it:

    - "size": a size for each hypothesis; "bits": a code length; "extension": how many inputs it covers.
    - "label": a class, or class probabilities, for each row; "value": a number for each row;
      "level": such a number, from a grid that the likelihood proposes; "score": such a number, of any sign;
      "group": a grouping of the rows.
    """

    depends_on_prior = False
    """Whether settings of the prior are part of the hypothesis, so that another prior needs another H."""

    @property
    def supplies(self) -> frozenset[str]:
        return frozenset({"label", "size"})

    @abstractmethod
    def defaults(self) -> tuple[Prior, Likelihood]:
        """The prior and the likelihood that `Model` takes if none is given."""

    @abstractmethod
    def hypotheses(self, x: Any) -> Hypotheses:
        """H, as the declared domains and the training inputs fix it."""

    def bind(self, model: Model, x: Any, y: Any) -> BoundModel:
        """Fix H and the encoding of the labels from the data."""
        hypotheses = self.hypotheses(x)
        return model.problem(hypotheses, model.likelihood.labels(y, hypotheses, model.positive), x, y)


class Hypotheses(ABC):
    """A finite, numbered H. Methods take a batch of codes, hypotheses × width."""

    width: int = 1
    groups: int = 0
    """For a family that groups the rows: the group numbers are below this."""
    effort: int = 1
    """About how many numbers it holds while it evaluates one hypothesis on one row."""
    logits = False
    """Whether the numbers that it gives are logits, where a probability is wanted."""
    noises: Tensor | None = None
    """For a family whose hypotheses include the sd of Gaussian noise: its values."""
    classes: Sequence[Any] | None = None
    """The classes that the hypotheses name themselves. None for a concept, which says yes or no."""

    @property
    @abstractmethod
    def count(self) -> int:
        """|H|."""

    def decode(self, index: Tensor) -> Tensor:
        """The codes of the hypotheses with these numbers."""
        return index[:, None]

    @abstractmethod
    def encode(self, x: Any) -> Tensor:
        """The user's rows as a tensor, rows first."""

    def encode_training(self, x: Any) -> Tensor:
        """`encode` for the inputs that fixed H, which a family may have encoded already."""
        return self.encode(x)

    @abstractmethod
    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        """What each hypothesis says of each row: hypotheses × rows.

        A label is a bool, a class number, or floats with one more axis for the probability of each class.
        """

    @abstractmethod
    def describe(self, code: tuple[int, ...]) -> str:
        """A hypothesis in the user's words."""

    def describe_fitted(self, code: tuple[int, ...], problem: BoundModel) -> str:
        """A hypothesis in full, with anything that it has learnt from the labels."""
        return self.describe(code)

    def drawing(self, code: tuple[int, ...], problem: Any) -> Drawing:
        """A hypothesis as boxes and arrows."""
        return Drawing({0: self.describe(code)}, [])

    def definition(self, code: tuple[int, ...]) -> Any:
        """A hypothesis as plain data, which `find` takes back."""
        return self.describe(code)

    def find(self, definition: Any) -> tuple[int, ...]:
        """The code of a hypothesis, or an error that says why it lies outside H."""
        for codes in self.blocks():
            for code in map(tuple, codes.tolist()):
                if self.definition(code) == definition:
                    return code
        raise EpicurusError(f"{definition!r} is not in this hypothesis space")

    def size(self, codes: Tensor) -> Tensor:
        """What `Complexity` penalises. Among tied hypotheses the smallest comes first."""
        return torch.zeros(len(codes), dtype=torch.float64, device=codes.device)

    def bits(self, codes: Tensor) -> Tensor:
        """The length of each hypothesis in the family's prefix code."""
        raise NotImplementedError

    def noise(self, codes: Tensor) -> Tensor:
        """The sd that each hypothesis gives the noise, with a last axis of length 1. By default there is none."""
        return torch.ones(1, dtype=torch.float64, device=codes.device)

    def log_extension(self, codes: Tensor) -> Tensor:
        """The logarithm of the number of inputs that each concept covers."""
        raise NotImplementedError

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of whatever `marginals` reports. By default, of each hypothesis's own indicator."""
        return weights.new_zeros(self.count).index_add(0, codes[:, 0], weights)

    def tabulate(self, tally: Tensor) -> pd.Series | pd.DataFrame:
        """A tally under the user's names."""
        names = [self.describe(tuple(code)) for codes in self.blocks() for code in codes.tolist()]
        return pd.Series(tally.numpy(), pd.Index(names, name="hypothesis"), name="probability")

    def blocks(self, length: int = 1 << 16) -> Iterator[Tensor]:
        for start in range(0, self.count, length):
            yield self.decode(torch.arange(start, min(start + length, self.count)))


def changed_settings(part: Any) -> str:
    """A short repr for a space, a prior or a likelihood: only the settings that are not at their defaults."""
    values = {field.name: (getattr(part, field.name), field.default) for field in fields(part) if field.repr}
    changed = [f"{name}={value!r}" for name, (value, default) in values.items() if repr(value) != repr(default)]
    return f"{type(part).__name__}({', '.join(changed)})"


def digits(index: Tensor, radices: Sequence[int]) -> Tensor:
    """Numbers in a mixed radix, most significant digit first."""
    columns = index.new_empty((len(radices), len(index)))
    for place in reversed(range(len(radices))):
        rest = index // radices[place]
        columns[place] = index - rest * radices[place]
        index = rest
    return columns.T
