"""The answer to a learning problem. It remembers how it came about, so it can be learnt again, saved and shown."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
import torch

from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import as_model
from epicurus.models.counts import RowCounts, appended, rows_in, whole_counts
from epicurus.models.data.frames import Data, append_rows, left_out_note, snapshot, take_rows
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.priors.base import Prior
from epicurus.models.problem import Problem
from epicurus.models.runtime import computing, once
from epicurus.models.settings import check_count, check_whole, narrow
from epicurus.models.specification import Learnable, with_prior

from .analysis.held_out import HeldOut
from .analysis.history import History
from .draws.draws import Draws
from .draws.training import Training
from .engine import Engine, Solves
from .queries import Queries
from .score import log_evidence_if_known

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Display(Protocol):
    """How results are shown. The interface gives inference one, so that inference knows nothing of pictures."""

    def plot(self, subject: object, ax: Axes | None) -> Axes:
        """The picture of a posterior, a comparison or a penalty path."""

    def html(self, posterior: Posterior) -> str:
        """A posterior as a notebook shows it."""


class Infers(Solves, Protocol):
    """What makes posteriors, for those that make related ones."""

    @property
    def display(self) -> Display | None:
        """How its posteriors are shown. Those that never reach a user have no need."""

    @property
    def brute_force(self) -> bool:
        """Whether every hypothesis is visited, even where there is a quicker way."""

    @property
    def sites(self) -> Sequence[str] | None:
        """The latent sites that are added to a Pyro function's hypothesis."""

    def infer(self, model: Learnable, x: Data | None, y: Data | None, counts: Data | None = None) -> Posterior:
        """The posterior of any model on any data, with the same limits."""

    def posterior(self, problem: Problem, origin: Origin, solve: Callable[[], Engine] | None = None) -> Posterior:
        """The family's kind of posterior for a problem."""


@dataclass(frozen=True)
class Origin:
    """How a posterior came about: the model and the data as given, and what solved them."""

    model: Learnable
    x: Data | None
    y: Data | None
    solver: Infers
    directions: dict[Hashable, float] | None = None
    counts: RowCounts = None

    @property
    def display(self) -> Display:
        if self.solver.display is None:
            raise EpicurusError("only a posterior that ep.infer made can be drawn")
        return self.solver.display

    def plot(self, subject: object, ax: Axes | None) -> Axes:
        return self.display.plot(subject, ax)


class Posterior(Queries):
    """P(h | D), exactly. `infer` makes it.

    It is a snapshot of the data and of the model's settings, never changes, and can be shared between threads.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1])
    >>> posterior
    Posterior over 2 hypotheses, given 2 rows (engine: enumerate)
    log evidence -0.4700; classes [0, 1]
    MAP: heads
    log likelihood 0.0000 + log prior -0.6931 = -0.6931; probability 0.8
    """

    _draws_kind: ClassVar[type[Draws]] = Draws

    def __init__(self, problem: Problem, origin: Origin, solve: Callable[[], Engine] | None = None) -> None:
        """The problem is solved on first use: by `solve` if that is given, and otherwise by the origin's solver."""
        self._problem = problem
        self._origin = origin
        self._solve = solve

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the problem and not its solution, which can be a thousand times larger."""
        return {"_problem": self._problem, "_origin": self._origin, "_solve": None}

    @once
    def _engine(self) -> Engine:
        with computing(), torch.enable_grad():  # The first query may want no gradients, but a later one may.
            return self._origin.solver.solve(self._problem) if self._solve is None else self._solve()

    def _related(self, engine: Engine, origin: Origin) -> Self:
        return type(self)(engine.problem, origin, lambda: engine)

    @property
    def counts(self) -> np.ndarray | None:
        """A copy of the counts, one for each row of `data`; or None if none were given."""
        return snapshot(self._origin.counts)

    @property
    def data(self) -> tuple[Any, Any]:
        """Copies of x and y, as they were given."""
        return snapshot(self._origin.x), snapshot(self._origin.y)

    @property
    def directions(self) -> dict[Hashable, float] | None:
        """Where the evidence chose the positive label: the log evidence with each label as the positive one."""
        return None if self._origin.directions is None else dict(self._origin.directions)

    @computing()
    def draws(self, n: int = 1000, *, seed: int | None = None) -> Draws:
        """Independent draws of a hypothesis and its parameters, for intervals and for any function of h.

        Parameters
        ----------
        n : int
            How many. An estimate's error falls as 1 / √n.
        seed : int, optional
            No global generator is touched.

        Returns
        -------
        Draws
            Its hypotheses are those that `sample` gives with the same seed.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Segments(knots=1)), range(8), [1, 1, 1, 0, 1, 1, 0, 1])
        >>> posterior.draws(4000, seed=0).bands([8]).round(1)
           mean  lower  upper
        0   0.7    0.4    0.9
        """
        check_count("n", n, 1)
        check_whole("seed", seed, 0)
        generator = np.random.default_rng(seed)
        codes = torch.from_numpy(np.array(self._sample(n, generator), np.int64))
        draws = self._draws_kind._of(Training(self._problem, self._origin.x), codes, generator, self._engine.resources)
        draws._plot = None if self._origin.solver.display is None else self._origin.display.plot
        return draws

    @computing()
    def loo_predictions(
        self, folds: int | None = None, *, draws: int | None = None, budget: float | None = None
    ) -> pd.DataFrame:
        """What would be predicted for each training row if its label had not been seen, with H held fixed.

        For two classes, and for trees with any number, it costs about as much as `loo`. Otherwise the model is solved
        again without each row. A network predicts its last column.

        Parameters
        ----------
        folds : int, optional
            Deal the rows at random into so many parts, and leave out a part at a time. That is a quicker estimate, and
            a slightly harsh one. Every run deals them alike.
        draws : int, optional
            For regression trees, estimate it with no new fit, from so many drawn trees. For each row they are weighted
            as if its label had not been seen. Every run draws the same. With too few, the estimate is a little kind.
        budget : float, optional
            The most operations for all the new fits together. By default, the posterior's own budget.

        Returns
        -------
        DataFrame
            By position in the data. It has a column with each class's probability, or the columns mean and sd.
            With counts, one copy of a row is left out, and a row whose count is 0 is not listed.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 0])
        >>> posterior.loo_predictions().to_numpy().round(3)
        array([[0.5  , 0.5  ],
               [0.167, 0.833]])
        """
        check_whole("folds", folds, 2)
        check_whole("draws", draws, 1)
        if folds is not None and draws is not None:
            raise EpicurusError("folds and draws are two ways to estimate the same thing: give only one")
        solver = self._origin.solver if budget is None else self._origin.solver.afresh_within(budget)
        held_out = HeldOut(self._engine, self._origin.solver, self._origin.x, self.classes)
        return held_out.predictions(folds, solver.resources.budget, draws)

    def update(self, x: Data | None, y: Data | None = None, *, counts: Data | None = None) -> Self:
        """The posterior given more rows as well. It is `infer` on all the rows, so H may grow.

        Parameters
        ----------
        x, y : table or sequence
            The new rows, and their labels.
        counts : sequence of int, optional
            How many times each new row occurred. By default, once.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> x, y = ep.example("enjoysport")
        >>> ep.infer(ep.Model(ep.Conjunctions()), x[:3], y[:3]).update(x[3:], y[3:]).rows
        4
        """
        origin = self._origin
        all_x = append_rows(origin.x, x)
        all_y = append_rows(origin.y, y)
        all_counts = None
        if counts is not None or origin.counts is not None:
            old_rows = rows_in(origin.x, origin.y)
            new_rows = rows_in(all_x, all_y) - old_rows
            more = None if counts is None else whole_counts(counts, x, y, new_rows)
            all_counts = appended(origin.counts, old_rows, more, new_rows)
        return narrow(origin.solver.infer(origin.model, all_x, all_y, all_counts), type(self))

    def with_prior(self, prior: Prior) -> Self:
        """The posterior under another prior, with the same H and positive label. It reuses the work on the data.

        Parameters
        ----------
        prior : Prior

        Returns
        -------
        Posterior

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).with_prior(ep.priors.Complexity(5.0)).map()
        always
        """
        return next(self.with_priors([prior]))

    def with_priors(self, priors: Sequence[Prior]) -> Iterator[Self]:
        """`with_prior` for each of several priors, which some engines solve together.

        Parameters
        ----------
        priors : list of Prior

        Returns
        -------
        iterator of Posterior
            Each is made when it is asked for.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport"))
        >>> [each.map() for each in posterior.with_priors([ep.priors.Uniform(), ep.priors.Complexity(5.0)])]
        [AirTemp = Warm, always]
        """
        origin = self._origin
        whole = as_model(self._problem)
        with computing(gradients=True):
            kept = [prior.snapshot() if isinstance(prior, Prior) else prior for prior in priors]
            problems = [whole.with_prior(prior) for prior in kept]
        models = [with_prior(origin.model, prior) for prior in kept]
        if isinstance(whole, BoundModel):
            engines = origin.solver.solve_each([narrow(each, BoundModel) for each in problems], self._engine)
        else:
            engines = map(origin.solver.solve, problems)
        solve_next = computing(gradients=True)(lambda: next(engines))
        return (self._related(solve_next(), replace(origin, model=model, directions=None)) for model in models)

    @computing(gradients=True)
    def after(self, rows: int) -> Self:
        """The posterior over the same H, given only the first examples.

        Parameters
        ----------
        rows : int
            How many. After none, it is the prior. With `counts`, the copies of each row come one after another.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).after(0).ties()
        973
        """
        check_count("rows", rows, 0, self.rows)
        origin = self._origin
        problem = self._problem.first(rows)
        counts = None if problem.table is None else problem.table.counts
        left_out = 0 if problem.left_out is None else len(problem.left_out)
        first = slice(rows + left_out if counts is None else len(counts))
        x, y = (take_rows(data, first) for data in (origin.x, origin.y))
        seen = Origin(origin.model, x, y, origin.solver.afresh(), counts=counts)
        return self._related(seen.solver.solve(problem), seen)

    def history(self) -> History[Self]:
        """The posterior example by example.

        Returns
        -------
        History
            A list of the prior, then the posterior after each example: rows + 1 in all. Its `plot()` draws them.

        Examples
        --------
        >>> model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree())
        >>> [step.ties() for step in ep.infer(model, *ep.example("enjoysport")).history()]
        [973, 64, 32, 28, 6]
        """
        resources = self._engine.resources
        memory = self.rows * self._engine.footprint
        resources.check(f"keeping {self.rows + 1:,} posteriors", "use after(rows)", memory=memory)
        return History(map(self.after, resources.track(range(self.rows + 1), "Replaying")), self._origin.plot)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file from which `ep.load` gives the same answers, in this release or any later one.

        The file holds the training rows. That of `draws().save` does not.

        Parameters
        ----------
        path : str or Path
            Such as "model.epicurus". An earlier file of that name is replaced, in one step.

        Returns
        -------
        None

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), y=[1, 1]).save("coin.epicurus")
        >>> ep.load("coin.epicurus").map()
        heads
        """
        self._save(path, {})

    @computing()
    def _save(self, path: str | os.PathLike[str], more: Mapping[str, object]) -> None:
        from .storage.contents import PosteriorContents  # It knows every family, and each family knows this module.

        origin = self._origin
        solver = origin.solver
        contents = PosteriorContents(
            problem=self._problem,
            model=origin.model,
            x=origin.x,
            y=origin.y,
            counts=origin.counts,
            directions=origin.directions,
            log_evidence=log_evidence_if_known(self._engine),
            resources=self._engine.resources,
            enumerated=solver.brute_force,
            sites=solver.sites,
        )
        contents.save(path, more)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The family's natural picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).plot().get_xlabel()
        'posterior probability'
        """
        return self._origin.plot(self, ax)

    def summary(self) -> list[str]:
        """What the posterior is over, and its evidence, in words.

        Returns
        -------
        list of str
            The lines that head it when it is printed.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).summary()[-1]
        '6 hypotheses tie for the MAP'
        """
        log_evidence = log_evidence_if_known(self._engine)
        evidence = "log evidence over budget" if math.isnan(log_evidence) else f"log evidence {log_evidence:.4f}"
        lines = [
            f"Posterior over {amount(self.size)} hypotheses, given {self.rows:,} rows (engine: {self.engine})",
            f"{evidence}; classes {self.classes}" if self.classes else evidence,
        ]
        if self._problem.left_out is not None:
            lines.append(left_out_note(self._problem.left_out, self.rows, self._origin.counts))
        if self.evidence_kind != "labels":
            lines.append(f"this evidence is not a probability of labels given inputs (its kind: {self.evidence_kind})")
        if self.directions:
            both = ", ".join(f"{label!r} {value:.4f}" for label, value in self.directions.items())
            lines.append(f"positive label chosen by log evidence: {both}")
        ties = ties_if_countable(self)
        if ties is not None and ties > 1:
            lines.append(f"{amount(ties)} hypotheses tie for the MAP")
        return lines

    def __repr__(self) -> str:
        try:
            best = self.map()
        except OverBudget as error:
            return "\n".join([*self.summary(), f"no MAP: {error}"])
        text = str(best)
        shown = f"MAP:\n{text}" if "\n" in text else f"MAP: {text}"
        return "\n".join([*self.summary(), shown, str(self.score(best))])

    def _repr_html_(self) -> str:
        return self._origin.display.html(self)


def ties_if_countable(posterior: Posterior) -> int | None:
    """`ties`, or None where counting them is over the budget."""
    try:
        return posterior.ties()
    except OverBudget:
        return None
