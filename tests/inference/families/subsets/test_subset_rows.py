"""Leave-one-out and the densities of new labels, where light subsets are skipped and wild rows are fitted afresh."""

import numpy as np
import pytest

import epicurus as ep
from epicurus.inference.families.subsets.rows.ratios import Ratios


@pytest.fixture
def work(monkeypatch):
    """The pairs of a subset and a row that were scored."""
    monkeypatch.setattr("epicurus.inference.families.subsets.engine.FEW_FITS", 0)
    monkeypatch.setattr("epicurus.inference.families.subsets.rows.ratios.ROWS_AT_ONCE", 50)
    monkeypatch.setattr("epicurus.inference.families.subsets.rows.ratios.SUBSETS_AT_ONCE", 20)
    monkeypatch.setattr("epicurus.inference.families.subsets.elimination.INNER", 5)
    monkeypatch.setattr("epicurus.inference.families.subsets.walk.LANES", 40)
    pairs, run = [], Ratios._run

    def counted(self, task):
        pairs.append(len(task.rows) * (task.log_chances > task.floor).sum())
        return run(self, task)

    monkeypatch.setattr(Ratios, "_run", counted)
    return pairs


def table(oddity, rows=300):
    random = np.random.default_rng(len(oddity))
    x = random.normal(size=(rows, 7))
    y = x[:, 1] - x[:, 5] + 0.3 * random.normal(size=rows)
    if oddity == "a copy":
        x[:, 2] = x[:, 1]
    if oddity == "a wild label":
        y[7] = 1e6
    if oddity == "a wild input":  # With it, the column that explains most is improbable.
        x[7, 1] = 40
    return x, y


@pytest.mark.parametrize("space", [ep.Subsets(), ep.Subsets(["x3"], max_size=4)], ids=repr)
@pytest.mark.parametrize("oddity", ["none", "a copy", "a wild label", "a wild input"])
def test_leave_one_out_is_that_of_enumeration(oddity, space, work):
    x, y = table(oddity)
    fast, slow = (ep.infer(ep.Model(space), x, y, engine=engine) for engine in ("auto", "enumerate"))
    np.testing.assert_allclose(fast.loo(), slow.loo(), rtol=1e-9, atol=1e-9)
    if oddity in ("none", "a copy"):
        assert 0 < sum(work) < fast.size * len(y) / 2


def test_a_rare_label_is_scored_under_the_light_subsets_too(work):
    x, y = table("none")
    fast, slow = (ep.infer(ep.Model(ep.Subsets()), x, y, engine=engine) for engine in ("auto", "enumerate"))
    labels = [y[0], y[1] + 2, 30.0, 1e8]
    np.testing.assert_allclose(fast.predict(x[:4]).log_prob(labels), slow.predict(x[:4]).log_prob(labels), rtol=1e-9)


def test_only_the_subsets_that_matter_are_charged_and_a_refusal_names_the_draws(work):
    x, y = table("none")
    assert ep.infer(ep.Model(ep.Subsets()), x, y, budget=8e4).loo().isfinite().all()
    with pytest.raises(ep.OverBudget, match=r"draws\(\)\.loo\(\)"):
        ep.infer(ep.Model(ep.Subsets()), x, np.random.default_rng(0).normal(size=len(y)), budget=8e4).loo()
