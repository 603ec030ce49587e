"""A posterior never changes: not with its settings, nor among threads, nor with torch's modes."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import torch
from oracle import close
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.inference.cache import Cache, Key
from epicurus.models.runtime import once

X, Y = ep.example("enjoysport")
PLACES, NUMBERS = np.arange(6.0), np.array([0.1, -0.3, 0.2, 2.1, 1.7, 2.4])


class Learnt(ep.Prior):
    """A prior that is no dataclass, and holds a module."""

    def __init__(self, nats):
        self.layer = nn.Linear(1, 1, bias=False).double()
        del self.layer.weight
        self.layer.weight = nats.view(1, 1)

    def bind(self, problem):
        return lambda codes: -self.layer(problem.hypotheses.size(codes)[:, None])[:, 0]


class Charges(NamedTuple):
    each: torch.Tensor


@dataclass(frozen=True, slots=True)
class Slotted(ep.Prior):
    charges: Charges

    def bind(self, problem):
        return lambda codes: -self.charges.each * problem.hypotheses.size(codes)


class Holder:
    pass


def held(value):
    """A prior with its setting in an ordinary object, read through a stored method; and one in its class's body."""

    class Held(ep.Prior):
        in_class = value

        def __init__(self):
            self.holder, self.log, self.charge = Holder(), sys.stdout, self.nats
            self.holder.nats = value

        def nats(self):
            return self.holder.nats + self.in_class

        def bind(self, problem):
            return lambda codes: -self.charge() * problem.hypotheses.size(codes)

    return Held()


MODELS = {
    "in any object": lambda value: (ep.Model(ep.Conjunctions(), held(value)), X, Y),
    "in a slot": lambda value: (ep.Model(ep.Conjunctions(), Slotted(Charges(value))), X, Y),
    "a penalty": lambda value: (ep.Model(ep.Conjunctions(), priors.Complexity(value)), X, Y),
    "a noise rate": lambda value: (ep.Model(ep.Formulas(2), None, like.LabelNoise(value)), X, Y),
    "a tree's leaves": lambda value: (ep.Model(ep.Trees(2), priors.Cart(value), like.Dirichlet(value)), X, Y),
    "in a dict": lambda value: (ep.Model(ep.Networks(), priors.Edges({("Sky", "Wind"): value})), X.iloc[:, :4], None),
    "in a list": lambda value: (ep.Model(ep.Explicit({"a": 0.5, "b": 0.9}), priors.Weights([value, 1.0])), None, Y),
    "in a mixture": lambda value: (ep.Model(ep.Segments(), priors.Mixture([priors.Jumps(value)])), PLACES, NUMBERS),
    "in a union": lambda value: (ep.Union({"a": ep.Model(ep.Trees(1)), "b": ep.Model(ep.Trees(0))}, [value, 1]), X, Y),
    "in a module": lambda value: (ep.Model(ep.Conjunctions(), Learnt(value)), X, Y),
}


@torch.no_grad()
def answers(posterior):
    return [*posterior.table(3)["probability"], *posterior.loo(), posterior.after(2).log_evidence.item()]


@pytest.mark.parametrize("name", MODELS)
def test_an_optimisers_step_does_not_reach_an_old_posterior(name):
    value = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    posterior = ep.infer(*MODELS[name](value))
    posterior.log_evidence.backward()
    assert value.grad != 0
    with torch.no_grad():
        value += 0.5
    expected = answers(ep.infer(*MODELS[name](torch.tensor(0.3, dtype=torch.float64))))
    close(answers(posterior), expected)


def test_arrays_other_priors_and_marginals_are_copied_too():
    weights, nats = np.array([1.0, 3.0]), torch.tensor(0.5)
    listed = ep.infer(ep.Model(ep.Explicit({"a": 0.5, "b": 0.5}), priors.Weights(weights)), y=[1])
    other = ep.infer(ep.Model(ep.Conjunctions()), X, Y).with_prior(priors.Complexity(nats))
    marginal = ep.Marginal(ep.Model(ep.Conjunctions(), priors.Complexity(nats)), X, Y)
    weights[0] = 100
    nats += 5
    other.model.prior.nats.add_(5)
    close(listed.after(0).marginals(), [0.25, 0.75])
    close(other.table(1000)["probability"].sum(), 1)
    close(marginal.log_prob(Y), other.log_evidence)


def test_a_custom_priors_answers_are_kept():
    nats = [1.0]
    posterior = ep.infer(ep.Model(ep.Conjunctions(), priors.Custom(lambda h: -nats[0] * h.size)), X, Y)
    nats[0] = 5.0
    close(posterior.table(1000)["probability"].sum(), 1)


@pytest.mark.parametrize("name", MODELS)
def test_inference_mode_changes_nothing(name):
    expected = answers(ep.infer(*MODELS[name](torch.tensor(0.3).double())))
    with torch.inference_mode():
        close(answers(ep.infer(*MODELS[name](torch.tensor(0.3).double()))), expected)


def test_what_is_computed_once_is_computed_once_among_threads():
    calls, together = [], threading.Barrier(4)

    def slowly():
        calls.append(1)
        threading.Event().wait(0.05)
        return object()

    class Owner:
        @once
        def value(self):
            return slowly()

    owner, cache = Owner(), Cache()

    def ask(_):
        together.wait()
        return owner.value, cache.get(Key("value"), slowly)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(4)))) == 1
    assert len(calls) == 2


def test_a_pickle_leaves_the_cache_behind():
    posterior = ep.infer(ep.Model(ep.Trees(4, 7)), *ep.example("penguins"))
    assert len(pickle.dumps(posterior)) < 100_000
