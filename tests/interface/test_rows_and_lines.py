"""The command names rows by their lines, sets aside those it cannot use, and writes predictions as CSV."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import epicurus as ep

HOLES = "\n\nx,y\n1,\n2,1.9\n3,3.1\n,4.2\n5,4.9\n6,6.2\n7,6.8\n"
"""Line 4 has no label, and line 7 no input."""
COMPLETE = pd.DataFrame({"x": [2, 3, 5, 6, 7], "y": [1.9, 3.1, 4.9, 6.2, 6.8]})
STEP = [0, 0.2, 0.1, 5, 5.1, 4.9]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(HOLES)
    Path("new.csv").write_text("name,x\nann,2\nbob,\ncy,4\n")


@pytest.mark.parametrize(
    ("arguments", "model"),
    [
        (["subsets"], ep.Model(ep.Subsets())),
        (["monotone", "--top", 1], ep.Model(ep.Monotone(direction="either"))),
        (["segments"], ep.Model(ep.Segments())),
    ],
)
def test_rows_with_a_missing_value_are_set_aside_by_line(learn, arguments, model):
    result = learn("t.csv", "--predict", "new.csv", "--family", *arguments)
    expected = ep.infer(model, COMPLETE[["x"]], COMPLETE["y"])
    assert result["log_evidence"] == approx(expected.log_evidence.item())
    assert "Set aside the rows with no x: line 7" in result["notes"]
    assert "No prediction for the new rows with no x: line 3" in result["notes"]
    first, empty, last = result["predictions"]
    assert [first["average"], last["average"]] == approx(expected.predict(pd.DataFrame({"x": [2, 4]})).mean.tolist())
    assert (empty["line"], empty["ids"], empty["map"], empty["average"]) == (3, {"name": "bob"}, None, None)


def test_a_family_that_can_use_a_missing_value_keeps_the_row(learn):
    result = learn("t.csv", "--depth", 1, "--predict", "new.csv")
    assert result["rows"] == 6
    assert result["predictions"][1]["average"] is not None
    Path("t.csv").write_text("kind,y\na,1.5\nb,2.5\n,3.5\na,1.1\nb,2.9\n")
    assert learn("t.csv", "--family", "subsets")["rows"] == 5


def test_a_comparison_sets_the_row_aside_for_every_model(command):
    result = json.loads(command("compare", "t.csv", "--predict", "new.csv", "--json", "--budget", 3e7)[1])
    assert result["rows"] == 5
    assert "Set aside the rows with no x: line 7" in result["notes"]
    expected = ep.infer(ep.Model(ep.Segments()), COMPLETE["x"], COMPLETE["y"]).log_evidence.item()
    assert result["models"]["segments"]["log_evidence"] == approx(expected)
    assert [row["average"] is None for row in result["predictions"]] == [False, True, False]


def test_missing_trials_and_classes(learn, command, refusal):
    Path("t.csv").write_text("x,n,won\n1,10,1\n2,,5\n3,10,9\n")
    result = learn("t.csv", "--family", "segments", "--trials", "n")
    assert (result["rows"], result["notes"][-2]) == (2, "Set aside the rows with no n: line 3")
    Path("t.csv").write_text("x,ill\n1,no\n2,no\n3,yes\n")
    out = command("learn", "t.csv", "--family", "segments", "--predict", "new.csv")[1]
    assert out.splitlines()[-2].split() == ["3", "-", "-", "-"]
    Path("t.csv").write_text("a,b,y\n1.5,,1.1\n,2.5,2.2\n3.5,,3.3\n")
    assert "every row has a missing value in one of 'a', 'b'" in refusal("learn", "t.csv", "--family", "subsets")


@pytest.mark.parametrize("family", [["segments"], ["subsets"], ["networks", "--score", "bge"]])
def test_a_fault_in_a_row_is_named_by_its_line(refusal, family):
    Path("new.csv").write_text("\n\nname,x\nann,\nbob,1\ncy,inf\n")
    assert "line 6 of new.csv has inf" in refusal("learn", "t.csv", "--family", *family, "--predict", "new.csv")
    Path("t.csv").write_text(HOLES.replace("6,6.2", "inf,6.2"))
    assert "line 9 has inf" in refusal("learn", "t.csv", "--family", *family)


def test_a_fault_in_a_label_is_named_by_its_line(refusal):
    assert "line 5 has 1.9" in refusal("learn", "t.csv", "--family", "segments", "--likelihood", "poisson")
    Path("t.csv").write_text(HOLES.replace("6.2", "inf"))
    assert "line 9 has an infinite label" in refusal("learn", "t.csv", "--family", "subsets")
    Path("t.csv").write_text("x,n,won\n1,10,\n2,4,5\n3,10,9\n")
    assert "line 3 has more successes" in refusal("learn", "t.csv", "--family", "segments", "--trials", "n")


def test_the_version_space_is_described_by_lines(learn, refusal):
    Path("t.csv").write_text("Seats\n\nseat,free\nrow 1,\nrow 1,yes\nrow 2,\nrow 2,no\nrow 1,no\n")
    message = refusal("learn", "t.csv", "--noise", 0)
    assert "empty from line 8" in message
    assert "lines 5 and 8" in message
    result = learn("t.csv", "--family", "conjunctions")
    assert (result["version_space_emptied_at_line"], result["find_s_lines_covered"]) == (8, [8])
    assert "lines 5 and 8" in result["details"][0]
    assert result["details"][1].endswith("on line 8")


def test_one_column_is_a_series(learn):
    pd.DataFrame({"value": np.repeat([0, 5], 20) + np.tile([-0.5, 0.5], 20)}).to_csv("t.csv", index=False)
    assert learn("t.csv", "--family", "segments")["map"]["definition"]["after"] == [20]
    pd.DataFrame({"n": 20, "won": [1, 2, 1, 18, 19]}).to_csv("t.csv", index=False)
    assert learn("t.csv", "--family", "segments", "--trials", "n")["map"]["definition"]["after"] == [3]


def test_a_running_number_that_is_an_input_is_read_as_one_in_the_new_rows(learn):
    pd.DataFrame({"id": range(1, 7), "y": STEP}).to_csv("t.csv", sep=";", decimal=",", index=False)
    Path("new.csv").write_text("id;note\n5,4;a\n")
    (prediction,) = learn("t.csv", "--family", "segments", "--predict", "new.csv")["predictions"]
    assert (prediction["ids"], prediction["average"]) == ({"id": 5.4, "note": "a"}, approx(5, abs=1))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("2024-01-0{}", "2024-01-03"),
        ("2024-01-01 0{}:30+09:00", "2024-01-01 03:30:00+09:00"),
        ("2024-01-01 10:00:00.0{}0", "2024-01-01 10:00:00.03"),
        ("2024-0{}", "2024-03"),
        ("1{}:15", "13:15:00"),
        ("{} days", "3 days"),
        ("170000000012{}", "1700000000123"),
    ],
)
def test_an_input_is_shown_as_it_was_written(learn, command, written, shown):
    pd.DataFrame({"t": [written.format(i) for i in range(1, 7)], "y": STEP}).to_csv("t.csv", index=False)
    result = learn("t.csv", "--family", "segments")
    assert list(map(str, result["map"]["definition"]["after"])) == [shown]
    assert result["marginals"]["values"][shown]["P(break)"] > 0.9
    assert f"\n{shown}  " in command("learn", "t.csv", "--family", "segments")[1]


def test_estimates_are_written_without_an_exponent(command):
    COMPLETE.assign(x=COMPLETE["x"] + 2000, y=COMPLETE["y"] * 1e5).to_csv("t.csv", index=False)
    out = command("learn", "t.csv", "--family", "subsets", "--predict", "t.csv")[1]
    mean = ep.infer(ep.Model(ep.Subsets()), COMPLETE[["x"]], COMPLETE["y"] * 1e5).predict([[7]]).mean.item()
    assert out.splitlines()[-1].split()[2] == f"{mean:,.0f}"
    assert "e+" not in out
    bands = command("learn", "t.csv", "--family", "monotone", "--top", 1)[1].split("probability 90%:\n")[1]
    bands, _ = bands.split("\n\n", 1)
    assert [line.split()[0] for line in bands.splitlines()] == ["x", "2002", "2003", "2005", "2006", "2007"]
    assert "e+" not in bands


def test_an_input_may_have_the_name_of_a_band(learn, refusal):
    COMPLETE.rename(columns={"x": "mean"}).to_csv("t.csv", index=False)
    first = learn("t.csv", "--family", "monotone", "--top", 1)["curve"][0]
    assert (first["mean (the input)"], first["mean"]) == (2, approx(1.9, abs=0.5))
    assert "cannot also be" in refusal("learn", "t.csv", "--family", "monotone", "--input", "y", "--target", "y")


def test_an_encoding_applies_to_both_files(learn):
    Path("t.csv").write_text("город,ok\nОмск,yes\nТула,no\n", encoding="cp1251")
    result = learn("t.csv", "--noise", 0, "--encoding", "cp1251", "--predict", "t.csv")
    assert result["find_s"] == {"город": "Омск"}
    assert [row["average"] for row in result["predictions"]] == ["yes", "no"]


def test_the_output_keeps_the_ids_and_opens_in_a_spreadsheet(command):
    COMPLETE.assign(y=-COMPLETE["y"], id=list("abcde"))[["id", "x", "y"]].to_csv("t.csv", index=False)
    Path("new.csv").write_text("id,line,x\n007,é,2\n-8,-A1,\n=1+1,東,4\n", encoding="utf-8")
    out = command("learn", "t.csv", "--family", "subsets", "--predict", "new.csv", "--output", "out.csv")[1]
    assert out.endswith("\n\nWrote 3 predictions to out.csv\n")
    assert "its sd" not in out
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfline,id,")
    written = pd.read_csv("out.csv", dtype={"id": str})
    assert written["line"].tolist() == [2, 3, 4]
    assert written["id"].tolist() == ["007", "-8", "'=1+1"]
    assert written["line (in the file)"].tolist() == ["é", "'-A1", "東"]
    assert np.sign(written["average"]).tolist() == approx([-1, np.nan, -1], nan_ok=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_the_output_may_be_a_named_pipe(learn):
    os.mkfifo("pipe")
    # Opening without waiting means that a command which replaces the pipe fails this test, and does not hang it.
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8-sig") as pipe:
        learn("t.csv", "--depth", 1, "--predict", "new.csv", "--output", "pipe")
        assert pd.read_csv(pipe)["name"].tolist() == ["ann", "bob", "cy"]
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_a_name_that_the_system_refuses_gets_one_line(refusal):
    long = "n" * 300
    assert "cannot write" in refusal("learn", "t.csv", "--report", long)
    assert "cannot write" in refusal("learn", "t.csv", "--predict", "new.csv", "--output", f"{long}/out.csv")
    assert "cannot read" in refusal("learn", long, "--report", "page.html")
    assert "cannot read" in refusal("learn", "t.csv", "--predict", long, "--output", "out.csv")
    Path("loop").symlink_to("loop")
    assert "cannot write" in refusal("learn", "t.csv", "--report", "loop")


def test_a_fault_in_the_new_rows_names_their_file(refusal, tmp_path):
    (tmp_path / "old.csv").write_text("dose,cured\n1.5,no\n2.5,no\n3.5,yes\n4.5,yes\n")
    (tmp_path / "new.csv").write_text("dose\n1.5\nlots\n")
    assert "in new.csv, line 3" in refusal("learn", tmp_path / "old.csv", "--predict", tmp_path / "new.csv")
