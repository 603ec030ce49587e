"""Awkward tables and ordinary environments, for every family at its defaults."""

import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from torch import nn

import epicurus as ep

random = np.random.default_rng(0)
X = pd.DataFrame({"a": random.normal(size=30), "b": random.integers(0, 2, 30) * 1.0})
Y = pd.Series(X["a"] + X["b"] + random.normal(size=30), name="y")

# A space, the columns that it takes, and whether its labels are classes.
FAMILIES = {
    "conjunctions": (ep.Conjunctions(), None, True),
    "formulas": (ep.Formulas(3), None, True),
    "trees": (ep.Trees(4), None, True),
    "regression trees": (ep.Trees(3), None, False),
    "networks": (ep.Networks(), None, True),
    "monotone": (ep.Monotone(), 1, True),
    "smooth": (ep.Smooth(20, 10), 1, False),
    "segments": (ep.Segments(), 1, False),
    "subsets": (ep.Subsets(), None, False),
    "weights": (ep.WeightGrid(nn.Linear(1, 1), [-1, 0, 1]), 1, True),
}
AWKWARD = {
    "a constant column": lambda x, y: (x.assign(a=7.0), y),
    "a duplicate column": lambda x, y: (x.assign(c=x["a"]), y),
    "one class": lambda x, y: (x, y * 0 + 1),
    "one row": lambda x, y: (x[:1], y[:1]),
    "two rows": lambda x, y: (x[:2], y[:2]),
    "no rows": lambda x, y: (x[:0], y[:0]),
    "infinities": lambda x, y: (x.replace({x["a"].max(): np.inf, x["a"].min(): -np.inf}), y),
    "gaps": lambda x, y: (x.mask(x > 1), y),
    "huge units": lambda x, y: (x * 1e150, y * 1e100),
    "tiny units": lambda x, y: (x * 1e-150, y * 1e-100),
}


def solve(name, x, y):
    space, columns, classes = FAMILIES[name]
    likelihood = None if classes or name == "subsets" else ep.likelihoods.Normal()
    return ep.infer(ep.Model(space, None, likelihood), x.iloc[:, :columns], y > 0 if classes else y)


def predictions(posterior, x):
    prediction = posterior.predict(x)
    return (prediction.mean if posterior.classes is None else prediction.probs).numpy()


@pytest.mark.parametrize("change", AWKWARD)
@pytest.mark.parametrize("name", FAMILIES)
def test_an_awkward_table_gets_finite_answers_or_a_clear_error(name, change):
    x, y = AWKWARD[change](X, Y)
    refused = {
        "infinities": ("monotone", "smooth", "segments", "subsets", "weights"),
        "gaps": ("monotone", "smooth", "segments", "subsets", "weights"),
        "one class": ("subsets",),
        "one row": ("subsets",),
        "two rows": ("subsets",),
        "no rows": ("subsets",),
    }
    if name in refused.get(change, ()):
        with pytest.raises(ep.EpicurusError, match="row|label"):
            predictions(solve(name, x, y), X.assign(c=1.0))
        return
    posterior = solve(name, x, y)
    numbers = [posterior.log_evidence, posterior.entropy(), posterior.loo(), posterior.marginals()]
    assert all(np.isfinite(np.asarray(each, float)).all() for each in numbers)
    assert np.isfinite(predictions(posterior, X.assign(c=1.0))).all()
    assert "nan" not in repr(posterior)
    assert (
        posterior.score(posterior.sample(1, seed=0)[0]).probability
        <= posterior.score(posterior.map()).probability + 1e-9
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_order_and_names_change_no_probability(name):
    order, columns = random.permutation(len(X)), slice(None, None, 1 if FAMILIES[name][1] else -1)
    other = X.iloc[order, columns].add_prefix("z ")
    first, second = solve(name, X, Y), solve(name, other, Y.iloc[order])
    assert math.isclose(first.log_evidence, second.log_evidence, abs_tol=1e-9)
    np.testing.assert_allclose(
        predictions(second, other.iloc[:, ::-1].assign(extra="!")), predictions(first, X)[order], atol=1e-9
    )


def test_threads_share_a_posterior_and_fit_their_own():
    shared = solve("trees", X, Y)

    def work(name):
        return predictions(solve(name, X, Y), X), predictions(shared, X)

    with ThreadPoolExecutor(4) as pool:
        for name, together in zip(FAMILIES, pool.map(work, FAMILIES)):
            for ours, alone in zip(together, work(name)):
                np.testing.assert_allclose(ours, alone, atol=1e-12)


def test_workers_in_a_project_with_its_own_models_package(tmp_path):
    for package in ("models", "inference", "interface"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise RuntimeError('the wrong package')")
    (tmp_path / "main.py").write_text("""
import multiprocessing
import epicurus as ep

def work(trees):
    rules = ep.infer(ep.Model(ep.Conjunctions(), positive="Gentoo"), *trees.data)
    return trees.predict(trees.data[0]).probs.sum(0).tolist(), rules.log_evidence.item()

if __name__ == "__main__":
    trees = ep.infer(ep.Model(ep.Trees(4, 7)), *ep.example("penguins"))
    here = work(trees)
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            there = pool.apply_async(work, [trees]).get(100)
        assert abs(there[1] - here[1]) + abs(there[0][0] - here[0][0]) < 1e-9
    trees.plot().figure.savefig("no display.png")
""")
    environment = {key: value for key, value in os.environ.items() if key not in ("DISPLAY", "MPLBACKEND")}
    subprocess.run([sys.executable, "main.py"], cwd=tmp_path, env=environment, check=True)


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    """A file in the place of each cache folder stops even an administrator from writing there."""
    for module, folder in (
        (ep, "epicurus"),
        (sys.modules["epicurus.models"], "epicurus/models"),
        (sys.modules["epicurus.inference"], "epicurus/inference"),
    ):
        shutil.copytree(
            Path(module.__file__).parent,
            tmp_path / folder,
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )
    for package in list(tmp_path.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    script = (
        "import epicurus as ep; print(ep.__file__, ep.infer(ep.Model(ep.Segments()), range(4), [0, 0, 1, 1]).engine)"
    )
    out = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert out.stdout.split() == [str(tmp_path / "epicurus" / "__init__.py"), "segments"]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_posterior_that_joblib_maps_read_only_compiles_nothing_more(name, tmp_path, caplog):
    joblib.dump(solve(name, X, Y), tmp_path / "posterior")
    answers = []
    for mode in (None, "r"):
        posterior = joblib.load(tmp_path / "posterior", mmap_mode=mode)
        caplog.clear()
        with caplog.at_level("INFO", "epicurus.compiling"):
            answers.append([predictions(posterior, X), posterior.loo(), posterior.marginals(), posterior.map().code])
    assert not caplog.records
    for copied, mapped in zip(*answers):
        np.testing.assert_allclose(np.asarray(mapped, float), np.asarray(copied, float), atol=1e-12)
