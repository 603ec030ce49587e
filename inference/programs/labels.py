"""Which sites of a function are its labels, what kind they are, and whether one can be left out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from pyro.poutine.runtime import Message
from torch import Tensor

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes, Labels, Measure
from epicurus.models.errors import NotExact

from .layout import Layout
from .running.distributions import core, log_probability
from .running.flow import NO_ARITHMETIC, VIEWS, Flow, concrete, is_batched, tensors_in, with_tensors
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
    route = Route(layout.branch.fixed)
    observed: list[Tensor] = []  # Holding these keeps their memory from being given to other tensors.
    handler = partial(_LabelSurveyor, frozenset(labels), observed)
    survey(call, route, handler)  # This finds where the labels lie, for the next survey to watch.
    found = survey(call, route, handler)
    users = [f"the site {name!r} depends on" for name in layout.scopes if _LABELS in found.sites[name].parents]
    if _LABELS in found.read:
        users.append("the function's Python code reads")
    if users:
        raise NotExact(f"{users[0]} the labels, so one cannot be left out: use log_evidence, or held-out rows")


def _addresses(value: Tensor) -> np.ndarray:
    """Where each element of a tensor lies in memory."""
    offsets = sum(index * stride for index, stride in zip(np.indices(value.shape, sparse=True), value.stride()))
    return np.ravel(value.data_ptr() + value.element_size() * np.asarray(offsets, dtype=np.int64))


class _LabelFlow(Flow):
    """It also follows any tensor that shares elements with the labels, as another slice of the same series does."""

    def __init__(self, observed: Sequence[Tensor], follow: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.addresses = np.unique(np.concatenate([np.empty(0, np.int64), *map(_addresses, observed)]))
        self.follow = follow

    def _followed_if_labels(self, value: Tensor) -> Tensor:
        if is_batched(value) or value.layout != torch.strided:
            return value
        memory = value.untyped_storage()
        first, last = self.addresses.searchsorted([memory.data_ptr(), memory.data_ptr() + memory.nbytes()])
        shared = first < last and np.isin(_addresses(value), self.addresses[first:last]).any()
        return self.follow(value) if shared else value

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        def operate(*operands: object, **named: object) -> object:
            return Flow.__torch_function__(self, function, types, operands, named)

        if function.__name__ in VIEWS | NO_ARITHMETIC and not tensors_in(args[1:]):
            return operate(*args, **(kwargs or {}))
        return with_tensors(self._followed_if_labels, operate, args, kwargs or {})


class _LabelSurveyor(Surveyor):
    """It follows the argument y, and the values that the labels' sites return, as it does latent values.

    It adds the labels to `observed`, and follows the memory of those that an earlier survey has put there.
    """

    def __init__(self, labels: Collection[str], observed: list[Tensor], call: Call, route: Route, zero: Tensor) -> None:
        super().__init__(call, route, zero)
        self.labels = labels
        self.observed = observed
        self.flow = _LabelFlow(observed, partial(self.followed, _LABELS))

    def arguments(self) -> tuple[object, ...]:
        match self.call.arguments:
            case (x, Tensor() as y):
                return x, self.followed(_LABELS, y)
        return self.call.arguments

    def evidence(self, message: Message, kind: Kind) -> Site:
        if message["name"] not in self.labels:
            return super().evidence(message, kind)
        # A site may use the labels as its value, and in a mask that says which of them are missing.
        self.observed.append(concrete(message["value"]))
        with torch.DisableTorchFunction():
            value = self.observed[-1].clone()
        message["value"] = self.followed(_LABELS, value)
        return self.site(message, kind, log_probability(core(message["fn"]), value))
