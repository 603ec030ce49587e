"""Draws of a module's weights, from a grid or from its continuous limit."""

import pandas as pd
from torch import Tensor, nn

from epicurus.inference.draws.draws import Draws
from epicurus.inference.draws.parameters.base import Sample
from epicurus.models.data.frames import Data
from epicurus.models.families.weight_grid.space import WeightGrid
from epicurus.models.families.weight_grid.weights import WeightSet
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow


class WeightDraws(Draws):
    """Draws that each give every weight of a module a value.

    Examples
    --------
    >>> model = ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [-1, 0, 1, 2]), likelihood=ep.likelihoods.Normal(0.1))
    >>> ep.infer(model, [0, 1, 2], [-1.0, 1.0, 3.0]).draws(2).weights.tolist()
    [[2.0, -1.0], [2.0, -1.0]]
    """

    @property
    def _grid(self) -> WeightSet:
        return narrow(self._answers.problem.hypotheses, WeightSet)

    @property
    def _is_continuous(self) -> bool:
        return self._answers.drawn.codes.is_floating_point()

    @property
    def weights(self) -> Tensor:
        """Of shape (draws, weights)."""
        return self._grid.weights(self._answers.drawn.codes).clone()

    def parameters(self) -> dict[str, Tensor]:
        """The mean over the draws of each of the module's trainable parameters.

        Returns
        -------
        dict
            By name, each in the parameter's own shape.

        Examples
        --------
        >>> list(ep.infer(ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [0, 1])), [1, 2], [0, 1]).draws().parameters())
        ['weight', 'bias']
        """
        return self._grid.parameters(self.weights.mean(0))

    @computing()
    def module(self, draw: int = 0) -> nn.Module:
        """A float64 copy of the module with one draw's weights.

        Parameters
        ----------
        draw : int

        Returns
        -------
        torch.nn.Module

        Examples
        --------
        >>> ep.infer(ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [0, 1])), [1, 2], [0, 1]).draws().module()
        Linear(in_features=1, out_features=1, bias=True)
        """
        check_count("draw", draw, -len(self), len(self) - 1)
        return self._grid.loaded(narrow(self._answers.problem.model.space, WeightGrid).module, self.weights[draw])

    def marginals(self) -> pd.Series | pd.DataFrame:
        """The share of the draws in which each weight has each value of the grid.

        Returns
        -------
        DataFrame
            Weights × values. Continuous weights have their mean and sd instead.

        Examples
        --------
        >>> model = ep.Model(ep.WeightGrid(torch.nn.Linear(1, 1), [0, 1, 2]))
        >>> ep.infer(model, [1, 2], [0, 1]).draws().marginals().shape
        (2, 3)
        """
        if not self._is_continuous:
            return super().marginals()
        weights = pd.DataFrame(self.weights.numpy(), columns=self._names)
        return pd.DataFrame({"mean": weights.mean(), "sd": weights.std()})

    @property
    def _names(self) -> pd.Index:
        return pd.Index(self._grid.names, name="weight")

    def _samples(self, x: Data | None = None) -> dict[str, Sample]:
        return super()._samples(x) | {"weights": Sample(self.weights, [self._names])}

    def _summary(self) -> str:
        return f"mean {self._grid.show(self.weights.mean(0))}" if self._is_continuous else super()._summary()
