"""One rule of a grammar, as the user writes it."""

import inspect
import math
import string
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.settings import Parameter, check_range, refuse_gradient_at_zero

Template = tuple[str | int, ...]
"""A rule's text in pieces: words as they stand, and the numbers of the children that go between them."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Rule:
    """One way to make a program: from nothing, or from smaller programs, which are its children.

    Parameters
    ----------
    text : str
        How it prints, with a {} for each child. {0}, {1} and so on place the children in any order.
    function : callable, bool, int or float
        With no children: a constant, or a function of all the rows that gives one value for each. It gets a pandas
        frame if x has named columns, and otherwise a tensor.

        With children: a function of their values, which come as tensors of one shape, of bools, int64 or float64. It
        gives a tensor of that shape, and must treat each entry on its own.
    *children : str
        The symbol of each child.
    weight : float or Tensor
        How often it is chosen under `Productions`, relative to the other rules of its symbol.

    Examples
    --------
    >>> ep.Rule("({} + {})", torch.add, "N", "N", weight=0.5)
    Rule('({} + {})', 'N', 'N', weight=0.5)
    """

    text: str
    function: Callable[..., object] | float | Tensor
    children: tuple[str, ...]
    weight: Parameter

    def __init__(
        self, text: str, function: Callable[..., object] | float | Tensor, *children: str, weight: Parameter = 1.0
    ) -> None:
        vars(self).update(text=text, function=function, children=children, weight=weight)
        if not isinstance(text, str) or not text:
            raise EpicurusError(f"a rule starts with the text that it prints as, such as '({{}} + {{}})', not {text!r}")
        if not all(isinstance(child, str) for child in children):
            raise self.error("must name each child by its symbol, such as 'N'; a weight is given as weight=")
        name = f"the weight of the rule {text!r}"
        check_range(name, math.nan if weight is None else weight, 0, math.inf, closed=True)
        if (double(weight) == 0).any():
            refuse_gradient_at_zero(name, weight)
        self._check_text()
        self._check_function()

    def error(self, complaint: str) -> EpicurusError:
        """The error for something that is wrong with this rule.

        Parameters
        ----------
        complaint : str
            The rest of a sentence that starts with the rule.

        Returns
        -------
        EpicurusError

        Examples
        --------
        >>> print(ep.Rule("1", 1).error("is not needed"))
        the rule '1' is not needed
        """
        return EpicurusError(f"the rule {self.text!r} {complaint}")

    @property
    def template(self) -> Template:
        """The text in pieces. That of a rule with no children is one piece, whatever braces it has."""
        if not self.children:
            return (self.text,)
        pieces: list[str | int] = []
        unnumbered = 0
        for words, place, _, _ in string.Formatter().parse(self.text):
            if words:
                pieces.append(words)
            if place is not None:
                pieces.append(int(place) if place else unnumbered)
                unnumbered += not place
        return tuple(pieces)

    def _check_text(self) -> None:
        if not self.children and "{}" in self.text and callable(self.function):
            raise self.error("has a {} but no children: name their symbols after the function")
        try:
            places = {piece for piece in self.template if isinstance(piece, int)}
        except ValueError:
            raise self.error("may have only {} or {0}, {1} and so on in braces: write a brace itself twice") from None
        if places != set(range(len(self.children))):
            raise self.error(f"has {self._children_in_words}, so its text needs just as many {{}}")

    def _check_function(self) -> None:
        if not callable(self.function):
            self._check_constant()
            return
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):  # Built-in functions have none, and are checked when they first run.
            return
        try:
            signature.bind(*(self.children or ["x"]))
        except TypeError:
            wanted = "one argument for each" if self.children else "one argument, the rows"
            raise self.error(
                f"has {self._children_in_words}, so its function must take {wanted}, but it takes {signature}"
            ) from None

    def _check_constant(self) -> None:
        constant = self.function
        if self.children:
            raise self.error(f"has children, so it needs a function of their values, not {constant!r}")
        is_tensor = isinstance(constant, Tensor) and constant.dim() == 0
        if not (is_tensor or isinstance(constant, Real | np.bool_)):
            raise self.error(f"needs a function of the rows, or one bool or number, not {constant!r}")
        if isinstance(constant, Tensor) and constant.requires_grad:
            raise self.error("has a constant that asks for a gradient, which only a weight can have: detach it")

    @property
    def _children_in_words(self) -> str:
        return {0: "no children", 1: "1 child"}.get(len(self.children), f"{len(self.children)} children")

    def __repr__(self) -> str:
        weight = [] if repr(self.weight) == "1.0" else [f"weight={self.weight!r}"]
        return f"Rule({', '.join([repr(self.text), *map(repr, self.children), *weight])})"
