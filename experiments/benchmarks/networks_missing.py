"""How often a network stops for values that are missing at random, and for values that are not; and its predictions.

Usage: python networks_missing.py [TABLES], with 500 tables for each false-alarm rate by default.
"""

import sys

import numpy as np
import pandas as pd

import epicurus as ep
from epicurus.models.families.networks.predictability import predictors


def generate(random, rows, columns):
    """A chain, whose columns are in turn continuous, two-valued, and of five categories."""
    values = np.zeros((rows, columns))
    for j in range(columns):
        values[:, j] = 0.6 * values[:, j - 1] + 0.8 * random.normal(size=rows) if j else random.normal(size=rows)
    kinds = [
        lambda v: v,
        lambda v: (v > 0) * 1.0,
        lambda v: np.array(list("abcde"))[np.digitize(v, [-1, -0.3, 0.3, 1])],
    ]
    return pd.DataFrame({f"v{j}": kinds[j % 3](values[:, j]) for j in range(columns)})


def share_of_alarms(tables, rows, columns, holes):
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(tables):
        table = generate(random, rows, columns)
        is_missing = holes(random, table)
        alarms += bool(predictors(table.mask(is_missing), is_missing.any(1)))
    return alarms / tables


def scattered(random, table):
    """About a quarter of the rows are incomplete."""
    return random.random(table.shape) < 0.3 / table.shape[1]


def together(random, table):
    is_missing = np.zeros(table.shape, bool)
    is_missing[random.random(len(table)) < 0.2, :2] = True
    return is_missing


def depending_on(is_risky, high=0.4):
    """The last column is missing in a share `high` of the risky rows, and in 5% of the others."""

    def holes(random, table):
        is_missing = np.zeros(table.shape, bool)
        is_missing[:, -1] = random.random(len(table)) < np.where(is_risky(table), high, 0.05)
        return is_missing

    return holes


CAUSES = {
    "One of two values": depending_on(lambda t: t["v1"] == 1),
    "One of five categories": depending_on(lambda t: t["v2"] == "c"),
    "The upper half of a number": depending_on(lambda t: t["v0"] > 0),
    "Both outer sixths of a number": depending_on(lambda t: t["v0"].abs() > 0.967),
    "The top 5% of a number, at 80%": depending_on(lambda t: t["v0"] > 1.645, 0.8),
    "Exclusive or of two columns": depending_on(lambda t: t["v1"] != t["v4"]),
}


def coverage(rows, tables=40, new_rows=25):
    """Of 95% intervals for one of six Gaussian variables, where a fifth of the other cells are missing."""
    random = np.random.default_rng(0)
    inside = []
    for _ in range(tables):
        slopes = np.triu(random.uniform(-1, 1, (6, 6)) * (random.random((6, 6)) < 0.4), 1)
        values = random.normal(size=(rows + new_rows, 6)) @ np.linalg.inv(np.eye(6) - slopes)
        table = pd.DataFrame(values, columns=list("abcdef"))
        training = table[:rows].mask(random.random((rows, 6)) < 0.03)
        new = table[rows:].drop(columns="c").mask(random.random((new_rows, 5)) < 0.2)
        can_be_summed = new.isna().sum(axis=1) < 3
        prediction = ep.infer(ep.Model(ep.Networks()), training).predict(new[can_be_summed])
        errors = (table["c"][rows:][can_be_summed] - prediction.mean.numpy()) / prediction.stddev.numpy()
        inside += list(errors.abs() < 1.96)
    return f"{np.mean(inside):.3f} of {len(inside):,} rows"


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Missing completely at random | Rows | Columns | Stops |\n|---|---|---|---|")
    for holes in (scattered, together):
        for rows, columns in ((12, 3), (30, 20), (200, 6), (5000, 6)):
            print(f"| {holes.__name__} | {rows} | {columns} | {share_of_alarms(tables, rows, columns, holes):.1%} |")
    print("\n| Missing more often for | 100 rows | 300 rows | 1,000 rows |\n|---|---|---|---|")
    for name, holes in CAUSES.items():
        shares = [f"{share_of_alarms(tables // 5, rows, 6, holes):.0%}" for rows in (100, 300, 1000)]
        print(f"| {name} | {' | '.join(shares)} |")
    for rows in (40, 400):
        print(f"Within 1.96 sd of the mean, after {rows} rows: {coverage(rows)}")
