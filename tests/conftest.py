import gc
import json
import os
from contextlib import nullcontext

# Workers share the cores, so a thread that spins as it waits takes another's time. These are read on import.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The workers inherit these, and so reuse freed memory. Taking it from the system again is slow.
os.environ.setdefault("MALLOC_MMAP_MAX_", "0")
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", "2000000000")

import pytest
import torch
from hypothesis import HealthCheck, settings
from pretend_gpu import pretend_gpu

from epicurus.command.main import main

settings.register_profile(
    "quick", max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def two_threads():
    """Enough to exercise the threaded paths, whatever the machine."""
    torch.set_num_threads(2)


@pytest.fixture(autouse=True, scope="session")
def less_garbage_collection():
    """Compiling makes many objects, and each full collection would also walk those of every library and test."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def gpu():
    """Lets a test use the device "cuda": a real GPU if there is one, and otherwise a stand-in with its rules."""
    with nullcontext() if torch.cuda.is_available() else pretend_gpu():
        yield


@pytest.fixture
def command(capsys):
    """Run the command in this process: (exit status, standard output, standard error)."""

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def learn(command):
    """The strict JSON of a successful `epicurus learn`."""

    def run(*arguments):
        status, out, err = command("learn", *arguments, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def refusal(command):
    """The one line that a failing command prints."""

    def run(*arguments):
        status, out, err = command(*arguments)
        assert status != 0
        assert out == ""
        assert err.count("\n") == 1
        return err

    return run
