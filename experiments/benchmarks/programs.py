"""Pyro functions whose rows or steps each have a latent site, against stock Pyro; and a function with no end.

Every contender finds the evidence, the MAP and the marginals of h, in float64. Stock Pyro runs with validation off, in
each of three ways:

- "marginals" is `TraceEnum_ELBO.loss` and `compute_marginals`. That also finds the marginals of all the other sites,
  and its time grows faster than the square of a chain's length, so it is not given the longest chain.
- "conditioned" is one `loss` for each value of h.
- "gradient" reads the marginals from the derivative of one `differentiable_loss` in the log prior.

Usage: python programs.py
"""

import itertools

import numpy as np
from harness import measure

HYPOTHESES = 10
STATES = 3
ROWS = (10_000, 100_000, 1_000_000)
STEPS = (100, 1000, 4000)
LONGEST_FOR_MARGINALS = {"mixture": 1_000_000, "chain": 1000}


def problem(kind, length):
    """A function of y, and its data. A `tilt` is added to the log prior of h."""
    import pyro
    import pyro.distributions as dist
    import torch

    random = np.random.default_rng(0)
    y = torch.from_numpy(random.normal(random.integers(0, STATES, length), 1.0))
    uniform = torch.zeros(HYPOTHESES, dtype=torch.float64)
    # The hypotheses are close enough that even a million rows leave several of them some weight.
    spread = 1 + torch.from_numpy(random.normal(size=(HYPOTHESES, STATES, STATES))) / length**0.5
    means = torch.arange(STATES) * spread[:, 0]
    parallel = {"enumerate": "parallel"}

    def mixture(y, tilt=None):
        h = draw_h(tilt)
        with pyro.plate("rows", len(y)):
            z = pyro.sample("z", dist.Categorical(spread[h, 1]), infer=parallel)
            pyro.sample("y", dist.Normal(means[h, z], 1.0), obs=y)

    def chain(y, tilt=None):
        h = draw_h(tilt)
        z = 0
        for t in pyro.markov(range(len(y))):
            z = pyro.sample(f"z_{t}", dist.Categorical(spread[h, z]), infer=parallel)
            pyro.sample(f"y_{t}", dist.Normal(means[h, z], 1.0), obs=y[t])

    def draw_h(tilt):
        h = pyro.sample("h", dist.Categorical(logits=uniform), infer=parallel)
        if tilt is not None:
            pyro.factor("tilt", tilt[h])
        return h

    return {"mixture": mixture, "chain": chain}[kind], y


def ours(kind, length):
    import epicurus as ep

    model, y = problem(kind, length)

    def work():
        posterior = ep.infer(model, y)
        return [posterior.log_evidence.item(), posterior.map().definition["h"], *posterior.marginals()["h"]]

    return work


def stock(kind, length, way):
    import pyro
    import torch
    from pyro.infer import TraceEnum_ELBO

    pyro.enable_validation(False)
    model, y = problem(kind, length)
    elbo = TraceEnum_ELBO(max_plate_nesting=int(kind == "mixture"))

    def guide(*arguments):
        pass

    def marginals():
        return -elbo.loss(model, guide, y), elbo.compute_marginals(model, guide, y)["h"].probs

    def conditioned():
        given = [pyro.condition(model, {"h": h}) for h in torch.arange(HYPOTHESES)]
        log_joints = torch.tensor([-elbo.loss(each, guide, y) for each in given], dtype=torch.float64)
        return log_joints.logsumexp(0).item(), log_joints.softmax(0)

    def gradient():
        tilt = torch.zeros(HYPOTHESES, dtype=torch.float64, requires_grad=True)
        log_evidence = -elbo.differentiable_loss(model, guide, y, tilt)
        return log_evidence.item(), torch.autograd.grad(log_evidence, tilt)[0]

    def work():
        log_evidence, probabilities = {"marginals": marginals, "conditioned": conditioned, "gradient": gradient}[way]()
        return [log_evidence, int(probabilities.argmax()), *probabilities.tolist()]

    return work


def endless(stop_at):
    import pyro
    import pyro.distributions as dist

    import epicurus as ep

    def model():
        for step in itertools.count():
            if pyro.sample(f"stop_{step}", dist.Bernoulli(0.5)) == stop_at:
                return

    def work():
        try:
            ep.infer(model)
        except ep.OverBudget as error:
            return str(error)

    return work


def race(title, kind, length):
    mine = measure(ours, kind, length)
    print(f"{title}\n  epicurus: {mine}, {1e6 * mine.seconds / length:.3g} µs each")
    for way in ("marginals", "conditioned", "gradient"):
        if way != "marginals" or length <= LONGEST_FOR_MARGINALS[kind]:
            takes_minutes = way == "marginals" and length == LONGEST_FOR_MARGINALS["chain"]
            peer = measure(stock, kind, length, way, repeats=0 if takes_minutes else 3)
            np.testing.assert_allclose(mine.answer, peer.answer, rtol=1e-10, atol=1e-7)
            print(f"  Pyro, {way}: {peer}, {peer.seconds / mine.seconds:.1f} times ours", flush=True)


if __name__ == "__main__":
    for rows in ROWS:
        race(f"A mixture of {rows:,} rows", "mixture", rows)
    for steps in STEPS:
        race(f"A hidden Markov chain of {steps:,} steps", "chain", steps)
    for stop_at in (0, 1):
        refusal = measure(endless, stop_at, repeats=0)
        assert "may have no end" in refusal.answer
        print(f"A loop that ends only by drawing {stop_at}\n  refused in {refusal}")
