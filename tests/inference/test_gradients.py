"""`predict`, `loo` and `score` have their whole gradient, or refuse to give any."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import own_parts as own
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS
from pytest import approx
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

random = np.random.default_rng(0)
BITS = random.integers(0, 2, (7, 3))
LABELS = BITS[:, 0]
NEW_BITS = np.array([[1, 1, 1], [0, 1, 0], [1, 7, 0], [0, 1, 0]])
INPUTS = list(range(7))
SAYS = np.vstack([random.random((5, 7)) < 0.5, LABELS == 1])
CHANCES = random.uniform(0.1, 0.9, (6, 7))
SIZES = [0, 1, 2, 1, 3, 2]
LINE = torch.linspace(0, 2, 7, dtype=torch.float64)
LINES = ep.Explicit({slope: lambda x, slope=slope: slope * x for slope in range(3)}, [0, 1, 2])
COVERS = {"epicurus.inference.families.conjunctions.engine.BYTES_A_CELL": 1e18}
NO_TABLE = {"epicurus.inference.families.formulas.engine.MOST_POINTS": 0}
TABLES = {"epicurus.inference.families.explicit.engine.SMALLEST": 0}


def concept(space, noise=like.LabelNoise):
    return lambda a, b: ep.Model(space, priors.Complexity(a), noise(b))


def exact(rate):
    return like.NoiseFree()


def coins(a, b):
    def model(x, y):
        h = pyro.sample("h", dist.Categorical(torch.stack([a, 1 - a, 0 * a.detach()])))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Bernoulli(torch.sigmoid(b * x - h)), obs=y)

    return model


def hidden(a, b):
    """It has too many joint values to list, so the site z is summed out."""

    def model(x, y):
        h = pyro.sample("h", dist.Bernoulli(a))
        with pyro.plate("rows", len(x)):
            z = pyro.sample("z", dist.Bernoulli(h * b))
            pyro.sample("y", dist.Normal(z + b * x, 1.0), obs=y)

    return model


def union(a, b):
    parts = {
        "rules": concept(ep.Conjunctions())(a, b),
        "trees": ep.Model(ep.Trees(1)),
        "refuted by one row": ep.Model(
            ep.Explicit({"nearly": lambda row: row[0] == 1 or row[1] == 7, "coin": 0.5}), priors.Weights([1, 0])
        ),
    }
    return ep.Union(parts, [a, b, 1.0])


def mixture(a, b):
    return ep.Model(ep.Conjunctions(), priors.Mixture([priors.Complexity(a), priors.Uniform()], [b, 1.0]))


ONE_WRONG = np.append(LABELS[:-1], 1 - LABELS[-1])
ON_BITS = BITS, LABELS, NEW_BITS
ON_INPUTS = INPUTS, LABELS, [6, 2, 2]
ON_A_LINE = LINE, LINE + torch.tensor(random.normal(size=7)), LINE[:2] + 1
# The engine, the model as a function of two settings, its data, and what lets that engine take a small space.
CASES = {
    "a small table": ("enumerate", concept(ep.Explicit(SAYS, SIZES)), ON_INPUTS, {}),
    "a small table, exactly": ("enumerate", concept(ep.Explicit(SAYS, SIZES), exact), ON_INPUTS, {}),
    "a table of bits": ("table", concept(ep.Explicit(SAYS, SIZES)), ON_INPUTS, TABLES),
    "a table of bits, exactly": ("table", concept(ep.Explicit(SAYS, SIZES), exact), ON_INPUTS, TABLES),
    "a table of chances": ("table", concept(ep.Explicit(CHANCES, SIZES), exact), ON_INPUTS, TABLES),
    "formulas": ("formulas", concept(ep.Formulas(3)), ON_BITS, {}),
    "formulas, exactly": ("formulas", concept(ep.Formulas(3), exact), ON_BITS, {}),
    "formulas as a grammar": (
        "grammar",
        concept(ep.Formulas(3)),
        (np.tile(BITS, 2), LABELS, 1 - np.eye(6, dtype=int)),
        NO_TABLE,
    ),
    "a table to learn": (
        "enumerate",
        lambda a, b: ep.Model(ep.Explicit(a * torch.tensor(CHANCES) + b)),
        ON_INPUTS,
        {},
    ),
    "rows to learn": (
        "enumerate",
        lambda a, b: ep.Model(ep.Explicit({"a": a * torch.tensor(CHANCES[0]), "b": b * torch.tensor(CHANCES[1])})),
        ON_INPUTS,
        {},
    ),
    "answers to learn": (
        "enumerate",
        lambda a, b: ep.Model(ep.Explicit({"constant": a, "function": lambda n: b + n / 10, "list": [a, b] * 4})),
        ON_INPUTS,
        {},
    ),
    "shares to learn": (
        "enumerate",
        lambda a, b: ep.Model(ep.Explicit({"a": {"u": a, "v": 1 - a}, "b": {"u": b, "w": 1 - b}, "v": "v"})),
        (None, ["u", "u"], [None]),
        {},
    ),
    "slopes to learn": (
        "enumerate",
        lambda a, b: ep.Model(ep.Explicit({"a": a.mul, "b": b.add}, vectorized=True), None, like.Normal()),
        ON_A_LINE,
        {},
    ),
    "lines": ("enumerate", concept(LINES, like.Normal), ON_A_LINE, {}),
    "the grid": ("conjunction grid", concept(ep.Conjunctions()), ON_BITS, {}),
    "the grid, exactly": ("conjunction grid", concept(ep.Conjunctions(), exact), ON_BITS, {}),
    "the grid, unknown noise": ("conjunction grid", concept(ep.Conjunctions(), lambda b: None), ON_BITS, {}),
    "covers": ("conjunction covers", concept(ep.Conjunctions()), ON_BITS, COVERS),
    "covers, exactly": ("conjunction covers", concept(ep.Conjunctions(), exact), ON_BITS, COVERS),
    "a mixture": ("mixture of conjunction grid", mixture, ON_BITS, {}),
    "a union": ("union", union, (BITS, ONE_WRONG, NEW_BITS), {}),
    "a function": ("enumerate", coins, (LINE, torch.tensor(LABELS).double(), LINE[:2]), {}),
    "a function with hidden sites": ("enumerate", hidden, (LINE.repeat(6), LINE.flip(0).repeat(6), LINE[:2]), {}),
    "a union of functions": (
        "union",
        lambda a, b: ep.Union({"one": coins(a, b), "other": coins(b, a)}, [a, 1.0]),
        (LINE, torch.tensor(LABELS).double(), LINE[:2]),
        {},
    ),
    "a grid of weights": (
        "layers",
        lambda a, b: ep.Model(ep.WeightGrid(nn.Linear(3, 1), [-1, 1]), priors.Gaussian(a), like.Normal(b)),
        ON_BITS,
        {},
    ),
}


def settings(*values):
    return [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in values]


def answers(posterior, x_new):
    """Every number that has a gradient, in one vector."""
    score = posterior.score(posterior.map())
    numbers = [posterior.loo(), score.log_prior, score.log_likelihood, score.probability, *score.bits]
    for prediction in (posterior.predict(x_new), posterior.predict(x_new, "map")):
        if posterior.classes is None:
            numbers += [prediction.mean, prediction.stddev, prediction.log_prob(torch.ones(len(x_new)))]
        else:
            numbers.append(prediction.probs)
    return torch.cat([torch.as_tensor(each, dtype=torch.float64).flatten() for each in numbers])


def assert_finite_differences(function, values):
    """The value is as without gradients, and its slope in a random direction is a central difference."""
    tracked = settings(*values)
    result = function(*tracked)
    direction = torch.tensor(np.random.default_rng(1).normal(size=result.shape))
    gradient = torch.autograd.grad((result * direction).sum(), tracked, materialize_grads=True)
    steps = 1e-6 * torch.eye(len(values), dtype=torch.float64)
    centre = torch.tensor(values, dtype=torch.float64)
    assert result.tolist() == approx(function(*centre).tolist(), abs=1e-12)
    slopes = [((function(*(centre + step)) - function(*(centre - step))) * direction).sum() / 2e-6 for step in steps]
    assert torch.stack(gradient).tolist() == approx(torch.stack(slopes).tolist(), rel=1e-5, abs=1e-7)
    assert any(abs(slope) > 1e-3 for slope in slopes)


@pytest.mark.parametrize("name", CASES)
def test_gradients_are_finite_differences(name, monkeypatch):
    engine, model, (x, y, x_new), patch = CASES[name]
    for target, value in patch.items():
        monkeypatch.setattr(target, value)

    def function(a, b):
        posterior = ep.infer(model(a, b), x, y)
        assert posterior.engine == engine
        str(posterior), posterior.entropy(), posterior.marginals()  # What these keep must not lose the gradient.
        return answers(posterior, x_new)

    assert_finite_differences(function, [0.7, 0.2])


def test_the_prior_predicts_with_a_gradient_by_the_noise():
    def function(rate):
        model = ep.Model(ep.Conjunctions(), None, like.LabelNoise(rate))
        return ep.infer(model, BITS, LABELS).after(0).predict(NEW_BITS).probs

    assert torch.autograd.gradcheck(function, settings(0.2))


def test_a_tiny_weight_has_its_whole_gradient():
    """P(heads) = (w + 1/2) / (w + 1), whose slope at w = 0 is 1/2."""
    (weight,) = settings(1e-60)
    coin, trick = ep.Explicit({"fair": 0.5}), ep.Explicit({"heads": 1.0})
    listed = ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0}), priors.Weights([1.0, weight]))
    for model in (listed, ep.Union({"coin": ep.Model(coin), "trick": ep.Model(trick)}, [1.0, weight])):
        heads = ep.infer(model, [], []).predict([None]).probs[0, 1]
        assert torch.autograd.grad(heads, weight)[0].item() == approx(0.5)


def test_without_a_gradient_the_types_are_plain():
    (nats,) = settings(1.0)
    tracked = ep.infer(concept(ep.Conjunctions())(nats, 0.1), BITS, LABELS)
    with torch.no_grad():
        made_without = ep.infer(coins(nats / 2, nats), LINE, torch.ones(7))
        assert type(tracked.score({}).probability) is float
        assert not tracked.predict(BITS).probs.requires_grad
    assert not made_without.predict(LINE).probs.requires_grad
    assert not made_without.loo().requires_grad
    plain = ep.infer(concept(ep.Conjunctions())(nats.detach(), 0.1), BITS, LABELS)
    assert type(plain.score({}).log_joint) is float
    assert str(tracked) == str(plain)
    assert tracked.table().equals(plain.table())
    assert tracked.map()(BITS).tolist() == LABELS.tolist()
    assert ep.compare({"rules": tracked.model}, BITS, LABELS)["loo"].item() == approx(plain.loo().sum().item())


NO_GRADIENT = {
    "trees": lambda t: (ep.Model(ep.Trees(2), priors.Cart(t)), *ON_BITS),
    "curves": lambda t: (ep.Model(ep.Monotone(3), priors.Jumps(t), like.Normal(1.0)), *ON_A_LINE),
    "subsets": lambda t: (ep.Model(ep.Subsets(), priors.Complexity(t)), BITS, ON_A_LINE[1], BITS),
    "networks": lambda t: (ep.Model(ep.Networks(), None, like.BDeu(t)), BITS, None, {0: [1], 1: [0]}),
    "a union": lambda t: (ep.Union({"trees": ep.Model(ep.Trees(1), priors.Cart(t))}, [t]), *ON_BITS),
}


@pytest.mark.parametrize("name", NO_GRADIENT)
def test_a_missing_gradient_is_an_error_and_not_a_zero(name):
    def queries(setting):
        model, x, y, x_new = NO_GRADIENT[name](setting)
        posterior = ep.infer(model, x, y)
        prediction = posterior.predict(x_new)
        predicted = prediction.probs if hasattr(prediction, "probs") else prediction.mean
        return predicted, posterior.loo(), posterior.score(posterior.map()).log_prior

    (setting,) = settings(0.5)
    for answer, plain in zip(queries(setting), queries(0.5)):
        np.testing.assert_allclose(answer.detach(), plain)
        with pytest.raises(ep.EpicurusError, match="no gradient"):
            (answer.sum() + setting).backward(retain_graph=True)


def test_an_executor_gives_no_gradient():
    (nats,) = settings(0.5)
    with ThreadPoolExecutor(1) as pool:
        model = ep.Model(ep.Explicit(SAYS, SIZES), priors.Complexity(nats))
        posterior = ep.infer(model, INPUTS, LABELS, executor=pool)
        for answer in (posterior.log_evidence, posterior.predict([0]).probs[0, 0]):
            with pytest.raises(ep.EpicurusError, match="no gradient"):
                (answer + nats).backward()


def test_an_engine_with_its_own_prediction_promises_no_gradient():
    class Rectangles(own.Rectangles):
        pass

    class Detached(ep.Enumeration):
        def predict(self, inputs):
            return torch.from_numpy(super().predict(inputs).numpy())

    ep.register(Rectangles, ep.Family(Detached))
    (nats,) = settings(0.5)
    posterior = ep.infer(ep.Model(Rectangles(), priors.Complexity(nats)), BITS[:, :2], LABELS)
    with pytest.raises(ep.EpicurusError, match="no gradient"):
        (posterior.predict(BITS[:, :2]).probs[0, 0] + nats).backward()


def test_a_gradient_too_large_to_keep_is_refused():
    posterior = ep.infer(concept(ep.Explicit(SAYS, SIZES))(*settings(1.0, 0.1)), INPUTS, LABELS, memory=1e5)
    with pytest.raises(ep.OverBudget, match="no_grad"):
        posterior.predict(INPUTS * 100)
    with torch.no_grad():
        assert len(posterior.predict(INPUTS * 100).probs) == 700


def ratings_of(nats):
    return ep.infer(concept(ep.Explicit(SAYS, SIZES))(nats, 0.2), [0, 1], [1, 0]).predict(INPUTS).probs[:, 1]


def test_adam_recovers_a_prior_from_ratings():
    ratings = ratings_of(1.5)
    (nats,) = settings(0.0)
    optimiser = torch.optim.Adam([nats], 0.2, betas=(0.5, 0.999))
    for _ in range(80):
        optimiser.zero_grad()
        (ratings_of(nats) - ratings).square().sum().backward()
        optimiser.step()
    assert nats.item() == approx(1.5, abs=0.01)


def test_nuts_finds_the_posterior_of_a_prior_given_ratings():
    ratings = ratings_of(1.0)

    def model():
        nats = pyro.sample("nats", dist.Normal(torch.zeros((), dtype=torch.float64), 1.0))
        pyro.sample("ratings", dist.Normal(ratings_of(nats), 0.05).to_event(1), obs=ratings)

    grid = torch.linspace(-1, 4, 51, dtype=torch.float64)
    chances = torch.stack(
        [pyro.poutine.trace(pyro.condition(model, {"nats": at})).get_trace().log_prob_sum() for at in grid]
    ).softmax(0)
    mean = (chances @ grid).item()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        chain = MCMC(NUTS(model, max_tree_depth=2), 80, 30, disable_progbar=True)
        chain.run()
    assert mean > 0.8
    assert chain.get_samples()["nats"].mean().item() == approx(mean, abs=0.12)
