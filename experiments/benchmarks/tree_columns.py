"""What trees make of columns of noise and of missing values, on simulated data whose truth is known.

Usage: python tree_columns.py [ROWS [TABLES [DEPTH]]]. No truth here is a tree of that depth with Normal leaves.
"""

import argparse

import numpy as np
import pandas as pd

import epicurus as ep

MISSING = 0.15
OUTLIERS = 0.01
TAIL = 1.645
"""A standard normal is above this 5% of the time."""


def inputs(rows, random):
    """Two columns that may matter, and five of noise."""
    return pd.DataFrame(
        {
            "dose": random.normal(size=rows),
            "smokes": random.choice(["no", "yes"], rows),
            "continuous": random.normal(size=rows),
            "sites": random.integers(30, size=rows).astype(str),
            "near_id": random.integers(rows // 3, size=rows).astype(str),
            "gappy": np.where(random.random(rows) < MISSING, np.nan, random.normal(size=rows)),
            "coin": random.choice(["heads", "tails"], rows),
        }
    )


def simulate(truth, rows, numeric, seed):
    """The inputs, the labels, and the columns that matter."""
    random = np.random.default_rng(seed)
    x = inputs(rows, random)
    smokes = (x["smokes"] == "yes") - 0.5
    effects = {
        "no effect": 0 * smokes,
        "tail": 4 * (x["dose"] > TAIL) + smokes,
        "interaction": 2 * np.sign(x["dose"]) * smokes,
        "together": 4 * (x["dose"] > TAIL) + smokes,
    }
    y = effects.get(truth, 0.6 * x["dose"] + smokes) + random.normal(size=rows)
    if truth in ("outliers", "together"):
        y = y.mask(random.random(rows) < OUTLIERS, 999.0)
    if truth in ("missing", "together"):
        x = x.mask(random.random(x.shape) < MISSING)
    return x, y if numeric else y > 0.5, [] if truth == "no effect" else ["dose", "smokes"]


TRUTHS = ["no effect", "smooth", "tail", "interaction", "outliers", "missing", "together"]


def main(rows, tables, depth):
    print("labels   truth        largest noise: mean, worst   least real: mean   tables with real above noise")
    for numeric in (False, True):
        for truth in TRUTHS:
            noise, real = [], []
            for seed in range(tables):
                x, y, matter = simulate(truth, rows, numeric, seed)
                importance = ep.infer(ep.Model(ep.Trees(depth, 19)), x, y, progress=False).importance()
                noise.append(importance.drop(matter).max())
                real.append(importance[matter].min())
            ordered = f"{np.mean(real):16.3f}   {np.greater(real, noise).sum()} of {tables}" if matter else ""
            kind = "numbers" if numeric else "classes"
            print(f"{kind:9}{truth:13}{np.mean(noise):19.3f}, {max(noise):.3f}   {ordered}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=400)
    parser.add_argument("tables", type=int, nargs="?", default=20)
    parser.add_argument("depth", type=int, nargs="?", default=3)
    main(**vars(parser.parse_args()))
