"""The queries that only a posterior over trees has."""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.data.questions import UNKNOWN
from epicurus.models.distributions import uncertainty_of
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.runtime import computing, once
from epicurus.models.settings import check_count, narrow

from .importance import importance_of
from .rules import Rule
from .union.engine import part_weights, with_one_likelihood
from .union.rules import paths_among

CANDIDATES_PER_RULE = 4
FEWEST_CANDIDATES = 20
"""The search ranks rules by a part of their weight, so more are weighed in full than are shown."""


@dataclass(frozen=True)
class Explanation:
    """Why one row gets its prediction. `explain` makes it.

    Attributes
    ----------
    rules : DataFrame
        Leaves that the row may fall in, most probable first. The columns are `rule`, the conditions that lead there;
        `weight`, the posterior probability that just those do; and `says`, what the leaf predicts. A condition
        on a value that is unknown starts with "perhaps".
    uncertainty : float
        The prediction's entropy in nats, or for numbers its variance.
    from_tree : float
        The part of that which comes from not knowing the tree, the kind of its leaves or the unknown values. The rest
        is the leaves' own.
    unknown : tuple
        The columns where the row's value is missing though no training row's is, or is a new category.

    Examples
    --------
    >>> x = pd.DataFrame({"age": [20, 30, 60, 70]})
    >>> why = ep.infer(ep.Model(ep.Trees(1)), x, ["no", "no", "yes", "yes"]).explain({"age": [50]})
    >>> why.rules["rule"][0], why.from_tree < why.uncertainty
    ('age > 45', True)
    """

    rules: pd.DataFrame
    uncertainty: float
    from_tree: float
    unknown: tuple[Hashable, ...]

    def __repr__(self) -> str:
        lines = [f"{weight:7.2%}  {rule}  ->  {says}" for rule, weight, says in self.rules.itertuples(index=False)]
        rest = f"{max(1 - self.rules['weight'].sum(), 0):7.2%}  all other rules"
        not_known = " or ".join(["the tree", *map(str, self.unknown)])
        share = f"{self.from_tree / self.uncertainty:.0%} of the uncertainty comes from not knowing {not_known}"
        return "\n".join([*lines, rest, share])


class TreePosterior(Posterior):
    """A posterior over trees. It has every query of `Posterior`, and `depth`, `weights`, `importance` and `explain`.

    Examples
    --------
    >>> ep.infer(ep.Model(ep.Trees(2)), *ep.example("penguins")).depth
    2
    """

    _problem: BoundModel

    @property
    def _trees(self) -> TreeSet:
        return narrow(self._problem.hypotheses, TreeSet)

    @property
    def depth(self) -> int:
        """The greatest depth in H: the one given, or that of the deepest part that `infer` chose."""
        return self._trees.depth

    @once
    def _importance(self) -> Tensor:
        return torch.stack([share * importance_of(engine) for share, engine in self._engine.components()]).sum(0)

    @computing()
    def importance(self) -> pd.Series:
        """The share of the labels' variation that the splits on each column explain, averaged over the trees.

        A split counts for how alike it makes different rows of each child, so one that chance made counts for next to
        nothing. Numbers are taken by their ranks, so an outlier counts for no more than the next largest label.

        Returns
        -------
        Series
            By column, from 0 to 1, and about 0 for a column of noise. What the sum lacks of 1 is left unexplained.

        Examples
        --------
        >>> x = pd.DataFrame({"age": range(100), "day": list("abcde") * 20})
        >>> ep.infer(ep.Model(ep.Trees(2)), x, x["age"] < 50).importance().round(2).to_dict()
        {'age': 0.97, 'day': 0.0}
        """
        columns = pd.Index(self._trees.attributes.names, name="column")
        return pd.Series(self._importance.numpy(), columns, name="importance", copy=True)

    @once
    def _components(self) -> list[tuple[float, Engine]]:
        return with_one_likelihood(self._engine, self._origin.solver)

    @once
    @computing()
    def _weights(self) -> pd.Series:
        return part_weights(self._engine, self._origin.solver)

    @property
    def weights(self) -> pd.Series:
        """The posterior probability of each part that is averaged over: a resolution, under one likelihood."""
        return self._weights.copy()

    @computing()
    def explain(self, row: Data, rules: int = 5) -> Explanation:
        """The rules that carry one row's prediction. A beam search finds them, and each weight is exact.

        Parameters
        ----------
        row : table
            One row, with the columns of x.
        rules : int
            The most rules to list.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> x = pd.DataFrame({"age": [20, 30, 60, 70]})
        >>> ep.infer(ep.Model(ep.Trees(1)), x, ["no", "no", "yes", "yes"]).explain({"age": [50]}, rules=1)
         79.77%  age > 45  ->  yes [yes 2]
         20.23%  all other rules
        17% of the uncertainty comes from not knowing the tree
        """
        check_count("rules", rules)
        x = self._problem.encode(row)
        if len(x) != 1:
            raise EpicurusError(f"explain takes one row, not {len(x)}")
        components = [(share, paths_among(self._trees, engine, x)) for share, engine in self._components]

        # A rule that any of a Mixture's priors puts forward is weighed under them all.
        count = max(CANDIDATES_PER_RULE * rules, FEWEST_CANDIDATES)
        candidates = dict.fromkeys(rule for _, paths in components for rule in paths.likely_rules(count))
        weights = {rule: sum(share * paths.weight(rule) for share, paths in components) for rule in candidates}
        heaviest = heapq.nlargest(rules, weights, key=weights.__getitem__)

        prediction = self._engine.predict(x)
        uncertainty = uncertainty_of(prediction).item()
        if isinstance(prediction, Tensor):
            given_tree = self._engine.expected_entropy(x).item()
        else:
            given_tree = sum(share * paths.expected_variance() for share, paths in components)
        table = self._in_words({rule: weights[rule] for rule in heaviest}, x)
        names = self._trees.attributes.names
        unknown = tuple(names[j] for j in np.flatnonzero(self._trees.tests.unknown(x)))
        return Explanation(table, uncertainty, max(uncertainty - given_tree, 0.0), unknown)

    def _in_words(self, weights: dict[Rule, float], x: Tensor) -> pd.DataFrame:
        """The table of an `Explanation`, for some rules of the one row in x."""
        tests = self._trees.tests
        outcomes = tests.outcomes(x)[:, 0]
        passes = tests.passes(self._problem.x)
        table = []
        for rule, weight in weights.items():
            conditions = []
            inside = np.ones(passes.shape[1], bool)
            for test, fails in (divmod(branch, 2) for branch in sorted(rule)):
                condition = tests.text(test, not fails)
                conditions.append(f"perhaps {condition}" if outcomes[test] == UNKNOWN else condition)
                inside &= passes[test] != fails
            table.append((" and ".join(conditions) or "always", weight, self._says(inside)))
        return pd.DataFrame(table, columns=["rule", "weight", "says"])

    def _says(self, inside: np.ndarray) -> str:
        """What a leaf with these training rows predicts, if the likelihood learns that from them."""
        _, likeliest = max(self._components, key=lambda component: component[0])
        leaves = narrow(likeliest.problem, BoundModel).bound_likelihood
        if not isinstance(leaves, Conjugate):
            return ""
        return str(leaves.describe(leaves.labels.statistics(self._problem.y[inside]).sum(0)))
