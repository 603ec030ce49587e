"""How well the rows are predicted when they are held out: accuracy or error beside a baseline, and calibration."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch.distributions import Distribution

from epicurus.command.inputs import Examples
from epicurus.command.summary.words import counted, percentage
from epicurus.command.tables import Table
from epicurus.inference.analysis.held_out import numbers_of, random_folds
from epicurus.inference.families.curves import CurvePosterior
from epicurus.inference.families.trees import TreePosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.data.labels import Classes, Numbers, Trials
from epicurus.models.data.printing import show_value
from epicurus.models.data.units import Units
from epicurus.models.errors import OverBudget

from .blocks import Aside, Bar, Bars, Block, Section

HEADING = "How well it predicts"
SHARE_OF_THE_BUDGET = 0.025
"""What a page spends on leaving rows out before it settles for fewer folds: about five seconds, by default."""
MANY_FOLDS = 20
FEWEST_FOLDS = 5
FEWEST_DRAWS = 100
MOST_DRAWS = 2000
DRAWS_TIMES_ROWS = 3e5
"""The fewer the rows, the more each one sways the trees, and the more draws it takes to undo that."""
FEWEST_TO_JUDGE = 30
CUTS = (0.1, 0.3, 0.5, 0.7, 0.9)
"""About where the groups of a calibration table meet."""
SHIFTS_OF_A_CUT = np.array(sorted(np.linspace(-0.09, 0.09, 19), key=abs))
LEVELS = (0.5, 0.8, 0.95)
MOST_CLASSES_LISTED = 20
SAME_CHANCE = 1e-9


class HeldOutRows(NamedTuple):
    """Predictions, rows × classes or rows × (mean, sd), and the folds or the draws of an estimate."""

    predictions: np.ndarray
    folds: int | None
    draws: int | None = None


class Skill(NamedTuple):
    """The sentence for the top of the page, and the section that backs it."""

    headline: str
    section: Section


def left_out(posterior: Posterior, budget: float) -> HeldOutRows:
    """Exact leave-one-out predictions if they are quick, or else an estimate from draws or from folds."""
    if isinstance(posterior, TreePosterior) and posterior.classes is None and posterior.why_enumerated is None:
        draws = int(np.clip(DRAWS_TIMES_ROWS / len(posterior.data[1]), FEWEST_DRAWS, MOST_DRAWS))
        return HeldOutRows(posterior.loo_predictions(draws=draws).to_numpy(), None, draws)
    # A curve through numbers searches its noise scales again for each fit, which is slow however few the rows.
    is_slow_curve = isinstance(posterior, CurvePosterior) and posterior.classes is None and posterior.rows > MANY_FOLDS
    for folds in () if is_slow_curve else (None, MANY_FOLDS):
        with suppress(OverBudget):
            predictions = posterior.loo_predictions(folds, budget=SHARE_OF_THE_BUDGET * budget)
            return _held_out_rows(predictions.to_numpy(), folds)
    return _held_out_rows(
        posterior.loo_predictions(FEWEST_FOLDS, budget=FEWEST_FOLDS * budget).to_numpy(), FEWEST_FOLDS
    )


def cross_validated(rows: int, predict: Callable[[np.ndarray, np.ndarray], Distribution]) -> HeldOutRows:
    """Where there is no exact posterior. `predict` learns from the rows at some positions and predicts others."""
    parts = random_folds(rows, FEWEST_FOLDS)
    values = [numbers_of(predict(np.delete(np.arange(rows), held), held)).numpy() for held in parts]
    return _held_out_rows(np.concatenate(values)[np.concatenate(parts).argsort()], FEWEST_FOLDS)


def _held_out_rows(predictions: np.ndarray, folds: int | None) -> HeldOutRows:
    return HeldOutRows(predictions, None if folds is None or folds >= len(predictions) else folds)


def skill(held: HeldOutRows, examples: Examples, classes: Sequence[Hashable] | None) -> Skill:
    """For any family that has a target. `classes` is None if that is a number, or successes out of trials."""
    weights = examples.copies.astype(float)
    if isinstance(examples.y, pd.DataFrame):
        trials = Trials()
        seen = trials.statistics(trials.encode(examples.y)).numpy() * weights[:, None]
        chances = held.predictions[:, :1]
        names = [f"not {examples.target}", examples.target]
        return of_classes(held._replace(predictions=np.hstack([1 - chances, chances])), seen, names, "trial")
    if classes is None:
        return of_numbers(held, Numbers().encode(examples.y).numpy(), weights, examples.units)
    labels = Classes(tuple(classes), rest=True)
    return of_classes(held, labels.statistics(labels.encode(examples.y)).numpy() * weights[:, None], classes)


def _method(held: HeldOutRows, examples: float) -> list[Block]:
    if held.draws is not None:
        text = (
            "Each row was predicted from all the others, as if it were new. This is called leave-one-out. The figures "
            f"are estimates, from {held.draws:,} trees drawn at random and weighted for each row as if it had not been "
            "seen. That can make them a little kind."
        )
    elif held.folds is None:
        text = (
            "Each row was predicted from all the others, as if it were new. This is called leave-one-out, and here it "
            "is exact."
        )
    else:
        text = (
            f"These figures are estimates. The rows were dealt at random into {held.folds} parts, and each part was "
            "predicted from the others (cross-validation), since leaving out one row at a time would take too long. "
            "Each fit saw fewer rows, so the figures are a little harsh."
        )
    if examples < FEWEST_TO_JUDGE:
        text += " With so few rows, the figures are only a rough guide."
    return [Aside(text)]


def _opening(held: HeldOutRows) -> str:
    is_exact = held.folds is None and held.draws is None
    return "On rows that it had not seen" if is_exact else "On rows that it had not seen (an estimate)"


def _headline(comparison: str, is_better: bool, calibration: str, examples: float) -> str:
    """With few rows, a figure of calibration is mostly luck, and is left to its section."""
    sentences = [comparison]
    if not is_better:
        sentences.append("So by this measure it does no better than guessing.")
    if examples >= FEWEST_TO_JUDGE:
        sentences.append(calibration)
    return " ".join(sentences)


def of_classes(held: HeldOutRows, seen: np.ndarray, classes: Sequence[Hashable], noun: str = "row") -> Skill:
    """`seen` counts the labels of each row: rows × classes."""
    chances = held.predictions
    total = seen.sum()
    # Where the likeliest classes tie, the guess is shared among them.
    is_guess = chances >= chances.max(1, keepdims=True) - SAME_CHANCE
    guesses = is_guess / is_guess.sum(1, keepdims=True).clip(1)
    right = (guesses * seen).sum(0)
    by_class = seen.sum(0)
    commonest = show_value(classes[int(by_class.argmax())])
    accuracy, baseline = right.sum() / total, by_class.max() / total
    headline = (
        f"{_opening(held)}, it is right {percentage(accuracy)} of the time. "
        f'Always guessing "{commonest}" is right {percentage(baseline)} of the time.'
    )
    bars = [
        Bar("This model", accuracy, percentage(accuracy)),
        Bar(f'Always "{commonest}"', baseline, percentage(baseline)),
    ]
    listed = [k for k in np.argsort(-by_class, kind="stable")[:MOST_CLASSES_LISTED] if by_class[k]]
    rows = [[show_value(classes[k]), f"{by_class[k]:,.0f}", percentage(right[k] / by_class[k])] for k in listed]
    calibration = _calibration_of_classes(chances, guesses, seen, classes, noun)
    blocks: list[Block] = [
        f"How often the likeliest class is the true one, over {counted(round(total), noun)}:",
        Bars(bars),
        *_method(held, total),
        Table(["true class", f"{noun}s", "guessed right"], rows),
        *([Aside("Where classes tie, the guess is shared among them.")] if (is_guess.sum(1) > 1).any() else []),
        calibration.section,
    ]
    return Skill(
        _headline(headline, accuracy > baseline + SAME_CHANCE, calibration.headline, total), Section(HEADING, blocks)
    )


def _cuts_between(chances: np.ndarray) -> list[float]:
    """Each of `CUTS`, moved to the place nearby that is farthest from any chance.

    Among rows that are alike, those of a class get a little less chance of it, since their own label is left out. A cut
    between them would sort them by their labels, and make the best of models look badly calibrated.
    """
    nearby = np.add.outer(CUTS, SHIFTS_OF_A_CUT)
    return [max(places, key=lambda place: np.abs(chances - place).min()) for places in nearby]


def _calibration_of_classes(
    chances: np.ndarray, guesses: np.ndarray, seen: np.ndarray, classes: Sequence[Hashable], noun: str
) -> Skill:
    sizes = seen.sum(1)
    if len(classes) == 2:
        stated, happened = chances[:, 1], seen[:, 1]
        event = f'"{show_value(classes[1])}"'
    else:
        stated, happened = chances.max(1), (guesses * seen).sum(1)
        event = "its own best guess"
    rows = []
    gap = 0.0
    bands = np.digitize(stated, _cuts_between(stated))
    for band in np.unique(bands[sizes > 0]):
        inside = bands == band
        size = sizes[inside].sum()
        said, was = (stated * sizes)[inside].sum() / size, happened[inside].sum() / size
        gap += abs(said - was) * size / sizes.sum()
        rows.append([f"{size:,.0f}", percentage(said), percentage(was)])
    headline = f"The chances that it gives are off by {100 * gap:.1f} percentage points on average."
    blocks: list[Block] = [
        f"{headline} Here the {noun}s are grouped by the chance that it gave to {event}.",
        Table([f"{noun}s", "chance given", "came true"], rows, words=[]),
        Aside(
            "A model is calibrated if what it gives a 70% chance happens 70% of the time. In a small group, the two "
            "differ by luck alone."
        ),
    ]
    return Skill(headline, Section("Can its probabilities be trusted?", blocks))


def of_numbers(held: HeldOutRows, labels: np.ndarray, weights: np.ndarray, units: Units) -> Skill:
    """`weights` says how many examples each row stands for."""
    means, sds = held.predictions.T

    def average(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    error = np.sqrt(average((labels - means) ** 2))
    baseline = np.sqrt(average((labels - average(labels)) ** 2))
    own, plain = (units.show_spread(each, 3) for each in (error, baseline))
    headline = f"{_opening(held)}, it is typically off by {own}. Always guessing the average is off by {plain}."
    longest = max(error, baseline) or 1.0
    blocks: list[Block] = [
        f"The typical error over {counted(round(weights.sum()), 'row')}, where shorter is better:",
        Bars([Bar("This model", error / longest, own), Bar("Always the average", baseline / longest, plain)]),
        Aside("The typical error is the root of the mean squared error, in the target's own units."),
        *_method(held, weights.sum()),
    ]
    rows = []
    for level in LEVELS:
        width = NormalDist().inv_cdf((1 + level) / 2)
        rows.append(
            [f"within {width:.2f} sd", percentage(level), percentage(average(abs(labels - means) <= width * sds))]
        )
    calibration: list[Block] = [
        "Each prediction says how far off it expects to be, as a standard deviation (sd).",
        Table(["the truth was", "expected", "seen"], rows),
        Aside(
            "A model is calibrated if it is as sure as it should be. The expected shares are for bell-shaped errors, "
            "so a skewed target or a small count may miss them for that reason alone."
        ),
    ]
    _, expected, seen = rows[-1]
    coverage = f"The range that it gives a {expected} chance holds the truth {seen} of the time."
    headline = _headline(headline, error < baseline, coverage, weights.sum())
    return Skill(headline, Section(HEADING, [*blocks, Section("Can its uncertainty be trusted?", calibration)]))
