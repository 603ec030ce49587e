"""The command for monotone, smooth and piecewise-constant curves."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from epicurus.command.inputs import Examples, positive_label
from epicurus.command.results import Details
from epicurus.command.tables import LEAST_SHOWN
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.levels import Monotone, Smooth
from epicurus.models.families.curves.priors import RandomWalk
from epicurus.models.families.curves.segments import Segments
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.numeric import Bernoulli, Normal, Poisson
from epicurus.models.space import Space
from epicurus.models.specification import Model

from .recipe import Recipe, Solved

LIKELIHOODS: dict[str, Likelihood] = {"bernoulli": Bernoulli(), "poisson": Poisson(), "normal": Normal()}
POINTS_SHOWN = 12
DIRECTIONS_SHOWN = 4
MOST_BREAKS_COUNTED = 10


class CurveRecipe(Recipe[Solved]):
    """What all curves share: the choice of the inputs and of the likelihood."""

    @abstractmethod
    def space(self) -> Space:
        """The curves."""

    def choose_examples(self) -> Examples:
        options = self.options
        table = self.table
        inputs = [table.column(name) for name in options.input]
        trials = [] if options.trials is None else [table.column(options.trials)]
        candidates = list(table.frame.columns.drop([*trials, *map(table.column, options.ignore)]))
        target = options.target or next((name for name in reversed(candidates) if name not in inputs), None)
        keep = [*options.keep, *inputs, *trials]
        if len(candidates) == 2:  # A running number is the input if there is no other.
            keep += candidates
        x, y, notes = table.split(target, options.ignore, keep)
        if trials:
            y = pd.concat([y, x[trials]], axis=1)
        if inputs:
            return Examples(x[inputs], y, notes)
        return _without_constants(Examples(x.drop(columns=trials), y, notes))

    def model(self) -> Model:
        options = self.options
        prior = None if options.order is None else RandomWalk(order=options.order)
        if options.trials is not None:
            if options.likelihood not in (None, "binomial"):
                raise EpicurusError("--trials belongs to --likelihood binomial")
            return Model(self.space(), prior)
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
    """Curves with a level at each knot. Adds the mean curve with its band, which stands for the marginals."""

    posterior_type = CurvePosterior
    title = "MAP curve for {target}:"

    def marginals(self, posterior: CurvePosterior) -> pd.DataFrame:
        return pd.DataFrame()

    def details(self, posterior: CurvePosterior) -> Details:
        bands = posterior.bands().reset_index()
        fields: dict[str, object] = {"curve": bands.to_dict("records")}
        lines = []
        directions = posterior.settings().get("direction")
        if directions is not None:
            fields["direction"] = directions.to_dict()
            likeliest = directions.nlargest(DIRECTIONS_SHOWN)
            lines.append("Direction: " + "; ".join(f"{name} {chance:.3g}" for name, chance in likeliest.items()))
        shown = bands.iloc[np.unique(np.linspace(0, len(bands) - 1, POINTS_SHOWN).round().astype(int))]
        lines += [
            f"The best curve at the likeliest settings: {posterior.conditional_map()}",
            "The mean curve and its 90% band:",
            shown.to_string(index=False, float_format="{:.4g}".format),
        ]
        return Details(fields, lines)


class MonotoneRecipe(LevelRecipe):
    """Curves that only rise or only fall. Unless told which, the data decides."""

    def space(self) -> Monotone:
        return Monotone(direction=self.options.direction or "either")


class SmoothRecipe(LevelRecipe):
    """Curves of any shape."""

    def space(self) -> Smooth:
        return Smooth()


class SegmentRecipe(CurveRecipe[SegmentPosterior]):
    """Adds the probability of each number of breaks."""

    posterior_type = SegmentPosterior
    title = "MAP for {target}:"

    def space(self) -> Segments:
        return Segments()

    def details(self, posterior: SegmentPosterior) -> Details:
        counts = posterior.breaks(MOST_BREAKS_COUNTED)
        any_break = 1 - counts[0]
        named = counts.rename({"more": f"over {MOST_BREAKS_COUNTED}"})
        shown = ", ".join(f"{count}: {chance:.3f}" for count, chance in named.items() if chance >= LEAST_SHOWN)
        lines = [f"Probability of any break: {any_break:.4g}", f"Number of breaks: {shown}"]
        return Details({"any_break": any_break, "breaks": counts.to_dict()}, lines)
