"""The default tree estimators beside CatBoost at its defaults: held-out loss, and the time to fit and predict.

Usage: python tree_defaults.py FOLDER [--ours FILE] [--peer FILE] [--earlier FILE]

FOLDER holds tables as NAME.csv.gz with the label last, and index.csv with each one's name and task. Figures are kept in
the JSON files that are named, and those that a file already has are not measured again. `--earlier` is the `--ours` of
a run under another version. The loss is the log loss for classes and the squared error for numbers. Each time is of one
fit and 1,000 predictions, on the clock and on the processor. The default resolutions were chosen on every other table,
starting with the first, so the two halves are summed up apart.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from forests.peers import catboost
from sklearn.model_selection import KFold

import epicurus as ep

MOST_TRAINING_ROWS = 2000
NEW_ROWS = 1000
FOLDS = 3
ONE_FOLD_ABOVE = 1500
"""A table with more rows than this is split once, and a smaller one is cross-validated."""
FIGURES = ["loss", "seconds", "cpu"]


def read(folder, name, task):
    table = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    labels = table.iloc[:, -1]
    return table.iloc[:, :-1], labels.astype("category" if task == "classification" else float)


def splits(rows):
    folds = list(KFold(FOLDS, shuffle=True, random_state=0).split(range(rows)))
    random = np.random.default_rng(0)
    for train, test in folds[: 1 if rows > ONE_FOLD_ABOVE else FOLDS]:
        yield random.permutation(train)[:MOST_TRAINING_ROWS], random.permutation(test)[:NEW_ROWS]


def filled_up(x, test):
    """The test rows, and then as many more as make NEW_ROWS. Those mix the columns' values, so that few are repeats."""
    random = np.random.default_rng(0)
    more = {name: column.iloc[random.integers(len(x), size=NEW_ROWS - len(test))].array for name, column in x.items()}
    return pd.concat([x.iloc[test], pd.DataFrame(more)], ignore_index=True)


def trees(x, y, new):
    if y.dtype.kind == "i":
        return ep.BayesianTreeClassifier().fit(x, y).predict_proba(new)
    return ep.BayesianTreeRegressor().fit(x, y).predict(new)


def measure_split(learner, x, y, train, test):
    if y.dtype != float:  # A class that the training rows lack gets no probability, so its rows are left out.
        test = test[y.iloc[test].isin(y.iloc[train])]
        y = y.cat.set_categories(sorted(set(y.iloc[train]))).cat.codes.astype(int)
    new = filled_up(x, test)
    clock, cpu = time.perf_counter(), time.process_time()
    predicted = learner(x.iloc[train], y.iloc[train].to_numpy(), new)[: len(test)]
    times = time.perf_counter() - clock, time.process_time() - cpu
    truth = y.iloc[test].to_numpy()
    losses = (predicted - truth) ** 2 if y.dtype == float else -np.log(predicted[np.arange(len(test)), truth])
    return losses.mean(), *times


def warm_up(learner):
    """Load the kernels."""
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.integers(0, 3, (NEW_ROWS, 5))).add_prefix("x")
    for y in (random.integers(0, 2, 40), random.integers(0, 3, 40), 1 + random.random(40)):
        learner(x[:40], y, x)


def measured(learner, folder, tasks, path):
    results = json.loads(path.read_text()) if path and path.exists() else {}
    missing = tasks.drop(list(results))
    if len(missing):
        warm_up(learner)
    for name, task in missing.items():
        x, y = read(folder, name, task)
        results[name] = np.mean([measure_split(learner, x, y, *split) for split in splits(len(x))], 0).tolist()
        if path:
            path.write_text(json.dumps(results))
    return pd.DataFrame(results, FIGURES).T.loc[tasks.index]


def compare(table, other, name):
    ratios = table / other
    print(table.join(ratios.add_suffix(f" / {name}")).round(3).to_string())
    for tables, some in (("Tables used in tuning", ratios[::2]), ("The others", ratios[1::2]), ("All", ratios)):
        means = ", ".join(f"{figure} {mean:.3f}" for figure, mean in np.exp(np.log(some).mean()).items())
        print(f"{tables}, geometric means of the ratios: {means}; slower on {(some['seconds'] > 1).sum()}")


def main(folder, ours, peer, earlier):
    tasks = pd.read_csv(folder / "index.csv", index_col="name")["task"]
    table = measured(trees, folder, tasks, ours)
    compare(table, measured(catboost, folder, tasks, peer), "CatBoost")
    if earlier:
        compare(table, pd.DataFrame(json.loads(earlier.read_text()), FIGURES).T.loc[tasks.index], "earlier")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option in ("--ours", "--peer", "--earlier"):
        parser.add_argument(option, type=Path)
    main(**vars(parser.parse_args()))
