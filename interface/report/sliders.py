"""The numbers behind the report's sliders, which the page only looks up."""

import math
from typing import TypedDict

import numpy as np

from epicurus.inference.posterior import Posterior
from epicurus.models.hypotheses import HasBits
from epicurus.models.priors.penalties import Complexity, DescriptionLength
from epicurus.models.problem import Hypothesis
from epicurus.models.settings import narrow

STRENGTHS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
MOST_STEPS = 12
MOST_BARS = 12
BEST_SHOWN = 8
RIVALS_SHOWN = 3


class Sliders(TypedDict):
    """`chances[i][j][k]` is the probability of `names[k]` after `seen[i]` examples, under `strengths[j]`.

    The strength's slider starts at `strengths[start]`.
    """

    seen: list[int]
    strengths: list[float]
    start: int
    names: list[str]
    chances: list[list[list[float]]]


def sliders(posterior: Posterior) -> Sliders:
    """The probabilities of a few hypotheses, by the examples seen and the strength of a complexity prior."""
    seen = _steps(posterior.rows)
    own = _own_strength(posterior)
    strengths = sorted({*STRENGTHS, own})
    priors = [Complexity(nats) for nats in strengths]
    shown = _contenders(posterior, weakest=priors[0], strongest=priors[-1])
    chances = []
    for rows in seen:
        by_strength = posterior.after(rows).with_priors(priors)
        chances.append([[each.score(hypothesis).probability for hypothesis in shown] for each in by_strength])
    names = [hypothesis.brief for hypothesis in shown]
    return Sliders(seen=seen, strengths=strengths, start=strengths.index(own), names=names, chances=chances)


def _steps(rows: int) -> list[int]:
    """The numbers of examples to stop at. The first few change the posterior most, so the steps grow."""
    if rows <= MOST_STEPS:
        return list(range(rows + 1))
    return sorted({0, *(round(step) for step in np.geomspace(1, rows, MOST_STEPS))})


def _own_strength(posterior: Posterior) -> float:
    """The nats that the posterior's prior charges for a unit of size. For a code length, it is the MAP's average."""
    prior = posterior.model.prior
    if isinstance(prior, Complexity):
        return float(prior.nats)
    if isinstance(prior, DescriptionLength):
        best = posterior.map()
        bits = narrow(best.problem.hypotheses, HasBits).bits(best.codes).item()
        return round(math.log(2) * bits / max(best.size, 1), 1)
    return 0.0


def _contenders(posterior: Posterior, weakest: Complexity, strongest: Complexity) -> list[Hypothesis]:
    """The best hypotheses now, at either end of the strengths, and halfway through the examples."""
    contenders = posterior.top(BEST_SHOWN)
    for extreme in posterior.with_priors([weakest, strongest]):
        contenders += extreme.top(RIVALS_SHOWN)
    contenders += posterior.after(posterior.rows // 2).top(MOST_BARS)
    return list(dict.fromkeys(contenders))[:MOST_BARS]
