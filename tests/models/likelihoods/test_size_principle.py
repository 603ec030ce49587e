"""The size principle with a domain and outliers, held to sums by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like

NUMBERS = range(1, 21)
RULES = {
    "even": lambda n: n % 2 == 0,
    "small": lambda n: n < 5,
    "thirds": lambda n: n % 3 == 0,
    "none": lambda n: n < 0,
}
SETS = {name: {n for n in range(1, 41) if rule(n)} for name, rule in RULES.items()}
COVERS = np.array([[rule(n) for n in NUMBERS] for rule in RULES.values()])
SPACES = {
    "functions": ep.Explicit(RULES, domain=NUMBERS),
    "vectorized": ep.Explicit(RULES, vectorized=True, domain=set(NUMBERS)),
    "sets that reach beyond the domain": ep.Explicit(SETS, domain=np.array(NUMBERS)),
    "many sets": ep.Explicit({(name, i): own for i in range(51) for name, own in SETS.items()}, domain=NUMBERS),
    "huge ranges": ep.Explicit(
        dict(zip(RULES, [range(0, 10**12, 2), range(5), range(0, 10**12, 3), range(0)])), domain=NUMBERS
    ),
    "a table": ep.Explicit(pd.DataFrame(COVERS, columns=NUMBERS)),
    "a wider table": ep.Explicit(np.array([[rule(n) for n in range(30)] for rule in RULES.values()]), domain=NUMBERS),
}


def by_hand(examples, outliers):
    """P(the examples | h), for each rule."""
    each = (1 - outliers) * COVERS / np.maximum(COVERS.sum(1, keepdims=True), 1) + outliers / len(NUMBERS)
    return each[:, np.array(examples, int) - 1].prod(1)


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize(("examples", "outliers"), [([2, 4], 0), ([2, 4, 4, 19], 0.1), ([7], 1)])
def test_every_kind_of_space_counts_its_domain(name, examples, outliers):
    posterior = ep.infer(ep.Model(SPACES[name], None, like.SizePrinciple(outliers)), np.array(examples))
    fits = by_hand(examples, outliers)
    assert posterior.log_evidence.exp() == approx(fits.mean())
    assert posterior.predict(np.array(NUMBERS)).probs[:, 1].numpy() == approx(fits @ COVERS / fits.sum())
    assert posterior.loo()[0].exp() == approx(fits.sum() / by_hand(examples[1:], outliers).sum())


def test_a_negative_example_refutes_whatever_the_outliers():
    model = ep.Model(SPACES["functions"], None, like.SizePrinciple(0.2))
    fits = by_hand([2], 0.2) * ~COVERS[:, 2]
    assert ep.infer(model, [2, 3], [True, False]).marginals().to_numpy() == approx(fits / fits.sum())


def test_outliers_have_a_gradient():
    def answers(outliers):
        posterior = ep.infer(ep.Model(SPACES["a table"], None, like.SizePrinciple(outliers)), [2, 4, 9])
        return posterior.log_evidence, posterior.loo(), posterior.predict([1, 6]).probs

    assert torch.autograd.gradcheck(answers, torch.tensor(0.1, dtype=torch.float64, requires_grad=True))


def test_a_domain_of_rows():
    things = pd.DataFrame(itertools.product(["red", "blue"], [1, 2, 3]), columns=["colour", "legs"])
    rules = {"red": lambda row: row.colour == "red", "red biped": lambda row: row.colour == "red" and row.legs == 2}
    model = ep.Model(ep.Explicit(rules, domain=things), None, like.SizePrinciple(0.3))
    evidence = ep.infer(model, things.iloc[[1], ::-1]).log_evidence.exp()
    assert evidence == approx((0.7 / 3 + 0.7) / 2 + 0.3 / 6)


def test_conjunctions_have_every_combination_as_their_domain():
    x = pd.DataFrame(
        {"colour": pd.Categorical(["red"], ["red", "blue", "green"]), "round": pd.Categorical([1], [0, 1])}
    )
    posterior = ep.infer(ep.Model(ep.Conjunctions(), None, like.SizePrinciple(0.1)), x)
    assert posterior.log_evidence.exp() == approx(0.9 * (1 + 1 / 2 + 1 / 3 + 1 / 6) / 13 + 0.1 / 6)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ep.infer(ep.Model(ep.Explicit(SETS), None, like.SizePrinciple(0.1)), [2]), "declare them"),
        (lambda: ep.Model(ep.Explicit(RULES), None, like.SizePrinciple()), "domain="),
        (lambda: ep.infer(ep.Model(SPACES["functions"], None, like.SizePrinciple()), [2, 22]), "row 2 .* 22, which"),
        (lambda: ep.Explicit(RULES, domain=[1, 2, 1]), "repeats 1"),
        (lambda: ep.Explicit(RULES, domain=100), "must list all the inputs"),
        (lambda: ep.Explicit(RULES, domain=range(10**12)), "the limit is"),
        (lambda: like.SizePrinciple(1.5), "between 0 and 1"),
        (
            lambda: ep.infer(
                ep.Model(ep.Explicit({"a": lambda n: 1 / n == 1}, domain=[1, 0]), None, like.SizePrinciple()), [1]
            ),
            "the input 0 of the domain makes the hypothesis 'a' fail",
        ),
        (
            lambda: ep.infer(ep.Model(ep.Explicit({"a": 0.5}, domain=[1]), None, like.SizePrinciple()), [1]),
            "True or False",
        ),
    ],
)
def test_what_cannot_be_counted_says_why(attempt, message):
    with pytest.raises(ep.EpicurusError, match=message):
        attempt()


MEMBERS = st.sampled_from([0, 1, 2, 3.5, "a", "b", (1, 2)])


@given(
    st.lists(st.frozensets(MEMBERS), min_size=1, max_size=9), st.lists(st.tuples(MEMBERS, st.booleans()), max_size=4)
)
def test_sets_in_a_table_are_the_same_as_asking_each(sets, examples):
    x, y = [row for row, _ in examples], [label for _, label in examples]
    spaces = ep.Explicit(dict(enumerate(sets))), ep.Explicit({i: own.__contains__ for i, own in enumerate(sets)})
    ours, asked = (ep.infer(ep.Model(space, None, like.LabelNoise(0.1)), x, y) for space in spaces)
    assert type(ours.map().problem.hypotheses).__name__ == "SetTable"
    assert ours.marginals().to_numpy() == approx(asked.marginals().to_numpy())
    new = [1.0, "a", "in no set", (1, 2), None]
    assert ours.predict(new).probs.numpy() == approx(asked.predict(new).probs.numpy())
    survivors = [i for i, own in enumerate(sets) if all((row in own) == label for row, label in examples)]
    assert [h.definition for h in ours.version_space()] == survivors


def test_a_union_lists_the_survivors_of_its_parts():
    spaces = {"rule": SPACES["functions"], "pair": ep.Explicit({n: {n, n + 2} for n in NUMBERS}, domain=NUMBERS)}
    union = ep.Union({name: ep.Model(space, None, like.SizePrinciple(0.1)) for name, space in spaces.items()}, [1, 0])
    posterior = ep.infer(union, [2, 4])
    assert [h.definition for h in posterior.version_space()] == [("rule", "even"), ("rule", "small"), ("pair", 2)]
    assert posterior.update([7]).version_space_size() == 0
