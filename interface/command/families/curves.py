"""The command for monotone and smooth curves, and segments."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from epicurus.command.inputs import Examples, indispensable, positive_label
from epicurus.command.predictions import INTERVAL_DRAWS, INTERVAL_LEVEL, Guess, estimates, guesses, with_bounds
from epicurus.command.results import Details
from epicurus.command.summary.answer import subject_of
from epicurus.command.tables import LEAST_SHOWN, Table, estimate, frame_table
from epicurus.inference.draws.draws import Draws
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.models.data.printing import show_value
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.levels import Monotone, Smooth
from epicurus.models.families.curves.priors import RandomWalk
from epicurus.models.families.curves.segments import Segments
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.numeric import Bernoulli, Binomial, Normal, Poisson
from epicurus.models.space import Space
from epicurus.models.specification import Model
from epicurus.reading.table import FileTable

from .recipe import Recipe, Solved

LIKELIHOODS: dict[str, Likelihood] = {"bernoulli": Bernoulli(), "poisson": Poisson(), "normal": Normal()}
POINTS_SHOWN = 12
DIRECTIONS_SHOWN = 4
MOST_BREAKS_COUNTED = 10
MOST_SEGMENT_TERMS = 200_000
"""An exact interval has a term for each segment and new row, and the segments grow as the training rows squared."""


class CurveRecipe(Recipe[Solved]):
    """What all curves share: the choice of the inputs and of the likelihood."""

    @abstractmethod
    def space(self) -> Space:
        """The curves."""

    def choose_examples(self) -> Examples:
        """With --trials, y is the successes and the trials."""
        options = self.options
        if options.trials is None:
            return self._choose_from(self.table)
        trials = self.table.frame[self.table.column(options.trials)]
        examples = self._choose_from(replace(self.table, frame=self.table.frame.drop(columns=trials.name)))
        return replace(examples, y=pd.concat([examples.y, trials.loc[examples.x.index]], axis=1))

    def average(self, posterior: Solved, new: pd.DataFrame) -> list[Guess]:
        """With --trials the prediction is the chance of one success, and so is the interval."""
        if self.options.trials is None:
            return super().average(posterior, new)
        plain = guesses(posterior.predict(new), posterior.classes, self.examples.units)
        is_exact = self.has_quick_intervals(posterior, len(new))
        source = posterior if is_exact else posterior.draws(INTERVAL_DRAWS, seed=0)
        assert isinstance(source, CurvePosterior | SegmentPosterior | Draws)
        bands = source.bands(new, INTERVAL_LEVEL)
        return with_bounds(plain, bands["lower"], bands["upper"], is_exact)

    def _choose_from(self, table: FileTable) -> Examples:
        options = self.options
        inputs = [table.column(name) for name in options.input]
        candidates = list(table.frame.columns.drop([table.column(name) for name in options.ignore]))
        target = options.target or next((name for name in reversed(candidates) if name not in inputs), None)
        for name in inputs:
            if name not in candidates or (target is not None and name == table.column(target)):
                raise EpicurusError(f"the input {name!r} cannot also be ignored, or be the target")
        keep = [name for name in map(self.table.column, options.keep) if name in candidates]
        x, y, notes = table.split(target, options.ignore, [*keep, *inputs, *indispensable(table, options)])
        return Examples(x[inputs], y, notes) if inputs else _without_constants(Examples(x, y, notes))

    def required(self, x: pd.DataFrame) -> list[Hashable]:
        return list(x.columns)

    def model(self) -> Model:
        options = self.options
        prior = None if options.order is None else RandomWalk(order=options.order)
        if options.trials is not None:
            if options.likelihood not in (None, "binomial"):
                raise EpicurusError("--trials belongs to --likelihood binomial")
            return Model(self.space(), prior, Binomial())
        if options.likelihood == "binomial":
            raise EpicurusError("--likelihood binomial needs --trials COLUMN")
        positive = positive_label(options, self.examples.y)
        if options.likelihood is not None:
            return Model(self.space(), prior, LIKELIHOODS[options.likelihood], positive=positive)
        return Model(self.space(), prior, None if positive is None else Bernoulli(), positive=positive)


def _without_constants(examples: Examples) -> Examples:
    """The examples less their constant inputs, unless no other would be left."""
    constant = [name for name, column in examples.x.items() if column.nunique() <= 1]
    if len(constant) == examples.x.shape[1]:
        return examples
    notes = [f"Set aside the column {name!r} (it is constant)" for name in constant]
    return Examples(examples.x.drop(columns=constant), examples.y, (*examples.notes, *notes))


class LevelRecipe(CurveRecipe[CurvePosterior]):
    """Curves with a level at each knot. The mean curve with its band stands for the marginals and for the MAP."""

    posterior_type = CurvePosterior
    title = "MAP curve for {target}:"

    def marginals(self, posterior: CurvePosterior) -> pd.DataFrame:
        return pd.DataFrame()

    def details(self, posterior: CurvePosterior) -> Details:
        bands = self._in_units(posterior.bands())
        inputs = [f"{name} (the input)" if name in bands.columns else name for name in bands.index.names]
        fields: dict[str, object] = {"curve": bands.reset_index(names=inputs).to_dict("records")}
        lines = []
        directions = posterior.settings().get("direction")
        if directions is not None:
            fields["direction"] = directions.to_dict()
            likeliest = directions.nlargest(DIRECTIONS_SHOWN)
            chances = [f"{name} {estimate(chance, 3)}" for name, chance in likeliest.items()]
            lines.append("Direction: " + "; ".join(chances))
        lines.append(f"The best curve at the likeliest settings: {posterior.conditional_map()}")
        subject = subject_of(self.examples, posterior.classes[-1] if posterior.classes else None)
        heading = f"{subject}, as the mean of all the curves. It lies between lower and upper with probability 90%:"
        return Details(fields, lines, in_place_of_map=[heading, self._bands(posterior)])

    def _bands(self, posterior: CurvePosterior) -> Table:
        """The bands at a few of the user's own inputs, which read better than knots that were computed."""
        x = self.examples.x
        distinct = x.drop_duplicates().sort_values(list(x.columns))
        places = np.unique(np.linspace(0, len(distinct) - 1, POINTS_SHOWN).round().astype(int))
        shown = distinct.iloc[places].reset_index(drop=True)
        bands = self._in_units(posterior.bands(shown))
        return frame_table(pd.concat([shown.astype(object).map(show_value), bands], axis=1))

    def _in_units(self, bands: pd.DataFrame) -> pd.DataFrame:
        widths = bands["upper"] - bands["lower"]
        columns = {name: estimates(column, widths, self.examples.units) for name, column in bands.items()}
        return pd.DataFrame(columns, bands.index)


class MonotoneRecipe(LevelRecipe):
    """Curves that only rise or only fall. Unless told which, the data decides."""

    def space(self) -> Monotone:
        return Monotone() if self.options.direction is None else Monotone(direction=self.options.direction)


class SmoothRecipe(LevelRecipe):
    """Curves of any shape."""

    def space(self) -> Smooth:
        return Smooth()


class SegmentRecipe(CurveRecipe[SegmentPosterior]):
    """Adds the probability of each number of breaks, and of each trend and correlation."""

    posterior_type = SegmentPosterior
    title = "MAP for {target}:"

    def space(self) -> Segments:
        return Segments()

    def has_quick_intervals(self, posterior: SegmentPosterior, rows: int) -> bool:
        return posterior.rows**2 * rows <= MOST_SEGMENT_TERMS

    def details(self, posterior: SegmentPosterior) -> Details:
        counts = posterior.breaks(MOST_BREAKS_COUNTED)
        any_break = 1 - counts[0]
        named = counts.rename({"more": f"over {MOST_BREAKS_COUNTED}"})
        lines = [f"Probability of any break: {estimate(any_break)}", f"Number of breaks: {_chances_in_words(named)}"]
        fields: dict[str, object] = {"any_break": any_break, "breaks": counts.to_dict()}
        settings = posterior.settings()
        for name, title in (
            ("trend", "Trend within segments"),
            ("correlation", "Correlation of neighbouring rows' noise"),
        ):
            if name in settings:
                fields[name] = settings[name].to_dict()
                lines.append(f"{title}: {_chances_in_words(settings[name])}")
        return Details(fields, lines)


def _chances_in_words(chances: pd.Series) -> str:
    return ", ".join(f"{show_value(value)}: {chance:.3f}" for value, chance in chances.items() if chance >= LEAST_SHOWN)
