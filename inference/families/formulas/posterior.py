"""The question that is particular to formulas: which Boolean functions they compute."""

import numpy as np
import pandas as pd
from torch import Tensor

from epicurus.inference.algorithms.charts.functions import Groups, by_listing, most_probable, of_chart
from epicurus.inference.algorithms.charts.words import as_words
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.engine import Engine
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow

from .engine import FormulaEngine
from .grammar import FormulaChartEngine
from .tables import points_for


class FormulaPosterior(ConceptPosterior):
    """A posterior over formulas.

    Examples
    --------
    >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 0, 1] * 3})
    >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] > x["b"]).map()
    a and not b
    """

    def importance(self) -> pd.Series:
        """The posterior probability that the formula mentions each column.

        Returns
        -------
        Series
            By column.

        Examples
        --------
        >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 9, "b": [0, 1, 0, 1] * 9})
        >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] == 1).importance().round().to_dict()
        {'a': 1.0, 'b': 0.0}
        """
        return narrow(self.marginals(), pd.Series).rename_axis("column")

    @computing()
    def functions(self, k: int = 5) -> pd.DataFrame:
        """The most probable Boolean functions, each summed over all the formulas that compute it.

        With more than four inputs, formulas count as one function if they agree on the training rows.

        Parameters
        ----------
        k : int
            How many.

        Returns
        -------
        DataFrame
            Best first, with the columns formula, a shortest one for the function, and probability. It has fewer than k
            rows if the other functions have probability zero.

        Examples
        --------
        >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 0, 1] * 3})
        >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] > x["b"]).functions(1).round(2)
               formula  probability
        0  a and not b         0.88
        """
        check_count("k", k)
        parts = [(share, self._groups(engine)) for share, engine in self._engine.components()]
        return most_probable(self._problem, parts, k, "formula")

    def _groups(self, engine: Engine) -> Groups:
        if isinstance(engine, FormulaEngine):
            return engine.groups()
        if isinstance(engine, FormulaChartEngine):
            return of_chart(engine)
        formulas = narrow(engine.hypotheses, FormulaSet)
        points = points_for(self._problem.x)

        def words_of(codes: Tensor) -> np.ndarray:
            return as_words(formulas.evaluate(codes, points))

        return by_listing(engine, words_of, len(points) * formulas.effort)
