"""Subsets of the columns as the user declares them, and their default prior."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from epicurus.models.data.frames import Data, as_frame
from epicurus.models.likelihoods.base import Automatic, Likelihood
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, check_range, narrow
from epicurus.models.space import Encoded, Space, with_labels

from .design import SubsetSet, column_names
from .regression import FOR_MEASUREMENTS


@dataclass(frozen=True, repr=False)
class Subsets(Space):
    """The linear regressions on every subset of the columns. There is always an intercept.

    A column of categories goes in or out as a whole. A subset's dimension is its rank, so a column that adds nothing
    changes no likelihood. The size of a subset is its number of columns that are not forced in. The defaults are
    `BetaBinomial()` and `GPrior()`. An outcome with two values is refused unless `GPrior()` is named.

    Parameters
    ----------
    forced : list of names
        Columns that are in every regression.

    Examples
    --------
    >>> x = pd.DataFrame({"dose": [1, 2, 3, 4, 5, 6], "room": [3, 1, 2, 2, 3, 1]})
    >>> ep.infer(ep.Model(ep.Subsets()), x, [2.1, 3.9, 6.2, 7.9, 10.1, 11.8]).map()
    dose
    """

    forced: Sequence[Hashable] = ()
    supplies = frozenset({"columns", "size"})

    def __post_init__(self) -> None:
        vars(self)["forced"] = tuple(column_names(self.forced))

    def defaults(self) -> tuple[Prior, Automatic]:
        return BetaBinomial(), FOR_MEASUREMENTS

    def hypotheses(self, x: Data) -> SubsetSet:
        return SubsetSet(as_frame(x), list(self.forced))

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        subsets = self.hypotheses(x)
        return with_labels(subsets, likelihood.labels(y, subsets, positive), subsets.design.x, y)


@dataclass(frozen=True)
class BetaBinomial(Prior):
    """Each column that is not forced is in the regression with one unknown probability, which is Beta(a, b).

    Parameters
    ----------
    a, b : float or Tensor
        With 1 and 1, every size is equally probable. A larger b favours fewer columns.

    Examples
    --------
    >>> model = ep.Model(ep.Subsets(), ep.priors.BetaBinomial(1, 3))
    >>> ep.infer(model, {"dose": [1, 2, 3]}, [2.1, 3.9, 6.2]).after(0).marginals().round(2).to_dict()
    {'dose': 0.25}
    """

    a: Parameter = 1.0
    b: Parameter = 1.0
    needs = frozenset({"columns"})

    def __post_init__(self) -> None:
        check_range("a", self.a, 0, math.inf)
        check_range("b", self.b, 0, math.inf)

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weight, len(narrow(problem.hypotheses, SubsetSet).free))

    def _log_weight(self, free: int, codes: Tensor) -> Tensor:
        """log B(a + the columns that are in, b + those that are out), up to a constant."""
        size = codes.sum(1)
        return (double(self.a, codes.device) + size).lgamma() + (double(self.b, codes.device) + free - size).lgamma()
