"""The command's time as a multiple of importing Pyro and pandas, and its options' as a multiple of plain `learn`.

Usage: python command.py [start | options | families] [--cpu]

Each run is a process of its own, timed by the wall clock, or with --cpu by the processor's, which other work disturbs
less. The kernels go in an empty folder, so the first run compiles them. `families` runs only if it is named.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = (200, 5000)
MANY_ROWS = 100_000
REPEATS = 3
"""Of the runs that others are divided by. The quickest counts."""
FAMILIES = {
    "conjunctions": ("classes", []),
    "formulas": ("classes", []),
    "networks": ("classes", []),
    "networks --sample": ("classes", []),
    "subsets": ("numbers", []),
    "subsets --sample": ("numbers", []),
    "monotone": ("numbers", ["--input", "n1"]),
    "smooth": ("numbers", ["--input", "n1"]),
    "segments": ("numbers", ["--input", "n1"]),
    "forests": ("numbers", []),
}


def write_tables(folder):
    """Five numbers and two categories, of which the label depends on five. The new rows have no label."""
    random = np.random.default_rng(0)

    def inputs(rows):
        x = pd.DataFrame(random.normal(size=(rows, 5)).round(3)).add_prefix("n")
        return x.assign(kind=random.choice(list("abcd"), rows), flag=random.choice(["yes", "no"], rows))

    for rows in ROWS:
        x = inputs(rows)
        y = x.n0 * (x.kind == "a") + x.n1 + (x.n2 > 0) * (x.flag == "yes") + random.normal(0, 0.5, rows)
        x.assign(y=y.round(3)).to_csv(folder / f"numbers{rows}.csv", index=False)
        x.assign(y=np.where(y > 0, "high", "low")).to_csv(folder / f"classes{rows}.csv", index=False)
    for rows in (*ROWS, MANY_ROWS):
        inputs(rows).to_csv(folder / f"new{rows}.csv", index=False)


def now():
    if "--cpu" not in sys.argv:
        return time.perf_counter()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run_python(*arguments):
    """The seconds, and what was said on standard error."""
    start = now()
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(arguments)}: {done.stderr}")
    return now() - start, done.stderr


def command(*arguments):
    """The seconds of a run that compiles nothing."""
    seconds, said = run_python("-m", "epicurus", *arguments)
    return run_python("-m", "epicurus", *arguments)[0] if "Compiling" in said else seconds


def show(name, seconds, base, target=None):
    goal = "" if target is None else f"  (target {target})"
    print(f"{name:<62}{seconds:7.1f} s{seconds / base:6.1f}x{goal}", flush=True)


def start():
    run_python("-c", "import epicurus.command.learning")  # Python writes its bytecode, and numba does nothing.
    imports = min(run_python("-c", "import pyro, pandas")[0] for _ in range(REPEATS))
    show("import pyro, pandas", imports, imports)
    penguins = ["learn", "--example", "penguins"]
    first, said = run_python("-m", "epicurus", *penguins)
    assert "Compiling" in said
    show("learn --example penguins, the first time", first, imports, 7)
    show("learn --example penguins", min(command(*penguins) for _ in range(REPEATS)), imports, 2.5)


def options():
    for rows in ROWS:
        for kind in ("classes", "numbers"):
            learn = ["learn", f"{kind}{rows}.csv"]
            plain = command(*learn)
            show(f"learn, {rows:,} rows of {kind}", plain, plain)
            everything = command(*learn, "--predict", f"new{rows}.csv", "--explain", "--report", "page.html")
            show(f"  --predict {rows:,} rows --explain --report", everything, plain, 3)
            many = command(*learn, "--predict", f"new{MANY_ROWS}.csv", "--output", "predicted.csv")
            show(f"  --predict {MANY_ROWS:,} rows --output", many, plain, 3)


def families():
    for rows in ROWS:
        new = f"new{rows}.csv"
        for family, (kind, more) in FAMILIES.items():
            learn = ["learn", f"{kind}{rows}.csv", "--family", *family.split(), *more]
            plain = command(*learn, "--save", "model.zip")
            show(f"learn --family {family} --save, {rows:,} rows", plain, plain)
            show("  learn --predict --report", command(*learn, "--predict", new, "--report", "page.html"), plain)
            show("  predict", command("predict", "model.zip", new), plain)
        plain = command("compare", f"classes{rows}.csv")
        show(f"compare, {rows:,} rows", plain, plain)
        show("  --predict", command("compare", f"classes{rows}.csv", "--predict", new), plain)


if __name__ == "__main__":
    named = [part for part in (start, options, families) if part.__name__ in sys.argv]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        os.chdir(folder)
        write_tables(Path(folder))
        for part in named or [start, options]:
            part()
        os.chdir(Path(folder).parent)
