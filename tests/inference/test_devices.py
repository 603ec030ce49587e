"""Enumeration on a GPU, or on a stand-in for one, gives the CPU's answers."""

import numpy as np
import pytest
import torch
from contract_cases import CASES
from pretend_gpu import pretend_gpu

import epicurus as ep

COINS = ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0}))
ONE_OF_EACH_FAMILY = [
    "table of probabilities",
    "conjunction grid, unknown noise",
    "formulas, by truth table",
    "grammar of numbers",
    "trees, stumps",
    "trees, regression stumps",
    "networks, BDeu",
    "monotone, either way",
    "smooth, squared",
    "segments of counts",
    "subsets",
    "weights, logistic",
]


def answers(case, device):
    posterior = ep.infer(case.model, case.x, case.y, engine="enumerate", device=device)
    prediction = posterior.predict(case.x_new)
    return [
        posterior.log_evidence,
        posterior.score(posterior.map()).log_joint,
        posterior.ties(),
        len(posterior.sample(5)),
        posterior.loo(),
        posterior.marginals(),
        posterior.entropy(),
        prediction.mean if posterior.classes is None else prediction.probs,
    ]


@pytest.mark.parametrize("name", ONE_OF_EACH_FAMILY)
def test_a_gpu_gives_the_same_numbers(name, gpu):
    for there, here in zip(answers(CASES[name], "cuda"), answers(CASES[name], "cpu")):
        np.testing.assert_allclose(there, here, atol=1e-9)


def test_the_stand_in_keeps_cudas_rules():
    with pretend_gpu():
        there = torch.ones(2, device="cuda") * torch.tensor(2.0)
        assert there.device.type == "cuda"
        assert there.cpu().numpy().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        with pytest.raises(RuntimeError, match="indices"):
            torch.ones(3)[there.long()]
        with pytest.raises(TypeError, match="numpy"):
            there.numpy()


def test_a_device_without_float64_is_refused_before_any_work():
    def never_run(x, y):
        raise AssertionError

    with pretend_gpu(has_float64=False), pytest.raises(ep.EpicurusError, match="'cuda' has no float64"):
        ep.infer(never_run, [0], [1], device="cuda")


@pytest.mark.parametrize("device", ["meta", "xla", "hpu"])
def test_a_device_that_cannot_compute_is_refused(device):
    with pytest.raises(ep.EpicurusError, match="cannot be used"):
        ep.infer(COINS, y=[1], device=device)
