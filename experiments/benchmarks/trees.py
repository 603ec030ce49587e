"""The sum over all trees against pystreed's search for one, on the CP4IM tables.

Usage: python trees.py FOLDER [DEPTH [COPIES]], where FOLDER holds NAME.txt.gz (label first, then binary tests).
With COPIES above 1, the table is that many times as long: rows are redrawn, and 2% of their cells are flipped.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from harness import measure

TABLES = ["tic-tac-toe", "vote", "hepatitis", "heart-cleveland", "anneal", "kr-vs-kp", "german-credit", "mushroom"]


def redraw(table, rows, seed):
    random = np.random.default_rng(seed)
    return table[random.integers(len(table), size=rows)] ^ (random.random((rows, table.shape[1])) < 0.02)


def load(path, copies):
    table = np.loadtxt(path, dtype=np.int32)
    new = redraw(table, 1000, 1)[:, 1:]
    table = table if copies == 1 else redraw(table, copies * len(table), 0)
    return table[:, 1:], table[:, 0], new


def ours(path, copies, depth, predict):
    import epicurus as ep

    x, y, new = load(path, copies)

    def work():
        posterior = ep.infer(ep.Model(ep.Trees(depth)), x, y, progress=False)
        best = posterior.map()
        if predict:
            posterior.predict(new)
        return best

    return work, lambda best: int((best(x) != y).sum())


def pystreed(path, copies, depth, bayesian):
    from pystreed import STreeDClassifier

    x, y, new = load(path, copies)
    task = {"optimization_task": "accuracy-flex", "accuracy_objective": "bayes"} if bayesian else {}

    def work():
        tree = STreeDClassifier(max_depth=depth, **task).fit(x, y)
        if bayesian:
            tree.predict(new)
        return tree

    return work, lambda tree: int((tree.predict(x) != y).sum())


if __name__ == "__main__":
    depth, copies = (int(value) for value in [*sys.argv[2:], *["4", "1"][len(sys.argv) - 2 :]])
    races = (False, True) if (depth, copies) == (4, 1) else (False,)
    for full in races:
        print(
            "With 1,000 predictions, against the Bayesian objective" if full else "Evidence and MAP, against accuracy"
        )
        ratios = []
        for name in TABLES:
            path, quick = Path(sys.argv[1], f"{name}.txt.gz"), len(races) > 1
            mine = measure(ours, path, copies, depth, full, repeats=5 if quick else 1)
            peer = measure(pystreed, path, copies, depth, full, repeats=3 if quick and not full else 0)
            # No tree of this depth makes fewer training errors than the accuracy-optimal one.
            assert full or mine.answer >= peer.answer
            ratios.append(peer.seconds / mine.seconds)
            print(f"  {name}: {mine}; pystreed {peer.seconds:.3g} s; ratio {ratios[-1]:.1f}", flush=True)
        print(f"  geometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")
