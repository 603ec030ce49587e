"""One watched run of a user's function, which finds the sites of one branch and what each depends on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import Message
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.errors import EpicurusError, NotExact, OverBudget

from .distributions import (
    classes_of,
    core,
    element_shape,
    is_continuous,
    is_normalised,
    log_probability,
    placeholder,
    support,
)
from .fingerprints import Fingerprint
from .flow import Flow, Names, concrete
from .generators import Watch, drawn_outside
from .messages import check_shape, check_value, is_bookkeeping, kind_of, log_term, only_value, plates_of
from .precision import Precision
from .runs import Call, Digits, changed
from .sites import Choice, Kind, Site

_NOTHING = torch.zeros(0)


@dataclass(frozen=True)
class Route:
    """How a survey steers through a function.

    Sites in `fixed` have those digits. Any other has its first possible value, or with a `generator` a random one.
    `target` is a site to be predicted, and `check` is told how many sites Python has read so far, and the last site.
    A `repeat` is made to be compared with an earlier survey. `supports` has the values that each site last had, so
    that many branches can share one copy.
    """

    fixed: Digits
    target: str | None = None
    generator: np.random.Generator | None = None
    check: Callable[[int, str], None] | None = None
    repeat: bool = False
    supports: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Survey:
    """The sites of one branch, in the order in which they ran.

    `read` has the sites that Python read. `steering` adds their ancestors, and so has all that choose the branch.
    For those of them that the route left open, `options` says which digits were possible: values × elements.
    `draws` is false if the function is known to run none of torch's random operations, even for a constant result.
    """

    sites: dict[str, Site]
    read: Names
    steering: list[str]
    options: dict[str, Tensor]
    draws: bool
    fingerprint: Fingerprint

    def of_kind(self, *kinds: Kind) -> list[str]:
        """The names of the sites of some kinds, in order."""
        return [name for name, site in self.sites.items() if site.kind in kinds]

    def ancestors(self, names: Iterable[str], known: Collection[str] = ()) -> set[str]:
        """Some sites and all that they depend on, but not by way of the `known` sites."""
        return closure(names, lambda name: () if name in known else self.sites[name].parents)

    def require_same(self, other: Survey) -> None:
        """Refuse a function whose second survey of this branch came out differently."""
        for name in sorted(self.sites.keys() ^ other.sites.keys()):
            raise changed(name)
        different = self.fingerprint.first_difference(other.fingerprint)
        if different is not None:
            raise changed(different)


def closure(names: Iterable[str], parents: Callable[[str], Iterable[str]]) -> set[str]:
    """Some names, their parents, and so on."""
    found = set(names)
    pending = list(found)
    while pending:
        new = set(parents(pending.pop())) - found
        found |= new
        pending += new
    return found


class Surveyor(Messenger):
    """The outermost handler of a survey. `zero` is added to digits, so that they are batched if it is."""

    def __init__(self, call: Call, route: Route, zero: Tensor) -> None:
        super().__init__()
        self.call = call
        self.route = route
        self.zero = zero
        self.flow = Flow()
        self.precision = Precision()
        self.sites: dict[str, Site] = {}
        self.messages: dict[str, Message] = {}
        self.constants: dict[str, list[Tensor | float]] = {}

    def survey(self, watch: Watch, read_all: bool) -> Survey:
        """Run the function. With `read_all`, every latent site counts as read by Python."""
        with self.call.setting(watch), self, self.flow, self.precision:
            self.call.function(*self.arguments())
        latent = [name for name, site in self.sites.items() if site.kind == "latent"]
        read = frozenset(self.flow.started if read_all else self.flow.read)
        deciding = closure(read.intersection(latent) - {self.route.target}, self._latent_parents)
        steering = [name for name in latent if name in deciding]
        options = {name: self._possible(name) for name in steering if name not in self.route.fixed}
        return Survey(self.sites, read, steering, options, watch.with_torch, Fingerprint.of(self.constants))

    def arguments(self) -> tuple[object, ...]:
        """What the function is called with."""
        return self.call.arguments

    def _latent_parents(self, name: str) -> Names:
        return self.sites[name].parents.intersection(self.sites)

    def _possible(self, name: str) -> Tensor:
        return concrete(self.sites[name].listable.possible(self.messages[name])).cpu()

    def _pyro_sample(self, message: Message) -> None:
        name = message["name"]
        distribution = message["fn"]
        random_rows = site_is_subsample(message) and message["value"] is None and distribution.subsample_size
        if random_rows and distribution.subsample_size < distribution.size:
            raise NotExact(f"the plate {name!r} takes a random subsample: remove its subsample_size")
        if is_bookkeeping(message):
            return
        if name in self.sites:
            raise EpicurusError(f"two sites are called {name!r}: give each its own name")
        if not isinstance(distribution, Distribution):
            raise NotExact(f"the site {name!r} has no torch distribution: use one from pyro.distributions")
        if "_enumerate_dim" in message["infer"]:
            raise NotExact(f"the site {name!r} is enumerated already: remove poutine.enum, as infer does its work")
        if self.route.check is not None:
            self.route.check(len(self.flow.read), name)
        self.messages[name] = message
        with self.precision.at_site(message):
            self._visit(message)

    def _visit(self, message: Message) -> None:
        name = message["name"]
        kind = kind_of(message)
        if name == self.route.target and message["value"] is None:
            self.sites[name] = self._unchosen(message)
        elif kind == "latent":
            self.sites[name] = self._latent(message)
        else:
            self.sites[name] = self.evidence(message, kind)
        self.constants[name] = self.flow.constants
        self.flow.constants = []

    def evidence(self, message: Message, kind: Kind) -> Site:
        """A site whose value is not chosen."""
        if kind == "delta":
            message["value"] = only_value(message)
        elif not isinstance(message["value"], Tensor):
            found = type(message["value"]).__name__
            raise EpicurusError(f"the site {message['name']!r} must observe a tensor, not {found}")
        term = log_term(message, kind)
        check_shape(message, term)
        if not self.flow.sources(message["value"]):
            check_value(message)
        return self.site(message, kind, term)

    def _unchosen(self, message: Message) -> Site:
        """A latent site with a stand-in for its value: the site to be predicted, or one that cannot be listed."""
        name = message["name"]
        distribution = message["fn"]
        value = concrete(placeholder(distribution, self.call.device)).detach()
        message["value"] = self.followed(name, value)
        site = replace(self.site(message, "latent", torch.zeros(distribution.batch_shape)), value=value)
        if name != self.route.target:
            return site
        term = log_probability(core(distribution), value)
        self.flow.constants.append(concrete(term))
        check_shape(message, torch.zeros(distribution.batch_shape))
        return replace(site, parents=self.flow.sources(term))

    def _latent(self, message: Message) -> Site:
        name = message["name"]
        distribution = message["fn"]
        values = support(distribution)
        if values is None:
            return self._unchosen(message)
        self.flow.read |= self.flow.sources(values)
        self.flow.constants.append(concrete(values))
        choice = Choice(
            self._shared(name, concrete(values).detach()), element_shape(distribution), self._discarded(message)
        )
        fixed = self.route.fixed.get(name)
        # A site of the training rows may come back, on new rows, with other elements or values.
        if fixed is not None and fixed.shape == choice.elements and (fixed < len(choice.values)).all():
            return self._chosen(message, choice, fixed)[0]
        before = list(self.flow.constants)
        if self.route.generator is None:
            site, term = self._chosen(message, choice, torch.zeros(choice.elements, dtype=torch.int64))
            if not concrete(term).isneginf().any():
                return site
        digits = self._possible_digits(message, choice)
        self.flow.constants = before  # The search is no part of the run, and a repeat with fixed digits makes none.
        return self._chosen(message, choice, digits)[0]

    def _shared(self, name: str, values: Tensor) -> Tensor:
        earlier = self.route.supports.get(name)
        if earlier is None or earlier.dtype != values.dtype or not torch.equal(earlier, values):
            self.route.supports[name] = values
        return self.route.supports[name]

    def _chosen(self, message: Message, choice: Choice, digits: Tensor) -> tuple[Site, Tensor]:
        """Give a latent site a value. The result is its record and its term."""
        value = choice.value_of(digits)
        message["value"] = self.followed(message["name"], value)
        term = choice.log_prior(message)
        check_shape(message, term)
        return replace(self.site(message, "latent", term), choice=choice, value=value, digits=digits), term

    def followed(self, name: str, value: Tensor) -> Tensor:
        """A batched copy of a value, which the flow follows under this name."""
        with torch.DisableTorchFunction():
            copy = value[None].index_select(0, self.zero.to(value.device)[None])[0]
        self.flow.start(name, copy)
        return copy

    def _discarded(self, message: Message) -> Tensor | None:
        """`obs_mask` makes two sites, "a_observed" and "a_unobserved", and takes each element from one of them."""
        stem = message["name"].removesuffix("_unobserved")
        partner = self.messages.get(f"{stem}_observed")
        if stem == message["name"] or partner is None or partner["fn"].batch_shape != message["fn"].batch_shape:
            return None
        mask = partner["mask"]
        if not isinstance(mask, Tensor) or not isinstance(message["mask"], Tensor) or self.flow.sources(mask):
            return None
        if mask.numel() > message["fn"].batch_shape.numel():  # One draw stands for several elements.
            return None
        elements = element_shape(message["fn"])
        by_batch = concrete(mask).expand(message["fn"].batch_shape)
        return by_batch.reshape(*by_batch.shape, *[1] * (len(elements) - by_batch.dim())).expand(elements)

    def _possible_digits(self, message: Message, choice: Choice) -> Tensor:
        """For each element, the first digit of positive probability, or a random one."""
        possible = concrete(choice.possible(message)).cpu().double()
        if self.route.generator is not None:
            possible = possible * torch.from_numpy(self.route.generator.random(possible.shape))
        return possible.argmax(0).reshape(choice.elements)

    def _is_scaled(self, scale: Tensor | float) -> bool:
        if not isinstance(scale, Tensor):
            return scale != 1
        return bool(self.flow.sources(scale) or (concrete(scale) != 1).any())

    def site(self, message: Message, kind: Kind, term: Tensor) -> Site:
        """The record of a site, given its term of the log joint."""
        name = message["name"]
        distribution = message["fn"]
        self.flow.constants.append(concrete(term))
        return Site(
            name=name,
            kind=kind,
            family=type(core(distribution)),
            shape=term.shape,
            parents=self.flow.sources(term) - {name},
            plates=plates_of(message, term.shape),
            in_chain="_markov_scope" in message["infer"],
            scaled=self._is_scaled(message["scale"]),
            normalised=is_normalised(distribution),
            cells=torch.Size(distribution.batch_shape + distribution.event_shape).numel() + message["value"].numel(),
            classes=classes_of(distribution),
            continuous=kind == "observed" and is_continuous(distribution),
            event=torch.Size(core(distribution).event_shape),
            elements=element_shape(distribution),
            choice=None,
            value=_NOTHING,
            digits=_NOTHING,
        )


Handler = Callable[[Call, Route, Tensor], Surveyor]


def survey(call: Call, route: Route, handler: Handler = Surveyor) -> Survey:
    """Survey the branch that a route leads to, and refuse a function that draws random numbers for itself.

    At first vmap forbids torch's random operations. It does so for this thread alone, so if the function needs none,
    torch's generator is not watched, and other threads may use it meanwhile.
    """
    watch = Watch(call.generators, with_torch=False)
    found = _under_vmap(call, route, handler, watch)
    if found is None and not watch.drew:
        watch = Watch(call.generators, with_torch=True, shifted=route.repeat)
        found = _under_vmap(call, route, handler, watch)
    if watch.drew:
        _unbatched(call, route, handler, Watch(call.generators, with_torch=True, at_each_site=True))
    # Either vmap cannot follow the function at all, or the function has a fault, which this raises as it is.
    found = found or _unbatched(call, route, handler, watch)
    if watch.drew:
        raise drawn_outside("after its last site")
    return found


def _under_vmap(call: Call, route: Route, handler: Handler, watch: Watch) -> Survey | None:
    found = []

    def work(zero: Tensor) -> Tensor:
        found.append(handler(call, route, zero).survey(watch, read_all=False))
        return zero

    try:
        torch.vmap(work, randomness="same" if watch.with_torch else "error")(torch.zeros(1, dtype=torch.int64))
    except EpicurusError:
        raise
    except RecursionError:
        raise OverBudget(
            "the function calls itself too deeply, and may have no end: give the recursion a greatest depth"
        ) from None
    except Exception:
        return None
    return found[0]


def _unbatched(call: Call, route: Route, handler: Handler, watch: Watch) -> Survey:
    return handler(call, route, torch.tensor(0)).survey(watch, read_all=True)
