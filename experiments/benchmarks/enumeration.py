"""Explicit tables, conjunctions and plain Pyro functions against stock Pyro and NumPyro.

Every contender finds the evidence, the MAP and the prediction for 10 new rows, in float64.
Usage: python enumeration.py [mushroom.csv], or python enumeration.py sets for the first race alone
"""

import itertools
import sys

import numpy as np
from harness import measure

NOISE = 0.1
QUERIES = 10


def table_problem(kind, hypotheses=100_000, rows=1000):
    """A table of labels or of probabilities, with its inputs and labels."""
    random = np.random.default_rng(0)
    shape = (hypotheses, rows)
    table = random.integers(0, 2, shape, dtype=bool) if kind == "labels" else random.random(shape)
    return table, np.arange(rows), (random.random(rows) < 0.5).astype(np.int64)


def conjunction_problem(attributes, rows):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (rows, attributes))
    return x, (x[:, 0] & x[:, 3]) ^ (random.random(rows) < NOISE)


def threshold_problem(hypotheses, rows=1000):
    """The probability of a 1 for each threshold h, and data, as torch objects."""
    import torch

    x = torch.from_numpy(np.random.default_rng(0).random(rows))
    y = ((x > 0.3) ^ torch.from_numpy(np.random.default_rng(1).random(rows) < NOISE)).double()
    return lambda h, x: NOISE + (1 - 2 * NOISE) * (x > h.double() / hypotheses).double(), x, y


def summary(posterior, x_new):
    """What every contender returns: the log evidence, the MAP's log joint, and the predictions."""
    best = posterior.score(posterior.map()).log_joint
    return [posterior.log_evidence.item(), best, *posterior.predict(x_new).probs[:, 1].tolist()]


def pyro_model(hypotheses, chance):
    import pyro
    import pyro.distributions as dist
    import torch

    prior = torch.zeros(hypotheses, dtype=torch.float64)

    def model(x, y):
        h = pyro.sample("h", dist.Categorical(logits=prior), infer={"enumerate": "parallel"})
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Bernoulli(chance(h, x)), obs=y)
        return h

    return model


def stock_pyro(hypotheses, chance, x, y):
    """Pyro at its quickest: validation off, and the MAP and the prediction read from the marginal of h."""
    import pyro
    import torch
    from pyro.infer import TraceEnum_ELBO

    pyro.enable_validation(False)
    model = pyro_model(hypotheses, chance)
    elbo = TraceEnum_ELBO(max_plate_nesting=1)

    def work():
        log_evidence = -elbo.loss(model, lambda x, y: None, x, y)
        posterior = elbo.compute_marginals(model, lambda x, y: None, x, y)["h"]
        prediction = posterior.probs @ chance(torch.arange(hypotheses)[:, None], x[:QUERIES])
        return [log_evidence, posterior.logits.max().item() + log_evidence, *prediction.tolist()]

    return work


def table_ours(kind):
    """The timed call includes keeping the table safe from later changes."""
    import epicurus as ep

    table, x, y = table_problem(kind)
    likelihood = ep.likelihoods.LabelNoise(NOISE)
    return lambda: summary(ep.infer(ep.Model(ep.Explicit(table), None, likelihood), x, y), x[:QUERIES])


def table_pyro(kind):
    import torch

    table, x, y = map(torch.from_numpy, table_problem(kind))
    return stock_pyro(len(table), lambda h, x: NOISE + (1 - 2 * NOISE) * table[h, x].double(), x, y.double())


def table_numpyro(kind):
    import jax
    import numpyro
    import numpyro.distributions as dist

    numpyro.enable_x64()
    table, x, y = map(jax.numpy.asarray, table_problem(kind))

    def model(table, x, y):
        h = numpyro.sample("h", dist.Categorical(logits=jax.numpy.zeros(len(table))))
        with numpyro.plate("rows", len(x)):
            numpyro.sample("y", dist.Bernoulli(NOISE + (1 - 2 * NOISE) * table[h, x]), obs=y)

    @jax.jit
    def solve(table, x, y):
        # With every h substituted, one pass gives all three answers.
        every = jax.numpy.arange(len(table))[:, None]
        sites = numpyro.handlers.trace(numpyro.handlers.substitute(model, {"h": every})).get_trace(table, x, y)
        joint = sites["h"]["fn"].log_prob(every)[:, 0] + sites["y"]["fn"].log_prob(y).sum(-1)
        prediction = jax.nn.softmax(joint) @ (NOISE + (1 - 2 * NOISE) * table[:, x[:QUERIES]])
        return jax.nn.logsumexp(joint), joint.max(), prediction

    def work():
        value, best, prediction = solve(table, x, y)
        return [float(value), float(best), *prediction.tolist()]

    return work


def conjunctions_ours(attributes, rows, noise=NOISE):
    import epicurus as ep

    x, y = conjunction_problem(attributes, rows)
    model = ep.Model(ep.Conjunctions(), None, ep.likelihoods.LabelNoise(noise))
    return lambda: summary(ep.infer(model, x, y), x[:QUERIES])


def conjunctions_pyro(attributes, rows):
    """Each rule is a mask of constrained bits and their values, so that covering a row is two operations."""
    import torch

    x, y = conjunction_problem(attributes, rows)
    rules = np.array(list(itertools.product(range(3), repeat=attributes)))  # Free, must be 0, or must be 1.
    bits = 1 << np.arange(attributes)
    # The empty concept comes last: it asks for a bit outside its mask, which no row has.
    mask = torch.tensor([*((rules > 0) @ bits), 0])
    value = torch.tensor([*((rules == 2) @ bits), 1])

    def chance(h, x):
        return NOISE + (1 - 2 * NOISE) * ((x & mask[h]) == value[h]).double()

    return stock_pyro(len(mask), chance, torch.from_numpy(x @ bits), torch.from_numpy(y).double())


def mushroom_ours(path):
    import epicurus as ep

    x, y, _ = ep.read_table(path).split("class")
    return lambda: summary(ep.infer(ep.Model(ep.Conjunctions()), x, y), x[:QUERIES])


def function_ours(hypotheses):
    import epicurus as ep

    chance, x, y = threshold_problem(hypotheses)
    return lambda: summary(ep.infer(pyro_model(hypotheses, chance), x, y), x[:QUERIES])


def function_pyro(hypotheses):
    return stock_pyro(hypotheses, *threshold_problem(hypotheses))


def sets_ours(form, with_reading):
    """The number game's 5,050 intervals, as a dict of sets or as a table. `with_reading` times making the space."""
    import epicurus as ep

    members = {(low, high): set(range(low, high + 1)) for low in range(100) for high in range(low, 100)}
    if form == "table":
        members = np.array([[number in each for number in range(100)] for each in members.values()])
    made = ep.Explicit(members)

    def work():
        model = ep.Model(ep.Explicit(members) if with_reading else made, None, ep.likelihoods.SizePrinciple())
        return summary(ep.infer(model, [16, 23, 19, 20]), range(100))

    return work


def race_sets():
    for title, with_reading in (("", False), (", with making the space", True)):
        ours, table = (measure(sets_ours, form, with_reading, repeats=19) for form in ("sets", "table"))
        race(f"A dict of 5,050 sets, predicting 100 inputs{title}", ours, **{"the same as a table": table})


def race(title, ours, **peers):
    """Print the timings, once each peer's answer is seen to be ours."""
    print(f"{title}\n  epicurus: {ours}")
    for name, peer in peers.items():
        np.testing.assert_allclose(ours.answer, peer.answer, rtol=1e-8, atol=1e-8)
        print(f"  {name}: {peer}, {peer.seconds / ours.seconds:.1f} times ours", flush=True)


if __name__ == "__main__":
    race_sets()
    if sys.argv[1:] == ["sets"]:
        sys.exit()
    for kind in ("labels", "probabilities"):
        peers = {"Pyro": measure(table_pyro, kind, repeats=1), "NumPyro": measure(table_numpyro, kind)}
        race(f"Table of {kind}, 10^5 × 1,000", measure(table_ours, kind, repeats=9), **peers)
    peer = measure(conjunctions_pyro, 12, 100, repeats=1)
    race("Conjunctions, 12 attributes × 100 rows", measure(conjunctions_ours, 12, 100, repeats=9), Pyro=peer)
    race("Conjunctions, 16 attributes × 100,000 rows", measure(conjunctions_ours, 16, 100_000, None))
    for path in sys.argv[1:]:
        race("Conjunctions, mushroom", measure(mushroom_ours, path))
    peer = measure(function_pyro, 100_000, repeats=1)
    race("A Pyro function, 10^5 × 1,000", measure(function_ours, 100_000), Pyro=peer)
    race("A Pyro function, 10^6 × 1,000", measure(function_ours, 1_000_000, repeats=0))
