"""Reading the sample sites of a user's Pyro function: their values, and their log probabilities without clamping."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch import distributions as torch_dist

from epicurus.models.logspace import log
from epicurus.models.runtime import private_run

_TRIALS = (torch_dist.Bernoulli, torch_dist.Binomial, torch_dist.Geometric, torch_dist.NegativeBinomial)
_WRAPPERS = (torch_dist.Independent, dist.MaskedDistribution, dist.torch_distribution.ExpandedDistribution)


@contextmanager
def unvalidated() -> Iterator[None]:
    """torch's checks branch on values, which vmap cannot follow; `log_probability` makes them without branching."""
    with private_run(), pyro.validation_enabled(False):
        yield


def core(distribution: Any) -> Any:
    """The distribution under any `to_event`, `mask` and `expand`."""
    while isinstance(distribution, _WRAPPERS):
        distribution = distribution.base_dist
    return distribution


def support(distribution: Any) -> Tensor | None:
    """The values that one element of a site can take, or None if they cannot be listed."""
    inner = core(distribution)
    if not getattr(inner, "has_enumerate_support", False):
        return None
    return inner.enumerate_support(expand=False).reshape(-1, *inner.event_shape)


def placeholder(distribution: Any) -> Tensor:
    """Some valid value, for a site that nothing observed depends on."""
    values = support(distribution)
    if values is not None:
        return values[0].expand(distribution.shape())
    zeros = torch.zeros(distribution.shape())
    return zeros if distribution.support.is_discrete else torch_dist.transform_to(distribution.support)(zeros)


def parameters(distribution: Any) -> dict[str, Tensor]:
    """The parameters as they were declared. Of `probs` and `logits`, the later one was derived."""
    declared = [name for name in vars(distribution) if name in getattr(distribution, "arg_constraints", {})]
    derived = [name for name in declared if name in ("probs", "logits")][1:]
    return {name: getattr(distribution, name) for name in declared if name not in derived}


def exact(distribution: Any) -> Any:
    """A copy in float64 in which a declared probability of 0 has log probability -inf; torch would clamp it."""
    if not isinstance(distribution, torch_dist.Distribution):
        return distribution
    declared, wide = parameters(distribution), copy.copy(distribution)
    for name, value in vars(distribution).items():
        vars(wide)[name] = value.double() if isinstance(value, Tensor) and value.is_floating_point() else exact(value)
    if isinstance(wide, torch_dist.Categorical):
        vars(wide)["logits"] = (log(wide.probs) if "probs" in declared else wide.logits).log_softmax(-1)
    elif isinstance(wide, _TRIALS):
        vars(wide)["log_prob"] = partial(_log_trials, type(wide), {name: getattr(wide, name) for name in declared})
    return wide


def _log_trials(kind: type, declared: dict[str, Any], value: Tensor) -> Tensor:
    """The log probability under a distribution over the outcomes of coin tosses."""
    probs = declared.get("probs")

    def log_of(success: Tensor) -> Tensor:
        if probs is not None:
            return log(torch.where(success, probs, 1 - probs))
        return torch.nn.functional.logsigmoid(torch.where(success, declared["logits"], -declared["logits"]))

    if issubclass(kind, torch_dist.Bernoulli):
        return log_of(value > 0)
    value = value.double()
    if issubclass(kind, torch_dist.Geometric):
        wins, losses, ways = torch.ones_like(value), value, torch.zeros_like(value)
    elif issubclass(kind, torch_dist.Binomial):
        wins, losses = value, declared["total_count"] - value
        ways = (wins + losses + 1).lgamma() - (wins + 1).lgamma() - (losses + 1).lgamma()
    else:
        wins, losses = value, declared["total_count"]
        ways = (wins + losses).lgamma() - (wins + 1).lgamma() - losses.lgamma()
    true = torch.tensor(True, device=value.device)
    return ways + torch.where(wins > 0, wins * log_of(true), 0.0) + torch.where(losses > 0, losses * log_of(~true), 0.0)


@unvalidated()
def log_probability(site: dict[str, Any]) -> Tensor:
    """log P of each element of a site, scaled and masked as Pyro would. NaN if a parameter is out of range."""
    distribution, value, inner = exact(site["fn"]), site["value"], core(site["fn"])
    result = distribution.log_prob(value.double() if value.is_floating_point() else value)
    if not isinstance(inner, torch_dist.Bernoulli | torch_dist.Categorical | dist.Delta | dist.Unit):
        allowed = getattr(site["fn"], "support", None)
        if allowed is not None and not torch_dist.constraints.is_dependent(allowed) and inner is site["fn"]:
            result = torch.where(allowed.check(value), result, -math.inf)
    if not isinstance(inner, torch_dist.Categorical):
        for name, parameter in parameters(inner).items():
            if not torch_dist.constraints.is_dependent(inner.arg_constraints[name]):
                result = result + torch.where(inner.arg_constraints[name].check(parameter).all(), 0.0, math.nan)
    if isinstance(site["scale"], Tensor) or site["scale"] != 1:
        result = result * site["scale"]
    if site["mask"] is not None:
        result = torch.where(torch.as_tensor(site["mask"]), result, 0.0)
    return result.double()
