"""The errors that Epicurus raises on purpose. Each message says what to do next."""

from decimal import Decimal


class EpicurusError(ValueError):
    """Input or settings that cannot be used."""


class OverBudget(EpicurusError):
    """The exact answer would cost more than is allowed."""


class NotExact(EpicurusError):
    """A Pyro function has a site that cannot be summed out exactly."""


class EmptyVersionSpace(EpicurusError):
    """Every hypothesis has probability zero. `row` counts from 1, and is the first row that leaves none."""

    def __init__(self, row: int, twin: int | None = None) -> None:
        super().__init__(row, twin)
        self.row, self.twin = row, twin

    @property
    def reason(self) -> str:
        clash = f" (rows {self.twin} and {self.row} look the same but have different labels)" if self.twin else ""
        return f"the version space is empty from row {self.row}: no hypothesis fits the rows up to there{clash}"

    def __str__(self) -> str:
        return f"{self.reason}. Allow for wrong labels with LabelNoise(), or use a larger space"


def amount(number: float) -> str:
    """A count as people read it, also when it is too large for a float."""
    return f"{round(number):,}" if number < 1e9 else f"{Decimal(number):.2e}".replace("e+", "e")
