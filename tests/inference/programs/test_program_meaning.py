"""What Pyro's handlers and distributions mean, and functions that branch. Values are stock Pyro's, or by hand."""

import itertools
import math

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.distributions import Bernoulli, Categorical
from pytest import approx
from scipy import stats
from torch import tensor

import epicurus as ep

ONE = tensor(1.0)


def log_evidence(*arguments, **limits):
    return ep.infer(*arguments, **limits).log_evidence.item()


def test_a_masked_latent_keeps_its_distribution():
    def model():
        with pyro.plate("rows", 3), poutine.mask(mask=tensor([True, False, False])):
            z = pyro.sample("z", Categorical(tensor([0.2, 0.3, 0.5])))
            pyro.sample("y", Bernoulli(tensor([0.1, 0.5, 0.9])[z]), obs=tensor([1.0, 0, 0]))

    assert log_evidence(model) == approx(-0.478, abs=5e-4)


def test_obs_mask_lists_only_what_is_unseen():
    def model():
        h = pyro.sample("h", Bernoulli(0.5))
        with pyro.plate("rows", 3):
            a = pyro.sample("a", Bernoulli(0.2 + 0.6 * h), obs=torch.ones(3), obs_mask=tensor([True, True, False]))
            pyro.sample("y", Bernoulli(0.1 + 0.8 * a), obs=tensor([1.0, 1, 0]))

    posterior = ep.infer(model)
    assert posterior.log_evidence.item() == approx(-2.534, abs=5e-4)
    assert (posterior.size, posterior.map().definition) == (4, {"h": 1, "a_unobserved": [None, None, 0]})
    assert posterior.score(posterior.map().definition).log_joint == approx(math.log(0.5 * 0.72**2 * 0.2 * 0.9))
    assert set(posterior.marginals().index.get_level_values("site")) == {"h", "a_unobserved[2]"}


def test_missing_numeric_labels_are_left_out():
    def model(x, y):
        h = pyro.sample("h", Bernoulli(0.5))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Normal(h, 1.0), obs=y, obs_mask=None if y is None else ~y.isnan())

    posterior = ep.infer(model, torch.zeros(2), tensor([1.0, math.nan]))
    assert posterior.log_evidence.exp() == approx(stats.norm.pdf([0, 1]).mean())
    assert posterior.loo().tolist() == approx([posterior.log_evidence.item(), 0])
    assert posterior.predict(torch.zeros(1)).mean.item() == approx(posterior.marginals()["h", 1])


def test_a_site_that_one_branch_uses_is_in_the_hypothesis():
    def model():
        a = pyro.sample("a", Bernoulli(0.5))
        b = pyro.sample("b", Bernoulli(0.5))
        pyro.sample("next", dist.Normal(b, 1.0))
        pyro.sample("y", Bernoulli(0.1 + 0.8 * b if a else 0.1), obs=ONE)

    posterior = ep.infer(model)
    assert posterior.log_evidence.exp() == approx(0.3)
    assert posterior.map().definition == {"a": 1, "b": 1}


def into_a_buffer(a, b):
    buffer = torch.zeros(2)
    buffer[1] = b
    return buffer.sum()


def through_a_view(a, b):
    buffer = torch.zeros(2) * a
    buffer[1:].add_(b)
    return buffer.sum()


class Opaque(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        return value.clone()


@pytest.mark.parametrize(
    "copy_of_b",
    [
        into_a_buffer,
        through_a_view,
        lambda a, b: b.item(),
        lambda a, b: b.numpy().item(),
        lambda a, b: tensor([a, b])[1],
        lambda a, b: len(torch.ones(1)[: b.long()]),
        lambda a, b: len(b[None].nonzero()),
        lambda a, b: int(f"{b:.0f}"),
        lambda a, b: Opaque.apply(b),
        lambda a, b: torch.where(a > 5, a, b.detach()),
    ],
)
def test_dependence_is_seen_by_whatever_way_it_comes(copy_of_b):
    def model():
        a = pyro.sample("a", Bernoulli(0.5))
        b = pyro.sample("b", Bernoulli(0.25))
        pyro.sample("y", Bernoulli(0.125 + a / 4 + copy_of_b(a, b) / 2), obs=ONE)

    assert ep.infer(model).log_evidence.exp() == approx(0.375)


def test_a_named_site_brings_its_parents():
    def model():
        pyro.sample("y", Bernoulli(0.25 + pyro.sample("h", Bernoulli(0.5)) / 2), obs=ONE)
        pyro.sample("b", Bernoulli(pyro.sample("a", Bernoulli(0.25))))

    assert ep.infer(model, sites=["b"]).marginals()["b", 1] == approx(0.25)
    with pytest.raises(ep.EpicurusError, match="latent sites.*'y'"):
        ep.infer(model, sites=["y"])


def test_a_delta_has_its_density():
    def model():
        h = pyro.sample("h", Bernoulli(0.5))
        d = pyro.sample("d", dist.Delta(h, log_density=-3 * h))
        pyro.sample("y", Bernoulli(0.25 + d / 2), obs=ONE)

    assert log_evidence(model) == approx(-1.940, abs=5e-4)


def test_a_masked_distribution_gives_each_value_the_weight_one():
    def model():
        pyro.sample("free", Categorical(tensor([1.0, 0, 0])).mask(False))
        pyro.sample("y", Bernoulli(pyro.sample("h", Bernoulli(0.25))), obs=ONE)

    assert log_evidence(model) == approx(math.log(3 * 0.25))


def test_a_value_outside_the_support_is_impossible_under_to_event():
    def model():
        scale = tensor([1.0, 2, 3, 9])[pyro.sample("h", Categorical(torch.ones(4)))]
        pyro.sample("y", dist.Pareto(scale, 2.0).expand([3]).to_event(1), obs=tensor([2.5, 3, 4]))

    posterior = ep.infer(model)
    assert posterior.map().definition == {"h": 1}
    assert posterior.log_evidence.item() == approx(math.log((8 + 512) / 30**3 / 4), abs=1e-12)
    assert posterior.log_evidence.item() == approx(-5.336, abs=5e-4)


def test_zero_stays_zero_in_a_distribution_that_torch_has_clamped():
    prior = Categorical(tensor([1.0, 0]))
    coin = Bernoulli(tensor(0.0))
    assert prior.logits.isfinite().all() and coin.logits.isfinite()

    def model():
        with pyro.plate("one", 1):
            pyro.sample("h", prior)
            pyro.sample("g", coin)

    assert ep.infer(model).marginals().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("in_plate", [True, False])
@pytest.mark.parametrize(("inputs", "labels"), [((4,), (4, 1)), ((4, 1), (4,))])
def test_labels_are_not_crossed_with_rows(in_plate, inputs, labels):
    def model(x, y):
        chance = 0.25 + pyro.sample("h", Bernoulli(0.5)) * x / 2
        with pyro.plate("rows", 4) if in_plate else poutine.mask(mask=True):
            pyro.sample("y", Bernoulli(chance), obs=y)

    with pytest.raises(ep.EpicurusError, match="the site 'y'"):
        ep.infer(model, torch.ones(inputs), torch.ones(labels))


def test_a_scaled_latent_is_refused():
    def model():
        pyro.sample("y", Bernoulli(0.25 + pyro.sample("h", Bernoulli(0.3)) / 2), obs=ONE)

    with pytest.raises(ep.NotExact, match="'h' is scaled"):
        ep.infer(poutine.scale(model, 2))


def test_replayed_sites_are_held_fixed():
    def model():
        w = pyro.sample("w", dist.Normal(0.0, 1.0))
        a = pyro.sample("a", Bernoulli(0.25))
        pyro.sample("y", dist.Normal(w + a + pyro.sample("h", Bernoulli(0.5)), 1.0), obs=ONE)

    def guide():
        pyro.sample("w", dist.Delta(tensor(0.5)))
        pyro.sample("a", dist.Delta(ONE))

    posterior = ep.infer(poutine.replay(model, poutine.trace(guide).get_trace()))
    assert (posterior.size, posterior.rows) == (2, 1)
    assert posterior.log_evidence.exp() == approx(stats.norm.pdf(0.5) * 0.25 * stats.norm.pdf([0.5, 1.5]).mean())


def test_counts_may_have_their_own_totals():
    def model():
        chance = 0.25 + pyro.sample("h", Bernoulli(0.5)) / 4
        with pyro.plate("rows", 2):
            pyro.sample("y", dist.Binomial(tensor([3, 5]), chance), obs=tensor([1.0, 4]))
            pyro.sample("hidden", dist.Binomial(tensor([1, 2]), chance))
        pyro.sample("m", dist.Multinomial(probs=torch.stack([chance, 1 - chance])), obs=tensor([2.0, 3]))

    fits = [stats.binom.pmf([1, 4, 2], [3, 5, 5], chance).prod() for chance in (0.25, 0.5)]
    assert log_evidence(model) == approx(math.log(sum(fits) / 2), abs=1e-12)
    assert log_evidence(model, sites=["hidden"]) == approx(math.log(sum(fits) / 2), abs=1e-12)


def test_a_sites_values_may_depend_on_another_site():
    def model():
        trials = pyro.sample("n", Categorical(torch.ones(3)))
        pyro.sample("y", Bernoulli(pyro.sample("k", dist.Binomial(trials.float(), 0.5)) / 2), obs=ONE)

    posterior = ep.infer(model)
    assert (posterior.size, posterior.log_evidence.exp()) == (6, approx(0.25))


def test_a_parameter_may_be_out_of_range_where_the_prior_is_zero():
    def model():
        h = pyro.sample("h", Categorical(tensor([1.0, 1, 0])))
        pyro.sample("y", Bernoulli(0.25 + h / 2), obs=ONE)

    posterior = ep.infer(model)
    assert posterior.marginals().tolist() == approx([0.25, 0.75, 0])
    assert posterior.loo().exp().tolist() == approx([0.5])


def test_a_recursion_ends_where_its_probability_does():
    def count(depth=0):
        chances = tensor([0.5, 0.5] if depth < 2 else [1.0, 0.0])
        return count(depth + 1) if pyro.sample(f"more_{depth}", Categorical(chances)) else depth

    posterior = ep.infer(lambda: pyro.sample("y", Bernoulli((1 + count()) / 4), obs=ONE))
    assert (posterior.size, posterior.log_evidence.exp()) == (3, approx(0.5 * 0.25 + 0.25 * 0.5 + 0.25 * 0.75))


def test_a_first_value_of_probability_zero_is_not_entered():
    def model():
        a = pyro.sample("a", Bernoulli(0.5))
        if not pyro.sample("b", Bernoulli(0.5 + a / 2)):
            assert not a

    assert ep.infer(model).table()["probability"].tolist() == approx([0.5, 0.25, 0.25])


def test_a_long_thin_recursion_is_not_taken_for_a_bushy_one():
    def model():
        next((step for step in range(25) if pyro.sample(f"stop_{step}", Bernoulli(0.5))), None)

    assert ep.infer(model).size == 26


def endless_loop(stop_at):
    def model():
        for step in itertools.count():
            if pyro.sample(f"stop_{step}", Bernoulli(0.5)) == stop_at:
                return

    return model


def endless_grammar(name="e"):
    if pyro.sample(name, Categorical(torch.ones(3))) == 2:
        endless_grammar(f"{name}l")
        endless_grammar(f"{name}r")


def branches_on_every_row():
    for row in range(20):
        bool(pyro.sample(f"z_{row}", Bernoulli(0.5)))


@pytest.mark.parametrize("model", [endless_loop(0), endless_loop(1), endless_grammar])
def test_a_function_with_no_end_is_refused(model):
    with pytest.raises(ep.OverBudget, match="may have no end"):
        ep.infer(model, budget=1e10)


def test_too_many_branches_are_refused_before_they_are_run():
    runs = []
    with pytest.raises(ep.OverBudget, match="running the function 1,048,576 times.*'z_0'"):
        ep.infer(lambda: runs.append(branches_on_every_row()))
    assert len(runs) < 100


def test_with_nothing_observed_every_site_of_every_branch_counts():
    def model():
        if pyro.sample("a", Bernoulli(0.5)):
            pyro.sample("b", Bernoulli(0.25))

    assert ep.infer(model).marginals()["b", 1] == approx(0.125)


def test_an_error_that_the_function_catches_affects_no_other_hypothesis():
    def model():
        h = pyro.sample("h", Categorical(torch.ones(3)))
        try:
            chance = tensor([0.25, 0.5])[h]
        except IndexError:
            chance = 0.75
        pyro.sample("y", Bernoulli(chance), obs=ONE)

    assert ep.infer(model).log_evidence.exp() == approx(0.5)


def test_a_fault_in_the_function_is_raised_as_it_is():
    with pytest.raises(KeyError):
        ep.infer(lambda: {0: "only"}[int(pyro.sample("h", Bernoulli(0.5)))])
