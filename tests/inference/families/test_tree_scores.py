"""The several ways in which the tree engine scores a cell must all give what enumeration does."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus.inference.families.trees.kernels import layout
from epicurus.models.grids import Columns


@pytest.mark.parametrize(
    ("classes", "rows", "concentration"),
    [(2, 400, 0.5), (2, 1200, 0.5), (2, 60, 1e-200), (3, 700, 0.5), (3, 700, 1e6), (6, 400, 0.1), (4, 60, 1e-100)],
)
def test_cells_on_both_sides_of_the_limit_for_plain_likelihoods(classes, rows, concentration):
    random = np.random.default_rng(0)
    x = np.column_stack([random.random(rows) < 0.15, random.integers(0, 3, rows), random.random(rows) < 0.5])
    y = np.where(random.random(rows) < 0.2, x[:, 1] % classes, random.integers(0, classes, rows))
    model = ep.Model(ep.Trees(3), None, like.Dirichlet(concentration))
    fast, slow = (ep.infer(model, x, y, engine=engine) for engine in ("auto", "enumerate"))
    assert fast.log_evidence.item() == approx(slow.log_evidence.item(), abs=1e-8)
    assert [fast.score(h).log_joint for h in fast.top(5)] == approx([slow.score(h).log_joint for h in slow.top(5)])
    np.testing.assert_allclose(fast.predict(x[:20]).probs, slow.predict(x[:20]).probs, atol=1e-9)


def test_gamma_leaves_are_the_same_however_few_are_remembered(monkeypatch):
    random = np.random.default_rng(0)
    x = random.random((80, 4))
    y = random.gamma(3, 1 + 4 * x[:, 0])

    def answers():
        posterior = ep.infer(ep.Model(ep.Trees(3, 7), None, like.Gamma()), x, y)
        prediction = posterior.predict(x[:5])
        return [posterior.log_evidence.item(), *prediction.mean.tolist(), *prediction.variance.tolist()]

    usual = answers()
    monkeypatch.setattr(layout, "MOST_KNOWN", 1)
    monkeypatch.setattr(layout, "LEAVES_AT_ONCE", 1)
    assert answers() == approx(usual, rel=1e-12)


def test_a_table_of_plain_numbers_is_read_as_its_columns_are():
    random = np.random.default_rng(0)
    numbers = pd.DataFrame({"count": random.integers(-5, 40, 50), "size": random.normal(size=50), "one": 1})
    numbers.loc[:4, "size"] = np.nan
    whole, by_column = Columns(numbers), Columns(numbers.assign(word="a"))
    for grid, with_word in zip(whole.grids([3, 63]), by_column.grids([3, 63])):
        assert list(grid) == list(with_word)[:3]
        assert whole.encoded(grid).equal(by_column.encoded(with_word)[:, :3])
