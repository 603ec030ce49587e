"""The question that is particular to formulas: which Boolean functions they compute."""

import numpy as np
import pandas as pd
import torch

from epicurus.inference.algorithms.ranking import ranked
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import CELLS
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow

from .behaviours import distinct_behaviours, packed
from .cells import Cells
from .engine import FormulaEngine
from .sizing import training_behaviours
from .spelling import Speller


class FormulaPosterior(ConceptPosterior):
    """A posterior over formulas.

    Examples
    --------
    >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 0, 1] * 3})
    >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] > x["b"]).map()
    a and not b
    """

    @computing()
    def functions(self, k: int = 5) -> pd.DataFrame:
        """The most probable Boolean functions, each summed over all the formulas that compute it.

        With more than four inputs, formulas count as one function if they agree on the training rows.

        Parameters
        ----------
        k : int
            How many.

        Returns
        -------
        DataFrame
            Best first, with the columns formula, a shortest one for the function, and probability. It has fewer than k
            rows if the other functions have probability zero.

        Examples
        --------
        >>> x = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 0, 1] * 3})
        >>> ep.infer(ep.Model(ep.Formulas(3)), x, x["a"] > x["b"]).functions(1).round(2)
               formula  probability
        0  a and not b         0.88
        """
        check_count("k", k)
        cells = Cells(training_behaviours(self._problem, self._engine.resources))
        functions, function_of_cell = distinct_behaviours(cells.bits)
        chances = np.zeros(len(functions))
        for share, engine in self._engine.components():
            if isinstance(engine, FormulaEngine):
                chances += share * np.bincount(function_of_cell, engine.log_chances.exp().numpy())
            else:
                chances += share * _by_listing(engine, cells.behaviours.points, functions)

        _, first_cells = np.unique(function_of_cell, return_index=True)
        shortest = cells.sizes.numpy()[first_cells]
        possible = np.flatnonzero(chances)
        formulas = narrow(self._problem.hypotheses, FormulaSet)
        speller = Speller(cells.behaviours)
        rows = []
        for function in possible[ranked(np.log(chances[possible]), shortest[possible])[:k]]:
            symbols = next(speller.every(int(shortest[function]), functions[function]))
            rows.append((Hypothesis(self._problem, formulas.padded(symbols)), chances[function]))
        return pd.DataFrame(rows, columns=["formula", "probability"])


def _by_listing(engine: Engine, points: np.ndarray, functions: np.ndarray) -> np.ndarray:
    """The probability of each of the functions, which are behaviours on the points, from a visit to every formula."""
    formulas = narrow(engine.hypotheses, FormulaSet)
    log_total = engine.log_evidence.item() + engine.log_normaliser
    blocks = formulas.blocks(max(CELLS // (engine.problem.cells + len(points) * formulas.effort), 1))
    behaviours = [functions]
    chances: list[np.ndarray] = [np.zeros(len(functions))]
    for codes in blocks:
        log_joint = torch.add(*engine.log_terms(codes.to(engine.resources.device))).cpu()
        bits, position = distinct_behaviours(packed(formulas.evaluate(codes, torch.from_numpy(points)).numpy()))
        behaviours.append(bits)
        chances.append(np.bincount(position, (log_joint - log_total).exp().numpy()))
    # Behaviours are numbered as they first occur, so the functions keep their order.
    _, position = distinct_behaviours(np.vstack(behaviours))
    return np.bincount(position, np.concatenate(chances))
