"""The values that summed-out sites take in one batched run, and the tables of log probabilities that it gives.

A term of the log joint depends on only a few such sites, so it is enough to run every joint value of those. Sites get
*axes*, two sites share an axis only if no term needs both, and the run has one *point* for each cell of the grid of
axes. A chain needs two axes, however long it is. All the rows of a plate move together, since Pyro's plate says that
a row depends on no other. This is Pyro's parallel enumeration, but the function need not broadcast.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from epicurus.models.errors import NotExact

from .running.runs import Tensors
from .running.sites import Plate, Site

BYTES_A_CELL = 24
"""A float64 of a table, and the two that `logsumexp` makes of it."""
MOST_TRIALS = 32
CELLS_FOR_TRIALS = 1 << 22
"""What the test of plates may cost, beyond one trial for every hypothesis."""
TOLERANCE = 1e-5
"""The function's own float32 arithmetic may round otherwise in one row of a batch than in another."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A site that is summed out. It has one *state* in each row of its `plates`: the digits of its elements there."""

    site: Site
    plates: frozenset[Plate]

    @property
    def rows(self) -> list[int]:
        """The shape of its states, which broadcasts with the terms in its plates."""
        sizes = {plate.dim: plate.size for plate in self.plates}
        return [sizes.get(dim, 1) for dim in range(-len(self.site.shape), 0)]

    @property
    def states(self) -> int:
        choice = self.site.listable
        return len(choice.values) ** (choice.elements.numel() // math.prod(self.rows))

    def digits(self, states: Tensor) -> Tensor:
        """The digits of the site's elements, from its states: points × `rows`, or what broadcasts to that."""
        choice = self.site.listable
        extra = [1] * (len(choice.elements) - len(self.rows))
        within_row = [size // rows for size, rows in zip(choice.elements, self.rows + extra)]
        digits = states.reshape(*states.shape, *extra)
        if math.prod(within_row) > 1:
            places = len(choice.values) ** torch.arange(math.prod(within_row)).reshape(within_row)
            digits = digits // places % len(choice.values)
        return digits.expand(-1, *choice.elements)


class Grid:
    """Points for some variables, such that the variables of each of the `scopes` take all their joint states."""

    def __init__(self, variables: Mapping[str, Variable], scopes: Iterable[Iterable[str]]) -> None:
        self.variables = variables
        neighbours: dict[str, list[Iterable[str]]] = {name: [] for name in variables}
        for scope in scopes:
            for name in scope:
                neighbours[name].append(scope)
        self.axes: dict[str, int] = {}
        sizes: dict[int, int] = {}
        for name, variable in variables.items():
            taken = {self.axes.get(other) for scope in neighbours[name] for other in scope}
            axis = next(axis for axis in itertools.count() if axis not in taken)
            self.axes[name] = axis
            sizes[axis] = max(sizes.get(axis, 1), variable.states)
        self.sizes = list(sizes.values())
        self.points = math.prod(self.sizes)
        self.plated = {name for name, variable in variables.items() if math.prod(variable.rows) > 1}

    def trials(self, cells: int) -> int:
        """How many points with a random state in each row to add, to test the plates, if a point costs `cells`."""
        return min(max(CELLS_FOR_TRIALS // cells, 1), MOST_TRIALS) if self.plated else 0

    def states(self, trials: int) -> Tensors:
        """Each variable's states at the points of the grid, and then at the trials."""
        generator = torch.Generator().manual_seed(0)
        coordinates = [torch.arange(self.points) // self._stride(axis) % size for axis, size in enumerate(self.sizes)]
        states = {}
        for name, variable in self.variables.items():
            on_grid = coordinates[self.axes[name]].clamp(max=variable.states - 1).reshape(-1, *[1] * len(variable.rows))
            if trials:
                drawn = torch.randint(variable.states, (trials, *variable.rows), generator=generator)
                on_grid = torch.cat([on_grid.expand(-1, *variable.rows), drawn])
            states[name] = on_grid
        return states

    def digits(self, states: Tensors) -> Tensors:
        """Each site's digits at the same points."""
        return {name: variable.digits(states[name]) for name, variable in self.variables.items()}

    def _stride(self, axis: int) -> int:
        return math.prod(self.sizes[axis + 1 :])

    def verified(self, name: str, values: Tensor, scope: Iterable[str], states: Tensors) -> Tensor:
        """Values at the points of the grid alone, from values of shape hypotheses × (points + trials) × a site's shape.

        In a trial, each row must have the value that it has where all the rows are in its state.
        """
        on_grid = values[:, : self.points]
        plated = sorted(self.plated.intersection(scope))
        if not plated or values.shape[1] == self.points:
            return on_grid
        tried = values[:, self.points :].detach()
        point = torch.zeros(tried.shape[1:], dtype=torch.int64)
        for parent in scope:
            drawn = states[parent][self.points :]
            point = point + self._stride(self.axes[parent]) * _by_rows(drawn, point.shape)
        expected = on_grid.detach().gather(1, point.to(values.device).expand(tried.shape))
        if not (torch.equal(tried, expected) or torch.allclose(tried, expected, TOLERANCE, TOLERANCE, equal_nan=True)):
            raise NotExact(
                f"a row of the site {name!r} depends on other rows of {plated[0]!r}, though a plate says that they are "
                "independent, so they cannot be summed out one by one: write a chain with pyro.markov"
            )
        return on_grid

    def table(self, on_grid: Tensor, scope: Iterable[str]) -> tuple[Tensor, list[str]]:
        """Values as hypotheses × the states of each variable of their scope × the rest; and those variables."""
        names = sorted(scope, key=self.axes.__getitem__)
        index: list[int | slice] = [0] * len(self.sizes)
        for name in names:
            index[self.axes[name]] = slice(self.variables[name].states)
        return on_grid.unflatten(1, self.sizes)[(slice(None), *index)], names


def _by_rows(states: Tensor, shape: torch.Size) -> Tensor:
    """States of shape trials × rows, with as many dimensions as `shape`. Those that are dropped have length 1."""
    rows = [*[1] * len(shape), *states.shape[1:]]
    return states.reshape(len(states), *rows[len(rows) - len(shape) + 1 :])
