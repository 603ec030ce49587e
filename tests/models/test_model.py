"""The model as a Pyro program, and how its parts fit together."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO, infer_discrete
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

X, Y = ep.example("enjoysport")
COINS = ep.Explicit({"fair": 0.5, "bent": 0.9})


def no_guide(*arguments):
    pass


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (ep.Model(ep.Conjunctions()), X, Y),
        (ep.Model(ep.Conjunctions(), None, like.NoiseFree()), X, Y),
        (ep.Model(COINS), [0, 0], [1, 0]),
        (ep.Model(ep.Explicit(np.eye(2) / 2)), [0, 1], [0, 0]),
    ],
)
def test_pyro_draws_the_diagram(model, x, y):
    def arrows(*arguments):
        lines = pyro.render_model(model, arguments).source.splitlines()
        return {line.strip() for line in lines if "->" in line}

    assert arrows(x, y) == {"h -> y", "x -> y"}
    assert arrows(x, y, x) >= {"h -> y", "x -> y", "h -> y_query", "x_query -> y_query"}


@pytest.mark.parametrize("likelihood", [like.NoiseFree(), like.LabelNoise(0.2), like.LabelNoise()])
def test_stock_pyro_answers_the_query_pair(likelihood):
    model, query = ep.Model(ep.Conjunctions(), priors.Complexity(0.5), likelihood), X[:1].assign(Sky="Cloudy")
    posterior, elbo = ep.infer(model, X, Y), TraceEnum_ELBO(max_plate_nesting=1)
    marginals = elbo.compute_marginals(model, no_guide, X, Y, query)
    np.testing.assert_allclose(marginals["y_query"].probs.reshape(1, 2), posterior.predict(query).probs, atol=1e-9)
    assert marginals["h"].probs.max() == approx(posterior.score(posterior.map()).probability)
    ratio = elbo.loss(model, no_guide, X, Y) - elbo.loss(model, no_guide, X, Y, query, ["yes"])
    assert ratio == approx(posterior.predict(query).logits[0, 1].item())


def test_stock_pyro_samples_only_survivors():
    model = ep.Model(ep.Conjunctions(), None, like.NoiseFree())
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = {model.bind(X, Y).hypothesis(infer_discrete(model, -2)(X, Y)) for _ in range(40)}
    assert draws == set(ep.infer(model, X, Y).top(6))


@pytest.mark.parametrize(("likelihood", "wrong"), [(like.LabelNoise(0.1), 0.1), (like.LabelNoise(), 0.25)])
def test_without_labels_the_model_generates_them(likelihood, wrong):
    model = ep.Model(ep.Explicit({"no": False}), None, likelihood)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        labels = [poutine.trace(model).get_trace([0] * 20).nodes["y"]["value"] for _ in range(200)]
    assert torch.stack(labels).double().mean() == approx(wrong, abs=0.04)


def test_nothing_global_changes():
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    models = [ep.Model(ep.Conjunctions(), priors.Complexity(nats)) for nats in (0.0, 3.0)] * 4

    def run(model):
        posterior = ep.infer(model, X, Y, engine="enumerate")
        posterior.sample(3)
        return posterior.log_evidence.item()

    with poutine.trace() as outer:
        serial = list(map(run, models))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, models[::-1])) == serial[::-1]
    assert serial[0] == serial[2] != serial[1]
    assert not outer.trace.nodes
    assert torch.equal(state, torch.get_rng_state())
    assert (numpy_state == np.random.get_state()[1]).all()
    assert torch.get_default_dtype() == torch.float32
    assert not pyro.get_param_store().keys()


def test_streaming_does_not_change_the_answer(monkeypatch):
    model = ep.Model(ep.Conjunctions(), priors.Complexity(1.0), like.LabelNoise(0.1))
    whole = ep.infer(model, X, Y, engine="enumerate")
    monkeypatch.setattr("epicurus.inference.enumeration.CELLS", 500)
    monkeypatch.setattr("epicurus.inference.enumeration.MOST_KEPT", 0)
    monkeypatch.setattr("epicurus.models.likelihoods.base.ROWS_AT_ONCE", 3)
    parts = ep.infer(model, X, Y, engine="enumerate")
    assert parts.top(30) == whole.top(30)
    assert parts.ties() == whole.ties()
    for query in (lambda p: p.log_evidence, lambda p: p.predict(X).probs, ep.Posterior.loo, ep.Posterior.marginals):
        np.testing.assert_allclose(query(parts), query(whole), atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ep.Model(COINS, priors.Complexity(1)), "needs a size for each hypothesis"),
        (lambda: ep.Model(COINS, None, like.SizePrinciple()), "needs concepts that cover a known number"),
        (lambda: ep.Model(ep.Conjunctions(), priors.Weights([1])), "Weights.* does not fit"),
        (lambda: ep.Model(ep.Conjunctions), "call it"),
        (lambda: ep.Model(COINS, like.NoiseFree()), "expected a prior"),
        (lambda: like.LabelNoise(1.5), "between 0 and 1"),
        (lambda: priors.Complexity(float("nan")), "finite"),
        (lambda: priors.Weights([1, -1]), "negative"),
        (lambda: priors.Weights([0, 0]), "above zero"),
        (lambda: ep.Explicit({}), "at least one"),
        (lambda: ep.infer(ep.Model(COINS, priors.Weights([1, 2, 3])), y=[1]), "3 weights for 2"),
        (lambda: ep.infer(ep.Model(COINS, None, like.LabelNoise()), y=[1]), "definite labels"),
        (lambda: ep.infer(ep.Model(ep.Explicit({"a": 1.5})), y=[1]), "not 1.5"),
        (lambda: ep.infer(ep.Model(ep.Explicit(np.eye(2))), [2], [1]), "no column for the input 2"),
        (lambda: ep.infer(ep.Model(ep.Explicit({"a": lambda x: x[:, 0]})), np.eye(2), [1, 0]), "vectorized=True"),
        (lambda: ep.infer(ep.Model(COINS, priors.Custom(lambda h: float("nan"))), y=[1]), "NaN"),
        (lambda: ep.infer(ep.Model(COINS), y=[1], engine="fast"), "engine must be"),
        (lambda: ep.infer(ep.Model(COINS), y=[1], device="nowhere"), "cannot be used"),
        (lambda: ep.infer(ep.Model(COINS), y=[1]).predict(None, rule="best"), "rule must be"),
        (lambda: ep.infer(ep.Model(ep.Conjunctions()), X, Y).score({"Sky": "Green"}), "no value 'Green'"),
        (lambda: ep.infer(ep.Model(ep.Conjunctions()), np.eye(60), [0, 1] * 30, engine="enumerate"), "budget"),
    ],
)
def test_what_does_not_fit_says_why(make, message):
    with pytest.raises(ep.EpicurusError, match=message):
        make()


def test_every_way_to_write_a_hypothesis_agrees():
    forms = [
        ep.Explicit({"odd": lambda n: n % 2 == 1, "small": lambda n: n < 2}),
        ep.Explicit({"odd": lambda x: np.array(x) % 2, "small": lambda x: np.array(x) < 2}, vectorized=True),
        ep.Explicit({"odd": {1, 3}, "small": range(2)}),
        ep.Explicit({"odd": [0, 1, 0, 1], "small": torch.tensor([1.0, 1, 0, 0])}),
        ep.Explicit({"odd": {0: 0, 1: 1, 2: 0, 3: 1}, "small": [1, 1, 0, 0]}),
        ep.Explicit(pd.DataFrame([[0, 1, 0, 1], [1, 1, 0, 0]], ["odd", "small"])),
    ]
    for space in forms:
        posterior = ep.infer(ep.Model(space, None, like.LabelNoise(0.1)), [1, 2, 3], ["yes", "no", "yes"])
        assert posterior.marginals().to_dict() == approx({"odd": 0.9, "small": 0.1})
        assert posterior.predict([0]).probs[0, 1] == approx(0.18)


def test_functions_get_the_rows_of_a_frame():
    space = ep.Explicit({"sun": lambda day: day.Sky == "Sunny", "wind": lambda day: day["Wind"] == "Strong"})
    assert ep.infer(ep.Model(space), X, Y).marginals().tolist() == [1, 0]


def test_a_mixture_normalises_each_part():
    mixture = priors.Mixture([priors.Weights([30, 10]), priors.Uniform()], [1, 3])
    assert ep.infer(ep.Model(COINS, mixture), [], []).marginals().tolist() == approx([0.5625, 0.4375])


def test_your_own_likelihood():
    misses_half = like.Custom(lambda says: says @ torch.tensor([[1, 0], [0.5, 0.5]], dtype=torch.float64))
    posterior = ep.infer(ep.Model(ep.Explicit({"on": True, "off": False}), None, misses_half), y=[0, 0])
    assert posterior.marginals().tolist() == approx([0.2, 0.8])


def test_gradients_pass_refuted_hypotheses():
    weights = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)
    space = ep.Explicit({"never": 0.0, "fair": 0.5, "always": 1.0})
    assert torch.autograd.gradcheck(lambda w: ep.infer(ep.Model(space, priors.Weights(w)), y=[1]).log_evidence, weights)


def test_the_notebook_view_keeps_text_as_text():
    assert "<script>" not in ep.infer(ep.Model(ep.Explicit({"<script>": 0.5})), y=[1])._repr_html_()
