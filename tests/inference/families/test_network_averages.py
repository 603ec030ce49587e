"""Networks under every kind of prior, and in a Union, against a sum over the 25 graphs on three variables."""

import itertools
import math
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import stats
from scipy.special import logsumexp, softmax

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

NAMES = "abc"
STATES = {"a": 2, "b": 3, "c": 2}
ROWS = ((0, 0, 0), (1, 2, 1), (1, 1, 1), (0, 0, 1), (1, 2, 1), (0, 1, 0), (0, 0, 0))
TABLE = pd.DataFrame(ROWS, columns=list(NAMES))
PAIRS = list(itertools.permutations(NAMES, 2))
SUBSETS = [edges for size in range(4) for edges in itertools.combinations(PAIRS, size)]
GRAPHS = [edges for edges in SUBSETS if nx.is_directed_acyclic_graph(nx.DiGraph(list(edges)))]
HAS_EDGE = np.array([[[(parent, child) in edges for child in NAMES] for parent in NAMES] for edges in GRAPHS])
SIZES = HAS_EDGE.sum((1, 2))


@cache
def log_local(rows, child, parents, ess):
    """A Dirichlet-multinomial for each state of the parents, of the rows in their given order. K2 has no `ess`."""
    alpha = 1.0 if ess is None else ess / math.prod(STATES[name] for name in (child, *parents))
    tables = {}
    for row in rows:
        cells = dict(zip(NAMES, row))
        tables.setdefault(tuple(cells[name] for name in parents), np.zeros(STATES[child], int))[cells[child]] += 1
    total = 0.0
    for counts in tables.values():
        orders = math.factorial(counts.sum()) / math.prod(map(math.factorial, counts))
        total += stats.dirichlet_multinomial.logpmf(counts, [alpha] * len(counts), counts.sum()) - math.log(orders)
    return total


def parents_of(child, edges):
    return tuple(parent for parent, end in edges if end == child)


def log_likelihoods(rows, ess):
    return np.array([sum(log_local(rows, child, parents_of(child, edges), ess) for child in NAMES) for edges in GRAPHS])


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize(("likelihood", "ess"), [(like.BDeu(2.5), 2.5), (like.K2(), None)])
def test_the_discrete_scores_are_dirichlet_multinomials(likelihood, ess, engine):
    posterior = ep.infer(ep.Model(ep.Networks(), None, likelihood), TABLE, engine=engine)
    expected = log_likelihoods(ROWS, ess)
    assert [posterior.score(edges).log_likelihood for edges in GRAPHS] == approx(expected, abs=1e-11)
    assert posterior.log_evidence.item() == approx(logsumexp(expected) - math.log(25), abs=1e-11)


def test_bge_is_a_students_regression_for_each_variable():
    weight, extra = 2.5, 3.5
    table = TABLE + np.random.default_rng(0).normal(size=TABLE.shape)
    z = (table - table.mean()) / table.std(ddof=0)
    scale = weight * (extra - 1) / (weight + 1)

    def log_column(child, parents):
        design = z[list(parents)].to_numpy()
        degrees = extra + len(parents) + 1
        shape = (np.eye(len(z)) + 1 / weight + design @ design.T / scale) * scale / degrees
        return stats.multivariate_t(None, shape, degrees).logpdf(z[child]) - len(z) * np.log(table[child].std(ddof=0))

    expected = [sum(log_column(child, parents_of(child, edges)) for child in NAMES) for edges in GRAPHS]
    posterior = ep.infer(ep.Model(ep.Networks(), None, like.BGe(weight, extra)), table)
    assert [posterior.score(edges).log_likelihood for edges in GRAPHS] == approx(expected, abs=1e-10)
    assert posterior.log_evidence.item() == approx(logsumexp(expected) - math.log(25), abs=1e-10)


def by_squared_size(h):
    return -(h.size**2)


class BySquaredSize(priors.Edges):
    def bind(self, problem):
        return lambda codes: -(problem.hypotheses.size(codes) ** 2)


class TwiceTheRows(like.BDeu):
    def bind(self, hypotheses, labels):
        return like.BDeu(2 * self.ess).bind(hypotheses, labels)


EXPERT = priors.Edges({("a", "c"): 0.9}, forbidden=[("b", "a")])
BY_EXPERT = softmax(np.where(HAS_EDGE[:, 1, 0], -np.inf, HAS_EDGE[:, 0, 2] * np.log(9)))
SQUARED = softmax(-(SIZES**2.0))
MIXTURE = priors.Mixture([EXPERT, priors.Complexity(2.0), priors.Custom(by_squared_size)], [1, 2, 1])
MIXED = (BY_EXPERT + 2 * softmax(-2.0 * SIZES) + SQUARED) / 4
CASES = {
    "mixture": (MIXTURE, like.BDeu(2.5), MIXED, 2.5),
    "custom": (priors.Custom(by_squared_size), like.K2(), SQUARED, None),
    "redefined prior": (BySquaredSize(), like.BDeu(2.5), SQUARED, 2.5),
    "redefined likelihood": (EXPERT, TwiceTheRows(1.25), BY_EXPERT, 2.5),
}
NEW = pd.DataFrame({"a": [0, 1], "c": [0, 1]})


def model_of(name):
    prior, likelihood, _, _ = CASES[name]
    return ep.Model(ep.Networks(), prior, likelihood)


def joint(shares, rows=ROWS):
    """P(graph, rows), summed over some of the cases with these prior shares."""
    return sum(share * CASES[name][2] * np.exp(log_likelihoods(rows, CASES[name][3])) for name, share in shares.items())


def expected_loo(shares):
    return [math.log(joint(shares).sum() / joint(shares, ROWS[:i] + ROWS[i + 1 :]).sum()) for i in range(len(ROWS))]


def expected_prediction(shares):
    masses = np.array([[joint(shares, (*ROWS, (a, b, c))).sum() for b in range(3)] for a, c in NEW.to_numpy().tolist()])
    return masses / masses.sum(1, keepdims=True)


def expected_edges(shares):
    return np.tensordot(joint(shares) / joint(shares).sum(), HAS_EDGE, 1)


def check_exact_queries(posterior, shares):
    assert posterior.log_evidence.item() == approx(math.log(joint(shares).sum()), abs=1e-10)
    np.testing.assert_allclose(posterior.marginals(), expected_edges(shares), atol=1e-10)
    np.testing.assert_allclose(posterior.loo(), expected_loo(shares), atol=1e-10)
    prediction = posterior.predict(NEW)
    assert prediction.classes == [0, 1, 2]
    np.testing.assert_allclose(prediction.probs, expected_prediction(shares), atol=1e-10)


def check_own_queries(posterior, shares):
    drawn = posterior.draws(2000, seed=0)
    predicted = ep.Estimate(drawn.predict(NEW).probs, drawn.standard_error(NEW))
    for estimate, truth in ((drawn.loo(), expected_loo(shares)), (predicted, expected_prediction(shares))):
        assert (abs(estimate.value.numpy() - truth) < 4 * estimate.standard_error.numpy()).all()
        assert estimate.standard_error.max() < 0.03
    chances = expected_edges(shares)
    likely = {(NAMES[i], NAMES[j]): chances[i, j] for i, j in np.argwhere(chances >= 0.1)}
    assert {edge[:2]: edge.strength for edge in posterior.drawing(0.1).edges} == approx(likely)


@pytest.mark.parametrize(("name", "engine"), [*((name, "auto") for name in CASES), ("mixture", "enumerate")])
def test_every_query_under_any_prior(name, engine):
    posterior = ep.infer(model_of(name), TABLE, engine=engine)
    check_exact_queries(posterior, {name: 1})
    check_own_queries(posterior, {name: 1})


def test_every_query_on_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        model = ep.Model(ep.Networks(), MIXTURE, like.BDeu(2.5))
        posterior = ep.infer(model, TABLE, executor=pool)
        check_exact_queries(posterior, {"mixture": 1})
        check_own_queries(posterior, {"mixture": 1})


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_every_query_in_a_union(engine):
    shares = {"mixture": 0.25, "custom": 0.75}
    posterior = ep.infer(ep.Union({name: model_of(name) for name in shares}, shares), TABLE, engine=engine)
    check_exact_queries(posterior, shares)
    check_own_queries(posterior.parts["mixture"], {"mixture": 1})
    name, edges = posterior.map().definition
    assert {edge[:2] for edge in posterior.map().drawing().edges} == edges
    np.testing.assert_allclose(posterior.predict(NEW, "map").probs, posterior.parts[name].predict(NEW, "map").probs)


def test_a_continuous_prediction_averages_whole_rows_over_the_parts():
    table = TABLE + np.random.default_rng(0).normal(size=TABLE.shape)
    parts = {"mixed": ep.Model(ep.Networks(), MIXTURE), "empty": ep.Model(ep.Networks(0), None, like.BGe(3.0, 4.0))}
    posterior = ep.infer(ep.Union(parts), table)
    values = np.sinh(np.linspace(-6, 6, 201))
    rows = pd.DataFrame({"a": 2.0, "b": values, "c": -1.0})
    density = 0
    for name, log_priors in (("mixed", np.log(MIXED)), ("empty", [0.0])):
        problem = parts[name].bind(table)
        codes = torch.tensor([problem.hypotheses.find(edges) for edges in GRAPHS[: len(log_priors)]])
        log_rows = problem.predictive(codes, problem.encode(rows))[..., 0] + problem.log_likelihood(codes)[:, None]
        density = density + np.exp(log_priors) @ log_rows.exp().numpy()
    masses = density * np.hypot(1, values)
    assert posterior.predict(rows[["a", "c"]][:1]).mean.item() == approx(masses @ values / masses.sum(), abs=1e-8)


def drawn_tables(likelihood, table, n):
    """Tables drawn under the graph b -> a, and the distribution that they come from."""
    problem = ep.Model(ep.Networks(), None, likelihood).bind(table)
    distribution = problem.bound_likelihood.distribution(torch.tensor(problem.hypotheses.find([("b", "a")])), problem.x)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return distribution.sample((n,)), distribution


def test_a_graph_draws_discrete_tables_as_often_as_it_scores_them():
    tables, distribution = drawn_tables(like.BDeu(3.0), TABLE[["a", "b"]][:2], 1500)
    seen = Counter(tuple(table.flatten().tolist()) for table in tables)
    chances = [distribution.log_prob(torch.tensor(cells).view(2, 2)).exp().item() for cells in seen]
    assert sum(chances) == approx(1)
    assert stats.chisquare(list(seen.values()), np.multiply(chances, 1500)).pvalue > 0.01


def test_a_graph_draws_continuous_tables_from_its_prior():
    tables, _ = drawn_tables(like.BGe(2.0, 3.0), TABLE[["a", "b"]][:2], 1500)
    # With every edge there, a row and the difference of two rows are Student's in any direction.
    for direction in ([1.0, 0.0], [0.0, 1.0], [0.6, 0.8]):
        first, second = (tables.numpy() @ direction).T
        assert stats.kstest(first, stats.t(4, scale=math.sqrt(2 / 4)).cdf).pvalue > 0.01
        assert stats.kstest(first - second, stats.t(4, scale=math.sqrt(2 * (4 / 3) / 4)).cdf).pvalue > 0.01
