"""What drawn forests answer, held to simulations whose truth is known and to plain loops."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from pytest import approx

import epicurus as ep
from epicurus.inference.families.forests import chain

SMALL = ep.Model(ep.Forests(trees=20))
BRIEFLY = {"draws": 8, "sweeps": 8, "seed": 0}
NOISE = 0.3


def patients(rows, seed):
    """The risk rises with the dose, and jumps at one site for the old. The weekday does nothing."""
    generator = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "dose": generator.uniform(0, 2, rows),
            "age": generator.integers(20, 80, rows),
            "site": generator.choice(["north", "south", "west"], rows),
            "weekday": generator.integers(7, size=rows),
        }
    )
    mean = x["dose"] + 1.5 * ((x["site"] == "west") & (x["age"] >= 50))
    return x, mean, mean + generator.normal(0, NOISE, rows)


@pytest.fixture(scope="module")
def fitted():
    x, _, y = patients(600, 0)
    return x, y, ep.sample(ep.Model(ep.Forests(trees=40)), x, y, seed=0)


def test_the_mean_the_noise_and_the_intervals_of_numbers(fitted):
    *_, draws = fitted
    new, mean, y = patients(1000, 1)
    prediction = draws.predict(new)
    assert np.std(prediction.mean.numpy() - mean) < NOISE / 3
    assert draws.samples()["sd"].mean() == approx(NOISE, rel=0.1)
    lower, upper = prediction.interval(0.9)
    assert y.between(lower.numpy(), upper.numpy()).mean() == approx(0.9, abs=0.03)
    assert prediction.cdf(upper) == approx(0.95)
    bands = draws.bands(new)
    assert mean.between(bands["lower"], bands["upper"]).mean() > 0.8
    assert (bands["upper"] - bands["lower"]).mean() < 1.5 * NOISE
    assert draws.loo().value.mean().item() == approx(prediction.log_prob(y).mean().item(), abs=0.08)


def test_importance_is_each_columns_total_share_of_the_variance(fitted):
    _, y, draws = fitted
    of_jump = {"age": 1.5**2 / 3 / 4, "site": 1.5**2 / 2 * 2 / 9}
    exact = pd.Series({"dose": 1 / 3, **of_jump, "weekday": 0}) / y.var()
    assert draws.importance().to_dict() == approx(exact.to_dict(), abs=0.05)
    assert draws.importance()["weekday"] < 0.002
    assert set(draws.effects()) == {"dose", "age", "site"}
    uses = [any(test.startswith("age") for test in tree) for h in draws for tree in h.definition]
    assert draws.marginals()["age"] == approx(np.mean(uses))


def test_an_effect_is_the_mean_prediction_with_the_column_set(fitted):
    x, _, draws = fitted
    effect = draws.effect("dose")
    assert effect.index.is_monotonic_increasing
    assert np.polyfit(effect.index, effect["mean"], 1)[0] == approx(1, abs=0.1)

    few = ep.sample(SMALL, x[:50], np.digitize(x["dose"][:50], [0.7, 1.4]), draws=40, seed=0)
    effect = few.effect("site", 0.8)
    for site in ("north", "west"):
        by_draw = few.means(x[:50].assign(site=site)).mean(1).numpy()
        expected = np.stack([by_draw.mean(0), *np.sort(by_draw, 0)[[3, -4]]], 1)
        assert effect.loc[site].to_numpy() == approx(expected)
    assert few.effect("site", 0.8, label=2).to_numpy() == approx(effect.xs(2, level="class").to_numpy())


def test_the_diagnostics_are_of_the_predictions_for_training_rows(fitted):
    x, y, draws = fitted
    assert draws.diagnostics().loc["prediction[599]", "mean"] == approx(draws.predict(x[599:]).mean.item())
    assert "fixed" in repr(draws) or draws.converged
    classes = ep.sample(SMALL, x, y > 1, **BRIEFLY)
    own = classes.predict(x[:1]).probs[0, int(y[0] > 1)]
    assert classes.diagnostics().loc["prediction[0]", "mean"] == approx(own.item())


def test_many_classes_have_the_true_probabilities():
    x, mean, _ = patients(3000, 2)
    chances = torch.tensor(np.stack([0 * mean, 2 * mean - 2, x["dose"] - 4], 1)).softmax(1).numpy()
    y = np.array(["none", "mild", "rare"])[np.random.default_rng(0).multinomial(1, chances).argmax(1)]
    draws = ep.sample(SMALL, x[:2000], y[:2000], seed=0)
    found = pd.DataFrame(draws.predict(x[2000:]).probs.numpy(), columns=draws.classes)[["none", "mild", "rare"]]
    assert np.abs(found - chances[2000:]).mean().max() < 0.04
    assert found["rare"].mean() == approx(chances[2000:, 2].mean(), rel=0.3)


def test_an_unknown_value_is_averaged_over_and_a_missing_one_is_learnt(fitted):
    x, _, draws = fitted
    row = x[:1].assign(site="north")
    filled = draws.predict(row.loc[[0] * len(x)].assign(dose=x["dose"].to_numpy()))
    unknown = draws.predict(row.assign(dose=np.nan))
    assert unknown.mean.item() == approx(filled.mean.mean().item(), abs=0.03)
    assert unknown.variance.item() == approx((filled.variance.mean() + filled.mean.var()).item(), rel=0.1)

    is_missing = np.arange(len(x)) % 3 == 0
    holed = x.assign(dose=x["dose"].mask(is_missing))
    learnt = ep.sample(SMALL, holed, is_missing, **BRIEFLY)
    assert (learnt.predict(holed).probs[:, 1].round().numpy() == is_missing).all()
    assert learnt.effect("dose")["mean"].round().to_dict().popitem()[1] == 1


@pytest.mark.parametrize("of_classes", [False, True])
def test_counts_and_the_order_of_the_rows_change_no_draw(of_classes, monkeypatch):
    x, _, y = patients(60, 3)
    y = y > 1 if of_classes else y
    counts = np.arange(60) % 4
    repeated = np.random.default_rng(0).permutation(np.arange(60).repeat(counts))
    expected = ep.sample(SMALL, x.iloc[repeated], y.iloc[repeated], **BRIEFLY)
    monkeypatch.setattr(chain, "TABULATED_COUNTS", 0)  # The larger leaves' counts are then past the table.
    counted = ep.sample(SMALL, x, y, counts=counts, **BRIEFLY)
    assert counted.means(x).numpy() == approx(expected.means(x).numpy())
    assert counted.effect("site").index.tolist() == ["north", "south", "west"]
    assert counted.loo().value[repeated].numpy() == approx(expected.loo().value.numpy())


def test_a_billion_examples_in_a_few_rows():
    x = pd.DataFrame({"smokes": [0, 0, 1, 1]})
    draws = ep.sample(SMALL, x, [0, 1, 0, 1], counts=np.array([45, 5, 30, 20]) * 10**7, **BRIEFLY)
    assert draws.predict(x[1:3]).probs[:, 1].tolist() == approx([0.1, 0.4], abs=1e-3)


def test_a_seed_gives_the_same_draws_anywhere_and_in_any_units():
    x, _, y = patients(40, 4)
    means = ep.sample(SMALL, x, y, **BRIEFLY).means(x).numpy()
    with ThreadPoolExecutor(1) as executor:
        moved = ep.sample(SMALL, x, 1e12 + 1e9 * y, executor=executor, **BRIEFLY)
    assert (pickle.loads(pickle.dumps(moved)).means(x).numpy() - 1e12) / 1e9 == approx(means)
    assert moved[3].means(x).numpy() == approx(1e12 + 1e9 * means[3])
    assert moved.predict(x[:0]).mean.shape == (0,)
    assert not np.allclose(ep.sample(SMALL, x, y, **BRIEFLY | {"seed": 1}).means(x), means)


def test_loaded_draws_keep_their_importance_but_have_no_effects(fitted, tmp_path):
    x, _, draws = fitted
    draws.save(tmp_path / "forests.epicurus")
    loaded = ep.load(tmp_path / "forests.epicurus")
    new = x[:5].assign(dose=np.nan)
    assert torch.equal(loaded.means(new), draws.means(new))
    assert loaded.importance().equals(draws.importance())
    assert repr(loaded) == repr(draws)
    with pytest.raises(ep.EpicurusError, match="needs the training rows"):
        loaded.effect("dose")


def test_with_nothing_to_test_or_to_explain():
    same = pd.DataFrame({"day": [1] * 200})
    draws = ep.sample(SMALL, same, [0, 1, 1, 1] * 50, seed=0)
    assert draws.predict({"day": [5]}).probs[0, 1].item() == approx(0.75, abs=0.02)
    x = pd.DataFrame({"day": range(50)})
    flat = ep.sample(ep.Model(SMALL.space, likelihood=ep.likelihoods.Normal()), x, [4.0] * 50, seed=0)
    assert flat.predict(x).mean.numpy() == approx(4, abs=0.1)
    assert flat.importance().tolist() == [0]


@pytest.mark.parametrize("of_classes", [False, True])
def test_the_picture_has_a_panel_for_each_main_column(of_classes):
    matplotlib.use("agg")
    x, _, y = patients(200, 5)
    x["dose"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * x["dose"], "D")).mask(x.index < 10)
    labels = pd.Series(np.digitize(y, [0.8, 1.6]) if of_classes else y, name="pain")
    draws = ep.sample(SMALL, x, labels, **BRIEFLY)
    figure = draws.plot().figure
    assert figure.axes[0].get_ylabel().endswith(" pain")
    effects = draws.effects()
    assert [panel.get_xlabel() for panel in figure.axes] == list(effects)
    curve = figure.axes[list(effects).index("dose")].lines[0]
    assert curve.get_ydata() == approx(effects["dose"]["mean"].to_numpy()[:: 3 if of_classes else 1][:-1])
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: ep.infer(SMALL, x, y), r"ep\.sample\(model, x, y\)$"),
        (lambda x, y: ep.infer(ep.Union({"forests": SMALL}), x, y), r"ep\.sample"),
        (lambda x, y: SMALL(x, y), r"ep\.sample"),
        (lambda x, y: ep.Forests(trees=0), "trees must be between"),
        (lambda x, y: ep.Forests(max_depth=9), "max_depth must be between 1 and 8"),
        (lambda x, y: ep.sample(SMALL, x[:0], y[:0]), "no rows"),
        (lambda x, y: ep.sample(SMALL, x, y, memory=1e5), "fewer or shallower trees"),
        (lambda x, y: ep.sample(SMALL, x, y, budget=1e4), "budget"),
        (lambda x, y: ep.sample(ep.Model(ep.Forests(), ep.priors.Uniform()), x, y), "is Cart"),
        (lambda x, y: ep.sample(ep.Model(ep.Forests(), None, ep.likelihoods.Poisson()), x, y), "Normal.. for numbers"),
        (lambda x, y: ep.sample(ep.Model(ep.Forests(), None, ep.likelihoods.Normal(strength=2)), x, y), "strength"),
        (lambda x, y: ep.sample(ep.Model(ep.Forests(), None, ep.likelihoods.Dirichlet(1e-3)), x, y > 1), "at least"),
        (lambda x, y: ep.sample(SMALL, x, y, **BRIEFLY).effect("height"), "no column 'height'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(call, message):
    x, _, y = patients(20, 6)
    with pytest.raises(ep.EpicurusError, match=message):
        call(x, y)
