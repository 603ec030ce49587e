"""What every family of concepts shares: how many hypotheses the data leaves, and which label is the positive one."""

from dataclasses import replace

import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.errors import EpicurusError, ImpossibleData
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.priors.penalties import Uniform
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow

from .engine import Engine
from .posterior import Posterior

COMPARED_ROWS = 32
SAME_PROBABILITY = 1e-9


class ConceptPosterior(Posterior):
    """A posterior over hypotheses that the data can refute: those of `Explicit`, `Conjunctions` and `Formulas`.

    Examples
    --------
    >>> ep.infer(ep.Model(ep.Explicit({"small": {1, 2}, "odd": {1, 3}})), [1, 2], [True, False]).map()
    odd
    """

    _problem: BoundModel

    @computing()
    def version_space_size(self) -> int:
        """The number of hypotheses that no label refutes, whatever this model's prior and noise.

        Returns
        -------
        int
            Exact, however large.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).version_space_size()
        6
        """
        problem = self._problem
        if not gives_labels(problem):
            raise EpicurusError("only hypotheses that give labels have a version space, and these give numbers")
        model = replace(problem.model, prior=Uniform(), likelihood=NoiseFree())
        try:
            return self._origin.solver.solve(replace(problem, model=model)).possible()
        except ImpossibleData:
            return 0


def gives_labels(problem: BoundModel) -> bool:
    """Whether the hypotheses say what each row's label is, as opposed to giving it a number or a group."""
    return not {"label", "extension"}.isdisjoint(problem.model.likelihood.takes)


@computing()
def direction_matters(problem: BoundModel, engine: Engine, opposite: Engine) -> bool:
    """Whether the answer depends on which label is positive, given both solutions, whose evidences tie.

    It does if H is of concepts, which would then stand for one label or the other by chance, unless H has the negation
    of each. Otherwise the two are compared by their predictions for rows from all over the data.
    """
    supplies = problem.model.space.supplies
    if "label" in supplies and "negations" not in supplies:
        return True
    inputs = problem.x[:: problem.rows // COMPARED_ROWS + 1]
    chances, others = (narrow(each.predict(inputs), Tensor).softmax(-1) for each in (engine, opposite))
    return not torch.allclose(chances, others.flip(-1), rtol=0, atol=SAME_PROBABILITY)
