"""A lattice's queries against a list of all its paths."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import special, stats

from epicurus.inference.algorithms.lattice import Lattice

STATES = [1, 3, 4, 3, 2]
CHOICES = [3, 4, 2, 3]


def random_lattice(seed):
    """It has barred choices, impossible weights, dead ends, exact ties, and weights of both shapes."""
    generator = np.random.default_rng(seed)
    children = []
    weights = []
    for layer, choices in enumerate(CHOICES):
        targets = generator.integers(-1, STATES[layer + 1], (STATES[layer], choices))
        shape = targets.shape if layer % 2 else (choices,)
        logs = generator.choice([-math.inf, -1.0, -0.5, 0.0], shape, p=[0.1, 0.2, 0.3, 0.4])
        targets[0, 0] = 0  # One path is always possible.
        logs.flat[0] = -0.5
        children.append(torch.from_numpy(targets))
        weights.append(torch.from_numpy(logs))
    return Lattice(children, weights, torch.tensor([0.0, -0.5], dtype=torch.float64))


def log_weight(lattice, path):
    state = 0
    total = 0.0
    for children, weights, choice in zip(lattice.children, lattice.weights, path):
        total += weights.expand(children.shape)[state, choice].item()
        state = children[state, choice].item()
        if state == -1:
            return -math.inf
    return total + lattice.final[state].item()


@pytest.fixture(params=range(10))
def lattice(request):
    return random_lattice(request.param)


@pytest.fixture
def logs(lattice):
    """The log weight of each possible path."""
    every = {path: log_weight(lattice, path) for path in itertools.product(*map(range, CHOICES))}
    return {path: log for path, log in every.items() if log > -math.inf}


@pytest.fixture
def probabilities(logs):
    return dict(zip(logs, special.softmax(list(logs.values()))))


def test_the_total(lattice, logs):
    assert lattice.log_total.item() == pytest.approx(special.logsumexp(list(logs.values())), abs=1e-12)


def test_the_best_paths_and_their_ties(lattice, logs):
    ranked = sorted(logs.values(), reverse=True)
    assert lattice.log_best == ranked[0]
    assert [logs[path] for path in lattice.top(3)] == ranked[:3]
    assert sorted(lattice.top(1000)) == sorted(logs)
    assert lattice.count_best(1e-9) == ranked.count(ranked[0])
    assert lattice.count_best(1e300) == len(logs)


def test_marginals_and_the_gradient_of_the_total(lattice, probabilities):
    for weights in lattice.weights:
        weights.requires_grad_()
    lattice.log_total.backward()
    for layer, marginal in enumerate(lattice.marginals()):
        choices = [path[layer] for path in probabilities]
        expected = np.bincount(choices, list(probabilities.values()), CHOICES[layer])
        gradient = lattice.weights[layer].grad.view(-1, CHOICES[layer]).sum(0)
        np.testing.assert_allclose(marginal, expected, atol=1e-12)
        np.testing.assert_allclose(gradient, expected, atol=1e-12)


def test_entropy(lattice, probabilities):
    assert lattice.entropy() == pytest.approx(stats.entropy(list(probabilities.values())), abs=1e-12)


def test_draws_follow_the_probabilities(lattice, probabilities):
    draws = 4000
    counts = Counter(lattice.sample(draws, np.random.default_rng(0)))
    assert set(counts) <= set(probabilities)
    expected = [draws * probability for probability in probabilities.values()]
    assert stats.chisquare([counts[path] for path in probabilities], expected).pvalue > 1e-3


def test_ties_are_counted_exactly_past_64_bits():
    layers = 50
    zeros = torch.zeros(3, dtype=torch.float64)
    lattice = Lattice([torch.zeros((1, 3), dtype=torch.int64)] * layers, [zeros] * layers, zeros[:1])
    assert lattice.count_best(0.0) == 3**layers
