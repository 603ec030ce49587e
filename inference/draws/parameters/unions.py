"""Draws from a `Union`: each is a draw from one of its parts."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.bound_union import BoundUnion, PartInputs
from epicurus.models.distributions import Predictive, Stacked

from .base import Drawn, Sample


@dataclass(frozen=True, eq=False)
class DrawnParts(Drawn[PartInputs]):
    """`parts` has the draws from each part that has any, by its number, in the order that they have in the whole."""

    problem: BoundUnion
    parts: dict[int, Drawn]

    def _each(self) -> Iterator[tuple[int, Tensor, Drawn]]:
        """Each part's number, which of the draws are its own, and those."""
        return ((part, self.codes[:, 0] == part, own) for part, own in self.parts.items())

    def take(self, draws: Tensor | slice) -> Self:
        taken = ((part, (is_own.cumsum(0) - 1)[draws][is_own[draws]], own) for part, is_own, own in self._each())
        return replace(self, codes=self.codes[draws], parts={part: own.take(at) for part, at, own in taken if len(at)})

    def _order(self) -> Tensor:
        """Where each draw is, once the parts' are put end to end."""
        return torch.cat([is_own.nonzero()[:, 0] for _, is_own, _ in self._each()]).argsort()

    def predictive(self, inputs: PartInputs) -> Predictive:
        pieces = {part: own.predictive(inputs.each[part]) for part, own in self.parts.items()}
        of_classes = [self.problem.aligned(part, each) for part, each in pieces.items() if isinstance(each, Tensor)]
        if of_classes:
            return torch.cat(of_classes)[self._order()]
        of_numbers = [each for each in pieces.values() if isinstance(each, Distribution)]
        return Stacked(of_numbers, self._order(), (len(self), len(inputs)))

    def means(self, inputs: PartInputs) -> Tensor:
        pieces = {part: own.means(inputs.each[part]) for part, own in self.parts.items()}
        if self.problem.labels.classes is not None:
            pieces = {part: self.problem.aligned(part, each.log()).exp() for part, each in pieces.items()}
        return torch.cat(list(pieces.values()))[self._order()]

    def samples(self) -> dict[str, Sample]:
        samples = {"part": Sample(self.codes[:, 0])}
        for part, is_own, own in self._each():
            prefix = self.problem.hypotheses.names[part]
            for name, (values, axes, comparable) in own.samples().items():
                whole = torch.full((len(self), *values.shape[1:]), torch.nan, dtype=torch.float64)
                whole[is_own] = values.double()
                own_axes = [axis.rename(f"{prefix}: {axis.name}") for axis in axes]
                samples[f"{prefix}: {name}"] = Sample(whole, own_axes, comparable)
        return samples

    def parameters_of(self, draw: int) -> dict[Hashable, Tensor]:
        (own,) = self.take(slice(draw, draw + 1)).parts.values()
        return own.parameters_of(0)
