"""What only a long series needs: ceilings on whole sequences, and equal labels that share their terms."""

import numpy as np
import pytest
import torch

import epicurus as ep
from epicurus import likelihoods as like
from epicurus.inference.families.curves.segments.count_ratios import ChangedLabels

SUMS = "epicurus.inference.families.curves.segments.sums"


def series(kind, rows, seed=0):
    random = np.random.default_rng(seed)
    noise = random.normal(size=rows)
    y = {
        "steady": noise,
        "steps": noise + 4 * (np.arange(rows) // 17 % 2),
        "trend": noise + np.arange(rows) / 5,
        "drift": noise.cumsum(),
        "wild": np.where(np.arange(rows) == rows // 2, 1e6, noise),
        "tied": (noise > 1).astype(float) * 2.5,
    }
    return np.arange(rows), y[kind]


@pytest.mark.parametrize("kind", ["steady", "steps", "trend", "drift", "wild", "tied"])
@pytest.mark.parametrize("labelled", [60, 25])
def test_no_sum_is_above_its_ceiling(kind, labelled):
    sums = ep.infer(ep.Model(ep.Segments()), *series(kind, 60)).after(labelled)._engine.sums
    for number, sequence in enumerate(sums.sequences):
        for length in (1, 7, 30, 60):
            assert (sequence.log_ceilings(sums.log_odds.numpy(), length) > sums.after[number][:, 0].numpy()).all()


@pytest.mark.parametrize("kind", ["steady", "drift", "wild"])
def test_sequences_that_are_skipped_change_no_answer(kind, monkeypatch):
    x, y = series(kind, 400)
    whole = ep.infer(ep.Model(ep.Segments()), x, y)
    monkeypatch.setattr(f"{SUMS}.SHORTEST_STRETCH", 200)
    monkeypatch.setattr(f"{SUMS}.FEWEST_STRETCHES", 2)
    quick = ep.infer(ep.Model(ep.Segments()), x, y)
    assert len(quick._engine.sums.after) < len(whole._engine.sums.after)
    assert quick.log_evidence.item() == pytest.approx(whole.log_evidence.item(), rel=1e-14)
    assert list(map(str, quick.top(3))) == list(map(str, whole.top(3)))
    np.testing.assert_allclose(quick.marginals(), whole.marginals(), atol=1e-14)
    for query in (lambda each: each.predict([3, 200]).log_prob([0.0, 1e4]), lambda each: each.loo()):
        np.testing.assert_allclose(query(quick), query(whole), rtol=1e-11)


@pytest.mark.parametrize("likelihood", [like.Bernoulli(), like.Poisson(), like.Binomial()], ids=repr)
def test_equal_labels_share_their_terms(likelihood, monkeypatch):
    random = np.random.default_rng(0)
    x = random.integers(0, 60, 150)
    y = random.binomial(1 if isinstance(likelihood, like.Bernoulli) else 3, np.where(x < 30, 0.2, 0.6))
    y = np.column_stack([y, np.full(len(y), 3)]) if isinstance(likelihood, like.Binomial) else y
    posterior = ep.infer(ep.Model(ep.Segments(), likelihood=likelihood), x, y)
    monkeypatch.delattr(ChangedLabels, "_by_row")
    loo = posterior.loo()
    for row in (0, 1, 2, len(y) - 1):
        problem = posterior._problem
        others = torch.arange(len(y)) != row
        without = posterior._origin.solver.afresh().solve(problem.select(others))
        assert loo[row].item() == pytest.approx((posterior.log_evidence - without.log_evidence).item(), rel=1e-9)


def test_a_refusal_names_the_draws():
    with pytest.raises(ep.OverBudget, match=r"draws\(\)\.loo\(\)"):
        ep.infer(ep.Model(ep.Segments()), *series("steady", 300), budget=5e6).loo()
