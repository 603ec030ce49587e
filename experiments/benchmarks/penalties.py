"""Grids of weights against a plain vmap loop, and all subsets against R's BMS.

Usage: python penalties.py [RSCRIPT], where RSCRIPT is an Rscript that has the package BMS.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import measure


def problem(values, rows):
    """A 2-2-1 module on exclusive or."""
    import torch
    from torch import nn

    x = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.float64).repeat(rows // 4, 1)
    module = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)).double()
    return module, torch.linspace(-3, 3, values, dtype=torch.float64), x, (x[:, 0] != x[:, 1]).long()


def grid_ours(values, rows):
    import epicurus as ep

    module, grid, x, y = problem(values, rows)

    def work():
        posterior = ep.infer(ep.Model(ep.WeightGrid(module, grid), ep.priors.Gaussian(2.0)), x, y)
        return posterior.log_evidence.item(), posterior.score(posterior.map()).log_joint

    return work


def grid_vmap(values, rows, chunk):
    import torch

    module, grid, x, y = problem(values, rows)
    shapes = {name: each.shape for name, each in module.named_parameters()}
    places = values ** torch.arange(9)
    log_prior = (-(grid**2) / 8).log_softmax(0)

    def fit(weights):
        parts = weights.split([shape.numel() for shape in shapes.values()])
        logits = torch.func.functional_call(module, {name: p.view(shapes[name]) for name, p in zip(shapes, parts)}, x)
        return torch.nn.functional.logsigmoid(logits[:, 0] * (2 * y - 1)).sum()

    def work():
        totals = []
        for start in range(0, values**9, chunk):
            digits = torch.arange(start, min(start + chunk, values**9))[:, None] // places % values
            joint = torch.vmap(fit)(grid[digits]) + log_prior[digits].sum(1)
            totals.append([joint.logsumexp(0).item(), joint.max().item()])
        return np.logaddexp.reduce(totals)[0], np.max(totals, 0)[1]

    return work


def regression(columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, columns)) + 0.5 * random.normal(size=(100, 1))
    return x, x[:, :4] @ [1, 0.5, 0.3, 0.2] + random.normal(size=100)


def subsets_ours(columns):
    import epicurus as ep

    x, y = regression(columns)

    def work():
        posterior = ep.infer(ep.Model(ep.Subsets(), ep.priors.Uniform()), x, y)
        posterior.map()
        return posterior.marginals().to_numpy(), posterior.coefficients()["mean"].to_numpy()[1:]

    return work


def subsets_bms(rscript, columns):
    """R's own clock times the call. It keeps one model, which is its quickest setting."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "data.txt"), np.column_stack(regression(columns)[::-1]))
        script = """library(BMS); d <- read.table("data.txt")
        t <- system.time(m <- bms(d, mcmc="enumerate", g="UIP", mprior="uniform", nmodel=1, user.int=FALSE))
        cat(format(c(t[["elapsed"]], coef(m, order.by.pip=FALSE)[, 1:2]), digits=15))"""
        out = subprocess.run([rscript, "-e", script], cwd=folder, capture_output=True, text=True, check=True).stdout
    seconds, *numbers = map(float, out.split())
    return seconds, np.reshape(numbers, (2, -1))


if __name__ == "__main__":
    for values, rows in ((6, 4), (5, 100)):
        ours = measure(grid_ours, values, rows, repeats=2)
        peer = min(
            (measure(grid_vmap, values, rows, cells // rows, repeats=0) for cells in (1 << 17, 1 << 20)),
            key=lambda t: t.seconds,
        )
        np.testing.assert_allclose(ours.answer, peer.answer, rtol=1e-9)
        print(f"{values}^9 × {rows}: {ours}; vmap {peer.seconds:.3g} s; ratio {peer.seconds / ours.seconds:.1f}")
    print(f"8^9 hypotheses × 4 rows: {measure(grid_ours, 8, 4, repeats=0)}")
    ours = measure(subsets_ours, 18, repeats=50)
    print(f"Subsets of 18 columns: {ours}")
    for rscript in sys.argv[1:]:
        seconds, answer = subsets_bms(rscript, 18)
        difference = abs(answer - ours.answer).max()
        print(f"  BMS {seconds:.3g} s; ratio {seconds / ours.seconds:.0f}; largest difference {difference:.1e}")
    ours = measure(subsets_ours, 28, repeats=0)
    print(f"Subsets of 28 columns: {ours}; {2**28 / ours.seconds / 1e6:.0f} million subsets a second")
