"""The gamma likelihood, against scipy's densities and quadrature."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import integrate, special, stats

import epicurus as ep
from epicurus import likelihoods as like

AMOUNTS = np.array([0.7, 12.0, 3.5, 2.0, 5.5])
SHAPES = np.geomspace(0.2, 400, 16)


def one_group(y, likelihood):
    return ep.infer(ep.Model(ep.Trees(0), None, likelihood), np.zeros((len(y), 1)), y)


def log_evidence_by_quadrature(y, shapes, mean, strength):
    log_means = np.linspace(-8, 14, 8001)
    means = np.exp(log_means)
    log_prior = stats.invgamma(1 + strength, scale=strength * mean).logpdf(means) + log_means
    by_shape = [log_prior + stats.gamma(k, scale=means / k).logpdf(y[:, None]).sum(0) for k in shapes]
    return special.logsumexp(by_shape) + math.log((log_means[1] - log_means[0]) / len(shapes))


@pytest.mark.parametrize(
    ("likelihood", "settings"),
    [
        (like.Gamma(), (SHAPES, stats.gmean(AMOUNTS), 1.5)),
        (like.Gamma(3, mean=10, strength=4), ([3], 10, 4)),
    ],
)
def test_the_evidence_is_a_density_in_the_labels_own_units(likelihood, settings):
    expected = log_evidence_by_quadrature(AMOUNTS, *settings)
    assert one_group(AMOUNTS, likelihood).log_evidence.item() == approx(expected, abs=1e-9)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_other_units_change_only_the_units(unit):
    first, second = (one_group(AMOUNTS * each, like.Gamma()) for each in (1, unit))
    assert second.log_evidence.item() == approx(first.log_evidence.item() - len(AMOUNTS) * math.log(unit))
    assert second.predict([[0]]).stddev.item() / unit == approx(first.predict([[0]]).stddev.item())


@pytest.mark.parametrize("rule", ["average", "map"])
def test_the_moments_and_the_draws_are_those_of_the_density(rule):
    prediction = one_group(AMOUNTS, like.Gamma()).predict([[0]], rule)
    log_y = np.linspace(-150, 40, 761)
    y = np.exp(log_y)
    density = prediction.log_prob(torch.tensor(y[:, None]))[:, 0].exp().numpy() * y
    total, mean, square = (integrate.trapezoid(density * y**power, log_y) for power in range(3))
    assert (total, mean, square - mean**2) == approx((1, prediction.mean.item(), prediction.variance.item()), rel=1e-5)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = prediction.sample((2000,))[:, 0].numpy()
    below = integrate.cumulative_simpson(density, x=log_y, initial=0)
    assert stats.kstest(np.log(draws), lambda value: np.interp(value, log_y, below)).pvalue > 0.01
    assert prediction.log_prob(torch.tensor([[0.0], [-1.0], [math.inf]])).isneginf().all()


def test_the_prior_has_its_mean_and_a_finite_variance():
    prediction = one_group(AMOUNTS, like.Gamma(mean=7)).after(0).predict([[0]])
    square = stats.invgamma(2.5, scale=1.5 * 7).moment(2) * np.mean(1 + 1 / SHAPES)
    assert (prediction.mean.item(), prediction.variance.item()) == approx((7, square - 49))


def test_labels_drawn_from_the_prior():
    problem = ep.Model(ep.Trees(0), None, like.Gamma(2, mean=7)).bind([[0]])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = problem.draw_labels(problem.hypotheses.decode(torch.zeros(2000, dtype=torch.int64)))
    assert stats.kstest(draws[:, 0], stats.betaprime(2, 2.5, scale=1.5 * 7 / 2).cdf).pvalue > 0.01


def test_the_level_of_a_group_is_its_means_posterior():
    problem = ep.Model(ep.Trees(0), None, like.Gamma(3, mean=10)).bind(np.zeros((5, 1)), AMOUNTS)
    level = problem.bound_likelihood.level(problem.labels.statistics(problem.y).sum(0))
    expected = stats.invgamma(2.5 + 3 * 5, scale=15 + 3 * AMOUNTS.sum())
    assert (level.mean(), level.var(), level.cdf(5.0), level.cdf(-1.0)) == approx(
        (expected.mean(), expected.var(), expected.cdf(5), 0)
    )


def test_durations_are_amounts_and_dates_are_not():
    waits = pd.Series(pd.to_timedelta(AMOUNTS, unit="h"))
    assert one_group(waits, like.Gamma()).log_evidence.item() == approx(
        one_group(AMOUNTS * 3600, like.Gamma()).log_evidence.item()
    )
    with pytest.raises(ep.EpicurusError, match="the labels are dates: use Normal"):
        one_group(pd.Timestamp("2020-01-01") + waits, like.Gamma())


def test_what_is_refused():
    with pytest.raises(ep.EpicurusError, match="has 0, but Gamma is for labels above 0"):
        one_group(AMOUNTS, like.Gamma()).update([[0]], [0.0])
    with pytest.raises(ep.EpicurusError, match="strength must be above 1"):
        like.Gamma(strength=1)
    with pytest.raises(ep.EpicurusError, match="no gradient"):
        like.Gamma(torch.tensor(2.0, requires_grad=True))
