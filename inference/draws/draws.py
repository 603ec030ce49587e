"""The one form of every answer that is sampled."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.resources import Resources
from epicurus.models.data.frames import Data, left_out_note
from epicurus.models.errors import EpicurusError
from epicurus.models.problem import Hypothesis, Problem
from epicurus.models.runtime import computing, once
from epicurus.models.settings import check_range

from .answers import Answers
from .draw import Draw
from .estimates import Estimate
from .export import band_table, diagnostic_table, estimate_of, inference_data, row_axes
from .marginals import marginals_of
from .parameters.base import Drawn, Sample, distinct_codes
from .parameters.choosing import require_room, with_parameters, without_rows
from .run import INDEPENDENT, Run
from .training import Training, importance, leave_one_out, log_given_others

if TYPE_CHECKING:
    from arviz import InferenceData
    from matplotlib.axes import Axes


class Draws:
    """Hypotheses drawn from a posterior, each with a draw of its parameters.

    `Posterior.draws` gives independent ones, and `sample` those of Markov chains.

    Every answer is an average over the draws, and so is approximate. `len` counts the draws, and `draws[i]` is one.

    Attributes
    ----------
    method : str
        How they were drawn.
    chains : int or None
        The number of Markov chains, whose draws come one whole chain after another. Independent draws have None.
    sweeps : int or None
        How many sweeps each of `sample`'s chains took, warm-up included.
    converged : bool or None
        Whether `sample`'s checks of its chains passed. It is None if there were no checks.
    verdict : str
        What the checks found, in words. It is empty if there were none.

    Examples
    --------
    >>> ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).draws(1000, seed=0)
    Approximate: 1,000 draws (independent, from the exact posterior)
    2 different hypotheses; the commonest, in 77.4% of the draws: heads
    """

    approximate = True
    _stand_in: Data | None = None
    """In loaded draws, the made-up rows on which the user's code was checked."""
    _plot: Callable[[object, Axes | None], Axes] | None = None
    """How the interface draws the picture of a family that has one."""

    @staticmethod
    def _answers_of(problem: Problem, drawn: Drawn, resources: Resources) -> Answers:
        return Answers.of(problem, drawn, resources)

    def __init__(self, answers: Answers, run: Run, training: Training | None = None) -> None:
        """Without `training` there is no `loo`, nor any `importance` but one that was worked out before."""
        self._answers = answers
        self._training = training
        self._run = run
        self.method = run.method
        self.chains = run.chains
        self.sweeps = run.sweeps
        self.converged = run.converged
        self.verdict = run.verdict

    @classmethod
    def _of(
        cls,
        training: Training,
        codes: Tensor,
        generator: np.random.Generator,
        resources: Resources,
        run: Run = INDEPENDENT,
    ) -> Self:
        """These hypotheses, with their parameters drawn given each."""
        require_room(training.problem, codes, resources)
        drawn = with_parameters(training.problem, codes, generator)
        answers = cls._answers_of(without_rows(training.problem), drawn, resources.afresh())
        return cls(answers, run, training)

    def _with_rows(self, query: str) -> Training:
        if self._training is None:
            raise EpicurusError(f"{query} needs the training rows, and these draws do not hold them")
        return self._training

    def __len__(self) -> int:
        return len(self._answers.drawn)

    def __getitem__(self, draw: int) -> Draw:
        if not hasattr(draw, "__index__"):
            raise EpicurusError(f"a draw is chosen by its number, as in draws[0], not by {draw!r}")
        if not -len(self) <= draw < len(self):
            raise IndexError(f"there is no draw {draw}: there are {len(self):,}")
        answers = self._answers
        problem = answers.problem if self._training is None else self._training.problem
        code = tuple(answers.drawn.codes[draw].tolist())
        return Draw(problem, code, answers, int(draw) % len(self), self._training is not None)

    def __iter__(self) -> Iterator[Draw]:
        return map(self.__getitem__, range(len(self)))

    @property
    def classes(self) -> list[Hashable] | None:
        """The labels, in the order of a prediction's `probs`. For a concept, the positive one is last."""
        classes = self._answers.problem.labels.classes
        return None if classes is None else list(classes)

    @computing()
    def predict(self, x: Data) -> Distribution:
        """The distribution of the label of each new row, averaged over the drawn hypotheses.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Distribution
            As `Posterior.predict` gives it.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).draws(1000, seed=0)
        >>> draws.predict([None]).probs.numpy().round(1)
        array([[0.1, 0.9]])
        """
        return self._answers.predict(x)

    @computing()
    def standard_error(self, x: Data) -> Tensor:
        """How far `predict` is likely to be from the exact prediction, for having only these draws.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Tensor
            Of the shape of the prediction's `probs`, or of its `mean`.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).draws(1000, seed=0)
        >>> draws.standard_error([None]).numpy().round(3)
        array([[0.007, 0.007]])
        """
        return self._answers.standard_errors(x, self.chains)

    @computing()
    def bands(self, x: Data, level: float = 0.9, *, label: Hashable = None) -> pd.DataFrame:
        """An interval for each row's risk or mean. It leaves out the noise of a single label, which `predict` has.

        Parameters
        ----------
        x : table or sequence
        level : float
            The posterior probability that the interval holds the truth. Half of the rest lies beyond each end.
        label : hashable, optional
            The class whose probability is the risk. Of two classes it is the second by default.

        Returns
        -------
        DataFrame
            With the columns mean, lower and upper, and a row for each of x, under its own index if it has one. With
            more than two classes and no `label`, it is indexed by the row and the class.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Segments(knots=1)), [1, 2], [0, 1]).draws(4000, seed=0)
        >>> draws.bands([1]).round(1)
           mean  lower  upper
        0   0.5    0.1    0.9
        """
        check_range("level", level, 0, 1)
        return band_table(self._answers.bands(x, level), self._answers.classes(x), label, x)

    @computing()
    def means(self, x: Data) -> Tensor:
        """What each draw says of each row: the probability of each class, or the label's mean. `bands` sums these up.

        Parameters
        ----------
        x : table or sequence

        Returns
        -------
        Tensor
            Of shape (draws, rows, classes) or (draws, rows). It is NaN where a drawn program has no value.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Segments()), [1, 2], [0, 1]).draws(50).means([1, 2, 3]).shape
        torch.Size([50, 3, 2])
        """
        blocks = []
        for block in self._answers.means(x):
            blocks.append(block)
            self._answers.hold(sum(each.shape[1] for each in blocks))
        return torch.cat(blocks, 1)

    def expectation(self, f: Callable[[Draw], object]) -> Estimate:
        """The posterior mean of any function of a hypothesis and its parameters.

        Parameters
        ----------
        f : callable
            From a draw to a number, an array, a Series or a DataFrame. A draw is a `Hypothesis` that also has
            `parameters` and `means(x)`.

        Returns
        -------
        Estimate
            With a `value` and a `standard_error`.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).draws(1000, seed=0)
        >>> round(draws.expectation(lambda h: h.size).value)
        4
        """
        if not callable(f) or isinstance(f, Hypothesis):
            raise EpicurusError(f"give a function of a hypothesis, such as lambda h: h.size > 2, not {f!r}")
        answers = [f(h) for h in self._answers.resources.track(self, "Draws")]
        with computing():
            return estimate_of(answers, self.chains)

    def probability(self, test: Callable[[Draw], object]) -> Estimate:
        """The posterior probability that a hypothesis and its parameters pass a test.

        Parameters
        ----------
        test : callable
            From a draw to True or False, or to an array of those.

        Returns
        -------
        Estimate
            With a `value` and a `standard_error`. If all n draws agree, that error is 0, though the exact probability
            may be as much as 3 / n away.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).draws(1000, seed=0)
        >>> round(draws.probability(lambda h: h.parameters["noise rate"] < 0.5).value, 2)
        1.0
        """

        def checked(h: Draw) -> object:
            answer = test(h)
            if not np.isin(np.asarray(answer.cpu() if isinstance(answer, Tensor) else answer, object), (0, 1)).all():
                raise EpicurusError(
                    f"the test must give True or False, but gave {answer!r}: for a mean use expectation"
                )
            return answer

        return self.expectation(checked if callable(test) and not isinstance(test, Hypothesis) else test)

    @computing()
    def marginals(self) -> pd.Series | pd.DataFrame:
        """The share of the draws that have each piece of a hypothesis, or a sampler's steadier estimate of it.

        Returns
        -------
        Series or DataFrame
            As `Posterior.marginals` gives it.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).draws(1000, seed=0)
        >>> draws.marginals().round(1).to_dict()
        {'fair': 0.2, 'heads': 0.8}
        """
        answers = self._answers
        if self._run.tally is not None:
            return answers.problem.hypotheses.tabulate(self._run.tally.clone())
        return marginals_of(answers.problem.hypotheses, answers.distinct[0].codes, answers.shares)

    @once
    def _importance(self) -> pd.Series:
        return importance(self._with_rows("importance"), self._answers)

    @computing()
    def importance(self) -> pd.Series:
        """How much each column matters. It is about 0 for a column of noise.

        It estimates the posterior's own `importance`. For a family that has none, it is half the mean squared change
        in a prediction when the column takes another training row's value, as a share of the label's variance.

        Returns
        -------
        Series
            By column.

        Examples
        --------
        >>> x = pd.DataFrame({"age": range(100), "day": list("abcde") * 20})
        >>> ep.infer(ep.Model(ep.Trees(2)), x, x["age"] < 50).draws(200, seed=0).importance().round(1).to_dict()
        {'age': 1.0, 'day': 0.0}
        """
        return self._importance.copy()

    @computing()
    def loo(self) -> Estimate:
        """Leave-one-out, by weighing each draw by one over its probability of the label that is left out.

        For a row that changes the posterior greatly, such as an outlier, both the value and its error may be too kind.

        Returns
        -------
        Estimate
            Of log P(y_i | the other labels), of shape (rows,).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10})
        >>> round(posterior.draws(1000, seed=0).loo().value[0].exp().item(), 2)
        0.46
        """
        return leave_one_out(self._with_rows("loo"), self._answers, self.chains)

    def _samples(self, x: Data | None = None) -> dict[str, Sample]:
        drawn = self._answers.drawn
        samples = {"size": Sample(self._answers.problem.hypotheses.size(drawn.codes)), **drawn.samples()}
        if x is not None:
            means = self.means(x)
            samples["means"] = Sample(means, row_axes(means.shape[1:], self._answers.classes(x)))
        return samples

    def _watched(self) -> dict[str, Sample]:
        return {name: Sample(values) for name, values in self._run.watched.items()}

    @computing()
    def samples(self) -> dict[str, Tensor]:
        """Each draw's size and parameters, in the data's units.

        Returns
        -------
        dict of Tensor
            By name, with the draws on the first axis. Leaves and segments are in the order in which they print, and a
            draw that has fewer than another ends in NaN.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Subsets()), {"dose": [1, 2, 3, 4]}, [2, 4, 7, 8]).draws(10)
        >>> list(draws.samples())
        ['size', 'included', 'intercept', 'coefficient', 'sd']
        """
        return {name: each.values.clone() for name, each in self._samples().items()}

    @computing()
    def diagnostics(self, x: Data | None = None) -> pd.DataFrame:
        """How well the draws pin down the size, and each parameter that means the same in every draw.

        For Markov chains from `sample`, it begins with the quantities that were checked.

        Parameters
        ----------
        x : table or sequence, optional
            Rows whose `means` to include.

        Returns
        -------
        DataFrame
            With the columns mean, sd, standard_error, ess_bulk, ess_tail and r_hat, as ArviZ defines them. An effective
            sample size (ess) is how many independent draws these are worth. An r_hat over 1.01 says that Markov chains
            have not mixed. It is NaN for what is the same in every draw.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).draws(1000, seed=0)
        >>> draws.diagnostics()["ess_bulk"].to_dict()
        {'size': 1000.0, 'noise rate': 1000.0}
        """
        return diagnostic_table(self._watched() | self._samples(x), self.chains)

    @computing()
    def checks(self) -> pd.DataFrame:
        """The rows of `diagnostics` by which `sample` judged its chains.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> draws = ep.sample(ep.Model(ep.Networks()), ep.example("enjoysport")[0], seed=0)
        >>> bool(draws.checks()["r_hat"].max() < 1.1)
        True
        """
        if not self._run.watched:
            raise EpicurusError("these draws had no checks, which only the chains of sample have: use diagnostics")
        return diagnostic_table(self._watched(), self.chains)

    @computing()
    def to_arviz(self, x: Data | None = None, *, log_likelihood: bool = False) -> InferenceData:
        """The draws for ArviZ's plots and summaries.

        Parameters
        ----------
        x : table or sequence, optional
            Rows whose `means` to include.
        log_likelihood : bool
            Whether to include log P(y_i | h, the other labels) for each training row, which `arviz.loo` needs.

        Returns
        -------
        arviz.InferenceData
            Its posterior has the `samples`, and as "hypothesis" a number that equal hypotheses share.

        Examples
        --------
        >>> draws = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).draws(100, seed=0)
        >>> draws.to_arviz().posterior["noise rate"].shape
        (1, 100)
        """
        _, numbers = distinct_codes(self._answers.drawn.codes)
        groups = {"posterior": {"hypothesis": Sample(numbers)} | self._watched() | self._samples(x)}
        if log_likelihood:
            training = self._with_rows("the log likelihood")
            terms = log_given_others(training, self._answers)
            groups["log_likelihood"] = {"y": Sample(terms, row_axes(terms.shape[1:], None))}
        return inference_data(groups, self.chains, self.method)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that holds no training row, and from which `ep.load` predicts without solving again.

        It holds the columns' names, categories and cuts, and what each draw has learnt. Loaded draws have no `loo`.

        Parameters
        ----------
        path : str or Path
            Such as "model.epicurus". An earlier file of that name is replaced, in one step.

        Returns
        -------
        None

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Trees(2)), *ep.example("penguins")).draws(100).save("penguins.epicurus")
        >>> len(ep.load("penguins.epicurus"))
        100
        """
        self._save(path, {})

    @computing()
    def _save(self, path: str | os.PathLike[str], more: Mapping[str, object]) -> None:
        from epicurus.inference.storage.contents import DrawsContents  # It knows every family, as this module cannot.

        columns = None
        with suppress(EpicurusError):  # It needs the rows, so it is now or never; but some families have none.
            columns = self._importance
        x = None if self._training is None else self._training.x
        DrawsContents(self._answers, self._run, columns, self._stand_in).save(path, x, more)

    def _summary(self) -> str:
        answers = self._answers
        first, position = distinct_codes(answers.drawn.codes)
        times, commonest = position.bincount().max(0)
        brief = answers.problem.hypotheses.describe(tuple(answers.drawn.codes[first[commonest]].tolist()))
        if len(first) == 1:
            return f"all of one hypothesis: {brief}"
        if len(first) == len(self):
            return "no two of the same hypothesis"
        percent = 100 * times.item() / len(self)
        return f"{len(first):,} different hypotheses; the commonest, in {percent:.3g}% of the draws: {brief}"

    @computing()
    def __repr__(self) -> str:
        count = "1 draw" if len(self) == 1 else f"{len(self):,} draws"
        lines = [f"Approximate: {count} ({self.method})", self._summary()]
        problem = None if self._training is None else self._training.problem
        if problem is not None and problem.left_out is not None:
            counts = None if problem.table is None else problem.table.counts
            lines.append(left_out_note(problem.left_out, problem.examples, counts))
        if self.verdict:
            lines.append(self.verdict)
        elif self.chains is not None:
            table = self.diagnostics()
            lines.append(f"least effective size {table['ess_bulk'].min():,.0f}; worst r_hat {table['r_hat'].max():.2f}")
        return "\n".join(lines)
