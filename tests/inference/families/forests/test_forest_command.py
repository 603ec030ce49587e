"""`--family forests`, held to the library's own answers."""

import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pytest import approx

import epicurus as ep

BRIEFLY = "--family", "forests", "--trees", 10, "--depth", 3, "--sweeps", 50, "--seed", 3


@pytest.fixture
def birds(tmp_path):
    x, species = ep.example("penguins")
    table = x.assign(species=species).dropna(subset="body_mass_g")[::3]
    table.to_csv(tmp_path / "birds.csv", index=False)
    table[:3].to_csv(tmp_path / "new.csv", index=False)
    return table


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_the_json_has_the_predictions_the_importance_and_the_effects(target, birds, learn, tmp_path):
    result = learn(tmp_path / "birds.csv", "--target", target, "--predict", tmp_path / "new.csv", *BRIEFLY)
    x = birds.drop(columns=target)
    draws = ep.sample(ep.Model(ep.Forests(10, 3)), x, birds[target], sweeps=50, seed=3)
    prediction = draws.predict(x[:3])
    if draws.classes:
        assert [each["average"] for each in result["predictions"]] == list(birds[target][:3])
    else:
        assert [each["average"] for each in result["predictions"]] == approx(prediction.mean.tolist(), rel=1e-3)
    importance = {name: each["importance"] for name, each in result["marginals"]["values"].items()}
    assert importance == approx(draws.importance().to_dict())
    assert list(result["effects"]) == list(draws.effects())
    for column, effect in draws.effects().items():
        assert [each["upper"] for each in result["effects"][column]] == approx(effect["upper"].tolist())


def test_the_report_and_the_options_that_do_not_apply(birds, command, tmp_path):
    arguments = "learn", tmp_path / "birds.csv", "--target", "body_mass_g", *BRIEFLY
    assert command(*arguments, "--report", tmp_path / "page.html")[0] == 0
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    assert "rises with flipper_length_mm" in page.get_text()
    assert "--penalty does not apply to --family forests" in command(*arguments, "--penalty", 1)[2]
    assert "--trees must be between" in command(*arguments, "--trees", 0)[2]


def test_a_stray_label_is_left_out_and_named(birds, learn, tmp_path):
    birds.assign(body_mass_g=[999999, *birds["body_mass_g"][1:]]).to_csv(tmp_path / "birds.csv", index=False)
    result = learn(tmp_path / "birds.csv", "--target", "body_mass_g", "--predict", tmp_path / "new.csv", *BRIEFLY)
    assert "Left out 1 row" in result["details"][-1]
    assert [each["average"] for each in result["predictions"]] == approx(list(birds["body_mass_g"][:3]), rel=0.2)


def test_the_report_has_the_librarys_effect_of_being_missing_and_no_strays_error(command, tmp_path):
    generator = np.random.default_rng(0)
    x = pd.DataFrame({"dose": generator.integers(30, size=200) / 2}).mask(generator.random((200, 1)) < 0.3)
    y = (4 * x["dose"].isna() + generator.normal(0, 0.5, 200)).mask(x.index == 5, 99999)
    x.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    assert command("learn", tmp_path / "table.csv", "--target", "y", *BRIEFLY, "--report", tmp_path / "p.html")[0] == 0
    page = (tmp_path / "p.html").read_text("utf-8")
    with pytest.warns(UserWarning, match="99999"):
        effect = ep.sample(ep.Model(ep.Forests(10, 3)), x, y, sweeps=50, seed=3).effect("dose")
    shown = float(re.search(r"highest where dose is missing \((.*?)\)", page)[1])
    assert shown == approx(effect["mean"].iloc[-1], abs=0.006)
    assert shown == approx(4, abs=0.2)
    assert float(re.search(r"99999\. On rows .*? off by ([\d.]+)\.", page)[1]) == approx(0.5, abs=0.1)
