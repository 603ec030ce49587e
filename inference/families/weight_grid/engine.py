"""Grids of weights for a stack of linear layers and activations.

The output is linear in the last layer's weights, so the layers before it are run once for all of those, and one
matrix product finishes a block of networks.
"""

import copy
import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from epicurus.inference.engine import Declined
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.posterior import Posterior
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.weight_grid import Gaussian, Laplace, WeightSet
from epicurus.models.hypotheses import Hypotheses, digits
from epicurus.models.runtime import once

ACTIVATIONS = (
    nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Hardtanh,
    nn.Identity, nn.Dropout,
)  # fmt: skip
CELLS = 1 << 17


def _layers(problem: BoundModel) -> list[nn.Module]:
    weights: Any = problem.hypotheses
    layers = list(weights.module) if type(weights.module) is nn.Sequential else [weights.module]
    plain = all(type(layer) in (nn.Linear, *ACTIVATIONS) for layer in layers) and problem.x.dim() == 2
    untied = sum(each.numel() for layer in layers for each in layer.parameters()) == weights.width
    if not (plain and untied):
        raise Declined("the module is not a stack of linear layers and activations with all its weights free")
    return layers


class Numbered(Hypotheses):
    """The same networks, with their number as their code. The last `inner` weights run through all their values."""

    logits = True

    def __init__(self, weights: WeightSet, layers: list[nn.Module], rows: int) -> None:
        self.weights, self.layers, radix = weights, layers, len(weights.values)
        self.last = max(i for i, layer in enumerate(layers) if isinstance(layer, nn.Linear))
        most = int(math.log(max(CELLS // max(rows, 1), 1), radix)) if radix > 1 else 0
        self.inner = min(sum(each.numel() for each in layers[self.last].parameters()), max(most, 1))
        self.length = radix**self.inner
        self.inner_codes = digits(torch.arange(self.length), [radix] * self.inner)

    @property
    def count(self) -> int:
        return self.weights.count

    def outer_codes(self, outer: Tensor) -> Tensor:
        return self.weights.decode(outer * self.length)[:, : -self.inner]

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        index, values = codes[:, 0], self.weights.values
        whole = index[0] % self.length == 0 and len(index) % self.length == 0 and index[-1] - index[0] + 1 == len(index)
        outer, position = (
            (index[:: self.length] // self.length, None)
            if whole
            else (index // self.length).unique(return_inverse=True)
        )
        weights, signal = values[self.outer_codes(outer)], x.expand(len(outer), -1, -1)
        for layer in self.layers[: self.last + 1]:
            if not isinstance(layer, nn.Linear):
                signal = layer(signal.clone() if getattr(layer, "inplace", False) else signal)
            elif layer is not self.layers[self.last]:
                matrix, weights = weights.tensor_split([layer.weight.numel()], 1)
                signal = signal @ matrix.view(len(outer), *layer.weight.shape).mT
                if layer.bias is not None:
                    bias, weights = weights.tensor_split([layer.out_features], 1)
                    signal = signal + bias[:, None]
        if self.layers[self.last].bias is not None:
            signal = nn.functional.pad(signal, (0, 1), value=1.0)
        fixed, varying = signal.transpose(0, 1).tensor_split([weights.shape[1]], -1)
        base, inner = (fixed * weights).sum(-1), values[self.inner_codes]
        if position is None:
            outputs = torch.addmm(base.reshape(-1, 1), varying.flatten(0, 1), inner.T).view(len(x), len(index))
        else:
            outputs = base[:, position] + (varying[:, position] * inner[index % self.length]).sum(-1)
        for layer in self.layers[self.last + 1 :]:
            outputs = layer(outputs)
        return outputs.T

    def encode(self, x: Any) -> Tensor:
        return self.weights.encode(x)

    def describe(self, code: tuple[int, ...]) -> str:
        return self.weights.describe(tuple(self.weights.decode(torch.tensor(code))[0].tolist()))


class Stack(Enumeration):
    name = "layers"
    priors = (Gaussian, Laplace)
    problem: BoundModel

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.numbered = Numbered(problem.hypotheses, _layers(problem), problem.rows)  # type: ignore[arg-type]
        self.quick = replace(problem, hypotheses=self.numbered)
        super().__init__(problem, resources)

    def plan(self) -> list[tuple[int, int]]:
        self.afford("scoring", self.size, 10 + 3 * self.problem.rows)
        return spans(
            self.size, self.numbered.length * max(4 * CELLS // (self.numbered.length * max(self.problem.rows, 4)), 1)
        )

    def rows_of(self, index: Tensor) -> tuple[BoundModel, Tensor]:
        return self.quick, index[:, None]

    @once
    def _log_priors(self) -> tuple[Tensor, Tensor]:
        """By value and weight; and for each setting of the inner weights."""
        table = self.problem.model.prior.density(self.hypotheses).log_prob(self.hypotheses.values[:, None])  # type: ignore[attr-defined]
        return table, table[:, -self.numbered.inner :].gather(0, self.numbered.inner_codes).sum(1)

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        (table, inner), length = self._log_priors, self.numbered.length
        outer = table.gather(0, self.numbered.outer_codes(torch.arange(start // length, stop // length))).sum(1)
        fit = self.quick.bound_likelihood.distribution(torch.arange(start, stop)[:, None], self.problem.x).log_prob(
            self.problem.y
        )
        return (outer[:, None] + inner).flatten(), fit.sum(-1) if self.quick.bound_likelihood.per_row else fit

    def tally(self) -> Tensor:
        numbered, total = self.numbered, 0
        for start, stop in self.heavy_blocks("Marginals"):
            chances = (self.joint(start, stop) - self.log_total).exp().view(-1, numbered.length)
            outer = numbered.outer_codes(torch.arange(start // numbered.length, stop // numbered.length))
            columns = [(codes, chances.sum(1)) for codes in outer.T] + [
                (codes, chances.sum(0)) for codes in numbered.inner_codes.T
            ]
            total = total + torch.stack([codes.bincount(mass, len(self.hypotheses.values)) for codes, mass in columns])  # type: ignore[assignment]
        return total  # type: ignore[return-value]


class WeightPosterior(Posterior):
    """A posterior over networks."""

    def module(self, h: Any = None) -> nn.Module:
        """A float64 copy of the module with a hypothesis's weights, by default the MAP's."""
        module = copy.deepcopy(self.model.space.module)
        weights = (self.map() if h is None else self.hypothesis(h)).definition
        module.load_state_dict(
            {name: torch.tensor(values, dtype=torch.float64) for name, values in weights.items()}, strict=False
        )
        return module
