"""The rules that docs/architecture.md states about the source."""

import ast
import graphlib
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = {"models": "epicurus.models", "inference": "epicurus.inference", "interface": "epicurus"}
FILES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path
    for folder, package in LAYERS.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imports(name):
    """The modules of ours that a file imports anywhere, also inside functions and for type checking alone."""
    found = set()
    for node in ast.walk(ast.parse(FILES[name].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            base = name.split(".")[: -node.level] if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            for alias in node.names:
                candidates = [f"{module}.{alias.name}", f"{module}.{alias.name}.__init__", module, f"{module}.__init__"]
                found.update([each for each in candidates if each in FILES][:1])
    return found


IMPORTS = {name: imports(name) for name in FILES}


def layer(name):
    return list(LAYERS).index(FILES[name].relative_to(ROOT).parts[0])


def family(name):
    parts = name.split(".")
    return parts[3] if parts[2:3] == ["families"] else None


def test_imports_run_one_way_and_in_no_circle():
    assert "epicurus.models.model" in IMPORTS["epicurus.models.bound"]
    assert not [(name, other) for name in FILES for other in IMPORTS[name] if layer(other) > layer(name)]
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_no_family_imports_another():
    pairs = [(name, other) for name in FILES for other in IMPORTS[name] if layer(name) < 2]
    assert not [(name, other) for name, other in pairs if family(name) and family(other) not in (None, family(name))]


def test_no_folder_is_crowded():
    paths = [*FILES.values(), *(ROOT / "tests").rglob("*.py")]
    assert max(Counter(path.parent for path in paths if path.name != "__init__.py").values()) <= 15


def test_every_package_is_installed():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    assert set(declared) == {name.removesuffix(".__init__") for name in FILES if name.endswith("__init__")}


def test_importing_installs_no_hook():
    script = """
import atexit, os, sys
callers = []
def spy(*arguments, **settings):
    callers.append(sys._getframe(1).f_globals["__name__"])
os.register_at_fork = atexit.register = spy
import epicurus as ep
ep.infer, ep.Marginal, ep.audit, ep.read_table
assert callers and not [name for name in callers if name.startswith("epicurus")], callers
"""
    subprocess.run([sys.executable, "-c", script], check=True)
