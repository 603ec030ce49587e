"""The questions that are particular to a posterior over graphs."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.drawing import Arrow, Box, Drawing
from epicurus.models.families.networks.variables import States
from epicurus.models.logspace import double
from epicurus.models.settings import check_whole


@dataclass(frozen=True)
class EquivalenceClass:
    """The graphs that no amount of such data can tell apart: they share `directed`, and differ in `undirected`."""

    directed: list[tuple[Any, Any]]
    undirected: list[tuple[Any, Any]]

    def __repr__(self) -> str:
        parts = [f"{a} -> {b}" for a, b in self.directed] + [f"{a} -- {b}" for a, b in self.undirected]
        return ", ".join(parts) or "no edges"


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo estimate."""

    value: Tensor
    standard_error: Tensor


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """Averages over exact draws of graphs: each different one, and how often it was drawn."""

    problem: BoundModel
    codes: Tensor
    counts: Tensor

    def _ratio(self, log_weights: Tensor, values: Tensor) -> Estimate:
        """The mean of `values` under the draws reweighted, and its error by the delta method."""
        shape = (-1, *[1] * (log_weights.dim() - 1))
        weights = (log_weights + self.counts.log().view(shape)).softmax(0)
        mean = (weights * values).sum(0)
        return Estimate(mean, (weights**2 / self.counts.view(shape) * (values - mean) ** 2).sum(0).sqrt())

    @torch.no_grad()
    def predict(self, x: Any) -> Estimate:
        """The probability of each state of the column that x lacks, or its mean if it is continuous."""
        variables: Any = self.problem.labels
        column, rows, log_widths = variables.fillings(x, self.problem.y)
        estimates = []
        for some in rows.split(max(1, (1 << 22) // (len(self.codes) * rows.shape[1]))):
            joint = self.problem.predictive(self.codes, some.flatten(0, 1)).view(-1, *some.shape[:2]) + log_widths
            if isinstance(variables, States):
                estimates.append(self._ratio(joint.logsumexp(-1, keepdim=True), joint.softmax(-1)))
            else:
                means = variables.locations[column] + variables.scales[column] * (
                    joint.softmax(-1) * some[..., column]
                ).sum(-1)
                estimates.append(self._ratio(joint.logsumexp(-1), means))
        return Estimate(
            *(torch.cat([getattr(each, name) for each in estimates]) for name in ("value", "standard_error"))
        )

    @torch.no_grad()
    def loo(self) -> Estimate:
        """log P(row | the other rows), as 1 over the mean of 1 / P(row | graph, the other rows)."""
        problem, draws = self.problem, self.counts.sum()
        sums = torch.full((2, problem.rows), -math.inf, dtype=torch.float64)
        step = max(1, (1 << 24) // max(problem.rows, 1))
        for codes, counts in zip(self.codes.split(step), self.counts.split(step)):
            inverse = problem.log_without(codes) - problem.log_likelihood(codes)[:, None]
            sums = sums.logaddexp((torch.stack([inverse, 2 * inverse]) + (counts / draws).log()[:, None]).logsumexp(1))
        return Estimate(-sums[0], ((sums[1] - 2 * sums[0]).expm1().clamp(min=0) / draws).sqrt())


class NetworkPosterior(Posterior):
    """A posterior over graphs. Its evidence is that of the whole table, and `loo` scores whole rows."""

    _problem: BoundModel

    def states(self, variable: Any) -> list[Any] | None:
        """The values of a discrete variable, in the order of a prediction's `probs`."""
        variables, graphs = self._problem.labels, self._problem.hypotheses
        return variables.states(graphs.position(variable)) if isinstance(variables, States) else None  # type: ignore[attr-defined]

    @property
    def classes(self) -> list[Any] | None:
        """The states of the last variable, which `predict` takes unless the rows lack another."""
        return self.states(self._problem.labels.names[-1])

    def monte_carlo(self, samples: int = 1000, *, seed: int | None = None) -> MonteCarlo:
        """`predict` and `loo` where the exact ones are over budget: estimates with their standard errors."""
        check_whole("samples", samples, 2)
        codes, counts = torch.tensor([h.code for h in self.sample(samples, seed=seed)]).unique(
            dim=0, return_counts=True
        )
        return MonteCarlo(self._problem, codes, double(counts))

    def equivalence_class(self, graph: Any = None) -> EquivalenceClass:
        """The class of a graph, by default the MAP, given the interventions in the data (Hauser and Bühlmann, 2012)."""
        names, code = self._problem.labels.names, (self.map() if graph is None else self.hypothesis(graph)).code
        every, targets = range(len(names)), self._problem.x.numpy()
        arrows = {(a, b) for a in every for b in every if code[b] >> a & 1}
        linked = arrows | {(b, a) for a, b in arrows}
        known = {(a, b) for a, b in arrows if np.any(targets[:, a] != targets[:, b])}

        def protected(a: int, b: int) -> bool:
            into_b = [c for c in every if (c, b) in arrows and c != a]
            lines = [c for c in into_b if (a, c) in linked and not {(a, c), (c, a)} & arrows]
            return (
                any((c, a) in arrows and (c, b) not in linked for c in every)
                or any((a, c) not in linked or (a, c) in arrows for c in into_b)
                or any(pair not in linked for pair in itertools.combinations(lines, 2))
            )

        edges = sorted(arrows)
        while loose := {edge for edge in arrows - known if not protected(*edge)}:
            arrows -= loose
        named = {(names[a], names[b]): (a, b) in arrows for a, b in edges}
        return EquivalenceClass([edge for edge in named if named[edge]], [edge for edge in named if not named[edge]])

    def drawing(self, least: float = 0.05) -> Drawing:
        chances = self.marginals().stack()
        edges = [Arrow(a, b, f"{chance:.2f}", chance) for (a, b), chance in chances[chances >= least].items()]
        return Drawing({name: Box(str(name)) for name in self._problem.labels.names}, edges)

    def to_dot(self, least: float = 0.05) -> str:
        """The edges of at least this probability, shaded by it, in Graphviz's language."""
        return self.drawing(least).to_dot()

    def to_networkx(self, least: float = 0.05) -> Any:
        """The edges of at least this probability, which is each one's `weight`."""
        return self.drawing(least).to_networkx()
