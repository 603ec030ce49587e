"""Comparisons, audits and enumeration on a local Dask cluster."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from contract_cases import CASES
from distributed import Client, LocalCluster

import epicurus as ep
from epicurus import likelihoods as like

X, Y = ep.example("enjoysport")


@pytest.fixture(scope="module")
def executor():
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        yield client.get_executor(pure=False)


def same_answers(here, there, x_new):
    view = (lambda d: d.probs) if here.classes else (lambda d: [d.mean, d.variance, d.log_prob(d.mean.round())])
    for query in (
        lambda p: p.log_evidence,
        lambda p: view(p.predict(x_new)),
        ep.Posterior.loo,
        ep.Posterior.marginals,
        ep.Posterior.entropy,
    ):
        np.testing.assert_allclose(query(there), query(here), atol=1e-10)
    assert (there.top(7), there.ties(), there.maximum_likelihood()) == (
        here.top(7),
        here.ties(),
        here.maximum_likelihood(),
    )
    assert all(here.score(h).probability > 0 for h in there.sample(20, seed=0))


@pytest.mark.parametrize("name", ["conjunction grid, noise-free", "trees, regression stumps"])
def test_enumeration_gives_the_serial_numbers(executor, name):
    case = CASES[name]
    here, there = (ep.infer(case.model, case.x, case.y, engine="enumerate", executor=each) for each in (None, executor))
    same_answers(here, there, case.x_new)
    assert pickle.loads(pickle.dumps(there)).map() == here.map()


def test_comparisons_and_audits(executor):
    models = {"rules": ep.Model(ep.Conjunctions()), "short": ep.Model(ep.Conjunctions(), ep.priors.Complexity(2.0))}
    here, there = (ep.compare(models, X, Y, executor=each) for each in (None, executor))
    pd.testing.assert_frame_equal(here, there)
    np.testing.assert_allclose(there.predict(X).probs, here.predict(X).probs)
    datasets = ep.generate(models["short"], X, 8)
    records = [ep.audit_learner(models["short"], ep.find_s, datasets, executor=each) for each in (None, executor)]
    assert records[0].audits == records[1].audits


def test_a_worker_is_lost_part_way(executor, tmp_path):
    client_process, flag = os.getpid(), tmp_path / "lost"

    def log_weight(h):
        if os.getpid() != client_process and h.code[1:3] == (2, 1) and not flag.exists():
            flag.touch()
            os._exit(1)
        return -h.size

    model = ep.Model(ep.Conjunctions(), ep.priors.Custom(log_weight))
    there = ep.infer(model, X, Y, engine="enumerate", executor=executor)
    assert flag.exists()
    same_answers(ep.infer(model, X, Y), there, X)


def test_traffic_does_not_grow_with_the_space():
    class Counting(ThreadPoolExecutor):
        traffic = 0

        def map(self, task, *arguments):
            results = list(super().map(task, *arguments))
            self.traffic += len(results) * len(pickle.dumps(task)) + len(pickle.dumps((arguments, results)))
            return results

    totals = []
    for columns in (5, 11):
        x = np.random.default_rng(0).integers(0, 2, (8, columns))
        with Counting(1) as counting:
            ep.infer(ep.Model(ep.Conjunctions()), x, x[:, 0], engine="enumerate", executor=counting)
        totals.append(counting.traffic)
    assert totals[1] < 1.5 * totals[0]  # The space is 700 times larger.


def test_an_empty_version_space_names_its_row():
    model = ep.Model(ep.Conjunctions(), None, like.NoiseFree())
    with ThreadPoolExecutor(2) as pool, pytest.raises(ep.EmptyVersionSpace, match="row 3"):
        ep.infer(model, [[0, 0], [1, 1], [0, 1]], [1, 1, 0], engine="enumerate", executor=pool)
