"""`epicurus compare`: a line-up of models that suits the table."""

from typing import Any

import pandas as pd

from epicurus.models.data.attributes import is_continuous, kind_of
from epicurus.models.families.conjunctions import Conjunctions
from epicurus.models.families.curves.levels import Monotone, Smooth
from epicurus.models.families.curves.segments import Segments
from epicurus.models.families.formulas import Formulas
from epicurus.models.families.trees import Trees
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Bernoulli, Normal
from epicurus.models.priors.penalties import Complexity, DescriptionLength
from epicurus.models.specification import Model
from epicurus.solving import compare as compare_models

from .learning import strict
from .options import Options


def line_up(x: pd.DataFrame, y: pd.Series, regression: bool, positive: Any) -> dict[str, Model]:
    """Trees get a tenth of their usual work, since each also has its leave-one-out score found."""
    leaves, trees = Normal() if regression else Dirichlet(), Trees(work=Trees.work / 10)
    parts: dict[str, tuple[Any, ...]] = {
        "no inputs": (Trees(0), None, leaves),
        "one split": (Trees(1), None, leaves),
        "trees, CART prior": (trees, None, leaves),
        "trees, description length": (trees, DescriptionLength(), leaves),
    }
    concept = not regression and (positive is not None or y.nunique() <= 2)
    if concept:
        parts["conjunctions, uniform"] = (Conjunctions(),)
        parts["conjunctions, 2 nats each"] = Conjunctions(), Complexity(2.0)
        parts |= {"formulas": (Formulas(),)} if x.nunique().max() > 1 else {}
    if (
        (regression or concept)
        and x.shape[1] == 1
        and kind_of(x.iloc[:, 0]) != "categories"
        and x.notna().all(axis=None)
    ):
        spaces = {"monotone": Monotone(direction="either"), "smooth": Smooth(), "segments": Segments()}
        parts |= {name: (space, None, Normal() if regression else Bernoulli()) for name, space in spaces.items()}
    return {name: Model(*each, positive=positive) for name, each in parts.items()}


def compare(options: Options) -> dict[str, Any]:
    names = list(options.table.frame.columns)
    x, y, notes = options.table.split(options.target, options.ignore, [*options.keep, *names[: 2 * (len(names) == 2)]])
    new = options.new_rows() if options.predict else None
    regression = is_continuous(y) and options.positive is None if options.regression is None else options.regression
    table = compare_models(line_up(x, y, regression, options.positive_among(y)), x, y, **options.limits)
    models = {name: repr(posterior.model) for name, posterior in table.average.parts.items()}
    ranked = table.assign(model=models).sort_values("log_evidence", ascending=False)
    result = {"notes": notes, "rows": len(x), "target": y.name, "models": ranked.to_dict("index")}
    if new is not None:
        average: Any = table.predict(new.frame)
        spread, classes = table.spread(new.frame), table.average.classes
        best = average.mean.numpy() if classes is None else [str(classes[k]) for k in average.probs.argmax(-1)]
        shown = "The mean" if classes is None else f"P({classes[1]})" if len(classes) == 2 else "P(the likeliest class)"
        spread.insert(0, "average", best)
        result |= {
            "predicted": f"{shown} by each model:",
            "predictions": spread.set_axis(new.frame.index).reset_index().to_dict("records"),
        }
    return strict(result)
