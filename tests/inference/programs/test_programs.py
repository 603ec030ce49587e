"""Pyro functions whose hypotheses are all listed."""

import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyro.infer import TraceEnum_ELBO, config_enumerate
from pytest import approx
from torch import tensor

import epicurus as ep


def coins(prior, heads, query=None):
    def model(x, y):
        h = pyro.sample("h", prior)
        if query == "before":
            pyro.sample("next", dist.Bernoulli(heads[h]))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Bernoulli(heads[h]), obs=y)
        if query == "after":
            pyro.sample("next", dist.Bernoulli(heads[h]))
        if query == "continuous":
            pyro.sample("next", dist.Normal(heads[h], 1.0))

    return model


def flips(*values):
    return torch.zeros(len(values)), tensor(values, dtype=torch.float32)


def test_declared_zeros_stay_zero():
    posterior = ep.infer(coins(dist.Categorical(logits=tensor([0.0, -800])), tensor([0.0, 1])), *flips(1))
    assert posterior.marginals().tolist() == [0, 1]
    assert posterior.log_evidence == -800
    assert posterior.predict(torch.zeros(1)).probs.tolist() == [[0, 1]]
    posterior = ep.infer(coins(dist.Categorical(tensor([1.0, 0])), tensor([0.1, 0.9])), *flips(*[1] * 10))
    assert posterior.marginals().tolist() == [1, 0]
    with pytest.raises(ep.EmptyVersionSpace, match="row 3"):
        ep.infer(coins(dist.Categorical(torch.ones(2)), tensor([0.0, 1])), *flips(1, 1, 0, 1))


@pytest.mark.parametrize(
    ("make", "value"),
    [
        (lambda p: dist.Binomial(3, p), tensor(2.0)),
        (lambda p: dist.Categorical(torch.stack([1 - p, p])), tensor(1)),
        (lambda p: dist.OneHotCategorical(torch.stack([1 - p, p])), tensor([0.0, 1])),
        (lambda p: dist.Bernoulli(p).expand([2]).to_event(1), tensor([0.0, 1])),
        (lambda p: dist.Bernoulli(p).expand([2]).mask(tensor([True, False])), tensor([1.0, 0])),
        (lambda p: dist.Multinomial(2, torch.stack([1 - p, p])), tensor([1.0, 1])),
        (lambda p: dist.Geometric(1 - p), tensor(2.0)),
        (lambda p: dist.NegativeBinomial(2, p), tensor(2.0)),
        (lambda p: dist.Uniform(0, p + 0.1), tensor(0.3)),
    ],
)
def test_zero_is_exact_in_every_distribution(make, value):
    def model():
        pyro.sample("y", make(tensor([0.0, 0.5])[pyro.sample("h", dist.Categorical(torch.ones(2)))]), obs=value)

    posterior = ep.infer(model)
    assert posterior.marginals().tolist() == [0, 1]
    assert posterior.score({"h": 1}).log_likelihood == approx(make(tensor(0.5)).log_prob(value).sum().item(), rel=1e-6)


def test_the_map_of_two_sites_is_joint():
    def model():
        a = pyro.sample("a", dist.Bernoulli(0.55))
        pyro.sample("b", dist.Bernoulli(tensor([0.4 / 0.45, 0.25 / 0.55])[a.long()]))

    posterior = ep.infer(model)
    assert posterior.map().definition == {"a": 0, "b": 1}
    assert posterior.marginals()["a", 1] == approx(0.55)


@pytest.mark.parametrize("query", ["before", "after", "continuous"])
def test_a_query_site_does_not_change_the_map(query):
    parts = dist.Categorical(tensor([0.7, 0.3])), tensor([0.5, 0.99])
    posterior = ep.infer(coins(*parts, query), *flips(1))
    assert (posterior.size, posterior.map().definition) == (2, {"h": 0})
    if query != "continuous":
        assert ep.infer(coins(*parts, query), *flips(1), sites=["next"]).map().definition == {"h": 1, "next": 1}


def lines(x, y):
    slope = pyro.sample("slope", dist.Categorical(tensor([0.2, 0.5, 0.3], dtype=torch.float64))) - 1
    shift = pyro.sample("shift", dist.Binomial(2, tensor(0.3, dtype=torch.float64) + slope.double() / 10))
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Normal(slope * x + shift, 1.5), obs=y)


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(-3, 3)), min_size=2, max_size=5))
def test_stock_pyro_agrees(rows):
    x, y = tensor(rows, dtype=torch.float64).T

    def stock(x, y):
        return -TraceEnum_ELBO(max_plate_nesting=1).loss(config_enumerate(lines), lambda x, y: None, x, y)

    posterior, before = ep.infer(lines, x, y), ep.infer(lines, x[:-1], y[:-1])
    assert len(posterior.map().problem.branches) == 1
    assert posterior.log_evidence.item() == approx(stock(x, y), abs=1e-9)
    last = stock(x, y) - stock(x[:-1], y[:-1])
    assert posterior.loo()[-1].item() == approx(last, abs=1e-9)
    assert before.predict(x[-1:]).log_prob(y[-1:]).item() == approx(last, abs=1e-9)
    assert before.update(x[-1:], y[-1:]).log_evidence == posterior.log_evidence


def test_a_prediction_of_numbers_samples_its_own_moments():
    x = tensor([-1.0, 2.0], dtype=torch.float64)
    prediction = ep.infer(lines, x[:1], x[:1]).predict(x)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = prediction.sample((20_000,))
    np.testing.assert_allclose(draws.mean(0), prediction.mean, atol=0.06)
    np.testing.assert_allclose(draws.var(0), prediction.variance, rtol=0.05)


def test_a_function_need_not_broadcast():
    def model(x, y):
        used = pyro.sample("used", dist.Bernoulli(0.5).expand([3]).to_event(1))
        pyro.sample("y", dist.Bernoulli(((x * used).sum(-1) > 0).float()).to_event(1), obs=y)

    posterior = ep.infer(model, torch.eye(3)[:2], tensor([1.0, 0]))
    assert [h.definition["used"] for h in posterior.top(8)] == [[1, 0, 0], [1, 0, 1]]
    assert posterior.predict(torch.eye(3)).probs[:, 1].tolist() == [1, 0, approx(0.5)]
    assert posterior.marginals()["used[2]", 1] == approx(0.5)


def test_a_function_may_branch():
    def model(x, y):
        heads = 0.5
        if pyro.sample("bent", dist.Bernoulli(0.5)):
            heads = [0.0, 0.25, 1.0][pyro.sample("how", dist.Categorical(torch.ones(3)))]
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Bernoulli(heads), obs=y)

    posterior = ep.infer(model, *flips(1, 1))
    joint = np.array([1 / 8, 0, 1 / 96, 1 / 6])
    assert posterior.size == 4
    assert posterior.log_evidence.exp() == approx(joint.sum())
    assert posterior.map().definition == {"bent": 1, "how": 2}
    assert posterior.score({"bent": 0}).probability == approx(joint[0] / joint.sum())
    assert posterior.marginals()["how", 1] == approx(joint[2] / joint.sum())
    assert posterior.predict(torch.zeros(1)).probs[0, 1] == approx(joint @ [0.5, 0, 0.25, 1] / joint.sum())


def test_factors_scales_and_deterministic_sites():
    def model():
        h = pyro.sample("h", dist.Bernoulli(0.5))
        pyro.factor("penalty", -pyro.deterministic("twice", 2 * h))
        with pyro.poutine.scale(scale=3):
            pyro.sample("y", dist.Bernoulli(0.25 + h / 2), obs=tensor(1.0))

    assert ep.infer(model).log_evidence.exp() == approx((0.25**3 + 0.75**3 * math.exp(-2)) / 2)


def test_the_evidence_is_differentiable():
    def log_evidence(heads):
        return ep.infer(coins(dist.Categorical(torch.ones(2)), heads), *flips(1, 0, 1)).log_evidence

    assert torch.autograd.gradcheck(log_evidence, tensor([0.2, 0.7], dtype=torch.float64, requires_grad=True))


def continuous():
    pyro.sample("y", dist.Normal(float(pyro.sample("w", dist.Normal(0, 1))), 1), obs=tensor(0.0))


def unbounded():
    pyro.sample("y", dist.Normal(pyro.sample("count", dist.Poisson(3.0)), 1), obs=tensor(0.0))


def subsampled():
    with pyro.plate("batch", 10, subsample_size=2):
        pyro.sample("z", dist.Bernoulli(0.5))


def too_many_and_in_no_plate():
    z = pyro.sample("z", dist.Bernoulli(0.5).expand([200]).to_event(1))
    pyro.sample("y", dist.Normal(z, 1).to_event(1), obs=torch.zeros(200))


def out_of_range():
    pyro.sample("y", dist.Bernoulli(0.5 + pyro.sample("h", dist.Bernoulli(0.5))), obs=tensor(1.0))


def not_a_flip():
    pyro.sample("y", dist.Bernoulli(pyro.sample("h", dist.Bernoulli(0.5))), obs=tensor(2.0))


def secretly_random():
    pyro.sample("h", dist.Bernoulli(torch.rand(())))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (continuous, ep.NotExact, "'w' is Normal"),
        (unbounded, ep.NotExact, "'count' is Poisson"),
        (subsampled, ep.NotExact, "'batch'"),
        (secretly_random, ep.NotExact, "random numbers"),
        (too_many_and_in_no_plate, ep.OverBudget, "'z'"),
        (out_of_range, ep.EpicurusError, "'y' has a parameter out of range.*h = 1"),
        (not_a_flip, ep.EpicurusError, "'y' observes a value"),
    ],
)
def test_what_cannot_be_done_exactly_names_its_site(model, error, message):
    with pytest.raises(error, match=message):
        ep.infer(model)


def test_a_gpu_gives_the_same_numbers(gpu):
    def solve(device):
        model = coins(dist.Categorical(torch.ones(50, device=device)), torch.linspace(0, 1, 50).to(device))
        posterior = ep.infer(model, *flips(1, 0, 1), device=device)
        numbers = [posterior.log_evidence, posterior.loo(), posterior.predict(torch.zeros(2)).probs]
        return [*numbers, posterior.marginals(), posterior.map().definition["h"]]

    for there, here in zip(solve("cuda"), solve("cpu")):
        np.testing.assert_allclose(there, here, atol=1e-9)
