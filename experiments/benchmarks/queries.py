"""Every query of every family on a small, a usual and a ten times larger table, through each interface.

Usage: python queries.py [python | estimators | command | priors] [FAMILY ...]

Cells are seconds, at the default settings. "refused" means over the default budget, and a blank that the family has no
such query. Each family is run once on another table beforehand, so that its kernels are loaded.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import nn

import epicurus as ep

SIZES = (12, 1000, 10_000)
MANY_ROWS = 100_000


def mixed(rows, numbers=3, words=5, seed=7):
    """Normal columns and columns of two or three words, and a number that depends on up to two of each."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, numbers)).round(3)).add_prefix("n")
    x = x.assign(**{f"w{j}": random.choice(list("abc")[: 2 + j % 2], rows) for j in range(words)})
    signal = x.filter(regex="^n[01]$").sum(axis=1) + 2 * (x.filter(regex="^w[01]$") == "a").sum(axis=1)
    return x, signal - signal.mean() + random.normal(size=rows)


def numbers_from(numbers, words):
    return lambda rows, seed=7: mixed(rows, numbers, words, seed)


def classes_from(numbers, words):
    def make(rows, seed=7):
        x, y = mixed(rows, numbers, words, seed)
        return x, np.where(y > 0, "yes", "no")

    return make


def whole_numbers(rows, seed=7):
    random = np.random.default_rng(seed)
    x = random.integers(-20, 20, rows)
    return x, x * x - x + random.normal(size=rows)


def tensors(rows, seed=7):
    x, y = mixed(rows, 1, 0, seed)
    return torch.tensor(x["n0"].to_numpy()), torch.tensor(y.to_numpy() > 0).double()


def sloppy_threshold(x, y):
    cut = pyro.sample("cut", dist.Categorical(torch.ones(200))) / 50 - 2
    noise = 0.05 * (1 + pyro.sample("noise", dist.Categorical(torch.ones(9))))
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Bernoulli(torch.where(x > cut, 1 - noise, noise)), obs=y)


def thresholds():
    rules = {f"n0 > {t:.1f}": lambda x, t=t: x["n0"] > t for t in np.linspace(-2, 2, 41)}
    return ep.Model(ep.Explicit(rules, vectorized=True), None, ep.likelihoods.LabelNoise())


def arithmetic():
    rules = [ep.Rule("x", lambda x: x), ep.Rule("1", 1), ep.Rule("2", 2)]
    signs = {"+": torch.add, "-": torch.sub, "*": torch.mul}
    rules += [ep.Rule(f"({{}} {sign} {{}})", function, "N", "N") for sign, function in signs.items()]
    return ep.Model(ep.Grammar({"N": rules}, max_size=11), likelihood=ep.likelihoods.Normal(sd=1.0))


class Family(NamedTuple):
    """`option` is its name in the command, and `estimator` its name in `ep`, if it has them."""

    model: object
    make: Callable
    option: str = ""
    estimator: str = ""


FAMILIES = {
    "explicit": Family(thresholds(), classes_from(1, 0)),
    "conjunctions": Family(ep.Model(ep.Conjunctions()), classes_from(3, 7), "conjunctions"),
    "formulas": Family(ep.Model(ep.Formulas()), classes_from(0, 3), "formulas"),
    "grammar": Family(arithmetic(), whole_numbers),
    "Pyro function": Family(sloppy_threshold, tensors),
    "trees": Family(ep.Model(ep.Trees()), classes_from(3, 5), "trees", "BayesianTreeClassifier"),
    "regression trees": Family(ep.Model(ep.Trees()), numbers_from(3, 5), "trees", "BayesianTreeRegressor"),
    "forests": Family(ep.Model(ep.Forests()), classes_from(3, 5), "forests", "BayesianForestClassifier"),
    "networks": Family(ep.Model(ep.Networks()), classes_from(0, 9), "networks"),
    "Gaussian networks": Family(ep.Model(ep.Networks()), numbers_from(7, 0), "networks"),
    "monotone": Family(ep.Model(ep.Monotone()), classes_from(1, 0), "monotone", "MonotoneClassifier"),
    "smooth": Family(ep.Model(ep.Smooth()), numbers_from(1, 0), "smooth"),
    "segments": Family(ep.Model(ep.Segments()), numbers_from(1, 0), "segments"),
    "weights": Family(ep.Model(ep.WeightGrid(nn.Linear(3, 1), np.linspace(-3, 3, 13))), classes_from(3, 0)),
    "subsets": Family(ep.Model(ep.Subsets()), numbers_from(12, 3), "subsets", "BayesianSubsetRegressor"),
    "union": Family(
        ep.Union({"rules": ep.Model(ep.Conjunctions()), "trees": ep.Model(ep.Trees(3))}), classes_from(0, 8)
    ),
}


def seconds(work):
    start = time.perf_counter()
    try:
        work()
    except ep.OverBudget:
        return "refused"
    return f"{time.perf_counter() - start:.2f}"


def show(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def head(*names):
    show(*names)
    print("|---" * len(names) + "|")


def read_off(prediction):
    """A prediction may leave its sums until a number is asked of it."""
    return prediction.probs if hasattr(prediction, "probs") else prediction.mean


def time_queries(family, rows, many, seed=7):
    """Seconds by query, in an order in which a user might ask. Later queries reuse what earlier ones have kept."""
    x, y = family.make(rows, seed)
    new = family.make(many, seed=8)[0]
    is_sampled = family.option == "forests"
    learn = partial(ep.sample, seed=0) if is_sampled else ep.infer
    start = time.perf_counter()
    learnt = learn(family.model, x, y, progress=False)
    times = {"learn": f"{time.perf_counter() - start:.2f}"}

    def save_and_load():
        with tempfile.TemporaryDirectory() as folder:
            learnt.save(Path(folder, "saved"))
            repr(ep.load(Path(folder, "saved"), **own_code))

    own_code = {} if family.option else {"model": family.model}
    queries = {
        "print": lambda: repr(learnt),
        "top 10": None if is_sampled else lambda: learnt.top(10),
        "marginals": learnt.marginals,
        "entropy": None if is_sampled else learnt.entropy,
        "loo": learnt.loo,
        "1,000 draws": None if is_sampled else lambda: learnt.draws(1000, seed=0),
        "predict 100": lambda: read_off(learnt.predict(new[:100])),
        "100,000": lambda: read_off(learnt.predict(new)),
        "save, load": save_and_load,
    }
    return times | {name: seconds(query) if query else "" for name, query in queries.items()}


def through_python(families):
    for number, (name, family) in enumerate(families.items()):
        columns = time_queries(family, 50, 100, seed=6)
        if number == 0:
            head("Family", "Rows", *columns)
        for rows in SIZES:
            show(name, f"{rows:,}", *time_queries(family, rows, MANY_ROWS).values())


def through_estimators(families):
    def fit_and_predict(family, rows):
        x, y = family.make(rows)
        new = family.make(1000, seed=8)[0]
        return seconds(lambda: getattr(ep, family.estimator)().fit(x, y).predict(new))

    head("Fit and 1,000 predictions", *(f"{rows:,} rows" for rows in SIZES))
    for name, family in families.items():
        if family.estimator:
            fit_and_predict(family, 50)
            show(name, *(fit_and_predict(family, rows) for rows in SIZES))


def through_the_command(families):
    def learn(family, rows, folder):
        x, y = family.make(rows)
        x.assign(y=y).to_csv(Path(folder, "table.csv"), index=False)
        command = [sys.executable, "-m", "epicurus", "learn", Path(folder, "table.csv"), "--family", family.option]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))

    head("`epicurus learn`", "First run", *(f"{rows:,} rows" for rows in SIZES))
    for name, family in families.items():
        if family.option:
            with tempfile.TemporaryDirectory() as folder:
                show(name, *(learn(family, rows, folder) for rows in (SIZES[1], *SIZES)))


def fifty_priors(_):
    """The evidence under 50 penalties, first fit included, in units of one fit."""
    random = np.random.default_rng(7)
    table = ep.Explicit(random.integers(0, 2, (100_000, 1000), dtype=bool), sizes=random.integers(1, 30, 100_000))
    x, y = mixed(5000, 3, 13)
    problems = {
        "conjunctions, grid": (ep.Conjunctions(), x.iloc[:, 3:], y > 0),
        "conjunctions, covers": (ep.Conjunctions(), x[:200], y[:200] > 0),
        "explicit table": (table, range(1000), y[:1000] > 0),
        "subsets": (ep.Subsets(), random.normal(size=(5000, 21)), y),
        "trees": (ep.Trees(4), x, y > 0),
        "networks": (ep.Networks(), x, None),
    }
    head("Family", "One fit, s", "Fifty priors, s", "In fits")
    for name, (space, x, y) in problems.items():
        model = ep.Model(space, ep.priors.Complexity(1.0), ep.likelihoods.LabelNoise() if space is table else None)
        work = (
            lambda m=model, x=x, y=y: ep.infer(m, x, y).log_evidence,
            lambda m=model, x=x, y=y: ep.penalty_path(m, x, y).log_evidence(),
        )
        one, fifty = (min(timeit.repeat(each, number=1, repeat=3)) for each in work)
        show(name, f"{one:.2f}", f"{fifty:.2f}", f"{fifty / one:.1f}")


PARTS = {
    "python": through_python,
    "estimators": through_estimators,
    "command": through_the_command,
    "priors": fifty_priors,
}

if __name__ == "__main__":
    chosen = {name: FAMILIES[name] for name in sys.argv[2:] or FAMILIES}
    for part in sys.argv[1:2] or PARTS:
        PARTS[part](chosen)
