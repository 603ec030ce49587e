"""Boolean formulas, against a count in plain Python."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


def points(inputs):
    return pd.DataFrame(itertools.product([0, 1], repeat=inputs), columns=list("abcdefg"[:inputs]))


def counted(x, most):
    """For each size, how many formulas have each truth table on the rows, in Python's own integers."""
    tables = [int("".join(map(str, column)), 2) for _, column in x.items()]
    levels = [None, Counter(tables + [table ^ (2 ** len(x) - 1) for table in tables])]
    for size in range(2, most + 1):
        levels.append(Counter())
        for a in range(1, size):
            for (f, m), (g, n) in itertools.product(levels[a].items(), levels[size - a].items()):
                levels[size][f & g] += m * n
                levels[size][f | g] += m * n
    return levels[1:]


def test_counts_are_exact_far_beyond_64_bits():
    x = points(2)
    posterior = ep.infer(ep.Model(ep.Formulas(22), priors.Uniform(), like.NoiseFree()), x, x["a"] ^ x["b"])
    assert posterior.ties() == posterior.version_space_size() == sum(level[0b0110] for level in counted(x, 22)) > 2**80


def test_sixteen_literals_on_four_inputs():
    x = points(4)
    posterior = ep.infer(ep.Model(ep.Formulas(), None, like.NoiseFree()), x, x.sum(axis=1) % 2)
    assert (posterior.model.space.max_size, posterior.map().size) == (16, 16)  # Parity needs them all.
    assert all((h(x) == x.sum(axis=1) % 2).all() for h in [*posterior.top(3), *posterior.sample(3, seed=0)])
    assert posterior.after(0).version_space_size() == posterior.size
    half = ep.infer(posterior.model, x.iloc[[3, 6, 9]], [0, 1, 1])
    assert half.version_space_size() == sum(level[0b011] for level in counted(x.iloc[[3, 6, 9]], 16))


@given(st.integers(0, 10**6), st.sampled_from([3, 6]), st.sampled_from([4, 20, 70]))
def test_the_evidence_against_a_plain_count(seed, inputs, rows):
    random = np.random.default_rng(seed)
    x, y = points(inputs).sample(rows, replace=True, random_state=random), random.integers(0, 2, rows)
    truth, levels = int("".join(map(str, y)), 2), counted(x, 4)
    lengths = [2.0 ** -(size * (3 + math.log2(2 * inputs)) - 2) for size in range(1, 5)]
    cells = [(weight * n, (f ^ truth).bit_count()) for weight, level in zip(lengths, levels) for f, n in level.items()]
    expected = sum(mass * 0.2**errors * 0.8 ** (rows - errors) for mass, errors in cells) / sum(
        mass for mass, _ in cells
    )
    assert ep.infer(ep.Model(ep.Formulas(4), None, like.LabelNoise(0.2)), x, y).log_evidence.item() == approx(
        math.log(expected)
    )


def test_the_map_formula_and_the_most_probable_function_can_differ():
    x = points(2)
    posterior = ep.infer(ep.Model(ep.Formulas(12), priors.Complexity(1.0), like.NoiseFree()), x[3:], [1])
    function, chance = posterior.functions(1).iloc[0]
    assert posterior.map().size == 1
    assert function(x).all()
    assert chance > posterior.score(function).probability


def test_the_score_is_a_description_length():
    x = pd.concat([points(3)] * 3)
    posterior = ep.infer(ep.Model(ep.Formulas(8), None, like.LabelNoise(0.1)), x, x["a"] & (1 - x["c"]))
    score = posterior.score(("and", "a", "not c"))
    assert score.log_joint == approx(posterior.score(posterior.map()).log_joint)
    assert score.bits[1] == approx(-24 * math.log2(0.9))
    assert score.bits[0] - posterior.score("a").bits[0] == approx(3 + math.log2(6))
    assert "bits + errors 3.65 bits" in repr(posterior)


def test_what_is_out_of_reach_is_refused():
    x = points(7)
    with pytest.raises(ep.OverBudget, match=r"e\d+ formulas.*smaller max_size"):
        ep.infer(ep.Model(ep.Formulas(12)), x, x["a"])
    with pytest.raises(ep.EmptyVersionSpace, match="from row 4"):
        ep.infer(ep.Model(ep.Formulas(3), None, like.NoiseFree()), points(2), [0, 1, 1, 0])


def test_the_command(command, learn, tmp_path):
    points(3).eval("y = a | b").to_csv(tmp_path / "t.csv", index=False)
    arguments = tmp_path / "t.csv", "--family", "formulas", "--noise", 0
    (function,) = learn(*arguments)["functions"]
    assert (sorted(function["text"].split()), function["probability"]) == (["a", "b", "or"], approx(1))
    assert "bits + errors" in command("learn", *arguments)[1]
