"""The probability of whole groups of hypotheses."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from epicurus.inference.posterior import Posterior
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import computing

CODES_AT_ONCE = 256


@computing()
def group_probabilities(posterior: Posterior, groups: Iterable[Sequence[Code] | Tensor]) -> list[float]:
    """Each group's sum, or NaN if the evidence is over the budget. All are scored together, relative to the MAP."""
    best = posterior.map()
    codes = [best.codes, *(torch.as_tensor(group) for group in groups)]
    blocks = torch.cat(codes).split(CODES_AT_ONCE)
    log_weights = torch.cat([torch.add(*posterior._engine.relative_terms(block)) for block in blocks])
    of_best, *of_groups = (each.logsumexp(0) for each in log_weights.split(list(map(len, codes))))
    shift = posterior.score(best).log_probability - of_best
    return [(log_total + shift).exp().clamp(max=1).item() for log_total in of_groups]
