"""Predicting with a Pyro function, and leaving its labels out."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import Bernoulli, Categorical
from pytest import approx
from torch import tensor

import epicurus as ep

EYE = torch.eye(2, dtype=torch.float64)


def pair(p):
    return torch.stack([p, 1 - p], -1)


DISTRIBUTIONS = {
    "LogNormal": lambda p: dist.LogNormal(p, 0.5),
    "Beta": lambda p: dist.Beta(1 + p, 2.0),
    "HalfNormal": dist.HalfNormal,
    "Chi2": lambda p: dist.Chi2(4 * p),
    "GammaPoisson": lambda p: dist.GammaPoisson(2.0, p),
    "ZeroInflatedPoisson": lambda p: dist.ZeroInflatedPoisson(4 * p, gate=p),
    "Binomial": lambda p: dist.Binomial(4, p),
    "BetaBinomial": lambda p: dist.BetaBinomial(p, 1.0, 4),
    "StudentT": lambda p: dist.StudentT(9.0, p, p),
    "Mixture": lambda p: dist.MixtureSameFamily(Categorical(pair(p)), dist.Normal(pair(p), 1.0)),
    "Dirichlet": lambda p: dist.Dirichlet(1 + pair(p)),
    "MultivariateNormal": lambda p: dist.MultivariateNormal(8 * pair(p), EYE),
    "Multinomial": lambda p: dist.Multinomial(3, pair(p)),
    "OneHotCategorical": lambda p: dist.OneHotCategorical(pair(p)),
}


@pytest.mark.parametrize("make", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_any_distribution_predicts(make):
    chances = tensor([0.25, 0.5], dtype=torch.float64)

    def model(x, y):
        h = pyro.sample("h", Categorical(torch.ones(2)))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", make(chances[h] + x), obs=y)

    x = tensor([0.0, 0.125, 0.25], dtype=torch.float64)
    each = make(chances[:, None] + x)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        y = each.sample()[0]
        prediction = ep.infer(model, x[:1], y[:1]).predict(x)
        draws = prediction.sample((4000,))
    weights = each.log_prob(y)[:, 0].softmax(0)
    mean = torch.tensordot(weights, each.mean, 1)
    variance = torch.tensordot(weights, each.variance + (each.mean - mean) ** 2, 1)
    np.testing.assert_allclose(prediction.log_prob(y).exp(), weights @ each.log_prob(y).exp(), rtol=1e-6)
    np.testing.assert_allclose(prediction.mean, mean, rtol=1e-6)
    np.testing.assert_allclose(prediction.variance, variance, rtol=1e-6)
    assert ((draws.mean(0) - mean).abs() < 4 * (variance / len(draws)).sqrt()).all()
    assert prediction.log_prob(draws[:2]).isfinite().all()
    assert each.support.check(draws[:, None]).all()


def test_a_transform_may_hold_float32_parameters():
    stretch = dist.transforms.LowerCholeskyAffine(torch.zeros(2), 2 * torch.eye(2))

    def model(x, y):
        standard = dist.Normal(x * pyro.sample("h", Bernoulli(1.0)), 1.0).to_event(1)
        pyro.sample("y", dist.TransformedDistribution(standard, [stretch]), obs=y)

    x = torch.ones(1, 2)
    posterior = ep.infer(model, x, 2 * x)
    assert posterior.log_evidence.item() == approx(-np.log(8 * np.pi), abs=1e-12)
    assert posterior.predict(x).log_prob(2 * x).item() == approx(-np.log(8 * np.pi), abs=1e-12)


def test_a_distribution_with_no_mean_says_so():
    def model(x, y):
        shifted = dist.transforms.AffineTransform(pyro.sample("h", Bernoulli(0.5)), 1.0)
        pyro.sample("y", dist.TransformedDistribution(dist.Exponential(x), [shifted]), obs=y)

    prediction = ep.infer(model, torch.ones(1), tensor([0.5])).predict(torch.ones(1))
    assert prediction.log_prob([0.25]).item() == approx(-0.25)
    with pytest.raises(ep.EpicurusError, match="no mean for TransformedDistribution"):
        _ = prediction.mean


def rule(chance_of):
    def model(x, y):
        h = pyro.sample("h", Bernoulli(0.5))
        chance = chance_of(h, x)
        with pyro.plate("rows", len(x)):
            pyro.sample("y", Bernoulli(chance), obs=y)

    return model


def drawn_always(h, x):
    new = pyro.sample("new", Bernoulli(0.5))
    return 0.1 + 0.8 * (new if x.max() > 5 else h)


def drawn_for_new_rows(h, x):
    return 0.1 + 0.8 * (pyro.sample("new", Bernoulli(0.5)) if x.max() > 5 else h)


def read_for_new_rows(h, x):
    return [0.1, 0.9][int(pyro.sample("new", Bernoulli(0.5)))] if x.max() > 5 else 0.1 + 0.8 * h


@pytest.mark.parametrize("chance_of", [drawn_always, drawn_for_new_rows, read_for_new_rows])
def test_a_site_that_only_new_rows_use_is_summed_out(chance_of):
    posterior = ep.infer(rule(chance_of), tensor([1]), tensor([1.0]))
    assert posterior.size == 2
    assert posterior.predict(tensor([9, 9])).probs[:, 1].tolist() == approx([0.5, 0.5])
    assert posterior.information(tensor([9])).item() == approx(0, abs=1e-12)


def test_new_rows_may_branch_on_the_hypothesis():
    posterior = ep.infer(
        rule(lambda h, x: [0.25, 1.0][int(h)] if x.max() > 5 else 0.1 + 0.8 * h), tensor([1]), tensor([1.0])
    )
    assert posterior.predict(tensor([9])).probs[0, 1].item() == approx(0.1 * 0.25 + 0.9)
    assert posterior.map().predict(tensor([9])).probs.tolist() == [[0, 1]]


def test_a_groups_site_is_shared_with_new_rows_even_if_the_sizes_agree():
    def model(x, y):
        with pyro.plate("groups", 2, dim=-2):
            bent = pyro.sample("bent", Bernoulli(0.5))
            with pyro.plate("rows", len(x), dim=-1):
                pyro.sample("y", Bernoulli(bent), obs=y)

    posterior = ep.infer(model, torch.zeros(2), tensor([[0.0, 0], [1, 1]]))
    assert posterior.predict(torch.zeros(2)).probs[:, 1].tolist() == [0, 0, 1, 1]


def chain_over_rows(h, x):
    states = [h]
    for t in pyro.markov(range(len(x))):
        states.append(pyro.sample(f"z_{t}", Bernoulli(0.25 + states[-1] / 2)))
    return torch.stack(states[1:])


def chain_before_rows(h, x):
    for t in pyro.markov(range(45)):
        h = pyro.sample(f"z_{t}", Bernoulli(0.25 + h / 2))
    return h


def values_by_rows(h, x):
    return pyro.sample("cut", Categorical(torch.ones(len(x)))) / len(x)


def continuous_for_new_rows(h, x):
    return pyro.sample("w", dist.Beta(1.0, 1.0)) if x.max() > 5 else h


def inputs_tell_of_the_row(h, x):
    with pyro.plate("inputs", len(x)):
        z = pyro.sample("z", Bernoulli(0.5))
        pyro.sample("x", dist.Normal(z, 1.0), obs=x.float())
    return z


@pytest.mark.parametrize(
    ("chance_of", "message"),
    [
        (chain_over_rows, "change with the number of rows"),
        (chain_before_rows, "'z_.*summed out"),
        (values_by_rows, "values of the site 'cut' change"),
        (continuous_for_new_rows, "'w' is Beta"),
        (inputs_tell_of_the_row, "'x' is evidence about 'z'"),
    ],
)
def test_what_cannot_be_predicted_exactly_is_refused(chance_of, message):
    posterior = ep.infer(rule(chance_of), tensor([1, 2]), torch.ones(2))
    with pytest.raises(ep.NotExact, match=message):
        posterior.predict(tensor([9, 9, 9]))


def test_labels_that_explain_other_data_are_not_predicted_or_left_out():
    def naive_bayes(x, y):
        distance = pyro.sample("h", Bernoulli(0.5))
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(distance * pyro.sample("y", Bernoulli(0.5), obs=y), 1.0), obs=x)

    posterior = ep.infer(naive_bayes, torch.ones(2), torch.ones(2))
    with pytest.raises(ep.NotExact, match="'x' is evidence about 'y'"):
        posterior.predict(torch.ones(1))
    with pytest.raises(ep.NotExact, match="'x' depends on the labels"):
        posterior.loo()


def test_a_label_that_the_next_one_depends_on_is_not_left_out():
    def autoregression(x, y):
        slope = pyro.sample("h", Bernoulli(0.5))
        pyro.sample("y", dist.Normal(slope * y[:-1], 1.0), obs=y[1:])

    with pytest.raises(ep.NotExact, match="'y' depends on the labels"):
        ep.infer(autoregression, torch.ones(3), torch.ones(3)).loo()
    table = ep.compare({"lagged": autoregression}, torch.ones(3), torch.ones(3))
    assert "no loo" in table["note"]["lagged"]


def regression(mean_of):
    def model(x, y):
        slope = pyro.sample("slope", Categorical(torch.ones(3)))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Normal(mean_of(slope, x), 1.0), obs=y)

    return model


@pytest.mark.parametrize("mean_of", [lambda h, x: 10.0 * (torch.arange(len(x)) >= h), lambda h, x: h * (x - x.mean())])
def test_rows_that_depend_on_their_company_are_not_predicted(mean_of):
    posterior = ep.infer(regression(mean_of), torch.arange(3.0), torch.ones(3))
    with pytest.raises(ep.NotExact, match="'y' depends on its position or on other rows"):
        posterior.predict(tensor([5.0]))


def test_labels_in_a_column_are_scored_row_by_row():
    def model(x, y):
        slope = pyro.sample("slope", Categorical(torch.ones(3)))
        with pyro.plate("rows", len(x), dim=-2):
            pyro.sample("y", dist.Normal(slope * x, 1.0), obs=y)

    x = tensor([[1.0], [2.0]])
    posterior = ep.infer(model, x, x)
    added = [[(posterior.update(row, row + 1).log_evidence - posterior.log_evidence).item()] for row in x[:, None]]
    np.testing.assert_allclose(posterior.predict(x).log_prob(x + 1), added, strict=True)


def test_joined_columns_are_not_taken_for_rows():
    def model(x, y):
        slope = pyro.sample("slope", Categorical(torch.ones(3)))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", Bernoulli(logits=slope * x[:, None] * tensor([1.0, 2.0])).to_event(1), obs=y)

    posterior = ep.infer(model, torch.ones(2), torch.ones(2, 2))
    with pytest.raises(ep.NotExact, match="'y' is a vector"):
        posterior.next_query(tensor([0.0, 3.0]))
    with pytest.raises(ep.NotExact, match="joins the columns of the site 'y'"):
        posterior.predict(torch.ones(1)).log_prob(torch.ones(1, 2))


SERIES = tensor([0.3, 1.2, -0.4, 2.0])
LINE = regression(lambda slope, x: slope * x)


@pytest.mark.parametrize(
    "arguments",
    [
        (lambda series: LINE(series[:-1], series[1:]), SERIES),
        (lambda: LINE(SERIES[:-1].tanh(), SERIES[1:]),),
        (lambda: regression(lambda slope, x: x)(SERIES[:-1], SERIES[1:]),),
    ],
)
def test_labels_that_are_a_slice_of_the_inputs_are_not_left_out(arguments):
    with pytest.raises(ep.NotExact, match="'y' depends on the labels"):
        ep.infer(*arguments).loo()


def test_labels_beside_the_inputs_in_one_table_are_left_out():
    table = SERIES.reshape(2, 2)
    apart = ep.infer(LINE, table[:, 0].clone(), table[:, 1].clone()).loo()
    np.testing.assert_allclose(ep.infer(lambda rows: LINE(rows[:, 0], rows[:, 1]), table).loo(), apart)
