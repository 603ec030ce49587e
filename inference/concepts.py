"""The question that every family of concepts shares: how many hypotheses the data leaves."""

from dataclasses import replace

from epicurus.models.bound import BoundModel
from epicurus.models.errors import ImpossibleData
from epicurus.models.likelihoods.classes import NoiseFree
from epicurus.models.priors.penalties import Uniform
from epicurus.models.runtime import computing

from .posterior import Posterior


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
        model = replace(problem.model, prior=Uniform(), likelihood=NoiseFree())
        try:
            return self._origin.solver.solve(replace(problem, model=model)).possible()
        except ImpossibleData:
            return 0
