"""Conjunctions against a list of them written out in plain Python."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from scipy.integrate import quad

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


@st.composite
def tables(draw):
    domains = draw(st.lists(st.sampled_from(["a", "ab", "abc"]), min_size=1, max_size=4))
    rows = draw(st.lists(st.tuples(*map(st.sampled_from, domains)), max_size=7))
    x = pd.DataFrame({f"c{j}": pd.Categorical([r[j] for r in rows], list(d)) for j, d in enumerate(domains)})
    return x, draw(st.lists(st.booleans(), min_size=len(rows), max_size=len(rows)))


def every_conjunction(x):
    choices = itertools.product(*([None, *x[name].cat.categories] for name in x))
    return [None] + [{name: value for name, value in zip(x, values) if value} for values in choices]


def errors(rule, x, y):
    covers = [rule is not None and rule.items() <= row.items() for row in x.to_dict("records")]
    return sum(said != label for said, label in zip(covers, y))


def solve(engine, model, x, y):
    with pytest.MonkeyPatch.context() as patch:
        if engine == "covers":
            patch.setattr("epicurus.inference.families.conjunctions.engine.BYTES_A_CELL", 1e18)
        posterior = ep.infer(model, x, y)
        assert engine in posterior.engine
        return posterior, posterior.version_space_size()


@given(tables(), st.sampled_from(["grid", "covers"]))
def test_survivors_share_the_posterior_and_find_s_is_a_map(table, engine):
    x, y = table
    survivors = [rule for rule in every_conjunction(x) if not errors(rule, x, y)]
    assume(survivors)
    posterior, size = solve(engine, ep.Model(ep.Conjunctions(), priors.Uniform(), like.NoiseFree()), x, y)
    assert size == posterior.ties() == len(survivors)
    assert [posterior.score(rule).probability for rule in survivors] == approx([1 / size] * size)
    assert posterior.find_s().consistent
    assert posterior.score(posterior.find_s()).log_joint == approx(posterior.score(posterior.map()).log_joint)
    rules = [rule for rule in survivors if rule is not None]
    general = [rule for rule in rules if not any(other.items() < rule.items() for other in rules)] or [None]
    assert set(posterior.boundaries()[1]) == set(map(posterior.hypothesis, general))


@given(tables(), st.sampled_from(["grid", "covers"]), st.floats(-2, 4))
def test_an_unknown_rate_is_integrated_out(table, engine, nats):
    x, y = table
    rules, n = every_conjunction(x), len(y)
    integrals = [2 * quad(lambda r, e=e: r**e * (1 - r) ** (n - e), 0, 0.5)[0] for e in range(n + 1)]
    weights = np.exp([-nats * (x.shape[1] + 1 if rule is None else len(rule)) for rule in rules])
    mistakes = [errors(rule, x, y) for rule in rules]
    posterior, size = solve(engine, ep.Model(ep.Conjunctions(), priors.Complexity(nats)), x, y)
    assert posterior.log_evidence.exp() == approx(weights @ np.take(integrals, mistakes) / weights.sum(), rel=1e-9)
    assert size == mistakes.count(0)
    emptied = [row for row in range(1, n + 1) if all(errors(rule, x[:row], y) for rule in rules)]
    assert (posterior.emptied().row if size == 0 else None) == next(iter(emptied), None)
    slow = ep.infer(posterior.model, x, y, engine="enumerate")
    np.testing.assert_allclose(posterior.loo(), slow.loo(), atol=1e-9)


@pytest.mark.parametrize("engine", ["grid", "covers"])
def test_the_evidence_is_differentiable(engine):
    x, y = ep.example("enjoysport")

    def log_evidence(nats, rate):
        model = ep.Model(ep.Conjunctions(), priors.Complexity(nats), like.LabelNoise(rate))
        return solve(engine, model, x, y)[0].log_evidence

    settings = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.8, 0.1)]
    assert torch.autograd.gradcheck(log_evidence, settings)
    assert torch.autograd.gradcheck(lambda nats: log_evidence(nats, 0), settings[:1])


def test_counts_stay_exact_beyond_64_bits():
    x = pd.DataFrame({f"c{j}": pd.Categorical(["a", "b" if j == 0 else "a"], ["a", "b"]) for j in range(70)})
    posterior = ep.infer(ep.Model(ep.Conjunctions(), None, like.NoiseFree()), x, ["yes", "no"])
    assert posterior.size == 3**70 + 1
    assert posterior.ties() == posterior.version_space_size() == 2**69
    assert posterior.entropy() == approx(69 * math.log(2))
    assert posterior.map().definition == {"c0": "a"}


def test_the_two_engines_agree_where_enumeration_cannot_go():
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (300, 13))
    y = (x[:, 0] & x[:, 5]) ^ (random.random(300) < 0.25)
    grid, covers = (solve(engine, ep.Model(ep.Conjunctions()), x, y)[0] for engine in ("grid", "covers"))
    assert grid.top(3) == covers.top(3)
    for query in (lambda p: p.loo(), lambda p: p.predict(1 - x).probs, lambda p: p.marginals(), ep.Posterior.entropy):
        np.testing.assert_allclose(query(grid), query(covers), atol=1e-9)


def test_the_size_principle_prefers_the_specific():
    x, _ = ep.example("enjoysport")
    posterior = ep.infer(ep.Model(ep.Conjunctions(), None, like.SizePrinciple()), x.iloc[[0, 1, 3]])
    assert (posterior.map(), posterior.ties()) == (posterior.find_s(), 1)
    assert posterior.score(posterior.map()).log_likelihood == approx(-3 * math.log(8))


def test_the_code_lengths():
    x, y = ep.example("enjoysport")
    posterior = ep.infer(ep.Model(ep.Conjunctions(), priors.DescriptionLength()), x, y)
    odds = [math.exp(posterior.score({}).log_prior - posterior.score(h).log_prior) for h in ({"Sky": "Sunny"}, None)]
    assert odds == approx([3, 2 * 96])


def test_too_many_covers_are_refused():
    x = np.random.default_rng(0).integers(0, 2, (2000, 60))
    with pytest.raises(ep.OverBudget, match="fewer attributes.*memory"):
        ep.infer(ep.Model(ep.Conjunctions()), x, x[:, 0], memory=2e7)


WIDE = np.random.default_rng(0).integers(0, 2, (300, 700))


@pytest.mark.parametrize("prior", [priors.Uniform(), priors.Mixture([priors.Uniform(), priors.Complexity()])])
def test_a_huge_version_space_is_seen_to_be_empty(prior):
    x, y = np.vstack([WIDE, WIDE[1]]), [0, 1] + [0] * 299
    with pytest.raises(ep.EmptyVersionSpace, match="rows 2 and 301"):
        ep.infer(ep.Model(ep.Conjunctions(), prior, like.NoiseFree()), x, y, memory=2e7)


def test_a_huge_space_under_your_own_prior_says_what_would_work():
    with pytest.raises(ep.OverBudget, match="does not take Custom; it takes Uniform.*fewer attributes"):
        ep.infer(ep.Model(ep.Conjunctions(), priors.Custom(lambda h: 0)), WIDE, WIDE[:, 0])


def test_a_prior_that_forgets_the_empty_concept_is_told_so():
    with pytest.raises(ep.EpicurusError, match="'never', whose definition is None"):
        ep.infer(ep.Model(ep.Conjunctions(), priors.Custom(lambda h: -len(h.definition))), *ep.example("enjoysport"))


def test_a_subclass_that_changes_nothing_keeps_its_engine():
    class Rules(ep.Conjunctions):
        pass

    posterior = ep.infer(ep.Model(Rules()), *ep.example("enjoysport"))
    assert (posterior.engine, posterior.find_s().size) == ("conjunction grid", 3)


class BoundAnew(priors.Uniform):
    def bind(self, problem):
        return lambda codes: -(problem.hypotheses.size(codes) ** 2)


class ChargedAnew(priors.Complexity):
    def cost(self, size, bits):
        return size**2


@pytest.mark.parametrize("prior", [BoundAnew(), ChargedAnew()])
@pytest.mark.parametrize(
    "space",
    [ep.Conjunctions(), ep.Formulas(3), *(ep.Explicit(WIDE[:9, :4] * top, np.arange(9) / 4) for top in (1, 0.7))],
    ids=["conjunctions", "formulas", "labels", "probabilities"],
)
def test_no_shortcut_ignores_a_redefined_penalty(prior, space, monkeypatch):
    monkeypatch.setattr("epicurus.inference.families.conjunctions.covers.SMALL_GRID", 0)
    monkeypatch.setattr("epicurus.inference.families.conjunctions.covers.CELLS_A_STEP", 1e-9)
    monkeypatch.setattr("epicurus.inference.families.explicit.engine.SMALLEST", 0)
    x, y = [0, 1, 2, 3] if isinstance(space, ep.Explicit) else WIDE[:4, :3], [1, 0, 1, 1]
    ours = ep.infer(ep.Model(space, prior, like.LabelNoise(0.2)), x, y)
    theirs = ep.infer(
        ep.Model(space, priors.Custom(lambda h: -(h.size**2)), like.LabelNoise(0.2)), x, y, engine="enumerate"
    )
    related = ours.with_prior(priors.Uniform()).with_prior(prior)
    for query in (lambda p: p.log_evidence, lambda p: p.predict(x).probs, ep.Posterior.loo, ep.Posterior.marginals):
        np.testing.assert_allclose(query(ours), query(theirs), atol=1e-12)
        np.testing.assert_allclose(query(related), query(theirs), atol=1e-12)


def test_the_version_space_is_listed_whatever_the_prior_and_the_noise():
    x, y = ep.example("enjoysport")
    posterior = ep.infer(ep.Model(ep.Conjunctions(), priors.Complexity(-3.0), like.LabelNoise(0.3)), x, y)
    consistent = [h for h in posterior.top(973) if h(x).tolist() == list(y)]
    listed = posterior.version_space()
    assert set(listed) == set(consistent)
    assert [h.size for h in listed] == [1, 1, 2, 2, 2, 3]
    assert posterior.version_space(2) == listed[:2]
    assert ep.infer(ep.Model(ep.Conjunctions()), ["red", "red"], [True, False]).version_space() == []


def test_a_huge_version_space_is_listed_in_part():
    posterior = ep.infer(ep.Model(ep.Conjunctions()), np.array([[0] * 70, [1] * 70]), [True, False])
    with pytest.raises(ep.OverBudget, match="first k"):
        posterior.version_space()
    assert [h.size for h in posterior.version_space(3)] == [1, 1, 1]
