"""The draws of every space under every likelihood say what the exact posterior says, within their stated errors."""

import numpy as np
import pytest
import torch
from test_every_combination import COMBINATIONS, FAMILIES, LABELS, LIKELIHOODS, PRIORS

import epicurus as ep

DRAWS = 400
# The prior only changes how often each hypothesis is drawn, so the first that fits will do.
PAIRS = {(family, likelihood): prior for family, prior, likelihood in reversed(COMBINATIONS)}


def centre(prediction):
    return prediction.probs if hasattr(prediction, "probs") else prediction.mean


@pytest.mark.parametrize(("family", "likelihood"), sorted(PAIRS))
def test_draws_agree_with_the_posterior(family, likelihood):
    space, x, x_new, *_ = FAMILIES[family]
    noise, kind = LIKELIHOODS[likelihood]
    try:
        posterior = ep.infer(ep.Model(space, PRIORS[PAIRS[family, likelihood]], noise), x, LABELS.get(kind))
    except ep.EpicurusError:  # test_every_combination says which these are, and why.
        return
    draws = posterior.draws(DRAWS, seed=0)
    assert repr(draws).startswith("Approximate")

    # One draw predicts exactly as its hypothesis does, although it reads no training row.
    mine, exact = draws[0].predict(x_new), posterior.hypothesis(draws[0]).predict(x_new)
    np.testing.assert_allclose(centre(mine), centre(exact), rtol=1e-7, atol=1e-9)
    if not hasattr(mine, "probs"):
        np.testing.assert_allclose(mine.variance, exact.variance, rtol=1e-6)
        np.testing.assert_allclose(mine.log_prob([1.0]), exact.log_prob([1.0]), rtol=1e-6)

    predicted, exact = centre(draws.predict(x_new)), centre(posterior.predict(x_new))
    unseen = 8 / DRAWS * exact.abs().clamp(min=1)  # What hypotheses that were never drawn may add.
    assert ((predicted - exact).abs() <= 4 * draws.standard_error(x_new) + unseen).all()
    marginals = posterior.marginals()
    assert draws.marginals().index.equals(marginals.index)
    np.testing.assert_allclose(draws.marginals(), marginals, atol=0.15)

    means = draws.means(x_new)
    if likelihood != "hinge" and family != "networks":  # Those also weigh each draw by the new row.
        error = torch.from_numpy(np.nanstd(means, 0)) / DRAWS**0.5
        assert ((means.nanmean(0) - predicted).abs() <= 5 * error + 1e-9).all()
    bands = draws.bands(x_new)
    assert (bands["lower"] <= bands["upper"]).all()
    assert np.isfinite(draws.diagnostics()["mean"]).all()
