"""The sum over all trees against pystreed's search for one, on the CP4IM tables.

Usage: python trees.py FOLDER [DEPTH [COPIES]], where FOLDER holds NAME.txt.gz (label first, then binary tests).
With COPIES above 1, the table is that many times as long: rows are redrawn, and 2% of their cells are flipped.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
from harness import measure

TABLES = ["tic-tac-toe", "vote", "hepatitis", "heart-cleveland", "anneal", "kr-vs-kp", "german-credit", "mushroom"]
FLIPPED = 0.02
NEW_ROWS = 1000


def redraw(table, rows, seed):
    """So many rows drawn from a table, with a few of their cells flipped."""
    random = np.random.default_rng(seed)
    drawn = table[random.integers(len(table), size=rows)]
    return drawn ^ (random.random(drawn.shape) < FLIPPED)


def load(path, copies):
    """The inputs, the labels and some new rows."""
    table = np.loadtxt(path, dtype=np.int32)
    new = redraw(table, NEW_ROWS, seed=1)[:, 1:]
    if copies > 1:
        table = redraw(table, copies * len(table), seed=0)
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


def race(folder, depth, copies, predict, our_repeats, peer_repeats):
    """Print both times on each table. With `predict`, pystreed takes its Bayesian objective."""
    ratios = []
    for name in TABLES:
        path = folder / f"{name}.txt.gz"
        mine = measure(ours, path, copies, depth, predict, repeats=our_repeats)
        peer = measure(pystreed, path, copies, depth, predict, repeats=peer_repeats)
        # No tree of this depth makes fewer training errors than the accuracy-optimal one.
        assert predict or mine.answer >= peer.answer
        ratios.append(peer.seconds / mine.seconds)
        print(f"  {name}: {mine}; pystreed {peer.seconds:.3g} s; ratio {ratios[-1]:.1f}", flush=True)
    print(f"  geometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")


def main(folder, depth, copies):
    print("Evidence and MAP, against accuracy")
    if (depth, copies) != (4, 1):  # Larger runs are too slow to repeat, or to give the Bayesian objective.
        race(folder, depth, copies, predict=False, our_repeats=1, peer_repeats=0)
        return
    race(folder, depth, copies, predict=False, our_repeats=5, peer_repeats=3)
    print(f"With {NEW_ROWS:,} predictions, against the Bayesian objective")
    race(folder, depth, copies, predict=True, our_repeats=5, peer_repeats=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("depth", type=int, nargs="?", default=4)
    parser.add_argument("copies", type=int, nargs="?", default=1)
    main(**vars(parser.parse_args()))
