"""The question that is particular to formulas: which Boolean functions they compute."""

import numpy as np
import pandas as pd
import torch

from epicurus.inference.concepts import ConceptPosterior
from epicurus.models.errors import EpicurusError
from epicurus.models.problem import Hypothesis

from .behaviours import distinct_behaviours
from .engine import FormulaEngine
from .spelling import Speller


class FormulaPosterior(ConceptPosterior):
    """A posterior over formulas."""

    @torch.no_grad()
    def functions(self, k: int = 5) -> pd.DataFrame:
        """The k most probable Boolean functions, each summed over its formulas, and the shortest of those.

        With more than four inputs, formulas count as one function if they agree on the training rows.
        """
        engine = self._engine
        if not isinstance(engine, FormulaEngine):
            raise EpicurusError("functions needs the engine for formulas: use a size prior, and engine='auto'")
        bits, position = distinct_behaviours(engine.cells.bits)
        chances = np.bincount(position, engine.log_chances.exp().numpy())
        speller = Speller(engine.behaviours)
        rows = []
        for function in np.argsort(-chances.round(14), kind="stable")[: min(k, np.count_nonzero(chances))]:
            symbols = next(speller.every(int(engine.cells.sizes[(position == function).argmax()]), bits[function]))
            rows.append((Hypothesis(self._problem, engine.hypotheses.padded(symbols)), chances[function]))
        return pd.DataFrame(rows, columns=["formula", "probability"])
