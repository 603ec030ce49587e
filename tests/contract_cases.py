"""Settings and data that take each structured engine down its rarer paths: depth, ties, interventions, collinearity."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from own_parts import BOOLEAN_RULES, NUMBER_RULES
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


@dataclass(frozen=True)
class Case:
    """`engine` must be the one that runs; `patch` lowers the size at which it takes over."""

    engine: str
    model: ep.Model
    x: Any
    y: Any
    x_new: Any
    patch: dict = field(default_factory=dict)


random = np.random.default_rng(0)

TABLE = pd.DataFrame(
    {
        "colour": random.choice(["red", "green", "blue"], 9),
        "round": random.random(9) < 0.6,
        "weight": [1.5, 2.0, np.nan, 7.0, 3.1, 0.2, 5.5, 4.0, 2.5],
        "origin": pd.Categorical(["here"] * 9, ["here", "there"]),
    }
)
NEW = pd.DataFrame(
    {
        "colour": ["red", "violet", None, "blue"],
        "round": [True, False, True, True],
        "weight": [2.2, np.nan, 100.0, 0.0],
        "origin": ["here", "there", "here", "elsewhere"],
    }
)
CLEAN = np.where(TABLE["round"] & (TABLE["weight"] < 3), "yes", "no")
NOISY = random.choice(["yes", "no"], 9)

SAYS, CHANCES = random.random((40, 7)) < 0.5, random.random((40, 7)).round(1)
PLACES = np.array([0, 4, 1, 1, 2, 7, 4, 0, 2], dtype=float)
INPUTS = np.array([0, 3, 3, 5, 1, 6])
COVERS = {"epicurus.inference.families.conjunctions.engine.BYTES_A_CELL": 1e18}
TABLES = {"epicurus.inference.families.explicit.engine.SMALLEST": 0}


def conjunctions(engine, prior, likelihood, y):
    model = ep.Model(ep.Conjunctions(bins=2), prior, likelihood)
    name = f"mixture of conjunction {engine}" if isinstance(prior, priors.Mixture) else f"conjunction {engine}"
    return Case(name, model, TABLE, y, NEW, COVERS if engine == "covers" else {})


def table(values, prior, likelihood, y):
    model = ep.Model(ep.Explicit(values, sizes=np.arange(40) % 5), prior, likelihood)
    return Case("table", model, INPUTS, y, [2, 3, 4], TABLES)


def trees(depth, prior, likelihood, y, columns=("colour", "round", "weight", "origin")):
    return Case("trees", ep.Model(ep.Trees(depth, thresholds=2), prior, likelihood), TABLE[list(columns)], y, NEW)


THREE = pd.Series(pd.Categorical(random.choice(list("abc"), 9)))
NUMBERS, UNITS = random.normal(5, 2, 9), {"location": 4.0, "scale": 3.0}


def networks(space, prior, likelihood, table, new):
    return Case("graphs", ep.Model(space, prior, likelihood), table, None, new)


SET = ["none", "round", None, "colour+round", "none", "weight", "none", "none", "round"]
MEASURED = pd.DataFrame(
    random.normal(size=(9, 4)) @ np.triu(np.ones((4, 4))), columns=["colour", "round", "weight", "z"]
)
EXPERT = priors.Edges(
    {("colour", "weight"): 0.8},
    required=[("round", "origin")],
    forbidden=[(None, "colour")],
    expert=[("weight", "round")],
    penalty=0.3,
)


def curve(engine, space, prior, likelihood, y, x=PLACES):
    return Case(engine, ep.Model(space, prior, likelihood), x, y, x[:3] + 0.4)


COUNTS = random.poisson(3, 9)
PAIRS = np.column_stack([COUNTS, COUNTS + random.poisson(2, 9)])
SQUARE = np.column_stack([PLACES > 1, PLACES % 3]) * 1.0


def grid(engine, module, prior, likelihood, y):
    return Case(engine, ep.Model(ep.WeightGrid(module, [-1, 0, 1.5]), prior, likelihood), SQUARE, y, SQUARE[:2] - 1)


def subsets(x, prior, **settings):
    return Case("subsets", ep.Model(ep.Subsets(**settings), prior, like.GPrior(5.0)), x, NUMBERS, x[::-3])


def formulas(x, size, prior, likelihood, y, new):
    engine = "formulas" if len(x) <= 16 else "grammar"
    return Case(engine, ep.Model(ep.Formulas(size), prior, likelihood), x, y, new)


HIDDEN = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Tanh(), nn.Linear(2, 1))
WIDE = random.normal(size=(9, 10))
BITS = random.integers(0, 2, (30, 7))

CASES = {
    "weights, logistic": grid("layers", HIDDEN, None, None, NOISY),
    "weights, hinge": grid("layers", nn.Linear(2, 1), priors.Gaussian(2.0, bias_scale=np.inf), like.Hinge(0.5), NOISY),
    "weights, squashed mean": grid("layers", nn.Sequential(*HIDDEN, nn.ReLU()), priors.Laplace(), None, NUMBERS),
    "subsets": subsets(MEASURED.assign(kind=TABLE["colour"], same=1.0), None, forced=["z"]),
    "subsets, collinear": subsets(MEASURED.assign(total=MEASURED["z"] + MEASURED["round"]), priors.Complexity(0.3)),
    "subsets, more columns than rows": subsets(WIDE, priors.Uniform()),
    "formulas, by truth table": formulas(BITS[:9, :3], 4, None, None, NOISY, BITS[9:14, :3]),
    "formulas, noise-free": formulas(
        BITS[:5, :4], 3, priors.Complexity(1.0), like.NoiseFree(), BITS[:5, 0] | BITS[:5, 1], BITS[9:14, :4]
    ),
    "formulas, by few rows": formulas(TABLE, 3, None, like.LabelNoise(0.2), NOISY, NEW),
    "formulas, by many rows": formulas(BITS[:25], 3, priors.Uniform(), None, random.random(25) < 0.5, BITS[23:]),
    "grammar of bools": Case("grammar", ep.Model(ep.Grammar(BOOLEAN_RULES, 6)), np.arange(9), NOISY, [3, 11, -1]),
    "grammar of numbers": Case("grammar", ep.Model(ep.Grammar(NUMBER_RULES, 6)), PLACES, NUMBERS, [0.4, 9, 2]),
    "monotone, uniform": curve("chain", ep.Monotone([0.2, 0.5, 0.7], "increasing"), priors.Uniform(), None, NOISY),
    "monotone, either way": curve("chain", ep.Monotone(4), None, like.Binomial(), PAIRS),
    "monotone, noise averaged": curve("chain", ep.Monotone(3, "decreasing"), priors.Jumps(0.3), None, NUMBERS),
    "monotone, two inputs": curve(
        "partial order", ep.Monotone(3, ["either", "increasing"]), None, like.Poisson(), COUNTS, SQUARE
    ),
    "monotone, certain levels": curve(
        "partial order", ep.Monotone([0, 0.4, 0.6, 1], "increasing"), priors.Complexity(1.0), None, NOISY, SQUARE
    ),
    "smooth, squared": curve("chain", ep.Smooth(3), None, None, NUMBERS),
    "smooth, absolute": curve("chain", ep.Smooth(4), priors.RandomWalk(0.3, penalty="absolute"), None, NOISY),
    "smooth, second differences": curve("chain", ep.Smooth(4), priors.RandomWalk(order=2), like.Poisson(), COUNTS),
    "smooth, jumps": curve("chain", ep.Smooth([3, 5, 8]), priors.Jumps(0.2, 0.5), like.Normal(0.1), NUMBERS),
    "segments of classes": curve("segments", ep.Segments(), None, None, NOISY),
    "segments of trials": curve("segments", ep.Segments(), priors.Uniform(), like.Binomial(), PAIRS),
    "segments of counts": curve("segments", ep.Segments(), priors.Jumps(0.3), like.Poisson(), COUNTS),
    "segments of numbers": curve("segments", ep.Segments(), None, None, NUMBERS),
    "networks, BDeu": networks(ep.Networks(), None, None, TABLE, NEW.drop(columns="origin")),
    "networks, K2 and an expert": networks(ep.Networks(2), EXPERT, like.K2(), TABLE, NEW),
    "networks, interventions": networks(
        ep.Networks(interventions="set"), priors.Complexity(1.0), like.BDeu(3.0), TABLE.assign(set=SET), NEW
    ),
    "networks, BGe": networks(
        ep.Networks(interventions="set"), priors.Complexity(0.5), None, MEASURED.assign(set=SET), MEASURED[:1] + 1
    ),
    "trees, stumps": trees(1, priors.Cart(0.6, 1.0), None, NOISY),
    "trees, depth 2, uniform": trees(2, priors.Uniform(), like.Dirichlet(1.0), THREE),
    "trees, depth 3": trees(3, None, None, NOISY),
    "trees, depth 3, code length": trees(3, priors.DescriptionLength(), None, THREE),
    "trees, depth 4": trees(4, priors.Complexity(0.5), like.Dirichlet(0.2), THREE, ["colour", "round"]),
    "trees, depth 5": trees(5, None, None, CLEAN, ["colour", "round"]),
    "trees, regression stumps": trees(1, None, like.Normal(**UNITS), NUMBERS),
    "trees, regression": trees(3, None, like.Normal(), NUMBERS),
    "trees, deep regression": trees(4, priors.Complexity(1.0), like.Normal(**UNITS), NUMBERS, ["weight", "round"]),
    **{
        f"conjunction {engine}, {name}": conjunctions(engine, *parts)
        for engine in ("grid", "covers")
        for name, parts in {
            "noise-free": (priors.Uniform(), like.NoiseFree(), CLEAN),
            "known noise": (priors.Complexity(0.7), like.LabelNoise(0.2), NOISY),
            "unknown noise": (priors.DescriptionLength(), like.LabelNoise(), NOISY),
            "favours large": (priors.Complexity(-1.0), like.NoiseFree(), CLEAN),
        }.items()
    },
    "conjunction grid, mixture": conjunctions(
        "grid", priors.Mixture([priors.Uniform(), priors.Complexity(3.0)], [1, 2]), None, NOISY
    ),
    "conjunction grid, own prior": conjunctions(
        "grid", priors.Custom(lambda h: -np.inf if h.size == 1 else -(h.size**2)), like.LabelNoise(0.1), NOISY
    ),
    "table, noise-free": table(SAYS, priors.Complexity(1.0), like.NoiseFree(), SAYS[4, INPUTS]),
    "table, unknown noise": table(SAYS, priors.Weights(np.arange(40.0)), like.LabelNoise(), NOISY[:6]),
    "table of probabilities": table(CHANCES, None, None, NOISY[:6]),
    "table of probabilities, noisy": table(CHANCES, priors.DescriptionLength(), like.LabelNoise(0.1), NOISY[:6]),
}
