"""What the experiments share: their colours, and how one is run from the shell."""

from pathlib import Path

import matplotlib

matplotlib.use("agg")
matplotlib.rcParams["axes.prop_cycle"] = matplotlib.cycler(
    color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"]
)
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
matplotlib.rcParams.update({"figure.constrained_layout.use": True, "axes.titlesize": 11, "legend.fontsize": 9})


def show(run, folder="figures", small=False, **settings):
    """Run an experiment, print what it found, and save its figure under the name of its script."""
    findings, figure = run(small, **settings)
    path = Path(folder, Path(run.__code__.co_filename).stem).with_suffix(".png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    matplotlib.pyplot.close(figure)
    print(run.__globals__["__doc__"].splitlines()[0])
    for name, value in findings.items():
        print(f"  {name}: {value:.4g}" if isinstance(value, float) else f"  {name}: {value}")
    print(f"  figure: {path}")
    return findings
