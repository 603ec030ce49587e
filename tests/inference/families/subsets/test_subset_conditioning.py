"""Subsets on designs that are nearly or wholly dependent, against least squares in exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import entr, logsumexp, softmax

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

G = 40
ROWS = 12


def exact(numbers):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(numbers, float))


def eliminate(matrix, terms):
    """The pivots of the first few rows, of which any zero is left out; and the Schur complement."""
    pivots = []
    for _ in range(terms):
        if matrix[0, 0]:
            pivots.append(matrix[0, 0])
            matrix = matrix - np.outer(matrix[:, 0], matrix[0] / matrix[0, 0])
        matrix = matrix[1:, 1:]
    return pivots, matrix


def scatter(rows):
    deviations = rows - rows.mean(0)
    return deviations.T @ deviations


class Reference:
    """Every subset's fit to some of the rows, under the g-prior of them all, with no rounding until the end."""

    def __init__(self, x, y, rows=slice(None)):
        joined = exact(np.column_stack([x, y]))
        self.prior = scatter(joined) / G
        self.prior[-1] = self.prior[:, -1] = 0
        self.rows = len(joined[rows])
        self.means = joined[rows].mean(0)
        self.matrix = scatter(joined[rows]) + self.prior
        self.masks = np.array(list(itertools.product([False, True], repeat=x.shape[1])))
        self.residuals, self.log_likelihoods = np.transpose([self.fit(np.flatnonzero(mask)) for mask in self.masks])
        self.log_evidence = logsumexp(self.log_likelihoods) - math.log(len(self.masks))
        self.chances = softmax(self.log_likelihoods)

    def fit(self, terms):
        pivots, left = eliminate(self.matrix[np.ix_([*terms, -1], [*terms, -1])], len(terms))
        prior_pivots, _ = eliminate(self.prior[np.ix_(terms, terms)], len(terms))
        half = (self.rows - 1) / 2
        shrinkage = math.prod(prior_pivots) / math.prod(pivots)
        constant = math.lgamma(half) - math.log(self.rows) / 2
        return float(left[0, 0]), constant + math.log(shrinkage) / 2 - half * math.log(math.pi * left[0, 0])

    def linear(self, combination):
        """For each subset, the mean of combination @ β, and its variance over σ²."""
        answers = []
        for terms in map(np.flatnonzero, self.masks):
            matrix = np.pad(self.matrix[np.ix_([*terms, -1], [*terms, -1])], (0, 1), constant_values=Fraction(0))
            matrix[-1, :-2] = matrix[:-2, -1] = combination[terms]
            _, left = eliminate(matrix, len(terms))
            answers.append([-left[0, 1], -left[1, 1]])
        return np.array(answers, float).T

    def mixed(self, means, variances):
        mean = self.chances @ means
        return mean, math.sqrt(self.chances @ (variances * self.residuals / (self.rows - 3) + (means - mean) ** 2))

    def slopes(self):
        return [self.mixed(*self.linear(unit)) for unit in exact(np.eye(self.masks.shape[1]))]

    def predict(self, row, label):
        """The mean, the sd, and the log density of a label."""
        shifts, leverages = self.linear(exact(row) - self.means[:-1])
        means, variances = float(self.means[-1]) + shifts, 1 + 1 / self.rows + leverages
        each = stats.t(self.rows - 1, means, np.sqrt(variances * self.residuals / (self.rows - 1)))
        return *self.mixed(means, variances), logsumexp(each.logpdf(label), b=self.chances)

    def importance(self):
        by_mask = dict(zip(map(tuple, self.masks), self.residuals))
        units = np.eye(self.masks.shape[1], dtype=bool)
        without = np.array([[by_mask[tuple(mask & ~unit)] for mask in self.masks] for unit in units])
        return (without - self.residuals) @ self.chances / self.residuals[0]


def design(name, random):
    """Whole numbers, so that what is dependent is exactly so; and labels that need the small differences."""
    start = 1_700_000_000 + random.integers(0, 30_000_000, ROWS)
    length, other, flag = random.integers(1, 100, ROWS), random.integers(0, 9, ROWS), np.arange(ROWS) % 2
    year = 1990 + random.permutation(31)[:ROWS]
    columns, signal = {
        "start and end": ([start, other, start + length], length),
        "powers of a year": ([year, year**2, year**3, other], (year - 2005) ** 3 / 20),
        "start, end and length": ([start, start + length, other, length], length),
        "a copy beside start and end": ([other, start, start + length, 3 * other], length + 5 * other),
        "a constant and a complement": ([flag, 0 * flag + 7, 10**9 + other, 1 - flag], 30 * flag),
    }[name]
    order = random.permutation(len(columns))
    return np.column_stack(columns)[:, order].astype(float), signal + 10 * random.normal(size=ROWS)


INDEPENDENT = ["start and end", "powers of a year"]
DEPENDENT = ["start, end and length", "a copy beside start and end", "a constant and a complement"]
MODEL = ep.Model(ep.Subsets(), priors.Uniform(), like.GPrior(G))


@pytest.fixture(params=["enumerate", "one block", "many blocks", "blocks depth first"])
def infer(request, monkeypatch):
    monkeypatch.setattr("epicurus.inference.families.subsets.engine.FEW_FITS", 0)
    if request.param == "many blocks":
        monkeypatch.setattr("epicurus.inference.families.subsets.elimination.INNER", 2)
    if request.param == "blocks depth first":
        monkeypatch.setattr("epicurus.inference.families.subsets.descent.LANE_COLUMNS", 1)
        monkeypatch.setattr("epicurus.inference.families.subsets.descent.FEWEST_TERMS", 2)
    return lambda x, y, model=MODEL: ep.infer(model, x, y, engine="auto" if "block" in request.param else "enumerate")


def close(actual, expected):
    """The designs' condition numbers reach 1e7, and that many digits are lost in any arithmetic."""
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", INDEPENDENT + DEPENDENT)
def test_every_query_is_exact_least_squares(name, seed, infer):
    x, y = design(name, np.random.default_rng(seed))
    posterior, expected = infer(x, y), Reference(x, y)
    close(posterior.log_evidence, expected.log_evidence)
    close(posterior.marginals(), expected.chances @ expected.masks)
    close(posterior.entropy(), entr(expected.chances).sum())
    close(posterior.importance(), expected.importance())
    close(posterior.loo()[-1], expected.log_evidence - Reference(x, y, slice(-1)).log_evidence)
    close(posterior.after(2).log_evidence, Reference(x, y, slice(2)).log_evidence)
    prediction = posterior.predict(x[:1])
    close([prediction.mean[0], prediction.stddev[0], prediction.log_prob([40.0])[0]], expected.predict(x[0], 40.0))
    if name in INDEPENDENT:
        slopes = np.array(expected.slopes())
        close(posterior.coefficients()[1:] / slopes[:, 1:], slopes / slopes[:, 1:])


def test_copies_share_a_coefficient_equally_beside_columns_that_nearly_cancel(infer):
    x, y = design("start and end", np.random.default_rng(0))
    both = infer(np.column_stack([x, x]), y)
    alone = infer(x, y).coefficients(["x0", "x1", "x2"])["mean"].to_numpy()[1:]
    shared = both.coefficients([f"x{j}" for j in range(6)])["mean"].to_numpy()[1:]
    np.testing.assert_allclose(shared, np.tile(alone / 2, 2), rtol=1e-6)


@pytest.mark.parametrize("name", ["start and end", "start, end and length"])
def test_leaving_out_a_sentinel_is_the_refit(name, infer):
    x, y = design(name, np.random.default_rng(2))
    y[-1] = 999_999_999
    close(infer(x, y).loo()[-1], Reference(x, y).log_evidence - Reference(x, y, slice(-1)).log_evidence)


def test_leaving_out_the_only_row_that_has_a_term_is_the_refit(infer, monkeypatch):
    monkeypatch.setitem(globals(), "G", 10**12)
    x, y = design("start and end", np.random.default_rng(3))
    x[:, 0] = np.arange(ROWS) == ROWS - 1
    posterior = infer(x, y, ep.Model(ep.Subsets(), priors.Uniform(), like.GPrior(G)))
    close(posterior.loo()[-1], Reference(x, y).log_evidence - Reference(x, y, slice(-1)).log_evidence)


def as_written(numbers):
    return np.array([float(f"{number:.15g}") for number in numbers])


ROUNDED = {
    "a sum": lambda a, b: (a, b, a + b),
    "shares of a whole": lambda a, b: (a / (a + b + 3), b / (a + b + 3), 3 / (a + b + 3)),
    "a sum with an offset": lambda a, b: (a + 1e9, b, a + 1e9 + b),
    "a difference of offsets": lambda a, b: (1e7 * a + 1e9, 1e7 * a + 1e9 + b, b),
    "a sum to 15 digits": lambda a, b: tuple(map(as_written, (a + 1000, b, a + b + 1000))),
    "a sum in float32": lambda a, b: (np.float32(a), np.float32(b), np.float32(a) + np.float32(b)),
    "one, but for rounding": lambda a, b: (a, b, a / (a + b) + b / (a + b)),
}


@pytest.mark.parametrize("rows", [8, 3000])
@pytest.mark.parametrize("name", ROUNDED)
def test_columns_that_differ_by_rounding_alone_are_dependent(name, rows, infer):
    a, b, y = np.random.default_rng(rows).uniform(1, 5, (3, rows))
    columns = dict(zip("abc", ROUNDED[name](a, b)))
    for order in ("abc", "cba"):
        table = pd.DataFrame(columns)[list(order)]
        whole = infer(table, y, ep.Model(ep.Subsets(list(order))))
        assert whole.log_bayes_factor == approx(
            infer(table[["a", "b"]], y, ep.Model(ep.Subsets(["a", "b"]))).log_bayes_factor, abs=1e-4
        )


def test_start_and_end_times_are_two_columns():
    start = 1_700_000_000 + 600_000 * np.arange(50)
    length = 10 + 37 * np.arange(50) % 90
    posterior = ep.infer(ep.Model(ep.Subsets()), {"start": start, "end": start + length}, 2 * length)
    assert posterior.map().definition == ["start", "end"]
    # A perfect fit has the Bayes factor (1 + g)^((rows - 1 - rank) / 2), and both columns have a third of the prior.
    assert posterior.log_bayes_factor == approx(47 / 2 * math.log(51) - math.log(3))


@pytest.mark.parametrize("degree", [3, 4])
def test_the_powers_of_a_year_are_different_columns(degree):
    year = np.arange(1990, 2021)
    powers = {f"year{power}": year**power for power in range(1, degree + 1)}
    posterior = ep.infer(ep.Model(ep.Subsets(list(powers))), powers, (year - 2005) ** degree)
    assert posterior.log_bayes_factor == approx((30 - degree) / 2 * math.log(32))
    assert posterior.coefficients()["mean"].iloc[-1] == approx(31 / 32)
