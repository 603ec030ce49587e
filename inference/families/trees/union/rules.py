"""One row's way through the trees of a part, with the branches numbered as in the whole."""

from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.models.families.trees import TreeSet
from epicurus.models.families.trees.resolutions import NestedTrees
from epicurus.models.settings import narrow

from ..rules import ListedPaths, Rule, SummedPaths, paths_of


class PartPaths:
    """The paths of the one row in x, under the solution of one of the parts of some trees."""

    def __init__(self, trees: NestedTrees, engine: Engine, x: Tensor) -> None:
        part = trees.parts.index(narrow(engine.hypotheses, TreeSet))
        self._paths = paths_of(engine, trees.rows_in_part(part, x))
        tests = (trees.whole_choices(part)[1:] - 1).tolist()
        self._whole = [2 * test + fails for test in tests for fails in (0, 1)]
        self._own = {whole: own for own, whole in enumerate(self._whole)}

    def weight(self, rule: Rule) -> float:
        """The part's posterior probability of a rule, which is 0 if it lacks one of the tests."""
        if not rule <= self._own.keys():
            return 0.0
        return self._paths.weight(Rule(map(self._own.__getitem__, rule)))

    def likely_rules(self, count: int) -> list[Rule]:
        """So many of the part's heavy rules."""
        return [Rule(map(self._whole.__getitem__, rule)) for rule in self._paths.likely_rules(count)]

    def expected_variance(self) -> float:
        """The part's posterior mean of the variance that the row's leaf predicts."""
        return self._paths.expected_variance()


def paths_among(trees: TreeSet, engine: Engine, x: Tensor) -> SummedPaths | ListedPaths | PartPaths:
    """The paths of the one row in x, under one of the `components` of a posterior over some trees."""
    return paths_of(engine, x) if engine.hypotheses is trees else PartPaths(narrow(trees, NestedTrees), engine, x)
