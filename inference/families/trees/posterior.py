"""The queries that only a posterior over trees has."""

from dataclasses import dataclass

import pandas as pd
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import TreeSet
from epicurus.models.logspace import entropy_of
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow

from .engine import TreeEngine
from .rules import Paths, Rule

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
        x = self._problem.encode(row)
        if len(x) != 1:
            raise EpicurusError(f"explain takes one row, not {len(x)}")
        engine = self._engine
        if not isinstance(engine, TreeEngine):
            raise EpicurusError("explain needs the tree engine: use Cart or a size prior, and leave engine at 'auto'")
        tests = self._trees.tests
        passes = tests.passes(x)[:, 0]
        paths = Paths(engine.choices(), passes)
        candidates = paths.likely_rules(max(CANDIDATES_PER_RULE * rules, FEWEST_CANDIDATES))
        weights: dict[Rule, float] = {rule: paths.weight(rule) for rule in candidates}

        agrees = tests.passes(self._problem.x) == passes[:, None]
        statistics = engine.leaves.labels.statistics(self._problem.y)
        table = []
        for rule in sorted(weights, key=weights.__getitem__, reverse=True)[:rules]:
            text = " and ".join(tests.text(test, passes[test]) for test in sorted(rule)) or "always"
            inside = agrees[list(rule)].all(0)
            table.append((text, weights[rule], str(engine.leaves.describe(statistics[inside].sum(0)))))

        prediction = engine.predict(x)
        if isinstance(prediction, Tensor):
            uncertainty = entropy_of(prediction).item()
            given_tree = engine.expected_entropy(x).item()
        else:
            uncertainty = narrow(prediction, Distribution).variance.item()
            given_tree = engine.expected_variance(x).item()
        frame = pd.DataFrame(table, columns=["rule", "weight", "says"])
        return Explanation(frame, uncertainty, max(uncertainty - given_tree, 0.0))
