"""Data sets drawn from a model."""

from collections.abc import Iterator
from typing import Literal, cast, overload

import numpy as np
import torch

from epicurus.inference.solver import Solver
from epicurus.models.data.frames import Data, take_rows
from epicurus.models.errors import EpicurusError
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing, private_run
from epicurus.models.settings import check_count, check_whole
from epicurus.models.specification import Model, Union

from .examples import OfExamples, gives_examples
from .splitting import count_rows
from .task import OfLabels, bind

Drawn = tuple[Data, np.ndarray, Hypothesis]


@overload
def generate(
    model: Model | Union,
    x: Data | None,
    count: int = 100,
    *,
    rows: int | None = None,
    y: Data | None = None,
    seed: int = 0,
    return_hypothesis: Literal[False] = False,
) -> list[tuple[Data, np.ndarray]]: ...
@overload
def generate(
    model: Model | Union,
    x: Data | None,
    count: int = 100,
    *,
    rows: int | None = None,
    y: Data | None = None,
    seed: int = 0,
    return_hypothesis: Literal[True],
) -> list[Drawn]: ...
@computing()
def generate(
    model: Model | Union,
    x: Data | None,
    count: int = 100,
    *,
    rows: int | None = None,
    y: Data | None = None,
    seed: int = 0,
    return_hypothesis: bool = False,
) -> list[tuple[Data, np.ndarray]] | list[Drawn]:
    """Data sets from the model itself. Each comes from one hypothesis, drawn from the prior.

    Under `SizePrinciple` a data set is positive examples, which are drawn from the concept and not from x.

    Parameters
    ----------
    model : Model or Union
    x : table or sequence
        The inputs that fix H, and that are labelled.
    count : int
        The number of data sets.
    rows : int, optional
        Each data set has this many rows, drawn with replacement. By default it has all of x, or as many examples.
    y : sequence, optional
        It only declares the classes or the units, as for `Marginal`.
    seed : int
        No global generator is touched.
    return_hypothesis : bool
        Whether each data set comes with the hypothesis that it was drawn from.

    Returns
    -------
    list of (x, y), or of (x, y, h)
        Each y is an array of shape (rows,).

    Examples
    --------
    >>> ep.generate(ep.Model(ep.Explicit({"even": lambda n: n % 2 == 0})), [1, 2, 3], count=1)
    [([1, 2, 3], array([False,  True, False]))]
    >>> by_size = ep.Model(ep.Explicit({"seven": {7}}), likelihood=ep.likelihoods.SizePrinciple())
    >>> ep.generate(by_size, range(10), count=1, rows=2, return_hypothesis=True)
    [([7, 7], array([ True,  True]), seven)]
    """
    if not isinstance(model, Model | Union):
        raise EpicurusError(f"generate takes a Model or a Union, not {model!r}")
    check_count("count", count, 1)
    check_whole("rows", rows, 0)
    solver = Solver.within(progress=False)
    with private_run(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        if gives_examples(model):
            # x only fixes H, so it need not lie in the domain, as positive examples must.
            none_positive = y if x is None or y is not None else [False] * count_rows(x)
            task = OfExamples(bind(model.snapshot(), x, none_positive, solver), solver, x)
            drawn = list(_examples(task, count, task.problem.rows if rows is None else rows))
        else:
            drawn = list(_labelled(OfLabels(bind(model.snapshot(), x, y, solver), solver), x, count, rows, seed))
    return drawn if return_hypothesis else [(inputs, labels) for inputs, labels, _ in drawn]


def _examples(task: OfExamples, count: int, rows: int) -> Iterator[Drawn]:
    positive = OfLabels(task.problem, task.solver).decode(torch.ones(rows))
    for code, value in zip(*task.draw(count, rows)):
        yield task.decode(value), np.array(positive), Hypothesis(task.problem, tuple(code.tolist()))


def _labelled(task: OfLabels, x: Data | None, count: int, rows: int | None, seed: int) -> Iterator[Drawn]:
    generator = np.random.default_rng(seed)
    for code, value in zip(*task.draw(count, task.problem.rows)):
        chosen = np.arange(len(value)) if rows is None else generator.integers(len(value), size=rows)
        # A hypothesis that groups the rows prints what each group has learnt, which must be from its own labels.
        hypothesis = Hypothesis(task.problem.observing(value), tuple(code.tolist()))
        yield cast(Data, take_rows(x, chosen)), np.asarray(task.decode(value))[chosen], hypothesis
