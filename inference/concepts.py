"""The question that every family of concepts shares: how many hypotheses the data leaves."""

from dataclasses import replace

from epicurus.models.bound import BoundModel
from epicurus.models.errors import ImpossibleData
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.priors.penalties import Uniform

from .posterior import Posterior


class ConceptPosterior(Posterior):
    """A posterior over hypotheses that the data can refute."""

    _problem: BoundModel

    def version_space_size(self) -> int:
        """The exact number of hypotheses that no label refutes, whatever this model's prior and noise."""
        problem = self._problem
        model = replace(problem.model, prior=Uniform(), likelihood=NoiseFree())
        try:
            return self._origin.solver.solve(replace(problem, model=model)).possible()
        except ImpossibleData:
            return 0
