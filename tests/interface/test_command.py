"""The command line."""

import math
import os
import subprocess
import sys

import pytest
from pytest import approx

import epicurus as ep
from epicurus.command.families import RECIPES, SAMPLED_RECIPES
from epicurus.command.main import COMPILING
from epicurus.command.options import Family


@pytest.fixture
def days(tmp_path):
    x, y = ep.example("enjoysport")
    x.join(y).to_csv(tmp_path / "days.csv", index=False)
    return tmp_path / "days.csv"


def test_the_textbook_example(command, learn):
    status, out, _ = command("learn", "--example", "enjoysport", "--noise", 0)
    assert status == 0
    for text in (
        "973 hypotheses",
        "-5.0886",
        "one of 6 tied",
        "Find-S: Sky = Sunny and AirTemp = Warm and Wind = Strong",
    ):
        assert text in out
    result = learn("--example", "enjoysport", "--noise", 0)
    assert (result["rows"], result["version_space_size"]) == (4, 6)
    assert result["log_evidence"] == approx(math.log(6 / 973))
    assert result["find_s"] == {"Sky": "Sunny", "AirTemp": "Warm", "Wind": "Strong"}
    assert result["map"]["log_likelihood"] == 0
    assert (result["map"]["log_prior"], result["map"]["probability"]) == approx((-math.log(973), 1 / 6))


def test_predictions_stand_side_by_side(command, learn, days, tmp_path):
    (tmp_path / "new.csv").write_text("forecast;Water;Wind;Humidity;AirTemp;Sky\nSame;Warm;Strong;Normal;warm;Cloudy\n")
    arguments = days, "--noise", 0, "--predict", tmp_path / "new.csv"
    result = learn(*arguments)
    assert result["predictions"][0]["map"] == "yes"
    assert result["predictions"][0]["average_probabilities"] == approx({"no": 2 / 3, "yes": 1 / 3})
    assert "'Cloudy'" in result["notes"][-1]
    assert command("learn", *arguments)[1].split()[-4:] == ["2", "yes", "no", "0.333"]


def test_both_directions_are_printed(command, learn, days):
    days.write_text(days.read_text().replace("yes", "play").replace("no\n", "rest\n"))
    result = learn(days, "--family", "conjunctions")
    assert set(result["directions"]) == {"play", "rest"}
    assert result["log_evidence"] == max(result["directions"].values())
    assert "for rest" in command("learn", days, "--family", "conjunctions")[1]
    assert learn(days, "--family", "conjunctions", "--positive", "PLAY")["classes"] == ["rest", "play"]


def test_an_empty_version_space(command, learn, refusal, days):
    days.write_text(days.read_text() + "Sunny,Warm,Normal,Strong,Warm,Same,no\n")
    assert "lines 2 and 6" in refusal("learn", days, "--noise", 0)
    result = learn(days, "--family", "conjunctions")
    assert (result["version_space_size"], result["find_s_consistent"]) == (0, False)
    assert "inconsistent" in command("learn", days, "--family", "conjunctions")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "Mood"], "no column 'Mood'"),
        (["--noise", "2"], "--noise"),
        (["--noise", "nan"], "noise"),
        (["--family", "spells"], "--family"),
        (["--noise", "0", "--positive", "maybe"], "not one of the labels"),
        (["--predict", "absent.csv"], "cannot read absent.csv"),
        (["--example", "enjoysport"], "either a FILE or --example"),
        (["--prior", "uniform", "--penalty", "2"], "cannot go with"),
        (["--noise", "0", "--budget", "10"], "raise --budget"),
        (["--colour"], "No such option"),
    ],
)
def test_a_bad_option_gets_one_line(refusal, days, arguments, message):
    assert message in refusal("learn", days, *arguments)


@pytest.mark.parametrize("name", ["bad.csv", "bad.xlsx", "bad.parquet", "bad.csv.gz"])
def test_a_bad_file_gets_one_line(refusal, tmp_path, name):
    assert "cannot read" in refusal("learn", tmp_path / name)
    (tmp_path / name).write_bytes(b"\0\1\2 nothing")
    assert name in refusal("learn", tmp_path / name)


def test_words_stay_text_in_any_terminal(tmp_path):
    (tmp_path / "t.csv").write_text("[bold]é\x1b[2J,ok\n[/red],yes\nb,no\n[/red],yes\n", encoding="utf-8")
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "FORCE_COLOR": "1"}
    arguments = [sys.executable, "-m", "epicurus", "learn", "t.csv", "--noise", "0"]
    out = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout
    assert "[bold]??[2J = [/red]" in out
    assert "\x1b[2J" not in out


def test_every_family_that_can_be_chosen_has_a_recipe():
    assert {*RECIPES, *SAMPLED_RECIPES} == set(Family)


def test_the_first_run_says_that_it_compiles_and_the_next_imports_little(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{i > 4}\n" for i in range(10)))
    script = "import sys; from epicurus.command.main import program; program(); "
    script += "print({'scipy.stats', 'scipy.linalg', 'sklearn', 'matplotlib', 'bs4'} & set(sys.modules))"
    arguments = [sys.executable, "-c", script, "learn", "t.csv", "--family", "monotone"]
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert (first.stderr, second.stderr) == (f"{COMPILING}\n", "")
    assert second.stdout.endswith("set()\n")


def test_help_imports_nothing_heavy(tmp_path):
    script = "import sys; from epicurus.command.main import main; main(['learn', '--help']); "
    script += "print({'torch', 'pandas'} & set(sys.modules))"
    out = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "--predict" in out
    assert out.endswith("set()\n")
