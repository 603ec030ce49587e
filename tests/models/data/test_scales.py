"""Dates, durations, periods and times of day are ordered values, in any unit and zone."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import epicurus as ep
from epicurus.models.data.columns import scale_of
from epicurus.models.data.errors import RowError

TOKYO = pd.date_range("2020-01-01", periods=12, freq="h", tz="Asia/Tokyo")
NAIVE = TOKYO.tz_localize(None)
STEP = np.repeat([0.0, 10.0], 6) + np.tile([0.1, -0.1], 6)

SERIES = {
    "2020-01-01 05:00:00+09:00": TOKYO,
    "2020-01-01 00:00:00.05": pd.date_range("2020-01-01", periods=12, freq="10ms"),
    "2025-01-01 00:00:00.000000001": pd.date_range("2020", periods=12, freq="YS", unit="ns") + pd.Timedelta(1),
    "2020-01-06": pd.date_range("2020-01-01", periods=12).date,
    "0 days 07:30:00": pd.timedelta_range(0, periods=12, freq="90min"),
    "2020-06": pd.period_range("2020-01", periods=12, freq="M"),
    "05:00:00": NAIVE.time,
    str(2**60 + 5): 2**60 + np.arange(12),
    "1.00005": np.round(1 + np.arange(12) / 1e5, 5),
    "0.6": np.float32(np.arange(1, 13) / 10),
}


@pytest.mark.parametrize("text", SERIES)
def test_a_break_prints_as_the_user_wrote_it(text):
    x = pd.Series(SERIES[text], name="when")
    posterior = ep.infer(ep.Model(ep.Segments()), x, STEP)
    assert posterior.map().brief.startswith(f"1 break, after {text} (")
    assert posterior.predict([text]).mean == posterior.predict(x[5:6]).mean < 1


@pytest.mark.parametrize("text", SERIES)
def test_knots_across_the_range_are_values_that_predict_takes(text):
    x = pd.Series(SERIES[text], name="when")
    posterior = ep.infer(ep.Model(ep.Monotone(knots=30, levels=8)), x, STEP)
    bands = posterior.bands()
    assert bands.index.is_unique
    assert bands.index.is_monotonic_increasing
    np.testing.assert_allclose(posterior.predict(bands.index.to_frame(index=False)).mean, bands["mean"])


@pytest.mark.parametrize(
    "text, form",
    [("2020-06", r"2020-\d\d"), ("05:00:00", r"\d\d:00:00"), ("0 days 07:30:00", r"0 days(\s\d\d:\d\d:00)?")],
)
def test_a_plot_is_labelled_in_the_user_s_terms(text, form):
    figure = Figure()
    ep.infer(ep.Model(ep.Segments()), SERIES[text], STEP).plot(figure.subplots())
    figure.draw_without_rendering()
    ticks = [label.get_text() for ax in figure.axes for label in ax.get_xticklabels()]
    assert len(ticks) > 2
    assert all(re.fullmatch(form, tick) for tick in ticks)


def test_even_samples_give_the_evidence_of_even_numbers():
    model = ep.Model(ep.Segments())
    samples = pd.date_range("2020-01-01", periods=12, freq="10ms")
    assert ep.infer(model, samples, STEP).log_evidence == ep.infer(model, np.arange(12), STEP).log_evidence


@pytest.mark.parametrize(
    "training, new, encoded",
    [
        (NAIVE.as_unit("s"), NAIVE[1:2].as_unit("ns"), 3600),
        (NAIVE.as_unit("ns"), np.array(["9999-12-31"], "datetime64[D]"), 253402214400 - 1577836800),
        (NAIVE, ["9999-12-31"], 253402214400 - 1577836800),
        (NAIVE, ["2020-01-01 00:00:00.000000001"], 1e-9),
        (NAIVE, ["Jan 2, 2020"], 86400),
        (NAIVE, ["13/01/2020"], 12 * 86400),
        (NAIVE, [datetime.date(2020, 1, 2)], 86400),
        (TOKYO, TOKYO[1:2].tz_convert("UTC"), 3600),
        (TOKYO, NAIVE[1:2], 3600),
        (TOKYO, ["2020-01-01T00:00Z"], 9 * 3600),
        (pd.to_timedelta([1], "s"), ["90 min"], 5400),
        (pd.to_timedelta([1], "s"), np.array([1500], "timedelta64[ms]"), 1.5),
        (NAIVE.time, ["9:30"], 34200),
        (NAIVE.to_period("M"), ["2020-03"], 2),
        (NAIVE.to_period("Q"), [datetime.date(2020, 7, 31)], 2),
        (NAIVE.to_period("Y"), [2023], 3),
        ([2**60], [2**60 + 3], 3),
        ([1.5], [" 2.5 "], 2.5),
    ],
)
def test_new_values_are_read_on_the_training_scale(training, new, encoded):
    scale = scale_of(pd.Series(training))
    assert scale.encode(pd.Series(new)).tolist() == [encoded]
    for missing in (None, np.nan, pd.NaT, ""):
        assert np.isnan(scale.encode(pd.Series([missing]))).all()


@pytest.mark.parametrize(
    "training, new, reason",
    [
        (NAIVE, 5, "is not a date"),
        (NAIVE, "10:00", "is not a date"),
        (NAIVE, "01/02/2020", "the day or the month first"),
        (NAIVE, TOKYO[0], "has a time zone"),
        (TOKYO.tz_convert("Europe/London"), "2020-10-25 01:30", "skip or repeat"),
        (pd.to_timedelta([1], "s"), "90", "is not a duration"),
        (NAIVE.time, "noon", "is not a time of day"),
        (NAIVE.to_period("M"), pd.Period("2020Q1"), "is longer"),
    ],
)
def test_a_value_that_is_unclear_is_refused(training, new, reason):
    with pytest.raises(RowError, match=f"row 2 has .* for 'when', which .*{reason}"):
        scale_of(pd.Series(training)).encode(pd.Series([None, new], name="when", dtype=object))


def test_nat_is_a_missing_value():
    x = pd.DataFrame({"wait": pd.to_timedelta([1, 2, None, None, 3, None], "s")})
    assert str(ep.infer(ep.Model(ep.Conjunctions()), x, x["wait"].isna()).map()) == "wait is missing"
    with pytest.raises(RowError, match="row 3 has a missing value .*for 'wait'"):
        ep.infer(ep.Model(ep.Segments()), x, np.arange(6.0))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("space", [ep.Segments(), ep.Segments(knots=6), ep.Monotone(5), ep.Monotone(5, knots=40)])
def test_a_curve_spans_all_the_floats(space):
    steps = np.arange(12) - 5.5
    wide = ep.infer(ep.Model(space), steps * 3e307, steps > 0)
    narrow = ep.infer(ep.Model(space), steps, steps > 0)
    np.testing.assert_allclose(wide.predict(steps * 3e307).probs, narrow.predict(steps).probs)
    assert re.search(r"\de30[67]", str(wide.map()))


@pytest.mark.parametrize("model", [ep.Model(ep.Monotone()), ep.Model(ep.Smooth(), ep.priors.RandomWalk(0.1, order=2))])
def test_an_input_of_two_values_is_the_same_in_any_type(model):
    flags = np.arange(12) >= 5
    evidences = [ep.infer(model, x, STEP).log_evidence.item() for x in (flags, flags * 1, flags * 2.5 + 1)]
    assert evidences == [evidences[0]] * 3


def test_neighbouring_floats_keep_their_own_knots():
    steps = np.arange(12)
    close, apart = (ep.infer(ep.Model(ep.Segments()), x, STEP) for x in (1 + steps * np.spacing(1.0), steps))
    assert close.log_evidence == apart.log_evidence
