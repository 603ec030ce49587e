"""Grids of weights, and their continuous limit."""

import math

import numpy as np
import pyro
import pytest
import torch
from pytest import approx
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

random = np.random.default_rng(0)
X = random.normal(size=(40, 2))
NUMBERS = X @ [1.0, 0.05] + 0.5 + random.normal(0, 0.7, 40)
CLASSES = NUMBERS > 0.3
SCALE, SD, C = 0.4, 0.8, 2.0
GAUSSIAN, LAPLACE = priors.Gaussian(SCALE, bias_scale=math.inf), priors.Laplace(SCALE / 4, bias_scale=math.inf)

REGULARISERS = {
    "ridge": (GAUSSIAN, like.Normal(SD), NUMBERS, Ridge(alpha=SD**2 / SCALE**2)),
    "lasso": (LAPLACE, like.Normal(SD), NUMBERS, Lasso(alpha=SD**2 / (len(X) * SCALE / 4), tol=1e-12)),
    "logistic": (GAUSSIAN, like.Bernoulli(), CLASSES, LogisticRegression(C=SCALE**2, tol=1e-10)),
    "svm": (GAUSSIAN, like.Hinge(C), CLASSES, SVC(kernel="linear", C=C * SCALE**2, tol=1e-9)),
}


def line():
    module = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(torch.full((3,), 0.1), module.parameters())
    return module


@pytest.mark.parametrize("name", REGULARISERS)
def test_the_map_is_the_regularised_fit_and_the_grid_approaches_it(name):
    prior, likelihood, y, estimator = REGULARISERS[name]
    expected = np.append(estimator.fit(X, y).coef_, estimator.intercept_)
    found = ep.Continuous(ep.Model(ep.WeightGrid(line(), [0]), prior, likelihood), X, y).map()
    np.testing.assert_allclose(found.weights[0], expected, atol=2e-4)
    assert "Approximate" in repr(found)
    assert not pyro.get_param_store().keys()
    gaps = []
    for count in (4, 61):
        posterior = ep.infer(ep.Model(ep.WeightGrid(line(), np.linspace(-1.5, 1.5, count)), prior, likelihood), X, y)
        gaps.append(
            abs(nn.utils.parameters_to_vector(posterior.module().parameters()).detach().numpy() - expected).max()
        )
    assert gaps[1] < 0.05 < gaps[0]


def test_weight_decay_is_a_gaussian_prior():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = nn.Sequential(nn.Linear(2, 1), nn.Tanh(), nn.Linear(1, 1)).double()
    optimiser = torch.optim.SGD(module.parameters(), 0.3, 0.9, weight_decay=1 / (len(X) * 1.5**2))
    model = ep.Model(ep.WeightGrid(module, [0]), priors.Gaussian(1.5))
    for _ in range(500):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            module(torch.tensor(X))[:, 0], torch.tensor(CLASSES * 1.0)
        ).backward()
        optimiser.step()
    found = ep.Continuous(model, X, CLASSES).map().module()
    np.testing.assert_allclose(found(torch.tensor(X)).detach(), module(torch.tensor(X)).detach(), atol=1e-5)


def test_nuts_agrees_with_a_fine_grid():
    model = ep.Model(ep.WeightGrid(line(), np.linspace(-4, 4, 41)), priors.Gaussian(1.0))
    state = torch.get_rng_state()
    draws = ep.Continuous(model, X, CLASSES).sample(200, warmup=60, seed=0)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_allclose(draws.predict(X[:8]).probs, ep.infer(model, X, CLASSES).predict(X[:8]).probs, atol=0.04)


def test_exclusive_or_has_symmetric_modes_that_the_map_misses():
    x, module = (
        [[0, 0], [0, 1], [1, 0], [1, 1]] * 5,
        nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1), nn.Sigmoid()),
    )
    posterior = ep.infer(ep.Model(ep.WeightGrid(module, [-3, -1, 1, 3]), priors.Gaussian(3.0)), x, [0, 1, 1, 0] * 5)
    assert posterior.size == 4**9
    assert posterior.ties() % 8 == 0  # Swapping the two hidden units, and flipping the sign of each.
    assert posterior.map()(x[:4]).tolist() == [0, 1, 1, 0]
    assert posterior.module()(torch.tensor(x[:4]).double())[:, 0].tolist() == approx(
        posterior.predict(x[:4], "map").probs[:, 1].tolist()
    )
    first = posterior.marginals().loc["0.weight[0, 0]"]
    assert first[-3] == approx(first[3])


def test_any_module_runs_by_enumeration():
    class Product(nn.Module):
        def __init__(self):
            super().__init__()
            self.factors, self.fixed = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.ones(()), requires_grad=False)

        def forward(self, x):
            return (x * self.factors).prod(-1) + self.fixed

    posterior = ep.infer(ep.Model(ep.WeightGrid(Product(), [1, 2, 3]), None, like.Normal(0.01)), X, 4 * X.prod(1) + 1)
    assert (posterior.engine, posterior.map().definition) == ("enumerate", {"factors": [2, 2]})


def test_the_hinge_loss_is_marked_as_unnormalised():
    posterior = ep.infer(ep.Model(ep.WeightGrid(line(), [-1, 0, 1]), None, like.Hinge(C)), X, CLASSES)
    assert "unnormalised" in repr(posterior)
    assert posterior.predict(X).probs.sum(1).tolist() == approx([1] * len(X))
    assert (posterior.loo() < 0).all()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(3, 1), "cannot take rows"),
        (nn.Linear(2, 2), "one number"),
        (nn.Sequential(nn.Linear(2, 9), nn.Linear(9, 1)), r"4\.50e17 hyp.*budget"),
    ],
)
def test_what_does_not_fit_says_why(module, message):
    with pytest.raises(ep.EpicurusError, match=message):
        ep.infer(ep.Model(ep.WeightGrid(module, [-1, 0, 1])), X, CLASSES)
