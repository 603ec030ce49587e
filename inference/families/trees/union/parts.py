"""A problem on trees, taken apart into those that the tree engine solves."""

from typing import NamedTuple

from torch import Tensor

from epicurus.models.bound import BoundModel, ModelParts
from epicurus.models.families.trees import Trees, TreeSet
from epicurus.models.families.trees.resolutions import NestedTrees
from epicurus.models.likelihoods.one_of import OneOf, under_each
from epicurus.models.settings import narrow


class TreePart(NamedTuple):
    """One resolution, by its number, under one likelihood. `log_share` is that likelihood's."""

    resolution: int
    log_share: Tensor
    problem: BoundModel


def has_parts(model: ModelParts) -> bool:
    """Whether a model of trees, with its settings filled in, averages over resolutions or likelihoods."""
    return narrow(model.space, Trees).resolutions is not None or isinstance(model.likelihood, OneOf)


def nested(trees: TreeSet) -> NestedTrees:
    """Any trees as a union, if only of one part."""
    return trees if isinstance(trees, NestedTrees) else NestedTrees([trees.attributes], trees.x, [trees.depth])


def parts_of(problem: BoundModel) -> list[TreePart]:
    """Each resolution under each likelihood."""
    trees = problem.hypotheses
    by_resolution = [problem]
    if isinstance(trees, NestedTrees):
        by_resolution = [trees.restricted(problem, number) for number in range(len(trees.parts))]
    return [TreePart(number, *term) for number, own in enumerate(by_resolution) for term in under_each(own)]


def names_of(parts: list[TreePart]) -> list[str]:
    """The parts in words. The likelihood is named only if there are several."""
    names = []
    for part in parts:
        model = part.problem.model
        space = narrow(model.space, Trees)
        words = [f"depth {space.max_depth}"]
        if space.thresholds is not None:
            words.append("1 threshold" if space.thresholds == 1 else f"{space.thresholds} thresholds")
        if len(parts) > parts[-1].resolution + 1:
            words.append(str(model.likelihood))
        names.append(", ".join(words))
    return names
