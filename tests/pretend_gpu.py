"""A stand-in for a GPU, for machines without one.

The numbers stay on the CPU, but a tensor that was sent to "cuda" keeps CUDA's rules: it does not mix with the CPU's
tensors, and NumPy cannot read it. So a forgotten `.to(device)` or `.cpu()` fails here as it would there.
"""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)
MAY_MIX = (Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)
"""What moves numbers from one device to another, as `Module.to` does."""


def _storage(tensor):
    """The mark goes on the storage, which a tensor shares with its views and with what vmap makes of it."""
    while is_functorch_wrapped_tensor(tensor):
        tensor = get_unwrapped(tensor)
    return tensor.untyped_storage()


def _on_gpu(tensor):
    return getattr(_storage(tensor), "on_gpu", False)


def _tensors(nested):
    return [each for each in tree_leaves(nested) if isinstance(each, Tensor)]


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda")))


def _destination(function, args, kwargs):
    """Where a call is told to put its answer, if it is."""
    if kwargs.get("device") is not None:
        return torch.device(kwargs["device"])
    if function is Tensor.cpu:
        return CPU
    if function in (Tensor.to, Tensor.type_as) and len(args) > 1:
        if isinstance(args[1], Tensor):
            return GPU if _on_gpu(args[1]) else CPU
        return torch.device(args[1]) if _is_device(args[1]) else None
    return None


def _check_together(function, args, kwargs):
    """CUDA lets the CPU give single numbers, indices, and whatever is copied into a slice."""
    if function in (Tensor.numpy, Tensor.__array__) and not kwargs.get("force"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    operands = _tensors((args, kwargs))
    if function in (Tensor.__getitem__, Tensor.__setitem__):
        index = [each for each in _tensors(args[1]) if each.ndim]
        if not _on_gpu(args[0]) and any(map(_on_gpu, index)):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
        operands = _tensors((args[0], args[2:])) if index else []
    if function not in MAY_MIX and any(each.ndim and not _on_gpu(each) for each in operands):
        raise RuntimeError(f"{function.__name__} expected all tensors to be on the same device")


class _Calls(TorchFunctionMode):
    """It sees calls as Python makes them: it checks their operands, and moves what is sent to a device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        from_gpu = any(map(_on_gpu, _tensors((args, kwargs))))
        if function == Tensor.device.__get__ and from_gpu:
            return GPU
        destination = None if function is torch.device else _destination(function, args, kwargs)
        if destination is None:
            if from_gpu:
                _check_together(function, args, kwargs)
            return function(*args, **kwargs)
        args, kwargs = tree_map_only(_is_device, lambda _: CPU, (args, kwargs))
        answer = function(*args, **kwargs)
        to_gpu = destination.type == GPU.type
        if _on_gpu(answer) != to_gpu:
            answer = answer.clone()
            _storage(answer).on_gpu = to_gpu
        return answer


class _Operations(TorchDispatchMode):
    """It sees every operation, even where `_Calls` is switched off: what is made from the GPU's tensors is there."""

    def __init__(self, has_float64):
        super().__init__()
        self.has_float64 = has_float64

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        answer = operation(*args, **(kwargs or {}))
        if any(map(_on_gpu, _tensors((args, kwargs)))) and not operation._schema.is_mutable:
            for each in _tensors(answer):
                if each.dtype == torch.float64 and not self.has_float64:
                    raise TypeError("this device doesn't support float64")
                _storage(each).on_gpu = True
        return answer


@contextmanager
def pretend_gpu(has_float64=True):
    with _Calls(), _Operations(has_float64):
        yield
