"""Functions that draw random numbers, keep state, or have parameters."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.distributions import Bernoulli, Categorical, constraints
from pyro.nn import PyroModule, PyroParam
from pytest import approx
from torch import tensor

import epicurus as ep

X = torch.ones(1, 1)
Y = torch.ones(1)


@pytest.fixture(autouse=True)
def store():
    with pyro.get_param_store().scope():
        yield pyro.get_param_store()


def coins(heads):
    """Two coins, whose chances `heads()` gives."""

    def model(x, y):
        h = pyro.sample("h", Categorical(torch.ones(2)))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", Bernoulli(heads()[h]), obs=y)

    return model


def global_states():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


def own_torch_generator():
    generator = torch.Generator()
    return lambda: torch.rand((), generator=generator)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.random(),
        lambda: random.random(),
        lambda: torch.rand(()),
        np.random.default_rng(0).random,
        np.random.RandomState(0).random,
        random.Random(0).random,
        own_torch_generator(),
    ],
)
def test_even_a_draw_that_seldom_matters_is_refused(draw):
    before = global_states()
    with pytest.raises(ep.NotExact, match="random numbers.*before the site 'y'"):
        ep.infer(coins(lambda: tensor([0.5, 0.25 if draw() < 1e-6 else 0.75])), X, Y)
    assert global_states() == before


@pytest.mark.parametrize("number", [lambda: np.random.default_rng().random(), itertools.count(0, 0.125).__next__])
def test_a_function_that_differs_from_run_to_run_is_refused(number):
    with pytest.raises(ep.NotExact, match="'y' is not the same"):
        ep.infer(coins(lambda: tensor([0.5, number()])), X, Y)


def test_a_generator_that_the_function_seeds_gives_constants():
    def heads():
        return torch.rand(2, generator=torch.Generator().manual_seed(0))

    assert ep.infer(coins(heads), X, Y).log_evidence.exp() == approx(heads().mean().item())


def test_another_thread_may_draw_from_torch_meanwhile():
    draws = []

    def heads():
        with ThreadPoolExecutor(1) as other:
            other.submit(lambda: draws.append(torch.rand(()).item())).result()
        return tensor([0.25, 0.75])

    assert ep.infer(coins(heads), X, Y).predict(X).probs[0, 1].item() == approx(0.625)
    assert len(set(draws)) == len(draws)


def test_a_query_is_refused_once_the_function_has_changed():
    heads = tensor([0.25, 0.75])
    posterior = ep.infer(coins(lambda: heads), X, Y)
    union = ep.infer(ep.Union({"coins": coins(lambda: heads)}), X, Y)
    heads[1] = 0.5
    assert posterior.marginals().tolist() == approx([0.25, 0.75])
    for query in (posterior.loo, lambda: posterior.predict(X), posterior.table, union.table):
        with pytest.raises(ep.NotExact, match="changed since infer"):
            query()


@torch.no_grad()
def answers(posterior):
    return [posterior.score({"h": 1}).probability, posterior.predict(X).probs[0, 1].item(), posterior.loo().item()]


QUARTERS = [0.75, 0.625, math.log(0.5)]


def test_a_parameter_is_read_once_and_keeps_its_gradient(store):
    def heads():
        return pyro.param("heads", torch.rand(2), constraints.unit_interval)

    pyro.param("heads", tensor([0.25, 0.75]), constraints.unit_interval)
    before = global_states()
    posterior = ep.infer(coins(heads), X, Y)
    posterior.log_evidence.backward()
    assert store["heads"].unconstrained().grad.tolist() == approx([0.1875, 0.1875])
    store["heads"] = tensor([0.9, 0.1])
    assert answers(posterior) == approx(QUARTERS)
    assert global_states() == before


def test_a_new_parameter_is_not_left_in_the_store(store):
    posterior = ep.infer(coins(lambda: pyro.param("heads", tensor([0.25, 0.75]))), X, Y)
    assert answers(posterior) == approx(QUARTERS)
    assert not list(store.keys())


def test_a_draw_does_not_hide_behind_a_parameter():
    with pytest.raises(ep.NotExact, match="'y' is not the same"):
        ep.infer(coins(lambda: torch.rand(2) * pyro.param("heads", torch.ones(2))), X, Y)


class Heads(PyroModule):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, x):
        return self.weight.T


@pytest.mark.parametrize("kind", ["pyro.module", "nn.Parameter", "PyroParam"])
def test_a_modules_weights_are_read_once(store, kind):
    weight = tensor([[0.25], [0.75]])
    if kind == "pyro.module":
        net = torch.nn.Linear(1, 2, bias=False)
        net.weight.data = weight
    else:
        net = Heads(torch.nn.Parameter(weight) if kind == "nn.Parameter" else PyroParam(weight, constraints.positive))
    posterior = ep.infer(coins(lambda: (pyro.module("net", net) if kind == "pyro.module" else net)(X)[0]), X, Y)
    (parameter,) = net.parameters()
    parameter.data += 0.125
    after = parameter.tolist()
    assert answers(posterior) == approx(QUARTERS)
    assert parameter.tolist() == after
    assert not list(store.keys())


def test_a_module_gets_its_gradient():
    net = torch.nn.Linear(1, 2, bias=False)
    net.weight.data = tensor([[0.25], [0.75]])
    ep.infer(coins(lambda: pyro.module("net", net)(X)[0]), X, Y).log_evidence.backward()
    assert net.weight.grad.flatten().tolist() == approx([1, 1])


def test_an_enclosing_model_sees_the_parameters_and_no_sites():
    def outer():
        pyro.factor("evidence", ep.infer(coins(lambda: pyro.param("heads")), X, Y).log_evidence)

    pyro.param("heads", tensor([0.25, 0.75]))
    assert set(poutine.trace(outer).get_trace().nodes) == {"_INPUT", "heads", "evidence", "_RETURN"}
