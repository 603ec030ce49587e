"""A mixture of priors: one H under the summed prior, also where H cannot be listed."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import Oracle, close
from scipy.special import entr

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


@pytest.fixture
def never_listed(monkeypatch):
    """Treat H as too large to list, so that an answer must come from the parts' best hypotheses."""

    def refuse(engine):
        raise ep.OverBudget("too many")

    monkeypatch.setattr("epicurus.inference.unions.mixture.QUICKLY_LISTED", 0)
    monkeypatch.setattr("epicurus.inference.unions.mixture.MixtureEngine._listed", property(refuse))


def test_the_map_of_the_sum_is_the_map_of_neither_part(never_listed):
    prior = priors.Mixture([priors.Weights([0.6, 0.4, 0]), priors.Weights([0, 0.4, 0.6])])
    posterior = ep.infer(ep.Model(ep.Explicit({"a": 0.5, "b": 0.5, "c": 0.5}), prior), y=[1])
    assert [h.definition for h in posterior.top()] == ["b", "a", "c"]
    assert posterior.ties() == 1
    close(posterior.marginals(), [0.3, 0.4, 0.3])
    close(posterior.entropy(), entr([0.3, 0.4, 0.3]).sum())


def test_a_prior_that_the_data_refutes_still_counts_in_leave_one_out():
    prior = priors.Mixture([priors.Weights([1, 0]), priors.Weights([0, 1])], [3, 1])
    posterior = ep.infer(ep.Model(ep.Explicit({"heads": 1.0, "fair": 0.5}), prior), y=[1, 1, 0])
    close(posterior.score("heads").log_prior, np.log(0.75))
    close(posterior.loo().exp(), [0.5, 0.5, (1 / 32) / (3 / 4 + 1 / 16)])


@given(seed=st.integers(0, 10**6), nats=st.sampled_from([0.0, 0.5, 3.0]), share=st.sampled_from([0.02, 0.5, 0.98]))
def test_proved_answers_are_those_of_brute_force(never_listed, seed, nats, share):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.integers(0, 2, (12, 4)))
    y = np.r_[0, 1, (x[0] ^ x[1] ^ (random.random(12) < 0.2))[2:]]
    model = ep.Model(ep.Trees(2), priors.Mixture([priors.Cart(0.9, 0.5), priors.Complexity(nats)], [share, 1 - share]))
    Oracle(model, x, y).hold(ep.infer(model, x, y), x[:2])


def test_on_more_trees_than_could_ever_be_listed():
    x, y = ep.example("penguins")
    each = [priors.Cart(), priors.Complexity(6.0)]
    posterior = ep.infer(ep.Model(ep.Trees(5, 5), priors.Mixture(each, [1, 9999])), x, y)
    alone = list(posterior.with_priors(each))
    joints = torch.stack([part.log_evidence for part in alone]).exp().numpy() * [0.0001, 0.9999]
    weights = joints / joints.sum()
    assert posterior.size > 1e30
    assert 0.01 < weights[0] < 0.99
    close(posterior.log_evidence, np.log(joints.sum()))
    close(
        posterior.predict(x[:4]).probs, sum(weight * part.predict(x[:4]).probs for weight, part in zip(weights, alone))
    )

    def probability(h):
        return weights @ [part.score(h).probability for part in alone]

    best = posterior.map()
    close(posterior.score(best).probability, probability(best))
    assert probability(best) >= max(probability(h) for part in alone for h in part.top(30)) * (1 - 1e-9)


def test_what_cannot_be_proved_is_refused_with_its_bounds(never_listed, monkeypatch):
    monkeypatch.setattr("epicurus.inference.unions.mixture.DEEPEST_FOR_COUNTS", 16)
    x, y = ep.example("enjoysport")
    model = ep.Model(
        ep.Conjunctions(), priors.Mixture([priors.Uniform(), priors.Complexity(1.0)]), like.LabelNoise(0.3)
    )
    with pytest.raises(ep.OverBudget, match="Union") as refusal:
        ep.infer(model, x, y).entropy()
    low, high = (float(word.strip(",")) for word in str(refusal.value).split()[5:8:2])
    assert low < entr(Oracle(model, x, y).chances).sum() < high


def test_gradients_reach_the_weights_and_the_priors():
    x, y = ep.example("enjoysport")

    def log_evidence(weights, nats):
        prior = priors.Mixture([priors.Cart(), priors.Complexity(nats)], weights)
        return ep.infer(ep.Model(ep.Trees(2), prior), x, y).log_evidence

    settings = torch.tensor([2.0, 1.0]).double().requires_grad_(), torch.tensor(0.5).double().requires_grad_()
    assert torch.autograd.gradcheck(log_evidence, settings)


def test_a_subclass_that_changes_the_sum_is_taken_whole():
    class Sharpened(priors.Mixture):
        def bind(self, problem):
            summed = super().bind(problem)
            return lambda codes: 2 * summed(codes)

    inner = Sharpened([priors.Weights([1, 3]), priors.Weights([1, 1])])  # (3, 5) / 8, squared: (9, 25) / 34.
    model = ep.Model(ep.Explicit({"a": 0.5, "b": 0.5}), priors.Mixture([inner, priors.Uniform()]))
    close(ep.infer(model, y=[1]).marginals(), [13 / 34, 21 / 34])
