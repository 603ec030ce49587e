"""Predictions of trees for many rows: the polynomial, drawn intervals, and what is never refused."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus.inference.families.trees import backward, predictions, routing
from epicurus.inference.families.trees.many_rows.monomials import ONE, Monomials

LEVELS = {"age": [1.0, 2.0, 3.0, np.nan], "site": ["a", "b", "c", None], "wet": [0.0, 1.0]}


def table(rows, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            name: pd.Series(levels).sample(rows, replace=True, random_state=random).values
            for name, levels in LEVELS.items()
        }
    )
    return x, (x["age"] > 1) + x["wet"] * (x["site"] == "a") + random.normal(0, 0.5, rows)


def every_row(**more):
    """Each combination of the levels, and of some more for each column."""
    levels = [own + more.get(name, []) for name, own in LEVELS.items()]
    return pd.DataFrame(itertools.product(*levels), columns=list(LEVELS))


def force(monkeypatch, polynomial):
    monkeypatch.setattr(predictions.RowQueries, "_suits_polynomial", lambda *_: polynomial)


def answers(posterior, new):
    prediction = posterior.predict(new)
    if posterior.classes is None:
        return torch.stack([prediction.mean, prediction.variance])
    return torch.cat([prediction.probs.ravel(), posterior.information(new), posterior.loo()])


def labels_for(likelihood, y):
    return {like.Dirichlet: np.digitize(y, [0.5, 1.2]), like.Normal: y, like.Gamma: np.exp(y)}[type(likelihood)]


@pytest.mark.parametrize("degree", [1, 2, 6])
def test_monomials_multiply_as_their_tests_do(degree):
    x, y = table(60, seed=0)
    problem = ep.infer(ep.Model(ep.Trees(1)), x, y > 1)._problem
    tests = problem.hypotheses.tests
    monomials = Monomials.of(tests, degree)
    passes = np.vstack([tests.passes(problem.encode(every_row())), np.ones(len(every_row()), bool)])
    values = {0: ~passes[-1], ONE: passes[-1]}
    for monomial, products in enumerate(monomials.times):
        for test, product in enumerate(products):
            expected = values[monomial] & passes[test]
            assert (values.setdefault(product, expected) == expected).all()
    assert len(values) == len(monomials)


@pytest.mark.parametrize("likelihood", [like.Dirichlet(), like.Normal(), like.Gamma()], ids=repr)
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_polynomial_is_enumerations_average(monkeypatch, likelihood, depth):
    x, y = table(25, seed=depth)
    model = ep.Model(ep.Trees(depth), None, likelihood)
    fast, slow = (ep.infer(model, x, labels_for(likelihood, y), engine=engine) for engine in ("auto", "enumerate"))
    new = every_row(site=["never seen"], wet=[np.nan])
    force(monkeypatch, True)
    np.testing.assert_allclose(answers(fast, new), answers(slow, new), atol=1e-11)


@pytest.mark.parametrize("likelihood", [like.Dirichlet(), like.Normal()], ids=repr)
@pytest.mark.parametrize(("depth", "rows"), [(3, 200), (5, 40), (6, 6)])
def test_far_beyond_enumeration_the_polynomial_and_the_routes_agree(monkeypatch, likelihood, depth, rows):
    x, y = table(rows, seed=rows)
    x["dry"] = 1 - x["wet"]  # Its test joins a group of tests the other way round, and new rows tell them apart.
    posterior = ep.infer(ep.Model(ep.Trees(depth), None, likelihood), x, labels_for(likelihood, y))
    new = every_row().merge(pd.DataFrame({"dry": [0.0, 1.0]}), "cross")
    force(monkeypatch, True)
    by_polynomial = answers(posterior, new)
    force(monkeypatch, False)
    np.testing.assert_allclose(by_polynomial, answers(posterior, new), atol=1e-11)


@pytest.mark.parametrize(("classes", "concentration"), [(2, 1e-20), (3, 1e-12)])
def test_a_tiny_probability_keeps_its_digits(classes, concentration):
    x = pd.DataFrame(itertools.product(range(classes), range(2), range(2)), columns=list("abc"))
    counts = 5 + np.arange(len(x)) % 3
    new = pd.concat([x, x.assign(b=np.nan), x.assign(a=np.nan)])
    model = ep.Model(ep.Trees(2), None, like.Dirichlet(concentration))
    fast, slow = (ep.infer(model, x, x["a"], counts=counts, engine=engine) for engine in ("auto", "enumerate"))
    np.testing.assert_allclose(fast.predict(new).probs, slow.predict(new).probs, rtol=1e-10)

    refitted = ep.infer(model, x, x["a"], counts=counts - (x.index == 0), engine="enumerate")
    np.testing.assert_allclose(fast.loo_predictions()[:1], refitted.predict(x[:1]).probs, rtol=1e-10)


def test_many_rows_take_the_polynomial_and_one_row_does_not(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(5200, 6))
    posterior = ep.infer(ep.Model(ep.Trees(4, 3)), x[:200], x[:200, 0] > random.normal(size=200))
    monkeypatch.setattr(predictions.RowQueries, "_average_batch", None)
    many = posterior.predict(x[200:]).probs
    monkeypatch.undo()
    monkeypatch.setattr(predictions, "polynomial_averages", None)
    assert posterior.predict(x[-1:]).probs[0] == approx(many[-1], abs=1e-13)


@pytest.mark.parametrize("polynomial", [False, True])
def test_dropping_the_lightest_cells_changes_no_answer(monkeypatch, polynomial):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (400, 4))
    y = (x[:, 0] & x[:, 1] | x[:, 2] & ~x[:, 1]) + 2 * x[:, 0]
    fast, slow = (ep.infer(ep.Model(ep.Trees(3)), x, y, engine=engine) for engine in ("auto", "enumerate"))
    dropped = []

    def counting(weights, least, drop=backward.without_lightest):
        kept = drop(weights, least)
        dropped.append(np.count_nonzero(weights) - len(kept))
        return kept

    for module in (backward, routing):
        monkeypatch.setattr(module, "without_lightest", counting)
    force(monkeypatch, polynomial)
    np.testing.assert_allclose(fast.predict(x).probs, slow.predict(x).probs, rtol=1e-10)
    np.testing.assert_allclose(fast.importance(), slow.importance(), atol=1e-12)
    np.testing.assert_allclose(fast.marginals(), slow.marginals(), atol=1e-12)
    assert any(dropped)


def test_the_lightest_are_dropped_up_to_their_sum():
    assert backward.without_lightest(np.array([0.3, 0.0, 5.0, 0.1, 0.2]), 0.35).tolist() == [0, 2]


@pytest.mark.parametrize("likelihood", [like.Normal(), like.OneOf([like.Normal(), like.Gamma()])], ids=repr)
def test_a_drawn_interval_cuts_off_its_share_of_the_exact_prediction(likelihood):
    x, y = table(40, seed=1)
    posterior = ep.infer(ep.Model(ep.Trees(2), None, likelihood), x, 3 + y)
    prediction = posterior.predict(every_row(wet=[np.nan]).iloc[::5])
    below = prediction.cdf(torch.stack(prediction.interval(0.8, draws=3999, seed=0)))
    standard_error = np.sqrt(0.1 * 0.9 / 4000)
    assert (below - torch.tensor([[0.1], [0.9]])).abs().max() < 4 * standard_error


def test_a_row_gets_the_same_drawn_interval_among_any_others():
    x, y = table(40, seed=1)
    posterior = ep.infer(ep.Model(ep.Trees(2)), x, y)
    alone = torch.stack(posterior.predict(x).interval(draws=199, seed=0))
    among = torch.stack(posterior.predict(pd.concat([x] * 110)).interval(draws=199, seed=0))
    assert torch.equal(among, alone.repeat(1, 110))


@pytest.mark.parametrize("numeric", [False, True])
def test_only_trees_that_the_library_would_not_choose_are_refused(monkeypatch, numeric):
    x, y = table(40, seed=2)
    y = y if numeric else y > 1
    chosen = ep.infer(ep.Model(ep.Trees(work=1e6)), x, y)
    given = ep.infer(ep.Model(ep.Trees(4, 3, work=1e3)), x, y)
    monkeypatch.setattr(predictions.RowQueries, "_cost", lambda *_, **__: predictions.costs.Cost(1e15, 1e3))
    force(monkeypatch, False)
    assert chosen.loo().isfinite().all()
    assert answers(chosen, x).isfinite().all()
    assert len(chosen.explain(x[:1]).rules)
    with pytest.raises(ep.OverBudget, match=r"draws\(\).loo\(\)"):
        given.loo()
    with pytest.raises(ep.OverBudget, match=r"draws\(\).predict\(x\)"):
        answers(given, x)
    if numeric:
        with pytest.raises(ep.OverBudget, match=r"interval\(draws="):
            chosen.predict(x).interval()
