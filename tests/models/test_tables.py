"""The encoder of tables and labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import epicurus as ep
from epicurus.models.data.attributes import Attributes

MODEL = ep.Model(ep.Conjunctions())
BITS = np.array([[0, 1], [1, 1], [1, 0], [0, 0], [1, 1]])
Y = [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    "convert",
    [np.array, torch.tensor, pd.DataFrame, pl.DataFrame, np.ndarray.tolist, lambda x: x > 0, lambda x: x.astype(str)],
)
def test_every_container_gives_the_same_answer(convert):
    posterior, reference = ep.infer(MODEL, convert(BITS), pl.Series(Y)), ep.infer(MODEL, BITS, torch.tensor(Y))
    assert posterior.log_evidence == reference.log_evidence
    assert torch.equal(posterior.predict(convert(BITS)).probs, reference.predict(BITS).probs)
    assert posterior.update(convert(BITS), Y).log_evidence == reference.update(BITS, Y).log_evidence


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=40), st.integers(2, 6))
def test_bins_keep_the_order_and_none_is_empty(numbers, bins):
    attributes = Attributes.of(sorted(numbers), bins)
    codes = attributes.encode(sorted(numbers))[:, 0].tolist()
    assert codes == sorted(codes)
    assert set(codes) == set(range(attributes[0].levels))
    assert min(len(set(numbers)), 2) <= attributes[0].levels <= bins


def test_numbers_are_cut_at_quantiles():
    x = pd.DataFrame({"age": np.arange(100)})
    posterior = ep.infer(MODEL, x, x["age"].between(25, 49))
    assert str(posterior.map()) == "24.5 < age <= 49.5"
    assert posterior.map()([-7, 30.2, 1e9]).tolist() == [False, True, False]


def test_dates_print_as_dates():
    x = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=8, freq="2D")})
    assert str(ep.infer(MODEL, x, [1, 1] + [0] * 6).map()) == "day <= 2020-01-04"


def test_a_gap_is_a_value_and_none_is_a_word():
    x = pd.DataFrame({"crowd": ["None", None, "NA", np.nan, "None"]})
    posterior = ep.infer(MODEL, x, ["no", "yes", "no", "yes", "no"])
    assert (posterior.size, str(posterior.map())) == (5, "crowd is missing")


def test_a_new_value_matches_no_constraint():
    posterior = ep.infer(ep.Model(ep.Conjunctions(), None, ep.likelihoods.NoiseFree()), ["a"], ["yes"])
    assert posterior.predict(["a", "b", None]).probs[:, 1].tolist() == approx([1, 0.5, 0.5])
    assert posterior.update(["b"], ["no"]).size == 4


def test_new_rows_are_matched_by_name():
    x, y = ep.example("enjoysport")
    posterior = ep.infer(MODEL, x, y)
    assert torch.equal(posterior.predict(x.iloc[:, ::-1].assign(extra=1)).probs, posterior.predict(x).probs)
    assert torch.equal(posterior.predict(x.iloc[0].to_dict()).probs, posterior.predict(x[:1]).probs)
    with pytest.raises(ep.EpicurusError, match="lack the column 'Sky'"):
        posterior.predict(x.drop(columns="Sky"))


def test_later_changes_to_the_data_do_not_reach_a_posterior():
    x, y = BITS.copy(), list(Y)
    posterior = ep.infer(MODEL, x, y)
    x[:], y[0] = 0, 1
    assert posterior.update(BITS, Y).log_evidence == ep.infer(MODEL, np.vstack([BITS, BITS]), Y + Y).log_evidence


def test_the_evidence_chooses_a_direction_that_is_not_plain():
    x, y = ep.example("enjoysport")
    posterior = ep.infer(MODEL, x, y.map({"yes": "in", "no": "out"}).astype(str))
    other = ep.infer(ep.Model(ep.Conjunctions(), positive="no"), x, y)
    assert posterior.classes == ["in", "out"]
    assert posterior.log_evidence == other.log_evidence > posterior.directions["in"]
    assert posterior.directions == {"in": ep.infer(MODEL, x, y).log_evidence, "out": other.log_evidence}
    assert "'out'" in repr(posterior)
    assert other.directions is None


def test_one_class_among_several():
    with pytest.raises(ep.EpicurusError, match="name the positive label"):
        ep.infer(MODEL, BITS, list("abcab"))
    posterior = ep.infer(ep.Model(ep.Conjunctions(), positive="b"), BITS, list("abcab"))
    assert (posterior.classes, str(posterior.map())) == (["not b", "b"], "x0 = 1 and x1 = 1")
    with pytest.raises(ep.EpicurusError, match="'z' is not one of"):
        ep.infer(ep.Model(ep.Conjunctions(), positive="z"), BITS, list("abcab"))


def test_a_single_class_needs_a_plain_opposite():
    assert ep.infer(MODEL, BITS, ["No"] * 5).classes == ["No", "Yes"]
    with pytest.raises(ep.EpicurusError, match="every label is 'cat'"):
        ep.infer(MODEL, BITS, ["cat"] * 5)


def test_an_identifier_is_refused():
    with pytest.raises(ep.OverBudget, match="identifier"):
        ep.infer(MODEL, [f"row {i}" for i in range(2000)], [0, 1] * 1000)
