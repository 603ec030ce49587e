"""Segments of Normal labels: slopes, correlated noise and wild values. And the digits of every kind of segment."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from pyro import poutine
from pytest import approx
from scipy import signal, special, stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

STRENGTH, SHAPE, RATE = 0.3, 2.0, 0.7
STATED = like.Normal(location=1.0, scale=2.0, strength=STRENGTH, shape=SHAPE, rate=RATE)


def solve(x, y, space=None, prior=None, likelihood=None, **settings):
    return ep.infer(ep.Model(space or ep.Segments(), prior, likelihood), x, y, **settings)


def drifting(random, rows, correlation):
    """Stationary AR(1) noise of variance 1."""
    shocks = random.normal(size=rows)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], shocks)


def scale_matrix(x, ends, sloped, correlation, steps):
    """That of a segment's labels under STATED, which are a multivariate t. `steps` is between each pair of rows."""
    rise = (2 * x - sum(ends)) / (ends[1] - ends[0]) if sloped and ends[1] > ends[0] else 0 * x
    covariance = np.where(steps > 0, correlation**steps, np.eye(len(x))) + (1 + np.outer(rise, rise)) / STRENGTH
    return 2.0**2 * covariance * RATE / SHAPE / (1 - correlation**2)


def dense(x, y, ends, sloped, correlation, new=None):
    """The log density of one segment's labels; with `new`, also of a label whose noise is its own."""
    steps = abs(x - x[:, None])
    if new is not None:
        x, y, steps = np.append(x, new[0]), np.append(y, new[1]), np.pad(steps, (0, 1))
    if not len(x):
        return 0.0
    return stats.multivariate_t(np.ones(len(x)), scale_matrix(x, ends, sloped, correlation, steps), 2 * SHAPE).logpdf(y)


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize(
    ("x", "correlations"),
    [([3.0, 0, 4, 1, 2], (0, 0.5, 0.9)), ([0.0, 7, 1, 1, 2.5, 7], (0,))],
    ids=["even", "uneven and tied"],
)
def test_lines_are_a_dense_multivariate_t(x, correlations, engine):
    x, knots = np.array(x), np.unique(x)
    y = np.random.default_rng(0).normal(x, 1.5)
    cuts = list(itertools.product((0, 1), repeat=len(knots) - 1))

    rates = 1 - 0.7 ** (np.diff(knots) / np.diff(knots).mean())

    def log_joints(kept, new=None):
        table = np.zeros((2, len(correlations), len(cuts)))
        for (sloped, noise, cut), _ in np.ndenumerate(table):
            table[sloped, noise, cut] = np.log(np.where(cuts[cut], rates, 1 - rates)).sum() - np.log(
                2 * len(correlations)
            )
            for some in np.split(knots, np.flatnonzero(cuts[cut]) + 1):
                rows = kept & np.isin(x, some)
                own = new if new is not None and new[0] in some else None
                table[sloped, noise, cut] += dense(x[rows], y[rows], some[[0, -1]], sloped, correlations[noise], own)
        return table

    every = np.ones(len(x), bool)
    joints = log_joints(every)
    total = special.logsumexp(joints)
    chances = np.exp(joints - total)
    space = ep.Segments(trend="either", correlation=correlations)
    posterior = solve(x, y, space, priors.Jumps(0.3), STATED, engine=engine)
    assert posterior.log_evidence.item() == approx(total, abs=1e-10)
    np.testing.assert_allclose(posterior.marginals(), chances.sum((0, 1)) @ cuts)
    np.testing.assert_allclose(posterior.settings()["trend"], chances.sum((1, 2)))
    assert posterior.entropy() == approx(special.entr(chances).sum())
    for row in (0, 1, 3):
        without = special.logsumexp(log_joints(np.arange(len(x)) != row))
        assert posterior.loo()[row].item() == approx(total - without, abs=1e-10)
    with_new = special.logsumexp(log_joints(every, (1.0, 2.5)))
    assert posterior.predict([1]).log_prob([2.5]).item() == approx(with_new - total, abs=1e-10)


def test_a_long_segment_with_missing_rows_is_a_dense_multivariate_t():
    """It spans several of the kernel's runs of knots."""
    random = np.random.default_rng(0)
    x = np.delete(np.arange(210.0), [5, 63, 64, 65, 130])
    y = x / 50 + drifting(random, 210, 0.8)[x.astype(int)]
    order = random.permutation(len(x))
    posterior = solve(x[order], y[order], ep.Segments(trend="sloped", correlation=0.8), priors.Jumps(0), STATED)
    whole = dense(x, y, (0, 209), True, 0.8)
    assert posterior.log_evidence.item() == approx(whole, abs=1e-8)
    for row in (0, 4, 62, 204):
        without = dense(np.delete(x, row), np.delete(y, row), (0, 209), True, 0.8)
        assert posterior.loo()[order.argsort()[row]].item() == approx(whole - without, abs=1e-8)
    first = np.sort(order[:3])
    assert posterior.after(3).log_evidence.item() == approx(dense(x[first], y[first], (0, 209), True, 0.8))


@pytest.mark.parametrize("wild", [0, 999, 1e9])
def test_leave_one_out_on_a_long_series_is_the_refit(wild):
    y = drifting(np.random.default_rng(1), 90, 0.5) + 8 * (np.arange(90) > 40)
    y[70] += wild
    units = like.Normal(location=4, scale=5)
    space = ep.Segments(trend="either", correlation=(0, 0.6))
    loo = solve(range(90), y, space, None, units).loo()
    for row in (0, 40, 41, 69, 70):
        last = np.append(np.delete(np.arange(90), row), row)
        posterior = solve(last, y[last], space, None, units)
        assert loo[row].item() == approx((posterior.log_evidence - posterior.after(89).log_evidence).item(), abs=1e-8)


def test_the_bands_and_the_prediction_of_one_sloped_segment_are_generalised_least_squares():
    x = np.arange(12.0)
    y = x / 2 + drifting(np.random.default_rng(0), 12, 0.6)
    design = np.column_stack([np.ones(12), np.linspace(-1, 1, 12)])
    noise_precision = np.linalg.inv(0.6 ** abs(x - x[:, None]))
    covariance = np.linalg.inv(design.T @ noise_precision @ design + STRENGTH * np.eye(2))
    z = (y - 1) / 2
    line = covariance @ design.T @ noise_precision @ z
    rate = RATE / (1 - 0.6**2) + z @ noise_precision @ (z - design @ line) / 2
    variances = ((design @ covariance) * design).sum(1)
    height, label = (
        stats.t(2 * SHAPE + 12, 1 + 2 * design @ line, 2 * np.sqrt(rate / (SHAPE + 6) * (variances + noise)))
        for noise in (0, 1)
    )
    posterior = solve(x, y, ep.Segments(trend="sloped", correlation=0.6), priors.Jumps(0), STATED)
    np.testing.assert_allclose(posterior.bands().T, [height.mean(), height.ppf(0.05), height.ppf(0.95)], atol=1e-7)
    np.testing.assert_allclose([posterior.predict(x).mean, posterior.predict(x).stddev], [label.mean(), label.std()])


def test_bands_mix_the_trends_and_correlations():
    y = np.array([0.1, 0.3, 0, 2, 2.5, 2.1])
    fast, slow = (solve(range(6), y, prior=priors.Jumps(0.3), engine=engine) for engine in ("auto", "enumerate"))
    pd.testing.assert_frame_equal(fast.bands(), slow.bands(), atol=1e-7)
    np.testing.assert_allclose(fast.bands()["mean"], fast.predict(range(6)).mean)
    np.testing.assert_allclose(fast.draws(1500, seed=0).bands(), fast.bands(), atol=0.1)
    pd.testing.assert_series_equal(fast.breaks(3), slow.breaks(3))


def test_the_model_draws_the_labels_that_it_scores():
    model = ep.Model(ep.Segments(trend="sloped", correlation=0.7), priors.Jumps(0.5), STATED)
    x = np.array([2.0, 0, 3, 1])
    torch.manual_seed(0)
    unbroken = torch.zeros(20_000, 1, dtype=torch.int64)
    draws = poutine.trace(poutine.condition(model, {"h": unbroken})).get_trace(x).nodes["y"]["value"].numpy() - 1
    matrix = scale_matrix(x, (0, 3), True, 0.7, abs(x - x[:, None]))
    distances = (draws.reshape(-1, 4) @ np.linalg.inv(matrix) * draws.reshape(-1, 4)).sum(1)
    assert stats.kstest(distances / 4, stats.f(4, 2 * SHAPE).cdf).pvalue > 0.01


@pytest.mark.parametrize(("rise", "correlation"), [(4, 0), (50, 0), (0, 0.45), (0, 0.7), (0, 0.9), (5, 0.7)])
def test_a_trend_or_drifting_noise_is_no_break(rise, correlation):
    random = np.random.default_rng(0)
    series = [np.linspace(0, rise, rows) + drifting(random, rows, correlation) for rows in [60, 150] * 5]
    assert sum(solve(range(len(y)), y).any_break() < 0.5 for y in series) >= 9


@pytest.mark.parametrize(("rise", "correlation"), [(0, 0), (6, 0), (0, 0.6)])
@pytest.mark.parametrize("wild", [0, 30, -999, 1e12])
def test_a_wild_value_hides_no_break_and_adds_none_elsewhere(rise, correlation, wild):
    y = np.linspace(0, rise, 100) + drifting(np.random.default_rng(2), 100, correlation) + 7 * (np.arange(100) > 60)
    y[25] += wild
    breaks = solve(range(100), y).marginals()
    assert breaks[60] > 0.9
    assert set(breaks.index[breaks > 0.5]) == ({24, 25, 60} if wild else {60})


STEADY = {
    "rare events": (lambda random: random.poisson(0.1, 100), like.Normal()),
    "sparse counts": (lambda random: random.poisson(0.4, 100), None),
    "rainfall": (lambda random: random.gamma(0.8, 5, 100) * (random.random(100) < 0.3), None),
    "debts": (lambda random: -random.lognormal(size=100), None),
    "a coarse gauge": (lambda random: random.normal(20, 0.04, 100).round(1), None),
    "Poisson counts": (lambda random: random.poisson(0.5, 100), like.Poisson()),
    "a coin": (lambda random: random.random(100) < 0.5, None),
}


@pytest.mark.parametrize("kind", STEADY)
def test_skewed_tied_or_discrete_noise_is_no_break(kind):
    draw, likelihood = STEADY[kind]
    series = [draw(np.random.default_rng(seed)) for seed in range(10)]
    assert sum(solve(range(100), y, likelihood=likelihood).any_break() < 0.5 for y in series) >= 8


@pytest.mark.parametrize("wild", [0, 999, 1e12])
def test_a_step_in_sparse_counts_is_found_and_nothing_else(wild):
    y = np.random.default_rng(0).poisson(np.repeat([0.3, 3], 100)).astype(float)
    y[30] += wild
    breaks = solve(range(200), y).marginals()
    assert breaks.loc[96:102].sum() > 0.8
    assert set(breaks.index[breaks > 0.5]) - set(range(96, 103)) == ({29, 30} if wild else set())


def test_the_firm_prior_of_sparse_counts_is_a_dense_multivariate_t_in_any_units_and_order():
    """The largest count sets the scale, 1.4 × 3, and the variance's prior is ten times as firm as `Normal`'s own."""
    y = np.array([0.0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0, 0, 0])
    labels = stats.multivariate_t(np.full(24, y.clip(max=1).mean()), 4.2**2 * (np.eye(24) + 10) / 15, 30)
    space = ep.Segments(trend="level", correlation=0)
    posterior = solve(range(24), y, space, priors.Jumps(0))
    assert posterior.log_evidence.item() == approx(labels.logpdf(y))
    assert posterior.score([]).log_likelihood == approx(labels.logpdf(y))
    order = np.random.default_rng(0).permutation(24)
    assert solve(order, 1e9 - 50 * y[order]).any_break() == approx(solve(range(24), y).any_break())


def test_a_large_step_neither_hides_a_small_one_nor_widens_the_prediction():
    y = np.repeat([0.0, 5, 200], 40) + np.random.default_rng(0).normal(size=120)
    posterior = solve(range(120), y)
    assert posterior.map().definition["after"] == [39, 79]
    assert posterior.settings()["correlation"][[0, 0.3]].sum() > 0.95
    assert posterior.predict([20, 60, 100]).mean.tolist() == approx([0, 5, 200], abs=0.5)
    assert posterior.predict([20, 60, 100]).stddev.max() < 2.5


def test_a_spike_in_a_zigzag():
    y = np.tile([-0.5, 0.5], 20) + 5 * (np.arange(40) >= 20)
    y[5] = 999
    assert solve(range(1, 41), y).marginals()[20] > 0.99


@pytest.mark.parametrize(
    ("x", "is_even"),
    [
        (pd.date_range("2020-01-01", periods=20, freq="MS"), True),
        (pd.bdate_range("2020-01-01", periods=20), True),
        (np.round(1960 + np.arange(20) / 12, 3), True),
        (np.round(1960 + np.arange(20) / 12, 2), True),
        (np.delete(np.arange(21), 7), True),
        (np.arange(20)[::-1] + 1e9, True),
        (np.arange(20) ** 2, False),
        (np.arange(20) // 2, False),
        (np.random.default_rng(0).random(20), False),
    ],
)
@pytest.mark.parametrize("knots", [5, 100])
def test_a_correlation_needs_evenly_spaced_distinct_x(x, is_even, knots):
    y = np.arange(20.0)
    assert ("correlation" in solve(x, y, ep.Segments(knots)).settings()) == is_even
    if not is_even:
        with pytest.raises(ep.EpicurusError, match="evenly spaced"):
            solve(x, y, ep.Segments(knots, correlation=0.5))


def test_noise_drifts_within_a_knot_too():
    y = drifting(np.random.default_rng(0), 2000, 0.8)
    posterior = solve(range(2000), y, ep.Segments(knots=50))
    assert posterior.settings()["correlation"].idxmax() == 0.8
    assert posterior.any_break() < 0.1


def test_one_knot_and_a_stated_normal_are_level_with_independent_noise():
    y = np.arange(8.0) ** 2
    flat = solve(range(8), y, ep.Segments(knots=1))
    labels = stats.multivariate_t(np.full(8, y.mean()), y.var() * (np.eye(8) + 10) * 0.1 / 1.5, 3)
    assert (flat.size, flat.log_evidence.item()) == (1, approx(labels.logpdf(y)))
    assert solve(range(8), y, None, priors.Jumps(0.1), STATED).size == 2**7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ep.Segments(trend="up"), "trend must be"),
        (lambda: ep.Segments(correlation=1), "between 0 and"),
        (lambda: ep.Segments(correlation=[0.5, 0.5]), "different numbers"),
        (lambda: solve(range(4), [0, 0, 1, 1], ep.Segments(trend="sloped")), "for Normal labels"),
    ],
)
def test_a_setting_that_cannot_be_used_says_why(make, message):
    with pytest.raises(ep.EpicurusError, match=message):
        make()


def test_the_entropy_of_large_counts_keeps_its_digits():
    """The reference is the mean of -log P(h) over exact draws."""
    y = np.random.default_rng(0).poisson(np.repeat([1e6, 2e6, 2.001e6], [120, 125, 120]))
    posterior = solve(range(365), y, likelihood=like.Poisson())
    draws = pd.Series(posterior.sample(100, seed=0), dtype=object).value_counts()
    surprises = np.repeat([-np.log(posterior.score(h).probability) for h in draws.index], draws)
    assert posterior.entropy() == approx(surprises.mean(), abs=4 * stats.sem(surprises))


def test_a_wild_count_spoils_no_other_prediction():
    y = np.array([3, 5, 4, 10**9, 2, 6, 4, 5])
    fast, slow = (solve(range(8), y, None, None, like.Poisson(4), engine=each) for each in ("auto", "enumerate"))
    for query in ("mean", "variance"):
        np.testing.assert_allclose(*(getattr(each.predict(range(8)), query) for each in (fast, slow)), rtol=1e-6)


def test_sloped_segments_through_the_command_and_the_picture(command, learn, tmp_path):
    t = np.arange(50)
    y = np.where(t < 25, t / 2, 30 - t / 2 - 15) + np.random.default_rng(0).normal(0, 0.5, 50)
    pd.DataFrame({"t": t, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    arguments = tmp_path / "t.csv", "--family", "segments", "--predict", tmp_path / "t.csv"
    result, posterior = learn(*arguments), solve(t, y)
    assert result["trend"]["sloped"] > 0.99
    assert result["map"]["definition"]["after"] == [24]
    assert result["predictions"][10]["average"] == approx(5, abs=0.5)
    status, out, error = command("learn", *arguments, "--report", tmp_path / "t.html")
    assert status == 0, error
    for text in (out, (tmp_path / "t.html").read_text("utf-8")):
        assert "rising to" in text and "falling to" in text
    matplotlib.use("agg")
    best = next(line for line in posterior.plot().lines if line.get_label() == "most probable breaks")
    pyplot.close("all")
    np.testing.assert_allclose(best.get_ydata(), posterior.map()(t))
