"""The command for monotone, smooth and piecewise-constant curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from epicurus.command.options import Options
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.levels import Monotone, Smooth
from epicurus.models.families.curves.priors import RandomWalk
from epicurus.models.families.curves.segments import Segments
from epicurus.models.likelihoods.numeric import Bernoulli, Normal, Poisson
from epicurus.models.space import Space
from epicurus.models.specification import Model

from .recipe import Data, Details, Recipe


def _curve_data(options: Options) -> Data:
    """A running number is the input if there is no other. With --trials, y is successes and trials."""
    table, inputs = options.table, [options.table.column(name) for name in options.input]
    trials = [] if options.trials is None else [table.column(options.trials)]
    candidates = list(table.frame.columns.drop([*trials, *map(table.column, options.ignore)]))
    target = options.target or next((name for name in reversed(candidates) if name not in inputs), None)
    x, y, notes = table.split(
        target, options.ignore, [*options.keep, *(inputs or candidates[: 2 * (len(candidates) == 2)]), *trials]
    )
    labels = pd.concat([y, x[trials]], axis=1) if trials else y
    varying = [name for name in x.columns.drop(trials) if x[name].nunique() > 1] or list(x.columns.drop(trials))
    notes += tuple(
        f"Set aside the column {name!r} (it is constant)" for name in x.columns.drop([*trials, *varying]) if not inputs
    )
    return x[inputs or varying], labels, notes


def _curve(space: Callable[[Options], Space]) -> Callable[[Options, pd.DataFrame, Any], Model]:
    def model(options: Options, x: pd.DataFrame, y: Any) -> Model:
        if options.trials is not None and options.likelihood not in (None, "binomial"):
            raise EpicurusError("--trials belongs to --likelihood binomial")
        if options.likelihood == "binomial" and options.trials is None:
            raise EpicurusError("--likelihood binomial needs --trials COLUMN")
        likelihood = {"bernoulli": Bernoulli(), "poisson": Poisson(), "normal": Normal()}.get(str(options.likelihood))
        positive = None if options.trials else options.positive_among(y)
        prior = RandomWalk(order=options.order) if options.order else None
        return Model(
            space(options), prior, likelihood or (None if positive is None else Bernoulli()), positive=positive
        )

    return model


def _bands(posterior: Any, options: Options) -> Details:
    bands, direction = posterior.bands(), posterior.settings().get("direction")
    shown = bands.iloc[np.unique(np.linspace(0, len(bands) - 1, 12).round().astype(int))]
    lines = [
        f"The best curve at the likeliest settings: {posterior.conditional_map()}",
        "The mean curve and its 90% band:",
        shown.reset_index().to_string(index=False, float_format="{:.4g}".format),
    ]
    fields = {"curve": bands.reset_index().to_dict("records")}
    if direction is not None:
        fields["direction"] = direction.to_dict()
        lines.insert(
            0, "Direction: " + "; ".join(f"{name} {chance:.3g}" for name, chance in direction.nlargest(4).items())
        )
    return fields, lines


def _breaks(posterior: Any, options: Options) -> Details:
    counts = posterior.breaks()
    shown = ", ".join(f"{count}: {chance:.3f}" for count, chance in counts.items() if chance >= 5e-4)
    lines = [f"Probability of any break: {1 - counts[0]:.4g}", f"Number of breaks: {shown.replace('more', 'over 10')}"]
    return {"any_break": 1 - counts[0], "breaks": counts.to_dict()}, lines


_CURVE_OPTIONS = ("positive", "input", "trials", "likelihood")


CURVES = {
    "monotone": Recipe(
        _curve(lambda options: Monotone(direction=options.direction or "either")),
        (*_CURVE_OPTIONS, "direction"),
        "MAP curve for {target}:",
        _bands,
        _curve_data,
        lambda posterior: pd.DataFrame(),
    ),
    "smooth": Recipe(
        _curve(lambda options: Smooth()),
        (*_CURVE_OPTIONS, "order"),
        "MAP curve for {target}:",
        _bands,
        _curve_data,
        lambda posterior: pd.DataFrame(),
    ),
    "segments": Recipe(_curve(lambda options: Segments()), _CURVE_OPTIONS, "MAP for {target}:", _breaks, _curve_data),
}
