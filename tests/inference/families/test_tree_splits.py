"""What a tree does with missing and unknown values, how its prior picks a test, and what each column is worth.

The oracle reads each tree's printed tests, and runs them on the user's own frame with pandas.
"""

import itertools
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

NORMAL = like.Normal(location=0, scale=1, strength=0.5, shape=2, rate=0.3)
PRINTED = re.compile(r"(\w+) (?:is missing|(<=|=) (\S+)( \(or missing\))?)")


def run(test, rows, training):
    """1 where a row passes a printed test, 0 where it fails, and NaN where its value is unknown."""
    name, relation, bound, or_missing = PRINTED.fullmatch(test).groups()
    values = rows[name]
    if relation is None:
        return values.isna().to_numpy(float)
    passes = (values == bound if relation == "=" else values <= float(bound)).to_numpy(float)
    if relation == "=":
        passes[~values.isin(training[name].dropna())] = np.nan
    passes[values.isna()] = bool(or_missing) if training[name].hasnans else np.nan
    return passes


class Forest:
    """Every tree under Cart(0.8, 1), in plain Python. The labels may stop short of the rows."""

    def __init__(self, tests, x, y, new, depth, by_column=True):
        self.y = np.asarray(y)
        self.numeric = self.y.dtype.kind == "f"
        self.on_training = {test: run(test, x, x) == 1 for test in tests}
        self.on_new = {test: run(test, new, x) for test in tests}
        self.new_rows = len(new)
        self.columns = list(x)
        self.depth = depth
        self.by_column = by_column
        self.leaf = cache(self.leaf)
        self.trees = list(self.grow(tuple(range(len(x))), 0))
        log_joints = [
            np.log(prior) + sum(self.leaf(rows)[0] for rows, _, _ in leaves) for _, prior, leaves, _ in self.trees
        ]
        self.log_evidence = special.logsumexp(log_joints)
        self.chances = special.softmax(log_joints)

    def labelled(self, rows):
        return [row for row in rows if row < len(self.y)]

    def leaf(self, rows):
        """Its log likelihood, and its distribution of one more label."""
        y = self.y[self.labelled(rows)]
        if not self.numeric:
            counts = np.bincount(y, minlength=3) + 0.7
            fit = special.gammaln(counts).sum() - special.gammaln(counts.sum()) + special.gammaln(2.1)
            return fit - 3 * special.gammaln(0.7), counts / counts.sum()
        n = len(y)
        fit = stats.multivariate_t(np.zeros(n), 0.15 * (np.eye(n) + 2), 4).logpdf(y) if n else 0.0
        rate = 0.3 + (y @ y - y.sum() ** 2 / (n + 0.5)) / 2
        return fit, (4 + n, y.sum() / (n + 0.5), np.sqrt(rate / (2 + n / 2) * (1 + 1 / (n + 0.5))))

    def scores(self):
        return stats.rankdata(self.y)[:, None] if self.numeric else np.eye(3)[self.y]

    def credit(self, *children):
        scores = self.scores()
        children = [self.labelled(rows) for rows in children]
        if not any(children):
            return 0.0
        d = scores - scores[children[0] + children[1]].mean(0)
        return max(sum(d[i] @ d[j] / len(rows) for rows in children for i, j in itertools.permutations(rows, 2)), 0)

    def grow(self, rows, depth):
        """(definition, prior, leaves, credit by column), where a leaf is (rows, each new row's chance, branches)."""
        here = np.array(rows)
        valid = [test for test, passes in self.on_training.items() if 0 < passes[here].sum() < len(rows)]
        valid = valid if depth < self.depth else []
        split = 0.8 / (1 + depth) if valid else 0
        yield None, 1 - split, [(rows, np.ones(self.new_rows), frozenset())], np.zeros(len(self.columns))
        columns = [test.split()[0] for test in valid]
        for test, column in zip(valid, columns):
            options = len(set(columns)) * columns.count(column) if self.by_column else len(valid)
            passes = self.on_training[test][here]
            passing = np.where(np.isnan(self.on_new[test]), passes.mean(), self.on_new[test])
            children = tuple(here[passes]), tuple(here[~passes])
            credit = self.credit(*children) * (np.array(self.columns) == column)
            for yes, no in itertools.product(*(self.grow(child, depth + 1) for child in children)):
                leaves = [(own, chance * passing, rule | {(test, True)}) for own, chance, rule in yes[2]]
                leaves += [(own, chance * (1 - passing), rule | {(test, False)}) for own, chance, rule in no[2]]
                yield (test, yes[0], no[0]), split / options * yes[1] * no[1], leaves, credit + yes[3] + no[3]

    def mean(self, of_leaf, only=None):
        """For each new row, the mean over its leaves of something that they have."""
        weights = {}
        for chance, (definition, _, leaves, _) in zip(self.chances, self.trees):
            for rows, reach, _ in leaves if only in (None, definition) else ():
                weights[rows] = weights.get(rows, 0) + reach * (1 if only else chance)
        return sum(
            (weight * np.transpose(np.atleast_2d(of_leaf(self.leaf(rows)[1])))).T for rows, weight in weights.items()
        )

    def hold(self, prediction, labels, only=None):
        if not self.numeric:
            assert prediction.probs.numpy() == approx(self.mean(lambda shares: shares, only), abs=1e-10)
            return
        mean = self.mean(lambda t: t[1], only)[:, 0]
        square = self.mean(lambda t: t[1] ** 2 + t[2] ** 2 * t[0] / (t[0] - 2), only)[:, 0]
        density = self.mean(lambda t: stats.t.pdf(labels, *t)[:, None], only)[:, 0]
        assert prediction.mean.numpy() == approx(mean, abs=1e-9)
        assert prediction.variance.numpy() == approx(square - mean**2, abs=1e-9)
        assert prediction.log_prob(labels).numpy() == approx(np.log(density), abs=1e-8)

    def importance(self):
        return self.chances @ [credit for *_, credit in self.trees] / self.scores().var(0).sum() / len(self.y)


def printed_tests(posterior):
    """Those of the stumps, which use every test."""
    x, _ = posterior.data
    stumps = ep.infer(ep.Model(ep.Trees(1, thresholds=2)), x, np.arange(len(x)) % 2)
    return [tree.definition[0] for tree in stumps.top(100) if tree.definition]


KINDS = {
    "size": ([0.0, 1, 2], [np.nan]),
    "gappy": ([0.0, 1, np.nan], []),
    "flag": ([0.0, 1], [np.nan]),
    "colour": (["r", "g", "b"], [None, "new"]),
    "shade": (["r", "g", "b", None], ["new"]),
    "sex": (["f", "m", None], ["new"]),
}
CASES = [
    (["size", "gappy", "colour", "shade", "sex"], 1, 30),
    (["size", "colour", "gappy"], 2, 90),
    (["shade", "flag", "size"], 2, 9),
    (["size", "flag"], 3, 25),
    (["colour", "flag"], 4, 7),
    (["size", "flag"], 4, 8),
]


def tables(columns, rows, seed):
    """Training rows that have each usual value, and new rows with each combination of usual and unknown values."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame({name: random.permutation(np.resize(np.array(KINDS[name][0]), rows)) for name in columns})
    values = [[*KINDS[name][0], *KINDS[name][1]] for name in columns]
    new = pd.DataFrame(list(itertools.product(*values)), columns=columns)
    return x, new.sample(min(len(new), 300), random_state=seed), random


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("case", range(len(CASES)))
def test_every_query_is_that_of_the_printed_trees(case, numeric):
    columns, depth, rows = CASES[case]
    x, new, random = tables(columns, rows, case)
    effect = pd.factorize(x[columns[0]])[0]
    y = random.normal(effect) if numeric else (effect + (random.random(rows) < 0.4)) % 3
    by_column = (case + numeric) % 4 > 0
    seen = rows - 3 * (case % 2 == numeric)
    model = ep.Model(ep.Trees(depth, 2), priors.Cart(0.8, 1, by_column), NORMAL if numeric else like.Dirichlet(0.7))
    labels = y if numeric else pd.Categorical(y, range(3))
    posteriors = [ep.infer(model, x, labels, engine=engine) for engine in ("auto", "enumerate")]
    forest = Forest(printed_tests(posteriors[0]), x, y[:seen], new, depth, by_column)
    asked = random.normal(size=len(new)) * np.where(np.arange(len(new)) % 7, 1, 300)  # Some labels are rare.
    row = int(sum(np.isnan(outcomes) for outcomes in forest.on_new.values()).argmax())
    rules = {}
    for chance, (_, _, leaves, _) in zip(forest.chances, forest.trees):
        for _, reach, rule in leaves:
            rules[rule] = rules.get(rule, 0) + chance * reach[row]

    for posterior in (each.after(seen) for each in posteriors):
        assert posterior.size == len(forest.trees)
        assert posterior.log_evidence.item() == approx(forest.log_evidence, abs=1e-9)
        assert posterior.entropy() == approx(special.entr(forest.chances).sum())
        assert posterior.table(6)["probability"].tolist() == approx(sorted(forest.chances)[::-1][:6])
        assert posterior.importance().to_numpy() == approx(forest.importance(), abs=1e-10)
        forest.hold(posterior.predict(new), asked)
        largest = max(posterior.top(30), key=lambda tree: tree.size)
        forest.hold(largest.predict(new), asked, largest.definition)

        why = posterior.explain(new.iloc[[row]], rules=3)
        assert why.rules["weight"].tolist() == approx(sorted(rules.values())[::-1][:3])
        own = forest.mean(lambda leaf: leaf[2] ** 2 * leaf[0] / (leaf[0] - 2) if numeric else stats.entropy(leaf))
        assert why.from_tree == approx(why.uncertainty - own[row, 0])
        if not numeric:
            information = posterior.predict(new).entropy().numpy() - own[:, 0]
            assert posterior.information(new).numpy() == approx(information, abs=1e-9)
