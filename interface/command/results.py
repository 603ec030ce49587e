"""What `learn` and `compare` find, which is then printed, written as JSON or put in a report."""

import json
import math
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from epicurus.inference.draws.draws import Draws
from epicurus.inference.posterior import Posterior
from epicurus.inference.score import Score
from epicurus.models.data.cells import python_value
from epicurus.models.data.printing import show_value
from epicurus.models.errors import amount
from epicurus.models.problem import Hypothesis

from .inputs import Examples
from .options import Family
from .predictions import Estimate, Prediction
from .summary.rivals import Rivals
from .tables import Table, as_text

LARGEST_JSON_COUNT = 10**1000
"""Readers of JSON, Python's among them, refuse a number with thousands of digits."""
INDENT = "  "
ON_ONE_LINE = json.JSONEncoder(allow_nan=False)


@dataclass(frozen=True)
class Details:
    """What one family adds to a result: fields for the JSON, and the same in words and tables.

    Where the MAP would mislead, people are shown what is `in_place_of_map`, and the MAP is left to the small print.
    """

    fields: dict[str, object] = field(default_factory=dict)
    lines: Sequence[str | Table] = ()
    in_place_of_map: Sequence[str | Table] = ()


@dataclass(frozen=True)
class Ranked:
    """One of the most probable hypotheses."""

    hypothesis: Hypothesis
    score: Score

    def fields(self) -> dict[str, object]:
        """The hypothesis under the names that it has in JSON."""
        return {
            "text": str(self.hypothesis),
            "brief": self.hypothesis.brief,
            "score": str(self.score),
            "definition": self.hypothesis.definition,
            "log_likelihood": self.score.log_likelihood,
            "log_prior": self.score.log_prior,
            "log_joint": self.score.log_joint,
            "probability": self.score.probability,
        }


@dataclass(frozen=True)
class Learned:
    """The result of `learn`. Where only the search is within the budget, the evidence is NaN and `marginals` empty."""

    family: Family
    examples: Examples
    posterior: Posterior
    notes: Sequence[str]
    log_evidence: float
    heading: str
    top: Sequence[Ranked]
    rivals: Rivals
    ties: int | None
    marginals: pd.DataFrame
    details: Details
    predictions: Sequence[Prediction] | None = None

    @property
    def answer(self) -> Posterior:
        """What was learnt, under the name that every result has for it."""
        return self.posterior

    def fields(self) -> dict[str, object]:
        """The result under the names that it has in JSON."""
        posterior = self.posterior
        top = [ranked.fields() for ranked in self.top]
        return {
            "family": self.family,
            "model": repr(posterior.model),
            "engine": posterior.engine,
            "notes": self.notes,
            "rows": posterior.rows,
            "target": self.examples.target,
            "attributes": list(self.examples.x.columns),
            "classes": posterior.classes,
            "directions": posterior.directions,
            "hypotheses": posterior.size if posterior.size < LARGEST_JSON_COUNT else None,
            "hypotheses_text": amount(posterior.size),
            "log_evidence": self.log_evidence,
            "heading": self.heading,
            "map": top[0],
            "ties": self.ties,
            "top": top,
            "rivals": [asdict(rival) for rival in self.rivals.rows],
            **_findings(self),
        }


@dataclass(frozen=True)
class Sampled:
    """The result of `learn --sample`. `checks` has the diagnostics of the quantities that were watched."""

    family: Family
    examples: Examples
    draws: Draws
    model: str
    rows: int
    notes: Sequence[str]
    verdict: str
    checks: pd.DataFrame
    marginals: pd.DataFrame
    details: Details
    predictions: Sequence[Prediction] | None = None

    @property
    def answer(self) -> Draws:
        """What was learnt, under the name that every result has for it."""
        return self.draws

    def fields(self) -> dict[str, object]:
        """The result under the names that it has in JSON."""
        draws = self.draws
        sampling = {
            "method": draws.method,
            "draws": len(draws),
            "chains": draws.chains,
            "sweeps": draws.sweeps,
            "converged": draws.converged,
            "verdict": self.verdict,
            "diagnostics": self.checks.to_dict("index"),
        }
        return {
            "family": self.family,
            "model": self.model,
            "approximate": True,
            "sampling": sampling,
            "notes": self.notes,
            "rows": self.rows,
            "target": self.examples.target,
            "attributes": list(self.examples.x.columns),
            "classes": draws.classes,
            **_findings(self),
        }


def _findings(result: Learned | Sampled) -> dict[str, object]:
    marginals = result.marginals
    fields = {
        "marginals": {"title": marginals.index.name, "values": marginals.to_dict("index")},
        **result.details.fields,
        "details": as_text(result.details.lines),
    }
    if "importance" in marginals:
        fields["importance"] = marginals["importance"].to_dict()
    if result.predictions is not None:
        fields["predictions"] = [prediction.fields() for prediction in result.predictions]
    return fields


@dataclass(frozen=True)
class Spread:
    """The average's prediction for each new row, beside each model's. `heading` says what the models' numbers are."""

    heading: str
    table: pd.DataFrame


@dataclass(frozen=True)
class Compared:
    """The result of `compare`. `models` has a row for each model, the highest evidence first."""

    notes: Sequence[str]
    rows: int
    target: Hashable
    models: pd.DataFrame
    spread: Spread | None = None

    def fields(self) -> dict[str, object]:
        """The result under the names that it has in JSON."""
        fields = {"notes": self.notes, "rows": self.rows, "target": self.target, "models": self.models.to_dict("index")}
        if self.spread is not None:
            fields["predicted"] = self.spread.heading
            fields["predictions"] = self.spread.table.to_dict("records")
        return fields


@dataclass(frozen=True)
class Predicted:
    """The result of `predict`. `model` is the name of the file that had the `answer`."""

    model: str
    answer: Posterior | Draws
    notes: Sequence[str]
    predictions: Sequence[Prediction]

    def fields(self) -> dict[str, object]:
        """The result under the names that it has in JSON."""
        return {
            "model": self.model,
            "exact": isinstance(self.answer, Posterior),
            "notes": self.notes,
            "classes": self.answer.classes,
            "predictions": [prediction.fields() for prediction in self.predictions],
        }


def as_json(result: Learned | Sampled | Compared | Predicted) -> str:
    """A result as strict JSON. Each prediction takes one line, which is far quicker to write, and shorter to read."""
    entries = []
    for name, value in result.fields().items():
        if name == "predictions" and isinstance(value, list) and value:
            rows = ",\n".join(ON_ONE_LINE.encode(strict(row)) for row in value)
            text = f"[\n{textwrap.indent(rows, INDENT)}\n]"
        else:
            text = json.dumps(strict(value), allow_nan=False, indent=INDENT)
        entries.append(f"{json.dumps(name)}: {text}")
    return "{\n" + textwrap.indent(",\n".join(entries), INDENT) + "\n}"


def strict(value: object) -> object:
    """Data that strict JSON can hold. Keys, dates and times are text, and what is missing or infinite is None."""
    if isinstance(value, Estimate):
        value = value.units.value(value.number)
    if isinstance(value, np.generic):
        value = python_value(value)
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None  # Adding zero turns -0.0 into 0.0.
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {key if type(key) is str else str(strict(key)): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(strict, value), key=str)
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    return show_value(value)
