"""Priors that give each hypothesis its weight one by one."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError, amount
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, log, log_sum
from epicurus.models.problem import Hypothesis, LogWeight, Problem
from epicurus.models.settings import Parameter, refuse_gradient_at_zero

from .base import Prior

MOST_REMEMBERED = 1 << 21
"""Answers of a `Custom` prior that are kept, at about 300 bytes each."""


def read_log_weights(values: object, logarithms: bool = False) -> Tensor:
    """A user's list of weights, which may hold tensors, as one tensor of their logarithms.

    The list is along the last axis. Tensors may have axes of tasks in front, for `Marginal`.
    """
    has_tensors = isinstance(values, list | tuple) and any(isinstance(value, Tensor) for value in values)
    try:
        if has_tensors and isinstance(values, list | tuple):
            weights = torch.stack(torch.broadcast_tensors(*map(double, values)), -1)
        else:
            weights = double(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise EpicurusError(f"weights must be numbers: {error}") from None
    negative = not logarithms and bool((weights < 0).any())
    is_list = weights.dim() == 1 or (weights.dim() > 1 and (has_tensors or isinstance(values, Tensor)))
    if not is_list or negative or not (weights < math.inf).all():
        raise EpicurusError("weights must be a list of finite numbers, none of them negative")
    if not logarithms:
        for given in values if isinstance(values, list | tuple) else [values]:
            if isinstance(given, Tensor) and (given == 0).any():
                refuse_gradient_at_zero("a weight", given)
    log_weights = weights if logarithms else log(weights)
    if log_weights.isneginf().all(-1).any():
        raise EpicurusError("at least one weight must be above zero")
    return log_weights


def log_shares(weights: object, parts: int) -> Tensor:
    """The log probabilities of the parts of a mixture, from a user's weights. None stands for equal ones."""
    log_weights = read_log_weights([1.0] * parts if weights is None else weights)
    if log_weights.shape[-1] != parts:
        raise EpicurusError(f"a mixture of {parts} parts needs as many weights, not {log_weights.shape[-1]}")
    return log_weights - log_sum(log_weights)[..., None]


@dataclass(frozen=True, eq=False)
class Weights(Prior):
    """One weight for each hypothesis of an `Explicit` space.

    Parameters
    ----------
    weights : list, dict or Tensor
        In the order of H, of shape (hypotheses,), or by name. They need not sum to one.
    log : bool
        Whether the weights are given as logarithms.

    Examples
    --------
    >>> model = ep.Model(ep.Explicit({"ill": 0.98, "well": 0.03}), ep.priors.Weights({"ill": 8, "well": 992}))
    >>> ep.infer(model, y=["positive"]).marginals().round(3).to_dict()
    {'ill': 0.209, 'well': 0.791}
    """

    weights: Sequence[Parameter] | Mapping[Hashable, Parameter] | Tensor
    log: bool = False
    needs = frozenset({"list"})

    def __post_init__(self) -> None:
        self._log_weights()

    def _log_weights(self) -> Tensor:
        values = list(self.weights.values()) if isinstance(self.weights, Mapping) else self.weights
        return read_log_weights(values, self.log)

    def bind(self, problem: Problem) -> LogWeight:
        log_weights = self._log_weights().flatten()
        hypotheses = problem.hypotheses
        if len(log_weights) != hypotheses.count:
            raise EpicurusError(f"there are {len(log_weights)} weights for {amount(hypotheses.count)} hypotheses")
        if isinstance(self.weights, Mapping):
            numbers = torch.tensor([hypotheses.find(name)[0] for name in self.weights])
            log_weights = log_weights[numbers.argsort()]
        return lambda codes: log_weights[codes[:, 0].to(log_weights.device)].to(codes.device)

    def __repr__(self) -> str:
        return f"Weights({len(self.weights)} given)"


@dataclass(frozen=True)
class Custom(Prior):
    """Your own prior, as a function of one hypothesis. It visits each one, so H must be small enough to list.

    Parameters
    ----------
    log_weight : callable
        From a `Hypothesis` to a number, or to -inf to rule the hypothesis out.

    Examples
    --------
    >>> def about_the_sky(h):
    ...     return 0.0 if "Sky" in h.brief else -np.inf
    >>> ep.infer(ep.Model(ep.Conjunctions(), ep.priors.Custom(about_the_sky)), *ep.example("enjoysport")).map()
    Sky = Sunny
    """

    log_weight: Callable[[Hypothesis], Parameter]

    def __post_init__(self) -> None:
        if not callable(self.log_weight):
            raise EpicurusError(f"Custom takes a function from a hypothesis to its log weight, not {self.log_weight!r}")

    def bind(self, problem: Problem) -> LogWeight:
        # Each answer is kept, so that a posterior does not change when something that the function reads does.
        @lru_cache(MOST_REMEMBERED)
        def weigh(code: Code) -> Parameter:
            return self._weigh(Hypothesis(problem, code))

        def log_weight(codes: Tensor) -> Tensor:
            weights = [weigh(tuple(code)) for code in codes.tolist()]
            if any(isinstance(weight, Tensor) for weight in weights):
                return torch.stack([double(weight, codes.device) for weight in weights])
            return double(weights, codes.device)

        return log_weight

    def _weigh(self, h: Hypothesis) -> Parameter:
        try:
            weight = self.log_weight(h)
            return double(weight).reshape(()).clone() if isinstance(weight, Tensor) else float(weight)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise EpicurusError(
                f"the Custom prior gave no log weight for the hypothesis {h.brief!r}, "
                f"whose definition is {h.definition!r}: {type(error).__name__}: {error}"
            ) from error
