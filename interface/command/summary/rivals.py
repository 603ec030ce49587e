"""The MAP's rivals, grouped so that each differs from it in substance, and told by how it differs."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import singledispatch

import torch

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.analysis.totals import group_probabilities
from epicurus.inference.families.conjunctions import ConjunctionPosterior
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.families.formulas import FormulaPosterior
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.subsets import SubsetPosterior
from epicurus.inference.families.trees import TreePosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.errors import OverBudget
from epicurus.models.families.curves.codes import SHAPE
from epicurus.models.families.curves.segment_set import SegmentSet
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow

from . import differences
from .equivalents import equivalent_graphs, partition, questioned_columns
from .words import directions_in, joined, percentage

CANDIDATES = 50
"""How many of the most probable hypotheses are grouped, where many may be one answer."""
MOST_VARIABLES_SEARCHED = 12
"""With more, each next best graph takes so long that only those asked for are grouped."""
MOST_GRAPHS = 200
"""Of one class. A larger class gets a lower bound."""
THE_MAP = "the MAP"
OUTWEIGHED = "An answer adds up several hypotheses, so here another outweighs the one that holds the MAP."


@dataclass(frozen=True)
class Rival:
    """One answer, which may be several hypotheses. Its probability is NaN where the evidence is over the budget."""

    difference: str
    probability: float
    remark: str = ""
    is_lower_bound: bool = False


@dataclass(frozen=True)
class Rivals:
    """The MAP's own answer first, and then the others, best first. `grouping` says what counts as one answer.

    Formulas and curves are told in full, and not by how they differ, so their likeliest answer is first.
    """

    rows: Sequence[Rival]
    grouping: str = ""
    remarks: str = ""
    """The heading of the rows' remarks."""

    def are_tied(self, rival: Rival) -> bool:
        """Whether another answer is just as probable as the MAP's."""
        own = self.rows[0]
        if rival is own or not rival.probability > 0 or not own.probability > 0:
            return False
        best = math.log(own.probability)
        return abs(math.log(rival.probability) - best) <= 1000 * tolerance(best)


def rivals_of(posterior: Posterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    """Up to `most` answers, given the most probable hypotheses."""
    with computing():
        found = _rivals(posterior, top, most)
    if not found.rows:
        return found
    own, *others = found.rows
    # Rounding keeps tied answers in the order of the search, which has the simplest first.
    others.sort(key=lambda rival: -float(f"{rival.probability:.9g}"))
    found = replace(found, rows=[own, *others][:most])
    if any(rival.probability > own.probability and not found.are_tied(rival) for rival in found.rows):
        return replace(found, grouping=f"{found.grouping} {OUTWEIGHED}")
    return found


def _candidates(posterior: Posterior, top: Sequence[Hypothesis]) -> Sequence[Hypothesis]:
    with suppress(OverBudget):
        return posterior.top(CANDIDATES) if len(top) < CANDIDATES else top
    return top


def _grouped(hypotheses: Iterable[Hypothesis], key: Callable[[Hypothesis], Hashable]) -> list[list[Hypothesis]]:
    groups: dict[Hashable, list[Hypothesis]] = {}
    for h in hypotheses:
        groups.setdefault(key(h), []).append(h)
    return list(groups.values())


def _one_by_one(posterior: Posterior, top: Sequence[Hypothesis], tell: Callable[[Hypothesis], str]) -> Rivals:
    return Rivals([Rival(THE_MAP if h is top[0] else tell(h), posterior.score(h).probability) for h in top])


@singledispatch
def _rivals(posterior: Posterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    return _one_by_one(posterior, top, lambda h: h.brief)


@_rivals.register
def _of_subsets(posterior: SubsetPosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    return _one_by_one(posterior, top, lambda h: differences.of_parts(top[0].definition, h.definition))


@_rivals.register
def _of_conjunctions(posterior: ConjunctionPosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    def conditions(h: Hypothesis) -> list[str]:
        return [posterior.hypothesis({name: value}).brief for name, value in h.definition.items()]

    def tell(h: Hypothesis) -> str:
        if h.definition is None or top[0].definition is None:  # The empty concept has no conditions to compare.
            return f"in its place: {h.brief}"
        return differences.of_parts(conditions(top[0]), conditions(h))

    return _one_by_one(posterior, top, tell)


@_rivals.register
def _of_formulas(posterior: FormulaPosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    functions = posterior.functions(most)
    rows = [
        Rival(formula.brief, probability, differences.of_labels(functions["formula"][0], formula))
        for formula, probability in functions.itertuples(index=False)
    ]
    rows[0] = replace(rows[0], remark="")
    grouping = "Formulas that give the same labels are one answer, which is shown by the shortest of them."
    return Rivals(rows, grouping, "beside the first")


@_rivals.register
def _of_trees(posterior: TreePosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    candidates = _candidates(posterior, top)
    groups = _kinds_of_trees(candidates)
    if len(groups) < most:  # The best trees are often all one kind. Draws reach other kinds.
        drawn = list(set(posterior.sample(CANDIDATES, seed=0)).difference(candidates))
        chances = group_probabilities(posterior, [[h.code] for h in drawn])
        candidates = [*candidates, *(h for *_, h in sorted((-p, h.code, h) for p, h in zip(chances, drawn)))]
        groups = _kinds_of_trees(candidates)
    totals = group_probabilities(posterior, [[h.code for h in group] for group in groups])
    is_cut_short = len(candidates) < posterior.size
    rows = [
        Rival(differences.of_trees(top[0], group[0]), total, f"{len(group):,}", is_cut_short)
        for group, total in zip(groups, totals)
    ]
    own = THE_MAP if len(groups[0]) == 1 else f"{THE_MAP}, and trees that sort the training rows just as it does"
    rows[0] = replace(rows[0], difference=own)
    grouping = "Trees that differ only in their thresholds or values are one rival, which is shown by the best of them."
    if is_cut_short:
        grouping += f" Only {len(candidates):,} probable trees were counted, so a + marks a lower bound."
    return Rivals(rows, grouping, "trees")


def _kinds_of_trees(trees: Sequence[Hypothesis]) -> list[list[Hypothesis]]:
    """The trees with the first one's leaves, and then the others by the columns that they ask about."""
    own, *others = _grouped(trees, partition)
    by_best = {alike[0]: alike for alike in others}
    return [own, *([h for best in bests for h in by_best[best]] for bests in _grouped(by_best, questioned_columns))]


@_rivals.register
def _of_networks(posterior: NetworkPosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    candidates = _candidates(posterior, top) if len(top[0].code) <= MOST_VARIABLES_SEARCHED else top
    groups = _grouped(candidates, lambda h: repr(posterior.equivalence_class(h)))
    classes = [posterior.equivalence_class(group[0]) for group in groups]
    members = [equivalent_graphs(group[0], each, MOST_GRAPHS) for group, each in zip(groups, classes)]
    rows = []
    for each, graphs, total in zip(classes, members, group_probabilities(posterior, members)):
        is_cut_short = len(graphs) >= MOST_GRAPHS
        difference = THE_MAP if each is classes[0] else differences.of_classes(classes[0], each)
        rows.append(Rival(difference, total, f"{len(graphs)}{' or more' * is_cut_short}", is_cut_short))
    grouping = (
        "Graphs that such data can never tell apart (Markov-equivalent ones) are one answer. "
        "A -- B is a link that runs one way in some of them, and the other way in others."
    )
    return Rivals(rows, grouping, "graphs")


@_rivals.register
def _of_segments(posterior: SegmentPosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    segments = narrow(top[0].problem.hypotheses, SegmentSet)
    shapes = list(dict.fromkeys(h.code[SHAPE] for h in _candidates(posterior, top)))[: 2 * most]
    settings = torch.cartesian_prod(*map(torch.arange, segments.settings))
    groups = (torch.cat([settings, torch.tensor(shape).long().expand(len(settings), -1)], 1) for shape in shapes)
    totals = group_probabilities(posterior, groups)
    chances = posterior.marginals().to_numpy()
    own, *_ = breaks = [[knot for knot, flag in enumerate(shape) if flag] for shape in shapes]
    rows = []
    for knots, total in zip(breaks, totals):
        new = knots if knots is own else [knot for knot in knots if knot not in own]
        remark = joined(f"{percentage(chances[knot])} after {segments.axis.text(knot)}" for knot in new)
        difference = differences.of_breaks(*([segments.axis.text(knot) for knot in each] for each in (own, knots)))
        rows.append(Rival(difference, total, remark))
    grouping = (
        "The same breaks under different settings, such as how often breaks are expected, are one answer. "
        "The chance of a break at a place also counts the answers that have other breaks as well."
    )
    return Rivals(rows, grouping, "chance of a break there")


@_rivals.register
def _of_curves(posterior: CurvePosterior, top: Sequence[Hypothesis], most: int) -> Rivals:
    """The next best curves differ by one level at one point, so only a direction is a rival in substance."""
    directions = posterior.settings().get("direction")
    if directions is None:
        return Rivals([])
    inputs = posterior.marginals().index.names
    ranked = directions.sort_values(ascending=False, kind="stable")
    rows = [Rival(directions_in(setting, inputs), probability) for setting, probability in ranked.items()]
    return Rivals(rows, "All the curves that run in one direction are one answer. The band shows how they differ.")
