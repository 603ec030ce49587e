"""MAP is penalised maximum likelihood, and with no penalty it overfits."""

import matplotlib.pyplot as plt
import numpy as np
from common import show

import epicurus as ep


def run(small):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (5080, 10 if small else 14))
    y = (x[:, 0] & x[:, 1]) ^ (random.random(len(x)) < 0.15)
    (x, x_test), (y, y_test) = np.split(x, [80]), np.split(y, [80])

    path = ep.penalty_path(ep.Model(ep.Trees(4)), x, y)
    table = path.table()
    seen, unseen = ([np.mean(h(a) != b) for h in table["hypothesis"]] for a, b in ((x, y), (x_test, y_test)))
    chosen = path.best()

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5))
    path.plot(left)
    right.plot(table["size"], seen, "o-", label="training rows")
    right.plot(table["size"], unseen, "o-", label="new rows")
    right.axvline(chosen.map().size, color="grey", linestyle=":", label="the MAP at the λ with most evidence")
    right.set(xlabel="splits in the MAP (λ falls to 0 at the right)", ylabel="share of errors")
    right.legend(loc="lower left", bbox_to_anchor=(0, 1))
    return {
        "the MAP changes at": np.round(path.breakpoints, 2).tolist(),
        "splits at λ = 0": int(table["size"][0]),
        "errors on new rows at λ = 0": unseen[0],
        "splits at the λ with most evidence": chosen.map().size,
        "errors on new rows there": np.mean(chosen.map()(x_test) != y_test),
    }, figure


if __name__ == "__main__":
    show(run)
