"""How often the default `Segments()` reports a break that is not there, and misses one that is.

Usage: python breaks.py [SERIES]

Each cell is the share of SERIES simulated series (100 by default). Normal noise has an sd of 1. Most of the
correlations are not on the default grid, and no series is drawn from the default prior.
"""

import sys

import numpy as np
from scipy import signal

import epicurus as ep

LENGTHS = (20, 50, 100, 400)
FIRST_SEED = 1000
"""The defaults were chosen on the seeds below this."""
NEAR = 3
"""A break within this many rows of the true one counts as found."""
WILD = 999


def series(random, rows, rise=0.0, correlation=0.0, step=0.0):
    """A straight trend, stationary AR(1) noise, and a step after two fifths of the rows."""
    shocks = random.normal(size=rows)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    noise = signal.lfilter([1], [1, -correlation], shocks)
    return np.linspace(0, rise, rows) + noise + step * (np.arange(rows) > 2 * rows // 5)


def solve(y, likelihood=None):
    return ep.infer(ep.Model(ep.Segments(), None, likelihood), np.arange(len(y)), y, progress=False)


def no_break(random, rows, **truth):
    return solve(series(random, rows, **truth)).any_break() < 0.5


def only_the_break(random, rows, wild=False, **truth):
    """Whether any step is found, and no other place has a break more probable than not, but beside a wild value."""
    y = series(random, rows, **truth)
    spike = 3 * rows // 4
    y[spike] += WILD * wild
    breaks = solve(y).marginals().to_numpy()
    places = np.arange(rows - 1)
    has_step = "step" in truth
    is_near = has_step & (abs(places - 2 * rows // 5) <= NEAR)
    is_explained = is_near | (wild & np.isin(places, [spike - 1, spike]))
    return (breaks[is_near].sum() > 0.5) == has_step and (breaks[~is_explained] < 0.5).all()


def right_about_any(random, rows, draw, before, after=None, likelihood=None):
    """Whether P(any break) is on the right side of 0.5, for labels drawn with one parameter and then another."""
    parameters = np.where(np.arange(rows) > 2 * rows // 5, after or before, before)
    return (solve(draw(random, parameters), likelihood).any_break() > 0.5) == (after is not None)


def rainfall(random, wet_share):
    return random.gamma(0.8, 5, len(wet_share)) * random.binomial(1, wet_share)


COUNTS = {"draw": np.random.Generator.poisson, "likelihood": ep.likelihoods.Normal()}
NAMED_COUNTS = {**COUNTS, "likelihood": ep.likelihoods.Poisson()}
NOT_NORMAL = {
    **{f"Counts with a mean of {mean}": {**COUNTS, "before": mean} for mean in (0.1, 0.5)},
    "Rain on 3 days in 10": {"draw": rainfall, "before": 0.3},
    "Log-normal amounts": {"draw": np.random.Generator.lognormal, "before": 0.0},
    "Counts with a mean of 0.5, under `Poisson()`": {**NAMED_COUNTS, "before": 0.5},
    "Tosses of a coin": {"draw": lambda random, chances: random.binomial(1, chances), "before": 0.5},
    "Counts whose mean steps from 0.3 to 2": {**COUNTS, "before": 0.3, "after": 2},
    "The same, under `Poisson()`": {**NAMED_COUNTS, "before": 0.3, "after": 2},
}
WITHOUT = {
    "Independent noise": {},
    **{f"A rise of {rise}": {"rise": rise} for rise in (1.5, 5, 100)},
    **{f"Correlation {value}": {"correlation": value} for value in (0.15, 0.45, 0.7, 0.9, 0.98)},
    "A rise of 5, correlation 0.7": {"rise": 5, "correlation": 0.7},
}
WITH = {
    "No step, and a wild value": {"wild": True},
    **{f"A step of {step}": {"step": step} for step in (2, 5)},
    **{f"A step of {step}, and a wild value": {"step": step, "wild": True} for step in (2, 5)},
    "A step of 5, correlation 0.7": {"step": 5, "correlation": 0.7},
    "A step of 5, a rise of 5, correlation 0.45, a wild value": {
        "step": 5,
        "rise": 5,
        "correlation": 0.45,
        "wild": True,
    },
}


def table(title, is_right, cases, count):
    print(f"| {title} | {' | '.join(f'{rows} rows' for rows in LENGTHS)} |\n|---|{'---|' * len(LENGTHS)}")
    for name, truth in cases.items():
        seeds = range(FIRST_SEED, FIRST_SEED + count)
        shares = [np.mean([is_right(np.random.default_rng(seed), rows, **truth) for seed in seeds]) for rows in LENGTHS]
        print(f"| {name} | {' | '.join(f'{share:.2f}' for share in shares)} |", flush=True)
    print()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    table("P(any break) is under 0.5", no_break, WITHOUT, count)
    table("Any step is found, and nothing else", only_the_break, WITH, count)
    table("P(any break) is on the right side of 0.5", right_about_any, NOT_NORMAL, count)
