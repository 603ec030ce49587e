"""What the command needs to know of a family in order to sample it."""

import warnings
from itertools import repeat
from typing import TypeVar

import numpy as np
import pandas as pd

from epicurus.command.inputs import limits
from epicurus.command.predictions import Guess, Prediction, guesses_with_bounds
from epicurus.command.results import Details, Sampled
from epicurus.inference.draws.draws import Draws
from epicurus.inference.sampling.driver import ShortRun
from epicurus.models.data.units import Units
from epicurus.models.settings import narrow
from epicurus.report.blocks import Section
from epicurus.solving import sample

from .recipe import Setup

Drawn = TypeVar("Drawn", bound=Draws)

SEED = 0
"""So that a command gives the same answer each time."""


class SampledRecipe(Setup[Drawn]):
    """One family on one table, under --sample. There is no evidence and no MAP."""

    draws_type: type[Drawn]

    def solve(self, rows: np.ndarray | slice = slice(None)) -> Drawn:
        """Draws given the examples, or only those at some positions. Any other row that is counted loses one copy."""
        options = self.options
        examples = self.examples
        counts = examples.counts
        if counts is not None:  # To leave out all of a row's copies would hide that such a row can occur at all.
            fewer = counts - 1
            fewer.iloc[rows] = counts.iloc[rows]
            counts = fewer.clip(lower=0)
            rows = slice(None)
        with warnings.catch_warnings(action="ignore", category=ShortRun):  # The result says so itself.
            draws = sample(
                self.model(),
                examples.x.iloc[rows],
                None if examples.y is None else examples.y.iloc[rows],
                counts=counts,
                draws=options.draws,
                sweeps=options.sweeps,
                seed=SEED if options.seed is None else options.seed,
                **limits(options),
            )
        return narrow(draws, self.draws_type)

    def details(self, draws: Drawn) -> Details:
        """The answers to the family's own queries."""
        return Details()

    def marginals(self, draws: Drawn) -> pd.DataFrame:
        """The importance and the marginals, a row for each column."""
        return pd.concat([draws.importance(), draws.marginals()], axis=1)

    def sections(self, result: Sampled) -> list[Section]:
        """What the family adds to the report, after what matters."""
        return []

    def predict(self, posterior: Drawn, new: pd.DataFrame) -> list[Prediction]:
        return drawn_predictions(posterior, new, posterior.classes, self.examples.units)


def drawn_predictions(draws: Draws, new: pd.DataFrame, classes: list | None, units: Units) -> list[Prediction]:
    """The average over the draws for each new row, with its standard error."""
    return with_errors(draws, new, guesses_with_bounds(draws.predict(new), classes, units, is_sampled=True))


def with_errors(
    draws: Draws, new: pd.DataFrame, averages: list[Guess], best: list[Guess] | None = None
) -> list[Prediction]:
    """The draws' guesses for some new rows, each with its standard error, and beside them any `best` of a MAP."""
    errors = draws.standard_error(new).reshape(len(new), -1).amax(1).tolist()
    return list(map(Prediction, new.index, repeat(None) if best is None else best, averages, errors))
