"""The questions that one solution answers, in the user's terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, entropy_of
from epicurus.models.problem import Hypothesis, Problem
from epicurus.models.runtime import computing, deferred, once
from epicurus.models.settings import Settings, check_count

from .engine import Engine
from .score import Score, score_of

BYTES_A_DRAW = 300
BYTES_A_RANKED_HYPOTHESIS = 2000
"""With its place in the search for the next best."""
BYTES_A_CODE_ENTRY = 30
SAME_INFORMATION = 1e-12
"""Nats within which two queries tell the same."""


class Queries(ABC):
    """The half of a `Posterior` that needs only its problem and its engine, and not how they came about."""

    _problem: Problem

    @property
    @abstractmethod
    def _engine(self) -> Engine:
        """The solution."""

    @property
    def engine(self) -> str:
        """The name of the engine that ran."""
        return self._engine.name

    @property
    def why_enumerated(self) -> str | None:
        """Why every hypothesis was visited, or None if a quicker engine ran."""
        return self._engine.why_enumerated

    @property
    def model(self) -> Any:
        """A copy of the model, with every choice that the data made filled in; or the Pyro function."""
        model = self._problem.model
        return model.snapshot() if isinstance(model, Settings) else model

    @property
    def size(self) -> int:
        """|H|, the number of hypotheses."""
        return self._engine.size

    @property
    def rows(self) -> int:
        """The number of examples that were learnt from: with `counts`, each row as many times as it occurred."""
        return self._problem.examples

    @property
    def left_out(self) -> pd.DataFrame:
        """The rows that were not learnt from because they lack a value. Only a network leaves any out.

        It is indexed by their positions in the data, and is True for each value that is missing. So its `len` counts
        the rows, and its `sum()` counts them by column.
        """
        left_out = self._problem.left_out
        return pd.DataFrame(index=pd.RangeIndex(0, name="position")) if left_out is None else left_out.copy()

    @property
    def classes(self) -> list[Hashable] | None:
        """The labels, in the order of a prediction's `probs`. For a concept, the positive one is last."""
        classes = self._problem.labels.classes
        return None if classes is None else list(classes)

    @property
    @computing(gradients=True)
    def log_evidence(self) -> Tensor:
        """log P(y | x), of shape (). It is differentiable in any tensors among the model's settings."""
        return self._engine.log_evidence.clone()

    @property
    def evidence_kind(self) -> str:
        """What the evidence measures: "labels" where it is P(y | x). Only evidences of one kind can be compared."""
        return self._problem.measure.kind

    def _wrap(self, codes: Sequence[Code]) -> list[Hypothesis]:
        return [Hypothesis(self._problem, code) for code in codes]

    @computing()
    def hypothesis(self, definition: object) -> Hypothesis:
        """Look up a member of H.

        Parameters
        ----------
        definition : object
            A `definition`, such as a name or a dict of constraints; or a hypothesis of any posterior of this family.

        Returns
        -------
        Hypothesis

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).hypothesis({"Sky": "Sunny"})
        Sky = Sunny
        """
        hypotheses = self._problem.hypotheses
        if not isinstance(definition, Hypothesis):
            return Hypothesis(self._problem, tuple(hypotheses.find(definition)))
        if definition.problem.hypotheses is hypotheses:
            return Hypothesis(self._problem, definition.code)
        return self.hypothesis(definition.definition)

    @once
    def _map(self) -> Hypothesis:
        return self.top(1)[0]

    def map(self) -> Hypothesis:
        """The maximum a posteriori hypothesis: the most probable one. Of tied ones, the smallest.

        Returns
        -------
        Hypothesis

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).map()
        AirTemp = Warm
        """
        return self._map

    @computing()
    def ties(self) -> int:
        """How many hypotheses share the highest probability. Log scores within about 1e-9 tie.

        Returns
        -------
        int
            1 if the MAP is alone.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).ties()
        6
        """
        return self._engine.ties()

    @computing()
    def maximum_likelihood(self) -> Hypothesis:
        """The hypothesis that fits best, whatever its prior. Of tied ones, the smallest.

        Returns
        -------
        Hypothesis

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Conjunctions(), ep.priors.Complexity(5.0)), *ep.example("enjoysport"))
        >>> posterior.map(), posterior.maximum_likelihood()
        (always, AirTemp = Warm)
        """
        return Hypothesis(self._problem, self._engine.maximum_likelihood())

    @property
    def _bytes_to_rank(self) -> int:
        return BYTES_A_RANKED_HYPOTHESIS + 3 * BYTES_A_CODE_ENTRY * self._problem.hypotheses.width

    @computing()
    def top(self, k: int = 10) -> list[Hypothesis]:
        """The most probable hypotheses.

        Parameters
        ----------
        k : int
            How many.

        Returns
        -------
        list of Hypothesis
            Best first; fewer than k if the others have probability zero.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).top(2)
        [AirTemp = Warm, Sky = Sunny]
        """
        check_count("k", k)
        each = self._bytes_to_rank
        resources = self._engine.resources
        if not resources.allows(memory=k * each):  # Only then is it worth counting H, which may have fewer than k.
            resources.check(f"listing {k:,} hypotheses", "ask for fewer", memory=min(k, self.size) * each)
        return self._wrap(self._engine.top(k)) if k else []

    @computing()
    def table(self, k: int = 10) -> pd.DataFrame:
        """The most probable hypotheses with their scores.

        Parameters
        ----------
        k : int
            How many.

        Returns
        -------
        DataFrame
            With the columns hypothesis, probability, log_likelihood, log_prior and log_joint.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).table().iloc[:, :2]
          hypothesis  probability
        0      heads          0.8
        1       fair          0.2
        """
        rows = []
        for h in self.top(k):
            score = self.score(h)
            rows.append((h.brief, score.probability, score.log_likelihood, score.log_prior, score.log_joint))
        return pd.DataFrame(rows, columns=["hypothesis", "probability", "log_likelihood", "log_prior", "log_joint"])

    @computing(gradients=True)
    def score(self, h: object) -> Score:
        """The log likelihood, the log prior and the posterior probability of one hypothesis.

        Parameters
        ----------
        h : Hypothesis or definition

        Returns
        -------
        Score
            Of floats; or of tensors, if a setting requires a gradient.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1])
        >>> round(posterior.score("fair").probability, 3)
        0.2
        """
        return score_of(self._engine, self.hypothesis(h).codes)

    @computing(gradients=True)
    def predict(
        self, x: Data, rule: Literal["average", "map", "gibbs"] = "average", *, seed: int | None = None
    ) -> Distribution:
        """The distribution of the label of each new row.

        Parameters
        ----------
        x : table or sequence
            New rows.
        rule : {"average", "map", "gibbs"}
            Average over all the hypotheses, use the MAP alone, or use one hypothesis drawn from the posterior.
        seed : int, optional
            For that draw.

        Returns
        -------
        Distribution
            For classes, its `probs` is of shape (rows, classes). For numbers it has `mean` and `stddev`, of shape
            (rows,), and `log_prob`.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1])
        >>> posterior.predict([None]).probs.numpy().round(2)
        array([[0.1, 0.9]])
        """
        if rule == "average":
            return self._average_prediction(x)
        if rule == "map":
            return self.map().predict(x)
        if rule == "gibbs":
            return self.sample(1, seed=seed)[0].predict(x)
        raise EpicurusError(f"rule must be 'average', 'map' or 'gibbs', not {rule!r}")

    def _average_prediction(self, x: Data) -> Distribution:
        engine = self._engine
        if self._problem.labels.predicted == "row":  # A column is read off the rows' densities outside torch.
            return engine.untracked(lambda: self._problem.prediction(x, deferred(engine.predict)))
        return self._problem.prediction(x, deferred(lambda inputs: engine.tracked(lambda: engine.predict(inputs))))

    @computing()
    def information(self, x: Data) -> Tensor:
        """How much the class of each new row is expected to tell about h.

        For a tree and a row with an unknown value, this includes what the class tells about which leaf the row is in.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Tensor
            Nats, of shape (rows,).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"small": {1, 2}, "odd": {1, 3}})), [1], [True])
        >>> posterior.information([2, 4]).numpy().round(3)
        array([0.693, 0.   ])
        """
        if self._problem.labels.predicted != "class":
            raise EpicurusError("information is computed for class labels only, and not for numbers or networks")
        inputs = self._problem.encode(x)
        uncertainty = entropy_of(double(self._engine.predict(inputs)).log_softmax(-1))
        return (uncertainty - double(self._engine.expected_entropy(inputs))).clamp(min=0)

    def next_query(self, pool: Data) -> int:
        """The row whose label it would be best to ask for: the one with the most `information`.

        Parameters
        ----------
        pool : table or sequence

        Returns
        -------
        int
            Its position in the pool; the first, if several tie.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Explicit({"small": {1, 2}, "odd": {1, 3}})), [1], [True]).next_query([4, 2])
        1
        """
        information = self.information(pool)
        if not len(information):
            raise EpicurusError("the pool of queries is empty")
        return int((information >= information.max() - SAME_INFORMATION).nonzero()[0])

    @computing()
    def marginals(self) -> pd.Series | pd.DataFrame:
        """The posterior probability of each piece of a hypothesis: an attribute, an edge and so on by family.

        Returns
        -------
        Series or DataFrame
            Under the user's names.

        Examples
        --------
        >>> model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree())
        >>> ep.infer(model, *ep.example("enjoysport")).marginals().round(2).head(2).to_dict()
        {'Sky': 0.67, 'AirTemp': 0.67}
        """
        return self._problem.hypotheses.tabulate(double(self._engine.tally()))

    def importance(self) -> pd.Series:
        """How much each column matters. Trees, subsets, conjunctions and formulas have it, and unions of them.

        Returns
        -------
        Series
            By column, and about 0 for a column of noise.

        Examples
        --------
        >>> x = pd.DataFrame({"coin": [0, 1] * 10, "age": range(20)})
        >>> ep.infer(ep.Model(ep.Trees(1)), x, x["age"] >= 10).importance().idxmax()
        'age'
        """
        raise EpicurusError(
            "importance is for hypotheses that choose among columns, as trees, subsets, conjunctions and formulas do: "
            "use marginals() for these"
        )

    @computing()
    def sample(self, n: int = 1, *, seed: int | None = None) -> list[Hypothesis]:
        """Independent exact draws from the posterior. No global generator is touched.

        Parameters
        ----------
        n : int
        seed : int, optional

        Returns
        -------
        list of Hypothesis

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 0]).sample(2, seed=0)
        [fair, fair]
        """
        check_count("n", n)
        return self._wrap(self._sample(n, np.random.default_rng(seed))) if n else []

    def _sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        memory = n * (BYTES_A_DRAW + BYTES_A_CODE_ENTRY * self._problem.hypotheses.width)
        self._engine.resources.check(f"drawing {n:,} hypotheses", "ask for fewer", memory=memory)
        return self._engine.sample(n, generator)

    @computing()
    def entropy(self) -> float:
        """How uncertain the posterior is.

        Returns
        -------
        float
            Nats: log n if n hypotheses share it equally.

        Examples
        --------
        >>> model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree())
        >>> round(np.exp(ep.infer(model, *ep.example("enjoysport")).entropy()))
        6
        """
        return max(self._engine.entropy(), 0.0)

    @computing(gradients=True)
    def loo(self) -> Tensor:
        """Leave-one-out: how well each label is predicted from all the others, with H held fixed.

        Returns
        -------
        Tensor
            log P(y_i | the other labels), of shape (rows,). With `counts`, one copy of the row is left out, and there
            is one entry for each row of the table, which is 0 if its count is. The total is then Σ count · entry.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 0]).loo().exp().numpy().round(3)
        array([0.5  , 0.167])
        """
        return self._problem.in_table(self._engine.tracked_loo() if self.rows else torch.zeros(0, dtype=torch.float64))
