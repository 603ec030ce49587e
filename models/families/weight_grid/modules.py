"""What a torch module may carry beside its layers: hooks, and weights that are computed from other weights."""

import copy

import torch
from torch import Tensor, nn


def copied(module: nn.Module) -> nn.Module:
    """A deep copy, with its hooks.

    A pruned or normalised layer keeps the weight that it last computed. torch refuses to copy a tensor that has a
    history, so the copy gets the values alone. Its next run computes them again.
    """
    attributes = [value for layer in module.modules() for value in vars(layer).values()]
    computed = [value for value in attributes if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in computed})


def is_altered(layer: nn.Module) -> bool:
    """Whether calling a layer may do other than its class's `forward`. torch has no public way to ask."""
    for_all_modules = torch.nn.modules.module
    hooks = (
        layer._forward_pre_hooks,
        layer._forward_hooks,
        for_all_modules._global_forward_pre_hooks,
        for_all_modules._global_forward_hooks,
    )
    return any(hooks) or "forward" in vars(layer)


def giving_logits(module: nn.Module) -> nn.Module:
    """The module itself, unless it is a `Sequential` that ends in a `Sigmoid` and so gives probabilities."""
    if not isinstance(module, nn.Sequential) or type(module[-1]) is not nn.Sigmoid:
        return module
    if type(module) is nn.Sequential and not is_altered(module) and not is_altered(module[-1]):
        return module[:-1]
    # Leaving the Sigmoid off would lose what is done after it, so its output is turned back.
    twin = copied(module)
    twin.register_forward_hook(_logit_of_output)
    return twin


def _logit_of_output(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
    return output.logit()
