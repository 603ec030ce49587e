"""The posterior example by example, under several priors. The page only looks these numbers and words up."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np

from epicurus.command.inputs import Examples
from epicurus.command.summary.words import counted, percentage
from epicurus.inference.analysis.totals import group_probabilities
from epicurus.inference.concepts import ConceptPosterior
from epicurus.inference.posterior import Posterior, ties_if_countable
from epicurus.models.data.printing import show_number, show_value
from epicurus.models.errors import OverBudget
from epicurus.models.families.formulas import Formula, FormulaSet
from epicurus.models.hypotheses import HasBits
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform
from epicurus.models.problem import Hypothesis
from epicurus.models.settings import narrow

from .best import prior_name
from .blocks import Aside, Bar, Section, Sliders, Step

STRENGTHS = (0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0)
MOST_STEPS = 12
MOST_BARS = 12
CANDIDATES = 32
BEST_SHOWN = 8
RIVALS_SHOWN = 3
REFUTED_SHOWN = 3
ROUNDING = 1e-9


def example_by_example(posterior: ConceptPosterior, examples: Examples, noun: str) -> Section:
    """The section with the sliders. `noun` is what a hypothesis is called."""
    names, priors, own = _priors(posterior)
    shown = _contenders(posterior, weakest=priors[0], strongest=priors[-1])
    steps = [_step(posterior.after(rows), examples, priors, shown, noun) for rows in _stops(examples.total)]
    introduction = (
        f"Move the first slider to replay the examples, and the second to change the prior. Each bar is the "
        f"probability of one {noun}."
    )
    terms = (
        f"The prior is how probable each {noun} is before any example. A penalty of 1 makes it about 2.7 times less "
        f"probable for each condition that it has. An example refutes a {noun} that gives it the wrong label, and the "
        f"survivors are those that no example has refuted. If labels may be wrong, a refuted {noun} keeps some "
        "probability."
    )
    return Section("Learning, example by example", [introduction, Sliders(steps, names, own), Aside(terms)])


def _stops(rows: int) -> list[int]:
    """The numbers of examples to stop at. The first few change the posterior most, so the steps grow."""
    if rows <= MOST_STEPS:
        return list(range(rows + 1))
    return sorted({0, *(round(step) for step in np.geomspace(1, rows, MOST_STEPS))})


def _priors(posterior: Posterior) -> tuple[list[str], list[Prior], int]:
    """Names and priors from the weakest to the strongest, and the position of the posterior's own among them."""
    prior = posterior.model.prior
    strength = _strength(posterior)
    is_a_penalty = isinstance(prior, Complexity | Uniform)
    others = [nats for nats in STRENGTHS if not (is_a_penalty and nats == strength)]
    names = list(map(_penalty, others))
    priors: list[Prior] = [Complexity(nats) for nats in others]
    own = sum(nats < strength for nats in others)
    names.insert(own, f"{_penalty(strength) if is_a_penalty else prior_name(prior)}, as in the rest of this page")
    priors.insert(own, prior)
    return names, priors, own


def _penalty(nats: float) -> str:
    return f"a penalty of {show_number(nats)}" if nats else "no penalty"


def _strength(posterior: Posterior) -> float:
    """The nats that the posterior's prior charges for a unit of size. For a code length, it is the MAP's average."""
    prior = posterior.model.prior
    if isinstance(prior, Complexity):
        return float(prior.nats)
    if isinstance(prior, DescriptionLength):
        best = posterior.map()
        return math.log(2) * narrow(best.problem.hypotheses, HasBits).bits(best.codes).item() / max(best.size, 1)
    return 0.0


def _contenders(posterior: Posterior, weakest: Prior, strongest: Prior) -> list[Hypothesis]:
    """The best hypotheses now, at either end of the strengths, and halfway through the examples."""
    contenders = _distinct(posterior.top(CANDIDATES))[:BEST_SHOWN]
    for extreme in posterior.with_priors([weakest, strongest]):
        contenders += extreme.top(RIVALS_SHOWN)
    contenders += posterior.after(posterior.rows // 2).top(MOST_BARS)
    return _distinct(contenders)[:MOST_BARS]


def _distinct(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Of formulas that differ only in the order of their parts, the first."""
    firsts: dict[Hashable, Hypothesis] = {}
    for h in hypotheses:
        firsts.setdefault(_unordered(h.definition) if isinstance(h.problem.hypotheses, FormulaSet) else h, h)
    return list(firsts.values())


def _unordered(formula: Formula) -> Hashable:
    if isinstance(formula, str):
        return formula
    operator, *parts = formula
    return operator, frozenset(map(_unordered, parts))


def _step(
    posterior: ConceptPosterior, examples: Examples, priors: Sequence[Prior], shown: Sequence[Hypothesis], noun: str
) -> Step:
    seen = posterior.rows
    survivors = refuted = "too costly to work out"
    with suppress(OverBudget):
        survivors = counted(posterior.version_space_size(), noun)
        refuted = "\n".join(h.brief for h in posterior.just_refuted(REFUTED_SHOWN)) or "none"
    by_prior = [(_best(each), _bars(each, shown, noun)) for each in posterior.with_priors(priors)]
    example = _example(examples, int(examples.rows_of(seen - 1))) if seen else "none yet"
    return Step(f"{seen:,} of {examples.total:,}", example, survivors, refuted, by_prior)


def _example(examples: Examples, position: int) -> str:
    assert examples.y is not None
    cells = examples.x.iloc[[position]].astype(object).iloc[0].fillna("missing")
    inputs = ", ".join(f"{name} = {show_value(value)}" for name, value in cells.items())
    return f"Line {cells.name}: {inputs}\n{examples.target} = {show_value(examples.y.iloc[position])}"


def _best(posterior: Posterior) -> str:
    ties = ties_if_countable(posterior)
    brief = posterior.map().brief
    return brief if ties in (None, 1) else f"{brief} (the simplest of {ties:,} that tie)"


def _bars(posterior: Posterior, shown: Sequence[Hypothesis], noun: str) -> list[Bar]:
    chances = group_probabilities(posterior, [h.codes for h in shown])
    rest = 1 - sum(chances)
    names = [*(h.brief for h in shown), f"all other {noun}s together"]
    return [
        Bar(name, share, percentage(share)) for name, share in zip(names, [*chances, rest if rest > ROUNDING else 0.0])
    ]
