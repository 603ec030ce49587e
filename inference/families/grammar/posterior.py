"""The questions that are particular to a grammar: which functions its programs compute, and how much H leaves out."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.charts.engine import ChartEngine
from epicurus.inference.algorithms.charts.functions import Groups, by_listing, most_probable, of_chart
from epicurus.inference.algorithms.charts.language import Points
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.engine import Engine
from epicurus.models.families.grammar.programs import ProgramSet
from epicurus.models.families.grammar.space import Productions
from epicurus.models.families.grammar.values import Kind
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow

from .language import GrammarLanguage


class GrammarPosterior(ConceptPosterior):
    """A posterior over the programs of a grammar. Its `marginals` are the expected number of uses of each rule.

    Examples
    --------
    >>> rules = [ep.Rule("x", lambda x: x), ep.Rule("1", 1), ep.Rule("({} + {})", torch.add, "N", "N")]
    >>> model = ep.Model(ep.Grammar({"N": rules}, max_size=5), likelihood=ep.likelihoods.Normal(0.1))
    >>> ep.infer(model, [1, 2, 3], [3.0, 5.0, 7.0]).marginals().round(2).to_dict()
    {'x': 2.0, '1': 1.0, '({} + {})': 2.0}
    """

    @property
    def _programs(self) -> ProgramSet:
        return narrow(self._problem.hypotheses, ProgramSet)

    @property
    @computing()
    def coverage(self) -> float:
        """How much of the unbounded grammar's prior lies in H.

        It is the probability that choosing rules by their weights ends in a program within `max_size`.
        """
        programs = self._programs
        chances = programs.syntax.log_chances().exp().tolist()
        return min(sum(programs.syntax.derivations.totals(chances, programs.max_size)[0].values()), 1.0)

    @computing()
    def functions(self, k: int = 5) -> pd.DataFrame:
        """The most probable functions, each summed over all the programs that compute it.

        Programs count as one function if they agree on the training rows, and on the domain if one is declared. Floats
        need agree only to 12 digits.

        Parameters
        ----------
        k : int
            How many.

        Returns
        -------
        DataFrame
            Best first, with the columns program, a shortest one for the function, and probability. It has fewer than k
            rows if the other functions have probability zero.

        Examples
        --------
        >>> rules = [ep.Rule("x", lambda x: x), ep.Rule("1", 1), ep.Rule("({} + {})", torch.add, "N", "N")]
        >>> model = ep.Model(ep.Grammar({"N": rules}, max_size=5), likelihood=ep.likelihoods.Normal(0.5))
        >>> ep.infer(model, [1, 2, 3], [2.0, 4.0, 6.0]).functions(1).round(2)
           program  probability
        0  (x + x)         0.99
        """
        check_count("k", k)
        parts = [(share, self._groups(engine)) for share, engine in self._engine.components()]
        return most_probable(self._problem, parts, k, "program", self._programs.meanings.kinds[0] == Kind.FLOAT)

    def _groups(self, engine: Engine) -> Groups:
        if isinstance(engine, ChartEngine):
            return of_chart(engine)
        programs = self._programs
        points = Points(GrammarLanguage(programs), torch.cat([self._problem.x, programs.domain_rows]))

        def words_of(codes: Tensor) -> np.ndarray:
            return points.words(0, programs.values(codes, points.rows))

        return by_listing(engine, words_of, len(points) * programs.effort)

    def summary(self) -> list[str]:
        """What the posterior is over, its evidence, and the size of its programs, in words.

        Returns
        -------
        list of str
            The lines that head it when it is printed.

        Examples
        --------
        >>> rules = [ep.Rule("0", 0), ep.Rule("{} + 1", lambda n: n + 1, "N")]
        >>> ep.infer(ep.Model(ep.Grammar({"N": rules}, max_size=3)), [0, 1], [1.9, 2.1]).summary()[-1]
        "programs of up to 3 rules, which cover 87.5% of the unbounded grammar's prior"
        """
        line = f"programs of up to {self._programs.max_size} rules"
        if isinstance(self._problem.model.prior, Productions):
            line += f", which cover {100 * self.coverage:.4g}% of the unbounded grammar's prior"
        return [*super().summary(), line]
