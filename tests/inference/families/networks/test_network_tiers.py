"""The exact sum over graphs, as a product over tiers."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Oracle, close

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.families.networks.listed import scores
from epicurus.inference.families.networks.tiers import engine

LIKELIHOODS = [like.BDeu(2), like.K2(), like.BGe()]


def chain(rows, variables, states=2, flip=0.15, seed=0):
    random = np.random.default_rng(seed)
    steps = random.integers(1, states, (rows, variables)) * (random.random((rows, variables)) < flip)
    steps[:, 0] = random.integers(0, states, rows)
    return pd.DataFrame(steps.cumsum(1) % states).add_prefix("v")


def by_tiers(model, table):
    """Small problems, which can be checked, would otherwise get one sum."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "FEWEST_VARIABLES", 0)
        patch.setattr(engine, "MOST_FOR_ONE_SUM", 0)
        posterior = ep.infer(model, table)
    assert posterior.engine == "tiers"
    return posterior


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=repr)
def test_every_query_against_pyro(likelihood):
    table = chain(25, 4, states=3)
    prior = priors.Edges({("v0", "v3"): 0.8}, tiers=[["v2", "v0"], ["v1", "v3"]], penalty=0.3)
    model = ep.Model(ep.Networks(2), prior, likelihood)
    posterior = by_tiers(model, table)
    oracle = Oracle(model, table, None)
    oracle.hold(posterior, table[:2].drop(columns="v0"))
    oracle.hold_marginals(posterior)
    drawn = [oracle.number[h.code] for h in posterior.sample(2000, seed=0)]
    assert np.abs(np.bincount(drawn, minlength=posterior.size) / 2000 - oracle.chances).max() < 0.035


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0, 70, 2000]), st.sampled_from(LIKELIHOODS))
def test_random_constraints_against_one_sum(seed, rows, likelihood):
    random = np.random.default_rng(seed)
    table = chain(rows, 7, random.integers(2, 4), random.random(), seed)
    order = random.permutation(table.columns).tolist()
    table["set"] = random.choice(["none", "none", "v1", "v0+v3"], rows) if random.random() < 0.5 else "none"
    cut = random.integers(1, 4)
    prior = priors.Edges(
        {(order[4], order[5]): 0.9},
        required=[(order[0], order[6])],
        forbidden=[(order[3], order[4])],
        tiers=[order[:cut], order[cut:4], order[4:]],
    )
    model = ep.Model(ep.Networks([1, 2, None][seed % 3], interventions="set"), prior, likelihood)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scores, "OPERATIONS_A_TASK", 5e3)  # Counting then starts in the middle of walks.
        ours, whole = by_tiers(model, table), ep.infer(model, table)
        close(ours.log_evidence, whole.log_evidence)
    close(ours.marginals(), whole.marginals())
    close(ours.entropy(), whole.entropy())
    close(*([whole.score(h.definition).log_joint for h in each.top(5)] for each in (ours, whole)))
    assert (ours.ties(), ours.map().size) == (whole.ties(), whole.map().size)
    if rows == 70:
        close(ours.loo(), whole.loo())


@pytest.mark.parametrize("make", [lambda a, b: like.BDeu(a), like.BGe], ids=["BDeu", "BGe"])
def test_gradients_against_one_sum(make):
    def gradients(solve):
        values = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (1.5, 2.5, 0.7)]
        prior = priors.Edges({("v0", "v3"): values[2]}, tiers=[["v0", "v1"], ["v2", "v3", "v4"]])
        model = ep.Model(ep.Networks(2, interventions="set"), prior, make(*values[:2]))
        solve(model, chain(30, 5, 3).assign(set=["v2", "none", "none"] * 10)).log_evidence.backward()
        return [0.0 if value.grad is None else value.grad.item() for value in values]

    close(gradients(by_tiers), gradients(ep.infer))


def test_more_variables_than_a_word_has_bits():
    table = chain(200, 70, flip=0.1)
    tiers = [list(table.columns[start : start + 5]) for start in range(0, 70, 5)]
    posterior = ep.infer(ep.Model(ep.Networks(1), priors.Edges(tiers=tiers)), table)
    best = posterior.map()
    assert {("v64", "v65"), ("v62", "v63"), ("v68", "v69")} <= best.definition
    assert posterior.hypothesis(best.definition) == best
    assert posterior.marginals().loc["v64", "v65"] > 0.99
    assert ("v64", "v65") in posterior.equivalence_class().undirected

    # The five roots of the first tier's chain tie, and the draws find the best graph as often as the sum says.
    assert posterior.ties() == 5
    draws = posterior.draws(200, seed=0)
    chance = math.exp(posterior.score(best).log_joint - posterior.log_evidence.item())
    assert draws.probability(lambda h: h.code == best.code).value == pytest.approx(chance, abs=0.1)
    assert np.abs(draws.marginals() - posterior.marginals()).max(axis=None) < 0.12
    new = table[:2].drop(columns="v69")
    np.testing.assert_allclose(draws.predict(new).probs, posterior.predict(new).probs, atol=0.01)
    close(pickle.loads(pickle.dumps(posterior)).marginals(), posterior.marginals())
    with pytest.raises(ep.OverBudget, match="ignores the prior's tiers"):
        posterior.maximum_likelihood()


def test_a_refusal_names_the_variable_that_joins_the_tiers():
    table = chain(20, 30)
    prior = priors.Edges(tiers=[table.columns[:15], table.columns[15:29]])
    with pytest.raises(ep.OverBudget, match=f"put '{table.columns[29]}' in a tier"):
        ep.infer(ep.Model(ep.Networks(2), prior), table)


def test_refusals_name_the_sampler():
    table = chain(20, 60)
    halves = priors.Edges(tiers=[table.columns[:30], table.columns[30:]])
    fours = priors.Edges(tiers=[table.columns[start::4] for start in range(4)])
    for space, prior in ((ep.Networks(3), None), (ep.Networks(3), halves), (ep.Networks(), fours)):
        with pytest.raises(ep.OverBudget, match=r"ep\.sample"):
            ep.infer(ep.Model(space, prior), table)


@pytest.mark.parametrize("prior", [None, priors.Edges(tiers=[["a"], ["b", "c", "d"]])], ids=["whole", "tiers"])
def test_entropy_keeps_its_digits_with_a_billion_examples(prior):
    table = pd.DataFrame(np.random.default_rng(0).random((9, 4)) < 0.5, columns=list("abcd"))
    posterior = ep.infer(ep.Model(ep.Networks(), prior), table, counts=[10**8] * 9)
    chances = torch.tensor(posterior.table(posterior.size)["probability"].to_numpy())
    assert float(posterior.entropy()) == pytest.approx(torch.special.entr(chances).sum().item(), abs=1e-4)
