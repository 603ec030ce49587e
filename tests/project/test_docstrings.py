"""Every docstring's example runs, and prints what it says."""

import doctest
import importlib
import pkgutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot

import epicurus as ep

PACKAGES = [ep, *(importlib.import_module(f"epicurus.{name}") for name in ("models", "inference"))]
FOUND = {each.name for package in PACKAGES for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")}
MODULES = [importlib.import_module(name) for name in sorted(FOUND - {"epicurus.__main__"})]
NAMESPACE = {"ep": ep, "np": np, "pd": pd, "torch": torch}
EXAMPLES = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    example.globs = {**example.globs, "__name__": "example", **NAMESPACE}
    report = []
    failed, _ = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example, out=report.append)
    pyplot.close("all")
    assert not failed, "".join(report)
