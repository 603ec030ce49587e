"""The held-out loss and the CPU time of `Trees()`, beside those of another version of the package.

Usage: python tree_defaults.py FOLDER RESULTS [EARLIER_RESULTS]

FOLDER holds tables as NAME.csv.gz with the label last, and index.csv with each one's name and task. The figures are
kept in RESULTS, a JSON file, and those that it already has are not measured again. Run it once under the other version
to make EARLIER_RESULTS. The loss is the log loss for classes and the squared error for numbers. The default resolutions
were chosen on every other table, starting with the first, so the two halves are summed up apart.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

import epicurus as ep

MOST_TRAINING_ROWS = 2000
MOST_TEST_ROWS = 1000
FOLDS = 3
ONE_FOLD_ABOVE = 1500
"""A table with more rows than this is split once, and a smaller one is cross-validated."""


def read(folder, name, task):
    table = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    labels = table.iloc[:, -1]
    return table.iloc[:, :-1], labels.astype("category" if task == "classification" else float)


def splits(rows):
    folds = list(KFold(FOLDS, shuffle=True, random_state=0).split(range(rows)))
    random = np.random.default_rng(0)
    for train, test in folds[: 1 if rows > ONE_FOLD_ABOVE else FOLDS]:
        yield random.permutation(train)[:MOST_TRAINING_ROWS], random.permutation(test)[:MOST_TEST_ROWS]


def loss(x, y, train, test, **settings):
    if y.dtype == float:
        fitted = ep.BayesianTreeRegressor(**settings).fit(x.iloc[train], y.iloc[train])
        return np.mean((fitted.predict(x.iloc[test]) - y.iloc[test]) ** 2)
    # The labels keep their categories, so a class that the training rows lack still gets a probability.
    posterior = ep.infer(ep.Model(ep.Trees(**settings)), x.iloc[train], y.iloc[train], progress=False)
    classes = pd.Index(posterior.classes).get_indexer(y.iloc[test])
    return -posterior.predict(x.iloc[test]).logits.numpy()[np.arange(len(test)), classes].mean()


def measure(x, y):
    """The mean loss, and the mean CPU seconds of a fit with its predictions."""
    loss(x.iloc[:, :3], y, range(100), range(5), max_depth=3, thresholds=3)  # This loads the kernels.
    results = []
    for train, test in splits(len(x)):
        start = time.process_time()
        results.append((loss(x, y, train, test), time.process_time() - start))
    return np.mean(results, 0).tolist()


def accuracies(x, y):
    """Ours and a CART's of depth 3, trained on two thirds of all the rows."""
    train, test = next(KFold(FOLDS, shuffle=True, random_state=0).split(x))
    ours = ep.BayesianTreeClassifier().fit(x.iloc[train], y.iloc[train]).score(x.iloc[test], y.iloc[test])
    numbers = pd.get_dummies(x)
    cart = DecisionTreeClassifier(max_depth=3, random_state=0).fit(numbers.iloc[train], y.iloc[train])
    return ours, cart.score(numbers.iloc[test], y.iloc[test])


def measured(folder, tasks, path):
    results = json.loads(path.read_text()) if path.exists() else {}
    for name, task in tasks.items():
        if name not in results:
            results[name] = measure(*read(folder, name, task))
            path.write_text(json.dumps(results))
    return pd.DataFrame(results, ["loss", "seconds"]).T.loc[tasks.index]


def main(folder, results, earlier=None):
    tasks = pd.read_csv(Path(folder) / "index.csv", index_col="name")["task"]
    table = measured(folder, tasks, Path(results))
    if earlier is None:
        print(table.round(3))
        return
    ratios = table / pd.DataFrame(json.loads(Path(earlier).read_text()), table.columns).T.loc[table.index]
    print(table.join(ratios.add_suffix(" / earlier")).round(3))
    for name, some in (("Tables used in tuning", ratios[::2]), ("The others", ratios[1::2]), ("All", ratios)):
        means = np.exp(np.log(some).mean())
        print(f"{name}: loss {means['loss']:.3f} and time {means['seconds']:.2f} of the earlier (geometric means)")
    if "adult" in tasks:
        ours, cart = accuracies(*read(folder, "adult", tasks["adult"]))
        print(f"Accuracy on adult: {ours:.4f}; a CART of depth 3 has {cart:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
