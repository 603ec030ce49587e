"""A finite, numbered H. Each hypothesis in it is a *code*: a row of integers, of one fixed width.

`Catalogue` is what every H can do. `Hypotheses` adds saying something of each row, as nearly every family does. What
only some families have, such as a code length, is a protocol.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .data.frames import Data
from .drawing import Box, Drawing
from .errors import EpicurusError
from .runtime import once

Code = tuple[int, ...]
Summary = Callable[[int], Box]
"""For a hypothesis that groups the rows: from a group's number to what it has learnt from the labels."""

BLOCK = 1 << 16
"""Codes that are listed at a time."""


class Catalogue(ABC):
    """How many hypotheses there are, and how each one reads. `Hypotheses` has an example."""

    width: int = 1
    """The number of integers in a code."""

    @property
    @abstractmethod
    def count(self) -> int:
        """|H|, the number of hypotheses."""

    def decode(self, index: Tensor) -> Tensor:
        """The codes of the hypotheses with these numbers. By default, a hypothesis's code is its number.

        Parameters
        ----------
        index : Tensor
            Integers from 0 to `count` - 1, of shape (hypotheses,).

        Returns
        -------
        Tensor
            Integers, of shape (hypotheses, width).
        """
        return index[:, None]

    @abstractmethod
    def describe(self, code: Code) -> str:
        """A hypothesis on one line, in the user's words.

        Parameters
        ----------
        code : tuple of int

        Returns
        -------
        str
        """

    def describe_fitted(self, code: Code, summary: Summary) -> str:
        """A hypothesis that groups the rows, in full. By default, as `describe` has it.

        Parameters
        ----------
        code : tuple of int
        summary : callable
            From a group's number to what that group predicts, which prints as text.

        Returns
        -------
        str
        """
        return self.describe(code)

    def drawing(self, code: Code, summary: Summary) -> Drawing:
        """A hypothesis as boxes and arrows. By default, one box with its description.

        Parameters
        ----------
        code : tuple of int
        summary : callable
            As for `describe_fitted`.

        Returns
        -------
        Drawing
        """
        return Drawing({0: Box(self.describe(code))}, [])

    def definition(self, code: Code) -> Any:
        """A hypothesis as ordinary Python data, which `find` takes back. By default, its description.

        Parameters
        ----------
        code : tuple of int

        Returns
        -------
        object
            Different for each hypothesis, and the same for the same hypothesis in any H of the family.
        """
        return self.describe(code)

    def find(self, definition: Any) -> Code:
        """The code of a hypothesis. By default, every hypothesis's `definition` and text are compared with this one.

        Parameters
        ----------
        definition : object
            What `definition` returns.

        Returns
        -------
        tuple of int

        Raises
        ------
        EpicurusError
            If the hypothesis is not in H.
        """
        if type(self).definition is Catalogue.definition and not isinstance(definition, str):
            example = self.describe(next(self._codes()))
            raise EpicurusError(
                f"{type(self).__name__} has no definition method, so {definition!r} means nothing to it: "
                f"add one, or give a hypothesis itself or its text, such as {example!r}"
            )
        wanted = hashable(definition)
        for code in self._codes():
            if wanted in (hashable(self.definition(code)), self.describe(code)):
                return code
        raise EpicurusError(f"{definition!r} is not in this hypothesis space")

    def size(self, codes: Tensor) -> Tensor:
        """What `Complexity` penalises. Among tied hypotheses the smallest comes first. By default it is 0.

        Parameters
        ----------
        codes : Tensor
            Of shape (hypotheses, width).

        Returns
        -------
        Tensor
            Of shape (hypotheses,).
        """
        return torch.zeros(len(codes), dtype=torch.float64, device=codes.device)

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of whatever `marginals` reports. By default, each hypothesis has an entry of its own.

        Parameters
        ----------
        codes : Tensor
            Of shape (hypotheses, width).
        weights : Tensor
            Their posterior probabilities, in float64, of shape (hypotheses,).

        Returns
        -------
        Tensor
            Of any fixed shape. The tallies of all the blocks of H are added up, and given to `tabulate`.
        """
        if type(self).decode is Catalogue.decode:
            index = codes[:, 0]
        else:
            numbers = [self._numbers[tuple(code)] for code in codes.tolist()]
            index = torch.tensor(numbers, dtype=torch.int64, device=codes.device)
        return weights.new_zeros(self.count).index_add(0, index, weights)

    def tabulate(self, tally: Tensor) -> pd.Series | pd.DataFrame:
        """A tally under the user's names: what `marginals` returns.

        Parameters
        ----------
        tally : Tensor
            The sum of `tally` over H.

        Returns
        -------
        Series or DataFrame
        """
        if type(self).tally is not Catalogue.tally:
            raise EpicurusError(f"{type(self).__name__} has its own tally, so it needs a tabulate to name the entries")
        names = pd.Index([self.describe(code) for code in self._codes()], name="hypothesis")
        return pd.Series(tally.numpy(), names, name="probability")

    def blocks(self, length: int = BLOCK) -> Iterator[Tensor]:
        """The codes of all the hypotheses, in order.

        Parameters
        ----------
        length : int
            The most hypotheses in a block.

        Yields
        ------
        Tensor
            Of shape (hypotheses, width).
        """
        for start in range(0, self.count, length):
            yield self.decode(torch.arange(start, min(start + length, self.count)))

    def _codes(self) -> Iterator[Code]:
        return (tuple(code) for codes in self.blocks() for code in codes.tolist())

    @once
    def _numbers(self) -> dict[Code, int]:
        return {code: number for number, code in enumerate(self._codes())}


class Hypotheses(Catalogue):
    """A finite H whose members each say something of a row. Subclass it, and `Space`, for a family of your own.

    Write `count`, `encode`, `evaluate` and `describe`. Every other method has a default.

    Attributes
    ----------
    width : int
        The number of integers in a code. It is 1 unless you write `decode`.
    classes : sequence, optional
        The classes that the hypotheses name, if `evaluate` gives class numbers. A concept, which says yes or no,
        has None.
    groups : int
        If `evaluate` gives group numbers, they are below this.
    effort : int
        About how many numbers `evaluate` holds for one hypothesis and one row. It sets the length of a block.

    Examples
    --------
    >>> class AtLeast(ep.Hypotheses):
    ...     count = 10
    ...     def encode(self, x):
    ...         return torch.tensor(x)
    ...     def evaluate(self, codes, x):
    ...         return x >= codes
    ...     def describe(self, code):
    ...         return f"at least {code[0]}"
    >>> class Thresholds(ep.Space):
    ...     def hypotheses(self, x):
    ...         return AtLeast()
    >>> ep.infer(ep.Model(Thresholds()), [1, 3, 4, 8], [0, 0, 1, 1]).map()
    at least 4
    """

    classes: Sequence[Hashable] | None = None
    groups: int = 0
    effort: int = 1
    logits: bool = False
    """Whether the numbers that it gives are logits, where a likelihood wants a probability."""

    @abstractmethod
    def encode(self, x: Data) -> Tensor:
        """The user's rows, training or new, in the form that `evaluate` takes.

        Parameters
        ----------
        x : table or sequence
            As the user passed it; but after training on a pandas frame, a frame with the training columns in order.

        Returns
        -------
        Tensor
            Of shape (rows, ...).
        """

    def encode_training(self, x: Data) -> Tensor:
        """`encode` for the inputs that fixed H, which a family may have encoded already.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Tensor
        """
        return self.encode(x)

    @abstractmethod
    def evaluate(self, codes: Tensor, x: Tensor) -> Tensor:
        """What each hypothesis says of each row.

        Parameters
        ----------
        codes : Tensor
            Of shape (hypotheses, width).
        x : Tensor
            Encoded rows.

        Returns
        -------
        Tensor
            Of shape (hypotheses, rows): bools for a concept, class numbers, values or group numbers. The probabilities
            of the classes are floats of shape (hypotheses, rows, classes).
        """

    def outputs(self, codes: Tensor, x: Tensor) -> Tensor:
        """`evaluate`, checked, for codes with any axes in front.

        Parameters
        ----------
        codes : Tensor
            Of shape (..., width).
        x : Tensor
            Encoded rows.

        Returns
        -------
        Tensor
            Of shape (..., rows) or (..., rows, classes). Floats are in float64.
        """
        batch = codes.shape[:-1]
        wanted = (math.prod(batch), len(x))
        outputs = torch.as_tensor(self.evaluate(codes.reshape(wanted[0], codes.shape[-1]), x))
        if outputs.shape[:2] != wanted:
            raise EpicurusError(
                f"{type(self).__name__}.evaluate must give hypotheses × rows, here {wanted}, "
                f"but gave the shape {tuple(outputs.shape)}"
            )
        if outputs.is_floating_point():
            outputs = outputs.double()
        return outputs.reshape(*batch, *outputs.shape[1:])


@runtime_checkable
class HasBits(Protocol):
    """An H with a prefix code, for `DescriptionLength`. Its space supplies "bits"."""

    def bits(self, codes: Tensor) -> Tensor:
        """The length of each hypothesis in that code."""


@runtime_checkable
class HasExtension(Protocol):
    """An H of concepts that each cover a known number of inputs, for `SizePrinciple`. It supplies "extension"."""

    def log_extension(self, codes: Tensor) -> Tensor:
        """The logarithm of that number, for each concept."""


@runtime_checkable
class HasNoise(Protocol):
    """An H whose hypotheses include the sd of Gaussian noise."""

    def noise(self, codes: Tensor) -> Tensor:
        """Each hypothesis's sd, with a last axis of length 1."""


def hashable(definition: object) -> Hashable:
    """A definition with its containers frozen, so that equal definitions are equal and have one hash."""
    if isinstance(definition, Tensor | np.ndarray | np.generic):
        return hashable(definition.tolist())
    if isinstance(definition, Mapping):
        return frozenset((key, hashable(value)) for key, value in definition.items())
    if isinstance(definition, Set):
        return frozenset(definition)
    if isinstance(definition, list | tuple):
        return tuple(map(hashable, definition))
    return definition if isinstance(definition, Hashable) else repr(definition)


def digits(index: Tensor, radices: Sequence[int]) -> Tensor:
    """Numbers in a mixed radix, most significant digit first: numbers × digits."""
    columns = index.new_empty((len(radices), len(index)))
    for place in reversed(range(len(radices))):
        rest = index // radices[place]
        columns[place] = index - rest * radices[place]
        index = rest
    return columns.T
