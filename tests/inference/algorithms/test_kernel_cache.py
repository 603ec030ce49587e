"""Machine code on disk is loaded when it is whole and up to date, and at no other time."""

import errno
import importlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

SOURCES = {
    "__init__": "",
    "settings": """
from typing import NamedTuple
import numpy as np

class Pair(NamedTuple):
    low: int
    high: int

class Span(NamedTuple):
    start: int
    end: int

SHIFT = 10
SCALE = 20
UNUSED = 30
SPAN = Span(start=1, end=4)
TABLE = np.zeros(2000, np.int64)
TABLE[1000] = 40

def formula(x, extra=50):
    return x * 60 + extra
""",
    "helpers": """
from numba import types
from numba.extending import intrinsic
from epicurus.inference.algorithms.machine import inline
from .settings import SHIFT

BITS = 3

@inline
def shifted(x):
    return x + SHIFT

@intrinsic
def scaled(typing, x):
    return types.int64(types.int64), lambda context, builder, _, values: builder.shl(values[0], values[0].type(BITS))
""",
    "kernels": """
from epicurus.inference.algorithms.machine import inline, kernel, step
from . import helpers, settings
from .helpers import scaled
from .settings import SPAN, TABLE, formula

@kernel
def by_helper(x):
    return defined_later(x)

@inline
def defined_later(x):
    return helpers.shifted(x)

@step
def by_intrinsic(x):
    return scaled(x)

@kernel
def by_attribute(x):
    return x * settings.SCALE

@kernel
def by_tuple(x):
    return SPAN[0]

@kernel
def by_array(x):
    return TABLE[1000 * x]

@kernel
def by_formula(x):
    return wrapped(x)

wrapped = inline(formula)

@kernel
def by_argument(pairs):
    return pairs[0].low

@kernel
def factorial(x):
    return 1 if x == 0 else x * factorial(x - 1)

@kernel
def apply(function):
    return function(1)

@step
def long_sum(x):
    for _ in range(x):
        MANY LINES
    return x + settings.SCALE

@kernel
def by_part(x):
    return long_sum(x)

@kernel
def by_same_part(x):
    return -long_sum(x)

@kernel
def complain(x):
    print("given", x)
    raise ValueError("too large", x)

@kernel
def by_complaint(x):
    complain(x)

@step
def changing_types(x, total):
    return total if x == 0 else changing_types(x - 1, total + 0.5) + changing_types(x - 1, 1)

@kernel
def by_changing_types(x):
    return changing_types(x, x)

def adding(amount):
    return kernel(lambda x: x + amount)
""".replace("MANY LINES", "; ".join(["x = (x * x + 7) % (1009 + x)"] * 120)),
}


class Package:
    """A throw-away package of kernels."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))

    def forget(self):
        for name in list(sys.modules):
            if name.partition(".")[0] == self.folder.name:
                del sys.modules[name]

    def load(self):
        """Import it anew, as the next process would."""
        self.forget()
        return importlib.import_module(f"{self.folder.name}.kernels")

    def run(self, name, argument=1):
        return outcome(getattr(self.load(), name), argument)

    def cached_files(self):
        return sorted(self.folder.glob("__pycache__/*"))


def outcome(function, argument):
    value = function(argument)
    return value, "compiled" if function.stats.cache_misses else "loaded"


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache misses two edits within a second.
    monkeypatch.syspath_prepend(tmp_path)
    package = Package(tmp_path / "throw_away")
    yield package
    package.forget()


@pytest.mark.parametrize(
    ("name", "edit", "before", "after"),
    [
        ("by_helper", ("helpers", "x + SHIFT", "x - SHIFT"), 11, -9),
        ("by_helper", ("settings", "SHIFT = 10", "SHIFT = 11"), 11, 12),
        ("by_intrinsic", ("helpers", "builder.shl", "builder.add"), 8, 4),
        ("by_intrinsic", ("helpers", "BITS = 3", "BITS = 4"), 8, 16),
        ("by_attribute", ("settings", "SCALE = 20", "SCALE = 21"), 20, 21),
        ("by_tuple", ("settings", "start: int\n    end: int", "end: int\n    start: int"), 1, 4),
        ("by_array", ("settings", "= 40", "= 41"), 40, 41),
        ("by_formula", ("settings", "x * 60", "x * 61"), 110, 111),
        ("by_formula", ("settings", "extra=50", "extra=52"), 110, 112),
        ("factorial", ("kernels", "return 1 if", "return 2 if"), 1, 2),
    ],
)
def test_a_change_to_what_a_kernel_reads_is_compiled(package, name, edit, before, after):
    assert package.run(name) == (before, "compiled")
    package.edit(*edit)
    assert package.run(name) == (after, "compiled")
    assert package.run(name) == (after, "loaded")
    assert len(package.cached_files()) == 1


def test_a_change_to_the_fields_of_an_argument_is_compiled(package):
    def run():
        kernels = package.load()
        return outcome(kernels.by_argument, (kernels.settings.Pair(low=1, high=2),))

    assert run() == (1, "compiled")
    package.edit("settings", "low: int\n    high: int", "high: int\n    low: int")
    assert run() == (1, "compiled")
    assert run() == (1, "loaded")


def test_a_large_function_is_compiled_once_for_all_its_callers(package):
    kernels = package.load()
    expected = kernels.long_sum.py_func(1)
    assert (kernels.by_part(1), kernels.by_same_part(1)) == (expected, -expected)
    first, second = (
        {*each.overloads[each.signatures[0]].library.parts} for each in (kernels.by_part, kernels.by_same_part)
    )
    assert len(first & second) == 1
    package.edit("settings", "SCALE = 20", "SCALE = 21")
    assert package.run("by_part") == (expected + 1, "compiled")


def test_a_helper_can_print_and_raise_an_error(package, capsys):
    for misses in (1, 0):
        by_complaint = package.load().by_complaint
        with pytest.raises(ValueError, match="too large', 7"):
            by_complaint(7)
        assert capsys.readouterr().out == "given 7\n"
        assert len(by_complaint.stats.cache_misses) == misses


def test_recursion_that_cannot_be_linked_is_refused(package):
    with pytest.raises(TypeError, match="may call itself only directly"):
        package.run("by_changing_types")


def test_other_edits_compile_nothing(package):
    package.run("by_helper")
    package.edit("settings", "UNUSED = 30", "UNUSED = 31")
    package.edit("helpers", "BITS = 3", "# A comment moves the lines below.\nBITS = 4")
    assert package.run("by_helper") == (11, "loaded")


def test_argument_types_and_closures_each_keep_their_code(package):
    for how in ("compiled", "loaded"):
        adding = package.load().adding
        assert outcome(adding(1), 1) == (2, how)
        assert outcome(adding(1), 0.5) == (1.5, how)
        assert outcome(adding(2), 1) == (3, how)


def test_a_kernel_that_takes_a_kernel_leaves_no_file(package):
    kernels = package.load()
    assert kernels.apply(kernels.defined_later) == 11
    assert package.cached_files() == []


def test_another_process_loads_the_code(package):
    names = ["by_helper", "by_intrinsic", "by_tuple", "by_array", "by_formula", "by_part", "by_same_part"]
    expected = [package.run(name)[0] for name in names]
    program = f"""
import sys
sys.path.append({str(package.folder.parent)!r})
from throw_away import kernels
functions = [getattr(kernels, name) for name in {names}]
print([function(1) for function in functions], sum(len(function.stats.cache_misses) for function in functions))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONHASHSEED": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == f"{expected} 0\n", done.stderr


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: random.Random(0).randbytes(len(content)),
    "zeros within the code": lambda content: content[:500] + bytes(500) + content[1000:],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_silently_replaced(package, damage, capfd):
    package.run("by_attribute")
    for path in package.cached_files():
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert package.run("by_attribute") == (20, "compiled")
    assert package.run("by_attribute") == (20, "loaded")
    assert capfd.readouterr() == ("", "")


def test_a_disk_that_fills_during_an_upgrade_is_harmless(package, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        write_bytes(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    package.run("by_attribute")
    package.edit("settings", "SCALE = 20", "SCALE = 21")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert package.run("by_attribute") == (21, "compiled")
    assert package.run("by_attribute") == (21, "compiled")
    assert package.run("by_attribute") == (21, "loaded")


def test_kernels_run_where_no_folder_can_be_written(package, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("XDG_CACHE_HOME", str(package.folder / "user"))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # How numba tries a folder. Permissions do not stop root.
    assert package.run("by_attribute") == (20, "compiled")
    assert package.cached_files() == []


def test_kernels_run_after_their_folder_is_lost(package):
    kernels = package.load()
    shutil.rmtree(package.folder / "__pycache__")
    (package.folder / "__pycache__").write_text("A file is in the way.")
    assert outcome(kernels.by_attribute, 1) == (20, "compiled")
