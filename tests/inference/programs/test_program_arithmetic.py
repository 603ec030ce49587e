"""Rounding, boundaries and gradients in Pyro functions. The right values are formulas, or stock Pyro's."""

import math

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import Bernoulli, Categorical
from pytest import approx
from scipy.special import expit, log_expit, logsumexp
from torch import tensor

import epicurus as ep


def observing(make, y, prior=None):
    def model():
        pyro.sample("y", make(pyro.sample("a", prior or Bernoulli(0.5))), obs=y)

    return ep.infer(model)


@pytest.mark.parametrize(
    "logit",
    [
        lambda a: (a + 1) * tensor(10.0),
        lambda a: 10.0 * (a + 1),
        lambda a: (a + 1) * 20 / 2,
        lambda a: torch.stack([a, 1 - a]).float() @ tensor([20.0, 10.0]),
        lambda a: tensor([10.0, 20.0])[a],
        lambda a: torch.where(a > 0, 20.0, 10.0),
        lambda a: 10 * (a + 1) if a else tensor(10.0) + a,
    ],
)
def test_float32_does_not_round_a_probability_to_zero(logit):
    posterior = observing(lambda a: Bernoulli(torch.sigmoid(logit(a))), tensor(0.0), Categorical(torch.ones(2)))
    assert posterior.marginals()["a"][1] == approx(expit(-20) / (expit(-10) + expit(-20)), rel=1e-6)


def test_unlikely_data_is_not_impossible():
    posterior = observing(lambda a: Bernoulli(torch.sigmoid(20 + a)), tensor(0.0))
    assert posterior.log_evidence.item() == approx(logsumexp(log_expit([-20.0, -21.0]), b=0.5))


def test_fractions_tie_exactly():
    assert observing(lambda a: Bernoulli(a / 9), tensor([1.0, 0.0]), Categorical(torch.ones(10))).ties() == 2


@pytest.mark.parametrize(
    "holds",
    [
        lambda a: a / 10 == tensor(0.7),
        lambda a: (a == 7) * tensor(0.7) >= 0.7,
        lambda a: ((a == 7) * tensor(0.7) * 10).long() == 7,
    ],
)
def test_comparisons_come_out_as_in_float32(holds):
    posterior = observing(lambda a: Bernoulli(holds(a).float()), tensor(1.0), Categorical(torch.ones(10)))
    assert posterior.marginals()["a"][7] == approx(1)


@pytest.mark.parametrize("bound", [0.7, 0.3])
@pytest.mark.parametrize(
    "make",
    [
        lambda a, bound: dist.Uniform(bound if a else 0.0, 1.0),
        lambda a, bound: dist.Uniform(bound * a, 1.0),
        lambda a, bound: dist.Pareto(bound, 1 + a),
        lambda a, bound: dist.Delta(bound * a),
    ],
)
def test_a_label_on_the_boundary_is_possible(make, bound):
    y = tensor(bound)
    stock = sum(make(tensor(a), bound).log_prob(y).exp().item() for a in (0.0, 1.0)) / 2
    assert observing(lambda a: make(a, bound), y).log_evidence.item() == approx(math.log(stock), abs=1e-6)


def pair(p):
    return torch.stack([1 - p, p])


@pytest.mark.parametrize(
    ("make", "y", "slope"),
    [
        (Bernoulli, 1.0, 1 / 0.3),
        (dist.Poisson, 1.0, 1 / 0.3 - 1),
        (dist.Poisson, 0.0, -expit(-0.3)),
        (lambda p: dist.Binomial(2, p), 2.0, 2 / 0.3),
        (lambda p: Categorical(pair(p)), 1, 1 / 0.3),
        (lambda p: dist.OneHotCategorical(pair(p)), [0.0, 1.0], 1 / 0.3),
        (lambda p: dist.Multinomial(2, pair(p)), [0.0, 2.0], 2 / 0.3),
        (lambda p: dist.Normal(p, 1.0).mask(tensor([True, False])), [0.0, math.nan], -0.3 * expit(-0.045)),
    ],
)
def test_a_probability_of_zero_leaves_the_gradient_finite(make, y, slope):
    weight = tensor(0.3, requires_grad=True)
    log_evidence = observing(lambda a: make(a * weight), tensor(y)).log_evidence
    assert torch.autograd.grad(log_evidence, weight)[0].item() == approx(slope, rel=1e-5)


@pytest.mark.parametrize("steps", [2, 60])
def test_a_chain_whose_table_has_zeros_has_a_gradient(steps):
    stay = tensor(0.75, requires_grad=True)

    def model():
        table = torch.stack([pair(0 * stay), pair(stay)])
        state = tensor(1)
        for t in pyro.markov(range(steps)):
            state = pyro.sample(f"state_{t}", Categorical(table[state]))
            pyro.sample(f"y_{t}", Bernoulli(state.float()), obs=tensor(1.0))

    assert torch.autograd.grad(ep.infer(model).log_evidence, stay)[0].item() == approx(steps / 0.75, rel=1e-5)


def test_a_hidden_markov_distribution_can_be_observed():
    def make(a):
        return dist.DiscreteHMM(torch.zeros(2), torch.eye(2) * a, dist.Normal(tensor([0.0, 1.0]), 1.0))

    posterior = observing(make, tensor([0.3, 1.2, -0.4, 2.0]), Categorical(torch.ones(3)))
    assert posterior.log_evidence.item() == approx(-5.6799, abs=1e-4)


def test_a_masked_mixture_has_moments():
    def model(x, y):
        second = pyro.sample("a", Bernoulli(0.5)) > 0
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.MaskedMixture(second, dist.Normal(0.0, 1.0), dist.Normal(2.0, 1.0)), obs=y)

    prediction = ep.infer(model, torch.zeros(1), torch.ones(1)).predict(torch.zeros(2))
    assert prediction.mean.tolist() == approx([1, 1])
    assert prediction.variance.tolist() == approx([2, 2])


@pytest.mark.parametrize("ones", [torch.ones, torch.eye, lambda size: torch.linspace(1, 1, size)])
def test_a_latent_value_may_be_a_size(ones):
    posterior = observing(lambda a: Bernoulli(ones(a + 1).sum() / 4), tensor(1.0), Categorical(torch.ones(2)))
    assert posterior.log_evidence.item() == approx(math.log(3 / 8))
