"""The queries that only a posterior over trees has."""

from collections.abc import Hashable

import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.families.trees import TreeSet
from epicurus.models.runtime import computing, once
from epicurus.models.settings import narrow

from .explaining.explainer import DRAWS, Explainer
from .explaining.explanation import Explanation
from .importance import importance_of
from .union.engine import part_weights, with_one_likelihood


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
        components = self._engine.components()
        return torch.stack([share * importance_of(engine, share) for share, engine in components]).sum(0)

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
    @computing()
    def _weights(self) -> pd.Series:
        return part_weights(self._engine, self._origin.solver)

    @property
    def weights(self) -> pd.Series:
        """The posterior probability of each part that is averaged over: a resolution, under one likelihood."""
        return self._weights.copy()

    @once
    def _explainer(self) -> Explainer:
        components = with_one_likelihood(self._engine, self._origin.solver)
        return Explainer(self._problem, components, self.draws(DRAWS, seed=0))

    @computing()
    def explain(self, row: Data, rules: int = 5, *, level: float = 0.95, label: Hashable = None) -> Explanation:
        """One row's prediction, the columns that moved it from the base rate, and the rules that carry it.

        The prediction is exact. So is each rule's weight, though a beam search finds the rules. The interval and the
        columns' effects come from 1,000 drawn trees, which are the same on every call.

        Parameters
        ----------
        row : table
            One row, with the columns of x.
        rules : int
            The most rules to list.
        level : float
            The probability that the interval holds.
        label : hashable, optional
            The class to explain. By default it is the row's likeliest.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> x = pd.DataFrame({"age": range(100)})
        >>> ep.infer(ep.Model(ep.Trees(1)), x, x["age"] > 79).explain({"age": [90]}, rules=1)
        Probability of True: 99% (95% interval: about 90% to over 99.99%)
        Base rate of True: 20%
        What moved it from there, roughly:
          +78.7 points  age = 90
        The rules that it may fall under, each with its probability:
          98.40%  age > 79.5  ->  True (99%) [True 20]
           1.60%  all other rules
        1% of the uncertainty comes from not knowing the tree
        """
        x = self._problem.encode(row)
        if len(x) != 1:
            raise EpicurusError(f"explain takes one row, not {len(x)}: explain_each takes any number")
        return self._explainer.explain(row, x, rules, level, label)[0]

    @computing()
    def explain_each(
        self, rows: Data, rules: int = 5, *, level: float = 0.95, label: Hashable = None
    ) -> list[Explanation]:
        """`explain` for each of some rows, which is quicker than asking one at a time.

        Parameters
        ----------
        rows : table
        rules, level, label
            As for `explain`.

        Returns
        -------
        list of Explanation

        Examples
        --------
        >>> x = pd.DataFrame({"age": range(100)})
        >>> posterior = ep.infer(ep.Model(ep.Trees(1)), x, x["age"] > 79)
        >>> [why.label for why in posterior.explain_each({"age": [30, 90]})]
        [False, True]
        """
        return self._explainer.explain(rows, self._problem.encode(rows), rules, level, label)
