"""Averaging over hypotheses predicts better than the MAP alone, or than one drawn at random (Gibbs)."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import show
from sklearn.datasets import load_wine

import epicurus as ep

RULES = ("average", "map", "gibbs")


def learning_curves(x, y, sizes, repeats):
    """Held-out log loss: rules × sizes × repeats."""
    y, losses = pd.Series(pd.Categorical(y)), np.zeros((len(RULES), len(sizes), repeats))
    for repeat in range(repeats):
        order = np.random.default_rng(repeat).permutation(len(x))
        test = order[-70:]
        for column, size in enumerate(sizes):
            posterior = ep.infer(ep.Model(ep.Trees(3, thresholds=7)), x.iloc[order[:size]], y.iloc[order[:size]])
            for row, rule in enumerate(RULES):
                logits = posterior.predict(x.iloc[test], rule, seed=repeat).logits.numpy()
                losses[row, column, repeat] = -logits[range(len(test)), y.cat.codes.iloc[test]].mean()
    return losses


def run(small):
    figure, ((candy, vote), curves) = plt.subplots(2, 2, figsize=(9, 7))

    bags = ep.Explicit({f"{share:.0%} lime": share for share in (0, 0.25, 0.5, 0.75, 1)})
    steps = ep.infer(ep.Model(bags, ep.priors.Weights([1, 2, 4, 2, 1]), positive="lime"), y=["lime"] * 10).history()
    lime = {
        rule: [step.predict(None, rule, seed=n).probs[0, 1].item() for n, step in enumerate(steps)] for rule in RULES
    }
    for rule in RULES:
        candy.plot(lime[rule], "o:" if rule == "gibbs" else "o-", label=rule)
    candy.set(xlabel="limes drawn in a row", ylabel="P(the next is lime)", title="Candy bags")
    candy.legend()

    three = ep.Model(ep.Explicit({"h1": True, "h2": False, "h3": False}), ep.priors.Weights([0.4, 0.3, 0.3]))
    says = {rule: ep.infer(three, [], []).predict(None, rule).probs[0, 1].item() for rule in RULES[:2]}
    vote.bar_label(vote.bar(list(says), list(says.values()), color=["C0", "C1"]))
    vote.set(ylabel="P(positive)", title="Posterior 0.4, 0.3, 0.3; only the first says yes")

    findings = {
        "after 3 limes, the average": lime["average"][3],
        "after 3 limes, the MAP": lime["map"][3],
        "0.4/0.3/0.3": says,
    }
    sizes, repeats = ([20, 60], 3) if small else ([10, 20, 40, 70, 105], 20)
    tables = {"penguins": ep.example("penguins"), "wine": load_wine(return_X_y=True, as_frame=True)}
    for ax, (name, table) in zip(curves, tables.items()):
        losses = learning_curves(*table, sizes, repeats)
        for rule, each in zip(RULES, losses):
            ax.errorbar(sizes, each.mean(1), each.std(1, ddof=1) / repeats**0.5, fmt="o-", capsize=3, label=rule)
        ax.set(
            xlabel="training rows", ylabel="held-out log loss, ± standard error", title=f"Trees of depth 3 on {name}"
        )
        ax.legend()
        findings[f"{name}, mean log loss"] = dict(zip(RULES, losses.mean((1, 2)).round(3).tolist()))
    return findings, figure


if __name__ == "__main__":
    show(run)
