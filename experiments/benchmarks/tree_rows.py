"""What the queries of default trees cost, in processor seconds, beside the fit: python tree_rows.py [rows ...]

The tables are made up, with a weak signal, so that few cells are light enough to be skipped.
"""

import sys
import time

import numpy as np

import epicurus as ep

COLUMNS = 8
MANY = 100_000
LABELS = {
    "classes": lambda signal: signal > 0,
    "Normal": lambda signal: signal,
    "gamma": lambda signal: np.exp(signal / 2),
}


def seconds(work, *arguments):
    start = time.process_time()
    answer = work(*arguments)
    return time.process_time() - start, answer


def predict(posterior, x):
    prediction = posterior.predict(x)
    return prediction.probs if posterior.classes else prediction.stddev


def times(space, kind, rows, many):
    random = np.random.default_rng(0)
    x, new = (random.normal(size=(count, COLUMNS)) for count in (rows, many))
    y = LABELS[kind](x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=rows))
    fit, posterior = seconds(ep.infer, ep.Model(space), x, y)
    queries = {
        "importance and marginals": lambda: (posterior.importance(), posterior.marginals()),
        "predict 1": lambda: predict(posterior, new[:1]),
        f"predict {many:,}": lambda: predict(posterior, new),
        "explain 10": lambda: posterior.explain_each(new[:10]),
        "loo": posterior.loo,
    }
    if not posterior.classes:
        queries[f"{many:,} drawn intervals"] = lambda: posterior.predict(new).interval(draws=1999, seed=0)
    return {"fit": fit} | {name: seconds(query)[0] for name, query in queries.items()}


if __name__ == "__main__":
    for kind in LABELS:
        times(ep.Trees(3, 3), kind, 50, 20_000)  # Loads the kernels.
        for rows in map(int, sys.argv[1:] or [200, 5000]):
            report = ", ".join(f"{name} {value:.2f}" for name, value in times(ep.Trees(), kind, rows, MANY).items())
            print(f"{kind}, {rows:,} rows: {report}", flush=True)
