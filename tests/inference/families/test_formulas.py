"""Boolean formulas, against a count in plain Python."""

import itertools
import math
import pickle
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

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


@pytest.mark.parametrize(("rows", "size", "new_rows", "engine"), [(8, 9, 20, "formulas"), (20, 3, 3000, "grammar")])
def test_only_a_lowered_budget_refuses_a_small_sum_its_predictions(rows, size, new_rows, engine, monkeypatch):
    x = np.random.default_rng(0).integers(0, 2, (rows + new_rows, 16))
    model = ep.Model(ep.Formulas(size))
    budget = 1e7
    posterior = ep.infer(model, x[:rows], x[:rows, 0], budget=budget)
    assert posterior.engine == engine
    with pytest.raises(ep.OverBudget, match=r"posterior.draws\(\).predict"):
        posterior.predict(x[rows:])
    expected = ep.infer(model, x[:rows], x[:rows, 0]).predict(x[-3:]).probs
    monkeypatch.setattr("epicurus.inference.resources.BUDGET", budget)
    monkeypatch.setattr("epicurus.inference.resources.SHARE_FOR_A_CHOSEN_SIZE", 0.5)
    assert ep.infer(model, x[:rows], x[:rows, 0], budget=budget).predict(x[rows:]).probs[-3:] == approx(expected)


def test_what_is_out_of_reach_is_refused():
    x = points(7)
    with pytest.raises(ep.OverBudget, match=r"e\d+ formulas.*smaller max_size"):
        ep.infer(ep.Model(ep.Formulas(12)), x, x["a"])
    with pytest.raises(ep.EmptyVersionSpace, match="from row 4"):
        ep.infer(ep.Model(ep.Formulas(3), None, like.NoiseFree()), points(2), [0, 1, 1, 0])


def truth_tables(posterior, x):
    """Each function's probability, by what it says of the rows."""
    return {tuple(h(x)): chance for h, chance in posterior.functions(1000).itertuples(index=False)}


def by_counting(x, y, weight_of_size):
    """The same for formulas of up to three literals, with a tenth of the labels wrong."""
    masses, total = Counter(), 0
    for size, level in enumerate(counted(x, 3), 1):
        for table, count in level.items():
            says = tuple(map(int, f"{table:0{len(x)}b}"))
            masses[says] += count * weight_of_size(size) * math.prod(0.9 if s == t else 0.1 for s, t in zip(says, y))
            total += count * weight_of_size(size)
    return {says: mass / total for says, mass in masses.items()}


def normalised(masses):
    return {key: mass / sum(masses.values()) for key, mass in masses.items()}


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize("x", [points(2), points(5).iloc[[0, 7, 13, 30]]], ids=["truth tables", "rows"])
def test_functions_under_a_mixture(x, engine):
    y = [0, 1, 1, 0]
    mixture = priors.Mixture([priors.Complexity(2.0), priors.Custom(lambda h: -(h.size**2))], [1, 3])
    posterior = ep.infer(ep.Model(ep.Formulas(3), mixture, like.LabelNoise(0.1)), x, y, engine=engine)
    first, second = by_counting(x, y, lambda s: math.exp(-2 * s)), by_counting(x, y, lambda s: math.exp(-(s**2)))
    found = truth_tables(posterior, x)
    assert found == approx(normalised({says: first[says] + 3 * second[says] for says in first}))
    assert list(found.values()) == approx(sorted(found.values(), reverse=True))


def test_functions_on_a_process_pool():
    x, y = points(2), [0, 1, 1, 1]
    model = ep.Model(ep.Formulas(3), priors.Uniform(), like.LabelNoise(0.1))
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        posterior = ep.infer(model, x, y, engine="enumerate", executor=pool)
        assert truth_tables(posterior, x) == approx(normalised(by_counting(x, y, lambda size: 1)))


@pytest.mark.parametrize(
    ("prior", "likelihood"),
    [(priors.Custom(lambda h: 0.0), None), (priors.Mixture([priors.Uniform()]), like.Custom(lambda p: 0.8 * p + 0.1))],
)
def test_the_default_size_suits_enumeration(prior, likelihood):
    x = points(3)
    posterior = ep.infer(ep.Model(ep.Formulas(), prior, likelihood), x, x["a"] & x["b"], budget=1e7)
    assert (posterior.model.space.max_size, posterior.size) == (3, 6 + 72 + 1728)
    assert posterior.map().definition == ("and", "a", "b")
    assert len(posterior.loo()) == len(posterior.predict(x).probs) == 8
    assert ep.Model(ep.Formulas(), prior, likelihood).bind(x).hypotheses.max_size == 4


def test_a_subclass_keeps_its_class_when_its_size_is_chosen():
    class Mine(ep.Formulas):
        pass

    posterior = ep.infer(ep.Model(Mine()), points(2), [0, 0, 0, 1])
    assert (posterior.engine, repr(posterior.model.space)) == ("formulas", "Mine(max_size=16)")


def test_threads_share_an_unpickled_posterior():
    x = points(5).iloc[::2]
    posterior = ep.infer(ep.Model(ep.Formulas(4), None, like.NoiseFree()), x, x["a"])
    shared = pickle.loads(pickle.dumps(posterior))
    with ThreadPoolExecutor(6) as pool:
        sizes = list(pool.map(lambda _: shared.version_space_size(), range(6)))
    assert sizes == [sum(level[0x00FF] for level in counted(x, 4))] * 6


def test_the_command(command, learn, tmp_path):
    points(3).eval("y = a | b").to_csv(tmp_path / "t.csv", index=False)
    arguments = tmp_path / "t.csv", "--family", "formulas", "--noise", 0
    (function,) = learn(*arguments)["functions"]
    assert (sorted(function["text"].split()), function["probability"]) == (["a", "b", "or"], approx(1))
    assert "bits + errors" in command("learn", *arguments)[1]


@pytest.mark.parametrize(("rows", "new"), [(12, 3), (12, 30), (16, 2)])
def test_the_table_and_the_grammar_agree_far_beyond_enumeration(rows, new, monkeypatch):
    table = points(6).sample(rows + new, random_state=0)
    x, y = table[:rows], (table["a"] ^ table["b"] ^ (table.index % 5 == 0))[:rows]

    def answers(engine):
        posterior = ep.infer(ep.Model(ep.Formulas(5)), x, y)
        assert posterior.engine == engine
        numbers = [posterior.log_evidence, posterior.entropy(), posterior.ties(), *posterior.loo()]
        return list(map(float, [*numbers, *posterior.marginals(), *posterior.predict(table[rows:]).probs[:, 1]]))

    by_table = answers("formulas")
    monkeypatch.setattr("epicurus.inference.families.formulas.engine.MOST_POINTS", 0)
    assert answers("grammar") == approx(by_table)
