"""Hypotheses that are known by name, and those that are the rows of one table."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.frames import Data, as_frame, listing, plain
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code, Hypotheses
from epicurus.models.likelihoods.domain import Listed
from epicurus.models.runtime import once

from .tables import BitTable, Table


class Named(Hypotheses):
    """The members of an `Explicit` space, numbered in order."""

    def __init__(self, names: pd.Index, sizes: Tensor, gives_numbers: bool, domain: Listed | None) -> None:
        self.domain = domain
        self.names = names
        self.sizes = sizes
        self.gives_numbers = gives_numbers

    @property
    def count(self) -> int:
        return len(self.names)

    def as_outputs(self, values: Tensor) -> Tensor:
        """What `evaluate` returns for these values. A lone probability is the positive label's."""
        if self.gives_numbers:
            return values.double()
        if values.is_floating_point() and self.classes is None:
            return torch.stack([1 - values.double(), values.double()], -1)
        return values

    def describe(self, code: Code) -> str:
        return str(self.definition(code))

    def definition(self, code: Code) -> Hashable:
        return self.names[code[0]]

    def find(self, definition: object) -> Code:
        if not pd.api.types.is_hashable(definition) or definition not in self.names:
            raise EpicurusError(f"no hypothesis is called {definition!r}; there are {listing(self.names)}")
        return (self.names.get_loc(definition),)

    def size(self, codes: Tensor) -> Tensor:
        return self.sizes.to(codes.device)[codes[:, 0]]

    def bits(self, codes: Tensor) -> Tensor:
        """The sizes serve as code lengths too."""
        return self.size(codes)

    def tabulate(self, tally: Tensor) -> pd.Series:
        return pd.Series(tally.numpy(), self.names.rename("hypothesis"), name="probability")


class TableSet(Named):
    """Hypotheses × inputs, as one table. An input is encoded as the number of its column."""

    def __init__(
        self,
        names: pd.Index,
        sizes: Tensor,
        gives_numbers: bool,
        table: Table,
        inputs: pd.Index | None,
        domain: Listed | None,
    ) -> None:
        super().__init__(names, sizes, gives_numbers, domain)
        if not (gives_numbers or table.holds_probabilities):
            raise EpicurusError("a table of hypotheses must hold probabilities, between 0 and 1")
        self.table = table
        self.inputs = pd.RangeIndex(table.shape[1]) if inputs is None else inputs

    def encode(self, x: Data) -> Tensor:
        inputs = plain(x)
        if isinstance(inputs, np.ndarray | pd.DataFrame) and inputs.shape[1:] == (1,):
            inputs = as_frame(inputs).iloc[:, 0]
        is_table = isinstance(inputs, np.ndarray | pd.DataFrame) and inputs.ndim != 1
        if is_table or not pd.api.types.is_list_like(inputs):
            raise EpicurusError("with a table of hypotheses, x is a list of inputs: the columns of the table")
        inputs = pd.Index(inputs, tupleize_cols=False)
        columns = self.inputs.get_indexer(inputs)
        if (columns < 0).any():
            unknown = inputs[columns < 0].tolist()[0]
            raise EpicurusError(f"the table has no column for the input {unknown!r}; it has {listing(self.inputs)}")
        return torch.from_numpy(columns)

    def _each(self, codes: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
        """`read` of the hypotheses' rows. The last step indexes by a tensor, so Pyro sees that it depends on h."""
        numbers, position = codes[:, 0].unique(return_inverse=True)
        rows = torch.from_numpy(self.table.rows(numbers.cpu().numpy())).to(codes.device)
        return read(rows)[position]

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.as_outputs(self._each(codes, lambda rows: rows.index_select(1, x)))

    @once
    def _counted(self) -> Tensor | slice:
        """The columns of the domain."""
        return slice(None) if self.domain is None else self.encode(self.domain.keys)

    def log_extension(self, codes: Tensor) -> Tensor:
        """A hypothesis covers the inputs of the domain of which it says yes."""
        if not isinstance(self.table, BitTable):
            raise EpicurusError("to count the inputs that a hypothesis covers, its table must hold True and False")
        return self._each(codes, lambda rows: rows[:, self._counted].sum(1).double().log())


class TrackedTable(TableSet):
    """A table that is a tensor with a gradient, which only torch may read."""

    tensor: Tensor

    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        return self.as_outputs(self.tensor.to(codes.device)[:, x][codes[:, 0]])
