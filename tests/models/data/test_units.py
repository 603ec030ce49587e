"""A target of times is a number to every family, and an estimate prints in the user's terms and to enough digits."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx

import epicurus as ep
from epicurus.models.data.printing import show_value

X = np.arange(12)
STEPS = X // 6 * 40 + X % 3
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "D")
TOKYO = pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
# Each kind of target: its value after so many steps, and the way that it prints.
TARGETS = {
    "dates": (lambda steps: DAYS[0] + pd.Timedelta(days=steps), r"202\d-\d\d-\d\d"),
    "zoned": (lambda steps: TOKYO + pd.Timedelta(days=steps), r"202\d-\d\d-\d\d \d\d:00:00\+09:00"),
    "durations": (lambda steps: pd.Timedelta(days=10 + steps), r"\d+ days"),
    "times": (lambda steps: pd.Timestamp(3600 + 60 * steps, unit="s").time(), r"0\d:\d\d:\d\d"),
    "periods": (lambda steps: pd.Period("2020-01") + round(steps), r"20\d\d-\d\d"),
}


@pytest.mark.parametrize("space", [ep.Trees(1), ep.Segments(), ep.Monotone(20), ep.Subsets()], ids=repr)
@pytest.mark.parametrize("kind", TARGETS)
def test_a_time_is_predicted_as_its_number_of_steps_is(space, kind):
    after, form = TARGETS[kind]
    best = ep.infer(ep.Model(space), X, [after(step) for step in STEPS.tolist()]).map()
    start = 10 if kind == "durations" else 0  # A duration's zero is no convention, and gamma leaves depend on it.
    counted = ep.infer(ep.Model(space, likelihood=best.problem.model.likelihood), X, start + STEPS)
    expected = counted.map()([1, 10]) - start
    for time, steps in zip(pd.Series(best([1, 10])), expected.tolist()):
        assert after(steps - 1e-4) <= time <= after(steps + 1e-4)
    if not isinstance(space, ep.Subsets):
        assert len(re.findall(form, str(best))) >= 2


def test_the_mean_of_a_date_is_in_seconds_since_1970():
    prediction = ep.infer(ep.Model(ep.Trees(0)), X, DAYS).predict([0])
    assert prediction.mean.item() == approx(DAYS.mean().timestamp(), abs=1e-3)


@pytest.mark.parametrize("family", ["trees", "segments", "monotone", "subsets", "networks"])
def test_the_command_predicts_dates(command, learn, tmp_path, family):
    pd.DataFrame({"x": STEPS + 0.1 * X, "due": DAYS}).to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "new.csv").write_text("x\n42\n")
    arguments = tmp_path / "old.csv", "--family", family, "--predict", tmp_path / "new.csv"
    (row,) = learn(*arguments)["predictions"]
    assert abs(pd.Timestamp(row["average"]) - pd.Timestamp("2024-02-11")) < pd.Timedelta(days=3)
    assert pd.Timedelta(hours=1) < pd.Timedelta(row["average_sd"]) < pd.Timedelta(days=15)
    assert re.search(r"\n2 +2024-02-\d\d.* 2024-02-\d\d.* \d+ days", command("learn", *arguments)[1])


def test_a_comparison_predicts_dates(command, tmp_path):
    pd.DataFrame({"site": np.where(X < 6, "a", "b"), "due": DAYS}).to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "new.csv").write_text("site\nb\n")
    _, out, _ = command("compare", tmp_path / "old.csv", "--predict", tmp_path / "new.csv", "--json")
    (row,) = json.loads(out)["predictions"]
    assert pd.Timestamp(row["no inputs"]).round("s") == DAYS.mean()
    spread = pd.Timestamp(row["one split"]) - DAYS.mean()
    assert abs(pd.Timedelta(row["range"]) - spread) < pd.Timedelta(hours=1)


def test_a_plot_has_dates_up_its_side():
    ax = ep.infer(ep.Model(ep.Segments()), X, DAYS).plot(Figure().subplots())
    assert [pd.Timestamp(label.get_text()).timestamp() for label in ax.get_yticklabels()] == ax.get_yticks().tolist()


@pytest.mark.parametrize("space", [ep.Trees(1), ep.Segments(), ep.Monotone(50)], ids=repr)
def test_a_mean_has_the_digits_that_its_spread_calls_for(space):
    best = ep.infer(ep.Model(space), X, 1234567.891 + STEPS / 4000).map()
    printed = [float(text.replace(",", "")) for text in re.findall(r"1,234,56[\d.]*", str(best))]
    assert [printed[0], printed[-1]] == approx(best([0, 11]), abs=1e-3, rel=0)


@pytest.mark.parametrize(
    "seconds, text", [(-510, "-00:08:30"), (-0.25, "-00:00:00.25"), (-259200, "-3 days"), (-302400, "-84:00:00")]
)
def test_a_negative_duration_has_one_sign_and_reads_back(seconds, text):
    assert show_value(pd.Timedelta(seconds=seconds)) == text
    assert pd.Timedelta(text).total_seconds() == seconds
