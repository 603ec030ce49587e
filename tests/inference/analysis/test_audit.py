"""Auditing learners, and the priors that they imply."""

import itertools
import math
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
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


def test_more_data_sets_on_a_process_pool_than_files_may_be_open():
    model = ep.Model(ep.Explicit({"low": 0.2, "high": 0.8}))
    datasets = [(torch.zeros(3), torch.tensor(y)) for y in itertools.product([0, 1], repeat=3)] * 20
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        with ProcessPoolExecutor(2, get_context("fork")) as pool:
            record = ep.audit_learner(model, lambda x, y: "high" if y[0] else "low", datasets, executor=pool)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [each.is_map for each in record.audits] == [y[0] == (y.sum() > 1) for _, y in datasets]
    assert len(record.counterexample[1]) == 3


class Steps(ep.Hypotheses):
    count = 4

    def encode(self, x):
        return torch.tensor(np.asarray(x), dtype=torch.float64)

    def evaluate(self, codes, x):
        return x >= codes

    def describe(self, code):
        return f"from {code[0]}"


class Thresholds(ep.Space):
    def hypotheses(self, x):
        return Steps()

    def defaults(self):
        return priors.Uniform(), like.NoiseFree()


THRESHOLDS = ep.Model(Thresholds())
PARITIES = ep.Model(ep.Explicit({"even": lambda n: n % 2 == 0, "any": True}))
EITHER = ep.Union({"steps": THRESHOLDS, "parities": PARITIES}, weights=[1, 3])


def from_the_first_positive(x, y):
    first = min((n for n, label in zip(x, y) if label), default=3)
    return f"from {first}"


def test_a_space_of_your_own():
    datasets = ep.generate(THRESHOLDS, range(4), 20, rows=2)
    assert ep.audit_learner(THRESHOLDS, from_the_first_positive, datasets).share == 1
    found = ep.implied_prior(THRESHOLDS, from_the_first_positive, [([n], [1]) for n in range(4)], bound=3)
    assert list(found.log_weights.values()) == approx([-3, -1, 1, 3])
    verdict = ep.audit(ep.infer(THRESHOLDS, [0, 3], [0, 1]), lambda n: n > 1, probe=range(4))
    assert (verdict.hypothesis.brief, verdict.probability) == ("from 2", approx(1 / 3))


def test_a_function_that_gives_numbers():
    lines = ep.Explicit({slope: lambda x, slope=slope: slope * x / 3 for slope in range(3)})
    posterior = ep.infer(ep.Model(lines, None, like.Normal(1.0)), [3, 6], [2, 4])
    assert ep.audit(posterior, lambda x: x * (1 / 3)).nats_short == approx((1 + 4) / 2)
    assert "no hypothesis agrees" in ep.audit(posterior, lambda x: x * 0.334).outside


def test_auditing_a_union():
    posterior = ep.infer(EITHER, [2, 3], [1, 1])  # Three steps fit, with 1/16 each, and "any" with 6/16.
    assert ep.audit(posterior, "from 1").nats_short == approx(math.log(6))
    everything = ep.audit(posterior, lambda n: True)
    assert (everything.hypothesis.brief, everything.probability) == ("parities: any", approx(6 / 9))
    for named in (("steps", lambda n: True), posterior.parts["steps"].map(), posterior.top(2)[1]):
        assert ep.audit(posterior, named).probability == approx(1 / 9)
    assert ep.audit(posterior, "even").nats_short == math.inf
    assert "in 'parities', no hypothesis is called 'odd'" in ep.audit(posterior, "odd").outside


def test_a_hypothesis_is_looked_for_in_its_own_family():
    union = ep.Union({"trees": ep.Model(ep.Trees(1)), "rules": NOISE_FREE}, weights=[100, 1])
    never = ep.find_s(POOL, [False] * 8)  # Its definition is None, as is that of a tree with no split.
    assert ep.audit(ep.infer(union, POOL, [False] * 8), never).hypothesis.brief == "rules: never"


def test_a_learner_and_its_prior_on_a_union():
    datasets = ep.generate(EITHER, [0, 1, 2, 3], 400)
    assert np.mean([y.tolist() == [1, 0, 1, 0] for _, y in datasets]) == approx(3 / 8, abs=0.07)
    datasets = [([0, 1], [1, 1]), ([0, 2], [0, 1]), ([1], [1]), ([2], [1])]
    assert [each.is_map for each in ep.audit_learner(EITHER, from_the_first_positive, datasets).audits] == [0, 1, 0, 0]
    found = ep.implied_prior(EITHER, from_the_first_positive, datasets, bound=3)
    assert found.margin == approx(2)  # from 2 > from 1 > from 0 > any.
    assert ep.audit_learner(found.model, from_the_first_positive, datasets).share == 1
    prior = ep.infer(found.model, [0], [1]).after(0)
    weights = np.exp(list(found.log_weights.values()))
    assert [prior.score(h).probability for h in found.log_weights] == approx(weights / weights.sum())
    with pytest.raises(ep.EpicurusError, match=r"use \.model"):
        ep.Model(Thresholds(), found.prior)


def test_generating_from_a_dict_of_columns():
    ((x, y),) = ep.generate(ep.Model(ep.Explicit({"big": lambda row: row.n > 1})), {"n": [1, 2, 3]}, 1)
    assert (x["n"].tolist(), y.tolist()) == ([1, 2, 3], [False, True, True])
