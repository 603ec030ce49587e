"""`Marginal` over many tasks and under the size principle, held to `infer` on each task and to stock Pyro."""

import itertools
import warnings

import numpy as np
import own_parts as own
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS, Trace_ELBO, TraceEnum_ELBO
from pyro.infer.autoguide import AutoNormal
from pytest import approx
from scipy import stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

random = np.random.default_rng(0)
X = torch.tensor(random.integers(0, 2, (3, 6, 2)))
Y = torch.tensor(random.integers(0, 2, (3, 6)))
SAYS = torch.tensor(random.random((5, 8)) < 0.5)
SIZES = torch.arange(5.0, dtype=torch.float64)
TABLE = ep.Explicit(SAYS, SIZES)
INPUTS = torch.tensor(random.integers(0, 8, (3, 6)))
MASK = torch.tensor([[True] * 6, [True, False] * 3, [False] * 6])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), pyro.get_param_store().scope():
        torch.manual_seed(0)
        yield


class Power(own.PowerLaw):
    setting_axes = {"power": 0}  # noqa: RUF012


def rules(nats=1.0, rate=0.1):
    return ep.Model(ep.Conjunctions(), priors.Complexity(nats), like.LabelNoise(rate))


# Each takes a setting between 0 and 1, and has an x for each task.
MODELS = {
    "conjunctions": (lambda t: rules(4 * t, t / 2), X),
    "a table": (lambda t: ep.Model(TABLE, priors.Weights(t[..., None] + SIZES), like.LabelNoise(0.1)), INPUTS),
    "a list of weights": (lambda t: ep.Model(TABLE, priors.Weights([t, 1, 2, t, 0]), like.LabelNoise(t)), INPUTS),
    "a union": (lambda t: ep.Union({"a": rules(t), "b": rules(3.0)}, {"b": t, "a": 1.0}), X),
    "a mixture": (lambda t: ep.Model(ep.Conjunctions(), priors.Mixture([priors.Complexity(t)] * 2, [t, 1.0])), X),
    "an own prior": (lambda t: ep.Model(own.Rectangles(), Power(t)), X),
    "trees": (lambda t: ep.Model(ep.Trees(1), priors.Cart(t), like.Dirichlet(t)), X),
    "numbers": (
        lambda t: ep.Model(ep.Segments(), priors.Jumps(t), like.Normal(rate=t, location=0, scale=1)),
        INPUTS[..., None],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_task_has_the_evidence_and_the_gradient_of_infer(name):
    model, x = MODELS[name]
    settings = torch.tensor([[[0.2, 0.5, 0.7]], [[0.4, 0.1, 0.9]]], dtype=torch.float64, requires_grad=True)
    marginal = ep.Marginal(model(settings), x)
    assert (marginal.batch_shape, marginal.event_shape) == ((2, 1, 3), (6,))
    assert marginal.sample((2,)).shape == (2, 2, 1, 3, 6)
    ours = marginal.log_prob(Y).flatten()
    each = torch.stack([ep.infer(model(t), x[i % 3], Y[i % 3]).log_evidence for i, t in enumerate(settings.flatten())])
    assert ours.tolist() == approx(each.tolist())
    gradients = [torch.autograd.grad(side.sum(), settings)[0].numpy() for side in (ours, each)]
    assert gradients[0] == approx(gradients[1])


def summed(task, nats, seen):
    fits = torch.where(SAYS[:, INPUTS[task]] == Y[task], 0.9, 0.1)[:, seen].prod(1).double()
    return (fits @ (-nats * SIZES).softmax(0)).log().item()


def test_masked_missing_and_absent_labels_count_for_nothing():
    model = ep.Model(TABLE, priors.Complexity(0.5), like.LabelNoise(0.1))
    expected = approx([summed(task, 0.5, MASK[task]) for task in range(3)], abs=1e-6)
    junk = Y.masked_fill(~MASK, -1)
    assert ep.Marginal(model, INPUTS, junk, mask=MASK).log_prob(junk).tolist() == expected
    assert ep.Marginal(model, INPUTS).log_prob(Y.double().masked_fill(~MASK, torch.nan)).tolist() == expected
    assert ep.Marginal(model, INPUTS).log_prob(np.ma.array(junk.numpy(), mask=~MASK.numpy())).tolist() == expected
    words = np.where(MASK, np.array(["no", "yes"], object)[Y], None).tolist()
    marginal = ep.Marginal(model, INPUTS, words)
    assert marginal.log_prob(words).tolist() == expected
    assert marginal.decode(marginal.encode(words)).tolist() == words
    ragged = ep.Marginal(model, [x[seen].tolist() for x, seen in zip(INPUTS, MASK)])
    assert ragged.log_prob([y[seen].tolist() for y, seen in zip(Y, MASK)]).tolist() == expected
    assert ragged.sample().isnan().sum(1).tolist() == [0, 3, 6]


def test_frames_of_different_lengths_share_their_classes():
    x, y = ep.example("enjoysport")
    marginal = ep.Marginal(rules(), [x, x[:2]], [y, y[:2]])
    each = [ep.infer(rules(), x[:rows], y[:rows]).log_evidence.item() for rows in (4, 2)]
    assert marginal.log_prob([y, y[:2]]).tolist() == approx(each)
    three = ep.Marginal(ep.Model(ep.Trees(0)), [x[:2], x[2:]], [["a", "b"], ["c", "c"]])
    assert three.encode([["a", "b"], ["c", "c"]]).tolist() == [[0, 1], [2, 2]]


def hierarchy(summed_out):
    mean = pyro.sample("mean", dist.Normal(torch.zeros((), dtype=torch.float64), 1.0))
    with pyro.plate("tasks", 3, dim=-1):
        nats = pyro.sample("nats", dist.Normal(mean, 0.5))
        if summed_out:
            model = ep.Model(TABLE, priors.Complexity(nats), like.LabelNoise(0.1))
            pyro.sample("y", ep.Marginal(model, INPUTS, mask=MASK), obs=Y)
        else:
            h = pyro.sample("h", dist.Categorical(logits=-nats[..., None] * SIZES), infer={"enumerate": "parallel"})
            chances = 0.1 + 0.8 * SAYS[h[..., None], INPUTS].double()
            pyro.sample("y", dist.Bernoulli(chances).mask(MASK).to_event(1), obs=Y.double())


def test_an_enumerated_site_beside_it_with_float64_as_the_default():
    def labels(nats):
        return ep.Marginal(ep.Model(TABLE, priors.Complexity(nats), like.LabelNoise(0.1)), INPUTS[0])

    def model():
        kind = pyro.sample("kind", dist.Categorical(torch.tensor([0.3, 0.7])), infer={"enumerate": "parallel"})
        pyro.sample("y", labels(torch.tensor([0.1, 2.0])[kind]), obs=Y[0])

    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        loss = TraceEnum_ELBO(max_plate_nesting=0).loss(model, lambda: None)
    finally:
        torch.set_default_dtype(before)
    evidences = [labels(nats).log_prob(Y[0]).exp().item() for nats in (0.1, 2.0)]
    assert np.exp(-loss) == approx(np.dot([0.3, 0.7], evidences))


def test_vectorized_particles_give_the_loss_and_the_gradient_of_pyros_enumeration():
    guide = AutoNormal(hierarchy, init_scale=0.5)
    guide(True)
    results = []
    for elbo, summed_out in ((Trace_ELBO, True), (TraceEnum_ELBO, False)):
        torch.manual_seed(1)
        loss = elbo(4, 1, vectorize_particles=True).differentiable_loss(hierarchy, guide, summed_out)
        results.append(
            [loss.item(), *torch.cat([g.flatten() for g in torch.autograd.grad(loss, guide.parameters())]).tolist()]
        )
    assert results[0] == approx(results[1])


def test_arviz_leaves_out_one_task_at_a_time():
    with warnings.catch_warnings(action="ignore"):  # ArviZ has much to say of so short a chain.
        az = pytest.importorskip("arviz")
        chain = MCMC(NUTS(hierarchy, max_tree_depth=1), 25, 5, disable_progbar=True)
        chain.run(True)
        data = az.from_pyro(chain)
        loo = az.loo(data, pointwise=True)
    nats = chain.get_samples()["nats"]
    expected = [[summed(task, each[task], MASK[task]) for task in range(3)] for each in nats]
    assert data.log_likelihood["y"].to_numpy()[0] == approx(np.array(expected), abs=1e-6)
    assert loo.n_data_points == 3
    assert loo.loo_i[0] < np.log(np.exp(expected).mean(0))[0]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ep.infer(rules(torch.ones(3)), X[0], Y[0]), "Complexity's nats has a value for each of 3 tasks"),
        (lambda: ep.infer(rules(), X[0], Y[0]).with_prior(priors.Complexity(torch.ones(2))), "only Marginal"),
        (lambda: ep.infer(ep.Union({"a": rules()}, torch.ones(2, 1)), X[0], Y[0]), "only Marginal"),
        (lambda: like.LabelNoise(torch.tensor([0.1, 2.0])), "between 0 and 1, not 2"),
        (lambda: like.LabelNoise(torch.tensor([0.1, torch.nan])), "not nan"),
        (lambda: ep.Trees(torch.tensor([1, 2])), "whole number"),
        (lambda: ep.Marginal(rules(torch.ones(2), torch.ones(3) / 4), X), "their shapes differ"),
        (lambda: ep.Marginal(rules(torch.ones(2)), X), r"\(2,\) in the settings, \(3,\) in x"),
        (lambda: ep.Marginal(rules(), X).log_prob(Y[:2]), "broadcast"),
        (lambda: ep.Marginal(rules(), X, mask=MASK[:, :4]), "each of the 6 rows"),
        (lambda: ep.Marginal(rules(), X).mask(MASK), "mask=mask"),
        (lambda: ep.Marginal(rules(), INPUTS).log_prob(Y), "set task_axes"),
        (lambda: ep.Marginal(rules(), X).log_prob(Y + 1), "numbers of the classes"),
    ],
)
def test_tasks_that_do_not_fit_say_why(attempt, message):
    with pytest.raises(ep.EpicurusError, match=message):
        attempt()


def by_size(space, outliers=0.0):
    return ep.Model(space, None, like.SizePrinciple(outliers))


THINGS = pd.DataFrame({"colour": ["red", "blue", "red"], "weight": [0.5, 2.5, 1.5]})
SMALL = {"odd": lambda n: n % 2 == 1, "large": lambda n: n > 12, "all": lambda n: True}
# Each with two examples, and the size of its domain.
CONCEPTS = {
    "functions": (by_size(ep.Explicit(SMALL, domain=range(11, 15)), 0.3), [11, 13], 4),
    "sets of words": (by_size(ep.Explicit({"a": {"u"}, "b": {"u", "v", "w"}})), ["u", "u"], 3),
    "a union of sets": (
        ep.Union({"a": by_size(ep.Explicit({"a": {"v", "w"}})), "b": by_size(ep.Explicit({"b": {"u", "v"}}))}, [1, 3]),
        ["v", "v"],
        3,
    ),
    "conjunctions": (by_size(ep.Conjunctions(2), 0.2), THINGS[:2], 4),
    "a grammar": (
        by_size(ep.Grammar({"B": [ep.Rule(name, SMALL[name]) for name in ("odd", "large")]}, 1, range(11, 15)), 0.1),
        [11, 13],
        4,
    ),
    "an own space": (by_size(own.Rectangles(2), 0.1), np.array([[0, 0], [1, 0]]), 4),
}


@pytest.mark.parametrize("name", CONCEPTS)
def test_examples_are_drawn_as_often_as_their_probability_says(name):
    model, examples, size = CONCEPTS[name]
    marginal = ep.Marginal(model, examples)
    assert marginal.log_prob(examples) == approx(ep.infer(model, examples).log_evidence)
    assert marginal.encode(marginal.decode(marginal.encode(examples))).equal(marginal.encode(examples))
    draws = marginal.sample((2000,))
    every = torch.tensor(list(itertools.product(draws.unique().tolist(), repeat=2)))
    chances = marginal.log_prob(every).exp()
    counts = (draws[:, None] == every).all(-1).sum(0)
    assert len(every) == size**2
    # One conjunction in ten is the empty concept, which gives two examples only if both are outliers.
    assert chances.sum() == approx(0.9 + 0.1 * 0.2**2 if name == "conjunctions" else 1)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], 2000 * chances[chances > 0] / chances.sum()).pvalue > 0.002


def test_examples_for_each_task_and_negative_examples():
    space = ep.Explicit(SMALL, domain=range(11, 15))
    outliers = torch.tensor([0.1, 0.4], dtype=torch.float64)
    examples = [[11, 13, 12], [14]]
    marginal = ep.Marginal(by_size(space, outliers), examples)
    each = [ep.infer(by_size(space, share), x).log_evidence.item() for share, x in zip(outliers, examples)]
    assert marginal.log_prob(examples).tolist() == approx(each)
    assert marginal.decode(marginal.encode(examples)) == examples
    assert ep.Marginal(by_size(space), [11]).log_prob(torch.tensor([3])) == -np.inf
    labelled = ep.Marginal(by_size(space), [13, 11], [True, False])
    assert labelled.log_prob([True, False]).exp() == approx(1 / 3 / 2)
    with pytest.raises(ep.EpicurusError, match="leave out y"):
        labelled.sample()


def test_generate_gives_the_true_hypothesis():
    for x, y, h in ep.generate(
        ep.Model(ep.Conjunctions(), None, like.NoiseFree()), X[0], 9, rows=4, return_hypothesis=True
    ):
        assert h(x).tolist() == y.tolist()
    model = by_size(ep.Explicit(SMALL, domain=range(11, 15)), 0.4)
    drawn = ep.generate(model, range(11, 15), 300, rows=10, return_hypothesis=True)
    outside = [not SMALL[h.definition](n) for x, _, h in drawn for n in x if h.definition != "all"]
    assert np.mean(outside) == approx(0.4 / 2, abs=0.03)
    assert all(y.tolist() == [True] * 10 for _, y, _ in drawn)
    assert np.mean([ep.infer(model, x, y).map() == h for x, y, h in drawn[:30]]) > 0.5
