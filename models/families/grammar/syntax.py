"""A grammar's rules, checked and numbered; and programs as text, as nested tuples and as rules in prefix order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor

from epicurus.models.data.frames import listing
from epicurus.models.derivations import Derivations, Production
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double, log
from epicurus.models.walks.closures import refuse_late_binding

from .rules import Rule

Definition: TypeAlias = "str | tuple[Definition, ...]"
"""The text of a rule with no children, or a tuple of a rule's text and its children."""
Prefix = tuple[int, ...]
"""A program as the numbers of its rules, each before those of its children."""

ENOUGH_READINGS = 2
"""A second reading already shows that a text is ambiguous."""


class Syntax:
    """The rules are numbered in the order in which they were written."""

    def __init__(self, rules: Mapping[str, Sequence[Rule]]) -> None:
        _check_form(rules)
        self.symbols = list(rules)
        self.rules = [rule for own in rules.values() for rule in own]
        self.templates = [rule.template for rule in self.rules]
        number = {symbol: position for position, symbol in enumerate(rules)}
        self.derivations = Derivations(
            tuple(
                Production(number[symbol], tuple(number[child] for child in rule.children))
                for symbol, own in rules.items()
                for rule in own
            )
        )
        self.productions = self.derivations.productions
        self._check_that_each_derives()

    def _check_that_each_derives(self) -> None:
        barren = [symbol for symbol, size in enumerate(self.derivations.smallest) if size == math.inf]
        # A symbol may be barren only because another is, so one that needs itself is the better one to name.
        in_a_circle = [
            number
            for symbol in barren
            for number in self.derivations.by_symbol[symbol]
            if symbol in self.productions[number].children
        ]
        if barren:
            number = in_a_circle[0] if in_a_circle else self.derivations.by_symbol[barren[-1]][0]
            symbol = self.symbols[self.productions[number].symbol]
            raise self.rules[number].error(
                f"never ends, so the symbol {symbol!r} derives nothing: give {symbol!r} a rule with no children"
            )

    def log_chances(self) -> Tensor:
        """The log of each rule's weight over the total for its symbol."""
        weights = torch.stack([double(rule.weight, "cpu").reshape(()) for rule in self.rules])
        symbols = torch.tensor([production.symbol for production in self.productions])
        totals = weights.new_zeros(len(self.symbols)).index_add(0, symbols, weights)
        return log(weights) - totals.log()[symbols]

    def bits(self) -> Tensor:
        """What it takes to name each rule among those of its symbol."""
        by_symbol = self.derivations.by_symbol
        return double([math.log2(len(by_symbol[production.symbol])) for production in self.productions])

    def text(self, numbers: Iterator[int]) -> str:
        """The program that starts here, as the user spelt it."""
        number = next(numbers)
        children = [self.text(numbers) for _ in self.rules[number].children]
        return "".join(children[piece] if isinstance(piece, int) else piece for piece in self.templates[number])

    def definition(self, numbers: Iterator[int]) -> Definition:
        """The program that starts here, as nested tuples."""
        rule = self.rules[next(numbers)]
        return (rule.text, *(self.definition(numbers) for _ in rule.children)) if rule.children else rule.text

    def find(self, program: object) -> Prefix:
        """The one program that has this text or definition."""
        readings = self._readings(program, 0)
        if not readings:
            raise EpicurusError(
                f"{program!r} is not a program of this grammar: spell it just as the rules do, with their brackets "
                "and spaces, or give a hypothesis's definition"
            )
        if len(readings) > 1:
            first, second = (self.definition(iter(reading)) for reading in readings[:2])
            raise EpicurusError(
                f"{program!r} can be read as {first!r} or as {second!r}: give the hypothesis itself, or write the "
                "rules' texts so that they tell programs apart, as brackets do"
            )
        return readings[0]

    def _readings(self, program: object, symbol: int) -> list[Prefix]:
        if isinstance(program, str):
            return self._leaf(program, symbol) or self._parsed(program, symbol)
        if not (isinstance(program, tuple | list) and program):
            return []
        text, *children = program
        readings = []
        for number in self.derivations.by_symbol[symbol]:
            symbols = self.productions[number].children
            if self.rules[number].text == text and len(symbols) == len(children):
                readings += _joined(number, [self._readings(*pair) for pair in zip(children, symbols)])
        return readings

    def _leaf(self, text: str, symbol: int) -> list[Prefix]:
        """A definition that is a rule's whole text means that rule, even if a larger program prints the same."""
        return [(number,) for number in self.derivations.by_symbol[symbol] if self.templates[number] == (text,)]

    def _parsed(self, whole: str, start: int) -> list[Prefix]:
        @cache
        def read(text: str, symbol: int, trying: frozenset[int] = frozenset()) -> list[Prefix]:
            """`trying` has the symbols that are already being matched to this very text, by rules that add no words."""
            readings: list[Prefix] = []
            for number in [] if symbol in trying else self.derivations.by_symbol[symbol]:
                symbols = self.productions[number].children
                for parts in _matches(self.templates[number], text, {}):
                    children = []
                    for place, child in enumerate(symbols):
                        is_all = parts[place] == text
                        children.append(read(text, child, trying | {symbol}) if is_all else read(parts[place], child))
                        if not children[-1]:
                            break
                    readings += _joined(number, children)
            return readings[:ENOUGH_READINGS]

        return read(whole, start)


def _joined(number: int, children: list[list[Prefix]]) -> list[Prefix]:
    """The programs that have one rule on top, and any one reading of each child."""
    return [(number, *itertools.chain(*choice)) for choice in itertools.product(*children)]


def _matches(template: Sequence[str | int], text: str, parts: dict[int, str]) -> Iterator[dict[int, str]]:
    """Each way to cut the children's texts out of `text`, given those that are already known."""
    if not template:
        if not text:
            yield parts
        return
    piece, rest = template[0], template[1:]
    if isinstance(piece, str) or piece in parts:
        words = piece if isinstance(piece, str) else parts[piece]
        if text.startswith(words):
            yield from _matches(rest, text[len(words) :], parts)
        return
    for end in range(1, len(text) + 1):
        yield from _matches(rest, text[end:], {**parts, piece: text[:end]})


def _check_form(rules: Mapping[str, Sequence[Rule]]) -> None:
    if not (isinstance(rules, Mapping) and rules and all(isinstance(symbol, str) for symbol in rules)):
        raise EpicurusError("Grammar takes a dict from each symbol's name to its rules, such as {'N': [Rule('1', 1)]}")
    for symbol, own in rules.items():
        if not (isinstance(own, Sequence) and all(isinstance(rule, Rule) for rule in own)):
            raise EpicurusError(f"the symbol {symbol!r} needs a list of ep.Rule, not {own!r}")
    for rule in itertools.chain(*rules.values()):
        for child in rule.children:
            if child not in rules:
                raise rule.error(f"has the child {child!r}, which derives nothing: the symbols are {listing(rules)}")
            if not rules[child]:
                raise rule.error(f"has the child {child!r}, which derives nothing: give that symbol some rules")
    for symbol, own in rules.items():
        if not own:
            raise EpicurusError(f"the symbol {symbol!r} derives nothing: give it some rules")
        if not any((double(rule.weight) > 0).any() for rule in own):
            raise own[0].error(f"has weight 0, as has every rule of {symbol!r}: give one of them a positive weight")
        seen = set()
        for rule in own:
            if (rule.text, rule.children) in seen:
                raise rule.error(f"is written twice for {symbol!r}: give each rule its own text")
            seen.add((rule.text, rule.children))
        for children in dict.fromkeys(rule.children for rule in own):
            refuse_late_binding("rules", ((rule.text, rule.function) for rule in own if rule.children == children))
