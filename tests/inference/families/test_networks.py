"""Bayes-net structures."""

import dataclasses
import datetime
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.families.networks import scoring
from epicurus.inference.families.networks.engine import NetworkEngine
from epicurus.inference.families.networks.parent_sets import set_at
from epicurus.inference.families.networks.row_sums import RowSums
from epicurus.inference.resources import Resources
from epicurus.models.data.errors import RowError
from epicurus.models.families.networks import fillings
from epicurus.models.families.networks.graphs import members_of

XOR = pd.DataFrame([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]] * 5, columns=list("abc"))


def solve(table, prior=None, likelihood=None, engine="auto", **space):
    return ep.infer(ep.Model(ep.Networks(**space), prior, likelihood), table, engine=engine)


def chain(rows, variables, states=2, flip=0.1, seed=0):
    random = np.random.default_rng(seed)
    steps = random.integers(1, states, (rows, variables)) * (random.random((rows, variables)) < flip)
    steps[:, 0] = random.integers(0, states, rows)
    return pd.DataFrame(steps.cumsum(1) % states, columns=list("abcdefghijklmnopqrstuvwxyz"[:variables]))


def test_the_numbers_of_graphs():
    counts = [1, 3, 25, 543, 29281, 3781503, 1138779265, 783702329343]
    for n, count in [*enumerate(counts, 1), (11, 31603459396418917607425)]:
        assert solve(np.zeros((0, n), int)).size == count
        by_sum = solve(np.zeros((0, n), int), priors.Edges())
        assert by_sum.score([]).log_prior == approx(-math.log(count), rel=1e-12)
        assert n > 8 or by_sum.ties() == count


@pytest.mark.parametrize("columns", ["abc", "cab"])
def test_exclusive_or(columns):
    posterior = solve(XOR[list(columns)].add_prefix("_"), priors.Uniform(), like.BDeu(1))
    assert posterior.log_evidence.item() == approx(-36.787080, abs=1e-6)
    assert posterior.ties() == 3
    np.testing.assert_allclose(posterior.marginals(), 0.367621 * (1 - np.eye(3)), atol=1e-6)


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_states_that_go_unseen_still_count(engine):
    def family(table, likelihood):
        *parents, child = table.columns
        edges = [(parent, child) for parent in parents]
        only = priors.Edges(required=edges, forbidden=[(None, parent) for parent in parents])
        rest = solve(table[parents], priors.Edges(forbidden=[(None, None)]), likelihood, engine)
        return (solve(table, only, likelihood, engine).log_evidence - rest.log_evidence).item()

    declared = pd.DataFrame({"A": [0, 0, 1, 1], "C": pd.Categorical([0, 0, 1, 1], range(3))})
    assert family(declared, like.BDeu(1)) == approx(-2.699853, abs=1e-6)
    assert family(pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 0, 1, 1], "C": [0, 1, 2, 2]}), like.K2()) == approx(
        -4.276666, abs=1e-6
    )


@given(st.integers(0, 10**6), st.sampled_from([2, 40, 3000]), st.sampled_from([like.BDeu(2), like.K2(), like.BGe()]))
def test_random_problems_against_enumeration(seed, rows, likelihood):
    random = np.random.default_rng(seed)
    table = chain(rows, 4, random.integers(2, 5), random.random(), seed)
    table["set"] = random.choice(["none", "none", "b", "a+d"], rows)
    order = random.permutation(list("abcd")).tolist()
    prior = priors.Edges(
        {(order[0], order[2]): random.choice([0, 0.3, 1])}, tiers=[order[:1], order[3:]], penalty=random.normal()
    )
    fast, slow = (
        solve(table, prior, likelihood, e, max_parents=seed % 3 + 1, interventions="set") for e in ("auto", "enumerate")
    )
    assert fast.log_evidence.item() == approx(slow.log_evidence.item(), abs=1e-8)
    np.testing.assert_allclose(fast.marginals(), slow.marginals(), atol=1e-9)
    assert [fast.score(h).log_joint for h in fast.top(6)] == approx(
        [slow.score(h).log_joint for h in slow.top(6)], abs=1e-8
    )
    assert (fast.ties(), fast.entropy()) == (slow.ties(), approx(slow.entropy(), abs=1e-8))


def test_bge_is_a_product_of_student_predictions():
    values = np.random.default_rng(0).normal(size=(6, 2)) @ [[1, 2], [0, 30]]
    z, total = (values - values.mean(0)) / values.std(0), -len(values) * np.log(values.std(0)).sum()
    mean, scatter = np.zeros(2), np.eye(2) / 2
    for n, row in enumerate(z):
        total += stats.multivariate_t(mean, scatter * (n + 2) / (n + 1) / (n + 3), n + 3).logpdf(row)
        scatter, mean = scatter + (n + 1) / (n + 2) * np.outer(row - mean, row - mean), mean + (row - mean) / (n + 2)
    posterior = solve(values)
    assert posterior.model.likelihood == like.BGe()
    assert [posterior.score([edge]).log_likelihood for edge in (("x0", "x1"), ("x1", "x0"))] == approx([total, total])


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize("rows", [4, 500])
def test_a_continuous_prediction_is_a_density(rows, engine):
    values = np.random.default_rng(1).normal(size=(rows, 3)) @ [[1, 2, 0], [0, 1, 1], [0, 0, 0.1]]
    # Gauss and Legendre's rule in the angle, where u = tan(angle) is the distance from the mean in sds.
    nodes, weights = np.polynomial.legendre.leggauss(160)
    u = np.tan(nodes * np.pi / 2)
    prediction = solve(values, engine=engine).predict(np.tile(values[:1, :2] + 1, (len(u), 1)))
    mean, spread = prediction.mean.numpy(), prediction.stddev.numpy()
    masses = prediction.log_prob(mean + spread * u).exp().numpy() * spread * weights * np.pi / 2 * (1 + u**2)
    assert [masses @ u**power for power in range(3)] == approx([1, 0, 1], abs=1e-7)


@pytest.mark.parametrize("likelihood", [like.BDeu(2), like.K2(), like.BGe()])
def test_rows_summed_together_or_one_by_one_match_enumeration(likelihood, monkeypatch):
    table = chain(12, 4, states=3, flip=0.5).assign(set=["none", "b", "a+d"] * 4)
    prior = priors.Edges(required=[("c", "a")], forbidden=[(None, "c")], penalty=0.3)
    fast, slow = (solve(table, prior, likelihood, e, max_parents=2, interventions="set") for e in ("auto", "enumerate"))
    expected = slow.loo()
    np.testing.assert_allclose(fast.loo(), expected, atol=1e-10)
    for name, value in (("MOST_FOR_RATIOS", 0), ("SCORES_AT_ONCE", 1), ("MOST_FOR_RATIOS", 4)):
        monkeypatch.setattr(f"epicurus.inference.families.networks.row_sums.{name}", value)
        np.testing.assert_allclose(fast.loo(), expected, atol=1e-10)


@pytest.mark.parametrize(("rows", "max_parents", "in_tasks"), [(30, None, False), (4000, None, True), (4000, 2, True)])
@pytest.mark.parametrize("likelihood", [like.BDeu(3), like.K2()])
def test_margins_of_a_tail_give_each_familys_own_score(likelihood, rows, max_parents, in_tasks, monkeypatch):
    if in_tasks:
        monkeypatch.setattr(scoring, "WORTH_THREADS", 0)
    random = np.random.default_rng(rows)
    table = random.integers(60, size=(rows, 9)).cumsum(1) // 40 % [2, 3, 1, 2, 4, 7, 2, 3, 5]
    problem = ep.Model(ep.Networks(max_parents=max_parents), likelihood=likelihood).bind(table.astype(str))
    score = problem.bound_likelihood
    counting = scoring.Counting(problem, Resources())
    for child, position in random.integers([9, 256], size=(200, 2)).tolist():
        parents = members_of(set_at(position, child))
        if len(parents) <= problem.hypotheses.max_parents:
            expected = score.local(child, parents, score.observed(problem.x, problem.y, child))
            assert counting.local(child)[position].item() == approx(expected.item(), abs=1e-9)


def test_skipping_the_steps_of_poor_orders_changes_nothing():
    random = np.random.default_rng(0)
    table = random.integers(2, size=(3000, 4))
    table[:, 2] = table[:, 0] | table[:, 1]
    table[:, 3] = table[:, 2] ^ (random.random(3000) < 0.05)
    prior = priors.Edges(penalty=60)
    fast, slow = solve(table, prior), solve(table, prior, engine="enumerate")
    total = NetworkEngine(ep.Model(ep.Networks(), prior).bind(table), Resources())._joint_sum
    assert total.terms < total.terms_from(np.where(total.steps > 0, 15 - np.arange(16), 0)) < 3**4 - 1
    assert fast.log_evidence.item() == approx(slow.log_evidence.item(), abs=1e-9)
    np.testing.assert_allclose(fast.marginals(), slow.marginals(), atol=1e-11)
    np.testing.assert_allclose(fast.loo(), slow.loo(), atol=1e-9)


@pytest.mark.parametrize("tiers", [(), [[f"x{j}" for j in range(7)], [f"x{j}" for j in range(7, 14)]]], ids=len)
def test_grids_that_are_over_the_budget_together_are_refused_before_any_is_summed(tiers, monkeypatch):
    values = np.random.default_rng(0).normal(size=(300, 14 if tiers else 8))
    posterior = ep.infer(ep.Model(ep.Networks(2), priors.Edges(tiers=tiers)), values, budget=1e8)
    assert posterior.predict(values[:2, :-1]).mean.isfinite().all()
    monkeypatch.setattr(RowSums, "log_ratios", lambda *_: pytest.fail("a sum was started"))
    monkeypatch.setattr(fillings, "MOST_WAYS", 100)
    with pytest.raises(ep.OverBudget, match=r"posterior\.draws"):
        posterior.predict(values[:, :-1])


def test_many_rows_and_many_states():
    table = chain(200_000, 4, states=10, flip=0.85)
    fast, slow = solve(table), solve(table, engine="enumerate")
    assert fast.log_evidence.item() == approx(slow.log_evidence.item(), abs=1e-7)
    np.testing.assert_allclose(fast.marginals(), slow.marginals(), atol=1e-8)
    assert fast.ties() == slow.ties() == 4


def test_beyond_enumeration_the_draws_fit_the_edges():
    posterior = solve(chain(60, 12))
    drawn = np.mean([nx.to_numpy_array(h.to_networkx()) for h in posterior.sample(1500, seed=0)], 0)
    np.testing.assert_allclose(drawn, posterior.marginals(), atol=0.055)
    assert all(nx.is_directed_acyclic_graph(h.to_networkx()) for h in posterior.top(5))


def test_a_chain_and_its_equivalence_class():
    table = chain(3000, 8)
    posterior = solve(table)
    assert posterior.ties() == 8
    assert len(posterior.equivalence_class().undirected) == 7
    assert posterior.equivalence_class([("a", "c"), ("b", "c"), ("c", "d")]).undirected == []
    marked = solve(table.assign(set=["c"] + [None] * 2999), interventions="set")
    assert (
        str(marked.equivalence_class([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")]))
        == "b -> c, c -> d, d -> e, a -- b"
    )


def test_equivalence_classes_are_the_graphs_with_one_score():
    posterior = solve(chain(50, 4, states=3, flip=0.5))
    classes = {}
    for h in posterior.top(543):
        found = posterior.equivalence_class(h)
        key = frozenset(found.directed), frozenset(map(frozenset, found.undirected))
        classes.setdefault(key, []).append(posterior.score(h).log_joint)
    assert len(classes) == 185
    assert max(np.ptp(scores) for scores in classes.values()) < 1e-9


def test_an_intervention_orients_an_edge():
    table = chain(400, 2).assign(set="none")
    table.loc[200:, ["b", "set"]] = 1, "b"
    assert solve(table, interventions="set").marginals().loc["a", "b"] > 0.99
    with pytest.raises(ep.EpicurusError, match="no variable 'z'"):
        solve(table.assign(set="z"), interventions="set")


def test_two_experts_are_compared_by_their_evidence():
    right, wrong = (
        priors.Edges(expert=nx.DiGraph(edges), nats=3) for edges in (["ab", "bc", "cd"], ["ac", "ad", "bd"])
    )
    evidence = [solve(chain(200, 4), prior).log_evidence for prior in (right, priors.Uniform(), wrong)]
    assert evidence[0] > evidence[1] > evidence[2]
    before = solve(chain(200, 4), right).after(0)
    assert before.score([("a", "b"), ("b", "c"), ("d", "c")]).log_prior == approx(
        before.score(before.map()).log_prior - 6
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"required": ["ab", "bc", "ca"]}, "cycle . -> . -> . -> ."),
        ({"required": ["ab"], "forbidden": [(None, "b")]}, "a -> b is required, but it is forbidden"),
        ({"required": ["ab"], "tiers": [["b"], ["a"]]}, "a -> b is required, but it runs back in time"),
        ({"required": ["ac", "bc"]}, "c has 2 parents, and max_parents is 1"),
        ({"required": ["aa"]}, "cycle a -> a"),
        ({"forbidden": ["az"]}, "no variable 'z'"),
    ],
)
def test_impossible_constraints_name_the_conflict(settings, message):
    settings = {name: [tuple(each) for each in value] for name, value in settings.items()}
    with pytest.raises(ep.EpicurusError, match=message):
        solve(XOR, priors.Edges(**settings), max_parents=1)


def test_the_evidence_is_differentiable():
    table = chain(30, 4, states=3)
    functions = [
        lambda nats, ess: solve(table, priors.Complexity(nats - 1.5), like.BDeu(ess)).log_evidence,
        lambda nats, belief: (
            solve(table, priors.Edges({("a", "c"): belief / 4}, expert=[("a", "b")], nats=nats)).log_evidence
        ),
        lambda weight, degrees: solve(table, None, like.BGe(weight, degrees)).log_evidence,
    ]
    for function in functions:
        assert torch.autograd.gradcheck(
            function, [torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (1.5, 2.5)]
        )


@pytest.mark.parametrize("likelihood", [like.BDeu(), like.BGe()])
def test_over_budget_the_monte_carlo_estimate_has_honest_errors(likelihood):
    table = chain(25, 4, flip=0.25)
    exact = solve(table, None, likelihood, "enumerate")
    limited = ep.infer(exact.model, table, budget=3e3)
    with pytest.raises(ep.OverBudget, match="draws"):
        limited.loo()
    draws, new = ep.infer(exact.model, table).draws(3000, seed=0), table[:6].drop(columns="b")
    truth, predicted = exact.predict(new), draws.predict(new)
    estimate = ep.Estimate(getattr(predicted, "probs", predicted.mean), draws.standard_error(new))
    for each, value in ((draws.loo(), exact.loo()), (estimate, getattr(truth, "probs", truth.mean))):
        errors = (each.value - value) / each.standard_error
        assert errors.abs().max() < 4
        assert errors.abs().max() > 0.1


def test_the_map_reaches_further_than_the_sum():
    posterior = ep.infer(ep.Model(ep.Networks()), chain(2000, 14), memory=2.5e6)
    assert posterior.map().size == 13
    assert math.isnan(posterior.score(posterior.map()).probability)
    assert "over budget" in repr(posterior)
    with pytest.raises(ep.OverBudget, match="map\\(\\) alone"):
        posterior.marginals()
    for variables in (26, 40):
        with pytest.raises(ep.OverBudget, match="24"):
            solve(np.eye(variables))


def test_exports():
    posterior = solve(XOR.rename(columns={"a": 'say "a"'}))
    assert posterior.to_networkx()["b"]["c"]["weight"] == approx(0.367621, abs=1e-6)
    assert r'label="say \"a\""' in posterior.to_dot()
    assert posterior.map().to_dot().count("->") == 2


def test_the_command(command, learn, refusal, tmp_path):
    table = chain(300, 4)
    table.to_csv(tmp_path / "t.csv", index=False)
    table[["a", "c", "d"]][:2].to_csv(tmp_path / "new.csv", index=False)
    arguments = tmp_path / "t.csv", "--family", "networks", "--require", "b -> a", "--predict", tmp_path / "new.csv"
    posterior, result = solve(table, priors.Edges(required=[("b", "a")])), learn(*arguments)
    assert result["log_evidence"] == approx(posterior.log_evidence.item())
    assert result["marginals"]["values"]["b -> a"] == {"probability": approx(1)}
    exact = posterior.predict(table[:1].drop(columns="b")).probs[0, 1].item()
    assert result["predictions"][0]["average_probabilities"]["1"] == approx(exact)
    sampled = learn(*arguments, "--samples", 500)["predictions"][0]
    assert sampled["average_probabilities"]["1"] == approx(exact, abs=5 * sampled["monte_carlo_error"])
    assert "Equivalence class" in command("learn", *arguments)[1]
    assert "PARENT->CHILD" in refusal("learn", *arguments[:4], "ab")
    assert learn(*arguments[:3], "--max-parents", 0)["map"]["definition"] == []


DAYS = np.array([0, 3, 4, 9, 11, 17, 20, 26])
HEIGHTS = 2.0 + DAYS / 2 + np.random.default_rng(3).normal(size=8)
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D")
TIMES = {
    "seconds": (DATES.as_unit("s"), DATES.as_unit("us")),
    "nanoseconds": (DATES.as_unit("ns"), DATES.strftime("%Y-%m-%d")),
    "zones": (DATES.tz_localize("Asia/Tokyo"), DATES.tz_localize("Asia/Tokyo").tz_convert("UTC").as_unit("s")),
    "durations": (pd.to_timedelta(DAYS, "D").as_unit("s"), pd.to_timedelta(DAYS, "D").as_unit("ns")),
    "periods": (pd.PeriodIndex([pd.Period("2024-01") + int(day) for day in DAYS]),) * 2,
    "times of day": ([datetime.time(9, day) for day in DAYS], [f"09:{day:02}" for day in DAYS]),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_numbers_whatever_their_unit(kind):
    training, new = TIMES[kind]
    by_number = solve(pd.DataFrame({"when": DAYS, "height": HEIGHTS}), None, like.BGe())
    posterior = solve(pd.DataFrame({"when": training, "height": HEIGHTS}))
    assert posterior.model.likelihood == like.BGe()
    np.testing.assert_allclose(posterior.marginals(), by_number.marginals(), atol=1e-12)
    np.testing.assert_allclose(posterior.predict({"when": new[5:7]}).mean, by_number.predict({"when": DAYS[5:7]}).mean)

    # The densities of a predicted time differ from those of the number by one factor, the size of the unit.
    heights = {"height": HEIGHTS[5:7]}
    shifts = posterior.predict(heights).log_prob(new[5:7]) - by_number.predict(heights).log_prob(DAYS[5:7])
    unit = {"periods": 1, "times of day": 60}.get(kind, 86_400)
    assert shifts.tolist() == approx([-math.log(unit)] * 2, abs=1e-9)
    assert training[3] < pd.Series(posterior.map()(heights))[0] < training[7]

    by_date = posterior.predict({"when": [new[0], pd.NaT]})
    np.testing.assert_allclose(by_date.mean, by_number.predict({"when": [DAYS[0], np.nan]}).mean)


def test_a_missing_date_is_a_missing_value():
    table = pd.DataFrame({"when": DATES.where(DAYS != 4), "height": HEIGHTS})
    assert solve(table, missing="state").states("when")[-1] is None
    assert solve(table).left_out.to_dict() == {"when": {2: True}}


def test_a_constant_date_is_predicted():
    day = pd.Timestamp("2024-03-01")
    table = pd.DataFrame({"height": HEIGHTS, "when": day})
    assert solve(table).predict({"height": [3.0]}).expected[0] == day
    assert solve(table).map()(table[:1]) == [day]
    assert solve(table, None, like.BDeu()).predict({"height": [3.0]}).probs.tolist() == [[1.0]]
    assert solve(table).predict({"when": [day]}).mean.item() == approx(HEIGHTS.mean())


def test_an_unknown_intervention_names_its_row():
    with pytest.raises(RowError, match="row 3 has 'a\\+z' for 'set'"):
        solve(XOR[:3].assign(set=["a", None, "a+z"]), interventions="set")


def test_edges_keeps_its_own_copy_of_every_setting():
    graph, banned = nx.DiGraph(["ab"]), nx.DiGraph(["cb"])
    beliefs, tiers = {("a", "c"): 0.8}, [["a"], ["b", "c"]]
    settings = {"required": graph.edges, "forbidden": iter(banned.edges), "tiers": tiers, "expert": graph}
    prior = priors.Edges(beliefs, **settings)
    expected = solve(
        XOR,
        priors.Edges(dict(beliefs), required=[("a", "b")], forbidden=[("c", "b")], tiers=tiers, expert=[("a", "b")]),
    ).marginals()
    posterior = solve(XOR, prior)
    graph.add_edge("b", "c")
    beliefs["a", "c"] = 0.1
    tiers.reverse()
    pd.testing.assert_frame_equal(posterior.after(len(XOR)).marginals(), expected)
    pd.testing.assert_frame_equal(solve(XOR, prior).marginals(), expected)


def test_only_networks_that_encode_rows_alike_are_compared():
    class OwnUnits(like.BGe):
        def labels(self, y, hypotheses, positive):
            return dataclasses.replace(super().labels(y, hypotheses, positive), centres=[0.0, 0.0])

    table = pd.DataFrame({"days": DAYS + 0.5, "height": HEIGHTS, "set": ["days"] + ["none"] * 7})

    def union(first, second, columns=("days", "height")):
        return ep.infer(ep.Union({"first": first, "second": second}), table[list(columns)])

    def model(likelihood, **space):
        return ep.Model(ep.Networks(**space), None, likelihood)

    assert union(model(like.BDeu()), model(like.K2(), max_parents=0)).weights.sum() == approx(1)
    for first, second, message in [
        (model(like.BDeu()), model(like.BDeu(), bins=2), "3 × 3 states.*2 × 2 states"),
        (model(like.BDeu()), model(like.BGe()), "probability.*density"),
        (model(like.BGe()), model(OwnUnits()), "their own units"),
    ]:
        with pytest.raises(ep.EpicurusError, match=f"cannot be compared.*{message}"):
            union(first, second)
    with pytest.raises(ep.EpicurusError, match="with 1 of its cells set by hand"):
        union(model(like.BDeu(), interventions="set"), model(like.BDeu()), ["days", "height", "set"])
