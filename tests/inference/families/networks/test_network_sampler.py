"""The sampler of graphs, held to the exact engine, to brute force over missing values, and to simulations."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.special import softmax

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.families.networks.sampler import listed, rescored, sampler
from epicurus.inference.resources import Resources
from epicurus.models.data.errors import RowError

LIKELIHOODS = [like.BDeu(2), like.K2(), like.BGe()]


def tangle(rows, variables, states=2, noise=0.25, seed=0):
    """Each variable is mostly the larger of two earlier ones, shifted."""
    random = np.random.default_rng(seed)
    cells = random.integers(0, states, (rows, variables))
    for child in range(1, variables):
        follows = random.random(rows) > noise
        cells[follows, child] = (cells[follows][:, random.integers(0, child, 2)].max(1) + child) % states
    return pd.DataFrame(cells).add_prefix("v")


def gaussian_chain(rows, variables, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, variables))
    for child in range(1, variables):
        values[:, child] += 0.8 * values[:, child - 1]
    return pd.DataFrame(values).add_prefix("v")


def sample(model, table, sweeps=1000, draws=200, **settings):
    return ep.sample(model, table, draws=draws, chains=2, sweeps=sweeps, seed=0, **settings)


def largest_gap(one, other):
    return np.abs(np.asarray(one) - np.asarray(other)).max()


@pytest.fixture(params=["listed", "shortlisted", "rescored", "rescored whole"])
def moves(request, monkeypatch):
    if request.param.startswith("rescored"):
        monkeypatch.setattr(sampler, "LISTED_WORTH", 0)
    if request.param == "rescored":
        monkeypatch.setattr(rescored, "MOST_IN_ONE_BLOCK", 0)
    if request.param == "shortlisted":  # Half of the sets are struck off, so that chains often leave the list.
        some_sets = listed._some_sets

        def halved(menus, is_kept):
            is_kept[1::2] = False
            is_kept[menus.starts[menus.bands[:-1]]] = True
            return some_sets(menus, is_kept)

        monkeypatch.setattr(listed, "LONG_MENU", 0)
        monkeypatch.setattr(listed, "_some_sets", halved)


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=repr)
def test_edges_match_the_exact_ones_under_every_kind_of_constraint(moves, likelihood):
    table = tangle(60, 9, states=3, noise=0.4).assign(set=["none", "v2", "none", "v0+v5"] * 15)
    prior = priors.Edges(
        {("v4", "v3"): 0.9}, required=[("v8", "v6")], forbidden=[("v0", "v1")], tiers=[["v2"], ["v7"]], penalty=0.5
    )
    model = ep.Model(ep.Networks(2, interventions="set"), prior, likelihood)
    draws, exact = sample(model, table, 2000, 1000), ep.infer(model, table)
    assert largest_gap(draws.marginals(), exact.marginals()) < 0.03
    assert largest_gap(draws.samples()["edge"].mean(0), exact.marginals()) < 0.06
    assert (draws.marginals().loc["v8", "v6"], draws.marginals().loc["v7", "v2"]) == (1, 0)
    scores = [exact.score(draws[i].definition).log_joint for i in (0, 999)]
    assert np.ptp(draws._run.watched["log joint"][[0, 999]].numpy() - scores) < 1e-8


def test_without_rows_it_is_uniform_over_graphs_and_not_over_orders(moves):
    table = np.zeros((0, 8), int)
    draws = sample(ep.Model(ep.Networks()), table, 500)
    exact = ep.infer(ep.Model(ep.Networks()), table).marginals().sum(axis=None)
    assert exact > 15.9  # A prior over orders would give half of the 28 pairs an edge.
    assert draws.marginals().sum(axis=None) == pytest.approx(exact, abs=0.2)


def test_scores_that_are_thousands_of_nats_apart(moves):
    table = tangle(4000, 6, noise=0.02).value_counts().reset_index()
    counts = 10 * table.pop("count")
    model = ep.Model(ep.Networks(2))
    assert (
        largest_gap(sample(model, table, counts=counts).marginals(), ep.infer(model, table, counts=counts).marginals())
        < 0.04
    )


def test_the_sets_that_are_left_out_hold_less_than_the_bound():
    table = tangle(400, 7, states=4)
    model = ep.Model(ep.Networks(3))
    menus = sampler.GraphSampler(model.bind(table), Resources()).moves.menus
    total = ep.infer(model, table)._engine._joint_sum
    assert len(menus.weights) < 7 * 42 / 2
    left_out = 0.0
    for child, (start, stop) in enumerate(itertools.pairwise(menus.starts[menus.bands])):
        bits = np.append(np.insert(1 << np.arange(6), child, 0), 0)
        left_out += np.delete(total.parent_chances(child).numpy(), bits[menus.parents[:, start:stop]].sum(0)).sum()
    assert 0 < left_out < listed.LEFT_OUT


def test_a_hundred_variables():
    table = gaussian_chain(300, 100)
    draws = sample(ep.Model(ep.Networks(2), priors.Complexity(4)), table, sweeps=40, draws=20)
    assert np.diag(draws.links(), 1).min() > 0.9
    ancestors = draws.ancestors()
    assert ancestors.loc["v98", "v99"] + ancestors.loc["v99", "v98"] == 1
    assert draws.predict(table[:1].assign(v98=1.0).drop(columns="v99")).mean.item() == pytest.approx(0.8, abs=0.2)
    assert draws.query("v99", given={"v98": 1.0})["mean"] == pytest.approx(0.8, abs=0.2)


def test_a_seed_repeats():
    one, other = (sample(ep.Model(ep.Networks(2)), tangle(50, 8), 50, 40) for _ in range(2))
    assert [h.code for h in one] == [h.code for h in other]
    assert one.marginals().equals(other.marginals())


@pytest.mark.parametrize("space", [ep.Networks(), ep.Networks(0), ep.Networks(0, missing="draw")], ids=repr)
@pytest.mark.parametrize("variables", [1, 2])
def test_the_smallest_spaces(space, variables):
    table = tangle(12, variables).astype(float)
    table.iloc[0, 0] = math.nan
    edges = sample(ep.Model(space), table, 20, 40).marginals()
    assert (edges.sum(axis=None) > 0) == (variables == 2 and space.max_parents is None)


def brute_force(model, table, holes, values, new):
    """Edges and a prediction, from each graph's joint with each way to fill the holes, in the table's own encoding."""
    problem = model.bind(table)
    codes = problem.hypotheses.decode(torch.arange(problem.hypotheses.count))
    filled = []
    for filling in itertools.product(*values):
        rows = problem.y.clone()
        rows[tuple(zip(*holes))] = torch.tensor(filling, dtype=rows.dtype)
        filled.append(problem.observing(rows))
    log_joints = torch.stack([sum(each.log_terms(codes, each.bind_prior())) for each in filled])
    chances = torch.from_numpy(softmax(log_joints.numpy()))

    def log_row(rows):
        each = torch.stack([own.predictive(codes, rows) for own in filled])
        return (each + chances.log()[..., None, None]).logsumexp((0, 1))

    return problem.hypotheses.tally(codes, chances.sum(0)), filled[0].prediction(new, log_row)


@pytest.mark.parametrize("likelihood", LIKELIHOODS[:2], ids=repr)
def test_missing_states_against_every_graph_and_filling(likelihood):
    table = tangle(9, 3, states=3, noise=0.1).astype(float).assign(v2=[0, 1, 1, 0, 1, 0, 0, 1, 1.0])
    holes = [(0, 0), (0, 1), (3, 1), (4, 2)]
    for hole in holes:
        table.iloc[hole] = math.nan
    table["set"] = ["none"] * 3 + ["v2"] + ["none"] * 5
    model = ep.Model(ep.Networks(interventions="set", missing="draw"), priors.Complexity(0.3), likelihood)
    levels = [table.iloc[:, variable].nunique() for _, variable in holes]
    new = table[["v0", "v2"]][1:3]
    edges, prediction = brute_force(model, table, holes, map(range, levels), new)
    draws = sample(model, table, 3000, 1000)
    assert largest_gap(draws.marginals(), edges) < 0.01
    assert largest_gap(draws.predict(new).probs, prediction.probs) < 0.015
    assert "4 missing values" in draws.method


def test_a_missing_number_against_a_grid():
    table = gaussian_chain(7, 3)
    table.iloc[table["v2"].argmax(), 1] = math.nan
    model = ep.Model(ep.Networks(missing="draw"))
    new = table[["v0", "v2"]][:1]
    edges, prediction = brute_force(model, table, [(table["v2"].argmax(), 1)], [np.linspace(-8, 10, 28)], new)
    draws = sample(model, table, 3000, 2000)
    assert largest_gap(draws.marginals(), edges) < 0.01
    assert draws.predict(new).mean.item() == pytest.approx(prediction.mean.item(), abs=0.05)


def test_drawing_is_right_where_dropping_rows_is_not():
    random = np.random.default_rng(0)
    ill = random.random(600) < 0.5
    table = pd.DataFrame({"ill": ill, "test": ill ^ (random.random(600) < 0.1)})
    table["test"] = table["test"].mask(random.random(600) < np.where(ill, 0.1, 0.8))
    with pytest.raises(ep.EpicurusError, match='missing="draw" with ep.sample'):
        ep.infer(ep.Model(ep.Networks()), table)
    drawn = sample(ep.Model(ep.Networks(missing="draw")), table, 100)
    dropped = ep.infer(ep.Model(ep.Networks(missing="drop")), table)
    assert drawn.query("test")[True] == pytest.approx(0.5, abs=0.06)
    assert dropped.draws(100, seed=0).query("test")[True] > 0.7


@pytest.mark.parametrize(
    ("counts", "note"), [(None, "1 of 5 rows left out"), ([3, 1, 1, 5, 2], "2 of 12 rows left out")]
)
def test_draws_say_that_rows_were_left_out(counts, note):
    table = pd.DataFrame({"a": [0, 0, 1, 1, None], "b": [0, 1, 0, 1, 1]})
    assert note in repr(ep.sample(ep.Model(ep.Networks()), table, counts=counts, draws=4, chains=1, sweeps=4))


def test_each_copy_of_a_counted_row_has_its_own_missing_values():
    table = pd.DataFrame({"a": [0, 0, 1, 1, 0, None], "b": [0, 1, 0, 1, None, 1]})
    counts = np.array([3, 1, 1, 2, 6, 5])
    model = ep.Model(ep.Networks(missing="draw"))
    counted, repeated = sample(model, table, counts=counts), sample(model, table.loc[table.index.repeat(counts)])
    assert largest_gap(counted.marginals(), repeated.marginals()) < 0.01
    assert "11 missing values" in counted.method


@pytest.mark.parametrize("missing", [0, 0.2])
def test_simulation_based_calibration(missing):
    """The truth is drawn from the prior, so its size ranks uniformly among the draws' and its edges are calibrated."""
    random = np.random.default_rng(0)
    model = ep.Model(ep.Networks(2, missing="draw"), likelihood=like.K2())
    blank = pd.DataFrame({name: pd.Categorical([0] * 12, [0, 1]) for name in "abcdef"})
    problem = model.bind(blank)
    truths = ep.infer(model, blank[:0]).sample(40, seed=0)
    torch.manual_seed(0)

    def run(chain):
        state = chain.start(random)
        chain.advance(state, random, 10, True)
        return [chain.advance(state, random, 2, False) or chain.keep(state) for _ in range(9)]

    ranks, surprises = [], []
    for truth in truths:
        cells = pd.DataFrame(problem.draw_labels(truth.codes)[0].numpy(), columns=blank.columns).astype(blank.dtypes)
        table = cells.mask(random.random(cells.shape) < missing)
        chain = sampler.GraphSampler(model.bind(table), Resources())
        kept = run(chain)
        sizes = np.array([each.watched["size"] for each in kept])
        ranks.append(((sizes < truth.size).sum() + random.random() * (1 + (sizes == truth.size).sum())) / 10)
        # The noise of one estimate must not choose the direction in which it is tested, so another chain does that.
        chances, direction = (np.mean([each.averages for each in own], 0) for own in (kept, run(chain)))
        surprises.append(((problem.hypotheses.adjacency(truth.codes)[0].numpy() - chances) * (direction - 0.25)).sum())
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    assert stats.ttest_1samp(surprises, 0).pvalue > 0.01


def test_constants_and_text_among_missing_values():
    table = gaussian_chain(40, 2).assign(site="Ely", dose=2.5)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.2)
    model = ep.Model(ep.Networks(missing="draw"))
    links = sample(model, table, 20, 40).links()
    assert links.loc["v0", "v1"] > 0.9 and links[["site", "dose"]].sum(axis=None) == 0
    words = sample(model, table.assign(site=["Ely", "Wells", None, "Ely"] * 10), 20, 40)
    assert (words.states("site"), len(words.states("v0"))) == (["Ely", "Wells"], 3)


@pytest.mark.parametrize("missing", ["drop", "draw"])
def test_a_chain_goes_on_the_same_after_pickling(missing):
    table = tangle(20, 4).mask(np.eye(20, 4, dtype=bool))
    chain = sampler.GraphSampler(ep.Model(ep.Networks(missing=missing)).bind(table), Resources())
    state = chain.start(np.random.default_rng(0))
    chain.advance(state, np.random.default_rng(1), 5, True)
    averages = []
    for own, own_state in (pickle.loads(pickle.dumps((chain, state))), (chain, state)):
        own.advance(own_state, np.random.default_rng(2), 5, False)
        averages.append(own.keep(own_state).averages)
    np.testing.assert_array_equal(*averages)


def test_refusals():
    table = tangle(10, 3).astype(float)
    table.iloc[4, 1] = math.nan
    model = ep.Model(ep.Networks(missing="draw"))
    for engine in ("auto", "enumerate"):
        with pytest.raises(ep.EpicurusError, match=r"ep\.sample"):
            ep.infer(model, table, engine=engine)
    with pytest.raises(ep.EpicurusError, match="leave-one-out"):
        sample(model, table, 20, 40).loo()
    with pytest.raises(ep.EpicurusError, match="no row has a value for 'v3'"):
        sample(model, table.assign(v3=math.nan))
    with pytest.raises(RowError, match="'v1' set by hand, but no value"):
        sample(ep.Model(ep.Networks(interventions="set", missing="draw")), table.assign(set="v1"))
    with pytest.raises(ep.EpicurusError, match="cannot be sampled.*Mixture"):
        sample(ep.Model(ep.Networks(), priors.Mixture([priors.Uniform(), priors.Complexity(1)])), table)
    with pytest.raises(ep.OverBudget, match="may have 200"):
        sample(model, np.zeros((2, 201)))


@pytest.mark.parametrize("make", [tangle, gaussian_chain])
def test_the_command(make, command, learn, refusal, tmp_path):
    file, new, page = (tmp_path / name for name in ("t.csv", "new.csv", "page.html"))
    table = make(60, 3)
    table.mask(np.random.default_rng(0).random(table.shape) < 0.3).dropna(how="all").to_csv(file, index=False)
    table[:2].drop(columns="v2").to_csv(new, index=False)
    arguments = (file, "--family", "networks", "--tier", "v0", "--tier", "v1, v2")
    assert "use --missing draw with --sample" in refusal("learn", *arguments)
    assert "draw them with --sample" in refusal("learn", *arguments, "--missing", "draw")

    arguments += ("--sample", "--missing", "draw", "--sweeps", "250", "--query", "v2")
    result = learn(*arguments, "--predict", new, "--report", page)
    model = ep.Model(ep.Networks(missing="draw"), priors.Edges(tiers=[["v0"], ["v1", "v2"]]))
    expected = ep.sample(model, pd.read_csv(file), sweeps=250, seed=0).marginals()
    edges = {edge: row["probability"] for edge, row in result["marginals"]["values"].items()}
    assert (edges["v1 -> v0"], edges["v0 -> v1"]) == (0, pytest.approx(expected.loc["v0", "v1"]))
    assert (result["left_out"]["rows"], len(result["predictions"]), len(result["queries"])) == (0, 2, 1)
    assert "missing values" in page.read_text("utf-8")
