"""Input past each limit is refused quickly and in little memory, and the cost estimates are near the truth.

Usage: python limits.py. Each case runs in a fresh process; a refusal's figures include reading or encoding the input.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from harness import measure
from torch import nn

import epicurus as ep
from epicurus.inference.resources import Resources

random = np.random.default_rng(3)


def bits(rows, columns, states=2):
    x = random.integers(0, states, (rows, columns))
    return x, (x[:, 0] + x[:, 1] + random.integers(0, 2, rows)) > states / 2


def numbers(rows, columns):
    x = random.normal(size=(rows, columns))
    return x, x[:, 0] + random.normal(size=rows)


def big_file():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "big.csv").write_bytes(b"a,b\n" * 40_000_000)
        ep.read_table(Path(folder, "big.csv"))


def arithmetic(max_size):
    rules = [ep.Rule("x", lambda x: x[:, 0]), ep.Rule("1", 1.0), ep.Rule("2", 2.0)]
    rules += [ep.Rule(f"{each.__name__}({{}}, {{}})", each, "N", "N") for each in (torch.add, torch.sub, torch.mul)]
    return ep.Grammar({"N": rules}, max_size)


def many_sites(x, y):
    switches = torch.stack([pyro.sample(f"switch {j}", dist.Bernoulli(0.5)) for j in range(60)])
    pyro.sample("y", dist.Normal(switches.sum(), 1.0).expand([len(y)]).to_event(), obs=y)


def inferring(make):
    def work():
        space, x, y = make()
        model = ep.Model(space) if isinstance(space, ep.Space) else space
        ep.infer(model, x, y, progress=False).log_evidence.item()

    return work


def sampling(space, make, **settings):
    return lambda: ep.sample(ep.Model(space), *make(), progress=False, **settings)


def asking(space, make, query):
    return lambda: query(ep.infer(ep.Model(space), *make(), progress=False))


TOO_LARGE_TO_SUM = {
    "conjunctions, 200 columns": lambda: (ep.Conjunctions(), *bits(5000, 200)),
    "conjunctions, 30 columns of 100,000 rows": lambda: (ep.Conjunctions(), *bits(100_000, 30)),
    "50,000 distinct values": lambda: (ep.Trees(), pd.Series(range(50_000)).astype(str), bits(50_000, 2)[1]),
    "1,000 classes": lambda: (ep.Trees(), bits(5000, 3)[0], pd.Series(range(5000)).mod(1000).astype(str)),
    "trees, 25,000 columns": lambda: (ep.Trees(), *bits(100, 25_000)),
    "trees, 15,000 columns at depth 2": lambda: (ep.Trees(2), *bits(100, 15_000)),
    "trees, depth 12": lambda: (ep.Trees(12), *bits(5000, 40)),
    "trees, depth 6 on 100,000 rows": lambda: (ep.Trees(6), *bits(100_000, 40)),
    "networks, 25 variables": lambda: (ep.Networks(), *bits(1000, 24)),
    "monotone, 12 × 12 with 12 levels": lambda: (ep.Monotone(12), *bits(3000, 2, 12)),
    "smooth, 4,000 levels on 100,000 knots": lambda: (ep.Smooth(4000, 100_000), *numbers(100_000, 1)),
    "segments, a million knots": lambda: (ep.Segments(10**6), *numbers(10**6, 1)),
    "subsets, 45 columns": lambda: (ep.Subsets(), *numbers(100, 45)),
    "weights, 21 of them": lambda: (ep.WeightGrid(nn.Linear(20, 1), range(5)), *numbers(100, 20)),
    "formulas, 10 literals on 12 inputs": lambda: (ep.Formulas(10), *bits(500, 12)),
    "a grammar of 40 rules": lambda: (arithmetic(40), *numbers(100, 1)),
    "forests, exactly": lambda: (ep.Forests(), *bits(500, 12)),
    "a Pyro function of 60 sites": lambda: (many_sites, *map(torch.tensor, numbers(100, 1))),
}
PAST_A_LIMIT = {name: inferring(make) for name, make in TOO_LARGE_TO_SUM.items()} | {
    "sampling networks of 500 variables": sampling(ep.Networks(), lambda: bits(1000, 500)),
    "sampling subsets for a billion sweeps": sampling(ep.Subsets(), lambda: numbers(100, 200), sweeps=10**9),
    "sampling forests of 10,000 trees": sampling(ep.Forests(10_000), lambda: numbers(100_000, 10)),
    "a billion draws": asking(ep.Trees(3), lambda: bits(200, 8), lambda posterior: posterior.draws(10**9)),
    "the billion best trees": asking(ep.Trees(4), lambda: bits(200, 8), lambda posterior: posterior.top(10**9)),
    "a file of 160 MB": big_file,
}
WITHIN = {
    "enumeration": lambda: (ep.Conjunctions(), *bits(500, 13)),
    "conjunction grid": lambda: (ep.Conjunctions(), *bits(50_000, 16)),
    "conjunction covers": lambda: (ep.Conjunctions(), *bits(150, 22)),
    "trees": lambda: (ep.Trees(6), *bits(2000, 40)),
    "regression trees": lambda: (ep.Trees(5), *numbers(2000, 5)),
    "networks": lambda: (ep.Networks(), *bits(300, 19)),
    "monotone": lambda: (ep.Monotone(10, "increasing"), *bits(3000, 2, 7)),
    "smooth": lambda: (ep.Smooth(500, 1000), *numbers(3000, 1)),
    "segments": lambda: (ep.Segments(), *numbers(15_000, 1)),
    "weights": lambda: (ep.WeightGrid(nn.Linear(6, 1), range(9)), *numbers(200, 6)),
    "subsets": lambda: (ep.Subsets(), *numbers(100, 26)),
    "formulas": lambda: (ep.Formulas(7), *bits(300, 5)),
}


def refusal(name):
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))

    def work():
        try:
            PAST_A_LIMIT[name]()
        except ep.EpicurusError as error:
            return str(error)
        raise AssertionError(f"{name} was not refused")

    return work


def estimate(name):
    """The largest figures that the engine checks against the limits. A small problem first loads the kernels."""
    (space, x, y), asked = WITHIN[name](), [(0, 0)]
    check, allows = Resources.check, Resources.allows
    engine = "enumerate" if name == "enumeration" else "auto"
    ep.infer(
        ep.Model(space), x[:8, :2] if name in ("networks", "trees") else x[:8], y[:8], engine=engine
    ).log_evidence.item()

    def recording(self, job, advice, operations=0, memory=0):
        asked.append((operations, memory))
        check(self, job, advice, operations, memory)

    def recording_if_allowed(self, operations=0, memory=0):
        is_allowed = allows(self, operations, memory)
        if is_allowed:
            asked.append((operations, memory))
        return is_allowed

    def work():
        start = time.perf_counter()
        ep.infer(ep.Model(space), x, y, engine=engine, progress=False).log_evidence.item()
        return time.perf_counter() - start, *(np.max(np.array(asked, float), 0) / 1e9)

    Resources.check = recording
    if name == "conjunction grid":  # It is not refused, but left for another engine.
        Resources.allows = recording_if_allowed
    return work


if __name__ == "__main__":
    for name in PAST_A_LIMIT:
        result = measure(refusal, name, repeats=0)
        print(f"{name}: {result.first:.1f} s, {result.gigabytes:.2f} GB: {result.answer}", flush=True)
    print("| Engine | Estimated s | Measured s | Estimated GB | Peak GB of the process |\n|---|---|---|---|---|")
    for name in WITHIN:
        result = measure(estimate, name, repeats=0)
        seconds, operations, memory = result.answer
        tables = f"{memory:.2f}" if memory else "constant"
        print(f"| {name} | {operations:.1f} | {seconds:.1f} | {tables} | {result.gigabytes:.2f} |", flush=True)
