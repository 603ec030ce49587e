"""Drawn parameters have the textbook's posteriors, and their bands cover a truth that was drawn from the prior."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import stats

import epicurus as ep
from epicurus import likelihoods as like

DRAWS = 4000
ONE_GROUP = ep.Segments(knots=1)


def follows(values, cdf):
    return stats.kstest(np.asarray(values), cdf).pvalue > 1e-3


def samples(space, likelihood, x, y):
    return ep.infer(ep.Model(space, None, likelihood), x, y, engine="enumerate").draws(DRAWS, seed=0).samples()


def test_a_groups_probabilities_and_rate():
    shares = samples(ONE_GROUP, like.Dirichlet(0.01), range(4), pd.Categorical(list("aaab"), list("abc")))
    assert follows(shares["probability"][:, 0, 0], stats.beta(3.01, 1.02).cdf)
    assert shares["probability"].sum(-1).numpy() == approx(1)
    assert follows(samples(ONE_GROUP, like.Binomial(4), [1, 2], [3, 4])["probability"][:, 0], stats.beta(8, 2).cdf)
    rates = samples(ONE_GROUP, like.Poisson(2.0, 3.0), [1, 2], [5, 4])["rate"]
    assert follows(rates[:, 0], stats.gamma(3 + 9, scale=1 / (1.5 + 2)).cdf)


@pytest.mark.parametrize("space", [ep.Trees(0), ONE_GROUP])
def test_a_groups_mean_and_sd(space):
    normal = like.Normal(location=10, scale=2, strength=1.0, shape=2.0, rate=1.0)
    drawn = samples(space, normal, range(3), [12.0, 14.0, 16.0])
    mean = drawn.get("mean", drawn.get("first mean"))[:, 0]
    sd = drawn["sd"][:, 0]
    # In standard units the labels are 1, 2 and 3, so the rate is 1 + (14 - 6² / 4) / 2.
    assert follows((sd / 2) ** 2, stats.invgamma(3.5, scale=3.5).cdf)
    assert follows((mean - 13) / (sd / 2), stats.norm.cdf)


def test_a_gamma_groups_mean():
    drawn = samples(ep.Trees(0), like.Gamma(2.0, mean=3.0, strength=1.5), range(2), [4.0, 8.0])
    assert follows(drawn["mean"][:, 0], stats.invgamma(1 + 1.5 + 4, scale=1.5 * 3 + 2 * 12).cdf)


@pytest.mark.parametrize(("errors", "rows"), [(0, 5), (3, 5), (40, 100), (6000, 10_000)])
def test_the_noise_rate(errors, rows):
    always = ep.Explicit(np.ones((1, rows), bool))
    rates = samples(always, like.LabelNoise(), range(rows), np.arange(rows) >= errors)["noise rate"]
    grid = np.linspace(1e-9, 0.5, 200_001)
    log_density = stats.beta.logpdf(grid, errors + 1, rows - errors + 1)
    below = np.exp(log_density - log_density.max()).cumsum()
    assert follows(rates, lambda rate: np.interp(rate, grid, below / below[-1]))


def test_the_noise_about_a_function():
    sd = samples(ep.Explicit({"x": lambda x: x}), like.Normal(scale=2.0), [1, 2], [3.0, 6.0])["sd"]
    assert follows((sd / 2) ** 2, stats.invgamma(1.5 + 1, scale=0.1 + (1 + 4) / 2).cdf)


def test_with_a_flat_prior_a_regressions_band_is_that_of_least_squares():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(5, [1, 30], (200, 2)), columns=["a", "b"])
    y = 3 + x @ [2, 0.1] + random.normal(size=200)
    draws = ep.infer(ep.Model(ep.Subsets(["a", "b"]), likelihood=like.GPrior(1e9)), x, y).draws(DRAWS, seed=0)
    design = np.column_stack([np.ones(200), x])
    best, (residual,), *_ = np.linalg.lstsq(design, y)
    covariance = residual / 199 * np.linalg.inv(design.T @ design)
    drawn = torch.column_stack([draws.samples()["intercept"], draws.samples()["coefficient"]])
    for values, centre, variance in zip(drawn.T, best, covariance.diagonal()):
        assert follows(values, stats.t(199, centre, variance**0.5).cdf)
    row = np.array([1, 8, -40])
    spread = (row @ covariance @ row) ** 0.5
    band = draws.bands({"a": [8], "b": [-40]}).iloc[0]
    assert [band["lower"], band["upper"]] == approx(stats.t(199, row @ best, spread).interval(0.9), abs=0.15 * spread)


def only(edges, table, likelihood):
    """Draws that all have one graph."""
    others = [(a, b) for a in table for b in table if a != b and (a, b) not in edges]
    model = ep.Model(ep.Networks(), ep.priors.Edges(required=edges, forbidden=others), likelihood)
    return ep.infer(model, table, engine="enumerate").draws(1000, seed=0)


def test_a_networks_tables_and_what_follows_from_them():
    table = pd.DataFrame({"rain": [0, 0, 0, 1, 1, 1, 1], "wet": [0, 0, 1, 1, 1, 1, 1], "slip": [0, 0, 1, 0, 1, 1, 1]})
    draws = only([("rain", "wet"), ("wet", "slip")], table, like.K2())
    tables = [h.parameters for h in draws]
    assert follows([each["wet"][1, 1] for each in tables], stats.beta(5, 1).cdf)
    assert follows([each["rain"][1] for each in tables], stats.beta(5, 4).cdf)
    joints = torch.stack([each["rain"] * (each["wet"] @ each["slip"][:, 1]) for each in tables])
    np.testing.assert_allclose(draws.means({"wet": [None], "slip": [1]})[:, 0], joints / joints.sum(1, keepdim=True))


def test_a_gaussian_networks_regressions_and_what_follows_from_them():
    random = np.random.default_rng(0)
    a = random.normal(10, 3, 500)
    b = 5 - 2 * a + random.normal(0, 4, 500)
    draws = only([("a", "b")], pd.DataFrame({"a": a, "b": b}), like.BGe())
    drawn = draws.samples()
    slope, (a_mean, b_start), (a_sd, b_sd) = drawn["slope"][:, 0, 1], drawn["intercept"].T, drawn["sd"].T
    fit = stats.linregress(a, b)
    assert follows((slope - fit.slope) / fit.stderr, stats.norm.cdf)
    assert follows((b_start - fit.intercept) / fit.intercept_stderr, stats.norm.cdf)
    np.testing.assert_allclose(draws.means({"a": [7.0]})[:, 0], b_start + 7 * slope)
    gain = slope * a_sd**2 / (slope**2 * a_sd**2 + b_sd**2)
    np.testing.assert_allclose(draws.means({"b": [0.0]})[:, 0], a_mean - gain * (b_start + slope * a_mean))


@pytest.mark.parametrize("likelihood", [like.BDeu(), like.BGe()])
def test_a_cell_that_was_set_by_hand_teaches_its_variable_nothing(likelihood):
    table = pd.DataFrame({"a": [0, 1, 1, 0, 1, 0] * 2, "b": [0, 1, 1, 0, 0, 1] * 2, "set": [*[None] * 4, "b", "b"] * 2})
    posterior = ep.infer(ep.Model(ep.Networks(interventions="set"), None, likelihood), table, engine="enumerate")
    h = next(h for h in posterior.draws(50, seed=0) if h.definition == {("a", "b")})
    mine, exact = (each.predict({"a": [1]}) for each in (h, posterior.hypothesis(h)))
    assert mine.log_prob(torch.ones(1)) == approx(exact.log_prob(torch.ones(1)))


def test_one_of_two_likelihoods_is_drawn_as_often_as_it_is_probable():
    either = like.OneOf([like.Normal(), like.Gamma()])
    y = np.random.default_rng(0).gamma(8, size=12)
    posterior = ep.infer(ep.Model(ep.Trees(0), None, either), range(12), y, engine="enumerate")
    drawn = posterior.draws(DRAWS, seed=0).samples()
    evidences = [ep.infer(ep.Model(ep.Trees(0), None, each), range(12), y).log_evidence for each in either.likelihoods]
    share = torch.stack(evidences).softmax(0)[1].item()
    assert 0.05 < share < 0.95
    assert drawn["likelihood"].double().mean() == approx(share, abs=0.03)
    assert torch.equal(drawn["sd"][:, 0].isnan(), drawn["likelihood"] == 1)


def stump(random):
    """A model, data from its prior, and the true risk at x = 0."""
    x = np.arange(12) % 4
    risks = random.beta(1, 1, 2)[(np.arange(4) > random.integers(4)).astype(int)]  # A cut at 3 is no split.
    return ep.Model(ep.Trees(1), ep.priors.Uniform(), like.Bernoulli()), x, random.random(12) < risks[x], risks[0]


def steps(random):
    """The same, with the true rate."""
    x = np.arange(10) % 5
    rates = random.gamma(2.0, 3 / 2.0, 5)[np.append(0, random.integers(2, size=4).cumsum())]
    return ep.Model(ep.Segments(), ep.priors.Uniform(), like.Poisson(3.0, 2.0)), x, random.poisson(rates[x]), rates[0]


@pytest.mark.parametrize("simulate", [stump, steps])
def test_bands_cover_a_truth_from_the_prior(simulate):
    random = np.random.default_rng(0)
    sides = []
    for seed in range(150):
        model, x, y, truth = simulate(random)
        band = ep.infer(model, x, y, engine="enumerate").draws(39, seed=seed).bands([0], 0.5).iloc[0]
        sides.append(np.searchsorted([band["lower"], band["upper"]], truth))
    assert stats.chisquare(np.bincount(sides, minlength=3), 150 * np.array([0.25, 0.5, 0.25])).pvalue > 0.01
