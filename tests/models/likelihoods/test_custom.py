"""A likelihood that is a function of what hypotheses say, and of the rows. The right values are scipy's."""

import math
import pickle

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from pytest import approx
from scipy import special, stats

import epicurus as ep
from epicurus.likelihoods import Custom, LabelNoise

SLOPES = np.array([[0.05], [0.1], [0.2]])
LINES = ep.Explicit({slope: lambda x, slope=slope: slope * x for slope in SLOPES[:, 0]})
X = np.array([1.0, 2.0, 3.0, 4.0])
MEASURED = np.array([0.2, 0.1, 0.7, 0.5])
COUNTS = np.array([0, 1, 0, 1])
PAIRS = np.column_stack([MEASURED, 1 - MEASURED])
DAYS, ENJOYED = ep.example("enjoysport")


def both(values):
    return torch.stack([values, 1 - values], -1)


def two(values):
    return np.stack([values, 1 - values], -1)


# The function, the labels, and scipy's distribution given the hypotheses' values and the rows.
NUMERIC = {
    "no rows": (lambda v: dist.StudentT(3, v, 0.5), MEASURED, lambda v, x: stats.t(3, v, 0.5)),
    "rows": (lambda v, x: dist.Normal(v, x / 10), MEASURED, lambda v, x: stats.norm(v, x / 10)),
    "a default is no row": (lambda v, sd=2.0: dist.Laplace(v, sd), MEASURED, lambda v, x: stats.laplace(v, 2.0)),
    "counts of 0 and 1": (lambda v, x: dist.Poisson(v * x), COUNTS, lambda v, x: stats.poisson(v * x)),
    "a class of distributions": (dist.Poisson, COUNTS, lambda v, x: stats.poisson(v)),
    "Pyro's own": (lambda v: dist.GammaPoisson(2.0, 1 / v), COUNTS, lambda v, x: stats.nbinom(2, 1 / (1 + v))),
    "float32": (lambda v: dist.Gamma(v.float(), 2.0), MEASURED, lambda v, x: stats.gamma(v, scale=0.5)),
}


@pytest.mark.parametrize("name", NUMERIC)
def test_any_distribution_of_numbers(name):
    function, y, theirs = NUMERIC[name]

    def log_fits(x, labels):
        each = theirs(SLOPES * x, x)
        return each.logpmf(labels) if y is COUNTS else each.logpdf(labels)

    posterior = ep.infer(ep.Model(LINES, None, Custom(function)), X, y)
    rows = log_fits(X, y)
    chances = special.softmax(rows.sum(1))
    assert posterior.log_evidence.item() == approx(special.logsumexp(rows.sum(1), b=1 / 3))
    assert posterior.loo().exp().numpy() == approx(1 / (chances @ np.exp(-rows)))
    assert posterior.after(2).log_evidence.item() == approx(special.logsumexp(rows[:, :2].sum(1), b=1 / 3))
    new = np.array([1.5, 3.5])
    prediction = posterior.predict(new)
    assert prediction.mean.numpy() == approx(chances @ theirs(SLOPES * new, new).mean())
    assert prediction.log_prob(y[:2]).exp().numpy() == approx(chances @ np.exp(log_fits(new, y[:2])))
    masked = ep.Marginal(posterior.model, X, mask=[True, False, False, True])
    assert masked.log_prob(y).item() == approx(special.logsumexp(rows[:, [0, 3]].sum(1), b=1 / 3))


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_a_label_may_be_a_vector(engine):
    model = ep.Model(LINES, None, Custom(lambda values: dist.Dirichlet(5 * both(values))))
    posterior = ep.infer(ep.Union({"lines": model}), X, PAIRS, engine=engine)
    rows = stats.beta(5 * SLOPES * X, 5 * (1 - SLOPES * X)).logpdf(MEASURED)
    chances = special.softmax(rows.sum(1))
    assert posterior.log_evidence.item() == approx(special.logsumexp(rows.sum(1), b=1 / 3))
    prediction = posterior.predict(X[:3])
    assert prediction.mean.numpy() == approx(two(chances @ SLOPES * X[:3]))
    assert prediction.log_prob(PAIRS[:3]).exp().numpy() == approx(chances @ np.exp(rows[:, :3]))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = prediction.sample((2000,))
    assert draws.sum(-1).numpy() == approx(1)
    assert draws.var(0).numpy() == approx(prediction.variance.numpy(), rel=0.2)
    assert posterior.map()(X).shape == ep.Marginal(model, X).sample().shape == (4, 2)


FLIPS = torch.tensor([[0.9, 0.1], [0.1, 0.9]])
SAME_AS_LABEL_NOISE = {
    "a float32 matrix": lambda says: says @ FLIPS,
    "a float32 answer": lambda says: (0.8 * says + 0.1).float(),
    "numpy": lambda says: np.where(says > 0, 0.9, 0.1),
    "a Bernoulli": lambda says: dist.Bernoulli(torch.where(says[..., 1] > 0, 0.9, 0.1)),
    "a Bernoulli by logits": lambda says: dist.Bernoulli(logits=math.log(9) * (2 * says[..., 1] - 1)),
    "a Categorical": lambda says: dist.Categorical(logits=math.log(9) * says),
}


@pytest.mark.parametrize("name", SAME_AS_LABEL_NOISE)
def test_any_form_of_class_probabilities(name):
    ours, theirs = (
        ep.infer(ep.Model(ep.Conjunctions(), None, noise), DAYS, ENJOYED)
        for noise in (Custom(SAME_AS_LABEL_NOISE[name]), LabelNoise(0.1))
    )
    assert ours.log_evidence.item() == approx(theirs.log_evidence.item())
    assert ours.predict(DAYS).probs.numpy() == approx(theirs.predict(DAYS).probs.numpy())


def test_a_probability_of_zero_stays_zero():
    model = ep.Model(ep.Conjunctions(), None, Custom(lambda says: dist.Bernoulli(says[..., 1])))
    assert len(ep.infer(model, DAYS, ENJOYED).top(100)) == 6


def by_witness(says, x):
    rate = torch.where(torch.from_numpy(x.witness == "Ann") & x.sure, 0.0, x["distance"] / 10)
    return dist.Bernoulli(says[..., 1] * (1 - rate) + says[..., 0] * rate)


def test_a_table_comes_by_column():
    x = pd.DataFrame({"witness": ["Ann", "Bob", "Ann"], "sure": [True, True, False], "distance": [4, 2, 1]})
    space = ep.Explicit({"yes": True, "no": False})
    posterior = pickle.loads(pickle.dumps(ep.infer(ep.Model(space, None, Custom(by_witness)), x, [1, 0, 1])))
    assert posterior.log_evidence.exp().item() == approx(1 * 0.2 * 0.9 / 2)
    new = pd.DataFrame({"distance": [3, 3, 3], "sure": True, "witness": ["Cy", "Ann", None]})
    assert posterior.predict(new).probs[:, 1].tolist() == approx([0.7, 1, 0.7])
    assert posterior.version_space() == []


def test_a_concept_may_give_ratings_or_times():
    space = ep.Explicit({"small": {1, 2}, "odd": {1, 3}})
    ratings = torch.tensor([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]], dtype=torch.float64)
    rated = ep.infer(ep.Model(space, None, Custom(lambda says: says @ ratings)), [1, 2, 3], [2, 3, 1])
    assert rated.log_evidence.exp().item() == approx(0.2 * (0.7 * 0.6 + 0.1 * 0.1) / 2)
    timed = Custom(lambda says: dist.Exponential(1 + says[..., 1]))
    with pytest.raises(ep.EpicurusError, match="version space"):
        rated.version_space()
    evidence = ep.infer(ep.Model(space, None, timed), [2], [0.5]).log_evidence.exp()
    assert evidence.item() == approx((2 * math.exp(-1) + math.exp(-0.5)) / 2)


def test_a_setting_of_the_function_has_a_gradient():
    def log_evidence(scale):
        return ep.infer(ep.Model(LINES, None, Custom(lambda v, x: dist.Normal(v, scale * x))), X, MEASURED).loo()

    assert torch.autograd.gradcheck(log_evidence, torch.tensor(0.3, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize(
    ("space", "function", "message"),
    [
        (ep.Conjunctions(), lambda says: 0.9 if says else 0.1, r"ambiguous.* lambda says: 0\.8 \* says \+ 0\.1"),
        (ep.Conjunctions(), lambda says: [1 - says[1], says[1]], "torch.stack"),
        (ep.Conjunctions(), lambda says: 0.5, r"with the classes last.* dist\.Bernoulli"),
        (ep.Conjunctions(), lambda says: dist.Bernoulli(says), "batch shape"),
        (ep.Conjunctions(), lambda says, x: says * x.weight, "columns by name"),
        (ep.Conjunctions(), lambda says, x, y: says, "give any other parameter a default"),
        (ep.Explicit({"x": lambda x: 5 * x}), lambda v: dist.Normal(math.exp(v), 1), r"dist\.Laplace\(values, 1\.0\)"),
    ],
)
def test_a_function_of_another_form_is_shown_the_right_one(space, function, message):
    with pytest.raises(ep.EpicurusError, match=message):
        ep.infer(ep.Model(space, None, Custom(function)), X, COUNTS)


def test_a_grammar_whose_programs_may_be_undefined():
    rules = [ep.Rule("x", lambda x: x), ep.Rule("1 / ({} - 1)", lambda n: 1 / (n - 1), "N")]
    model = ep.Model(ep.Grammar({"N": rules}, 2), ep.priors.Uniform(), Custom(lambda v, x: dist.Normal(v, x)))
    posterior = ep.infer(model, X[1:], MEASURED[1:])
    fits = stats.norm([X[1:], 1 / (X[1:] - 1)], X[1:]).pdf(MEASURED[1:]).prod(1)
    assert posterior.log_evidence.exp().item() == approx(fits.mean())
    assert posterior.predict([1.0]).mean.tolist() == approx([1])
