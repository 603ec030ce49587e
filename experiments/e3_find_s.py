"""Find-S is a MAP learner, until the prior favours general rules or the labels are noisy."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import show

import epicurus as ep
from epicurus.likelihoods import LabelNoise, NoiseFree
from epicurus.priors import Complexity, Uniform


def run(small):
    pool = pd.DataFrame(itertools.product("ab", repeat=4), columns=list("pqrs")).astype("category")
    count = 20 if small else 300
    settings = {
        "uniform prior": (Uniform(), NoiseFree()),
        "prior for specific rules": (Complexity(-1.0), NoiseFree()),
        "prior for general rules": (Complexity(1.0), NoiseFree()),
        "a fifth of the labels wrong": (Uniform(), LabelNoise(0.2)),
    }
    shares = {}
    for name, parts in settings.items():
        model = ep.Model(ep.Conjunctions(), *parts)
        shares[name] = ep.audit_learner(model, ep.find_s, ep.generate(model, pool, count, rows=10)).share

    # A disjunction is not in H, so sooner or later no conjunction fits.
    target, random = (pool["p"] == "a") | (pool["q"] == "a"), np.random.default_rng(0)
    orders = (random.permutation(len(pool)) for _ in range(count))
    emptied = [
        ep.infer(ep.Model(ep.Conjunctions()), pool.iloc[rows], target.iloc[rows]).emptied().row for rows in orders
    ]

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2))
    left.bar_label(left.barh(list(shares), list(shares.values())), fmt="%.2f", padding=3)
    left.set(xlabel="share of data sets where Find-S is MAP", xlim=(0, 1.15))
    left.invert_yaxis()
    right.hist(emptied, np.arange(0.5, 17))
    right.set(
        xlabel="row at which the version space empties", ylabel="orders of the rows", title="Target: p = a or q = a"
    )
    return {**shares, "outside H, the version space is empty by row": max(emptied)}, figure


if __name__ == "__main__":
    show(run)
