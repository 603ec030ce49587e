"""Comparisons and the penalty path."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from contract_cases import CASES, MEASURED, NUMBERS, PLACES
from pytest import approx
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

X, Y = ep.example("enjoysport")
NOISE_FREE = ep.Model(ep.Conjunctions(), None, like.NoiseFree())


def test_a_comparison_across_families():
    models = {
        "rules": NOISE_FREE,
        "short rules": ep.Model(ep.Conjunctions(), priors.Complexity(2.0), like.NoiseFree()),
        "trees": ep.Model(ep.Trees(2)),
        "refuted": ep.Model(ep.Explicit({"never": False})),
    }
    table = ep.compare(models, X, Y)
    alone = [ep.infer(model, X, Y) for model in list(models.values())[:3]]
    evidence, loo = np.array([p.log_evidence.item() for p in alone]), np.stack([p.loo() for p in alone])
    assert isinstance(table, pd.DataFrame)
    assert list(table.index) == list(models)
    assert table["log_evidence"].tolist()[:4] == approx([*evidence, -math.inf])
    weights = np.exp(evidence) / np.exp(table["log_evidence"]).sum()
    assert table["probability"].tolist()[:4] == approx([*weights, 0])
    assert table["loo"].tolist()[:3] == approx(loo.sum(1))
    assert table["entropy"].tolist()[:3] == approx([p.entropy() for p in alone])
    assert table.loc["rules", ["map_log_likelihood", "map_log_prior"]].tolist() == approx([0, -math.log(973)])
    assert "empty from row 1" in table.loc["refuted", "note"]
    three = ep.compare(dict(itertools.islice(models.items(), 3)), X, Y)
    assert three["loo_se"].tolist() == approx(2 * np.std(loo - loo[loo.sum(1).argmax()], axis=1, ddof=1))
    each = np.stack([p.predict(X).probs[:, 1] for p in alone])
    assert three.predict(X).probs[:, 1].tolist() == approx(three["probability"].to_numpy() @ each)
    assert pickle.loads(pickle.dumps(three)).spread(X)["range"].tolist() == approx(np.ptp(each, axis=0))


def test_models_with_other_trials_do_not_share_counts():
    models = {trials: ep.Model(ep.Explicit({"fair": 0.5}), None, like.Binomial(trials)) for trials in (2, 9)}
    models[9] = ep.Model(models[2].space, None, models[9].likelihood)
    assert ep.compare(models, [0], [1])["log_evidence"].tolist() == approx(np.log([2 / 4, 9 / 512]))


def test_a_cell_over_budget_is_empty_with_its_reason():
    table = ep.compare({"graphs": ep.Model(ep.Networks())}, MEASURED, budget=2e3)
    assert np.isfinite(table.loc["graphs", "log_evidence"])
    assert np.isnan(table.loc["graphs", "loo"])
    assert "no loo" in table.loc["graphs", "note"]
    table = ep.compare({"fits": ep.Model(ep.Trees(1)), "huge": ep.Model(ep.Trees(9, 31))}, *ep.example("penguins"))
    assert np.isnan(table.loc["huge", "log_evidence"])
    assert "smaller max_depth" in table.loc["huge", "note"]


def test_an_average_of_numbers_is_a_ratio_of_evidences():
    units = like.Normal(location=5, scale=2)
    models = {"flat": ep.Model(ep.Segments(1), None, units), "trees": ep.Model(ep.Trees(2), None, units)}
    table = ep.compare(models, PLACES, NUMBERS)
    more = ep.compare(models, [*PLACES, 4], [*NUMBERS, 6.5])
    assert table.predict([4]).log_prob([6.5]).item() == approx(more.average.log_evidence - table.average.log_evidence)
    assert table.predict([4]).mean.item() == approx(table.spread([4]).iloc[0, :2] @ table["probability"])


@pytest.mark.parametrize(
    ("first", "second", "y"),
    [
        (ep.Model(ep.Subsets()), ep.Model(ep.Trees(1)), NUMBERS),
        (ep.Model(ep.Trees(1)), ep.Model(ep.Networks()), NUMBERS),
        (ep.Model(ep.Segments(), None, like.Poisson()), ep.Model(ep.Segments()), PLACES),
        (ep.Model(ep.WeightGrid(nn.Linear(1, 1), [-1, 1]), None, like.Hinge()), ep.Model(ep.Monotone()), NUMBERS > 5),
        (ep.Model(ep.Conjunctions(), positive=4), ep.Model(ep.Trees(1)), PLACES),
    ],
)
def test_evidences_of_different_things_are_refused(first, second, y):
    with pytest.raises(ep.EpicurusError, match="cannot be compared"):
        ep.compare({"first": first, "second": second}, PLACES, y)


@pytest.mark.parametrize(
    "name",
    [
        "conjunction grid, unknown noise",
        "conjunction covers, known noise",
        "conjunction covers, noise-free",
        "table of probabilities",
        "trees, depth 3",
        "networks, interventions",
        "subsets",
        "formulas, by truth table",
        "segments of counts",
        "smooth, absolute",
    ],
)
def test_the_path_is_the_upper_envelope_of_all_hypotheses(name, monkeypatch):
    case = CASES[name]
    for target, value in case.patch.items():
        monkeypatch.setattr(target, value)
    path = ep.penalty_path(case.model, case.x, case.y)
    problem = path.at(0).map().problem
    codes = torch.cat(list(problem.hypotheses.blocks()))
    sizes, fits = problem.hypotheses.size(codes), problem.log_likelihood(codes)
    table = path.table()
    assert table["from"].tolist() == [0, *path.breakpoints] == sorted(set(table["from"]))
    for start, stop, _, size, fit, log_evidence in table.itertuples(index=False):
        for nats in (start, min(stop, 1e3)):
            assert fit - nats * size == approx((fits - nats * sizes).max().item(), abs=1e-8)
        assert log_evidence == approx((fits + (-start * sizes).log_softmax(0)).logsumexp(0).item(), abs=1e-9)
    grid = [0, 0.5, 3]
    assert path.best(grid).log_evidence.item() == approx(path.log_evidence(grid).max())
    assert path.average(grid).weights.tolist() == approx(
        torch.tensor(path.log_evidence(grid).tolist()).softmax(0).tolist(), abs=1e-6
    )


def test_the_command(command, tmp_path):
    x = np.linspace(0, 1, 60)
    pd.DataFrame({"dose": x, "effect": x**2 + np.random.default_rng(0).normal(0, 0.1, 60)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    status, out, _ = command("compare", tmp_path / "t.csv", "--predict", tmp_path / "t.csv")
    assert status == 0
    assert out.split("MAP\n")[1].startswith(("monotone", "smooth"))
    assert "The mean by each model" in out
    assert '"conjunctions, uniform"' in command("compare", "--example", "enjoysport", "--json")[1]


def test_the_plotted_evidence_covers_the_whole_path():
    path = ep.penalty_path(ep.Model(ep.Trees(2)), *ep.example("penguins"))
    nats, evidence = path.plot().figure.axes[-1].lines[0].get_data()
    assert nats[-1] > path.table()["from"].max() > 100
    assert evidence[-1] == approx(path.at(nats[-1]).log_evidence.item())
