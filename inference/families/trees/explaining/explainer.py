"""Putting one row's explanation together."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.draws.draws import Draws
from epicurus.inference.draws.export import class_position
from epicurus.inference.draws.parameters.groups import Grouped
from epicurus.inference.draws.parameters.trees import Leaves
from epicurus.inference.engine import Engine
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.data.cells import python_values
from epicurus.models.data.frames import Data, with_columns
from epicurus.models.data.labels import Numbers, Trials
from epicurus.models.data.units import AS_NUMBERS, Units
from epicurus.models.distributions import Prediction
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.runtime import once
from epicurus.models.settings import check_count, check_range, narrow

from .effects import effects_on
from .explanation import Explanation
from .forecasts import forecast
from .paths import ListedPaths, Row, SummedPaths, heaviest_of, paths_of, rows_for
from .rules import Condition, Rule, Rules, in_words, rows_under

DRAWS = 1000
"""The trees from which the interval and the effects are estimated."""
INTERVALS_AT_ONCE = 16
CANDIDATES_PER_RULE = 3
FEWEST_CANDIDATES = 12
"""The search ranks rules by a part of their weight, so more are weighed in full than are shown."""
LIGHTEST_SOUGHT = 1e-7
SOUGHT_SHARE = 1e-3
"""It follows no way that is less probable than the first, or than this share of the last rule that it could show."""


@dataclass(frozen=True, eq=False)
class Explainer:
    """A posterior's `components`, which have one prior and one likelihood each, and draws from it."""

    problem: BoundModel
    components: Sequence[tuple[float, Engine]]
    draws: Draws

    @property
    def _trees(self) -> TreeSet:
        return narrow(self.problem.hypotheses, TreeSet)

    @once
    def _all_rules(self) -> Rules:
        return Rules(self._trees.tests)

    def explain(self, rows: Data, x: Tensor, rules: int, level: float, label: Hashable) -> list[Explanation]:
        """One for each row, where x has them encoded. A pass over the trees costs little more for many than for one."""
        check_count("rules", rules)
        check_range("level", level, 0, 1)
        classes = self.problem.labels.classes
        chosen = None if label is None else class_position(label, classes)
        predictions, uncertainties, given_tree = forecast(self._trees, self.components, x)

        heaviest_first = sorted(self.components, key=lambda component: -component[0])
        paths = [paths_of(self._trees, self._all_rules, engine, share) for share, engine in heaviest_first]
        names = self._trees.attributes.names
        table = with_columns(rows, names)
        intervals = self._label_intervals(table, level)
        explanations = []
        for number in range(len(x)):
            row = table.iloc[number : number + 1]
            encoded = x[number : number + 1]
            if classes is None:
                position = None
                prediction = predictions[number]
            else:
                position = int(predictions[number].argmax()) if chosen is None else chosen
                prediction = predictions[number, position]
            own_label = None if classes is None or position is None else classes[position]
            explanation = Explanation(
                label=own_label,
                prediction=prediction.item(),
                interval=intervals[number] if intervals else self._band(row, level, own_label),
                level=level,
                base_rate=self._base_rate(position),
                columns=self._columns(row, encoded, position),
                rules=self._rules(paths, rules, encoded),
                uncertainty=uncertainties[number].item(),
                from_tree=max((uncertainties[number] - given_tree[number]).item(), 0.0),
                unknown=tuple(names[j] for j in np.flatnonzero(self._trees.tests.unknown(encoded))),
                units=self._units,
            )
            explanations.append(explanation)
        return explanations

    @property
    def _units(self) -> Units | None:
        labels = self.problem.labels
        if labels.classes is not None:
            return None
        return labels.units if isinstance(labels, Numbers) else AS_NUMBERS

    def _label_intervals(self, table: pd.DataFrame, level: float) -> list[tuple[float, float]]:
        """Each row's interval for its own label, if that is a number. Searching for several at once saves steps."""
        labels = self.problem.labels
        if labels.classes is not None or isinstance(labels, Trials) or not self._has_leaves:
            return []
        intervals: list[tuple[float, float]] = []
        for start, stop in spans(len(table), INTERVALS_AT_ONCE):
            lower, upper = narrow(self.draws.predict(table.iloc[start:stop]), Prediction).interval(level)
            intervals += zip(lower.tolist(), upper.tolist())
        return intervals

    @property
    def _has_leaves(self) -> bool:
        """Whether the draws know what each leaf predicts."""
        return isinstance(self.draws._answers.drawn, Grouped)

    def _band(self, row: Data, level: float, label: Hashable) -> tuple[float, float]:
        """The interval of a probability."""
        if not self._has_leaves:
            return math.nan, math.nan
        band = self.draws.bands(row, level, label=label).iloc[0]
        return float(band["lower"]), float(band["upper"])

    def _base_rate(self, position: int | None) -> float:
        y = self.problem.y
        if not self.problem.examples:
            return math.nan
        if isinstance(self.problem.labels, Trials):
            successes, trials = self.problem.total(y.T)
            return (successes / trials).item()
        return self.problem.total(y if position is None else y == position).item() / self.problem.examples

    def _columns(self, row: pd.DataFrame, x: Tensor, position: int | None) -> pd.DataFrame:
        names = self._trees.attributes.names
        drawn = self.draws._answers.drawn
        effects = np.full(len(names), math.nan)
        if isinstance(drawn, Grouped):
            labels = drawn.next_labels
            values = labels[..., position].exp() if isinstance(labels, Tensor) else labels.mean
            effects = effects_on(x, narrow(drawn.grouping, Leaves), values, self._trees.depth)
        cells = [python_values(column)[0] for _, column in row.items()]
        table = pd.DataFrame({"value": pd.Series(cells, dtype=object), "effect": effects})
        table.index = pd.Index(names, name="column")
        return table.sort_values("effect", key=abs, ascending=False, kind="stable")

    def _rules(self, paths: Sequence[SummedPaths | ListedPaths], count: int, x: Tensor) -> pd.DataFrame:
        """A rule that any component puts forward is weighed under them all. The heaviest component comes first."""
        shown = self._all_rules.shown(x)
        rows = [Row(rows_for(self._trees, own.engine, x), shown) for own in paths]
        tried = max(CANDIDATES_PER_RULE * count, FEWEST_CANDIDATES)
        found: dict[Rule, float] = defaultdict(float)
        least = LIGHTEST_SOUGHT
        for own, row in zip(paths, rows) if count else []:
            for rule, weight in own.likely_rules(row, tried, least).items():
                found[rule] += weight
            if len(found) >= count:
                least = max(least, SOUGHT_SHARE * found[heaviest_of(found, count)[-1]])
        candidates = heaviest_of(found, tried)
        totals = np.sum([own.weights(row, candidates) for own, row in zip(paths, rows)], 0)
        weights = dict(zip(candidates, totals.tolist()))
        table = []
        for rule in heaviest_of(weights, count):
            conditions = self._all_rules.conditions(rule, x)
            table.append((in_words(conditions, self._trees.tests, x), weights[rule], self._says(conditions)))
        return pd.DataFrame(table, columns=["rule", "weight", "says"])

    def _says(self, rule: Sequence[Condition]) -> str:
        """What a leaf with this rule predicts, if the likelihood learns that from its rows."""
        _, likeliest = max(self.components, key=lambda component: component[0])
        leaves = narrow(likeliest.problem, BoundModel).bound_likelihood
        if not isinstance(leaves, Conjugate):
            return ""
        is_inside = torch.from_numpy(rows_under(rule, self.problem.x))
        return str(leaves.describe(leaves.totals(is_inside.long(), self.problem.y, 2)[1]))
