"""On its rarer paths too, each structured engine equals enumeration, and enumeration equals stock Pyro."""

import math
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from contract_cases import CASES
from pyro.infer import TraceEnum_ELBO, infer_discrete
from scipy.stats import chisquare

import epicurus as ep
from epicurus.inference.resources import Resources


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in CASES[request.param].patch.items():
            patch.setattr(name, value)
        yield CASES[request.param]


@pytest.fixture(scope="module")
def fast(case):
    posterior = ep.infer(case.model, case.x, case.y)
    assert posterior.engine == case.engine
    return posterior


@pytest.fixture(scope="module")
def slow(case):
    posterior = ep.infer(case.model, case.x, case.y, engine="enumerate")
    assert posterior.engine == "enumerate"
    return posterior


def test_size_and_evidence(fast, slow):
    assert type(fast.size) is int
    assert fast.size == slow.size
    assert fast.log_evidence.dtype == torch.float64
    assert fast.log_evidence.shape == ()
    close(fast.log_evidence, slow.log_evidence)


def test_stock_pyro_agrees(case, fast):
    elbo = TraceEnum_ELBO(max_plate_nesting=1)
    close(-elbo.loss(case.model, lambda *data: None, case.x, case.y), fast.log_evidence)
    index = infer_discrete(case.model, first_available_dim=-2, temperature=0)(case.x, case.y)
    best = case.model.bind(case.x, case.y).hypothesis(index)
    close(fast.score(best).log_joint, fast.score(fast.map()).log_joint)


def test_the_prior_sums_to_one(case, fast):
    problem = case.model.bind(case.x, case.y)
    prior = problem.bind_prior()
    log_weights = torch.cat([prior(codes) for codes in problem.hypotheses.blocks()])
    best = fast.map()
    shift = fast.score(best).log_prior - prior(best.codes).item()
    close((log_weights + shift).exp().sum(), 1)


def test_best_hypotheses(fast, slow):
    ours, theirs = fast.top(25), slow.top(25)
    assert len(set(ours)) == len(ours) == len(theirs)
    for field in ("log_joint", "probability"):
        close([getattr(fast.score(h), field) for h in ours], [getattr(slow.score(h), field) for h in theirs])
    close([slow.score(h).log_prior for h in ours], [fast.score(h).log_prior for h in ours])
    assert fast.map() == ours[0]
    assert fast.map().size == slow.map().size
    assert fast.ties() == slow.ties()
    close(fast.score(fast.maximum_likelihood()).log_likelihood, slow.score(slow.maximum_likelihood()).log_likelihood)


def test_a_definition_finds_its_hypothesis(fast):
    for h in fast.top(5):
        assert fast.hypothesis(h.definition).code == h.code


def test_predictions(case, fast, slow):
    ours, theirs = fast.predict(case.x_new), slow.predict(case.x_new)
    if fast.classes is None:
        close(ours.mean, theirs.mean)
        close(ours.variance, theirs.variance)
        values = theirs.mean.round() + (theirs.mean > 1)
        close(ours.log_prob(values), theirs.log_prob(values))
        np.testing.assert_allclose(ours.cdf(values), theirs.cdf(values), atol=1e-8)
        quantile = ours.icdf(0.8)
        assert (theirs.cdf(quantile) > 0.8 - 1e-8).all()
        assert (theirs.cdf(quantile - 1e-4 * theirs.stddev) < 0.8).all()
    else:
        assert ours.probs.shape == (len(case.x_new), len(fast.classes))
        close(ours.probs, theirs.probs)
        assert torch.equal(ours.probs == 0, theirs.probs == 0)
        if isinstance(case.model.space, ep.Formulas) and np.any(pd.isna(case.x_new)):
            with pytest.raises(ep.EpicurusError, match="missing or new value"):
                fast.information(case.x_new)
            close(fast.information(case.x), slow.information(case.x))
        elif case.y is not None:
            close(fast.information(case.x_new), slow.information(case.x_new))
    assert len(fast.map()(case.x_new)) == len(case.x_new)
    assert fast.predict(case.x_new, "gibbs", seed=0).batch_shape == (len(case.x_new),)
    assert fast.predict(case.x_new[:0]).batch_shape == (0,)


def test_marginals_and_entropy(fast, slow):
    pd.testing.assert_frame_equal(pd.DataFrame(fast.marginals()), pd.DataFrame(slow.marginals()), rtol=0, atol=1e-9)
    close(fast.entropy(), slow.entropy())


def test_leave_one_out(fast, slow):
    close(fast.loo(), slow.loo())


def test_the_last_label_left_out_is_the_last_step_of_the_history(case, fast, slow):
    before = fast.after(fast.rows - 1)
    close(before.log_evidence, slow.after(fast.rows - 1).log_evidence)
    if fast.evidence_kind.startswith("unnormalised"):
        close(fast.loo()[-1], before.predict(case.x[-1:]).logits[0, fast.classes.index(case.y[-1])])
    else:
        close(fast.loo()[-1], fast.log_evidence - before.log_evidence)
    assert before.size == fast.size
    close(fast.after(0).log_evidence, 0)


def test_update_is_infer_on_all_the_rows(case, fast):
    head, tail = (
        [None if data is None else data[part] for data in (case.x, case.y)] for part in (slice(-2), slice(-2, None))
    )
    first = ep.infer(case.model, *head)
    evidence = first.log_evidence
    close(first.update(*tail).log_evidence, fast.log_evidence)
    assert first.log_evidence == evidence


def test_samples_fit_the_posterior(fast, slow):
    draws = fast.sample(4000, seed=1)
    assert [h.code for h in draws[:50]] == [h.code for h in fast.sample(4000, seed=1)[:50]]
    seen = Counter(h.code for h in draws)
    problem = slow.map().problem
    codes = torch.cat(list(problem.hypotheses.blocks()))
    probabilities = torch.add(*problem.log_terms(codes, problem.bind_prior())).softmax(0).numpy()
    counts = np.array([seen[tuple(code)] for code in codes.tolist()])
    assert counts[probabilities > 0].sum() == len(draws)
    # Rare hypotheses are pooled, most probable first, so that each cell expects at least 1 in 100 draws.
    order = np.argsort(-probabilities)[: np.count_nonzero(probabilities)]
    cell = np.minimum(np.cumsum(probabilities[order]) - probabilities[order], 0.98) // 0.01
    cell = np.unique(cell, return_inverse=True)[1]
    expected = np.bincount(cell, probabilities[order]) * len(draws)
    assert len(expected) > 1
    assert chisquare(np.bincount(cell, counts[order]), expected).pvalue > 1e-4


def test_any_refusal_of_a_query_would_name_the_estimate_from_draws(case, monkeypatch):
    asked = {}
    monkeypatch.setattr(Resources, "check", lambda self, job, advice, *cost, **costs: asked.update({job: advice}))
    monkeypatch.setattr("epicurus.inference.enumeration.WORTH_COUNTING", 0)
    posterior = ep.infer(case.model, case.x, case.y)
    assert posterior.log_evidence.isfinite()
    afforded_by_learning = set(asked)
    posterior.loo()
    assert posterior.predict(case.x_new).mean is not None
    assert not {job: asked[job] for job in asked.keys() - afforded_by_learning if "draws(" not in asked[job]}


def test_it_prints_and_pickles(case, fast):
    assert str(fast.map()) in repr(fast)
    assert "<table>" in fast._repr_html_()
    if "<lambda>" not in repr(case.model.prior):
        copy = pickle.loads(pickle.dumps(fast))
        assert copy.map() == fast.map()
        assert math.isclose(copy.entropy(), fast.entropy())
