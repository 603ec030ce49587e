"""The samplers of subsets, against the exact engine, against quadrature, and by simulation-based calibration."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import stats
from scipy.special import expit, log_expit, logsumexp, softmax

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.algorithms.machine.polya_gamma import polya_gamma
from epicurus.inference.families.subsets import SUBSETS
from epicurus.inference.families.subsets.gibbs import sampler as gibbs
from epicurus.inference.resources import Resources
from epicurus.inference.sampling import checks, driver

MODEL = ep.Model(ep.Subsets())


def correlated(rows, columns, seed=0):
    """Columns in fives, within which the correlation is 0.9."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) / 3 + random.normal(size=(rows, columns))[:, np.arange(columns) // 5]
    return x, x[:, [0, 6, 7, -1]] @ [1, -1, 0.6, 0.5] + random.normal(size=rows)


def test_25_correlated_columns_are_within_a_fiftieth_of_exact():
    x, y = correlated(80, 25)
    draws = ep.sample(MODEL, x, y, seed=0)
    assert draws.converged
    np.testing.assert_allclose(draws.marginals(), ep.infer(MODEL, x, y).marginals(), atol=0.02)


def test_a_sweep_of_several_passes_has_the_same_posterior(monkeypatch):
    monkeypatch.setattr(gibbs, "COLD_COLUMNS", 4)
    monkeypatch.setattr(gibbs, "LEAST_COLD_SHARE", 0.6)
    x, y = correlated(80, 20)
    assert SUBSETS.sampler(MODEL.bind(x, y), Resources()).passes == 3
    draws = ep.sample(MODEL, x, y, chains=1, sweeps=1000, seed=0)
    np.testing.assert_allclose(draws.marginals(), ep.infer(MODEL, x, y).marginals(), atol=0.04)


def awkward(rows):
    """With categories, a constant, a copy, a total, and two times that matter only by their difference."""
    x, y = correlated(rows, 8)
    x = pd.DataFrame(x, columns=list("abcdefgh"))
    start = 1_700_000_000 + 600_000 * np.arange(rows)
    kinds = np.resize(list("uvw"), rows)
    x = x.assign(kind=kinds, same=1.0, copy=x["a"], total=x["g"] + x["h"], start=start)
    return x.assign(end=start + (5 * (y + x["c"] + 3 * x["f"])).round()), y + (kinds == "v")


@pytest.mark.parametrize(
    ("rows", "model"),
    [
        (30, ep.Model(ep.Subsets(["b", "copy"]))),
        (30, ep.Model(ep.Subsets(max_size=3), priors.Uniform(), like.GPrior(5))),
        (9, ep.Model(ep.Subsets(["kind"]), priors.Mixture([priors.BetaBinomial(), priors.Complexity(0.5)], [3, 1]))),
    ],
    ids=["forced", "limited", "wide"],
)
def test_every_query_is_near_the_exact_one(rows, model):
    x, y = awkward(rows)
    posterior, draws = ep.infer(model, x, y), ep.sample(model, x, y, sweeps=1000, seed=0)
    np.testing.assert_allclose(draws.marginals(), posterior.marginals(), atol=0.04)
    np.testing.assert_allclose(draws.importance(), posterior.importance(), atol=0.03)
    np.testing.assert_allclose(draws.predict(x).mean, posterior.predict(x).mean, atol=0.06)
    exact, found = posterior.coefficients(), draws.coefficients()
    assert ((found["mean"] - exact["mean"]).abs() <= 0.2 * exact["sd"]).all()
    if rows > len(x.columns):  # Otherwise most of an sd is from subsets too rare to be drawn, which fit every row.
        np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.5)
    assert draws.loo().value.median() == approx(posterior.loo().median().item(), abs=0.1)


def test_many_copies_of_sparse_columns_share_their_probability():
    random = np.random.default_rng(2)
    originals = (random.random((40, 3)) < 0.2).astype(float)
    y = 2 * originals[:, 0] + random.normal(size=40)
    model = ep.Model(ep.Subsets(), priors.BetaBinomial(1, 3))
    draws = ep.sample(model, originals.repeat(14, 1), y, draws=40, chains=1, sweeps=400, seed=0)
    chances = draws.marginals().to_numpy().reshape(3, 14)
    assert np.ptp(chances, axis=1).max() < 0.05
    assert chances[0].sum() > 1


class NotBoth(ep.Prior):
    def bind(self, problem):
        return lambda codes: torch.where(codes[:, 0] * codes[:, 6] > 0, -math.inf, codes[:, 1] - 1.0 * codes.sum(1))


def test_a_prior_of_ones_own_and_a_sampler_that_has_travelled():
    x, y = correlated(30, 8)
    model = ep.Model(ep.Subsets(), NotBoth())
    draws = ep.sample(model, x, y, draws=100, chains=1, sweeps=300, seed=0)
    np.testing.assert_allclose(draws.marginals(), ep.infer(model, x, y).marginals(), atol=0.08)
    assert not any({"x0", "x6"} <= set(h.definition) for h in draws)

    sampler = SUBSETS.sampler(model.bind(x, y > 0), Resources())
    chain = sampler.start(np.random.default_rng(0))
    ends = []
    for own, state in (pickle.loads(pickle.dumps((sampler, chain))), (sampler, chain)):
        own.advance(state, np.random.default_rng(1), 3, warming=False)
        ends.append(own.keep(state).watched)
    assert ends[0] == ends[1]


def test_far_more_columns_than_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 1500))
    draws = ep.sample(MODEL, x, 2 * x[:, 7] - 2 * x[:, 1499] + random.normal(size=50), draws=100, sweeps=50, seed=0)
    chances = draws.marginals()
    assert list(chances.index[chances > 0.9]) == list(draws.importance().nlargest(2).sort_index().index[::-1])
    assert list(chances.index[chances > 0.9]) == ["x7", "x1499"]
    assert chances.sum() < 4
    assert draws.loo().value.mean() == approx(stats.norm.logpdf(1), abs=0.3)
    with pytest.raises(ep.OverBudget, match="as the prior would have them.*set max_size"):
        ep.sample(ep.Model(ep.Subsets(), priors.BetaBinomial(1e3, 1)), x, x[:, 0])


@pytest.mark.parametrize("z", [0.0, -2.0, 5.0, 200.0])
def test_polya_gamma_draws_have_their_laplace_transform(z):
    generator = np.random.default_rng(0)
    values = np.array([polya_gamma(generator, z, 2) for _ in range(3000)])
    for t in np.array([0.3, 3]) / values.mean():
        exact = (np.cosh(z / 2) / np.cosh(np.sqrt(z**2 / 4 + t / 2))) ** 2
        assert stats.ttest_1samp(np.exp(-t * values), exact).pvalue > 1e-3


def by_quadrature(x, y, new):
    """Inclusion probabilities, mean slopes and new rows' risks, under the uniform prior on subsets."""
    rows = (np.vstack([x, new]) - x.mean(0)) / x.std(0)
    grid = np.linspace(-7, 7, 41)
    masks = np.array(list(itertools.product([False, True], repeat=x.shape[1])))
    evidences, slopes, risks = [], [], []
    for mask in masks:
        points = np.array(list(itertools.product(grid, repeat=1 + mask.sum())))
        log_odds = points[:, :1] + points[:, 1:] @ rows[:, mask].T
        log_prior = stats.norm.logpdf(points, 0, [5] + [1.5] * mask.sum()) + np.log(grid[1] - grid[0])
        log_joint = log_prior.sum(1) + log_expit(log_odds[:, : len(x)] * (2 * y - 1)).sum(1)
        evidences.append(logsumexp(log_joint))
        slopes.append(softmax(log_joint) @ points[:, 1:] @ np.eye(len(mask))[mask] / x.std(0))
        risks.append(softmax(log_joint) @ expit(log_odds[:, len(x) :]))
    return [softmax(evidences) @ np.array(each) for each in (masks, slopes, risks)]


@pytest.mark.parametrize("separable", [False, True])
def test_logistic_regression_is_that_of_quadrature(separable):
    x, y = correlated(24, 8)
    x = x[:, :2] * [1, 10] + [0, 100]
    y = x[:, 0] > 0.2 if separable else y + x[:, 0] > 0
    model = ep.Model(ep.Subsets(), priors.Uniform(), like.Logistic(1.5))
    draws = ep.sample(model, x, np.where(y, "ill", "well"), draws=2000, seed=0)
    chances, slopes, risks = by_quadrature(x, 1 - y, x[:4] + 0.3)
    assert (draws.classes, draws.converged) == (["ill", "well"], True)
    np.testing.assert_allclose(draws.marginals(), chances, atol=0.02)
    np.testing.assert_allclose(draws.coefficients()["mean"][1:] * x.std(0), slopes * x.std(0), atol=0.1)
    np.testing.assert_allclose(draws.predict(x[:4] + 0.3).probs[:, 1], risks, atol=0.02)
    assert "4 different hypotheses" in str(draws) or separable
    without_first = by_quadrature(x[1:], 1 - y[1:], x[:1])[2][0]
    assert draws.loo().value[0].exp() == approx(1 - without_first if y[0] else without_first, abs=0.04)


def test_two_classes_are_logistic_by_default_and_least_squares_by_name():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"dose": random.normal(size=200), "noise": random.normal(size=200), "ward": list("abcd") * 50})
    risk = expit(2 * x["dose"] - 1)
    y = random.random(200) < risk
    with pytest.raises(ep.NotExact, match=r"ep\.sample"):
        ep.infer(MODEL, x, y)
    draws = ep.sample(MODEL, x, y, draws=200, sweeps=100, seed=0)
    table = draws.coefficients()
    assert table.loc[["intercept", "dose"], "mean"].to_list() == approx([-1, 2], abs=0.5)
    bands = draws.bands(x, 0.99)
    assert draws.importance().to_list() == approx([bands["mean"].var() / y.var(), 0, 0], abs=0.03)
    assert risk.between(bands["lower"], bands["upper"]).mean() > 0.9
    squares = ep.sample(ep.Model(ep.Subsets(), None, like.GPrior()), x, y.astype(int), draws=40, sweeps=10, seed=0)
    assert squares.predict(x).mean.min() < 0


@pytest.mark.parametrize("grades", [[1, 2, 3], ["low", "middle", "high"]])
def test_a_positive_label_stands_against_the_rest(grades):
    x = correlated(30, 8)[0][:, :2]
    y = np.resize(grades, 30)
    settings = {"draws": 40, "sweeps": 10, "seed": 0}
    named = ep.sample(ep.Model(ep.Subsets(), positive=grades[1]), x, y, **settings)
    pd.testing.assert_frame_equal(named.bands(x), ep.sample(MODEL, x, y == grades[1], **settings).bands(x))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ("abca", "numbers or two classes.*positive="),
        ("aaaa", "other class is unknown"),
        ("12?4", "row 3.*not a number"),
    ],
)
def test_labels_that_are_neither_numbers_nor_two_classes(y, message):
    with pytest.raises(ep.EpicurusError, match=message):
        ep.sample(MODEL, {"dose": [1, 2, 3, 4]}, list(y))


@pytest.mark.parametrize("two_classes", [False, True])
def test_counts_are_repeated_rows(two_classes):
    x, y = correlated(12, 8)
    y = y > 0 if two_classes else y
    counts = np.arange(12) % 4
    counted = ep.sample(MODEL, x[:, :3], y, counts=counts, sweeps=250, seed=0)
    repeated = ep.sample(MODEL, x[:, :3].repeat(counts, 0), y.repeat(counts), sweeps=250, seed=0)
    np.testing.assert_allclose(counted.marginals(), repeated.marginals(), atol=0.04)
    np.testing.assert_allclose(counted.importance(), repeated.importance(), atol=0.04)
    assert (counted.loo().value.numpy() @ counts) == approx(repeated.loo().value.sum().item(), rel=0.1)


@pytest.mark.parametrize("space", [ep.Subsets(["x0", "x1"]), ep.Subsets(max_size=0)], ids=["forced", "none"])
@pytest.mark.parametrize("y", [[0, 1, 1, 0, 1], [0.5, 1, 2, 0, 1]], ids=["classes", "numbers"])
def test_a_space_of_one_subset(space, y):
    x = correlated(5, 8)[0][:, :2]
    draws = ep.sample(ep.Model(space), x, y, draws=40, sweeps=10, seed=0)
    assert draws.marginals().to_list() == [float(bool(space.forced))] * 2
    assert np.isfinite(draws.coefficients()["sd"]).all()
    assert draws.importance().notna().all()


@pytest.mark.parametrize("two_classes", [False, True])
def test_the_truth_ranks_evenly_among_the_draws(two_classes):
    """Under the g-prior the posterior moves with the labels' origin and unit, so those need not be drawn."""
    random = np.random.default_rng(0)
    x = correlated(20, 11)[0]
    x = (x - x.mean(0)) / x.std(0)
    ranks = []
    for seed in range(30):
        has = random.random(11) < random.beta(1, 3)
        if two_classes:
            means = random.normal(0, 5) + x @ (has * random.normal(size=11))
            y = pd.Categorical(random.random(20) < expit(means), [False, True])
        else:
            means = np.linalg.qr(x[:, has])[0] @ random.normal(0, 20**0.5, has.sum())
            y = means + random.normal(size=20)
        model = ep.Model(ep.Subsets(), priors.BetaBinomial(1, 3))
        draws = ep.sample(model, x, y, draws=9, chains=1, sweeps=45, seed=seed)
        drawn = draws.means(x[:1])[:, 0]
        below = drawn[:, 1] < expit(means[0]) if two_classes else drawn < means[0]
        smaller = draws.samples()["size"].numpy() + random.random(9) < has.sum() + random.random()
        ranks.append([int(below.sum()), smaller.sum()])
    for each in (np.array(ranks) + random.random((30, 2))).T:
        assert stats.kstest(each / 10, "uniform").pvalue > 0.01


@pytest.mark.parametrize("two_classes", [False, True])
def test_the_command(two_classes, command, learn, refusal, tmp_path):
    x, y = correlated(60, 45)
    table = pd.DataFrame(x).add_prefix("x").assign(y=np.where(x[:, 0] + y > 0, "ill", "well") if two_classes else y)
    table.to_csv(tmp_path / "t.csv", index=False)
    arguments = [tmp_path / "t.csv", "--family", "subsets", "--force", "x0"]
    assert "approximate with --sample" in refusal("learn", *arguments)
    arguments += ["--sample", "--sweeps", 1, "--max-size", 4, *(["--positive", "ill"] if two_classes else [])]
    result = learn(*arguments, "--predict", tmp_path / "t.csv")
    assert len(result["coefficients"]) == 46
    assert result["coefficients"]["x0"]["mean"] > 0.5
    assert len(result["predictions"]) == 60


def test_chains_that_have_mixed_are_topped_up_and_not_run_afresh(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 14)) + random.normal(size=(40, 1))
    y = x[:, 0] / 2 + x[:, 1] / 2 + random.normal(size=40)
    model = ep.Model(ep.Subsets())
    spacings, run_round = [], driver.run_round
    monkeypatch.setattr(driver, "run_round", lambda *given: spacings.append(given[-1].spacing) or run_round(*given))
    monkeypatch.setattr(checks, "MOST_R_HAT", 1.1)
    monkeypatch.setattr(checks, "MOST_ERROR", 0.0008)
    draws = ep.sample(model, x, y, seed=0)
    assert draws.converged
    assert len(spacings) > 1
    monkeypatch.setattr(checks.Checks, "mixed", False)
    topped_up = sum(spacings)
    ep.sample(model, x, y, seed=0)
    assert topped_up < sum(spacings) - topped_up
    np.testing.assert_allclose(draws.marginals(), ep.infer(model, x, y).marginals(), atol=0.004)
