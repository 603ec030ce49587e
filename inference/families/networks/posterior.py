"""The questions that are particular to a posterior over graphs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from torch.distributions import Distribution

from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.drawing import Arrow, Drawing
from epicurus.models.families.networks.fillings import Budgeted
from epicurus.models.families.networks.graphs import Graph, NetworkSet
from epicurus.models.families.networks.variables import Variables
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import deferred
from epicurus.models.settings import narrow

from .engine import GraphEngine
from .equivalence import EquivalenceClass, equivalence_class
from .questions.asking import OverGraphs

if TYPE_CHECKING:
    import networkx

FAINTEST_EDGE = 0.05
"""By default, a drawing leaves out edges that are less probable than this."""


class NetworkPosterior(OverGraphs):
    """A posterior over graphs. Its evidence is that of the whole table, and `loo` scores whole rows.

    `marginals` is parent × child, and `predict` gives the column that the new rows lack, or else the last. Any other
    value that is missing in them, or that is none of its column's states, is summed out.

    Examples
    --------
    >>> table = pd.DataFrame({"rain": [0, 1] * 10, "wet": [0, 1] * 10})
    >>> float(ep.infer(ep.Model(ep.Networks()), table).marginals().loc["rain", "wet"].round(2))
    0.5
    """

    _problem: BoundModel

    @property
    def _graphs(self) -> NetworkSet:
        return narrow(self._problem.hypotheses, NetworkSet)

    @property
    def _variables(self) -> Variables:
        return narrow(self._problem.labels, Variables)

    def _average_prediction(self, x: Data) -> Distribution:
        engine = self._engine
        if not isinstance(engine, GraphEngine):
            return super()._average_prediction(x)
        average = Budgeted(deferred(engine.predict), engine.require_budget_for_rows)
        return engine.untracked(lambda: self._problem.prediction(x, average))

    @property
    def notes(self) -> list[str]:
        """Sentences that name the columns that were cut into bins, and those that are constant and so have no edges."""
        return self._variables.notes

    def summary(self) -> list[str]:
        """What the posterior is over, its evidence, and the columns that were cut into bins or are constant.

        Returns
        -------
        list of str
            The lines that head it when it is printed.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Networks()), {"dose": [0.5, 1.5, 2.5], "site": [7, 7, 7]}).summary()[-1]
        "constant, and so without edges: 'site'"
        """
        return [*super().summary(), *self.notes]

    def states(self, variable: Hashable) -> list[Hashable] | None:
        """The values of a discrete variable, in the order of a prediction's `probs`.

        Parameters
        ----------
        variable : hashable
            A column's name.

        Returns
        -------
        list or None
            An interval is text, and under `missing="state"` a blank is None. A continuous variable has no list.

        Examples
        --------
        >>> table = {"sky": ["sun", "rain", None], "wet": [0, 1, 1]}
        >>> ep.infer(ep.Model(ep.Networks(missing="state")), table).states("sky")
        ['rain', 'sun', None]
        """
        return self._variables.states(self._graphs.position(variable))

    @property
    def classes(self) -> list[Hashable] | None:
        """The states of the last variable, which `predict` takes unless the rows lack another."""
        return self.states(self._graphs.names[-1])

    def equivalence_class(self, graph: Hypothesis | Graph | None = None) -> EquivalenceClass:
        """Which of a graph's edges such data can orient, given its interventions.

        Parameters
        ----------
        graph : Hypothesis or list of (parent, child), optional
            By default, the MAP.

        Returns
        -------
        EquivalenceClass
            With lists of the `directed` and the `undirected` edges.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Networks()), {"a": [0, 1], "b": [0, 1], "c": [0, 1]})
        >>> posterior.equivalence_class([("a", "b"), ("b", "c")]), posterior.equivalence_class([("a", "b"), ("c", "b")])
        (a -- b, b -- c, a -> b, c -> b)
        """
        h = self.map() if graph is None else self.hypothesis(graph)
        return equivalence_class(self._graphs, h.code, self._problem.x)

    def drawing(self, least: float = FAINTEST_EDGE) -> Drawing:
        """The probable edges, as boxes and arrows.

        Parameters
        ----------
        least : float
            Edges that are less probable are left out.

        Returns
        -------
        Drawing
            Its `edges` are (parent, child, text, probability).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10})
        >>> [edge[:3] for edge in posterior.drawing().edges]
        [('rain', 'wet', '0.50'), ('wet', 'rain', '0.50')]
        """
        chances = self.marginals().stack()
        shown = chances[chances >= least].items()
        arrows = [Arrow(parent, child, f"{chance:.2f}", chance) for (parent, child), chance in shown]
        return self._graphs.with_arrows(arrows)

    def to_dot(self, least: float = FAINTEST_EDGE) -> str:
        """The probable edges, shaded by their probability, in Graphviz's language.

        Parameters
        ----------
        least : float
            Edges that are less probable are left out.

        Returns
        -------
        str

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10}).to_dot().count("->")
        2
        """
        return self.drawing(least).to_dot()

    def to_networkx(self, least: float = FAINTEST_EDGE) -> networkx.DiGraph:
        """The probable edges as a graph.

        Parameters
        ----------
        least : float
            Edges that are less probable are left out.

        Returns
        -------
        networkx.DiGraph
            An edge's `weight` is its probability.

        Examples
        --------
        >>> graph = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10}).to_networkx()
        >>> round(graph["rain"]["wet"]["weight"], 2)
        0.5
        """
        return self.drawing(least).to_networkx()
