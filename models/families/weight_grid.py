"""A torch module with every weight on a grid, and the priors and the loss that make familiar regularisers."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from epicurus.models.data.attributes import numbers_of
from epicurus.models.data.frames import Data, as_frame, plain, with_columns
from epicurus.models.data.labels import Classes
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Hypotheses, digits
from epicurus.models.likelihoods.automatic import likelihood_for
from epicurus.models.likelihoods.base import Automatic, BoundLikelihood, Likelihood
from epicurus.models.likelihoods.classes import OfClasses
from epicurus.models.likelihoods.numeric import Bernoulli
from epicurus.models.likelihoods.responses import MarginLoss
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, changed_settings, check_range
from epicurus.models.space import Encoded, Space, encode


@dataclass(frozen=True, eq=False)
class WeightGrid(Space):
    """Every way to give each of the module's trainable weights one of `values`. The module is copied.

    It must give one number a row: a mean for `Normal`, a margin for `Hinge`, and a logit for `Bernoulli`, which
    leaves off the last layer of a `Sequential` if that is a `Sigmoid`.
    """

    module: nn.Module
    values: Sequence[float]
    supplies = frozenset({"score", "weights", "size"})

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module) or not any(each.requires_grad for each in self.module.parameters()):
            raise EpicurusError("WeightGrid takes a torch.nn.Module with at least one trainable weight")
        values = np.asarray(plain(self.values), dtype=float)
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all() or len(set(values)) < len(values):
            raise EpicurusError("values must be a list of different, finite numbers")
        vars(self).update(module=copy.deepcopy(self.module).double().cpu().eval(), values=tuple(values.tolist()))

    def defaults(self) -> tuple[Prior, Likelihood]:
        return Gaussian(), Automatic(("score",), likelihood_for)

    def hypotheses(self, x: Any, logits: bool = False) -> WeightSet:
        module, squashed = self.module, isinstance(self.module, nn.Sequential) and type(self.module[-1]) is nn.Sigmoid
        columns = None if np.ndim(plain(x)) > 2 else list(as_frame(x).columns)
        return WeightSet(module[:-1] if logits and squashed else module, double(self.values), columns)  # type: ignore[index]

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        weights = self.hypotheses(x, logits=isinstance(likelihood, Bernoulli))
        problem = encode(weights, likelihood.labels(y, weights, positive), x, y)
        try:
            outputs = weights.module(problem.x[:2])
        except RuntimeError as error:
            raise EpicurusError(f"the module cannot take rows of shape {tuple(problem.x.shape[1:])}: {error}") from None
        if outputs.numel() != len(problem.x[:2]):
            raise EpicurusError(f"the module must give one number a row, not {tuple(outputs.shape[1:])}")
        return problem

    def snapshot(self) -> Self:
        return self

    def __repr__(self) -> str:
        weights = sum(each.numel() for each in self.module.parameters() if each.requires_grad)
        return f"WeightGrid({weights} weights, {len(self.values)} values)"


class WeightSet(Hypotheses):
    """A code numbers the value of each weight; a code of floats is the weights. The size counts non-zeros."""

    logits = True

    def __init__(self, module: nn.Module, values: Tensor, columns: list[Any] | None) -> None:
        self.module, self.values, self.columns = module, values, columns
        self.shapes = {name: each.shape for name, each in module.named_parameters() if each.requires_grad}
        self.names = [f"{name}{list(place)}" for name, shape in self.shapes.items() for place in np.ndindex(*shape)]
        self.biases = torch.tensor([name.split("[")[0].endswith("bias") for name in self.names])
        self.width = self.effort = len(self.names)

    @property
    def count(self) -> int:
        return len(self.values) ** self.width

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [len(self.values)] * self.width)

    def weights(self, codes: Tensor) -> Tensor:
        return codes if codes.is_floating_point() else self.values.to(codes.device)[codes]

    def parameters(self, weights: Tensor) -> dict[str, Tensor]:
        parts = weights.split([math.prod(shape) for shape in self.shapes.values()], -1)
        return {
            name: part.reshape(*weights.shape[:-1], *shape) for (name, shape), part in zip(self.shapes.items(), parts)
        }

    def encode(self, x: Any) -> Tensor:
        if self.columns is None:
            rows = torch.tensor(np.asarray(plain(x), float))
        else:
            rows = torch.from_numpy(
                np.column_stack([numbers_of(each) for _, each in with_columns(x, self.columns).items()])
            )
        if not rows.isfinite().all():
            raise EpicurusError(
                f"row {int((~rows.isfinite()).nonzero()[0, 0]) + 1} has a gap or an infinity: fill it in"
            )
        return rows

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        module = copy.deepcopy(self.module).to(x.device)  # functional_call swaps weights in, so threads cannot share.

        def run(weights: Tensor) -> Tensor:
            return torch.func.functional_call(module, self.parameters(weights), x).reshape(len(x))

        weights = self.weights(codes)
        return run(weights[0])[None] if len(weights) == 1 else torch.vmap(run)(weights)

    def size(self, codes: Tensor) -> Tensor:
        return (self.weights(codes) != 0).sum(1).double()

    def definition(self, code: tuple[int, ...]) -> dict[str, Any]:
        """Each parameter's values, as `load_state_dict` would take them once made tensors."""
        return {name: each.tolist() for name, each in self.parameters(self.values[list(code)]).items()}

    def find(self, definition: Any) -> tuple[int, ...]:
        definition = definition.state_dict() if isinstance(definition, nn.Module) else definition
        if isinstance(definition, dict) and set(self.shapes) <= set(definition):
            definition = torch.cat([double(definition[name]).flatten() for name in self.shapes])
        if isinstance(definition, dict) or double(definition).numel() != self.width:
            raise EpicurusError(f"a network is a module, a state dict, or a list of its {self.width} weights")
        matches = torch.isclose(double(definition).reshape(-1, 1), self.values, rtol=1e-6, atol=1e-9)
        if not matches.any(1).all():
            raise EpicurusError(f"{self.names[int(matches.any(1).long().argmin())]} is not on the grid of values")
        return tuple(matches.long().argmax(1).tolist())

    def describe(self, code: tuple[int, ...]) -> str:
        parts = self.parameters(self.values[list(code)])
        return "; ".join(
            f"{name} {' '.join(f'{w:.4g}' for w in each.flatten().tolist())}" for name, each in parts.items()
        )

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return torch.stack([column.bincount(weights, len(self.values)) for column in codes.T])

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        return pd.DataFrame(
            tally.numpy(), pd.Index(self.names, name="weight"), pd.Index(self.values.numpy(), name="value")
        )


@dataclass(frozen=True, repr=False)
class WeightPrior(Prior):
    """Independent weights around zero. Biases have `bias_scale`: by default the same, and if infinite no penalty."""

    scale: Parameter = 1.0
    bias_scale: Parameter | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_range("scale", self.scale, 0, math.inf)
        check_range("bias_scale", None if self.bias_scale == math.inf else self.bias_scale, 0, math.inf)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"weights"})

    @abstractmethod
    def _family(self, scales: Tensor) -> Any: ...

    def density(self, weights: WeightSet, device: torch.device | str = "cpu") -> Any:
        """The continuous distribution of the weights, which the grid samples at its values."""
        bias_scale = self.scale if self.bias_scale is None else self.bias_scale
        scales = torch.where(weights.biases.to(device), double(bias_scale, device), double(self.scale, device))
        return self._family(scales.nan_to_num(posinf=1.0)).mask(scales.isfinite())

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weight, problem.hypotheses)

    def _log_weight(self, weights: Any, codes: Tensor) -> Tensor:
        return self.density(weights, codes.device).log_prob(weights.weights(codes)).sum(-1)

    def __repr__(self) -> str:
        return changed_settings(self)


class Gaussian(WeightPrior):
    """The penalty w² / (2 scale²): ridge, weight decay and the SVM's margin."""

    def _family(self, scales: Tensor) -> Any:
        return dist.Normal(torch.zeros_like(scales), scales)


class Laplace(WeightPrior):
    """The penalty |w| / scale: the lasso."""

    def _family(self, scales: Tensor) -> Any:
        return dist.Laplace(torch.zeros_like(scales), scales)


@dataclass(frozen=True)
class Hinge(OfClasses):
    """Each label has the weight exp(-C · max(0, 1 - margin)), so that under `Gaussian` the MAP is the SVM.

    The two weights do not sum to one. Predictions and `loo` are normalised over the label; the evidence is not a
    probability, and is compared only with others of the same C.
    """

    C: Parameter = 1.0
    takes = ("score",)

    def __post_init__(self) -> None:
        check_range("C", self.C, 0, math.inf)

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return MarginLoss(hypotheses, labels, self.C)
