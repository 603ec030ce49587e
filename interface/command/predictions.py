"""What the MAP and the average say of each new row."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models import distributions
from epicurus.models.data.units import AS_NUMBERS, Units
from epicurus.models.errors import OverBudget
from epicurus.models.settings import narrow

INTERVAL_LEVEL = 0.95
INTERVAL_DRAWS = 1999


@dataclass(frozen=True, slots=True)
class Estimate:
    """A number that JSON and CSV have in full, and that prints as finely as its spread calls for."""

    number: float
    spread: float = math.nan
    units: Units = AS_NUMBERS


@dataclass(frozen=True, slots=True)
class Bounds:
    """The ends of an interval that a label lies in with the probability `INTERVAL_LEVEL`."""

    lower: Estimate
    upper: Estimate
    is_exact: bool

    def fields(self, rule: str) -> dict[str, object]:
        """The interval under the names that it has in JSON."""
        method = "exact" if self.is_exact else "approximate"
        return {f"{rule}_lower": self.lower, f"{rule}_upper": self.upper, f"{rule}_interval": method}


@dataclass(frozen=True, slots=True)
class Guess:
    """One rule's answer for one row: the likeliest class with every class's probability, or an `Estimate` of a mean."""

    value: Hashable
    probabilities: dict[Hashable, float] | None = None
    bounds: Bounds | None = None

    def fields(self, rule: str) -> dict[str, object]:
        """The guess under the names that it has in JSON."""
        if isinstance(self.value, Estimate):
            units, spread = self.value.units, self.value.spread
            sd = spread if units.time is None else units.of_spreads.value(spread)
            bounds = {} if self.bounds is None else self.bounds.fields(rule)
            return {rule: self.value, f"{rule}_sd": sd, **bounds}
        return {rule: self.value, f"{rule}_probabilities": self.probabilities}


@dataclass(frozen=True, slots=True)
class Prediction:
    """Everything that is said of one new row. `ids` has the cells by which the user knows it. Draws give no `map`."""

    line: int
    map: Guess | None
    average: Guess
    monte_carlo_error: float | None = None
    explanation: dict[str, object] | None = None
    ids: dict[str, object] = field(default_factory=dict)

    def answers(self) -> dict[str, object]:
        """The guesses under the names that they have in JSON and in CSV."""
        answers = ({} if self.map is None else self.map.fields("map")) | self.average.fields("average")
        if self.monte_carlo_error is not None:
            answers["monte_carlo_error"] = self.monte_carlo_error
        return answers

    def fields(self) -> dict[str, object]:
        """The prediction under the names that it has in JSON."""
        fields: dict[str, object] = {"line": self.line}
        if self.ids:
            fields["ids"] = self.ids
        fields |= self.answers()
        if self.explanation is not None:
            fields["explanation"] = self.explanation
        return fields


def no_prediction(line: int, classes: Sequence[Hashable] | None, has_map: bool = True) -> Prediction:
    """The empty prediction of a row that the family cannot use."""
    unknown = Guess(Estimate(math.nan)) if classes is None else Guess(math.nan, dict.fromkeys(classes, math.nan))
    return Prediction(line, unknown if has_map else None, unknown)


def estimates(numbers: Iterable[float], spreads: Iterable[float], units: Units = AS_NUMBERS) -> list[Estimate]:
    """Each number with its spread."""
    return [Estimate(number, spread, units) for number, spread in zip(numbers, spreads)]


def class_guesses(probabilities: Tensor, classes: Sequence[Hashable]) -> list[Guess]:
    """A guess for each row of `probabilities`, which is rows × classes."""
    likeliest = probabilities.argmax(-1).tolist()
    return [Guess(classes[best], dict(zip(classes, row))) for best, row in zip(likeliest, probabilities.tolist())]


def guesses(prediction: Distribution, classes: Sequence[Hashable] | None, units: Units) -> list[Guess]:
    """A guess for each row of a prediction. `classes` is None if it is of numbers, which are in `units`."""
    if classes is not None:
        return class_guesses(narrow(prediction, Categorical).probs, classes)
    return [Guess(mean) for mean in estimates(prediction.mean.tolist(), prediction.stddev.tolist(), units)]


def _interval(average: distributions.Prediction, try_exact: bool) -> tuple[tuple[Tensor, Tensor], bool]:
    """The bounds, and whether they are exact. Every run gives the same."""
    if try_exact:
        with suppress(OverBudget):
            return average.interval(INTERVAL_LEVEL), True
    return average.interval(INTERVAL_LEVEL, draws=INTERVAL_DRAWS, seed=0), False


def guesses_with_bounds(
    average: Distribution,
    classes: Sequence[Hashable] | None,
    units: Units,
    try_exact: bool = True,
    is_sampled: bool = False,
) -> list[Guess]:
    """`guesses`, with an interval for each number. If the `average` itself `is_sampled`, no interval of it is exact."""
    plain = guesses(average, classes, units)
    if classes is not None:
        return plain
    (lower, upper), is_exact = _interval(narrow(average, distributions.Prediction), try_exact)
    return with_bounds(plain, lower.tolist(), upper.tolist(), is_exact and not is_sampled)


def with_bounds(plain: Sequence[Guess], lower: Iterable[float], upper: Iterable[float], is_exact: bool) -> list[Guess]:
    """Guesses of numbers, each with the ends of its interval."""
    bounded = []
    for guess, low, high in zip(plain, lower, upper):
        mean = narrow(guess.value, Estimate)
        bounds = Bounds(Estimate(low, mean.spread, mean.units), Estimate(high, mean.spread, mean.units), is_exact)
        bounded.append(Guess(mean, bounds=bounds))
    return bounded
