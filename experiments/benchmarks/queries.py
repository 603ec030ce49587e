"""Every query of every family on a textbook, a usual and a ten times larger input, and the other interfaces.

Usage: python queries.py [python | priors | interfaces]. Cells are seconds; "refused" means over a budget of 3e10.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

import epicurus as ep

SIZES = (12, 1000, 10_000)


def mixed(rows, numbers=3, words=5, seed=7):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, numbers)).round(3)).add_prefix("n")
    x = x.assign(**{f"w{j}": random.choice(list("abc")[: 2 + j % 2], rows) for j in range(words)})
    signal = x.filter(regex="^n[01]$").sum(axis=1) + 2 * (x.filter(regex="^w[01]$") == "a").sum(axis=1)
    return x, signal - signal.mean() + random.normal(size=rows)


def family(space, numbers, words, classes):
    def make(rows, seed=7):
        x, y = mixed(rows, numbers, words, seed)
        return (x, np.where(y > 0, "yes", "no") if classes else y)

    return ep.Model(space), make


THRESHOLDS = ep.Explicit({f"n0 > {t:.1f}": lambda x, t=t: x["n0"] > t for t in np.linspace(-2, 2, 41)}, vectorized=True)
FAMILIES = {
    "explicit": (ep.Model(THRESHOLDS, None, ep.likelihoods.LabelNoise()), family(THRESHOLDS, 1, 0, True)[1]),
    "conjunctions": family(ep.Conjunctions(), 3, 7, True),
    "trees": family(ep.Trees(), 3, 5, True),
    "regression trees": family(ep.Trees(), 3, 5, False),
    "networks": family(ep.Networks(), 0, 9, True),
    "monotone": family(ep.Monotone(), 1, 0, True),
    "smooth": family(ep.Smooth(), 1, 0, False),
    "segments": family(ep.Segments(), 1, 0, False),
    "weights": family(ep.WeightGrid(nn.Linear(3, 1), np.linspace(-3, 3, 13)), 3, 0, True),
    "subsets": family(ep.Subsets(), 12, 3, False),
    "formulas": family(ep.Formulas(), 0, 3, True),
}


def seconds(work):
    start = time.perf_counter()
    try:
        work()
    except ep.OverBudget:
        return "refused"
    return f"{time.perf_counter() - start:.2f}"


def time_queries(model, make, rows):
    (x, y), new, solved = make(rows), make(100_000, seed=8)[0], []
    queries = {
        "infer": lambda: solved.append(ep.infer(model, x, y, budget=3e10, progress=False)) or solved[0].log_evidence,
        "map, ties": lambda: repr(solved[0]),
        "top 10": lambda: solved[0].top(10),
        "marginals": lambda: solved[0].marginals(),
        "100 draws": lambda: solved[0].sample(100),
        "entropy": lambda: solved[0].entropy(),
        "loo": lambda: solved[0].loo(),
        "predict 100": lambda: solved[0].predict(new[:100]).mean,
        "predict 100,000": lambda: solved[0].predict(new).mean,
    }
    return {name: seconds(query) for name, query in queries.items()}


def through_python():
    print(
        "| Family | Rows | infer | map, ties | top 10 | marginals | 100 draws | entropy | loo | predict 100 | 100,000 |"
    )
    print("|---" * 11 + "|")
    for name, (model, make) in FAMILIES.items():
        for rows in SIZES:
            print(f"| {name} | {rows:,} | " + " | ".join(time_queries(model, make, rows).values()) + " |", flush=True)


def fifty_priors():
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
    for name, (space, x, y) in problems.items():
        model = ep.Model(space, ep.priors.Complexity(1.0), ep.likelihoods.LabelNoise() if space is table else None)
        work = (
            lambda m=model, x=x, y=y: ep.infer(m, x, y).log_evidence,
            lambda m=model, x=x, y=y: ep.penalty_path(m, x, y).log_evidence(),
        )
        one, fifty = (min(timeit.repeat(each, number=1, repeat=3)) for each in work)
        print(f"| {name} | {one:.2f} | {fifty:.2f} | {fifty / one:.1f} |", flush=True)


def run(*arguments, cache=None):
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    return seconds(
        lambda: subprocess.run([sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True)
    )


def through_interfaces():
    estimators = {
        "trees": ep.BayesianTreeClassifier(),
        "regression trees": ep.BayesianTreeRegressor(),
        "monotone": ep.MonotoneClassifier(),
        "subsets": ep.BayesianSubsetRegressor(),
    }
    print(
        "| Family | Command, first run | 12 rows | 1,000 | 10,000 | Estimator, 12 rows | 1,000 | 10,000 |\n"
        + "|---" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, make) in FAMILIES.items():
            if name in ("explicit", "weights"):
                continue
            cache, cells = Path(folder, "cache"), []
            shutil.rmtree(cache, ignore_errors=True)
            for rows in (SIZES[0], *SIZES):
                x, y = make(rows)
                x.assign(y=y).to_csv(Path(folder, "t.csv"), index=False)
                cells.append(
                    run("-m", "epicurus", "learn", Path(folder, "t.csv"), "--family", name.split()[-1], cache=cache)
                )
            for x, y in map(make, SIZES):
                cells.append(
                    seconds(lambda x=x, y=y, e=estimators[name]: e.fit(x, y).predict(x[:100]))
                    if name in estimators
                    else ""
                )
            print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
        textbook = "-m", "epicurus", "learn", "--example", "enjoysport", "--noise", 0
        first = run(*textbook, cache=Path(folder, "empty"))
        times = [
            min(float(run(*arguments)) for _ in range(5)) for arguments in (textbook, ("-c", "import pyro, pandas"))
        ]
        print(f"\nTextbook command {times[0]} s; with nothing compiled {first} s; the imports alone {times[1]} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["python", "priors", "interfaces"]:
        {"python": through_python, "priors": fifty_priors, "interfaces": through_interfaces}[part]()
