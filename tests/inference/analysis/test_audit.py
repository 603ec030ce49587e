"""Auditing learners, and the priors that they imply."""

import itertools
import math

import networkx as nx
import pandas as pd
from contract_cases import MEASURED
from pytest import approx
from sklearn.tree import DecisionTreeClassifier

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

X, Y = ep.example("enjoysport")
NOISE_FREE = ep.Model(ep.Conjunctions(), None, like.NoiseFree())
POOL = pd.DataFrame(itertools.product("ab", repeat=3), columns=list("uvw")).astype("category")


def test_auditing_find_s_and_functions():
    posterior = ep.infer(NOISE_FREE, X, Y)
    assert ep.audit(posterior, ep.find_s(X, Y)).is_map
    short = ep.audit(posterior.with_prior(priors.Complexity(1.5)), ep.find_s(X, Y))
    assert (short.is_map, short.nats_short) == (False, approx(3))
    sunny = ep.audit(posterior, lambda day: day.Sky == "Sunny")
    assert (sunny.hypothesis.definition, sunny.probability) == ({"Sky": "Sunny"}, approx(1 / 6))
    assert ep.audit(posterior, lambda day: "yes").nats_short == math.inf
    assert "no hypothesis agrees" in ep.audit(posterior, lambda day: day.Sky != "Rainy").outside


def test_auditing_a_scikit_learn_tree_and_a_graph():
    x, y = ep.example("penguins")
    x, y = x.dropna()[["island", "sex", "flipper_length_mm"]], y[x.dropna().index]
    fitted = DecisionTreeClassifier(max_depth=2, random_state=0).fit(pd.get_dummies(x), y)
    verdict = ep.audit(ep.infer(ep.Model(ep.Trees(2, 100)), x, y), fitted)
    assert (verdict.hypothesis(x) == fitted.predict(pd.get_dummies(x))).all()
    assert 0 <= verdict.nats_short < 30
    assert "flipper_length_mm <= 206.5" in ep.audit(ep.infer(ep.Model(ep.Trees(2, 1)), x, y), fitted).outside
    assert "deeper" in ep.audit(ep.infer(ep.Model(ep.Trees(1, 100)), x, y), fitted).outside
    graphs = ep.infer(ep.Model(ep.Networks(1)), MEASURED)
    assert ep.audit(graphs, graphs.map().to_networkx()).is_map
    assert "cycle" in ep.audit(graphs, nx.DiGraph([("z", "round"), ("round", "z")])).outside


def test_a_learner_over_many_data_sets():
    datasets = ep.generate(NOISE_FREE, POOL, 40, rows=6)
    assert ep.audit_learner(NOISE_FREE, ep.find_s, datasets).share == 1
    general = ep.Model(ep.Conjunctions(), priors.Complexity(1.0), like.NoiseFree())
    record = ep.audit_learner(general, ep.find_s, datasets)
    assert 0 < record.share < 1
    assert len(record.counterexample[0]) == 1
    assert not ep.audit(ep.infer(general, *record.counterexample), ep.find_s(*record.counterexample)).is_map


def test_find_s_prefers_specific_hypotheses():
    datasets = [
        (POOL.iloc[list(rows)], [True] * len(rows)) for n in (0, 1, 2) for rows in itertools.combinations(range(8), n)
    ]
    found = ep.implied_prior(NOISE_FREE, ep.find_s, datasets)
    assert found.margin == approx(20 / 4)
    assert found.table().groupby("size")["log_weight"].mean().tolist() == approx([-10, -5, 0, 5, 10])
    model = ep.Model(ep.Conjunctions(), found.prior, like.NoiseFree())
    assert all(ep.infer(model, *data).map() == ep.find_s(*data) for data in datasets)


def test_ties_and_contradictions():
    model = ep.Model(ep.Explicit({"low": 0.2, "high": 0.8}))
    datasets = [([0] * len(y), y) for y in ([1, 0], [0, 1], [1, 1], [0, 0])]
    by_first = ep.implied_prior(model, lambda x, y: "high" if y[0] else "low", datasets)
    assert repr(by_first) == "A MAP learner only by ties"
    perverse = ep.implied_prior(model, lambda x, y: "low" if all(y) else "high", datasets)
    assert (perverse.margin < 0, perverse.conflicts, perverse.bound_matters) == (True, [2, 3], False)
    assert ep.implied_prior(NOISE_FREE, lambda x, y: None, [(X, Y)]).conflicts == [0]
