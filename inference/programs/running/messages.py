"""Reading the message that Pyro passes to its handlers at each site."""

import math

import pyro.distributions as dist
import torch
from pyro.distributions.util import scale_and_mask, sum_rightmost
from pyro.poutine.runtime import Message
from pyro.poutine.util import site_is_factor, site_is_subsample
from pyro.util import check_site_shape
from torch import Tensor
from torch.distributions import Bernoulli, Categorical

from epicurus.models.errors import EpicurusError

from .distributions import core, is_normalised, log_probability
from .flow import concrete
from .sites import Kind, Plate


def is_bookkeeping(message: Message) -> bool:
    """Whether a site is only a plate's indices, or a record made by `pyro.deterministic`."""
    return site_is_subsample(message) or message["infer"].get("_deterministic", False)


def only_value(message: Message) -> Tensor:
    """The value of a site whose distribution is a `Delta`."""
    delta: dist.Delta = core(message["fn"])
    return delta.v.expand(message["fn"].shape())


def log_term(message: Message, kind: Kind) -> Tensor:
    """What a site whose value is not chosen adds to the log joint, element by element, scaled and masked by Pyro."""
    distribution = message["fn"]
    if kind == "delta" and is_normalised(distribution):
        # Its log_prob would compare the value with itself, and so seem to depend on whatever the value does.
        delta: dist.Delta = core(distribution)
        term = sum_rightmost(delta.log_density.double(), distribution.event_dim - delta.event_dim)
    else:
        term = log_probability(distribution, message["value"])
    return scale_and_mask(term, message["scale"], True if message["mask"] is None else message["mask"])


def kind_of(message: Message) -> Kind:
    """What a site is, once the function's own handlers have had their say."""
    if message["is_observed"] and not site_is_factor(message):
        return "observed"
    if message["value"] is not None:
        return "given"
    return "delta" if isinstance(core(message["fn"]), dist.Delta) else "latent"


def plates_of(message: Message, shape: torch.Size) -> frozenset[Plate]:
    """The plates of a site, but for any along which it has a single element."""
    plates = set()
    for frame in message["cond_indep_stack"]:
        if frame.dim is None:
            plates.add(Plate(frame.name, None, 1, frame.counter))
        elif len(shape) >= -frame.dim and shape[frame.dim] > 1:
            plates.add(Plate(frame.name, frame.dim, shape[frame.dim], 0))
    return frozenset(plates)


def check_shape(message: Message, term: Tensor) -> None:
    """In a plate, Pyro's check. Outside one any shape will do, unless it comes from crossing values with parameters."""
    name = message["name"]
    distribution = message["fn"]
    if any(frame.vectorized for frame in message["cond_indep_stack"]):
        try:
            check_site_shape({**message, "log_prob": term}, math.inf)
        except ValueError as error:
            raise EpicurusError(f"the site {name!r} does not fit its plates: {error}") from None
        return
    value = message["value"]
    values = value.shape[: max(value.dim() - len(distribution.event_shape), 0)]
    if term.numel() > max(values.numel(), math.prod(distribution.batch_shape)):
        raise EpicurusError(
            f"the site {name!r} has values of shape {tuple(values)} and a distribution of shape "
            f"{tuple(distribution.batch_shape)}, which broadcast to {tuple(term.shape)}: give them the same shape"
        )


def check_value(message: Message) -> None:
    """Refuse data that no parameters could explain, unless it is masked."""
    distribution = message["fn"]
    inner = core(distribution)
    value = concrete(message["value"])
    wrong = ~inner.support.check(value) if isinstance(inner, Bernoulli | Categorical) else value.isnan()
    if not wrong.any():
        return
    term = concrete(log_term(message, "observed"))
    if distribution.event_shape:
        wrong = wrong.flatten(-len(distribution.event_shape)).any(-1)
    if (wrong & ~term.isfinite()).any():
        raise EpicurusError(f"the site {message['name']!r} observes a value that its distribution cannot take")
