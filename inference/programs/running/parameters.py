"""`pyro.param` and `pyro.module`, as they were when `infer` was called."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import Message
from torch import Tensor
from torch.distributions import constraints, transform_to

from epicurus.models.errors import EpicurusError
from epicurus.models.runtime import private_run


def read_parameters() -> dict[str, Tensor]:
    """Copies of all that is in the user's param store. They keep their gradients, and an enclosing SVI sees them."""
    with private_run():
        return {name: pyro.param(name).clone() for name in pyro.get_param_store().keys()}  # noqa: SIM118


@contextmanager
def fixed_parameters(values: dict[str, Tensor]) -> Iterator[None]:
    """Answer each `pyro.param` from `values`, which gains any new one, and keep the user's store out of reach."""
    handler = _Fixed(values)
    try:
        with pyro.get_param_store().scope(), handler:
            yield
    finally:
        for weight, data in handler.displaced:
            weight.data = data


class _Fixed(Messenger):
    """A module computes with its own weights, whatever `pyro.param` answers. Changed ones are put back for the run."""

    def __init__(self, values: dict[str, Tensor]) -> None:
        super().__init__()
        self.values = values
        self.displaced: list[tuple[Tensor, Tensor]] = []

    def _pyro_param(self, site: Message) -> None:
        name = site["name"]
        initial = site["args"][1] if len(site["args"]) > 1 else None
        if isinstance(initial, torch.nn.Parameter):
            site["value"] = self._weight(name, initial)
        else:
            if name not in self.values:
                self.values[name] = _first_value(name, initial, site["kwargs"].get("constraint", constraints.real))
            site["value"] = self.values[name].clone()
        site["done"] = True
        site["stop"] = True

    def _weight(self, name: str, weight: Tensor) -> Tensor:
        key = f"the module's own {name}"
        if key not in self.values:
            if name in self.values and not torch.equal(self.values[name], weight):
                raise EpicurusError(
                    f"the module and Pyro's param store disagree about {name!r}: load the stored value with "
                    "pyro.module(..., update_module_params=True) first, or call pyro.clear_param_store()"
                )
            self.values[key] = weight.detach().clone()
        if not torch.equal(self.values[key], weight):
            self.displaced.append((weight, weight.data))
            weight.data = self.values[key]
        return weight


def _first_value(name: str, initial: object, constraint: constraints.Constraint) -> Tensor:
    """What Pyro's store would make of a parameter that it has not met."""
    store = pyro.get_param_store()
    if name in store:  # A PyroModule has just put it there.
        return store[name].clone()
    value = initial() if callable(initial) else initial
    if not isinstance(value, Tensor):
        raise EpicurusError(f"the parameter {name!r} was not in Pyro's param store at infer: give it an initial tensor")
    onto = transform_to(constraint)
    return onto(onto.inv(value)).clone()
