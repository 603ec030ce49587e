"""Five-fold cross-validated log loss of trees at their defaults, beside a tuned CART and a default random forest.

Usage: python tree_quality.py [FOLDER], where FOLDER holds more tables as CSV, with the label last.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

import epicurus as ep

FLOOR = 1e-3
"""The peers predict exact zeros, which would make their loss infinite: this share is spread evenly."""
GRID = {"max_depth": [1, 2, 3, 4, 6, 8, None], "min_samples_leaf": [1, 3, 10, 30], "criterion": ["gini", "entropy"]}
FOLDS = 5
BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "breast_cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}


def tables(folder=None):
    """The name, the inputs and the labels of each table: the folder's, and then scikit-learn's own."""
    paths = [] if folder is None else sorted(Path(folder).glob("*.csv*"))
    for path in paths:
        if "_test" not in path.name:
            x, y, _ = ep.read_table(path).split("species" if "penguins" in path.name else None)
            yield path.name.split(".")[0], x, y
    for name, load in BUNDLED.items():
        yield f"scikit-learn {name}", *load(return_X_y=True, as_frame=True)


def loss(probabilities, y):
    return -np.log(np.asarray(probabilities)[np.arange(len(y)), y]).sum()


def peer_loss(model, x, y, classes):
    probabilities = np.zeros((len(y), classes))
    probabilities[:, model.classes_] = model.predict_proba(x)
    return loss((1 - FLOOR) * probabilities + FLOOR / classes, y)


def folds(y):
    with warnings.catch_warnings(action="ignore"):  # A class with fewer rows than there are folds.
        return list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(y, y))


def peers(x, y):
    """The mean losses of the tuned CART and of the forest."""
    x = pd.get_dummies(x).to_numpy(float)
    classes = y.max() + 1
    totals = np.zeros(2)

    def score(model, x, y):
        return -peer_loss(model, x, y, classes)

    for train, test in folds(y):
        cart = GridSearchCV(
            DecisionTreeClassifier(random_state=0), GRID, scoring=score, cv=KFold(FOLDS, shuffle=True, random_state=0)
        )
        models = cart, RandomForestClassifier(random_state=0)
        totals += [peer_loss(model.fit(x[train], y[train]), x[test], y[test], classes) for model in models]
    return totals / len(y)


def ours(x, y, model):
    """The mean losses of the MAP tree and of the average, and the depth in the last fold."""
    labels = pd.Categorical(y)
    totals = np.zeros(2)
    for train, test in folds(y):
        posterior = ep.infer(model, x.iloc[train], labels[train], progress=False)
        totals += [loss(posterior.predict(x.iloc[test], rule).probs, y[test]) for rule in ("map", "average")]
    return *totals / len(y), posterior.depth


if __name__ == "__main__":
    print("| Table | Depth | CART | Forest | MAP tree | Average |\n|---|---|---|---|---|---|")
    results = []
    for name, x, labels in tables(*sys.argv[1:]):
        y = pd.factorize(labels, sort=True)[0]
        cart, forest = peers(x, y)
        best, average, depth = ours(x, y, ep.Model(ep.Trees()))
        results.append((average < cart, average <= forest))
        print(f"| {name} | {depth} | {cart:.3f} | {forest:.3f} | {best:.3f} | {average:.3f} |", flush=True)
    over_cart, over_forest = np.sum(results, 0)
    print(f"\nOf {len(results)} tables, the average beats CART on {over_cart} and the forest on {over_forest}.")
