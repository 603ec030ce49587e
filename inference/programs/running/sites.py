"""What is known of one sample site of a user's function, along one of its branches."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from pyro.poutine.runtime import Message
from torch import Tensor

from epicurus.models.errors import NotExact

from .distributions import core, is_normalised, log_of_listed, log_probability
from .flow import Names

Kind = Literal["latent", "delta", "observed", "given"]
"""A "delta" is latent but has one value. A "given" site is evidence but no label: a factor, or a replayed value."""


class Plate(NamedTuple):
    """A `with pyro.plate`, which runs along a `dim` of its sites; or one `step` of a `for i in pyro.plate`."""

    name: str
    dim: int | None
    size: int
    step: int


@dataclass(frozen=True, eq=False)
class Choice:
    """The values of a latent site. Each of its elements has a *digit*, which is a position among `values`.

    `discarded` marks the elements that Pyro draws and then throws away, because `obs_mask` says they were observed.
    They are held at digit 0.
    """

    values: Tensor
    elements: torch.Size
    discarded: Tensor | None

    @property
    def kept(self) -> Tensor:
        """Whether each element is not discarded, flattened."""
        if self.discarded is None:
            return torch.ones(self.elements.numel(), dtype=torch.bool)
        return ~self.discarded.flatten().cpu()

    @property
    def count(self) -> int:
        """The number of joint values."""
        return len(self.values) ** int(self.kept.sum())

    @property
    def radices(self) -> Tensor:
        """The number of digits that each element can have, flattened."""
        return torch.where(self.kept, len(self.values), 1)

    def value_of(self, digits: Tensor) -> Tensor:
        """A new tensor with the values that some digits stand for."""
        chosen = self.values.index_select(0, digits.to(self.values.device).reshape(-1))
        return chosen.reshape(self.elements + self.values.shape[1:])

    def log_prior(self, message: Message) -> Tensor:
        """log P of the site's value. As in Pyro's enumeration, `poutine.mask` leaves it its distribution."""
        term = log_of_listed(message["fn"], message["value"])
        if self.discarded is None:
            return term
        at_zero = (message["value"] == self.values[0]).reshape(*term.shape, -1).all(-1)
        discarded = self.discarded.reshape(*term.shape, -1).all(-1)
        return torch.where(discarded, at_zero.double().log(), term)

    def possible(self, message: Message) -> Tensor:
        """Whether each digit has positive probability: values × elements, flattened."""
        event = self.values.shape[1:]
        every = self.values.reshape(-1, *[1] * len(self.elements), *event)
        allowed = log_probability(core(message["fn"]), every) != -math.inf
        if not is_normalised(message["fn"]):
            allowed = torch.ones_like(allowed)
        allowed = allowed.expand(-1, *self.elements).reshape(len(self.values), -1)
        return allowed & (torch.arange(len(self.values))[:, None] < self.radices).to(allowed.device)


@dataclass(frozen=True, eq=False)
class Site:
    """`shape` is that of the site's term in the log joint, and `parents` are the latent sites that the term needs.

    Its value has the shape `elements` + `event`, and `classes` is 0 unless each element is a class.
    A latent site has a `choice` if its values can be listed. `value` is the value that a latent site had in the
    survey, and `digits` are the digits of that value.
    """

    name: str
    kind: Kind
    family: type
    shape: torch.Size
    parents: Names
    plates: frozenset[Plate]
    in_chain: bool
    scaled: bool
    normalised: bool
    cells: int
    classes: int
    continuous: bool
    event: torch.Size
    elements: torch.Size
    choice: Choice | None
    value: Tensor
    digits: Tensor

    @property
    def is_evidence(self) -> bool:
        """Whether the site changes the weights of others when it is summed out."""
        return self.kind != "latent" or not self.normalised

    @property
    def listable(self) -> Choice:
        """The `choice`, for a site that must be summed over."""
        if self.choice is None:
            raise NotExact(
                f"the site {self.name!r} is {self.family.__name__}, whose values cannot be listed, so it cannot be "
                "summed out exactly: observe it, or put it on a grid with a Categorical"
            )
        if self.scaled:
            raise NotExact(
                f"the latent site {self.name!r} is scaled, by poutine.scale or a subsampled plate, so it has no "
                "distribution: scale only the observed sites"
            )
        return self.choice
