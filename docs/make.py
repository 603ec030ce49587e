"""Make the manual's pictures, and then the tutorial's notebook. Usage: python docs/make.py [PICTURE ...]

Given names, it makes only those pictures. A picture is either an experiment's figure of the same name, or is drawn by
the example just above it.
"""

import base64
import contextlib
import io
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
from nbformat import v4
from PIL import Image

DOCS = Path(__file__).resolve().parent
PICTURES = DOCS / "pictures"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
SLIDES = {
    "e1_network": {"network"},
    "e2_example_by_example": {"bayes_rule"},
    "e3_find_s": {"find_s"},
    "e4_averaging": {"vote"},
    "e5_penalty": {"penalty_fits", "penalty_scores"},
    "e6_priors": {"wrong_priors"},
    "e7_number_game": {"number_game"},
    "e10_prior_to_posterior": {"prior_monotone", "prior_network_weights", "prior_structure", "prior_tree_size"},
    "e11_chain_error": {"chain_error"},
}
PICTURE = r"!\[[^\n]*\]\((?:docs/)?pictures/(\w+)\.png\)"
EXAMPLE = re.compile(rf"```python\n(.*?)```\n(?:```text\n(.*?)```\n)?(?:(?=\n{PICTURE}))?", re.DOTALL)
MOST_PIXELS = 900
MOST_DPI = 130
COLOURS = 48


def examples(text):
    """Each example's code, what it prints, and the name of the picture that it draws, if any."""
    for code, output, picture in EXAMPLE.findall(text):
        yield code, output, picture if ".plot(" in code else ""


def save(figure, name):
    """A few colours are enough for a chart, and make its file a quarter of the size."""
    full = io.BytesIO()
    figure.savefig(full, dpi=min(MOST_PIXELS / figure.get_figwidth(), MOST_DPI))
    small = Image.open(full).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(PICTURES / f"{name}.png", optimize=True)


def make_slides(wanted):
    sys.path.insert(0, str(DOCS.parent / "experiments"))
    common = import_module("common")
    for script, names in SLIDES.items():
        if names & wanted:
            with plt.rc_context(common.STYLE):
                _, figures = import_module(script).run(small=False)
                for name in names & wanted:
                    save(figures[name], name)
            plt.close("all")


def make_plots(page, wanted):
    steps = list(examples(page.read_text("utf-8")))
    if not wanted & {picture for _, _, picture in steps}:
        return
    names = {"__name__": "example"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        for code, _, picture in steps:
            exec(code, names)
            if picture in wanted:
                save(plt.gcf(), picture)
            plt.close("all")


def encoded(name):
    return {"image/png": base64.b64encode((PICTURES / f"{name}.png").read_bytes()).decode()}


def text_cells(text):
    """A cell for each section. It holds its pictures, so the notebook can be passed around alone."""
    for section in filter(None, map(str.strip, re.split(r"(?m)^(?=## )", text))):
        cell = v4.new_markdown_cell(section.replace("](pictures/", "](attachment:"))
        if names := re.findall(PICTURE, section):
            cell.attachments = {f"{name}.png": encoded(name) for name in names}
        yield cell


def notebook():
    """The tutorial as it looks once it has run."""
    text = (DOCS / "tutorial.md").read_text("utf-8")
    between = EXAMPLE.split(text)[:: EXAMPLE.groups + 1]
    cells = list(text_cells(between[0]))
    for count, ((code, output, picture), after) in enumerate(zip(examples(text), between[1:]), 1):
        outputs = [v4.new_output("stream", text=output)] if output else []
        if picture:
            outputs.append(v4.new_output("display_data", encoded(picture)))
            after = re.sub(PICTURE, "", after, count=1)
        cells += [v4.new_code_cell(code.strip(), execution_count=count, outputs=outputs), *text_cells(after)]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def pictures_shown():
    return {name for page in PAGES for name in re.findall(PICTURE, page.read_text("utf-8"))}


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    wanted = set(sys.argv[1:]) or pictures_shown()
    make_slides(wanted)
    for page in PAGES:
        make_plots(page, wanted)
    nbformat.write(notebook(), DOCS / "tutorial.ipynb")
