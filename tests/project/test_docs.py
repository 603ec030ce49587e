"""The manual's examples run, and print what it says."""

import contextlib
import inspect
import io
import re
import shlex
from pathlib import Path

import nbclient
import nbformat
import pyro
import pytest

import epicurus as ep
from epicurus.models.model import bayes_net

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```\n)?", re.DOTALL)


def printed(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as out, pyro.get_param_store().scope():
        exec(code, names)
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for code, expected in EXAMPLE.findall(text):
        assert printed(code, names) == expected
    for line in re.findall(r"(?:^|&& )epicurus (\w+ --example [^#\n]*)", text, re.MULTILINE):
        assert command(*shlex.split(line))[0] == 0
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()
    for name in re.findall(r"\bep\.(\w+)", text):
        assert hasattr(ep, name)


def test_the_notebook_is_the_tutorial_and_runs(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    cells, examples = (
        [cell for cell in notebook.cells if cell.cell_type == "code"],
        EXAMPLE.findall((ROOT / "docs/tutorial.md").read_text("utf-8")),
    )
    assert [cell.source for cell in cells[: len(examples)]] == [code.strip() for code, _ in examples]
    nbclient.execute(notebook, cwd=tmp_path)
    assert "image/png" in cells[-1].outputs[-1].data


def test_the_readme_quotes_the_program_that_runs():
    assert inspect.getsource(bayes_net) in (ROOT / "README.md").read_text("utf-8")
