"""Large blocks of subsets are fitted depth first. Here small ones are, and are held to enumeration."""

import numpy as np
import pandas as pd
import pytest

import epicurus as ep
from epicurus import priors

FAMILY = "epicurus.inference.families.subsets"


def table(seed, rows=30):
    """Numbers that are correlated, categories and a constant, in any order."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 5)) + random.normal(size=(rows, 1)), columns=list("abcde"))
    x = x.assign(site=random.choice(list("uvw"), rows), ward=random.choice(list("pqrs"), rows), same=1.0)
    y = 3 * x["a"] + (x["site"] == "u") + random.normal(size=rows) * 10.0 ** -(seed % 3)
    return x[random.permutation(x.columns)], y


class Alternating(ep.Prior):
    """It does not go by size, and rules some subsets out."""

    def bind(self, problem):
        return lambda codes: (
            (codes[:, ::2].sum(1) + 1.0 - codes[:, 0]).double().mul(1 - codes[:, 1] * codes[:, 2]).log()
        )


@pytest.mark.parametrize("seed", range(6))
def test_every_answer_is_that_of_enumeration(seed, monkeypatch):
    monkeypatch.setattr(f"{FAMILY}.elimination.INNER", 5 + seed % 3)
    monkeypatch.setattr(f"{FAMILY}.descent.LANE_COLUMNS", 1 + seed // 2)
    monkeypatch.setattr(f"{FAMILY}.descent.FEWEST_TERMS", 2)
    x, y = table(seed)
    model = ep.Model(ep.Subsets(["b"] * (seed % 2)), [None, priors.Uniform(), Alternating()][seed // 2])
    counts = 1 + np.arange(len(x)) % 3 if seed == 3 else None
    fast, slow = (ep.infer(model, x, y, counts=counts, engine=engine) for engine in ("auto", "enumerate"))
    assert fast._engine.descent
    assert fast.log_evidence.item() == pytest.approx(slow.log_evidence.item(), rel=1e-11)
    assert fast.map() == slow.map()
    assert fast.entropy() == pytest.approx(slow.entropy(), rel=1e-9)
    pd.testing.assert_series_equal(fast.marginals(), slow.marginals(), rtol=1e-9, atol=1e-14)
    pd.testing.assert_frame_equal(fast.coefficients(), slow.coefficients(), rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(fast.predict(x[:3]).stddev, slow.predict(x[:3]).stddev, rtol=1e-9)
