"""What the engine needs of a way to fit many subsets together. `elimination` and `walk` each have one."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from epicurus.models.families.subsets.design import FORCED, SubsetSet

ByLane = TypeVar("ByLane", np.ndarray, Tensor)


class Summary(NamedTuple):
    """Of a block: the best log joint and log likelihood, and the total and tally of the joint over its best."""

    best: float
    likeliest: float
    total: float
    tally: np.ndarray


class Fits(ABC):
    """The regressions of one block. It is for one thread."""

    @abstractmethod
    def fit(self, rows: np.ndarray) -> np.ndarray:
        """Each subset's residual sum of squares on some rows, with the label last."""

    @abstractmethod
    def ranks(self) -> np.ndarray:
        """After `fit`, how many of each subset's terms add something."""

    @abstractmethod
    def log_determinants(self) -> np.ndarray:
        """After `fit`, log det XᵀX of those terms."""


class Layout(ABC):
    """H in blocks of `lanes` subsets, each known by the number of its first. Terms that never vary are left out."""

    lanes: int

    def __init__(self, subsets: SubsetSet) -> None:
        self.subsets = subsets
        self.design = subsets.design
        self.forced_terms, self.terms_of = varying_terms(subsets)

    @property
    @abstractmethod
    def operations(self) -> float:
        """For one subset."""

    @property
    @abstractmethod
    def memory(self) -> float:
        """The bytes of one block."""

    @abstractmethod
    def block(self, start: int) -> Fits:
        """A block, ready to be fitted."""

    @abstractmethod
    def by_size(self, start: int, table: ByLane) -> ByLane:
        """For each subset of a block, a table's entry for its size."""

    @abstractmethod
    def size_counts(self, start: int) -> np.ndarray:
        """How many subsets of each size a block has."""

    @abstractmethod
    def tally(self, start: int, weights: np.ndarray) -> np.ndarray:
        """For each free column, the total weight of the block's subsets that have it."""

    @abstractmethod
    def members(self, start: int, lanes: np.ndarray) -> np.ndarray:
        """The columns of some of a block's subsets, with -1 in unused places. Neighbours start with the same ones."""

    def summary(self, start: int, log_likelihoods: np.ndarray, by_size: np.ndarray) -> Summary:
        """That of a block, given the prior's log weight for each size."""
        best, scaled = below_peak(self.by_size(start, by_size) + log_likelihoods)
        return Summary(best, log_likelihoods.max(), scaled.sum(), self.tally(start, scaled))


def below_peak(log_terms: np.ndarray) -> tuple[float, np.ndarray]:
    """The largest term, and in place of each its ratio to that. If all are zero, the ratios are 1."""
    peak = log_terms.max()
    if not math.isfinite(peak):
        return peak, np.ones_like(log_terms)
    log_terms -= peak
    return peak, np.exp(log_terms, out=log_terms)


def varying_terms(subsets: SubsetSet) -> tuple[list[int], list[list[int]]]:
    """Those of the forced columns, and those of each free one."""
    forced: list[int] = []
    of_free: list[list[int]] = [[] for _ in subsets.free]
    for term, (owner, varies) in enumerate(zip(subsets.owners.tolist(), subsets.design.varies.tolist())):
        if varies:
            (forced if owner == FORCED else of_free[owner]).append(term)
    return forced, of_free


def in_stages(forced: list[int], of_free: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The terms with the forced ones first, and bounds: free column c has those from bounds[c] up to bounds[c + 1]."""
    order = np.array([*forced, *(term for terms in of_free for term in terms)], np.int64)
    return order, np.cumsum([len(forced), *map(len, of_free)])
