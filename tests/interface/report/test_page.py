"""What the report says, held to plain arithmetic on the same table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from pytest import approx

import epicurus as ep
from epicurus.command.inputs import Examples
from epicurus.models.data.units import AS_NUMBERS
from epicurus.report import effects, skill
from epicurus.report.blocks import Aside, Bar, Bars, Outline, Picture, Section, Table, Verbatim
from epicurus.report.rendering import render

random = np.random.default_rng(2)
DOSES = pd.DataFrame({"dose": np.arange(12.0), "heat": random.normal(size=12).round(2)})
DOSES["growth"] = (30 - 2 * DOSES["dose"] + random.normal(size=12)).round(1)


@pytest.fixture
def page(command, tmp_path):
    def run(table, *options):
        table.to_csv(tmp_path / "t.csv", index=False)
        status, _, err = command("learn", tmp_path / "t.csv", *options, "--report", tmp_path / "t.html")
        assert status == 0, err
        return BeautifulSoup((tmp_path / "t.html").read_text("utf-8"), "html.parser")

    return run


def lead(page):
    return " ".join(page.select_one(".lead").get_text().split())


def test_a_regression_leads_with_its_error_and_its_direction(page):
    report = page(DOSES, "--family", "subsets", "--keep", "dose")
    x, y = DOSES[["dose", "heat"]], DOSES["growth"]
    misses = y - ep.infer(ep.Model(ep.Subsets()), x, y).loo_predictions()["mean"]
    error, baseline = map(float, re.findall(r"off by ([\d.]+\d)", lead(report)))
    assert (error, baseline) == approx([np.sqrt(np.mean(misses**2)), np.std(y)], rel=5e-3)
    assert re.search(r"The average of growth falls with dose: from \S+ to \S+, as that goes from 0 to 11", lead(report))
    assert "heat" not in lead(report).partition("matters")[2]
    assert "estimate" not in lead(report)
    headings = [heading.get_text() for heading in report.select("h2")]
    assert headings[:3] == ["How well it predicts", "What matters", "The most probable regression"]


def test_the_manual_quotes_what_the_command_prints(command):
    manual = (Path(__file__).parents[3] / "docs/command-line.md").read_text("utf-8")
    out = command("learn", "--example", "penguins", "--depth", 2)[1]
    quoted = re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1]
    for text in [*quoted.splitlines(), "probability is 24%", "297,274,230 trees"]:
        assert text in out


def test_counted_rows_give_the_page_of_the_repeated_ones(page):
    table = pd.DataFrame({"sky": list("aabbc"), "play": ["yes", "no", "yes", "no", "no"], "n": [6, 1, 2, 5, 0]})
    counted = page(table, "--family", "conjunctions", "--target", "play", "--counts", "n")
    repeated = page(table.loc[table.index.repeat(table["n"]), ["sky", "play"]], "--family", "conjunctions")
    assert "right 79% of the time" in lead(counted)  # 6 + 5 of 14.
    assert counted.select_one("#section-1").get_text() == repeated.select_one("#section-1").get_text()


def test_a_sampled_page_holds_out_one_copy_of_a_counted_row(page):
    table = pd.DataFrame({"sky": list("aabb"), "play": ["yes", "no", "yes", "no"], "n": [18, 2, 2, 18]})
    report = page(table, "--family", "forests", "--target", "play", "--counts", "n", "--sweeps", 20)
    assert "right 90% of the time" in lead(report)
    assert "The chance that play is yes is highest where sky is a" in lead(report)


def test_a_question_to_a_network_comes_first(page, learn, tmp_path):
    table = pd.DataFrame({"rain": ["no", "yes"] * 10, "wet": ["no", "yes"] * 9 + ["yes", "yes"]})
    options = "--family", "networks", "--query", "wet", "--do", "rain=yes", "--samples", 50
    first = page(table, *options).select_one("#section-1")
    (query,) = learn(tmp_path / "t.csv", *options)["queries"]
    assert first.h3.get_text() == query["text"]
    shown = [float(cell.get_text()) for cell in first.select("td[data-name=probability]")]
    assert shown == approx([row["estimate"] for row in query["answer"]], abs=5e-4)
    assert "only if the edges are causes" in first.get_text()


def test_over_the_budget_the_page_has_a_labelled_estimate(page):
    report = page(DOSES, "--family", "subsets", "--keep", "dose", "--budget", "1e9")
    assert "(an estimate)" in lead(report)
    assert "dealt at random into 5 parts" in report.get_text()


def test_a_page_is_written_even_where_no_test_is_affordable(page):
    report = page(DOSES, "--family", "subsets", "--keep", "dose", "--budget", "1e7")
    assert "It was not tested" in report.get_text()
    assert "falls with dose" in lead(report)


def test_accuracy_and_calibration_are_weighed_by_the_counts():
    chances = np.array([[0.8, 0.2], [0.5, 0.5], [0.25, 0.75]])
    seen = np.array([[8, 2], [3, 1], [0, 6]])
    headline, section = skill.of_classes(skill.HeldOutRows(chances, None), seen, ["no", "yes"])
    assert re.findall(r"\d+%", headline) == ["80%", "55%"]  # (8 + 2 + 6) / 20, where a tie is half right; and 11 / 20.
    gap, table, _ = section.blocks[-1].blocks
    assert "off by 12.5 percentage points" in gap  # (4 × 25 + 6 × 25) / 20.
    assert "no better" not in headline
    assert "no better" in skill.of_classes(skill.HeldOutRows(chances[::-1], None), seen, ["no", "yes"]).headline
    assert table.rows == [["10", "20%", "20%"], ["4", "50%", "25%"], ["6", "75%", "100%"]]


def test_rows_that_are_alike_are_not_sorted_by_their_labels():
    """One row in ten is a yes. Left out, a yes gets 9 / 99, and a no 10 / 99."""
    chances = np.array([[90, 9], [89, 10]]) / 99
    headline, _ = skill.of_classes(skill.HeldOutRows(chances, None), np.array([[0, 10], [90, 0]]), ["no", "yes"])
    assert "off by 0.0 percentage points" in headline


def test_regression_trees_are_tested_by_draws_and_say_so(page):
    report = page(DOSES, "--regression", "--keep", "dose", "--depth", 1)
    x, y = DOSES[["dose", "heat"]], DOSES["growth"]
    misses = y - ep.infer(ep.Model(ep.Trees(1)), x, y).loo_predictions()["mean"]
    error = re.search(r"\(an estimate\), it is typically off by ([\d.]+\d)", lead(report))[1]
    assert float(error) == approx(np.sqrt(np.mean(misses**2)), rel=0.1)
    assert "2,000 trees drawn at random and weighted" in " ".join(report.get_text().split())


def test_honest_errors_are_found_calibrated_and_too_small_ones_are_not():
    labels = random.normal(size=4000)
    for sd, expected in ((1, [50, 80, 95]), (0.5, [26, 48, 67])):
        held = skill.HeldOutRows(np.tile([0, sd], (4000, 1)), None)
        _, section = skill.of_numbers(held, labels, np.ones(4000), AS_NUMBERS)
        assert [float(row[2][:-1]) for row in section.blocks[-1].blocks[1].rows] == approx(expected, abs=2.5)


def test_cross_validation_puts_each_prediction_back_on_its_row():
    def predict(learnt, held):
        assert sorted([*learnt, *held]) == list(range(13))
        return torch.distributions.Normal(torch.tensor(held).double(), 1.0)

    held = skill.cross_validated(13, predict)
    assert (held.predictions[:, 0].tolist(), held.folds) == (list(range(13)), 5)


def test_an_effect_is_the_average_prediction_with_the_column_set():
    x = pd.DataFrame({"age": np.arange(90) // 2, "town": list("abc") * 30})
    y = pd.Series((x["age"].between(15, 30) | (x["town"] == "c")).map({True: "ill", False: "well"}), name="state")
    posterior = ep.infer(ep.Model(ep.Trees(3, thresholds=3), positive="ill"), x, y)
    draws = posterior.draws(400, seed=0)
    effect = effects.effect_of(draws, x, "town")
    exact = [posterior.predict(x.assign(town=town)).probs[:, 1].mean().item() for town in effect.values]
    assert effect.heights[:, 0] == approx(exact, abs=0.02)
    assert (effect.heights[:, 1] < exact).all() and (exact < effect.heights[:, 2]).all()
    age, town = effects.matters(draws, Examples(x, y, ()), posterior.importance(), ["age", "town"], "trees").directions
    assert re.match(r"The chance that state is ill is highest where age is (1[5-9]|2\d|3[01]) ", age)
    assert "highest where town is c" in town


def test_a_flat_map_gives_way_to_the_mean_curve(page, command, tmp_path):
    hours = np.repeat(np.arange(8), 6)
    table = pd.DataFrame({"hour": hours, "late": np.where((hours < 4) ^ (np.arange(48) % 6 == 0), "yes", "no")})
    posterior = ep.infer(ep.Model(ep.Smooth()), table[["hour"]], table["late"])
    assert len(set(posterior.map().definition["values"])) == 1
    means = posterior.bands(pd.DataFrame({"hour": range(8)}))["mean"]
    assert means[0] > 0.6 > 0.4 > means[7]

    report = page(table, "--family", "smooth")
    shown = [float(cell.get_text()) for cell in report.select("td[data-name=mean]")]
    assert shown == approx(means.tolist(), abs=1e-4)
    assert [str(posterior.map()) in each.get_text() for each in report.select("section")] == [False] * 4 + [True]
    other = posterior.with_prior(ep.priors.Jumps()).bands(pd.DataFrame({"hour": range(8)}))["mean"]
    assert f"differs by up to {100 * (other - means).abs().max():.1f} percentage points" in report.get_text()
    out = command("learn", tmp_path / "t.csv", "--family", "smooth")[1]
    assert out.index(f"{means[0]:.4f}") < out.index("Log evidence") < out.index("MAP")


def test_a_formula_is_not_repeated_in_another_order(page):
    table = pd.DataFrame(
        {"a": ["no", "no", "yes", "yes"] * 3, "b": ["no", "yes"] * 6, "y": ["no", "no", "no", "yes"] * 3}
    )
    report = page(table, "--family", "formulas", "--max-size", 2, "--positive", "yes", "--noise", 0.1)
    names = [frozenset(each.get_text().split(" and ")) for each in report.select("#sliders .name")]
    assert names.count(frozenset(["a = yes", "b = yes"])) == 1


def test_a_line_may_end_between_the_parts_of_a_name_but_not_inside_an_arrow():
    html = render("", ["bill_length_mm -> bodyMass"], [])
    kept_whole = re.findall(r'<span class="whole">(.*?)</span>', html)
    assert kept_whole == ["bill_<wbr>length_<wbr>mm", "-&gt;", "body<wbr>Mass"]


def test_every_kind_of_block_is_escaped():
    text = '"><script>alert(1)</script>{{ 7 * 7 }}'
    blocks = [
        text,
        Aside(text),
        Verbatim(text),
        Table([text], [[text]]),
        Bars([Bar(text, 0.5, text)]),
        Outline(text, "", [(text, Outline(text, text))]),
        Picture(text, text, text),
        Section(text, []),
    ]
    report = BeautifulSoup(render(text, [text], [Section(text, blocks)]), "html.parser")
    assert not report.select("script")
    assert report.get_text().count(text) == 17
    assert report.img["alt"] == report.td["data-name"] == text
