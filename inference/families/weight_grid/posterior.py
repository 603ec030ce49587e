"""The questions that are particular to a posterior over a module's weights."""

from torch import nn

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.families.weight_grid.space import WeightGrid
from epicurus.models.families.weight_grid.weights import WeightSet
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow

from .draws import WeightDraws


class WeightPosterior(Posterior):
    """A posterior over a module's weights. `marginals` is weights × values.

    Examples
    --------
    >>> model = ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [-1, 0, 1, 2]), likelihood=ep.likelihoods.Normal(0.1))
    >>> ep.infer(model, [0, 1, 2], [-1.0, 1.0, 3.0]).marginals().idxmax(axis=1).to_dict()
    {'weight[0, 0]': 2.0, 'bias[0]': -1.0}
    """

    _problem: BoundModel
    _draws_kind = WeightDraws

    @computing()
    def module(self, h: object = None) -> nn.Module:
        """A float64 copy of the module with a hypothesis's weights.

        Parameters
        ----------
        h : Hypothesis, module, state dict or list of weights, optional
            By default, the MAP.

        Returns
        -------
        torch.nn.Module

        Examples
        --------
        >>> model = ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [-1, 0, 1, 2]), likelihood=ep.likelihoods.Normal(0.1))
        >>> ep.infer(model, [0, 1, 2], [-1.0, 1.0, 3.0]).module()(torch.tensor([[5.0]]).double()).item()
        9.0
        """
        grid = narrow(self._problem.hypotheses, WeightSet)
        chosen = self.map() if h is None else self.hypothesis(h)
        return grid.loaded(narrow(self._problem.model.space, WeightGrid).module, grid.weights(chosen.codes[0]))
