"""Several models on the same labels: their evidence, their leave-one-out scores, and their average."""

import math
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.inference.infer import infer
from epicurus.inference.posterior import Posterior, pictures
from epicurus.inference.resources import Resources
from epicurus.models.data.labels import Numbers
from epicurus.models.distributions import Prediction
from epicurus.models.errors import EmptyVersionSpace, EpicurusError, OverBudget
from epicurus.models.families.networks.variables import Measurements, States
from epicurus.models.logspace import double
from epicurus.models.model import Model

BUDGET = 3e10
COLUMNS = [
    "log_evidence",
    "probability",
    "loo",
    "loo_se",
    "map",
    "map_log_likelihood",
    "map_log_prior",
    "entropy",
    "note",
]


class Average:
    """Posteriors mixed by their evidence, each model being equally probable beforehand."""

    def __init__(self, posteriors: Mapping[Any, Posterior]) -> None:
        self.posteriors = dict(posteriors)
        log_evidence = double([each.log_evidence.item() for each in self.posteriors.values()])
        self.weights = pd.Series(log_evidence.softmax(0).numpy(), list(self.posteriors), name="probability")
        self.log_evidence = (log_evidence.logsumexp(0) - math.log(len(log_evidence))).item()
        self.classes = next(iter(self.posteriors.values())).classes

    def _probabilities(self, posterior: Posterior, x: Any) -> Tensor:
        prediction: Any = posterior.predict(x)
        own = posterior.classes or []
        return (
            prediction.probs
            if hasattr(prediction, "classes")
            else prediction.probs[:, list(map(own.index, self.classes or ()))]
        )

    def predict(self, x: Any) -> Distribution:
        """The models' predictions, averaged. Class probabilities are in the order of `classes`."""
        if any(each.evidence_kind == "whole table" for each in self.posteriors.values()):
            raise EpicurusError("networks are not averaged across models: use spread, or one of the posteriors")
        heavy = self.weights[self.weights > 1e-20]
        weights, posteriors = double(heavy.tolist()), [self.posteriors[name] for name in heavy.index]
        if self.classes is not None:
            total = torch.tensordot(weights, torch.stack([self._probabilities(each, x) for each in posteriors]), 1)
            return Categorical(logits=total.log(), validate_args=False)
        parts = [each.predict(x) for each in posteriors]

        def moments() -> tuple[Tensor, Tensor]:
            means, variances = (torch.stack([getattr(part, name) for part in parts]) for name in ("mean", "variance"))
            return weights @ means, weights @ (variances + (means - weights @ means) ** 2)

        def log_prob(y: Tensor) -> Tensor:
            return (weights.log()[:, None] + torch.stack([part.log_prob(y) for part in parts])).logsumexp(0)

        def sample(n: int) -> Tensor:
            return torch.stack([part.sample((n,)) for part in parts])[weights.multinomial(n, True), torch.arange(n)]

        return Prediction(parts[0].batch_shape[0], moments, log_prob, sample)

    def spread(self, x: Any) -> pd.DataFrame:
        """Each model's prediction for each row, and their `range`.

        A prediction is a mean, the second class's probability, or with more classes that of the likeliest overall.
        """
        if self.classes is None:
            values = torch.stack([each.predict(x).mean for each in self.posteriors.values()], 1)
        else:
            chances = torch.stack([self._probabilities(each, x) for each in self.posteriors.values()], 1)
            best = chances.mean(1).argmax(-1).clamp(min=int(chances.shape[-1] == 2))
            values = chances[torch.arange(len(best)), :, best]
        return pd.DataFrame(values.numpy(), columns=list(self.posteriors)).assign(range=np.ptp(values.numpy(), axis=1))


class Comparison(pd.DataFrame):
    """A frame with a row for each model. Its `average` holds the posteriors, and predicts with them all."""

    _metadata: ClassVar = ["average"]
    average: Average

    def predict(self, x: Any) -> Distribution:
        return self.average.predict(x)

    def spread(self, x: Any) -> pd.DataFrame:
        return self.average.spread(x)

    def plot(self, ax: Any = None) -> Any:
        return pictures().draw_comparison(self, ax)


def _measure(posterior: Posterior) -> tuple[Any, ...]:
    """What the evidence is a probability or a density of."""
    problem: Any = posterior._problem
    labels = problem.labels
    if isinstance(labels, States | Measurements):
        cuts = [attribute.cuts for attribute in labels.attributes] if isinstance(labels, States) else "density"
        return posterior.evidence_kind, labels.names, cuts, problem.x.numpy().tobytes()
    grouped = labels.classes[1] if getattr(labels, "rest", False) else None
    return posterior.evidence_kind, isinstance(labels, Numbers) or getattr(labels, "continuous", False), grouped


def _describe(measure: tuple[Any, ...]) -> str:
    if measure[0] != "labels":
        return f"of the kind {measure[0]!r}" + " (with its own states and interventions)" * (len(measure) > 3)
    return (
        "a density"
        if measure[1]
        else "a probability of " + ("the labels" if measure[2] is None else f"{measure[2]!r} or not")
    )


def _solve_group(models: dict[Hashable, Any], x: Any, y: Any, limits: dict[str, Any]) -> dict[Hashable, dict[str, Any]]:
    """Models that differ in their prior alone, and so share their counts."""
    rows, first = {}, None
    for name, model in models.items():
        row: dict[str, Any] = {"note": ""}
        try:
            posterior = infer(model, x, y, **limits) if first is None else first.with_prior(model.prior)
            row |= {
                "log_evidence": posterior.log_evidence.item(),
                "posterior": posterior,
                "measure": _measure(posterior),
            }
            first = first or (None if posterior.directions else posterior)
        except EmptyVersionSpace as error:
            row |= {"log_evidence": -math.inf, "note": error.reason}
        except OverBudget as error:
            row["note"] = str(error)
        queries: dict[str, Callable[[Any], Any]] = {
            "map": _map_cells,
            "loo": lambda p: {"loo": p.loo().numpy()},
            "entropy": lambda p: {"entropy": p.entropy()},
        }
        for cell, query in queries.items() if "posterior" in row else ():
            try:
                row |= query(row["posterior"])
            except OverBudget as error:
                row["note"] += f"{'; ' * bool(row['note'])}no {cell}: {error}"
        rows[name] = row
    return rows


def _map_cells(posterior: Posterior) -> dict[str, Any]:
    score = posterior.score(posterior.map())
    return {"map": posterior.map().brief, "map_log_likelihood": score.log_likelihood, "map_log_prior": score.log_prior}


def _same_but_for_the_prior(first: Any, second: Any) -> bool:
    if not (isinstance(first, Model) and isinstance(second, Model)):
        return False
    pairs = ((getattr(first, part), getattr(second, part)) for part in ("space", "likelihood", "positive"))
    return all(a is b or (a == b) is True for a, b in pairs)


def compare(
    models: Mapping[Any, Any], x: Any = None, y: Any = None, *, executor: Executor | None = None, **limits: Any
) -> Comparison:
    """A row for each model, in the order given. `limits` are those of `infer`, with a smaller default `budget`.

    `loo` is the sum of the exact leave-one-out log probabilities, and `loo_se` the standard error of its difference
    from the best. A cell that is over budget is empty, and `note` says why. With an `executor`, each model is a task.
    """
    if not isinstance(models, Mapping) or not models:
        raise EpicurusError("compare takes a dict of name: model")
    groups: list[dict[Hashable, Any]] = []
    for name, model in models.items():
        twins = (
            group for group in groups if executor is None and _same_but_for_the_prior(next(iter(group.values())), model)
        )
        if (group := next(twins, None)) is None:
            groups.append(group := {})
        group[name] = model
    work = partial(_solve_group, x=x, y=y, limits={"budget": BUDGET, **limits})
    results = Resources(progress=limits.get("progress")).track(
        (executor.map if executor else map)(work, groups), "Models", len(groups)
    )
    found = {name: row for result in results for name, row in result.items()}
    rows = {name: found[name] for name in models}
    solved = {name: row for name, row in rows.items() if "posterior" in row}
    if not solved:
        raise EpicurusError(
            "no model could be solved: " + "; ".join(f"{name}: {row['note']}" for name, row in rows.items())
        )
    (first, reference), *others = solved.items()
    for name, row in others:
        if row["measure"] != reference["measure"]:
            raise EpicurusError(
                f"the evidences of {first!r} and {name!r} cannot be compared: "
                f"one is {_describe(reference['measure'])}, and the other {_describe(row['measure'])}"
            )
    scored = [row for row in solved.values() if "loo" in row]
    best: Any = max((row["loo"] for row in scored), key=np.sum, default=None)
    for row in scored:
        row["loo"], row["loo_se"] = (
            row["loo"].sum(),
            math.sqrt(len(best) * np.var(row["loo"] - best, ddof=1)) if len(best) > 1 else math.nan,
        )
    table = Comparison(
        [[row.get(column, math.nan) for column in COLUMNS] for row in rows.values()],
        pd.Index(list(rows), name="model"),
        COLUMNS,
    )
    relative = np.exp(table["log_evidence"] - table["log_evidence"].max())
    table["probability"] = relative / relative.sum()
    table.average = Average({name: row["posterior"] for name, row in solved.items()})
    return table
