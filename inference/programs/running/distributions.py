"""What Pyro's distributions lack for exact sums: float64, and a log probability of -inf where torch would clamp it."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch import distributions as torch_dist
from torch.distributions import Distribution, constraints
from torch.distributions.utils import probs_to_logits
from torch.func import debug_unwrap
from torch.nn.functional import logsigmoid
from torch.overrides import TorchFunctionMode

from .flow import is_batched, is_in_place

_WRAPPERS = (torch_dist.Independent, dist.MaskedDistribution, dist.torch_distribution.ExpandedDistribution)
_CLASSES = (torch_dist.Bernoulli, torch_dist.Categorical, torch_dist.OneHotCategorical)
_INTERVALS: dict[constraints.Constraint, Callable[[float, float], bool]] = {
    constraints.positive: lambda least, greatest: least > 0,
    constraints.nonnegative: lambda least, greatest: least >= 0,
    constraints.unit_interval: lambda least, greatest: least >= 0 and greatest <= 1,
}
"""The ranges that a whole batch of parameters can be seen to lie in from its least and greatest."""
_ROUNDED = (dist.constraints.sphere, constraints.corr_cholesky)
_SELF_CHECKING = (constraints.real, constraints.real_vector, constraints.positive_definite)
"""Ranges that need no check: NaN reaches the result by itself, and a Cholesky factorisation raises."""
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def layers(distribution: Distribution) -> list[Distribution]:
    """A distribution, and what lies under each `to_event`, `mask` and `expand` of it."""
    inner = layers(distribution.base_dist) if isinstance(distribution, _WRAPPERS) else []
    return [distribution, *inner]


def core(distribution: Distribution) -> Distribution:
    """The distribution under any `to_event`, `mask` and `expand`."""
    return layers(distribution)[-1]


def is_normalised(distribution: Distribution) -> bool:
    """Whether the probabilities are known to sum to one. `mask` can give every value the weight one."""
    improper = dist.MaskedDistribution | dist.ImproperUniform | dist.Unit
    return not any(isinstance(layer, improper) for layer in layers(distribution))


def classes_of(distribution: Distribution) -> int:
    """The number of classes that each element is one of, or 0 if the elements are not classes."""
    inner = core(distribution)
    if isinstance(inner, torch_dist.Categorical):
        return inner.param_shape[-1]
    return 2 if isinstance(inner, torch_dist.Bernoulli) else 0


def is_continuous(distribution: Distribution) -> bool:
    """Whether `log_prob` is a density. It is taken as one unless the distribution says otherwise."""
    try:
        allowed = core(distribution).support
        return allowed is None or not allowed.is_discrete
    except NotImplementedError:
        return True


def moment(distribution: Distribution, name: str) -> Tensor:
    """The "mean" or the "variance". Pyro's `MaskedMixture` finds them by writing in place, which vmap cannot follow."""
    if not isinstance(distribution, dist.MaskedMixture):
        return getattr(distribution, name)
    mask = distribution.mask.reshape(distribution.mask.shape + (1,) * distribution.event_dim)
    return torch.where(mask, moment(distribution.component1, name), moment(distribution.component0, name))


def element_shape(distribution: Distribution) -> torch.Size:
    """The shape of a site's elements, each of which is one draw from its `core`."""
    shape = torch.Size(distribution.batch_shape + distribution.event_shape)  # Some of Pyro's have tuples.
    return shape[: len(shape) - len(core(distribution).event_shape)]


def support(distribution: Distribution) -> Tensor | None:
    """The values that one element of a site can take, or None if they cannot be listed."""
    inner = core(distribution)
    if not inner.has_enumerate_support:
        return None
    if isinstance(inner, torch_dist.Binomial | dist.BetaBinomial):  # Pyro lists these only if all the counts are equal.
        return torch.arange(int(inner.total_count.max()) + 1).to(inner.total_count.device, inner.total_count.dtype)
    values = inner.enumerate_support(expand=False).reshape(-1, *inner.event_shape)
    return values if isinstance(inner, _CLASSES) else values.unique(dim=0)


def placeholder(distribution: Distribution, device: torch.device | str) -> Tensor:
    """A value of the right shape and type, for a site whose value does not matter."""
    inner = core(distribution)
    if isinstance(inner, _CLASSES):
        return inner.enumerate_support(expand=False)[0].expand(element_shape(distribution) + inner.event_shape)
    zeros = torch.zeros(distribution.batch_shape + distribution.event_shape, device=device)
    try:
        onto = torch_dist.transform_to(distribution.support)
    except NotImplementedError:  # torch has no map onto the whole numbers, among others.
        return zeros
    return onto(zeros.new_zeros(onto.inverse_shape(zeros.shape)))


def log_probability(distribution: Distribution, value: Tensor) -> Tensor:
    """`log_prob` in float64. It is -inf outside the support, and NaN where a parameter is out of range."""
    return exact(distribution).log_prob(in_double(value))


def log_of_listed(distribution: Distribution, value: Tensor) -> Tensor:
    """`log_probability` of a value from the distribution's `support`. Every class is possible, so none is checked."""
    if isinstance(distribution, _CLASSES):
        return _log_prob(distribution, _in_float64(distribution), in_double(value))
    return log_probability(distribution, value)


def exact(distribution: Distribution) -> Distribution:
    """A copy in float64 that scores values as `log_probability` does, and so do the distributions inside it."""
    twin = _in_float64(distribution)
    if not isinstance(distribution, _WRAPPERS):
        # A copy of the twin does the scoring, or else a cycle of references would keep its tensors alive.
        vars(twin)["log_prob"] = partial(_within_support, distribution, copy.copy(twin))
    return twin


def _in_float64(distribution: Distribution) -> Distribution:
    twin = object.__new__(type(distribution))
    vars(twin).update({name: _widened(part) for name, part in vars(distribution).items()}, _validate_args=False)
    if isinstance(distribution, torch_dist.Categorical):
        vars(twin).pop("probs", None)
        vars(twin)["logits"] = _expanded(_log_classes(distribution), distribution._param.shape)
    if isinstance(twin, dist.Uniform):  # Pyro takes the support from the bounds as given, before they were rounded.
        vars(twin).update(_unbroadcasted_low=twin.low, _unbroadcasted_high=twin.high)
    return twin


def _widened(part: object) -> object:
    if isinstance(part, Tensor):
        return in_double(part)
    if isinstance(part, Distribution):
        return exact(part)
    return part


class Float64(TorchFunctionMode):
    """It widens each operand as it is used, for the parameters that `exact` cannot reach, such as a transform's."""

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kept = 1 if is_in_place(function.__name__) else 0
        wide = [in_double(each) if isinstance(each, Tensor) else each for each in args[kept:]]
        return function(*args[:kept], *wide, **(kwargs or {}))


def in_double(value: Tensor) -> Tensor:
    """A tensor of fractions in float64. One of whole numbers stays as it is."""
    if value.dtype == torch.float64 or not value.is_floating_point():
        return value
    return _expanded(compact(value).double(), value.shape)


def compact(value: Tensor, event_dims: int = 0) -> Tensor:
    """A tensor without the repeats that `expand` gave it, so that arithmetic on it is done once."""
    for dim, stride in enumerate(value.stride()[: value.dim() - event_dims]):
        if stride == 0 and value.shape[dim] > 1:
            value = value.narrow(dim, 0, 1)
    return value


def _expanded(value: Tensor, shape: tuple[int, ...]) -> Tensor:
    return value if value.shape == shape else value.expand(np.broadcast_shapes(value.shape, shape))


def _within_support(original: Distribution, wide: Distribution, value: Tensor) -> Tensor:
    value = _onto_boundary(wide, value)
    inside = _in_support(wide, value)
    if is_batched(value) or not value.isnan().any():
        return _log_prob(original, wide, value, inside)
    # A mask may drop these terms, but arithmetic on NaN would still reach the gradient.
    missing = value.isnan()
    result = _log_prob(original, wide, torch.where(missing, placeholder(original, value.device), value), inside)
    if original.event_shape:
        missing = missing.flatten(-len(original.event_shape)).any(-1)
    return torch.where(missing & ~result.isneginf(), math.nan, result)


def _onto_boundary(distribution: Distribution, value: Tensor) -> Tensor:
    """A value that is a bound of the support, rounded to float32, stands for that bound."""
    if isinstance(distribution, dist.Delta):
        bounds = [distribution.v]
    else:
        allowed = _declared_support(distribution)
        bounds = [getattr(allowed, side, None) for side in ("lower_bound", "upper_bound")]
    for bound in bounds:
        if isinstance(bound, Tensor) and bound.is_floating_point() and is_continuous(distribution):
            value = torch.where(value == bound.float().double(), bound.detach(), value)
    return value


def _declared_support(distribution: Distribution) -> constraints.Constraint | None:
    """None also for a distribution whose parts each check their own support."""
    if isinstance(distribution, dist.DiscreteHMM | dist.MaskedMixture):
        return None
    try:
        return distribution.support
    except NotImplementedError:
        return None


def _log_prob(original: Distribution, wide: Distribution, value: Tensor, inside: Tensor | None = None) -> Tensor:
    """torch's own checks raise, which vmap cannot do for one hypothesis of many. These mark the result."""
    formula = _FORMULAS.get(type(original).log_prob)
    if formula is None:
        with Float64():
            result = type(wide).log_prob(wide, value)
    else:
        result = formula(original, wide, value)
    if inside is not None and (is_batched(inside) or not inside.all()):
        result = torch.where(inside, result, -math.inf)
    for valid in _doubtful_parameters(original):
        by_element = valid.shape == original.batch_shape
        result = torch.where(valid if by_element else valid.all(), result, math.nan)
    return _expanded(result if result.dtype == torch.float64 else result.double(), original.batch_shape)


def _in_support(distribution: Distribution, value: Tensor) -> Tensor | None:
    """Whether each value is possible, or None if `log_prob` is left to say so."""
    if isinstance(distribution, dist.Delta | dist.Unit):
        return None
    if isinstance(distribution, torch_dist.Multinomial):
        counts = constraints.nonnegative_integer.check(value).all(-1)
        declared = distribution.total_count > 1  # The default of 1 leaves the total to the value.
        return counts & (value.sum(-1) <= distribution.total_count) if declared else counts
    allowed = _declared_support(distribution)
    if allowed is None or allowed is constraints.real or constraints.is_dependent(allowed):
        return None
    if allowed not in _ROUNDED:
        return allowed.check(value)
    with torch.DisableTorchFunction():  # These allow for the rounding of the value's type, which may have been float32.
        return allowed.check(value.float())


def _doubtful_parameters(distribution: Distribution) -> list[Tensor]:
    """For each parameter that is out of range under some hypothesis of the batch: where it is in range."""
    if isinstance(distribution, torch_dist.Categorical):  # The logarithm of a negative weight is NaN already.
        return []
    try:
        ranges = distribution.arg_constraints
    except NotImplementedError:
        return []
    doubtful = []
    for name, allowed in ranges.items():
        parameter = vars(distribution).get(name)
        if not isinstance(parameter, Tensor) or constraints.is_dependent(allowed) or not parameter.numel():
            continue
        if allowed in _SELF_CHECKING:
            continue
        if allowed in _INTERVALS and _INTERVALS[allowed](*_extremes(parameter)):
            continue
        valid = allowed.check(parameter)
        if not debug_unwrap(valid).all():
            doubtful.append(valid)
    return doubtful


def _extremes(parameter: Tensor) -> tuple[float, float]:
    """The least and the greatest of a parameter, over all the hypotheses of the batch."""
    with torch.DisableTorchFunction():
        least, greatest = compact(debug_unwrap(parameter)).aminmax()
        return least.item(), greatest.item()


def _from_declared(
    distribution: Distribution, of_probs: Callable[[Tensor], Tensor], of_logits: Callable[[Tensor], Tensor]
) -> Tensor:
    """A function of `probs` or of `logits`, whichever the user gave. torch may since have stored the other too."""
    binary = not isinstance(distribution, torch_dist.Categorical)
    stored = vars(distribution)
    given = {name: compact(stored[name], 0 if binary else 1) for name in ("probs", "logits") if name in stored}
    if "logits" not in given:
        return of_probs(given["probs"].double())
    if "probs" not in given:
        return of_logits(given["logits"].double())
    derived = probs_to_logits(given["probs"], binary) == given["logits"]
    return torch.where(derived, of_probs(given["probs"].double()), of_logits(given["logits"].double()))


def _log(value: Tensor) -> Tensor:
    """The logarithm, with no gradient at zero. Under vmap only the unwrapped tensor shows that it needs one."""
    if not debug_unwrap(value).requires_grad:
        return value.log()
    # No constant is used, so that a run's fingerprint is the same with gradients and without.
    return torch.where(value.logical_not(), value.detach(), value).log()


def _log_classes(distribution: torch_dist.Categorical) -> Tensor:
    return _from_declared(distribution, _log, lambda logits: logits).log_softmax(-1)


def _log_toss(distribution: Distribution, success: Tensor) -> Tensor:
    """The log probability of each outcome of one of the coin tosses that a distribution counts."""
    failure = (~success).double()
    sign = 1 - 2 * failure

    def of_probs(probs: Tensor) -> Tensor:
        # p or 1 - p, and its logarithm, in one new tensor: fresh memory for a block costs as much as the arithmetic.
        chance = torch.addcmul(failure, sign, probs)
        return _log(chance) if debug_unwrap(chance).requires_grad else chance.log_()

    return _from_declared(distribution, of_probs, lambda logits: logsigmoid(sign * logits))


def _times(count: Tensor, log_chance: Tensor) -> Tensor:
    """count · log_chance, where something impossible may still happen no times."""
    return count * torch.where(count > 0, log_chance, 0.0)


def _log_sequence(distribution: Distribution, successes: Tensor, failures: Tensor) -> Tensor:
    """The log probability of so many successes and failures, in one given order."""
    success = torch.tensor(True, device=successes.device)
    return _times(successes, _log_toss(distribution, success)) + _times(failures, _log_toss(distribution, ~success))


def _bernoulli(original: Distribution, wide: torch_dist.Bernoulli, value: Tensor) -> Tensor:
    return _log_toss(original, value > 0)


def _binomial(original: Distribution, wide: torch_dist.Binomial, value: Tensor) -> Tensor:
    trials = compact(wide.total_count).double()
    successes = value.double()
    failures = trials - successes
    log_ways = (trials + 1).lgamma() - (successes + 1).lgamma() - (failures + 1).lgamma()
    return log_ways + _log_sequence(original, successes, failures)


def _geometric(original: Distribution, wide: torch_dist.Geometric, value: Tensor) -> Tensor:
    return _log_sequence(original, torch.ones((), device=value.device), value.double())


def _negative_binomial(original: Distribution, wide: torch_dist.NegativeBinomial, value: Tensor) -> Tensor:
    failures = compact(wide.total_count).double()
    successes = value.double()
    log_ways = (successes + failures).lgamma() - (successes + 1).lgamma() - failures.lgamma()
    return torch.where(successes > 0, log_ways, 0.0) + _log_sequence(original, successes, failures)


def _poisson(original: Distribution, wide: torch_dist.Poisson, value: Tensor) -> Tensor:
    rate = compact(wide.rate).double()
    counts = value.double()
    return _times(counts, _log(rate)) - rate - (counts + 1).lgamma()


def _categorical(original: Distribution, wide: torch_dist.Categorical, value: Tensor) -> Tensor:
    logits = compact(wide.logits, event_dims=1)
    chosen = value.long().clamp(0, logits.shape[-1] - 1)
    if logits.dim() == 1:
        return logits[chosen]
    shape = np.broadcast_shapes(chosen.shape, logits.shape[:-1])
    return logits.expand(*shape, -1).gather(-1, chosen.expand(shape)[..., None])[..., 0]


def _multinomial(original: Distribution, wide: torch_dist.Multinomial, value: Tensor) -> Tensor:
    counts = value.double()
    log_ways = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
    return log_ways + _times(counts, wide.logits).sum(-1)


def _normal(original: Distribution, wide: torch_dist.Normal, value: Tensor) -> Tensor:
    scale = compact(wide.scale)
    standard = (value - compact(wide.loc)) / scale
    return torch.addcmul(-_LOG_ROOT_TWO_PI - scale.log(), standard, standard, value=-0.5)


_BY_NAME: dict[str, Callable[..., Tensor]] = {
    "Bernoulli": _bernoulli,
    "Binomial": _binomial,
    "Geometric": _geometric,
    "NegativeBinomial": _negative_binomial,
    "Poisson": _poisson,
    "Categorical": _categorical,
    "Multinomial": _multinomial,
    "Normal": _normal,
}
_FORMULAS = {
    getattr(library, name).log_prob: formula for library in (torch_dist, dist) for name, formula in _BY_NAME.items()
}
"""By the method that each replaces, so that a subclass with a `log_prob` of its own keeps it.

torch's `Normal` is exact, but takes the logarithm of a shared scale once for every row.
"""
