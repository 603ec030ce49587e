"""Leave-one-out predictions, held to really fitting without the row."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.analysis.held_out import HeldOut, random_folds
from epicurus.inference.solver import Solver

random = np.random.default_rng(3)
X = pd.DataFrame(
    {
        "dose": [0.5, 4.0, 1.5, np.nan, 7.0, 3.0, 6.5, 2.0],
        "colour": random.choice(["red", "green", "blue"], 8),
        "round": random.random(8) < 0.5,
    }
)
TWO = pd.Series(["yes", "no", "yes", "no", "no", "yes", "no", "no"])
THREE = pd.Series(list("abacbaca"))
AMOUNTS = pd.Series([1.1, 4.2, 1.3, 2.0, 6.9, 3.5, 6.1, 2.2])
PLACES = pd.DataFrame({"t": [3.0, 0, 1, 7, 4, 2, 6, 5]})
TRIALS = pd.DataFrame({"wins": [2, 0, 1, 5, 3, 1, 4, 4], "tries": [4, 3, 5, 5, 4, 3, 6, 4]})
SIZES = priors.Mixture([priors.Complexity(0.5), priors.Complexity(3.0)])
RULES = ep.Model(ep.Conjunctions(bins=2), positive="yes")
CASES = {
    "rules": (RULES, X, TWO),
    "rules with no noise": (ep.Model(ep.Conjunctions(), likelihood=like.NoiseFree()), *ep.example("enjoysport")),
    "formulas": (ep.Model(ep.Formulas(2), positive="yes"), X[["colour", "round"]], TWO),
    "trees, two classes": (ep.Model(ep.Trees(2, thresholds=3)), X, TWO),
    "trees, three classes": (ep.Model(ep.Trees(3, thresholds=3)), X, THREE),
    "trees at several resolutions": (ep.Model(ep.Trees(resolutions=[(1, 7), (3, 1)])), X, THREE),
    "trees under a mixture": (ep.Model(ep.Trees(2, thresholds=3), SIZES), X, THREE),
    "trees, numbers": (ep.Model(ep.Trees(1, thresholds=3), likelihood=like.Normal()), X, AMOUNTS),
    "subsets": (ep.Model(ep.Subsets()), PLACES.join(X["round"]), AMOUNTS),
    "segments": (ep.Model(ep.Segments()), PLACES, AMOUNTS),
    "monotone, trials": (ep.Model(ep.Monotone(4), priors.Uniform(), like.Binomial()), PLACES, TRIALS),
    "networks": (ep.Model(ep.Networks()), X[["round"]].assign(two=TWO, three=THREE), None),
    "union": (ep.Union({"rules": RULES, "trees": ep.Model(ep.Trees(1), positive="yes")}), X, TWO),
}


def refitted(model, x, y, held):
    """With the held rows moved to the end, `after` forgets their labels and keeps H."""
    order = [*np.delete(np.arange(len(x)), held), *held]
    posterior = ep.infer(model, x.iloc[order], None if y is None else y.iloc[order])
    prediction = posterior.after(len(x) - len(held)).predict(x.iloc[held])
    return prediction.probs.numpy() if posterior.classes else np.column_stack([prediction.mean, prediction.stddev])


@pytest.mark.parametrize("counts", [None, [1, 2, 1, 0, 3, 1, 1, 2]])
def test_reweighted_trees_come_close_to_fitting_without_each_row(counts):
    posterior = ep.infer(ep.Model(ep.Trees(resolutions=[(1, 2), (3, 1)])), X, AMOUNTS, counts=counts)
    estimate, exact = posterior.loo_predictions(draws=20000), posterior.loo_predictions()
    assert estimate.index.equals(exact.index)
    assert estimate.to_numpy() == approx(exact.to_numpy(), abs=0.15)
    assert posterior.predict(X.iloc[exact.index]).mean.numpy() != approx(exact["mean"].to_numpy(), abs=0.5)
    with pytest.raises(ep.EpicurusError, match="only one"):
        posterior.loo_predictions(3, draws=10)
    with pytest.raises(ep.EpicurusError, match="for regression trees"):
        ep.infer(RULES, X, TWO).loo_predictions(draws=10)


@pytest.mark.parametrize("name", CASES)
def test_each_row_is_predicted_as_a_fit_without_it_would(name):
    model, x, y = CASES[name]
    posterior = ep.infer(model, x, y)
    predictions = posterior.loo_predictions()
    assert list(predictions.columns) == (posterior.classes or ["mean", "sd"])
    for row in range(0, len(x), 3):
        assert predictions.loc[[row]].to_numpy() == approx(refitted(model, x, y, [row]), rel=1e-8, abs=1e-12)


@given(st.lists(st.sampled_from("abcd"), min_size=8, max_size=8).filter(lambda labels: len(set(labels)) > 2))
def test_trees_need_no_new_fit_for_any_labels(labels):
    model = ep.Model(ep.Trees(2, thresholds=2))
    posterior = ep.infer(model, X, labels)
    predictions = posterior.loo_predictions(budget=1)
    assert [predictions.loc[row, label] for row, label in enumerate(labels)] == approx(posterior.loo().exp().tolist())
    assert predictions.iloc[-1].tolist() == approx(posterior.after(7).predict(X[7:]).probs[0].tolist())


@pytest.mark.parametrize("name", ["trees, three classes", "trees, numbers", "subsets", "networks", "union"])
def test_one_copy_of_a_counted_row_is_left_out(name):
    model, x, y = CASES[name]
    counts = np.array([2, 1, 0, 3, 1, 1, 2, 1])
    copies = np.arange(8).repeat(counts)
    predictions = ep.infer(model, x, y, counts=counts).loo_predictions()
    assert predictions.index.tolist() == [0, 1, 3, 4, 5, 6, 7]
    for copy in (2, 3):
        expected = refitted(model, x.iloc[copies], None if y is None else y.iloc[copies], [copy])
        assert predictions.loc[[copies[copy]]].to_numpy() == approx(expected)


@pytest.mark.parametrize("rows", [[7, 2, 4], [1, 2, 3, 4, 5, 6, 7]])
def test_trees_learn_from_any_choice_of_the_rows(rows):
    problem = ep.Model(ep.Trees(2, thresholds=2)).bind(X, THREE).select(torch.tensor(rows))
    summed, listed = (Solver.within(engine=engine).solve(problem) for engine in ("auto", "enumerate"))
    assert summed.log_evidence.item() == approx(listed.log_evidence.item())


def test_folds_are_left_out_together():
    model, x, y = CASES["subsets"]
    posterior = ep.infer(model, x, y)
    predictions = posterior.loo_predictions(3)
    parts = random_folds(8, 3)
    assert sorted(np.concatenate(parts)) == list(range(8))
    for held in parts:
        assert predictions.loc[held].to_numpy() == approx(refitted(model, x, y, list(held)))
    assert posterior.loo_predictions(99).equals(posterior.loo_predictions())


def test_a_network_skips_the_rows_that_it_left_out():
    table = pd.DataFrame({"rain": [0, 1, None, 1, 0, 1], "wet": [0, 1, 1, 1, 0, 0]})
    model = ep.Model(ep.Networks(missing="drop"))
    predictions = ep.infer(model, table).loo_predictions()
    assert predictions.index.tolist() == [0, 1, 3, 4, 5]
    assert predictions.to_numpy() == approx(ep.infer(model, table.dropna()).loo_predictions().to_numpy())


def test_too_many_fits_are_refused_before_any_is_finished(monkeypatch):
    posterior = ep.infer(*CASES["subsets"])
    monkeypatch.setattr(f"{HeldOut.__module__}.numbers_of", pytest.fail)
    for budget in (1e6, 8 * (2e7 + 1)):
        with pytest.raises(ep.OverBudget, match="solving again 8 times.*use fewer folds"):
            posterior.loo_predictions(budget=budget)


def test_regression_trees_are_refused_with_the_estimate_that_works():
    posterior = ep.infer(ep.Model(ep.Trees(1, thresholds=3)), X, AMOUNTS)
    with pytest.raises(ep.OverBudget, match=r"loo_predictions\(draws=1000\)"):
        posterior.loo_predictions(budget=1e6)
    assert posterior.loo_predictions(draws=1000, budget=1e6).shape == (len(X), 2)


def test_what_cannot_be_left_out():
    posterior = ep.infer(*CASES["subsets"])
    assert posterior.after(0).loo_predictions().shape == (0, 2)
    with pytest.raises(ep.EpicurusError, match="folds"):
        posterior.loo_predictions(1)
    with pytest.raises(ep.EpicurusError, match="budget"):
        posterior.loo_predictions(budget=-1)


def test_the_rules_that_an_example_refuted():
    posterior = ep.infer(ep.Model(ep.Conjunctions()), *ep.example("enjoysport"))
    for rows in (2, 3, 4):
        before, after = (set(posterior.after(seen).version_space()) for seen in (rows - 1, rows))
        assert set(posterior.after(rows).just_refuted(99)) == before - after
    assert posterior.after(0).just_refuted() == []
