"""Conjunctions of attribute values: the space of Find-S and candidate elimination."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import Attributes
from epicurus.models.data.frames import as_frame, listing
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Hypotheses, digits
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import LabelNoise
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Uniform
from epicurus.models.settings import changed_settings, check_whole
from epicurus.models.space import Space


@dataclass(frozen=True)
class Conjunctions(Space):
    """Rules in which each attribute is free or must have one value, and the empty concept, which covers nothing.

    A numeric column is cut at quantiles into `bins` intervals, unless it repeats a few values (at most 10), which
    are then its categories.
    """

    bins: int = 4
    supplies = frozenset({"label", "size", "bits", "extension"})

    def __post_init__(self) -> None:
        check_whole("bins", self.bins, 2, 1000)

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Uniform(), LabelNoise()

    def hypotheses(self, x: Any) -> "ConjunctionSet":
        frame = as_frame(x)
        return ConjunctionSet(Attributes.of(frame, self.bins, few=max(self.bins, min(10, len(frame) // 2))))

    def __repr__(self) -> str:
        return changed_settings(self)


class ConjunctionSet(Hypotheses):
    """A code is a flag for the empty concept, then for each attribute 0 if it is free, or else its level plus 1.

    The size is the number of constrained attributes, and n + 1 for the empty concept. The prefix code spends a bit
    on the flag, a bit per attribute on whether it is constrained, and log2(levels) bits on each value; the empty
    concept is padded to one bit more than the longest conjunction.
    """

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes
        self.radices = [attribute.levels + 1 for attribute in attributes]
        self.width = len(attributes) + 1
        self.empty = (1,) + (0,) * len(attributes)
        value_bits = [math.log2(max(attribute.levels, 1)) for attribute in attributes]
        self.part_sizes = double([self.width] + [1] * len(attributes))
        self.part_bits = double([sum(value_bits) + 1, *value_bits])

    @property
    def count(self) -> int:
        return math.prod(self.radices) + 1

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [2, *self.radices])

    def encode(self, x: Any) -> Tensor:
        return self.attributes.encode(x)

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        covers = (codes[:, :1] == 0).expand(-1, len(x))
        for j, radix in enumerate(self.radices):
            choices = torch.arange(radix, device=x.device)[:, None]
            covers = covers & ((choices == 0) | (choices == x[:, j] + 1))[codes[:, j + 1]]
        return covers

    def size(self, codes: Tensor) -> Tensor:
        return (codes > 0).double() @ self.part_sizes.to(codes.device)

    def bits(self, codes: Tensor) -> Tensor:
        return (codes > 0).double() @ self.part_bits.to(codes.device)

    def log_extension(self, codes: Tensor) -> Tensor:
        free = (codes[:, 1:] == 0).double() @ self.part_bits[1:].to(codes.device) * math.log(2)
        return free.masked_fill(codes[:, 0] > 0, -math.inf)

    def describe(self, code: tuple[int, ...]) -> str:
        parts = [attribute.describe(choice - 1) for attribute, choice in zip(self.attributes, code[1:]) if choice]
        return "never" if code[0] else " and ".join(parts) or "always"

    def definition(self, code: tuple[int, ...]) -> dict[Any, Any] | None:
        """Attribute → value, for the constrained attributes. None is the empty concept."""
        pairs = zip(self.attributes, code[1:])
        return None if code[0] else {each.name: each.value(choice - 1) for each, choice in pairs if choice}

    def find(self, definition: Any) -> tuple[int, ...]:
        if definition is None:
            return self.empty
        if not isinstance(definition, Mapping):
            raise EpicurusError(f"a conjunction is a dict of attribute: value, not {definition!r}")
        names, code = self.attributes.names, [0] * self.width
        for name, value in definition.items():
            if name not in names:
                raise EpicurusError(f"there is no attribute {name!r}; there are {listing(names)}")
            attribute = self.attributes[names.index(name)]
            values = [attribute.value(level) for level in range(attribute.levels)]
            if value not in values:
                raise EpicurusError(f"{name} has no value {value!r}; it has {listing(values)}")
            code[names.index(name) + 1] = values.index(value) + 1
        return tuple(code)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return weights @ (codes[:, 1:] > 0).double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        return pd.Series(tally.numpy(), pd.Index(self.attributes.names, name="attribute"), name="P(used)")
