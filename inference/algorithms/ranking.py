"""The one rule for ranking hypotheses: by score, where scores that differ by rounding tie and the smallest is first."""

import numpy as np

NUDGE = 2.0**-36
"""Nats that a recurrence charges per unit of size: too few to undo a real difference, enough to order ties."""


def tolerance(log_score: float) -> float:
    """Scores closer than this are tied: they may differ by rounding alone."""
    return 1e-9 + 1e-13 * abs(log_score)


def ranked(scores: np.ndarray, sizes: np.ndarray, best: float | None = None) -> np.ndarray:
    """The positions of finite log scores, best first. Among ties the smallest comes first, and then the earliest.

    `best` is the top score, where that is not among these.
    """
    top = float(scores.max(initial=-np.inf)) if best is None else best
    steps_behind = np.round((top - scores) / tolerance(top))
    return np.lexsort((sizes, steps_behind))
