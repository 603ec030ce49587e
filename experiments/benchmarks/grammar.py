"""Exact sums over a grammar, beside LOTlib3's sampler and our own enumeration.

python experiments/benchmarks/grammar.py [the folder of a checkout of piantado/LOTlib3]
"""

import itertools
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from harness import measure

import epicurus as ep

X = np.arange(-5.0, 7.0)
Y = X**3 - 2 * X + 3 + np.random.default_rng(0).normal(size=len(X))
NEW = np.linspace(-6.05, 7.05, 100)
STEPS = 5000


def arithmetic(size, lambdas=False):
    """With `lambdas`, the engine cannot know that a sum and a product are the same in either order."""
    add, multiply = (lambda a, b: a + b, lambda a, b: a * b) if lambdas else (torch.add, torch.mul)
    rules = [ep.Rule("x", lambda x: x), *(ep.Rule(str(n), n) for n in (1, 2, 3))]
    rules += [ep.Rule("({} + {})", add, "N", "N"), ep.Rule("({} - {})", torch.sub, "N", "N")]
    rules += [ep.Rule("({} * {})", multiply, "N", "N")]
    return ep.Model(ep.Grammar({"N": rules}, size), likelihood=ep.likelihoods.Normal(1.0)), X, Y


def of_whole_numbers(size):
    model, x, y = arithmetic(size)
    return model, x.astype(int), y


def of_fractions(size):
    """Rounding keeps apart programs that are equal in exact arithmetic, so fewer of them merge."""
    x = np.random.default_rng(0).uniform(-5, 6, len(X))
    return arithmetic(size)[0], x, x**3 - 2 * x + 3


def every_row():
    return pd.DataFrame(itertools.product([False, True], repeat=6), columns=list("abcdef"))


def logic(size, rows=64):
    rules = [ep.Rule(name, lambda x, name=name: x[name]) for name in "abcdef"]
    rules += [
        ep.Rule("not {}", torch.logical_not, "B"),
        ep.Rule("({} and {})", torch.logical_and, "B", "B"),
        ep.Rule("({} or {})", torch.logical_or, "B", "B"),
        ep.Rule("({} xor {})", torch.logical_xor, "B", "B"),
        ep.Rule("({} implies {})", lambda p, q: ~p | q, "B", "B"),
    ]
    x = every_row().sample(rows, random_state=0)
    y = (~(x["a"] ^ x["b"]) | (x["c"] & x["d"])) ^ (np.random.default_rng(0).random(rows) < 0.05)
    return ep.Model(ep.Grammar({"B": rules}, size), likelihood=ep.likelihoods.LabelNoise(0.05)), x, y


def summary(posterior):
    return posterior.size, f"log evidence {posterior.log_evidence:.6f}, MAP {posterior.map()}"


def solving(problem, engine="auto"):
    """The time is for the evidence and the MAP."""
    model, x, y = problem()
    return lambda: summary(ep.infer(model, x, y, engine=engine))


def predicting(problem, new):
    posterior = ep.infer(*problem())

    def predict():
        prediction = posterior.predict(new)
        return prediction.mean if posterior.classes is None else prediction.probs

    return predict, len


def lotlib(folder):
    sys.path.insert(0, str(Path(folder).resolve().parent))
    from LOTlib3.DataAndObjects import FunctionData
    from LOTlib3.Grammar import Grammar
    from LOTlib3.Hypotheses.Likelihoods.GaussianLikelihood import GaussianLikelihood
    from LOTlib3.Hypotheses.LOTHypothesis import LOTHypothesis
    from LOTlib3.Samplers.MetropolisHastings import MetropolisHastingsSampler

    grammar = Grammar(start="N")
    for leaf in "x123":
        grammar.add_rule("N", leaf, None, 1.0)
    for sign in "+-*":
        grammar.add_rule("N", f"(%s {sign} %s)", ["N", "N"], 1.0)

    class Expression(GaussianLikelihood, LOTHypothesis):
        def __init__(self, **settings):
            LOTHypothesis.__init__(self, grammar=grammar, maxnodes=15, **settings)

    data = [FunctionData(input=[x], output=y, ll_sd=1.0) for x, y in zip(X.tolist(), Y.tolist())]
    random.seed(0)
    np.random.seed(0)
    return lambda: str(max(MetropolisHastingsSampler(Expression(), data, steps=STEPS), key=lambda h: h.posterior_score))


def show(title, problem, engine="auto", repeats=3):
    timing = measure(solving, problem, engine, repeats=repeats)
    size, answer = timing.answer
    print(f"{title}: {size:.2g} programs in {timing}; {answer}")
    return timing


if __name__ == "__main__":
    ours = show("arithmetic, 15 rules", partial(arithmetic, 15))
    show("  on whole numbers", partial(of_whole_numbers, 15))
    show("  on fractions", partial(of_fractions, 15), repeats=1)
    show("  with lambdas for + and *", partial(arithmetic, 15, lambdas=True))
    print(f"  100 new rows: {measure(predicting, partial(arithmetic, 15), NEW)}")
    if len(sys.argv) > 1:
        theirs = measure(lotlib, sys.argv[1])
        print(f"LOTlib3, {STEPS:,} steps: {theirs}; best {theirs.answer}")
        print(f"  the exact sum takes {ours.seconds / theirs.seconds:.2f} of that")
    show("arithmetic, 9 rules", partial(arithmetic, 9))
    listed = show("  by enumeration", partial(arithmetic, 9), "enumerate", repeats=1)
    rates = [timing.answer[0] / timing.seconds for timing in (ours, listed)]
    print(
        f"programs a second: {rates[0]:.2g} at 15 rules, {rates[0] / rates[1]:,.0f} times enumeration's {rates[1]:.2g}"
    )
    show("not, and, or, xor, implies on six inputs, 11 rules, 64 rows", partial(logic, 11))
    show("  on 32 rows", partial(logic, 11, 32))
    hundred = every_row().sample(100, replace=True, random_state=1)
    print(f"  100 new rows: {measure(predicting, partial(logic, 11, 32), hundred)}")
