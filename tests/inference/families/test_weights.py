"""Grids of weights, and their continuous limit."""

import datetime
import itertools
import math

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pytest import approx
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.models.data.errors import RowError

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
    distances = []
    for count in (4, 61):
        posterior = ep.infer(ep.Model(ep.WeightGrid(line(), np.linspace(-1.5, 1.5, count)), prior, likelihood), X, y)
        distances.append(
            abs(nn.utils.parameters_to_vector(posterior.module().parameters()).detach().numpy() - expected).max()
        )
    assert distances[1] < 0.05 < distances[0]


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


VALUES = [-1.0, 0.5]


def by_hand(module, x):
    """Every setting of the weights, and the module's outputs under each."""
    module.double().eval()
    settings = np.array(list(itertools.product(VALUES, repeat=sum(each.numel() for each in module.parameters()))))
    outputs = []
    for weights in settings:
        nn.utils.vector_to_parameters(torch.tensor(weights), module.parameters())
        outputs.append(module(torch.tensor(x)).detach().numpy().ravel())
    return settings, np.array(outputs)


def check_against_the_module(module, engine="enumerate"):
    posterior = ep.infer(ep.Model(ep.WeightGrid(module, VALUES), None, like.Normal(3.0)), X, NUMBERS)
    settings, outputs = by_hand(module, X)
    log_priors = stats.norm.logpdf(settings).sum(1)
    log_joints = log_priors - logsumexp(log_priors) + stats.norm.logpdf(NUMBERS, outputs, 3.0).sum(1)
    assert posterior.engine == engine
    assert posterior.log_evidence.item() == approx(logsumexp(log_joints), abs=1e-10)
    np.testing.assert_allclose(posterior.marginals()[0.5], softmax(log_joints) @ (settings == 0.5), atol=1e-10)
    np.testing.assert_allclose(posterior.predict(X).mean, softmax(log_joints) @ outputs, atol=1e-10)
    np.testing.assert_allclose(posterior.module(settings[3])(torch.tensor(X)).detach().ravel(), outputs[3], atol=1e-12)


class Squared(nn.Module):
    def forward(self, weight):
        return weight**2


def tripled(layer, inputs, output):
    return 3 * output


def shifted(layer, inputs):
    return inputs[0] + 1


def shifted_in_place(layer, inputs):
    inputs[0].add_(1)


ALTERATIONS = {
    "hook on the whole": lambda module: module.register_forward_hook(tripled),
    "hook on a linear layer": lambda module: module[0].register_forward_hook(tripled),
    "hook on an activation": lambda module: module[1].register_forward_hook(lambda layer, x, out: out - out.mean()),
    "hook that reads values": lambda module: module[2].register_forward_hook(lambda _, x, out: out - out.max().item()),
    "pre-hook on the whole": lambda module: module.register_forward_pre_hook(shifted),
    "pre-hook on the last layer": lambda module: module[2].register_forward_pre_hook(shifted),
    "pre-hook in place": lambda module: module.register_forward_pre_hook(shifted_in_place),
    "replaced forward": lambda module: setattr(module[0], "forward", lambda x: x[:, :1]),
    "pruned": lambda module: prune.custom_from_mask(module[0], "weight", torch.tensor([[0, 1]])),
    "spectral norm, by a hook": lambda module: nn.utils.spectral_norm(module[0])(torch.ones(2)),
    "spectral norm": lambda module: parametrizations.spectral_norm(module[0]),
    "weight norm": lambda module: parametrizations.weight_norm(module[0]),
    "own parametrisation": lambda module: parametrize.register_parametrization(module[2], "weight", Squared()),
}


def hidden_layer(*more):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(2, 1), nn.Tanh(), nn.Linear(1, 1), *more)


def test_a_stack_gives_the_outputs_of_the_module():
    check_against_the_module(hidden_layer(), "layers")


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_module_runs_as_it_does_by_hand(name):
    module = hidden_layer()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        ALTERATIONS[name](module)
    check_against_the_module(module)


def test_a_hook_on_all_modules_runs_too():
    with nn.modules.module.register_module_forward_hook(tripled):
        check_against_the_module(hidden_layer())
    with nn.modules.module.register_module_forward_pre_hook(shifted):
        check_against_the_module(hidden_layer())


@pytest.mark.parametrize("where", ["whole", "sigmoid"])
def test_a_hook_after_the_last_sigmoid_changes_the_probability(where):
    module = hidden_layer(nn.Sigmoid())
    (module if where == "whole" else module[-1]).register_forward_hook(lambda layer, x, chance: 0.1 + chance / 2)
    posterior = ep.infer(ep.Model(ep.WeightGrid(module, VALUES), priors.Uniform()), X, CLASSES)
    _, chances = by_hand(module, X)
    log_likelihoods = stats.bernoulli.logpmf(CLASSES, chances).sum(1)
    assert posterior.log_evidence.item() == approx(logsumexp(log_likelihoods) - np.log(32), abs=1e-10)
    np.testing.assert_allclose(posterior.predict(X).probs[:, 1], softmax(log_likelihoods) @ chances)


def test_a_pruned_bias_is_still_a_bias_in_the_continuous_limit():
    module = prune.identity(line(), "bias")
    found = ep.Continuous(ep.Model(ep.WeightGrid(module, [0]), GAUSSIAN, like.Normal(SD)), X, NUMBERS).map()
    expected = Ridge(alpha=SD**2 / SCALE**2).fit(X, NUMBERS).predict(X)
    np.testing.assert_allclose(found.module()(torch.tensor(X)).detach().ravel(), expected, atol=1e-6)


def test_weights_that_cannot_be_normalised_are_named():
    model = ep.Model(ep.WeightGrid(parametrizations.spectral_norm(nn.Linear(2, 1, bias=False)), [0, 1]))
    with pytest.raises(ep.EpicurusError, match="NaN with .*original 0 0: .* without 0"):
        ep.infer(model, X, CLASSES)


def test_a_grid_made_in_inference_mode_works_outside_it():
    module = line()
    with torch.inference_mode():
        model = ep.Model(ep.WeightGrid(module, [0]), GAUSSIAN, like.Normal(SD))
        inside = ep.Continuous(model, X, NUMBERS).map()
    np.testing.assert_allclose(inside.weights, ep.Continuous(model, X, NUMBERS).map().weights)


def test_the_hinge_loss_is_its_formula():
    posterior = ep.infer(ep.Model(ep.WeightGrid(line(), VALUES), priors.Laplace(2.0), like.Hinge(0.1)), X, CLASSES)
    settings, scores = by_hand(line(), X)
    as_negative, as_positive = -0.1 * np.maximum(0, 1 + scores), -0.1 * np.maximum(0, 1 - scores)
    log_priors = -abs(settings).sum(1) / 2
    log_joints = log_priors - logsumexp(log_priors) + np.where(CLASSES, as_positive, as_negative).sum(1)
    assert posterior.log_evidence.item() == approx(logsumexp(log_joints), abs=1e-10)
    log_odds = logsumexp(log_joints[:, None] + as_positive, 0) - logsumexp(log_joints[:, None] + as_negative, 0)
    np.testing.assert_allclose(posterior.predict(X).probs[:, 1], expit(log_odds))


SECONDS = np.array([0, 30, 40, 90])
DURATIONS = pd.to_timedelta(SECONDS, "s")
DATES = pd.Timestamp("1970-01-01") + DURATIONS
TIMES = {
    "dates": (DATES.as_unit("s"), DATES.as_unit("us")),
    "zones": (DATES.tz_localize("UTC").tz_convert("Asia/Tokyo"), (DATES + pd.Timedelta("9h")).astype(str)),
    "durations": (DURATIONS.as_unit("ns"), [f"{second} s" for second in SECONDS]),
    "periods": (DATES.to_period("s"), DATES.as_unit("ms")),
    "times of day": ([datetime.time(0, *divmod(second, 60)) for second in SECONDS], DATES.strftime("%H:%M:%S")),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_numbers_whatever_their_unit(kind):
    training, new = TIMES[kind]
    model = ep.Model(ep.WeightGrid(nn.Linear(1, 1), [0, 0.5, 2]), None, like.Normal(0.1))
    posterior = ep.infer(model, {"when": training[1:]}, 2 + SECONDS[1:] / 2)
    np.testing.assert_allclose(posterior.predict({"when": new}).mean, 2 + SECONDS / 2)
    with pytest.raises(RowError, match="row 2 has a missing value .* for 'when'"):
        posterior.predict({"when": [new[0], pd.NaT]})


def test_rows_with_several_axes_are_checked_too():
    model = ep.Model(ep.WeightGrid(nn.Sequential(nn.Flatten(), nn.Linear(2, 1)), VALUES))
    images = np.ones((3, 1, 2))
    images[2, 0, 1] = np.inf
    with pytest.raises(RowError, match="row 3 has a missing value"):
        ep.infer(model, images, [0, 1, 1])


@pytest.mark.parametrize("likelihood", [like.Bernoulli(), like.Hinge(), like.Normal(0.3), like.Normal()], ids=repr)
def test_leave_one_out_skips_only_what_no_row_can_make_matter(likelihood):
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 2))
    y = 2 * x[:, 0] + 0.3 * random.normal(size=150)
    x[0, 0], y[0] = 60, -5  # Without this row, quite another hypothesis is the best.
    model = ep.Model(ep.WeightGrid(nn.Linear(2, 1), range(-3, 4)), likelihood=likelihood)
    labels = y if isinstance(likelihood, like.Normal) else y > 0
    fast, slow = (ep.infer(model, x, labels, engine=engine) for engine in ("auto", "enumerate"))
    np.testing.assert_allclose(fast.loo(), slow.loo(), rtol=1e-9, atol=1e-9)
    assert sum(map(len, fast._engine.left_out_batches())) < fast.size
