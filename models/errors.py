"""The errors that Epicurus raises on purpose. Each message says what to do next."""

import math
from collections.abc import Iterable
from decimal import Decimal

WRITTEN_IN_FULL = 1e9
"""Counts below this are printed with all their digits."""


class EpicurusError(ValueError):
    """Input or settings that cannot be used. Every other error of Epicurus is one of these.

    Examples
    --------
    >>> try:
    ...     ep.likelihoods.LabelNoise(2)
    ... except ep.EpicurusError as error:
    ...     print(error)
    the noise rate must be between 0 and 1, not 2
    """


class OverBudget(EpicurusError):
    """The exact answer would cost more than is allowed. The message names the setting to change.

    Examples
    --------
    >>> try:
    ...     ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport"), engine="enumerate", budget=10)
    ... except ep.OverBudget:
    ...     print("refused")
    refused
    """


class NotExact(EpicurusError):
    """A Pyro function has a site that cannot be summed out exactly. The message names the site.

    Examples
    --------
    >>> import pyro
    >>> try:
    ...     ep.infer(lambda: pyro.sample("w", pyro.distributions.Normal(0.0, 1.0)))
    ... except ep.NotExact:
    ...     print("refused")
    refused
    """


class ImpossibleData(EpicurusError):
    """The data has probability zero under every hypothesis, so there is no posterior."""

    def __str__(self) -> str:
        return super().__str__() or "the model gives the data probability zero under every hypothesis"


class EmptyVersionSpace(ImpossibleData):
    """The examples refute every hypothesis.

    Parameters
    ----------
    row : int
        The first row, counting from 1, that leaves no hypothesis.
    twin : int, optional
        An earlier row with the same inputs and another label, if there is one.

    Examples
    --------
    >>> model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree())
    >>> try:
    ...     ep.infer(model, ["red", "red"], ["yes", "no"])
    ... except ep.EmptyVersionSpace as error:
    ...     print(error.row, error.twin)
    2 1
    """

    def __init__(self, row: int, twin: int | None = None) -> None:
        super().__init__(row, twin)
        self.row = row
        self.twin = twin

    @property
    def reason(self) -> str:
        """What went wrong, without the advice."""
        clash = f" (rows {self.twin} and {self.row} look the same but have different labels)" if self.twin else ""
        return f"the version space is empty from row {self.row}: no hypothesis fits the rows up to there{clash}"

    def __str__(self) -> str:
        return f"{self.reason}. Allow for wrong labels with LabelNoise(), or use a larger space"


def longest_lasting(failures: Iterable[ImpossibleData]) -> ImpossibleData:
    """Of several models' errors on the same data, that of the one that fitted the most rows."""
    return max(failures, key=lambda error: error.row if isinstance(error, EmptyVersionSpace) else math.inf)


def amount(number: float) -> str:
    """A count as people read it, also when it is too large for a float."""
    return f"{round(number):,}" if number < WRITTEN_IN_FULL else f"{Decimal(number):.2e}".replace("e+", "e")
