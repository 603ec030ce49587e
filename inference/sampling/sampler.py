"""What a family writes in order to be sampled."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from epicurus.inference.draws.draws import Draws
from epicurus.inference.draws.run import Run
from epicurus.inference.draws.training import Training
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel

State = TypeVar("State")


@dataclass(frozen=True)
class Schedule:
    """The `chains` share the `sweeps`, but each takes its own `warm_up`. A chain takes at least one sweep for a draw.

    Unless it is `fixed`, this is only the first round, and longer ones follow until the checks pass. If it `tops_up`,
    a round whose chains have mixed is kept, and later ones only add what its averages still lack.
    """

    chains: int
    warm_up: int
    sweeps: int
    fixed: bool = False
    tops_up: bool = False


@dataclass(frozen=True, eq=False)
class Kept:
    """One draw of a chain. It shares no array with the chain's state.

    `watched` has a few numbers that would show a chain being stuck, such as the log joint. `averages` are conditional
    probabilities of the pieces of h, averaged over the sweeps since the last draw. `parameters` is the family's own.
    """

    code: np.ndarray
    watched: Mapping[str, float]
    averages: np.ndarray | None = None
    parameters: object = None


class Sampler(ABC, Generic[State]):
    """A Gibbs sampler for one problem. The chains share it and never change it; it and their states can be pickled.

    Attributes
    ----------
    method : str
        How the draws are made, as in "by Gibbs sampling of whole trees".
    operations : float
        What one sweep of one chain costs, in the units of the budget.
    usual_draws : int
        How many to keep, unless the user says.
    """

    method: str
    operations: float
    usual_draws = 1000

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        """A subclass works out here what its chains share, and refuses what it cannot take."""
        self.problem = problem
        self.resources = resources

    @abstractmethod
    def schedule(self, draws: int) -> Schedule:
        """How long to run by default, in order to keep so many draws."""

    @abstractmethod
    def start(self, generator: np.random.Generator) -> State:
        """A first state. Chains should start far apart, so that their agreeing means something."""

    @abstractmethod
    def advance(self, state: State, generator: np.random.Generator, sweeps: int, warming: bool) -> None:
        """Take some sweeps, in place. The kernel should release the GIL. It may tune itself only while `warming`."""

    @abstractmethod
    def keep(self, state: State) -> Kept:
        """The present draw. Its averages start afresh, and leave out any sweep of the warm-up."""

    @abstractmethod
    def draws(self, kept: Sequence[Kept], training: Training, generator: np.random.Generator, run: Run) -> Draws:
        """The family's kind of `Draws`. `kept` has one whole chain after another."""
