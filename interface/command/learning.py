"""`epicurus learn`: from the options to a result made of plain data, which is printed as text or as JSON."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from epicurus.command.families.recipes import RECIPES
from epicurus.inference.posterior import Posterior, ties_if_countable
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.problem import Hypothesis
from epicurus.solving import infer

from .options import Options
from .output import as_csv, check_destinations, write

MOST_EXPLAINED = 10


def learn(options: Options) -> dict[str, Any]:
    family = options.family or ("trees" if options.noise is None else "conjunctions")
    recipe = RECIPES[family]
    for name in sorted({name for each in RECIPES.values() for name in each.options} - set(recipe.options)):
        if getattr(options, name) is not None and getattr(options, name) != ():
            raise EpicurusError(f"--{name.replace('_', '-')} does not apply to --family {family}")
    if (options.explain or options.output) and not options.predict:
        raise EpicurusError(f"--{'explain' if options.explain else 'output'} needs new rows: add --predict FILE")
    check_destinations([options.report, options.output], [options.file, options.predict])
    x, y, notes = recipe.data(options)
    new = options.new_rows() if options.predict else None
    posterior = infer(recipe.model(options, x, y), x, y, **options.limits)
    fields, details = recipe.details(posterior, options)
    target = None if y is None else pd.DataFrame(y).columns[0]
    try:
        log_evidence, marginals = posterior.log_evidence.item(), recipe.marginals(posterior)
    except OverBudget as error:
        log_evidence, marginals = math.nan, pd.DataFrame()
        details.append(f"Only the best hypotheses are given, as {error}")
    top = [_entry(posterior, h) for h in posterior.top(options.top)]
    result = {
        "family": family,
        "model": repr(posterior.model),
        "engine": posterior.engine,
        "notes": [*notes, *_kinds(x)],
        "rows": posterior.rows,
        "target": target,
        "attributes": list(x.columns),
        "classes": posterior.classes,
        "directions": posterior.directions,
        "hypotheses": posterior.size if posterior.size < 10**1000 else None,
        "hypotheses_text": amount(posterior.size),
        "log_evidence": log_evidence,
        "heading": recipe.heading.format(target=target, positive=(posterior.classes or [None])[-1]),
        "map": top[0],
        "ties": ties_if_countable(posterior),
        "top": top,
        "marginals": {"title": marginals.index.name, "values": marginals.to_dict("index")},
        **fields,
        "details": details,
    }
    if new is not None:
        result["notes"] += [*new.notes, *_unseen(x, new.frame)]
        result["predictions"] = _predictions(posterior, new.frame, options.samples)
        for position, row in enumerate(result["predictions"][:MOST_EXPLAINED] if options.explain else ()):
            why = posterior.explain(new.frame.iloc[[position]])
            row["explanation"] = {**vars(why), "rules": why.rules.to_dict("records"), "text": str(why)}
    result = strict(result)
    files = {options.output: as_csv(result["predictions"])} if options.output else {}
    if options.report:
        from epicurus.report.page import report

        files[options.report] = report(result, posterior)
    for name, text in files.items():
        write(name, text)
    return result


def _entry(posterior: Posterior, h: Hypothesis) -> dict[str, Any]:
    score = posterior.score(h)
    numbers = {name: getattr(score, name) for name in ("log_likelihood", "log_prior", "log_joint", "probability")}
    return {"text": str(h), "brief": h.brief, "score": str(score), "definition": h.definition, **numbers}


def _kinds(x: pd.DataFrame) -> list[str]:
    kinds = {name: kind_of(column) for name, column in x.items()}
    groups = {kind: [name for name in kinds if kinds[name] == kind] for kind in ("numbers", "dates")}
    notes = [f"Read as {kind}: {listing(names)}" for kind, names in groups.items() if names]
    gaps = int(x.isna().sum().sum())
    return notes + [f"{gaps:,} cell{'s are' if gaps > 1 else ' is'} missing"] * (gaps > 0)


def _unseen(x: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    notes = []
    for name in x.columns.intersection(new.columns):
        if kind_of(x[name]) == "categories":
            known = set(getattr(x[name].dtype, "categories", x[name].unique()))
            unseen = [value for value in new[name].dropna().unique() if value not in known]
            notes += [f"New values of {name}, which match no known one: {listing(unseen)}"] * bool(unseen)
    return notes


def _predictions(posterior: Any, frame: pd.DataFrame, samples: int | None) -> list[dict[str, Any]]:
    best, columns = posterior.predict(frame, "map"), {"line": frame.index.tolist()}
    classes = getattr(best, "classes", posterior.classes) if hasattr(best, "probs") else None
    if samples is None:
        average = posterior.predict(frame)
    else:
        estimate = posterior.monte_carlo(samples, seed=0).predict(frame)
        average = SimpleNamespace(probs=estimate.value, mean=estimate.value, stddev=estimate.value * math.nan)
        columns["monte_carlo_error"] = estimate.standard_error.reshape(len(frame), -1).amax(1).tolist()
    for rule, prediction in (("map", best), ("average", average)):
        if classes is None:
            columns[rule], columns[f"{rule}_sd"] = prediction.mean.tolist(), prediction.stddev.tolist()
        else:
            columns[rule] = [classes[best] for best in prediction.probs.argmax(-1).tolist()]
            columns[f"{rule}_probabilities"] = [dict(zip(classes, row)) for row in prediction.probs.tolist()]
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def strict(value: Any) -> Any:
    """Data that strict JSON can hold: text keys, and null for numbers that are not finite."""
    if isinstance(value, dict):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(strict, value), key=str)
    if isinstance(value, float):
        return float(value) + 0.0 if math.isfinite(value) else None
    if isinstance(value, np.generic):
        return strict(value.item())
    return value if value is None or isinstance(value, str | int) else str(value)
