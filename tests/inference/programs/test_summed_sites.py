"""Sites of rows and chains that are summed out. The references are formulas in numpy."""

import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.distributions import Bernoulli, Categorical
from pytest import approx
from scipy import stats
from scipy.special import logsumexp, softmax
from torch import tensor

import epicurus as ep

SHARES = np.array([0.125, 0.5, 0.75])
Y = torch.from_numpy(np.random.default_rng(0).normal(1, 1.5, 60))
X = torch.zeros(60)


def mixture(x, y, shares=SHARES):
    h = pyro.sample("h", Categorical(torch.ones(3)))
    with pyro.plate("rows", len(x)):
        z = pyro.sample("z", Bernoulli(torch.as_tensor(shares)[h]))
        pyro.sample("y", dist.Normal(2 * z, 1.0), obs=y)


def log_rows(y):
    """h × rows."""
    return np.log(np.outer(1 - SHARES, stats.norm.pdf(y)) + np.outer(SHARES, stats.norm.pdf(y, 2)))


@torch.no_grad()
def check_mixture(posterior):
    rows = log_rows(Y)
    joint = rows.sum(1) - math.log(3)
    weights = softmax(joint)
    assert (posterior.size, posterior.summed_out) == (3, ["z"])
    assert posterior.log_evidence.item() == approx(logsumexp(joint), abs=1e-10)
    assert posterior.marginals().tolist() == approx(weights)
    assert posterior.map().definition == {"h": joint.argmax()}
    assert posterior.score({"h": 2}).log_likelihood == approx(rows[2].sum())
    assert posterior.loo().numpy() == approx(logsumexp(joint) - logsumexp(joint[:, None] - rows, 0))
    prediction = posterior.predict(X[:2])
    share = weights @ SHARES
    assert prediction.mean.tolist() == approx([2 * share] * 2)
    assert prediction.variance.tolist() == approx([1 + 4 * share * (1 - share)] * 2)
    assert prediction.log_prob(Y[:2]).exp().numpy() == approx(weights @ np.exp(rows[:, :2]))


def test_a_latent_for_each_row():
    posterior = ep.infer(mixture, X, Y)
    check_mixture(posterior)
    check_mixture(pickle.loads(pickle.dumps(posterior)))
    assert "summed out: 'z'" in repr(posterior)
    counts = np.bincount([h.definition["h"] for h in posterior.sample(2000, seed=0)], minlength=3)
    assert counts / 2000 == approx(posterior.marginals().to_numpy(), abs=0.03)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        prediction = posterior.predict(X[:2])
        draws = prediction.sample((5000,))
    assert draws.mean(0).numpy() == approx(prediction.mean.numpy(), abs=0.06)
    assert draws.var(0).numpy() == approx(prediction.variance.numpy(), rel=0.06)


def test_on_a_process_pool_with_a_parameter():
    def model(x, y):
        mixture(x, y, pyro.param("shares", torch.full((3,), 0.5)))

    with pyro.get_param_store().scope(), ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(int).result()  # The worker starts without the parameter.
        pyro.param("shares", tensor(SHARES))
        check_mixture(ep.infer(model, X, Y, executor=pool))


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_in_a_union(engine):
    def plain(x, y):
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Normal(1.0, 1.5), obs=y)

    rows = np.vstack([log_rows(Y), stats.norm.logpdf(Y, 1, 1.5)])
    joint = rows.sum(1) + np.log([1 / 6, 1 / 6, 1 / 6, 1 / 2])
    posterior = ep.infer(ep.Union({"mixture": mixture, "plain": plain}), X, Y, engine=engine)
    assert posterior.log_evidence.item() == approx(logsumexp(joint))
    assert posterior.loo().numpy() == approx(logsumexp(joint) - logsumexp(joint[:, None] - rows, 0))
    assert posterior.predict(X[:1]).mean.item() == approx(softmax(joint) @ [*2 * SHARES, 1])
    table = ep.compare({"mixture": mixture, "plain": plain}, X, Y, engine=engine)
    assert table["probability"]["plain"] == approx(softmax(joint)[-1])


def test_few_rows_are_listed_but_say_nothing_of_new_rows_own_sites():
    posterior = ep.infer(mixture, X[:3], Y[:3])
    assert (posterior.size, posterior.summed_out) == (3 * 2**3, [])
    share = softmax(log_rows(Y[:3]).sum(1)) @ SHARES
    for rows in (1, 3):
        assert posterior.predict(X[:rows]).mean.tolist() == approx([2 * share] * rows)


def test_the_evidence_is_differentiable():
    def log_evidence(shares):
        return ep.infer(lambda x, y: mixture(x, y, shares), X, Y).log_evidence

    assert torch.autograd.gradcheck(log_evidence, tensor(SHARES, requires_grad=True))


def forward(stay, emissions):
    """The log evidence of a chain of two states, which starts after state 0."""
    belief = np.array([1.0, 0])
    for emission in emissions:
        belief = belief @ np.array([[stay, 1 - stay], [1 - stay, stay]]) * emission
    return math.log(belief.sum()) if belief.any() else -math.inf


def test_a_hidden_markov_chain_with_exact_zeros():
    stays = [1.0, 0.75, 0.25]
    heads = np.array([0.0, 0.75])
    flips = np.zeros(50)
    flips[7] = 1

    def model(y):
        stay = tensor(stays)[pyro.sample("h", Categorical(torch.ones(3)))]
        z = tensor(0.0)
        for t in pyro.markov(range(len(y))):
            z = pyro.sample(f"z_{t}", Bernoulli(torch.where(z == 1, stay, 1 - stay)))
            pyro.sample(f"y_{t}", Bernoulli(heads[1] * z), obs=y[t])

    def log_joints(left_out=None):
        emissions = [np.ones(2) if t == left_out else heads if flip else 1 - heads for t, flip in enumerate(flips)]
        return [forward(stay, emissions) - math.log(3) for stay in stays]

    posterior = ep.infer(model, tensor(flips))
    total = logsumexp(log_joints())
    assert posterior.summed_out == [f"z_{t}" for t in range(50)]
    assert posterior.log_evidence.item() == approx(total, abs=1e-10)
    assert posterior.score({"h": 0}).log_likelihood == -math.inf
    assert posterior.loo().tolist() == approx([total - logsumexp(log_joints(t)) for t in range(50)], abs=1e-10)


def test_a_tiny_product_is_not_rounded_to_zero():
    def model():
        with pyro.plate("rows", 60):
            z = pyro.sample("z", Bernoulli(logits=tensor(-2000.0)))
            pyro.sample("y", Bernoulli(z), obs=torch.ones(60))

    assert ep.infer(model).log_evidence == -2000 * 60


def test_impossible_data_is_refused():
    def model():
        with pyro.plate("rows", 60):
            pyro.sample("y", Bernoulli(pyro.sample("z", Bernoulli(0.0))), obs=torch.ones(60))

    with pytest.raises(ep.EpicurusError, match="probability zero"):
        ep.infer(model)


def test_summed_sites_need_not_broadcast():
    def model(y):
        with pyro.plate("clusters", 2):
            level = pyro.sample("level", Categorical(torch.ones(2)))
        with pyro.plate("rows", len(y)):
            bits = pyro.sample("bits", Bernoulli(0.25).expand([2]).to_event(1))
            pyro.sample("y", dist.Normal(bits @ level.float(), 1.0), obs=y)

    def log_fit(used):
        return np.log(sum(stats.binom.pmf(k, used, 0.25) * stats.norm.pdf(Y, k) for k in range(3))).sum()

    posterior = ep.infer(model, Y)
    assert (posterior.size, posterior.summed_out) == (4, ["bits"])
    assert posterior.log_evidence.item() == approx(logsumexp([log_fit(used) for used in (0, 1, 1, 2)]) - math.log(4))


def test_each_cluster_may_have_its_own_covariance():
    covariances = np.array([[[1, 0.5], [0.5, 1]], [[2, 0], [0, 3]]])

    def model(y):
        with pyro.plate("rows", len(y)):
            covariance = tensor(covariances)[pyro.sample("z", Categorical(torch.ones(2)))]
            pyro.sample("y", dist.MultivariateNormal(y.new_zeros(2), covariance), obs=y)

    y = torch.stack([Y, Y.flip(0)], 1)
    rows = np.mean([stats.multivariate_normal.pdf(y, cov=each) for each in covariances], 0)
    assert ep.infer(model, y).log_evidence.item() == approx(np.log(rows).sum())


def test_a_chain_may_look_further_back_than_it_declares():
    def model():
        states = [tensor(0.0), tensor(1.0)]
        for t in pyro.markov(range(50)):
            states.append(pyro.sample(f"z_{t}", Bernoulli(states[-2] if t == 49 else 0.25)))
        pyro.sample("y", Bernoulli(states[-1] * states[-3]), obs=tensor(1.0))
        for t, state in enumerate(states):
            pyro.factor(f"nothing_{t}", 0 * state)

    assert ep.infer(model).log_evidence.exp() == approx(0.25)


def test_the_hypothesis_may_come_after_the_chain():
    def model():
        z = tensor(1.0)
        for t in pyro.markov(range(50)):
            z = pyro.sample(f"z_{t}", Bernoulli(z * 63 / 64))
        pyro.sample("y", Bernoulli(0.25 + pyro.sample("h", Bernoulli(z)) / 2), obs=tensor(1.0))

    score = ep.infer(model).score({"h": 1})
    assert (score.log_prior, score.log_likelihood) == approx((50 * math.log(63 / 64), math.log(0.75)))


@pytest.mark.parametrize(
    "across_rows", [lambda z: z.roll(1), lambda z: z.mean(), lambda z: z[0], lambda z: torch.cat([z[1:2], z[1:]])]
)
def test_rows_that_break_their_plates_promise_are_refused(across_rows):
    def model(y):
        h = pyro.sample("h", Categorical(torch.ones(5)))
        with pyro.plate("rows", len(y)):
            z = pyro.sample("z", Bernoulli(0.5))
            pyro.sample("y", dist.Normal(torch.where(h == 3, across_rows(z), z), 1.0), obs=y)

    with pytest.raises(ep.NotExact, match="site 'y' depends on other rows of 'z'"):
        ep.infer(model, Y)


def test_plates_that_cross_are_refused_unless_one_is_listed():
    def model():
        rows = pyro.plate("rows", 60, dim=-1)
        columns = pyro.plate("columns", 2, dim=-2)
        with rows:
            a = pyro.sample("a", Bernoulli(0.5))
        with columns:
            b = pyro.sample("b", Bernoulli(0.5))
        with rows, columns:
            pyro.sample("y", Bernoulli(a * b), obs=torch.ones(2, 60))

    with pytest.raises(ep.NotExact, match="'a', 'b' lie in plates that cross"):
        ep.infer(model)
    assert ep.infer(model, sites=["b"]).log_evidence.item() == approx(62 * math.log(0.5))


def test_a_chain_that_remembers_everything_is_over_the_budget():
    def model():
        count = 0
        for t in pyro.markov(range(50)):
            count = count + pyro.sample(f"z_{t}", Bernoulli(0.5))
        pyro.sample("y", dist.Normal(count, 1.0), obs=tensor(25.0))

    with pytest.raises(ep.OverBudget, match="summing out 'z_0'"):
        ep.infer(model)


def test_a_gpu_sums_to_the_same_numbers(gpu):
    def model(x, y):
        h = pyro.sample("h", Categorical(torch.ones(3, device="cuda")))
        with pyro.plate("rows", len(x)):
            z = pyro.sample("z", Bernoulli(tensor(SHARES, device="cuda")[h]))
            pyro.sample("y", dist.Normal(2 * z, 1.0), obs=y)

    check_mixture(ep.infer(model, X, Y, device="cuda"))


def test_the_advice_for_an_inner_plate_that_is_summed_over_works():
    def causes(y, in_plate):
        with pyro.plate("rows", len(y)):
            if in_plate:
                with pyro.plate("causes", 2):
                    count = pyro.sample("z", dist.Bernoulli(0.5)).sum(0)
            else:
                count = pyro.sample("z", dist.Bernoulli(0.5).expand([2]).to_event(1)).sum(-1)
            pyro.sample("y", dist.Bernoulli(count / 4), obs=y)

    with pytest.raises(ep.OverBudget, match=r"'z' can be summed out only if.*to_event"):
        ep.infer(lambda: causes(torch.ones(40), in_plate=True))
    evidence = ep.infer(lambda: causes(torch.ones(40), in_plate=False)).log_evidence.exp().item()
    assert evidence ** (1 / 40) == approx(0.25)
