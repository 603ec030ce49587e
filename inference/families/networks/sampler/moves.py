"""What the two ways of taking sweeps have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

if TYPE_CHECKING:  # This loads numba.
    from .block_kernels import Graph

Own = TypeVar("Own")

BLOCKS_COVER = 1.7
"""Blocks overlap, so a sweep has a variable in about this many."""
BLOCK_A_TERM = 8
BLOCK_A_VARIABLE = 40
BLOCK_OVERHEAD = 3000
BLOCK_A_SET = 6
"""In operations: a term of the block's sum, marking a variable for a member, the allocations, and a set on a menu."""


def sweep_operations(variables: int, block: int, for_a_member: float) -> float:
    """What a sweep costs, with blocks of this size, if each member's menu costs so much."""
    for_a_block = BLOCK_OVERHEAD + BLOCK_A_TERM * 3**block + block * (BLOCK_A_VARIABLE * variables + for_a_member)
    return for_a_block if block == variables else BLOCKS_COVER * variables / block * for_a_block


@dataclass(eq=False)
class Walker(Generic[Own]):
    """The state of one chain: its graph, and what its moves keep."""

    graph: Graph
    own: Own

    def forget(self) -> None:
        """Start the averages afresh."""
        self.graph.chances[:] = 0
        self.graph.visits[:] = 0


class Moves(ABC, Generic[Own]):
    """`operations` is the cost of a sweep, and `warm_up` is how many a chain takes to forget its start."""

    operations: float
    warm_up: int

    @abstractmethod
    def start(self, generator: np.random.Generator) -> Own:
        """What a new chain keeps besides its graph."""

    @abstractmethod
    def advance(self, walker: Walker[Own], generator: np.random.Generator, sweeps: int, warming: bool) -> None:
        """As `Sampler.advance`."""

    @abstractmethod
    def log_joint(self, walker: Walker[Own]) -> float:
        """The graph's log prior weight and its log likelihood."""
