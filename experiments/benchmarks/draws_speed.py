"""A thousand drawn trees predicting 100,000 rows, against scikit-learn's random forest of a thousand.

Each side gets the same array and as many threads as torch uses. One forest is at its defaults, and the other is held to
our trees' depth, which makes it quicker. The times are the best of the repeats, without fitting or compiling.

    python draws_speed.py [repeats]
"""

import sys
import time
import warnings

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import epicurus as ep

TREES = 1000
TRAINING_ROWS = 500
NEW_ROWS = 100_000
COLUMNS = 8
DEPTH = 4


def seconds(work, repeats):
    """The wall time and the processor time."""
    times = []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return np.min(times, 0)


def compare(kind, repeats):
    random = np.random.default_rng(0)
    x, new = random.random((TRAINING_ROWS, COLUMNS)), random.random((NEW_ROWS, COLUMNS))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 10 * x[:, 2] + 5 * x[:, 3] + random.normal(size=len(x)) - 12
    if kind == "classes":
        y = np.digitize(y, [-2, 2])
    with_blanks = np.where(random.random(new.shape) < 0.1, np.nan, new)
    draws = ep.infer(ep.Model(ep.Trees(DEPTH, thresholds=3)), x, y).draws(TREES, seed=0)
    print(f"{kind}: {len(set(draws))} different trees, with {draws.samples()['size'].mean():.1f} splits on average")

    def ours(rows):
        prediction = draws.predict(rows)
        return prediction.probs if kind == "classes" else prediction.mean

    ours(with_blanks[:100])
    maker = RandomForestClassifier if kind == "classes" else RandomForestRegressor
    threads = torch.get_num_threads()
    forests = {depth: maker(TREES, max_depth=depth, n_jobs=threads).fit(x, y) for depth in (None, DEPTH)}
    for name, rows in (("whole rows", new), ("a tenth blank", with_blanks)):
        own = seconds(lambda rows=rows: ours(rows), repeats)
        print(f"  {name}: draws {own[0]:.2f} s (processor {own[1]:.2f} s)")
        for depth, forest in forests.items():
            predict = forest.predict_proba if kind == "classes" else forest.predict
            theirs = seconds(lambda rows=rows, predict=predict: predict(rows), repeats)
            wall, processor = own / theirs
            print(f"    forest of depth {depth}: {theirs[0]:.2f} s; ours takes {wall:.2f} of that ({processor:.2f})")


if __name__ == "__main__":
    # scikit-learn's threads race over the filters, and then warn once for every tree.
    warnings.showwarning = lambda *warning: None
    for kind in ("classes", "numbers"):
        compare(kind, int(sys.argv[1]) if sys.argv[1:] else 3)
