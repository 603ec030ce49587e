"""Brute force is infeasible, as the textbooks say; the same exact answer is not."""

import time

import matplotlib.pyplot as plt
import numpy as np
from common import show
from pyro.infer import TraceEnum_ELBO

import epicurus as ep

RULES = ep.Model(ep.Conjunctions(), None, ep.likelihoods.LabelNoise(0.1))


def data(columns):
    x = np.random.default_rng(0).integers(0, 2, (100, columns))
    return x, x[:, 0] & x[:, 1]


def stock_pyro(model, x, y):
    return -TraceEnum_ELBO(max_plate_nesting=1).loss(model, lambda x, y: None, x, y)


def enumeration(model, x, y):
    return ep.infer(model, x, y, engine="enumerate").log_evidence.item()


def structured(model, x, y):
    return ep.infer(model, x, y).log_evidence.item()


def run(small):
    lines = {
        "stock Pyro, on our model": (stock_pyro, RULES, [4, 6] if small else range(4, 14)),
        "our enumeration": (enumeration, RULES, [4, 6] if small else range(4, 16)),
        "conjunctions, structured": (structured, RULES, [4, 6, 15] if small else [*range(4, 16), 17, 19, 21]),
        "trees of depth 4, structured": (
            structured,
            ep.Model(ep.Trees(4)),
            [10, 30] if small else [4, 7, 12, 20, 35, 60, 100, 160],
        ),
    }
    figure, ax = plt.subplots(figsize=(7.5, 4.5))
    findings, answers = {}, []
    for name, (solve, model, widths) in lines.items():
        sizes, seconds = [], []
        for x, y in map(data, widths):
            sizes.append(float(ep.infer(model, x, y).size))  # This also loads the kernels, which is not timed.
            start = time.perf_counter()
            answer = solve(model, x, y)
            seconds.append(time.perf_counter() - start)
            answers += [answer] * (model is RULES and x.shape[1] == 6)
        ax.loglog(sizes, seconds, "o-", markersize=4, label=name)
        findings[name] = {"largest |H|": sizes[-1], "seconds": round(seconds[-1], 2)}
    ax.set(xlabel="|H|", ylabel="seconds for the evidence, given 100 rows")
    ax.legend()
    return {**findings, "largest disagreement": float(np.ptp(answers))}, figure


if __name__ == "__main__":
    show(run)
