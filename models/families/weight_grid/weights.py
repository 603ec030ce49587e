"""Every way to give a module's weights their values."""

import math
import re
from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import Data, plain, with_columns
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.printing import show_number
from epicurus.models.data.scales import Scale
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Hypotheses, digits
from epicurus.models.logspace import double

from .modules import copied

RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-9
"""A weight is on the grid if it is this close to a value, as one that has been a float32 is."""
BIAS = re.compile(r"bias(_orig|\.original\d*)?$")
"""The name of a bias, also once it is pruned or parametrised."""


class WeightSet(Hypotheses):
    """A code has the position on the grid of each weight's value. The size is the number of weights that are not 0.

    A code of floats is the weights themselves, for the continuous limit. `scales` has each training column's, and is
    None if a row has several axes.
    """

    logits = True

    def __init__(self, module: nn.Module, values: Tensor, scales: dict[Hashable, Scale] | None) -> None:
        self.module = module
        self.values = values
        self.scales = scales
        self.shapes = {name: each.shape for name, each in module.named_parameters() if each.requires_grad}
        places = [(name, place) for name, shape in self.shapes.items() for place in np.ndindex(*shape)]
        self.names = [f"{name}{list(place)}" for name, place in places]
        self.is_bias = torch.tensor([bool(BIAS.search(name)) for name, _ in places])
        self.width = len(self.names)
        self.effort = self.width

    @property
    def count(self) -> int:
        return len(self.values) ** self.width

    def decode(self, index: Tensor) -> Tensor:
        return digits(index, [len(self.values)] * self.width)

    def weights(self, codes: Tensor) -> Tensor:
        """The values that codes stand for."""
        return codes if codes.is_floating_point() else self.values.to(codes.device)[codes]

    def _of_code(self, code: Code) -> Tensor:
        return self.weights(torch.from_numpy(np.array(code)))

    def parameters(self, weights: Tensor) -> dict[str, Tensor]:
        """One vector of weights as the module's parameters, by name."""
        parts = weights.split([math.prod(shape) for shape in self.shapes.values()])
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts)}

    def loaded(self, module: nn.Module, weights: Tensor) -> nn.Module:
        """A copy of the user's module with these weights."""
        twin = copied(module)
        for name, values in self.parameters(weights).items():
            twin.get_parameter(name).detach().copy_(values)
        return twin

    def show(self, weights: Tensor) -> str:
        """One vector of weights on one line."""
        parts = []
        for name, parameter in self.parameters(weights).items():
            parts.append(" ".join([name, *map(show_number, parameter.flatten().tolist())]))
        return "; ".join(parts)

    def encode(self, x: Data) -> Tensor:
        if self.scales is None:
            return _finite_rows(torch.tensor(np.asarray(plain(x), float)))
        frame = with_columns(x, list(self.scales))
        columns = [origin_of(scale) + scale.encode_finite(frame[name]) for name, scale in self.scales.items()]
        return torch.from_numpy(np.column_stack(columns))

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        weights = self.weights(codes)
        try:
            outputs = self._run_each(weights, x) if len(weights) == 1 else torch.vmap(self._runner(x))(weights)
        except RuntimeError:  # vmap cannot follow a module that reads its values, as an `if` or `item()` does.
            outputs = self._run_each(weights, x)
        if not codes.is_floating_point() and outputs.isnan().any():
            first = weights[outputs.isnan().any(1)][0]
            raise EpicurusError(
                f"the module gives NaN with {self.show(first)}: choose values for which it has an output, "
                "such as values without 0 for a normalised layer"
            )
        return outputs

    def _run_each(self, weights: Tensor, x: Tensor) -> Tensor:
        return torch.stack(list(map(self._runner(x), weights)))

    def _runner(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        """From one vector of weights to the output for each row."""
        module = copied(self.module).to(x.device)  # functional_call swaps weights in, so threads cannot share.

        def run(weights: Tensor) -> Tensor:
            # A layer or a hook may change its input in place.
            return torch.func.functional_call(module, self.parameters(weights), x.clone()).reshape(len(x))

        return run

    def size(self, codes: Tensor) -> Tensor:
        return (self.weights(codes) != 0).sum(1).double()

    def definition(self, code: Code) -> dict[str, object]:
        """Each parameter's values, as `load_state_dict` would take them once made tensors."""
        return {name: each.tolist() for name, each in self.parameters(self._of_code(code)).items()}

    def find(self, definition: object) -> Code:
        weights = self._read_weights(definition)
        matches = torch.isclose(weights[:, None], self.values, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)
        for name, on_grid in zip(self.names, matches.any(1).tolist()):
            if not on_grid:
                raise EpicurusError(f"{name} is not on the grid of values")
        return tuple(matches.long().argmax(1).tolist())

    def _read_weights(self, definition: object) -> Tensor:
        given = definition.state_dict() if isinstance(definition, nn.Module) else definition
        if not isinstance(given, Mapping):
            weights = double(given).flatten()
        else:
            parts = [double(given.get(name, [])).flatten() for name in self.shapes]
            weights = torch.cat(parts)
        if len(weights) != self.width:
            raise EpicurusError(f"a hypothesis is a module, a state dict, or a list of its {self.width} weights")
        return weights

    def describe(self, code: Code) -> str:
        return self.show(self._of_code(code))

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return torch.stack([positions.bincount(weights, len(self.values)) for positions in codes.T])

    def tabulate(self, tally: Tensor) -> pd.DataFrame:
        values = pd.Index(self.values.numpy(), name="value")
        return pd.DataFrame(tally.numpy(), pd.Index(self.names, name="weight"), values)


def _finite_rows(rows: Tensor) -> Tensor:
    unusable = (~rows.isfinite()).nonzero()
    if len(unusable):
        raise RowError(int(unusable[0, 0]), "has a missing value (NaN) or inf: fill it in or drop the row")
    return rows
