"""Models with h summed out, inside Pyro."""

import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta
from pytest import approx
from scipy import stats
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

BITS = np.random.default_rng(0).integers(0, 2, (12, 3))
LINE, UNITS = np.arange(12.0), {"location": 0, "scale": 1}

# Each takes a setting between 0 and 1.
FAMILIES = {
    "explicit": lambda t: (ep.Model(ep.Explicit({"no": False, "odd": {1, 3, 5}}), None, like.LabelNoise(t / 2)), LINE),
    "conjunctions": lambda t: (ep.Model(ep.Conjunctions(), priors.Complexity(8 * t - 4)), BITS),
    "formulas": lambda t: (ep.Model(ep.Formulas(3), None, like.LabelNoise(t / 2)), BITS),
    "trees": lambda t: (ep.Model(ep.Trees(3), priors.Cart(t), like.Dirichlet(t)), BITS),
    "regression trees": lambda t: (ep.Model(ep.Trees(3), priors.Cart(t), like.Normal(rate=t, **UNITS)), BITS),
    "monotone": lambda t: (ep.Model(ep.Monotone(6), priors.Jumps(t), like.Binomial(9)), LINE),
    "smooth": lambda t: (ep.Model(ep.Smooth(9), priors.RandomWalk(t), like.Normal(t, **UNITS)), LINE),
    "segments": lambda t: (ep.Model(ep.Segments(), priors.Jumps(t), like.Poisson(5)), LINE),
    "weights": lambda t: (
        ep.Model(ep.WeightGrid(nn.Linear(3, 1), [-2, 0, 2]), priors.Gaussian(2 * t), like.Normal(**UNITS)),
        BITS,
    ),
}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), pyro.get_param_store().scope():
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("name", FAMILIES)
def test_simulation_based_calibration(name):
    """A setting drawn from its prior has a uniform rank in its posterior, if `sample` and `log_prob` agree."""
    marginals = [ep.Marginal(*FAMILIES[name](t)) for t in (0.1, 0.4, 0.9)]
    truth = torch.arange(3).repeat_interleave(50)
    labels = torch.cat([marginal.sample((50,)) for marginal in marginals])
    chances = torch.stack([marginal.log_prob(labels) for marginal in marginals], 1).softmax(1)
    own = chances[torch.arange(150), truth]
    ranks = chances.cumsum(1)[torch.arange(150), truth] - own * torch.rand(150)
    assert stats.kstest(ranks, "uniform").pvalue > 0.002
    assert own.mean() > 1 / 3 + 0.02


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients(name):
    y = ep.Marginal(*FAMILIES[name](0.4)).sample()
    setting = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda t: ep.Marginal(*FAMILIES[name](t)).log_prob(y), setting)


@pytest.mark.parametrize(
    "model", [ep.Model(ep.Trees(2)), ep.Model(ep.Conjunctions(), None, like.NoiseFree()), ep.Model(ep.Formulas(5))]
)
def test_it_sums_to_one_and_is_the_evidence(model):
    marginal, every = ep.Marginal(model, BITS[:5]), torch.tensor(list(itertools.product([0, 1], repeat=5)))
    assert marginal.log_prob(every).exp().sum() == approx(1)
    y = marginal.sample()
    assert marginal.log_prob(y) == approx(ep.infer(model, BITS[:5], y).log_evidence)


def test_nuts_learns_a_priors_strength_over_all_trees():
    random = np.random.default_rng(1)
    x = random.integers(0, 2, (40, 26))
    y = torch.tensor(x[:, 0])

    def likelihood(beta):
        return ep.Marginal(ep.Model(ep.Trees(4), priors.Cart(0.95, beta)), x)

    def model():
        pyro.sample("y", likelihood(pyro.sample("beta", dist.Exponential(torch.ones((), dtype=torch.float64)))), obs=y)

    assert ep.infer(ep.Model(ep.Trees(4)), x, y).size > 10**19
    grid = torch.linspace(0.05, 7.95, 80, dtype=torch.float64)
    mean = torch.stack([likelihood(beta).log_prob(y) - beta for beta in grid]).softmax(0) @ grid
    chain = MCMC(NUTS(model, max_tree_depth=3), 120, 30, disable_progbar=True)
    chain.run()
    assert abs(mean - 1) > 0.6  # The data has moved it from the prior's.
    assert chain.get_samples()["beta"].mean().item() == approx(mean.item(), abs=0.35)


def test_svi_learns_one_noise_rate_from_many_tasks():
    def task(rate, x):
        return ep.Marginal(ep.Model(ep.Conjunctions(), None, like.LabelNoise(rate)), x)

    inputs = [np.random.default_rng(seed).integers(0, 2, (40, 3)) for seed in range(4)]
    labels = [task(0.15, x).sample() for x in inputs]

    def model():
        rate = pyro.sample("rate", dist.Uniform(0.0, 0.5))
        for i in pyro.plate("tasks", 4):
            pyro.sample(f"y{i}", task(rate, inputs[i]), obs=labels[i])

    guide = AutoDelta(model)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1, "betas": (0.5, 0.999)}), Trace_ELBO())
    for _ in range(50):
        svi.step()
    best = max(
        np.arange(0.05, 0.3, 0.005), key=lambda rate: sum(task(rate, x).log_prob(y) for x, y in zip(inputs, labels))
    )
    assert guide()["rate"].item() == approx(best, abs=0.005)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ep.Model(ep.Subsets()), "improper"),
        (ep.Model(ep.Networks()), "whole table"),
        (ep.Model(ep.Trees(1), None, like.Normal()), "location and scale"),
    ],
)
def test_what_has_no_marginal_says_why(model, message):
    with pytest.raises(ep.EpicurusError, match=message):
        ep.Marginal(model, BITS)
