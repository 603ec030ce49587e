"""What draws say of new rows: predictions, their standard errors, and bands. No training row is read."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import average
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound_union import BoundUnion, PartInputs
from epicurus.models.data.frames import Data
from epicurus.models.distributions import Prediction, Predictive
from epicurus.models.families.networks.fillings import Fillings, NewRows
from epicurus.models.families.networks.variables import Variables
from epicurus.models.logspace import double
from epicurus.models.problem import Problem
from epicurus.models.runtime import deferred, once
from epicurus.models.settings import narrow

from .estimates import weighted_error
from .parameters.base import CELLS, Drawn, distinct_codes
from .parameters.groups import Grouped
from .parameters.networks import DrawnNetworks
from .parameters.unions import DrawnParts

OPERATIONS_A_CELL = 10
BYTES_A_CELL = 24
"""For one draw's number on one row, with the copies that sorting or averaging makes."""


@dataclass(frozen=True, eq=False)
class Answers:
    """`problem` serves only to encode the rows and to name the classes."""

    problem: Problem
    drawn: Drawn
    resources: Resources

    @staticmethod
    def of(problem: Problem, drawn: Drawn, resources: Resources) -> Answers:
        """The kind that fits the problem's labels."""
        return (ColumnAnswers if problem.labels.predicted == "row" else Answers)(problem, drawn, resources)

    def only(self, draw: int) -> Self:
        """The answers of one draw."""
        return replace(self, drawn=self.drawn.take(slice(draw, draw + 1)))

    @once
    def distinct(self) -> tuple[Drawn, Tensor]:
        """The draws that predict differently, and the position of each draw among them."""
        if not self.drawn.integrates:
            return self.drawn, torch.arange(len(self.drawn))
        first, position = distinct_codes(self.drawn.codes)
        return self.drawn.take(first), position

    @once
    def shares(self) -> Tensor:
        """The share of the draws that each distinct one stands for."""
        return self.distinct[1].bincount().double() / len(self.drawn)

    def encode(self, x: Data) -> Sized:
        """New rows, as the draws take them."""
        return self.problem.encode(x)

    def classes(self, x: Data) -> list[Hashable] | None:
        """The classes of the prediction for some rows, or None if it is of numbers."""
        classes = self.problem.labels.classes
        return None if classes is None else list(classes)

    @property
    def _numbers_a_row(self) -> int:
        labels = self.problem.labels
        return math.prod(labels.event) if labels.classes is None else len(labels.classes)

    def _afford(self, drawn: Drawn, rows: int) -> None:
        operations = OPERATIONS_A_CELL * len(drawn) * rows * self._numbers_a_row
        self.resources.check(f"asking {len(drawn):,} draws about {rows:,} rows", "use fewer of either", operations)

    def _blocks(self, drawn: Drawn, rows: int, what: str = "") -> Iterator[tuple[slice, Drawn]]:
        """A few draws at a time, for so many rows."""
        cells = drawn.codes.shape[1] + rows * (self._numbers_a_row + getattr(self.problem.hypotheses, "effort", 1))
        for start, stop in self.resources.track(spans(len(drawn), CELLS // cells), what):
            yield slice(start, stop), drawn.take(slice(start, stop))

    def _average(self, inputs: Sized) -> Predictive:
        drawn, _ = self.distinct
        rows = len(inputs)
        self._afford(drawn, rows)
        device = "cpu" if self.problem.has_rows else self.resources.device  # A Pyro function runs where its data is.

        def blocks(floor: float) -> Iterator[tuple[Tensor, Predictive]]:
            for some, block in self._blocks(drawn, rows, "Predicting"):
                yield self.shares[some, None].log().to(device), block.predictive(inputs)

        if not (isinstance(drawn, Grouped) and isinstance(inputs, Tensor)):
            return average(self.problem.labels, rows, blocks, -math.inf)
        if isinstance(drawn.next_labels, Tensor):
            return self._total(drawn, drawn.next_labels.exp(), inputs).log()
        of_numbers = narrow(average(self.problem.labels, rows, blocks, -math.inf), Prediction)
        return of_numbers._with_moments(lambda: self._moments(drawn, inputs))

    def _total(self, drawn: Grouped, table: Tensor, inputs: Tensor) -> Tensor:
        return drawn.grouping.total(self.shares[:, None, None] * table, inputs, self.resources)

    def _moments(self, drawn: Grouped, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The squares are about a typical group's mean, so that a large offset in the labels costs no digits."""
        labels = narrow(drawn.next_labels, Distribution)
        centre = drawn.grouping.padded(labels.mean).nanmedian()
        deviations = labels.mean - centre
        mean, square = self._total(drawn, torch.stack([deviations, labels.variance + deviations**2], -1), inputs).T
        return centre + mean, (square - mean**2).clamp(min=0)

    def predict(self, x: Data) -> Distribution:
        """The average of the draws' predictions."""
        return self.problem.prediction(x, deferred(self._average))

    def _by_rows(self, inputs: Sized) -> Iterator[Sized]:
        """Encoded rows, so few at a time that every draw's answer for them can be held. There is at least one block."""
        self._afford(self.drawn, len(inputs))
        cells = len(self.drawn) * self._numbers_a_row
        blocks = [_some_rows(inputs, slice(*span)) for span in spans(max(len(inputs), 1), CELLS // cells)]
        for block in self.resources.track([inputs] if any(each is None for each in blocks) else blocks, "Rows"):
            assert block is not None
            self.hold(len(block))
            yield block

    def hold(self, rows: int) -> None:
        """Refuse to keep every draw's answer for so many rows, if that is past the limit."""
        memory = BYTES_A_CELL * len(self.drawn) * rows * self._numbers_a_row
        self.resources.check(f"keeping {len(self.drawn):,} draws for {rows:,} rows", "use fewer of either", 0, memory)

    def standard_errors(self, x: Data, chains: int | None) -> Tensor:
        """That of each probability, or each mean, in `predict`."""
        drawn, position = self.distinct
        errors = []
        for inputs in self._by_rows(self.encode(x)):
            blocks = [block.predicted(inputs) for _, block in self._blocks(drawn, len(inputs))]
            log_weights, means = (torch.cat(each)[position] for each in zip(*blocks))
            errors.append(weighted_error(log_weights, means, chains))
        return torch.cat(errors)

    def means(self, x: Data) -> Iterator[Tensor]:
        """Every draw's `means`, for a few of the rows at a time."""
        for inputs in self._by_rows(self.encode(x)):
            yield torch.cat([block.means(inputs) for _, block in self._blocks(self.drawn, len(inputs))])

    def bands(self, x: Data, level: float) -> Tensor:
        """The mean, the lower end and the upper end on a last axis, for each of the `means`."""
        predictive = self._average(self.encode(x))
        mean = predictive.softmax(-1) if isinstance(predictive, Tensor) else predictive.mean
        return torch.cat([mean.cpu()[..., None], torch.cat([interval(each, level) for each in self.means(x)])], -1)


def _some_rows(inputs: Sized, rows: slice) -> Sized | None:
    """Some of the encoded rows, or None for those of a Pyro function, which cannot be parted."""
    if isinstance(inputs, PartInputs):
        parts = [part for each in inputs.each if (part := _some_rows(each, rows)) is not None]
        return PartInputs(parts) if len(parts) == len(inputs.each) else None
    return inputs[rows] if isinstance(inputs, Tensor) else None


def interval(values: Tensor, level: float) -> Tensor:
    """The two ends on a last axis, from draws on the first, of which any that are NaN do not count.

    The truth is like one more draw. So it lies between the k-th from each end of n with probability 1 - 2k / (n + 1).
    """
    in_order = values.movedim(0, -1).numpy().copy(order="C")
    in_order.sort()  # NumPy's is several times as quick as torch's, and puts NaN last.
    counts = len(values) - values.isnan().sum(0)
    depth = ((counts + 1) * double((1 - level) / 2) + 1e-9).long().clamp(min=1)
    return torch.from_numpy(in_order).gather(-1, torch.stack([depth - 1, (counts - depth).clamp(min=0)], -1))


class ColumnAnswers(Answers):
    """For networks, which give the probability of whole rows, and predict whichever column the new ones lack."""

    @property
    def _variables(self) -> Variables:
        return narrow(self.problem.labels, Variables)

    @property
    def _network(self) -> DrawnNetworks:
        """The parts of a union all read the table alike, so any of them can fill a row in."""
        drawn = self.drawn
        while isinstance(drawn, DrawnParts):
            drawn = next(iter(drawn.parts.values()))
        return narrow(drawn, DrawnNetworks)

    def _for_all(self, rows: Sized) -> Sized:
        return self.problem._for_every_part(rows) if isinstance(self.problem, BoundUnion) else rows

    def _log_row(self) -> Callable[[Tensor], Tensor]:
        return deferred(lambda rows: narrow(self._average(self._for_all(rows)), Tensor)[:, 0])

    def classes(self, x: Data) -> list[Hashable] | None:
        return self._variables.states(self._variables.new_rows(x).column)

    def predict(self, x: Data) -> Distribution:
        log_row = self._log_row()
        return self._variables.prediction(self._variables.new_rows(x), lambda new: self._network.fill(new, log_row))

    def standard_errors(self, x: Data, chains: int | None) -> Tensor:
        """Each graph is weighted by how probable it makes the rest of the row."""
        new = self._variables.new_rows(x)
        states = self._variables.states(new.column)
        errors = torch.empty(len(new.values), *([] if states is None else [len(states)]), dtype=torch.float64)
        drawn, position = self.distinct
        for fillings, _ in self._network.fill(new, self._log_row()):
            ways = fillings.rows.shape[1]
            log_widths = fillings.log_widths.expand(fillings.rows.shape[:2])
            for start, stop in spans(len(log_widths), CELLS // (len(self.drawn) * ways)):
                some = Fillings(fillings.positions[start:stop], fillings.rows[start:stop], log_widths[start:stop])
                rows = self._for_all(some.rows.flatten(0, 1))
                log_totals, means = [], []
                for _, block in self._blocks(drawn, len(rows)):
                    log_masses = narrow(block.predictive(rows), Tensor).view(len(block), -1, ways) + some.log_widths
                    log_totals.append(log_masses.logsumexp(-1))
                    means.append(self._variables.expectation(new.column, some, log_masses.softmax(-1)))
                log_weights = torch.cat(log_totals)[position]
                errors[some.positions] = weighted_error(log_weights, torch.cat(means)[position], chains)
        return errors

    def means(self, x: Data) -> Iterator[Tensor]:
        new = self._variables.new_rows(x)
        ways = self._ways(new)
        self._afford(self.drawn, int(ways.sum()))
        block_of_row = ways.cumsum(0) * len(self.drawn) // (4 * CELLS)
        lengths = block_of_row.unique_consecutive(return_counts=True)[1].tolist() or [0]
        for values, is_unknown, own in zip(*(each.split(lengths) for each in (new.values, new.is_unknown, ways))):
            some = self._for_all(new._replace(values=values, is_unknown=is_unknown))
            parts = spans(len(self.drawn), 8 * CELLS // max(int(own.sum()), 1))
            yield torch.cat([self.drawn.take(slice(*span)).means(some) for span in parts])

    def _ways(self, new: NewRows) -> Tensor:
        """How many whole rows are summed for each new one. Continuous values are integrated in closed form."""
        states = [len(self._variables.states(variable) or [0]) for variable in range(len(new.names))]
        return torch.where(new.is_unknown, double(states), 1.0).prod(1)

    def bands(self, x: Data, level: float) -> Tensor:
        """A band is for the values given, whoever chose them. `predict` also learns from them, as from one more row."""
        return torch.cat([torch.cat([each.mean(0)[..., None], interval(each, level)], -1) for each in self.means(x)])
