"""Labels mean the same in any container, a fault names its row, and a concept's direction is never a guess."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus.models.data.errors import RowError

CONTAINERS = [list, np.array, pd.Series, pl.Series, pd.Categorical, lambda values: pd.Series(values, dtype=object)]
AS_DECIMALS = [
    *CONTAINERS,
    torch.tensor,
    lambda values: np.array(values, np.float32),
    lambda values: np.array(values, np.float16),
    lambda values: pd.Categorical(np.array(values, np.float32)),
    lambda values: list(map(str, values)),
]
AS_CODES = [*CONTAINERS, torch.tensor, lambda values: np.array(values, float), lambda values: list(map(str, values))]
NOISY = like.LabelNoise(0.1)


@pytest.mark.parametrize("positive", [0.2, np.float32(0.2), "0.2"])
def test_decimal_labels_match_in_any_precision(positive):
    model = ep.Model(ep.Explicit({"bent": 0.75}), positive=positive)
    for first, second in zip(AS_DECIMALS, AS_DECIMALS[::-1]):
        posterior = ep.infer(model, y=first([0.2, 0.7, 0.2]))
        assert list(map(float, posterior.classes)) == [0.7, 0.2]
        assert posterior.update(None, second([0.2, 0.7])).log_evidence.exp() == approx(0.75**3 * 0.25**2)
        assert ep.Marginal(model, [None] * 2, first([0.2, 0.7])).encode(second([0.7, 0.2])).tolist() == [0, 1]


@pytest.mark.parametrize("spell", [int, str])
def test_codes_match_as_text_or_as_integers(spell):
    model = ep.Model(ep.Explicit({"same": lambda n: spell(n)}), None, NOISY)
    for first, second in zip(AS_CODES, AS_CODES[::-1]):
        posterior = ep.infer(model, [1, 2, 3], first([1, 2, 3])).update([2, 2], second([2, 3]))
        assert posterior.classes == [spell(1), spell(2), spell(3)]
        assert posterior.log_evidence.exp() == approx(0.9**4 * 0.05)


def test_both_spellings_in_one_column_are_one_class():
    assert ep.infer(ep.Model(ep.Trees(0)), [0] * 4, [1, "1", "3+", "2"]).classes == [1, "2", "3+"]


def test_trials_in_any_container():
    pairs = [[1, 4], [3, 3]]
    for y in (pairs, np.array(pairs), torch.tensor(pairs), pl.DataFrame(pairs, orient="row"), [["1", 4], ["3", 3.0]]):
        posterior = ep.infer(ep.Model(ep.Explicit({"fair": 0.5}), None, like.Binomial()), [0, 0], y)
        assert posterior.log_evidence.exp() == approx(4 / 2**7)


@pytest.mark.parametrize(
    ("likelihood", "y", "complaint"),
    [
        (like.Normal(1.0), [1.0, np.inf], "an infinite label"),
        (like.Normal(1.0), ["1", " "], "no label"),
        (like.Normal(1.0), [1.0, "many"], "not a number"),
        (like.Poisson(), [1, 1234567.5], "1234567.5, but counts must be whole"),
        (like.Binomial(3), [1, 4], "more successes than trials"),
        (like.Binomial(), [[1, 2], [1, None]], "no label"),
        (like.Binomial(), [[1, 2], [1]], "has 1 values"),
        (NOISY, ["yes", ["no"]], "has a list"),
    ],
)
def test_a_fault_in_one_label_names_its_row(likelihood, y, complaint):
    with pytest.raises(RowError, match=complaint) as caught:
        ep.infer(ep.Model(ep.Explicit({"half": 0.5}), None, likelihood), [0, 0], y)
    assert caught.value.position == 1


def test_an_unknown_label_names_its_row():
    with pytest.raises(RowError, match="row 3 has the label 'maybe'"):
        ep.Marginal(ep.Model(ep.Conjunctions()), [0] * 3, ["yes", "no", "no"]).encode(["no", "no", "maybe"])


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (ep.Model(ep.Conjunctions()), ["a", "a", "b"], ["in", "in", "out"]),
        (ep.Model(ep.Explicit({"mostly in": 0.9, "mostly out": 0.1})), None, ["in", "in", "out"]),
        (ep.Union({"rules": ep.Model(ep.Conjunctions())}), ["a", "a", "b"], ["in", "in", "out"]),
        (ep.Model(ep.Monotone(3, "increasing")), [1, 2, 3, 4], ["in", "out", "out", "in"]),
    ],
)
def test_a_tie_that_matters_asks_for_the_positive_label(model, x, y):
    with pytest.raises(ep.EpicurusError, match=r"'in' and 'out' equally well.*\(positive=\.\.\.\)"):
        ep.infer(model, x, y)


@pytest.mark.parametrize("space", [ep.Formulas(3), ep.Smooth(4), ep.Monotone(3, "either")])
def test_a_tie_that_changes_no_prediction_is_not_asked_about(space):
    x, y, new = [1, 2, 3, 4, 5], ["in", "in", "out", "in", "out"], [0, 2.5, 9]
    posterior = ep.infer(ep.Model(space), x, y)
    opposite = ep.infer(ep.Model(space, positive="in"), x, y)
    assert (posterior.classes, opposite.classes) == (["in", "out"], ["out", "in"])
    assert posterior.predict(new).probs.numpy() == approx(opposite.predict(new).probs.flip(-1).numpy())


def test_find_s_says_how_to_name_the_positive_label():
    with pytest.raises(ep.EpicurusError, match=r"Conjunctions\(\), positive=label"):
        ep.find_s(["a", "a", "b"], ["in", "in", "out"])
