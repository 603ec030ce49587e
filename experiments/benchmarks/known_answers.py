"""Answers from other programs and from people, on data that the project does not ship.

Usage: python known_answers.py FOLDER, where FOLDER has cp4im/, curves/, human/, networks/ and regression/.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors


def check(name, ours, theirs, tolerance):
    gap = np.abs(np.subtract(ours, theirs)).max()
    print(f"{name}: differs by {gap:.1e}")
    assert gap < tolerance


def trees(folder):
    """The MAPs of the first two are MAPTree's certified optima."""
    known = {
        "zoo-1": (-19.9179988337, -18.9128525513),
        "hepatitis": (-63.2971380695, -58.4025498515),
        "tic-tac-toe": (-467.7473524525, -464.8385539769),
    }
    for name, answer in known.items():
        table = np.loadtxt(folder / f"{name}.txt.gz", dtype=int)
        posterior = ep.infer(
            ep.Model(ep.Trees(3), priors.Cart(0.95, 0.5), like.Dirichlet(2.5)), table[:, 1:], table[:, 0]
        )
        check(
            f"Trees, {name}", [posterior.score(posterior.map()).log_joint, posterior.log_evidence.item()], answer, 1e-8
        )


def college_plans(folder):
    prior = priors.Edges(forbidden=[(None, "sex"), (None, "ses"), ("cp", None)])
    posterior = ep.infer(ep.Model(ep.Networks(), prior, like.BDeu(5)), pd.read_csv(folder / "college_plans.csv"))
    graphs = posterior.top(1000)
    assert len(graphs) == 768
    check(
        "College plans", [posterior.score(h).log_likelihood for h in graphs[:2]], [-45652.726872, -45698.603961], 5e-7
    )


def crime(folder):
    table, bas = pd.read_csv(folder / "uscrime.csv"), json.loads((folder / "uscrime_bas.json").read_text())
    posterior = ep.infer(ep.Model(ep.Subsets(), priors.Uniform(), like.GPrior(47)), table.drop(columns="y"), table["y"])
    assert posterior.map().size == 7
    check("US crime, evidence", posterior.log_bayes_factor, bas["log_evidence_vs_null"], 1e-9)
    check("US crime, the MAP's probability", posterior.score(posterior.map()).probability, 0.0246958124, 1e-10)
    for title, ours, theirs in (
        ("inclusion", posterior.marginals(), bas["inclusion"]),
        ("coefficients", posterior.coefficients()["mean"][1:], bas["post_mean"]),
        ("predictions", pd.Series(posterior.predict(table[:5]).mean), bas["bma_fitted_first5"]),
    ):
        check(f"US crime, {title}", ours, pd.Series(theirs)[ours.index], 1e-9)


def series(folder):
    for name, likelihood in (("nile", None), ("coal_yearly", like.Poisson())):
        table = pd.read_csv(folder / f"{name}.csv")
        posterior = ep.infer(ep.Model(ep.Segments(), None, likelihood), table["year"], table.iloc[:, 1])
        print(
            f"{name}: P(any break) {posterior.any_break():.6f}; {posterior.marginals().nlargest(3).round(3).to_dict()}"
        )
        print(posterior.map())


def categories(folder):
    model, errors = ep.Model(ep.Formulas(), positive="A"), pd.read_csv(folder / "shj_learning_curves.csv")
    for kind, table in pd.read_csv(folder / "shj_types.csv").groupby("type"):
        evidence = [
            ep.infer(model, rows[["x1", "x2", "x3"]], rows["category"]).log_evidence
            for rows in (table, pd.concat([table] * 4))
        ]
        people = errors.loc[errors["type"] == kind, "error"].mean()
        print(f"Type {kind}: seen once {evidence[0]:.2f}, four times {evidence[1]:.2f}; people's errors {people:.3f}")
    items = pd.read_csv(folder / "medin_schaffer_5_4.csv")
    features = items[["f1", "f2", "f3", "f4"]]
    for repeats in (1, 4):
        taught = pd.concat([items.dropna(subset="category")] * repeats)
        chances = ep.infer(model, taught[features.columns], taught["category"]).predict(features).probs[:, 1]
        print(f"5-4 task, seen {repeats} times: correlation {np.corrcoef(chances, items['human_p_A'])[0, 1]:.3f}")


if __name__ == "__main__":
    for part, name in (
        (trees, "cp4im"),
        (college_plans, "networks"),
        (crime, "regression"),
        (series, "curves"),
        (categories, "human"),
    ):
        part(Path(sys.argv[1], name))
