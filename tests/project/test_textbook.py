"""Known answers, from textbooks and from literal enumeration."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

NOISE_FREE = ep.Model(ep.Conjunctions(), priors.Uniform(), like.NoiseFree())


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_enjoysport(engine):
    x, y = ep.example("enjoysport")
    posterior = ep.infer(NOISE_FREE, x, y, engine=engine)
    assert (posterior.size, posterior.version_space_size(), posterior.ties()) == (973, 6, 6)
    assert posterior.log_evidence.item() == approx(math.log(6 / 973))
    assert [posterior.score(h).probability for h in posterior.top(10)] == approx([1 / 6] * 6)
    specific, general = posterior.boundaries()
    assert specific == [posterior.find_s()]
    assert str(posterior.find_s()) == "Sky = Sunny and AirTemp = Warm and Wind = Strong"
    assert [h.definition for h in general] == [{"Sky": "Sunny"}, {"AirTemp": "Warm"}]
    days = [
        "Sunny Warm Normal Strong Cool Change",
        "Rainy Cold Normal Light Warm Same",
        "Sunny Warm Normal Light Warm Same",
        "Sunny Cold Normal Strong Warm Same",
    ]
    pool = [day.split() for day in days]
    assert posterior.classes == ["no", "yes"]
    assert posterior.predict(pool).probs[:, 1].tolist() == [1, 0, approx(1 / 2), approx(1 / 3)]
    assert posterior.next_query(pool) == 2
    assert [step.version_space_size() for step in posterior.history()] == [973, 64, 32, 28, 6]
    assert posterior.map()(x).tolist() == y.tolist()
    assert ep.infer(NOISE_FREE, x.astype(str), y, engine=engine).size == 487


def test_cancer():
    model = ep.Model(ep.Explicit({"cancer": 0.98, "no": 0.03}), priors.Weights([0.008, 0.992]))
    posterior = ep.infer(model, y=["+"])
    assert posterior.score("cancer").probability == approx(49 / 235)
    assert str(posterior.map()) == "no"


def test_the_map_and_the_average_disagree():
    model = ep.Model(ep.Explicit({"a": True, "b": False, "c": False}), priors.Weights({"c": 3, "a": 4, "b": 3}))
    posterior = ep.infer(model, [], [])
    assert posterior.predict([0], rule="map").probs.tolist() == [[0, 1]]
    assert posterior.predict([0]).probs[0, 1] == approx(0.4)
    says_yes = [posterior.predict([0], "gibbs", seed=seed).probs[0, 1].item() for seed in range(300)]
    assert set(says_yes) == {0, 1}
    assert np.mean(says_yes) == approx(0.4, abs=0.09)


@pytest.mark.parametrize("as_dicts", [False, True])
def test_candy_bags(as_dicts):
    bags = {share: {"lime": share, "cherry": 1 - share} if as_dicts else share for share in (0, 0.25, 0.5, 0.75, 1)}
    model = ep.Model(ep.Explicit(bags), priors.Weights([1, 2, 4, 2, 1]), positive=None if as_dicts else "lime")
    steps = ep.infer(model, y=["lime"] * 10).history()
    assert steps[0].classes[1] == "lime"
    next_is_lime = [steps[n].predict(None).probs[0, 1] for n in (1, 2, 3, 10)]
    assert next_is_lime == approx([0.65, 0.730769, 0.796053, 0.973031], abs=1e-6)
    assert steps[3].map().definition == 1
    assert steps[3].score(1).probability == approx(0.421053, abs=1e-6)
    assert steps[1].loo().exp() == approx(0.5)


def test_number_game():
    numbers = set(range(1, 101))
    concepts = {"even": set(range(2, 101, 2)), "odd": set(range(1, 101, 2)), "all": numbers}
    concepts["squares"] = {n * n for n in range(1, 11)}
    concepts |= {f"multiples of {k}": set(range(k, 101, k)) for k in range(3, 11)}
    concepts |= {f"ends in {k}": set(range(k, 101, 10)) for k in range(1, 10)}
    concepts |= {f"powers of {k}": {k**n for n in range(1, 7)} & numbers for k in range(2, 11)}
    concepts |= {"with 37": concepts["powers of 2"] | {37}, "without 32": concepts["powers of 2"] - {32}}
    weights = dict.fromkeys(concepts, 0.1) | {"even": 0.5, "odd": 0.5, "with 37": 0.001, "without 32": 0.001}
    model = ep.Model(ep.Explicit(concepts), priors.Weights(weights), like.SizePrinciple())
    posterior = ep.infer(model, [16])
    assert posterior.size == 32
    assert posterior.score("powers of 4").probability == approx(0.355836, abs=1e-6)
    assert posterior.log_evidence.exp() == approx(0.02463866, abs=1e-8)
    later = posterior.update([8, 2, 64])
    assert later.marginals()["powers of 2"] == approx(0.973536, abs=1e-6)
    assert later.predict([4, 101]).probs[:, 1].tolist() == [1, 0]


def test_a_tiny_prior_survives_and_a_refuted_hypothesis_does_not():
    model = ep.Model(ep.Explicit({"zero": 0, "one": 1}), priors.Weights([0, -800], log=True), like.NoiseFree())
    posterior = ep.infer(model, y=[1])
    assert posterior.marginals().tolist() == [0, 1]
    assert posterior.log_evidence == -800
    assert posterior.after(0).predict(None).logits[0, 1] == -800


def test_a_prior_of_zero_stays_zero():
    posterior = ep.infer(ep.Model(ep.Explicit({"a": 0.1, "b": 0.9}), priors.Weights([1, 0])), y=[1] * 10)
    assert posterior.marginals().tolist() == [1, 0]
    assert str(posterior.maximum_likelihood()) == "b"
    assert len(posterior.top(2)) == 1


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_an_empty_version_space_names_its_rows(engine):
    with pytest.raises(ep.EmptyVersionSpace, match="rows 1 and 3"):
        ep.infer(NOISE_FREE, [[0, 1], [1, 1], [0, 1], [1, 0]], [1, 0, 0, 0], engine=engine)
    with pytest.raises(ep.EmptyVersionSpace, match="from row 3") as caught:
        ep.infer(NOISE_FREE, [[0, 0], [1, 1], [0, 1]], [1, 1, 0], engine=engine)
    assert (caught.value.row, caught.value.twin) == (3, None)


def test_find_s_admits_when_it_is_inconsistent():
    posterior = ep.infer(ep.Model(ep.Conjunctions()), [[0, 0], [1, 1], [0, 1]], [1, 1, 0])
    found = posterior.find_s()
    assert (found.consistent, found.covers, posterior.version_space_size()) == (False, (3,), 0)
    assert "inconsistent" in str(found)
    with pytest.raises(ep.EmptyVersionSpace):
        posterior.boundaries()


def test_negatives_first():
    posterior = ep.infer(NOISE_FREE, [[0, 0, 0], [0, 1, 1], [1, 1, 0]], [0, 0, 1])
    specific, general = ([h.definition for h in side] for side in posterior.boundaries())
    assert posterior.version_space_size() == 5
    assert specific == [{"x0": 1, "x1": 1, "x2": 0}]
    assert general == [{"x0": 1}, {"x1": 1, "x2": 0}]


def test_thousands_of_rows_do_not_underflow():
    posterior = ep.infer(ep.Model(ep.Explicit({"a": 0.9, "b": 0.1})), y=[1] * 2001 + [0] * 2000)
    assert posterior.marginals().tolist() == approx([0.9, 0.1])
    assert posterior.log_evidence.item() == approx(-4816.584, abs=1e-3)


def test_tied_maps_are_reported():
    model = ep.Model(ep.Explicit({"a": 0.2, "b": 0.6, "c": 0.9}), priors.Weights([0.5, 0.3, 0.2]))
    posterior = ep.infer(model, y=[True])
    assert posterior.marginals().tolist() == approx(np.array([5, 9, 9]) / 23)
    assert posterior.ties() == 2
    assert list(map(str, posterior.top(2))) == ["b", "c"]
    assert "2 hypotheses tie" in repr(posterior)


def test_no_rows_one_hypothesis_one_query():
    x, y = ep.example("enjoysport")
    prior = ep.infer(ep.Model(ep.Conjunctions()), x[:0], y[:0])
    assert prior.log_evidence.item() == approx(0, abs=1e-12)
    assert prior.entropy() == approx(math.log(973))
    assert prior.loo().shape == (0,)
    assert prior.predict(x.iloc[0]).probs.shape == (1, 2)
    alone = ep.infer(ep.Model(ep.Explicit({"only": 0.3})), y=[0, 1])
    assert alone.score(alone.map()).probability == 1


@pytest.mark.parametrize(("no", "yes"), [(1, 2), (2, 1), ("cat", "dog"), (False, True), (-1.0, 1.0), ("N", "Y")])
def test_labels_are_never_indices(no, yes):
    x, _ = ep.example("enjoysport")
    posterior = ep.infer(replace(NOISE_FREE, positive=yes), x, [yes, yes, no, yes])
    assert posterior.classes == [no, yes]
    assert posterior.log_evidence.item() == approx(math.log(6 / 973))
    assert posterior.find_s()(x).tolist() == [yes, yes, no, yes]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1], "3 rows but y has 1"),
        (1, "one label per row"),
        ([1, np.nan, 0], "row 2 has no label"),
        (None, "y is missing"),
    ],
)
def test_labels_must_match_the_rows(y, message):
    with pytest.raises(ep.EpicurusError, match=message):
        ep.infer(NOISE_FREE, pd.DataFrame({"a": list("uvw")}), y)


def test_a_space_past_the_range_of_float32_indices():
    half = 2**23 + 1
    weights = torch.cat([torch.full((half,), 3.0), torch.ones(half)])
    posterior = ep.infer(ep.Model(ep.Explicit(np.ones((2 * half, 1), bool)), priors.Weights(weights)), [0], [True])
    assert posterior.marginals().sum() == approx(1, abs=1e-9)
    assert np.mean([h.definition >= half for h in posterior.sample(20_000, seed=0)]) == approx(0.25, abs=0.012)
