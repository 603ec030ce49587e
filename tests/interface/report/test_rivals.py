"""Rivals differ in substance, and each group's probability is held to a sum over a listed H."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import epicurus as ep
from epicurus import priors
from epicurus.command.summary import differences
from epicurus.command.summary.equivalents import equivalent_graphs
from epicurus.command.summary.links import links_of
from epicurus.command.summary.rivals import rivals_of
from epicurus.command.summary.words import counted, joined, told_apart
from epicurus.command.tables import rival_table

random = np.random.default_rng(5)
A = random.random(60) < 0.5
B = A ^ (random.random(60) < 0.1)
CHAIN = pd.DataFrame({"a": A, "b": B, "c": B ^ (random.random(60) < 0.15)})


def rivals(posterior, most=5):
    return rivals_of(posterior, posterior.top(most), most)


def totals(posterior, key):
    """The probability of each value of a key, the MAP's first, by scoring every hypothesis."""
    sums = defaultdict(float)
    for h in posterior.top(posterior.size):
        sums[key(h)] += posterior.score(h).probability
    return sums


def test_one_break_under_several_settings_is_one_answer():
    posterior = ep.infer(ep.Model(ep.Segments()), pd.DataFrame({"year": [1, 2, 3, 4]}), [0, 1, 9, 8])
    own, *others = totals(posterior, lambda h: tuple(h.definition["after"])).values()
    rows = rivals(posterior, 4).rows
    assert [row.probability for row in rows] == approx([own, *sorted(others, reverse=True)[:3]])
    assert own > 1.2 * posterior.score(posterior.map()).probability
    assert rows[0].difference == "the MAP: 1 break, after 2"
    assert rows[0].remark == f"{posterior.marginals()[2]:.0%} after 2"


@pytest.mark.parametrize("likelihood", [ep.likelihoods.BDeu(), ep.likelihoods.K2()])
def test_equivalent_graphs_are_one_class(likelihood):
    def signature(h):
        """Verma and Pearl: the same links, and the same pairs of unlinked parents."""
        links = frozenset(map(frozenset, h.definition))
        pairs = [(one, other, child) for one, child in h.definition for other, end in h.definition if end == child]
        return links, frozenset(each for each in pairs if each[0] != each[1] and frozenset(each[:2]) not in links)

    posterior = ep.infer(ep.Model(ep.Networks(), likelihood=likelihood), CHAIN)
    own, *others = totals(posterior, signature).values()
    rows = rivals(posterior, 11).rows
    assert [row.probability for row in rows] == approx([own, *sorted(others, reverse=True)])
    assert sum(int(row.remark) for row in rows) == 25
    assert (rows[0].remark, rows[1].difference) == ("3", "adds a -- c")


def test_a_class_keeps_the_directions_that_experiments_show():
    table = CHAIN.assign(set=["a"] * 10 + [None] * 50)
    posterior = ep.infer(ep.Model(ep.Networks(interventions="set")), table)
    chain = posterior.hypothesis([("b", "a"), ("b", "c")])
    members = equivalent_graphs(chain, posterior.equivalence_class(chain), 99)
    assert set(members) == {chain.code, posterior.hypothesis([("b", "a"), ("c", "b")]).code}


def test_a_certain_link_of_unknown_direction_is_one_link(command, tmp_path):
    posterior = ep.infer(ep.Model(ep.Networks()), CHAIN[["a", "b"]])
    (link,) = links_of(posterior.marginals(), 0.05)
    assert (str(link), link.probability, link.forward) == (
        "a -- b",
        approx(posterior.links().loc["a", "b"]),
        approx(0.5),
    )
    (line,) = [text.arrow_patch for text in posterior.plot().texts if hasattr(text, "arrow_patch")]
    assert type(line.get_arrowstyle()).__name__ == "Curve"
    CHAIN[["a", "b"]].to_csv(tmp_path / "t.csv", index=False)
    out = command("learn", tmp_path / "t.csv", "--family", "networks")[1]
    assert ["a", "--", "b", "1.000"] in [line.split()[:4] for line in out.splitlines()]


def test_an_answer_that_outweighs_the_map_is_explained():
    model = ep.Model(ep.Segments(), likelihood=ep.likelihoods.Poisson())
    found = rivals(ep.infer(model, range(12), [5, 7, 4, 6, 5, 2, 1, 2, 0, 1, 4, 3]))
    assert found.rows[1].probability > found.rows[0].probability
    assert "outweighs" in found.grouping
    assert "outweighs" not in rivals(ep.infer(model, range(4), [0, 1, 30, 31])).grouping


def test_each_direction_names_its_input():
    x = pd.DataFrame({"dose": [0, 0, 1, 1] * 3, "age": [0, 1, 0, 1] * 3})
    found = rivals(ep.infer(ep.Model(ep.Monotone(2)), x, x["dose"] > x["age"]))
    assert found.rows[0].difference == "increasing in dose and decreasing in age"


def test_counting_equivalent_graphs_gives_no_direction():
    """Of the 12 graphs of a star, 11 point from the hub to a given leaf, whatever the data."""
    edges = pd.DataFrame(np.zeros((14, 14)))
    edges.iloc[0, 1:12] = 11 / 12
    edges.iloc[1:12, 0] = 1 / 12
    edges.iloc[12, 13], edges.iloc[13, 12] = 11 / 12, 1 / 12  # A pair on its own has 1/2 from counting.
    assert [str(link) for link in links_of(edges, 0.05) if link.is_directed] == ["12 -> 13"]


def test_a_required_direction_is_an_arrow():
    posterior = ep.infer(ep.Model(ep.Networks(), priors.Edges(forbidden=[("a", "b")])), CHAIN[["a", "b"]])
    assert [str(link) for link in links_of(posterior.marginals(), 0.05)] == ["b -> a"]


def test_trees_are_told_by_where_they_part():
    x = pd.DataFrame({"age": [20, 30, 40, 50] * 2, "smokes": ["no"] * 4 + ["yes"] * 4})
    posterior = ep.infer(ep.Model(ep.Trees(2)), x, [0, 0, 0, 0, 0, 0, 1, 1])
    smokes, young, younger = "smokes = no", ("age <= 35", None, None), ("age <= 25", None, None)
    if smokes not in str(posterior.map()):
        smokes = "smokes = yes"
    best = posterior.hypothesis((smokes, young, None))
    for other, expected in {
        (smokes, younger, None): 'asks "age <= 25" in place of "age <= 35"',
        (smokes, None, None): f'where {smokes}, stops without asking "age <= 35"',
        (
            "age <= 35",
            None,
            (smokes, None, None),
        ): f'at the top, asks "age <= 35" in place of "{smokes}", and then "{smokes}"',
    }.items():
        assert differences.of_trees(best, posterior.hypothesis(other)) == expected
    found = rivals(posterior, 99)
    assert sum(row.probability for row in found.rows) == approx(1)
    assert sum(int(row.remark) for row in found.rows) == posterior.size
    assert not any(row.is_lower_bound or "(" in row.difference for row in found.rows)


def test_ties_are_stated_and_rules_are_told_by_their_conditions():
    model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree())
    table = rival_table(rivals(ep.infer(model, *ep.example("enjoysport")), 3))
    assert [row[1] for row in table.rows] == [
        "the MAP",
        "has Sky = Sunny in place of AirTemp = Warm (tied)",
        "adds Wind = Strong (tied)",
    ]


def test_the_terminal_leads_with_the_answer(command, learn):
    out = command("learn", "--example", "enjoysport", "--noise", 0)[1]
    order = [
        "This predicts EnjoySport (no or yes)",
        "probably depends on Sky, AirTemp and Wind",
        "MAP rule",
        "973 hypotheses",
    ]
    assert [out.index(text) for text in order] == sorted(out.index(text) for text in order)
    result = learn("--example", "enjoysport", "--noise", 0)
    assert [rival["probability"] for rival in result["rivals"]] == approx([1 / 6] * 5)


def test_words():
    assert [counted(n, "tree") for n in (1, 5000, 68 * 10**116)] == ["1 tree", "5,000 trees", "about 10^118 trees"]
    assert [joined("abcdefg"[:n]) for n in (0, 1, 3, 7)] == ["", "a", "a, b and c", "a, b, c, d, e and 2 more"]
    assert told_apart(pd.Series([math.pi, 1000.001, 1000.002, math.nan]))[1:] == ["1000.001", "1000.002", "missing"]
