"""`best_first` against every derivation of a random recurrence."""

import itertools
import math

import numpy as np
import pytest

from epicurus.inference.algorithms.k_best import best_first

NODES = 6
CHOICES = 3


def random_rules(seed):
    """For each node, its choices as (score, opened nodes). Whole scores give exact ties, and some are impossible."""
    generator = np.random.default_rng(seed)
    rules = {}
    for node in range(NODES):
        later = np.arange(node + 1, NODES)
        scores = generator.choice([-math.inf, -5.0, -2.0, -1.0, 0.0, 3.0], CHOICES)
        scores[generator.integers(CHOICES)] = 1.0
        arities = generator.permutation(CHOICES) if len(later) else [0] * CHOICES
        rules[node] = [(score, generator.choice(later, arity).tolist()) for score, arity in zip(scores, arities)]
    return rules


def derivations(rules, node):
    """The score of every possible derivation from a node."""
    found = {}
    for choice, (score, opened) in enumerate(rules[node]):
        if score == -math.inf:
            continue
        for parts in itertools.product(*(derivations(rules, child).items() for child in opened)):
            below = [pair for pairs, _ in parts for pair in pairs]
            found[(node, choice), *below] = score + sum(part_score for _, part_score in parts)
    return found


@pytest.mark.parametrize("seed", range(12))
def test_every_derivation_comes_once_and_in_order(seed):
    rules = random_rules(seed)
    asked = []

    def options(node):
        asked.append(node)
        reachable = [
            score + sum(max(derivations(rules, child).values()) for child in opened) for score, opened in rules[node]
        ]
        return np.array(reachable), lambda choice: rules[node][choice][1]

    expected = derivations(rules, 0)
    found = [tuple(derivation) for derivation in best_first(0, options)]
    assert sorted(found) == sorted(expected)
    assert [expected[derivation] for derivation in found] == sorted(expected.values(), reverse=True)
    assert len(asked) == len(set(asked))


def test_the_first_few_of_a_vast_and_deep_space_come_at_once():
    depth = 2000  # Past Python's limit on recursion.

    def options(node):
        return np.array([0.0, -1.0 - node / depth]), lambda choice: [node + 1] if node + 1 < depth else []

    best = itertools.islice(best_first(0, options), 4)
    assert [[node for node, choice in derivation if choice] for derivation in best] == [[], [0], [1], [2]]


def test_there_is_no_derivation_when_every_choice_is_impossible():
    assert list(best_first("root", lambda node: (np.full(2, -math.inf), lambda choice: []))) == []
