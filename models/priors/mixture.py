"""A weighted sum of priors on one H."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import log_total_weight
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue
from epicurus.models.logspace import log_sum
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, narrow, redefined

from .base import Prior
from .listed import log_shares


@dataclass(frozen=True, eq=False)
class Mixture(Prior):
    """P(h) = Σ_k weight_k · P_k(h), with each P_k normalised first.

    Each prior is solved by its own engine, so H may be far too large to list. `map`, `top`, `ties` and `entropy` are
    those of the summed prior: on such an H they are either proved right or refused.

    Parameters
    ----------
    priors : list of Prior
    weights : list or Tensor, optional
        One for each prior; equal by default. They need not sum to one.

    Examples
    --------
    >>> first, second = ep.priors.Weights([0.6, 0.4, 0]), ep.priors.Weights([0, 0.4, 0.6])
    >>> coins = ep.Explicit({"a": 0.5, "b": 0.5, "c": 0.5})
    >>> ep.infer(ep.Model(coins, ep.priors.Mixture([first, second])), y=[1]).map()
    b
    """

    priors: Sequence[Prior]
    weights: Sequence[Parameter] | Tensor | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.priors, Sequence) or not all(isinstance(prior, Prior) for prior in self.priors):
            raise EpicurusError("Mixture takes a list of priors, and optionally a list of their weights")
        log_shares(self.weights, len(self.priors))

    @property
    def needs(self) -> frozenset[str]:
        """Whatever any of its priors needs of the space."""
        return frozenset(need for prior in self.priors for need in prior.needs)

    def parts(self, hypotheses: Catalogue) -> list[tuple[Tensor, Prior]]:
        # A subclass that weighs hypotheses in its own way is not the sum of its priors.
        return super().parts(hypotheses) if redefined(self, Mixture) else self._terms(hypotheses)

    def _terms(self, hypotheses: Catalogue) -> list[tuple[Tensor, Prior]]:
        shares = log_shares(self.weights, len(self.priors)).flatten()
        return [
            (share + within, part)
            for share, prior in zip(shares, self.priors)
            for within, part in prior.parts(hypotheses)
        ]

    def bind(self, problem: Problem) -> LogWeight:
        whole = narrow(problem, BoundModel)
        priors, offsets = [], []
        for share, part in self._terms(whole.hypotheses):
            prior = replace(whole, model=replace(whole.model, prior=part)).bind_prior()
            total = log_total_weight(whole.hypotheses, prior)
            if total.isneginf():
                raise EpicurusError(f"{part} gives every hypothesis weight zero, so it cannot be part of a Mixture")
            priors.append(prior)
            offsets.append(share - total)

        def log_weight(codes: Tensor) -> Tensor:
            each = torch.stack([prior(codes) for prior in priors], -1)
            return log_sum(each + torch.stack(offsets).to(codes.device))

        return log_weight
