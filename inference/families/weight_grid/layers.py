"""A stack of linear layers and activations, run for many settings of its weights at once.

The last linear layer's output is linear in its weights. So the layers before it are run once for each setting of the
*outer* weights, and one matrix product finishes every setting of the last few, the *inner* weights.
"""

import math

import torch
from torch import Tensor, nn

from epicurus.inference.engine import Declined
from epicurus.models.families.weight_grid.modules import is_altered
from epicurus.models.families.weight_grid.weights import WeightSet
from epicurus.models.hypotheses import digits

ACTIVATIONS = (
    nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Hardtanh,
    nn.Identity, nn.Dropout,
)  # fmt: skip
OUTPUTS_A_PRODUCT = 1 << 17
"""The most settings of the inner weights × rows: a megabyte, which stays in the processor's cache."""


def layers_of(grid: WeightSet, x: Tensor) -> list[nn.Module]:
    """The module's layers in order, if it is such a stack."""
    module = grid.module
    layers = list(module) if type(module) is nn.Sequential else [module]
    if any(map(is_altered, module.modules())):
        raise Declined("the module has a hook, is pruned or normalised, or has had its forward replaced")
    are_known = all(type(layer) in (nn.Linear, *ACTIVATIONS) for layer in layers)
    # A weight that is frozen, or shared by two layers, is counted more often here than on the grid.
    are_free = sum(each.numel() for layer in layers for each in layer.parameters()) == grid.width
    if not (are_known and are_free and x.dim() == 2):
        raise Declined("the module is not a stack of linear layers and activations with all its weights free")
    return layers


class Stack:
    """Hypotheses go by their numbers, in which the inner weights are the last digits.

    So each run of `length` numbers shares one setting of the outer weights.
    """

    def __init__(self, grid: WeightSet, x: Tensor) -> None:
        self.grid = grid
        layers = layers_of(grid, x)
        last = max(i for i, layer in enumerate(layers) if isinstance(layer, nn.Linear))
        self.before = layers[:last]
        self.has_bias = layers[last].bias is not None
        self.after = layers[last + 1 :]

        radix = len(grid.values)
        settings = max(OUTPUTS_A_PRODUCT // max(len(x), 1), 1)
        affordable = int(math.log(settings, radix)) if radix > 1 else 0
        in_last_layer = sum(each.numel() for each in layers[last].parameters())
        self.inner = min(in_last_layer, max(affordable, 1))
        self.length = radix**self.inner
        self.inner_codes = digits(torch.arange(self.length), [radix] * self.inner)
        self.inner_weights = grid.values[self.inner_codes]

    def outer_codes(self, runs: Tensor) -> Tensor:
        """The outer weights' part of the codes in these runs."""
        return self.grid.decode(runs * self.length)[:, : -self.inner]

    def outputs(self, index: Tensor, x: Tensor) -> Tensor:
        """What the hypotheses with these ascending numbers say of each row: hypotheses × rows."""
        is_range = index[-1] - index[0] + 1 == len(index)
        if is_range and index[0] % self.length == 0 and len(index) % self.length == 0:
            fixed, features = self._up_to_inner(index[:: self.length] // self.length, x)
            products = torch.addmm(fixed.reshape(-1, 1), features.flatten(0, 1), self.inner_weights.T)
            outputs = products.view(len(x), len(index)).T
        else:
            runs, run_of = (index // self.length).unique(return_inverse=True)
            fixed, features = self._up_to_inner(runs, x)
            # One inner weight at a time, so that no array has all three axes.
            outputs = fixed.T[run_of]
            for feature, weight in zip(features.permute(2, 1, 0), self.inner_weights[index % self.length].T):
                outputs.addcmul_(feature.contiguous()[run_of], weight[:, None])
        for layer in self.after:
            outputs = layer(outputs)
        return outputs

    def _up_to_inner(self, runs: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The last linear layer's output is `fixed` + `features` · the inner weights.

        Returns `fixed`, rows × runs, and `features`, rows × runs × inner weights.
        """
        unused = self.grid.values[self.outer_codes(runs)]
        signal = x.expand(len(runs), -1, -1)
        for layer in self.before:
            if isinstance(layer, nn.Linear):
                matrix, unused = unused.tensor_split([layer.weight.numel()], 1)
                signal = signal @ matrix.view(len(runs), *layer.weight.shape).mT
                if layer.bias is not None:
                    bias, unused = unused.tensor_split([layer.out_features], 1)
                    signal = signal + bias[:, None]
            else:
                # An activation that works in place must not be given the user's rows themselves.
                signal = layer(signal.clone() if getattr(layer, "inplace", False) else signal)
        if self.has_bias:
            signal = nn.functional.pad(signal, (0, 1), value=1.0)
        of_outer, features = signal.transpose(0, 1).tensor_split([unused.shape[1]], -1)
        return (of_outer * unused).sum(-1), features
