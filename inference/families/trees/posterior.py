"""The queries that only a posterior over trees has."""

import heapq
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import TreeSet
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.logspace import entropy_of
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow

from .rules import Rule, paths_of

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
        `weight`, the posterior probability that just those do; and `says`, what the leaf predicts.
    uncertainty : float
        The prediction's entropy in nats, or for numbers its variance.
    from_tree : float
        The part of that which comes from not knowing the tree. The rest would remain if the tree were known.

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

    def __repr__(self) -> str:
        lines = [f"{weight:7.2%}  {rule}  ->  {says}" for rule, weight, says in self.rules.itertuples(index=False)]
        rest = f"{max(1 - self.rules['weight'].sum(), 0):7.2%}  all other rules"
        share = f"{self.from_tree / self.uncertainty:.0%} of the uncertainty comes from not knowing the tree"
        return "\n".join([*lines, rest, share])


class TreePosterior(Posterior):
    """A posterior over trees. It has every query of `Posterior`, and `depth` and `explain` as well.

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
        """The greatest depth in H: the one given, or the one that `infer` chose."""
        return self._trees.depth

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
        components = [(share, paths_of(engine, x)) for share, engine in self._engine.components()]

        # A rule that any of a Mixture's priors puts forward is weighed under them all.
        count = max(CANDIDATES_PER_RULE * rules, FEWEST_CANDIDATES)
        candidates = dict.fromkeys(rule for _, paths in components for rule in paths.likely_rules(count))
        weights = {rule: sum(share * paths.weight(rule) for share, paths in components) for rule in candidates}
        heaviest = heapq.nlargest(rules, weights, key=weights.__getitem__)

        prediction = self._engine.predict(x)
        if isinstance(prediction, Tensor):
            uncertainty = entropy_of(prediction.log_softmax(-1)).item()
            given_tree = self._engine.expected_entropy(x).item()
        else:
            uncertainty = prediction.variance.item()
            given_tree = sum(share * paths.expected_variance() for share, paths in components)
        table = self._in_words({rule: weights[rule] for rule in heaviest}, x)
        return Explanation(table, uncertainty, max(uncertainty - given_tree, 0.0))

    def _in_words(self, weights: dict[Rule, float], x: Tensor) -> pd.DataFrame:
        """The table of an `Explanation`, for some rules of the one row in x."""
        tests = self._trees.tests
        passes = tests.passes(x)[:, 0]
        goes_with_row = tests.passes(self._problem.x) == passes[:, None]
        table = []
        for rule, weight in weights.items():
            text = " and ".join(tests.text(test, passes[test]) for test in sorted(rule)) or "always"
            table.append((text, weight, self._says(goes_with_row[list(rule)].all(0))))
        return pd.DataFrame(table, columns=["rule", "weight", "says"])

    def _says(self, inside: np.ndarray) -> str:
        """What a leaf with these training rows predicts, if the likelihood learns that from them."""
        leaves = self._problem.bound_likelihood
        if not isinstance(leaves, Conjugate):
            return ""
        return str(leaves.describe(leaves.labels.statistics(self._problem.y[inside]).sum(0)))
