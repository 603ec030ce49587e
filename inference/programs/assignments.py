"""The H of a Pyro function: each hypothesis assigns a value to some of its latent sites."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue, Code, digits, hashable
from epicurus.models.runtime import once

from .layout import Layout
from .running.runs import Tensors
from .running.sites import Choice


class Assignments(Catalogue):
    """A code is the number of a branch, then a digit for each element of its free sites, padded with zeros."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self.layouts = layouts
        self.radices = [
            [radix for each in layout.free.values() for radix in each.radices.tolist()] for layout in layouts
        ]
        self.width = 1 + max(map(len, self.radices))
        self.starts = torch.tensor([0, *(layout.count for layout in layouts)]).cumsum(0)

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def decode(self, index: Tensor) -> Tensor:
        starts = self.starts.to(index.device)
        codes = index.new_zeros(len(index), self.width)
        codes[:, 0] = torch.searchsorted(starts, index, right=True) - 1
        for branch, here in self.by_branch(codes):
            radices = self.radices[branch]
            codes[here, 1 : 1 + len(radices)] = digits(index[here] - starts[branch], radices)
        return codes

    def by_branch(self, codes: Tensor) -> Iterator[tuple[int, Tensor]]:
        """The number of each branch among some codes, and the positions of its hypotheses."""
        if len(self.layouts) == 1 and len(codes):
            return iter([(0, torch.arange(len(codes), device=codes.device))])
        ordered, positions = codes[:, 0].sort(stable=True)
        branches, counts = ordered.unique_consecutive(return_counts=True)
        return zip(branches.tolist(), positions.split(counts.tolist()))

    def _digits(self, branch: int, codes: Tensor) -> Tensors:
        """The digits of every site of the hypothesis, in the order of the sites: hypotheses × elements."""
        layout = self.layouts[branch]
        fixed = {
            name: each.to(codes.device).expand(len(codes), *each.shape) for name, each in layout.branch.fixed.items()
        }
        every = fixed | layout.digits(codes)
        return {name: every[name] for name in layout.listed}

    def definition(self, code: Code) -> dict[str, object]:
        """Each site's value, as a number or nested lists. An element that `obs_mask` says was observed is None."""
        listed = self.layouts[code[0]].listed
        chosen = self._digits(code[0], torch.tensor([code]))
        return {name: _in_python(choice, chosen[name][0]) for name, choice in listed.items()}

    def describe(self, code: Code) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.definition(code).items()) or "no latent sites"

    def find(self, definition: object) -> Code:
        if not isinstance(definition, Mapping):
            raise EpicurusError(f"a hypothesis of a Pyro function is a dict of site: value, not {definition!r}")
        failure = EpicurusError(f"a hypothesis gives a value to each of the sites {listing(self.layouts[0].listed)}")
        for branch, layout in enumerate(self.layouts):
            if definition.keys() != layout.listed.keys():
                continue
            found = {name: _find(choice, definition[name]) for name, choice in layout.listed.items()}
            wrong = [name for name, each in found.items() if each is None]
            wrong += [name for name, each in layout.branch.fixed.items() if found[name] != each.flatten().tolist()]
            if not wrong:
                code = [branch, *(digit for name in layout.free for digit in found[name] or ())]
                return (*code, *[0] * (self.width - len(code)))
            failure = EpicurusError(f"the site {wrong[0]!r} cannot take the value {definition[wrong[0]]!r}")
        raise failure

    @once
    def _slots(self) -> tuple[list[tuple[str, Hashable]], list[Tensors]]:
        """The entries of the tally; and for each site of each branch, the entry of each element × digit."""
        entries: dict[tuple[str, Hashable], int] = {}
        made: dict[tuple[Tensor, tuple[str, ...]], Tensor] = {}  # Branches mostly share a site's values.

        def table(name: str, choice: Choice) -> Tensor:
            elements = tuple(_element_names(name, choice))
            if (choice.values, elements) not in made:
                values = [hashable(value) for value in whole(choice.values).tolist()]
                slots = [entries.setdefault(key, len(entries)) for key in itertools.product(elements, values)]
                made[choice.values, elements] = torch.tensor(slots, dtype=torch.int64).reshape(-1, len(values))
            return made[choice.values, elements]

        tables = [{name: table(name, choice) for name, choice in layout.listed.items()} for layout in self.layouts]
        return list(entries), tables

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        entries, tables = self._slots
        total = weights.new_zeros(len(entries))
        for branch, here in self.by_branch(codes):
            for name, chosen in self._digits(branch, codes[here]).items():
                kept = chosen.reshape(len(here), -1)[:, self.layouts[branch].listed[name].kept.to(codes.device)]
                slots = tables[branch][name].to(codes.device).gather(1, kept.T)
                total.index_add_(0, slots.flatten(), weights[here].repeat(len(slots)))
        return total

    def tabulate(self, tally: Tensor) -> pd.Series:
        index = pd.MultiIndex.from_tuples(self._slots[0], names=["site", "value"])
        return pd.Series(tally.numpy(), index, name="probability")


def whole(values: Tensor) -> Tensor:
    """Values as integers, if they all are."""
    return values.long() if (values == values.long()).all() else values


def _in_python(choice: Choice, chosen: Tensor) -> object:
    values = whole(choice.value_of(chosen)).cpu().numpy().astype(object)
    values[~choice.kept.reshape(choice.elements).numpy()] = None
    return values.tolist()


def _element_names(name: str, choice: Choice) -> list[str]:
    places = [place for place, kept in zip(np.ndindex(*choice.elements), choice.kept.tolist()) if kept]
    return [f"{name}{list(place)}" if place else name for place in places]


def _find(choice: Choice, value: object) -> list[int] | None:
    """The digits of a site's value, or None if it is not one of them."""
    values = choice.values.cpu().reshape(len(choice.values), -1)
    try:
        wanted = np.array(hashable(value), dtype=float).reshape(choice.elements.numel(), 1, values.shape[1])
    except (TypeError, ValueError):
        return None
    matches = (torch.from_numpy(wanted).to(torch.result_type(values, 0.0)) == values).all(-1)
    return (matches.long().argmax(-1) * choice.kept).tolist() if matches.any(-1)[choice.kept].all() else None
