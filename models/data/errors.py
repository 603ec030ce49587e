"""Errors about one row of the user's data."""

from collections.abc import Hashable

from epicurus.models.errors import EpicurusError


class RowError(EpicurusError):
    """One row cannot be used.

    Parameters
    ----------
    position : int
        The row's place among the rows that were passed, counting from 0.
    complaint : str
        The rest of a sentence that starts with the row, such as "has no label: fill it in or drop the row".
    column : hashable, optional
        The name of the column at fault.

    Examples
    --------
    >>> error = RowError(1, "has no label: fill it in")
    >>> print(error)
    row 2 has no label: fill it in
    >>> error.restate("line 5")
    'line 5 has no label: fill it in'
    """

    def __init__(self, position: int, complaint: str, column: Hashable = None) -> None:
        super().__init__(position, complaint, column)
        self.position = int(position)
        self.complaint = complaint
        self.column = column

    def restate(self, place: str) -> str:
        """The message with another name for the row, such as its line in a file."""
        return f"{place} {self.complaint}"

    def __str__(self) -> str:
        return self.restate(f"row {self.position + 1}")


class CellTypeError(RowError, TypeError):
    """A cell holds a container and not one value. scikit-learn expects a TypeError for that."""
