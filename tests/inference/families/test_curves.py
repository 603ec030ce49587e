"""Monotone, smooth and piecewise-constant curves."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


def solve(space, x, y, prior=None, likelihood=None, **settings):
    return ep.infer(ep.Model(space, prior, likelihood), x, y, **settings)


def test_a_monotone_chain():
    posterior = solve(ep.Monotone([0.25, 0.5, 0.75]), [0, 1, 1, 2, 3], [0, 0, 1, 0, 1], priors.Uniform())
    assert posterior.log_evidence.exp() == approx(593 / 15360)
    means = np.array([733, 961, 1165, 1555]) / 2372
    np.testing.assert_allclose(posterior.bands()["mean"], means)
    np.testing.assert_allclose(posterior.predict([-5, 1.2, 1.8, 99]).probs[:, 1], means)


def test_a_monotone_square():
    points = [[0, 0], [0, 1], [1, 0], [1, 1]]
    posterior = solve(ep.Monotone([0.25, 0.75]), points, [0, 1, 0, 1], priors.Uniform())
    assert (posterior.size, posterior.log_evidence.exp()) == (6, approx(27 / 256))
    np.testing.assert_allclose(posterior.predict(points).probs[:, 1], np.array([5, 11, 7, 13]) / 18)


@pytest.mark.parametrize(
    ("n", "boolean", "square"),
    list(zip(range(1, 7), [3, 6, 20, 168, 7581, 7828354], [2, 20, 980, 232848, 267227532, 1478619421136])),
)
def test_the_numbers_of_monotone_functions(n, boolean, square):
    for values, inputs, levels, count in ((2, n, 2, boolean), (n, 2, n + 1, square)):
        x = np.array(list(itertools.product(range(values), repeat=inputs)))
        posterior = solve(ep.Monotone(levels), x, x.sum(1) > n / 2, priors.Uniform())
        assert posterior.size == count
        assert posterior.score(posterior.map()).log_prior == approx(-math.log(count))


def test_an_outlier_does_not_underflow():
    posterior = solve(ep.Smooth([0, 1]), [0, 1, 2], [0, 50, 0], priors.Jumps(0.1), like.Normal(1))
    assert posterior.log_evidence.item() == approx(-1204.824253, abs=1e-6)


def test_segments_of_coin_tosses():
    posterior = solve(ep.Segments(), range(6), [0, 0, 0, 1, 1, 1], priors.Jumps(0.2), like.Bernoulli())
    assert (posterior.any_break(), posterior.marginals()[2]) == approx((0.868975, 0.533708), abs=1e-6)
    slow = ep.infer(posterior.model, *posterior.data, engine="enumerate")
    pd.testing.assert_series_equal(posterior.breaks(2), slow.breaks(2))
    assert posterior.breaks(2)["more"] == approx(posterior.breaks(5).iloc[3:].sum())


@pytest.mark.parametrize("likelihood", [None, like.Poisson()])
def test_one_clean_step_between_dates(likelihood):
    days = pd.date_range("2020-01-01", periods=35)
    posterior = solve(ep.Segments(), days, [500] * 22 + [1100] * 13, None, likelihood)
    assert posterior.map().definition["after"] == [pd.Timestamp("2020-01-22")]
    assert "after 2020-01-22" in str(posterior.map())
    assert posterior.breaks()[1] > 0.9
    assert posterior.predict(pd.to_datetime(["2019-01-01", "2021-01-01"])).mean.tolist() == approx(
        [500, 1100], rel=0.02
    )


@given(
    st.integers(0, 10**6), st.sampled_from([0.02, 1.0]), st.sampled_from(["monotone", "first", "second", "segments"])
)
def test_random_curves_against_enumeration(seed, noise, family):
    random = np.random.default_rng(seed)
    x = random.choice(random.normal(size=random.integers(1, 6)), 40)
    y = np.sin(3 * x) + random.normal(0, noise, 40) + 30 * (np.arange(40) == seed % 80)
    space = {"monotone": ep.Monotone(4, "either"), "segments": ep.Segments()}.get(family, ep.Smooth(3))
    prior = priors.RandomWalk(order=2) if family == "second" else None
    fast, slow = (solve(space, x, y, prior, engine=engine) for engine in ("auto", "enumerate"))
    for query in (
        lambda p: p.log_evidence,
        lambda p: p.loo(),
        lambda p: p.predict(x[:3]).log_prob([0.0, 5.0, -40.0]),
        lambda p: [p.score(h).log_joint for h in p.top(8)],
    ):
        np.testing.assert_allclose(query(fast), query(slow), rtol=1e-9, atol=1e-8)


def differences(order, points):
    return np.diff(np.eye(points), order, axis=0)


@pytest.mark.parametrize(("order", "grids"), [(1, (21, 41, 401)), (2, (21, 41, 161))])
def test_smooth_is_penalised_least_squares_and_tends_to_the_gaussian_answer(order, grids):
    y = np.sin(np.arange(12) / 2) + np.random.default_rng(0).normal(0, 0.2, 12)
    precision = np.eye(12) / 0.2**2 + differences(order, 12).T @ differences(order, 12) / 0.15**2
    smoother, errors = np.linalg.solve(precision, y / 0.2**2), []
    for count in grids:
        space = ep.Smooth(np.linspace(-3, 3, count))
        posterior = solve(space, range(12), y, priors.RandomWalk(0.15, order), like.Normal(0.2))
        errors.append(abs(posterior.bands()["mean"] - smoother).max())
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[2] < 1e-7
    step = 6 / (count - 1)
    best, rounded = np.array(posterior.map().definition["values"]), np.round(smoother / step) * step
    assert abs(best - smoother).max() < 1.5 * step
    assert (best - smoother) @ precision @ (best - smoother) <= (rounded - smoother) @ precision @ (
        rounded - smoother
    ) + 1e-9
    half_width = stats.norm.ppf(0.95) * np.linalg.inv(precision).diagonal() ** 0.5
    np.testing.assert_allclose(posterior.bands()["upper"], smoother + half_width, atol=step)


@pytest.mark.parametrize("space", [ep.Monotone(direction="either"), ep.Smooth(), ep.Segments()])
def test_a_change_of_units_changes_no_probability(space):
    random = np.random.default_rng(1)
    x = random.random(60)
    y = x**2 + random.normal(0, 0.2, 60)
    first, second = solve(space, x, y), solve(space, x * 1e9 + 3e9, y * 1e-7 - 2e-7)
    np.testing.assert_allclose(first.marginals(), second.marginals(), atol=1e-8)
    assert second.log_evidence.item() == approx(first.log_evidence.item() - 60 * math.log(1e-7))


@pytest.mark.parametrize(
    ("truth", "winner"),
    [
        (lambda x: 0 * x, "flat"),
        (lambda x: 3 * x**2, "monotone"),
        (lambda x: np.sin(9 * x), "smooth"),
        (lambda x: 2.0 * (abs(x - 0.5) < 0.2), "segments"),
    ],
)
def test_the_evidence_tells_the_shapes_apart(truth, winner):
    x = np.linspace(0, 1, 300)
    y = truth(x) + np.random.default_rng(0).normal(0, 0.3, 300)
    spaces = {"flat": ep.Segments(1), "monotone": ep.Monotone(), "smooth": ep.Smooth(), "segments": ep.Segments()}
    evidence = {name: solve(space, x, y).log_evidence for name, space in spaces.items()}
    assert max(evidence, key=evidence.get) == winner


def test_the_best_curve_at_the_likeliest_settings():
    x = np.linspace(0, 1, 100)
    y = np.sin(9 * x) + np.random.default_rng(0).normal(0, 0.3, 100)
    assert abs(solve(ep.Smooth(), x, y).conditional_map()(x) - np.sin(9 * x)).mean() < 0.15
    fast, slow = (solve(ep.Smooth(3), x[::20], y[::20], engine=engine) for engine in ("auto", "enumerate"))
    assert fast.conditional_map() == slow.conditional_map()


def test_the_direction_is_learnt_and_no_probability_is_extreme():
    x = np.linspace(0, 1, 400)
    posterior = solve(ep.Monotone(direction="either"), x, x < 0.5)
    assert posterior.settings()["direction"]["decreasing"] > 0.999
    chances = posterior.predict(np.linspace(-1, 2, 50)).probs[:, 1]
    assert 1 > chances[0] > 0.9 > 0.1 > chances[-1] > 0
    assert (chances.diff() < 1e-12).all()


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        (like.Bernoulli(), [0, 0, 1, 0, 1, 1]),
        (like.Poisson(), [0, 2, 1, 7, 5, 9]),
        (like.Normal(), [0.1, 0.3, 0, 2, 2.5, 2.1]),
    ],
)
def test_the_bands_of_segments_cut_off_the_right_tails(likelihood, y):
    posterior = solve(ep.Segments(), range(6), y, priors.Jumps(0.3), likelihood)
    problem, band, below = posterior.map().problem, posterior.bands([2], 0.8).iloc[0], 0
    for h in posterior.top(32):
        groups = problem.hypotheses.evaluate(h.codes, problem.x)[0]
        level = problem.bound_likelihood.level(problem.labels.statistics(problem.y)[groups == groups[2]].sum(0))
        below += posterior.score(h).probability * level.cdf([band["lower"], band["upper"]])
    assert below == approx([0.1, 0.9], abs=1e-8)
    prediction = posterior.predict([2])
    assert band["mean"] == approx((prediction.probs[0, 1] if posterior.classes else prediction.mean).item())
    np.testing.assert_allclose(
        posterior.sampled_bands([2], 0.8, samples=3000, seed=0).iloc[0], band, rtol=0.1, atol=0.02
    )


def test_the_evidence_is_differentiable():
    x, y = [0, 1, 3, 4, 4, 6], np.array([0, 1, 1, 3, 2, 5])
    functions = [
        lambda a, b: solve(ep.Monotone(6), x, y, priors.Jumps(a), like.Normal(b)).log_evidence,
        lambda a, b: solve(ep.Monotone(3), np.c_[x, y % 2], y > 1, priors.Jumps(a, b)).log_evidence,
        lambda a, b: solve(ep.Smooth(6), x, y, priors.RandomWalk(a, 2), like.Normal(b)).log_evidence,
        lambda a, b: solve(ep.Segments(), x, y, priors.Jumps(a), like.Poisson(shape=b)).log_evidence,
    ]
    for function in functions:
        assert torch.autograd.gradcheck(
            function, [torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (0.4, 0.9)]
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ep.Smooth(), [0, np.nan], [1, 0]), "row 2 has"),
        ((ep.Smooth(), np.eye(2), [1, 0]), "one input"),
        ((ep.Monotone(), list("abc"), [1, 0, 1]), "no order"),
        ((ep.Monotone(), np.eye(7), [1] * 7), "6 inputs"),
        ((ep.Monotone([0.5, 2]), [0, 1], [1, 0]), "from 0 to 1"),
        ((ep.Segments(), [0, 1], [1.5, 0], None, like.Poisson()), "whole numbers"),
        ((ep.Segments(), [0, 1], [[3, 2], [0, 2]]), "more successes than trials"),
        ((ep.Segments(), [0, 1], [1, 0], None, like.Normal(1)), "does not fit"),
        ((ep.Monotone(), [0, 1], [1, 0], priors.RandomWalk()), "does not fit"),
        ((ep.Smooth(2000, 5000), [0, 1], [1, 0], priors.RandomWalk(order=2)), "use fewer"),
    ],
)
def test_what_does_not_fit_says_why(arguments, message):
    with pytest.raises(ep.EpicurusError, match=message):
        solve(*arguments)


def test_the_command(command, learn, refusal, tmp_path):
    table = pd.DataFrame({"dose": range(8), "n": 20, "well": [19, 20, 17, 18, 6, 4, 5, 3]})
    table.to_csv(tmp_path / "t.csv", index=False)
    for family, space in (
        ("monotone", ep.Monotone(direction="either")),
        ("smooth", ep.Smooth()),
        ("segments", ep.Segments()),
    ):
        arguments = tmp_path / "t.csv", "--family", family, "--trials", "n", "--predict", tmp_path / "t.csv"
        result, posterior = learn(*arguments), solve(space, table["dose"], table[["well", "n"]])
        assert result["log_evidence"] == approx(posterior.log_evidence.item())
        assert result["predictions"][7]["average"] == approx(posterior.predict([7]).mean.item())
        assert str(posterior.map()) in command("learn", *arguments)[1]
    assert result["map"]["definition"]["after"] == [3]
    arguments = "learn", tmp_path / "t.csv", "--family", "smooth", "--keep", "dose"
    assert "'n' (it is constant)" in "".join(command(*arguments)[1:])
    table.assign(n=[20, 25] * 4).to_csv(tmp_path / "t.csv", index=False)
    assert "--input" in refusal(*arguments)
