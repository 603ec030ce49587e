"""An expert's knowledge of a network, as a prior over its edges."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, changed_settings, check_range

from .space import NetworkSet, edge_list


@dataclass(frozen=True, eq=False)
class Edges(Prior):
    """Independent evidence on each edge, restricted to acyclic graphs and normalised. An edge is (parent, child).

    - `beliefs`: edge → probability, taken as odds of p : 1 - p. Other edges have even odds.
    - `required` and `forbidden`: edges. In a forbidden edge, None stands for any variable.
    - `tiers`: lists of variables, earliest first. No edge runs back to an earlier tier.
    - `expert`: a graph. Each edge added to it or missing from it costs `nats`, so a reversal costs twice that.
    - `penalty`: nats for every edge.
    """

    beliefs: Mapping[tuple[Any, Any], Parameter] = field(default_factory=dict)
    _: KW_ONLY
    required: Any = ()
    forbidden: Any = ()
    tiers: Sequence[Sequence[Any]] = ()
    expert: Any = None
    nats: Parameter = 1.0
    penalty: Parameter = 0.0

    def __post_init__(self) -> None:
        for edge in edge_list(list(self.beliefs)):
            check_range(f"the belief in {edge}", self.beliefs[edge], 0, 1, closed=True)
        for name in ("nats", "penalty"):
            check_range(name, getattr(self, name), -math.inf, math.inf)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"graph"})

    def _bans(self, graphs: NetworkSet) -> dict[tuple[int, int], str]:
        """Why each edge that cannot occur cannot."""
        every = range(graphs.width)
        tiers = [list(map(graphs.position, [tier] if isinstance(tier, str) else tier)) for tier in self.tiers]
        if len(set(itertools.chain(*tiers))) < sum(map(len, tiers)):
            raise EpicurusError("a variable is listed twice in the tiers")
        bans = {
            (i, j): "runs back in time" for early, late in itertools.combinations(tiers, 2) for i in late for j in early
        }
        for ends in edge_list(self.forbidden) + [edge for edge, belief in self.beliefs.items() if belief == 0]:
            parents, children = (every if end is None else [graphs.position(end)] for end in ends)
            bans |= dict.fromkeys(itertools.product(parents, children), "is forbidden")
        return bans

    def matrices(self, graphs: NetworkSet) -> tuple[Tensor, Tensor]:
        """The log weight of each edge being absent, and being present: both parent × child."""
        absent = torch.zeros(graphs.width, graphs.width, dtype=torch.float64)
        present = absent - double(self.penalty, "cpu")
        if self.expert is not None:
            drawn = absent.clone()
            for parent, child in edge_list(self.expert):
                drawn[graphs.position(parent), graphs.position(child)] = 1
            present = present + (2 * drawn - 1) * double(self.nats, "cpu")
        for (parent, child), belief in self.beliefs.items():
            if 0 < belief < 1:
                present[graphs.position(parent), graphs.position(child)] += double(belief, "cpu").logit()
        bans, required = self._bans(graphs), edge_list(self.required)
        required += [edge for edge, belief in self.beliefs.items() if belief == 1]
        try:
            graphs.find(required)
        except EpicurusError as error:
            raise EpicurusError(f"no graph has all the required edges: {error}") from None
        for parent, child in required:
            edge = graphs.position(parent), graphs.position(child)
            if edge in bans:
                raise EpicurusError(f"the edge {parent} -> {child} is required, but it {bans[edge]}")
            absent[edge] = -math.inf
        for edge in bans:
            present[edge] = -math.inf
        return absent, present

    def bind(self, problem: Problem) -> LogWeight:
        return partial(_log_weight, problem.hypotheses, *self.matrices(problem.hypotheses))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        text = changed_settings(self).replace("beliefs={}, ", "").replace("beliefs={}", "")
        return text if len(text) < 200 else "Edges(...)"


def _log_weight(graphs: NetworkSet, absent: Tensor, present: Tensor, codes: Tensor) -> Tensor:
    return torch.where(graphs.adjacency(codes) > 0, present.to(codes.device), absent.to(codes.device)).sum((1, 2))
