"""Each built-in likelihood against scipy, with numerical integration for whatever it integrates out.

H has one hypothesis, so the evidence is that hypothesis's likelihood, and a prediction or a label left out is a ratio
of two of them. The reference is therefore one function of the rows: `log_joint(x, y)`.
"""

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import integrate, special, stats

import epicurus as ep
from epicurus import likelihoods as like

X = np.array([0, 1, 2, 3, 4, 5])
X_NEW = 6
BINARY = np.array([1, 0, 1, 1, 0, 1])
THREE = np.array([0, 1, 1, 2, 0, 2])
COUNTS = np.array([3, 0, 2, 7, 4, 5])
PAIRS = np.column_stack([COUNTS, [4, 2, 9, 7, 5, 6]])
NUMBERS = np.array([0.3, -1.2, 2.5, 4.0, 3.1, 6.2])
UNITS = {"location": 1.0, "scale": 2.0, "shape": 2.5, "rate": 0.7}


class OneHypothesis(ep.Hypotheses):
    count = 1

    def __init__(self, function, **attributes):
        self.function = function
        vars(self).update(attributes)

    def encode(self, x):
        return torch.tensor(x)

    def evaluate(self, codes, x):
        return torch.as_tensor(self.function(x.numpy())).expand(len(codes), -1)

    def describe(self, code):
        return "the only one"


class Only(ep.Space):
    def __init__(self, supplies, function, **attributes):
        self.supplied = supplies
        self.only = OneHypothesis(function, **attributes)

    @property
    def supplies(self):
        return frozenset({self.supplied})

    def hypotheses(self, x):
        return self.only


def is_even(x):
    return x % 2 == 0


def class_of(x):
    return x % 3


def group_of(x):
    return x % 2


def chance_of(x):
    return (x + 1) / 9


def line(x):
    return 0.8 * x - 1.5


CONCEPT = Only("label", is_even)
CLASSES = Only("label", class_of, classes=[0, 1, 2])
GROUPS = Only("group", group_of, groups=2)
CHANCES = Only("value", chance_of)
LINE = Only("value", line)
LOGITS = Only("score", line, logits=True)

NODES, WEIGHTS = special.roots_legendre(200)


def grid(low, high):
    """The points and weights of a Gauss-Legendre rule."""
    return low + (high - low) * (NODES + 1) / 2, WEIGHTS * (high - low) / 2


def log_integral(function, low, high):
    return np.log(integrate.quad(function, low, high, epsabs=0, epsrel=1e-11)[0])


def noisy(says, y, rate, classes):
    return np.where(says == y, 1 - rate, rate / (classes - 1)).prod()


def by_group(log_marginal):
    return lambda x, y: sum(log_marginal(y[group_of(x) == group]) for group in (0, 1))


def beta_binomial(successes, trials):
    chance, weights = grid(0, 1)
    fit = stats.binom.pmf(successes, trials, chance[:, None]).prod(1)
    return np.log(weights @ (stats.beta.pdf(chance, 2, 2) * fit))


def dirichlet(y):
    """The simplex is the unit square: the first class's share, and the second's share of the rest."""
    share, weights = grid(0, 1)
    first = share[:, None]
    shares = np.stack(np.broadcast_arrays(first, (1 - first) * share, (1 - first) * (1 - share)))
    density = special.gamma(6) * shares.prod(0)  # Dirichlet(2, 2, 2)
    return np.log(weights @ (density * shares[y].prod(0) * (1 - first)) @ weights)


def gamma_poisson(y):
    rate, weights = grid(0, 60)
    return np.log(weights @ (stats.gamma.pdf(rate, 2, scale=3 / 2) * stats.poisson.pmf(y, rate[:, None]).prod(1)))


def over_variance(density):
    """The log integral of density(variance) under the prior in UNITS, by the variance's logarithm."""
    log_variance, weights = grid(-6, 14)
    variance = np.exp(log_variance)
    prior = stats.invgamma.pdf(variance, UNITS["shape"], scale=UNITS["rate"] * UNITS["scale"] ** 2)
    return np.log(weights @ (variance * prior * density(variance)))


def residuals(x, y):
    return over_variance(lambda variance: stats.norm.pdf(y, line(x), np.sqrt(variance)[:, None]).prod(1))


def mean_and_variance(y):
    def density(variance):
        sd = np.sqrt(variance)[:, None]
        standard, weights = grid(-12, 12)
        mean = y.mean() + sd * standard
        fit = stats.norm.pdf(y, mean[..., None], sd[..., None]).prod(-1)
        return (stats.norm.pdf(mean, UNITS["location"], sd / np.sqrt(0.4)) * fit * sd) @ weights

    return over_variance(density)


CASES = {
    "known noise": (CONCEPT, like.LabelNoise(0.2), BINARY, lambda x, y: np.log(noisy(is_even(x), y, 0.2, 2))),
    "known noise, three classes": (
        CLASSES,
        like.LabelNoise(0.3),
        THREE,
        lambda x, y: np.log(noisy(class_of(x), y, 0.3, 3)),
    ),
    "unknown noise": (
        CONCEPT,
        like.LabelNoise(),
        BINARY,
        lambda x, y: log_integral(lambda rate: 2 * noisy(is_even(x), y, rate, 2), 0, 0.5),
    ),
    "unknown noise, three classes": (
        CLASSES,
        like.LabelNoise(),
        THREE,
        lambda x, y: log_integral(lambda rate: 2 * noisy(class_of(x), y, rate, 3), 0, 0.5),
    ),
    "no noise": (CONCEPT, like.NoiseFree(), 1 - X % 2, lambda x, y: 0.0 if (is_even(x) == y).all() else -np.inf),
    "no noise on probabilities": (
        ep.Explicit({"only": chance_of}),
        like.NoiseFree(),
        BINARY,
        lambda x, y: stats.bernoulli.logpmf(y, chance_of(x)).sum(),
    ),
    "noise on probabilities": (
        ep.Explicit({"only": chance_of}),
        like.LabelNoise(0.1),
        BINARY,
        lambda x, y: stats.bernoulli.logpmf(y, 0.1 + 0.8 * chance_of(x)).sum(),
    ),
    "Bernoulli": (CHANCES, like.Bernoulli(), BINARY, lambda x, y: stats.bernoulli.logpmf(y, chance_of(x)).sum()),
    "Bernoulli of logits": (
        LOGITS,
        like.Bernoulli(),
        BINARY,
        lambda x, y: stats.bernoulli.logpmf(y, special.expit(line(x))).sum(),
    ),
    "Binomial": (CHANCES, like.Binomial(), PAIRS, lambda x, y: stats.binom.logpmf(*y.T, chance_of(x)).sum()),
    "Poisson": (CHANCES, like.Poisson(), COUNTS, lambda x, y: stats.poisson.logpmf(y, chance_of(x)).sum()),
    "Normal, given sd": (LINE, like.Normal(1.3), NUMBERS, lambda x, y: stats.norm.logpdf(y, line(x), 1.3).sum()),
    "Normal, unknown sd": (LINE, like.Normal(**UNITS), NUMBERS, residuals),
    "Bernoulli by group": (GROUPS, like.Bernoulli(2.0), BINARY, by_group(lambda y: beta_binomial(y, 1))),
    "Binomial by group": (GROUPS, like.Binomial(concentration=2.0), PAIRS, by_group(lambda y: beta_binomial(*y.T))),
    "Dirichlet by group": (GROUPS, like.Dirichlet(2.0), THREE, by_group(dirichlet)),
    "Poisson by group": (GROUPS, like.Poisson(3.0, 2.0), COUNTS, by_group(gamma_poisson)),
    "Normal by group": (GROUPS, like.Normal(strength=0.4, **UNITS), NUMBERS, by_group(mean_and_variance)),
}


@pytest.mark.parametrize(("space", "likelihood", "y", "log_joint"), CASES.values(), ids=CASES)
def test_the_likelihood_its_prediction_and_each_label_left_out(space, likelihood, y, log_joint):
    posterior = ep.infer(ep.Model(space, likelihood=likelihood), X, y)
    whole = log_joint(X, y)
    assert posterior.score(posterior.map()).log_likelihood == approx(whole, abs=1e-8)

    left_out = [whole - log_joint(np.delete(X, row), np.delete(y, row, 0)) for row in range(len(X))]
    np.testing.assert_allclose(posterior.loo(), left_out, atol=1e-8)

    prediction = posterior.predict([X_NEW])
    for label in posterior.classes or (0, 1):
        new = [label, 1] if y.ndim == 2 else label  # One trial.
        expected = log_joint(np.append(X, X_NEW), np.append(y, [new], 0)) - whole
        assert prediction.log_prob(torch.tensor([int(label)])).item() == approx(expected, abs=1e-8)


def test_the_size_principle():
    concepts = ep.Explicit({"even": {2, 4, 6, 8}, "powers": {2, 4, 8}, "small": {1, 2, 3, 4}})
    posterior = ep.infer(ep.Model(concepts, likelihood=like.SizePrinciple()), [2, 4, 3], [True, True, False])
    evidence = (1 / 4**2 + 1 / 3**2) / 3
    assert posterior.log_evidence.exp().item() == approx(evidence)
    assert posterior.predict([6]).probs[0, 1].item() == approx(9 / 25)
    without = np.array([1 / 4 + 1 / 3, 1 / 4 + 1 / 3, 2 / 4**2 + 1 / 3**2]) / 3
    np.testing.assert_allclose(posterior.loo().exp(), evidence / without)


def test_by_default_the_classes_of_a_group_share_half_a_row():
    posterior = ep.infer(ep.Model(GROUPS, likelihood=like.Dirichlet()), X, THREE)
    np.testing.assert_allclose(posterior.predict([0]).probs[0], (np.array([2, 1, 0]) + 1 / 6) / 3.5)


@pytest.mark.parametrize(
    ("likelihood", "text"),
    [(like.Normal(), "0 to 1: 100,650 +/- 1040 [2 rows]"), (like.Poisson(), "0 to 1: 100,650 [2 rows]")],
)
def test_a_group_prints_its_whole_number(likelihood, text):
    # The Normal's variance: 1000² · (0.1 + 1) / (2.5 - 1) · (1 + 1 / 2.1) = 1040².
    posterior = ep.infer(ep.Model(ep.Segments(), ep.priors.Jumps(0), likelihood), [0, 1], [99_650, 101_650])
    assert text in str(posterior.map())
