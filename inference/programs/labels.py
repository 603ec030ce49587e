"""Which sites of a function are its labels, what kind they are, and whether one can be left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from pyro.poutine.runtime import Message
from torch import Tensor

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes, Labels, Measure
from epicurus.models.errors import NotExact

from .layout import Layout
from .running.distributions import core, log_probability
from .running.flow import concrete
from .running.runs import Call
from .running.sites import Kind, Site
from .running.survey import Route, Survey, Surveyor, survey

_LABELS = "(the labels)"
"""The name under which the labels are followed through a run."""


@dataclass(frozen=True)
class AsGiven(Labels):
    """Labels that the function reads for itself."""

    continuous: bool

    @property
    def measure(self) -> Measure:
        return Measure(density=self.continuous)

    def encode(self, y: Data) -> Tensor:
        return torch.as_tensor(y)


def label_sites(found: Survey) -> list[str]:
    """The site "y" if there is one, and otherwise every observed site. `obs_mask` renames "y" as "y_observed"."""
    observed = found.of_kind("observed")
    return [name for name in observed if name in ("y", "y_observed")] or observed


def read_labels(sites: Sequence[Site]) -> Labels:
    """Classes, if every one of these observed sites has them, and otherwise numbers."""
    if sites and all(site.classes for site in sites):
        return Classes(tuple(range(max(site.classes for site in sites))))
    return AsGiven(any(site.continuous for site in sites))


def require_unused(call: Call, layout: Layout, labels: Collection[str]) -> None:
    """Refuse to leave a label out if anything else is computed from it, as that would still use the label."""
    found = survey(call, Route(layout.branch.fixed), partial(_LabelSurveyor, frozenset(labels)))
    users = [f"the site {name!r} depends on" for name in layout.scopes if _LABELS in found.sites[name].parents]
    if _LABELS in found.read:
        users.append("the function's Python code reads")
    if users:
        raise NotExact(f"{users[0]} the labels, so one cannot be left out: use log_evidence, or held-out rows")


class _LabelSurveyor(Surveyor):
    """It follows the argument y, and the values that the labels' sites return, as it does latent values."""

    def __init__(self, labels: Collection[str], call: Call, route: Route, zero: Tensor) -> None:
        super().__init__(call, route, zero)
        self.labels = labels

    def arguments(self) -> tuple[object, ...]:
        match self.call.arguments:
            case (x, Tensor() as y):
                return x, self.followed(_LABELS, y)
        return self.call.arguments

    def evidence(self, message: Message, kind: Kind) -> Site:
        if message["name"] not in self.labels:
            return super().evidence(message, kind)
        # A site may use the labels as its value, and in a mask that says which of them are missing.
        value = concrete(message["value"])
        message["value"] = self.followed(_LABELS, value)
        return self.site(message, kind, log_probability(core(message["fn"]), value))
