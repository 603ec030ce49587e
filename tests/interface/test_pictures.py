"""Pictures of unions, under a Mixture, and of curves over every kind of input."""

import datetime

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from own_parts import NUMBER_RULES
from pytest import approx
from torch import nn

import epicurus as ep
from epicurus import priors
from epicurus.plots.style import words

matplotlib.use("agg")
X, Y = ep.example("enjoysport")
PLACES = np.arange(8.0)
STEP = np.array([0, 0.2, 0.1, 0, 5, 5.1, 4.9, 5]) * 1e6
SIZES = priors.Mixture([priors.Complexity(0.5), priors.Complexity(3.0)])
JUMPS = priors.Mixture([priors.Jumps(0.1), priors.Jumps(0.5)])
MIXED = {
    "conjunctions": (ep.Model(ep.Conjunctions(), SIZES), X, Y),
    "formulas": (ep.Model(ep.Formulas(2), SIZES), X, Y),
    "grammar": (ep.Model(ep.Grammar(NUMBER_RULES, 3), SIZES), PLACES, STEP > 1e6),
    "trees": (ep.Model(ep.Trees(1), SIZES), X, Y),
    "networks": (ep.Model(ep.Networks(), SIZES), X.iloc[:, :3]),
    "subsets": (ep.Model(ep.Subsets(), SIZES), PLACES, STEP),
    "weight grid": (ep.Model(ep.WeightGrid(nn.Linear(1, 1), [-1, 0, 1]), SIZES), PLACES[:, None], STEP > 1e6),
    "monotone": (ep.Model(ep.Monotone(3, knots=4), JUMPS), PLACES, STEP),
    "smooth": (ep.Model(ep.Smooth(3, knots=4), JUMPS), PLACES, STEP),
    "segments": (ep.Model(ep.Segments(), JUMPS), PLACES, STEP),
}


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")


def ticks(side):
    side.figure.draw_without_rendering()
    return [label.get_text() for label in side.get_ticklabels()]


def refuse(*arguments):
    raise ep.OverBudget("cannot be <proved>")


@pytest.mark.parametrize("name", MIXED)
def test_a_picture_under_a_mixture_survives_a_refused_map(name, monkeypatch):
    posterior = ep.infer(*MIXED[name])
    with monkeypatch.context() as patched:
        patched.setattr(ep.Posterior, "top", refuse)
        refused = posterior.plot()
        assert "no MAP: cannot be &lt;proved&gt;" in posterior._repr_html_()
    whole = posterior.plot()
    assert refused.has_data() or refused.texts
    assert (refused.get_xlabel(), refused.get_ylabel()) == (whole.get_xlabel(), whole.get_ylabel())
    assert ("drawn at random" in refused.get_title()) == (name in ("conjunctions", "trees"))


def test_a_notebook_shows_the_map_where_only_its_rivals_are_refused(monkeypatch):
    posterior = ep.infer(ep.Model(ep.Conjunctions()), X, Y)
    top = posterior.top
    monkeypatch.setattr(posterior, "top", lambda k: top(k) if k == 1 else refuse())
    assert "<pre>AirTemp = Warm</pre>" in posterior._repr_html_()


@pytest.mark.parametrize(
    "lines",
    [
        ["flipper_length_", "mm"],
        ["visitedAsia", "RecentlyOrNot"],
        ["肺がんの診断", "（病理検査）"],
        ["あいうえおかき", "く）"],
        ["abcdefghijklmnop", "q"],
        ["bill_length", " <= 40.25"],
        ["a = 1", " and wind = weak"],
    ],
)
def test_a_label_folds_where_a_reader_would(lines):
    assert words("".join(lines), 16).splitlines() == [line.strip() for line in lines]


@pytest.mark.parametrize(
    ("heights", "course"),
    [
        ([0, 0, 1, 2], "rises"),
        ([2, 1, 0, 0], "falls"),
        ([0, 2, 2, 0], "both rises and falls"),
        ([1, 1, 1, 1], "shows no clear change"),
    ],
)
def test_a_new_figure_states_its_finding(heights, course):
    model = ep.Model(ep.Smooth([0, 1, 2]), likelihood=ep.likelihoods.Normal(0.2))
    posterior = ep.infer(model, pd.Series(range(4), name="day"), pd.Series(heights, name="sales", dtype=float))
    assert posterior.plot().figure.get_suptitle() == f"sales {course} with day"
    assert not posterior.plot(pyplot.subplots()[1]).figure.get_suptitle()


def test_a_union_shows_the_probability_of_each_part():
    coins = {"fair": 0.5, "bent": 0.75, "tails": 0.0}
    union = ep.Union({name: ep.Model(ep.Explicit({f"p = {p}": p})) for name, p in coins.items()})
    ax = ep.infer(union, y=[1, 1]).plot()
    assert [bar.get_width() for bar in ax.patches] == approx([9 / 13, 4 / 13, 0])
    assert ticks(ax.yaxis) == ["bent\nMAP: p = 0.75", "fair\nMAP: p = 0.5", "tails\n(refuted by the data)"]


@pytest.mark.parametrize(
    ("x", "tick", "name"),
    [
        (pd.date_range("2024-01-01 08:00", periods=8, freq="h", tz="Asia/Tokyo"), "15:00", "t (Asia/Tokyo)"),
        (pd.period_range("2024-01", periods=8, freq="M"), "2024-02", "t"),
        (pd.to_timedelta(PLACES * 10, "D"), "35 days", "t"),
        ([datetime.time(hour) for hour in range(8, 24, 2)], "15:00:00", "t"),
        (pd.Categorical(list("hgfedcba"), list("hgfedcba"), ordered=True), "h", "t"),
        (PLACES + 2000, "2004", "t"),
    ],
)
def test_a_curve_shows_its_input_as_it_was_written(x, tick, name):
    ax = ep.infer(ep.Model(ep.Segments()), pd.DataFrame({"t": x}), STEP).plot()
    below = ax.figure.axes[-1]
    assert tick in ticks(below.xaxis)
    assert below.get_xlabel() == name
    assert "4,000,000" in ticks(ax.yaxis)
    places, heights = ax.lines[0].get_xydata().T
    assert (np.diff(places) > 0).all()
    assert heights == approx(STEP)
    (certain,) = [start[0] for start, end in below.collections[0].get_segments() if end[1] > 0.9]
    assert certain == approx(places[3])


def test_a_grid_keeps_the_order_of_its_categories():
    sizes = pd.Categorical(["small", "large"] * 4, ["small", "large"], ordered=True)
    x = pd.DataFrame({"size": sizes, "day": pd.to_datetime(["2024-01-01", "2024-02-01"]).repeat(4)})
    posterior = ep.infer(ep.Model(ep.Monotone(3)), x, [0, 1, 0, 0, 0, 1, 0, 1])
    ax = posterior.plot()
    assert (ticks(ax.yaxis), ticks(ax.xaxis)) == (["small", "large"], ["2024-01-01", "2024-02-01"])
    assert ax.images[0].get_array()[1, 0] == approx(posterior.predict(x[1:2]).probs[0, 1].item())


def test_the_prior_of_a_curve_is_drawn_without_data():
    ax = ep.infer(ep.Model(ep.Smooth(3, knots=4)), PLACES.tolist(), STEP).after(0).plot()
    assert ax.lines[0].get_xdata() == approx(np.linspace(0, 7, 4))
