"""The posterior over all graphs against sumu's sum, at its limits, and on the Sachs data against pgmpy's hill climb.

Usage: python networks.py [FOLDER], where FOLDER holds sachs.csv, sachs_interventions.csv and sachs_reference_edges.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure

PREDICTIONS = [  # The variables, the new rows, the missing values in each, and the variables in a tier.
    (8, 1, 0, None),
    (8, 5, 0, None),
    (8, 200, 0, None),
    (8, 20, 1, None),
    (8, 5, 2, None),
    (8, 1, 3, None),
    (12, 20, 0, None),
    (16, 1, 0, None),
    (60, 2, 0, 15),
]


def generate(variables, rows, states=3):
    """Rows from a random network with up to three parents a variable."""
    random = np.random.default_rng(0)
    table = np.zeros((rows, variables), int)
    for j in range(variables):
        parents = random.choice(j, min(j, random.integers(4)), replace=False)
        chances = random.dirichlet([0.5] * states, states ** len(parents)).cumsum(1)[:, :-1]
        cells = table[:, parents] @ states ** np.arange(len(parents))
        table[:, j] = (chances[cells] < random.random((rows, 1))).sum(1)
    return table


def ours(variables, rows, states=3, everything=True):
    import epicurus as ep

    table = generate(variables, rows, states)

    def work():
        posterior = ep.infer(ep.Model(ep.Networks()), table, progress=False)
        best = posterior.map()
        return (posterior.marginals().to_numpy(), posterior.log_evidence.item()) if everything else best.size

    return work


def prediction(variables, rows, new_rows, missing=0, tier=None):
    """Of one Gaussian variable from the others, of which some are missing. Learning is not timed.

    With tiers, each of `tier` variables, a variable has at most three parents.
    """
    import epicurus as ep

    values = np.random.default_rng(0).normal(size=(rows + new_rows, variables)).cumsum(1)
    table = pd.DataFrame(values).add_prefix("v")
    model = ep.Model(ep.Networks())
    if tier is not None:
        tiers = [table.columns[start : start + tier] for start in range(0, variables, tier)]
        model = ep.Model(ep.Networks(max_parents=3), ep.priors.Edges(tiers=tiers))
    posterior = ep.infer(model, table[:rows], progress=False)
    posterior.marginals()
    new = table.iloc[rows:, :-1].copy()
    new.iloc[:, :missing] = np.nan
    return lambda: posterior.predict(new).mean.numpy()


def sumu(variables, rows):
    """Only the sum is timed. It is fed our scores, since its own scorer fails in this release."""
    import sumu

    import epicurus as ep
    from epicurus.inference.families.networks.scoring import Counting
    from epicurus.inference.resources import Resources

    scoring = Counting(ep.Model(ep.Networks()).bind(generate(variables, rows)), Resources())
    scores = np.stack([scoring.local(j).numpy() for j in range(variables)])

    def edges(families):
        chances = np.zeros((variables, variables))
        for child, weights in families.items():
            for parents, log_chance in weights.items():
                chances[list(parents), child] += np.exp(log_chance)
        return chances

    return lambda: sumu.aps(scores), lambda _: edges(sumu.aps(scores, as_dict=True, normalize=True))


def sachs(folder):
    from pgmpy.estimators import HillClimbSearch

    import epicurus as ep

    table, targets = (pd.read_csv(folder / name) for name in ("sachs.csv", "sachs_interventions.csv"))
    reference = set(pd.read_csv(folder / "sachs_reference_edges.csv").itertuples(index=False, name=None))
    likelihood = ep.likelihoods.BDeu(10)  # pgmpy's default
    unmarked = ep.infer(ep.Model(ep.Networks(), None, likelihood), table)
    marked = ep.infer(ep.Model(ep.Networks(interventions="intervened"), None, likelihood), table.join(targets))
    climbed = set(HillClimbSearch(table.astype(str)).estimate("bdeu", show_progress=False).edges)
    graphs = {"pgmpy's hill climb": climbed}
    for name, posterior in (("interventions unmarked", unmarked), ("interventions marked", marked)):
        chances = posterior.marginals().stack()
        graphs |= {
            f"MAP, {name}": posterior.map().definition,
            f"Edges above 0.5, {name}": set(chances[chances > 0.5].index),
        }
    print(f"| Graph | Of {len(reference)} reference arcs: found | Reversed | Other edges |\n|---|---|---|---|")
    for name, edges in graphs.items():
        turned = {(b, a) for a, b in edges} & reference
        print(f"| {name} | {len(edges & reference)} | {len(turned)} | {len(edges - reference) - len(turned)} |")
    shortfall = unmarked.score(unmarked.map()).log_joint - unmarked.score(climbed).log_joint
    print(f"The hill climb is {shortfall:.1f} nats short")


if __name__ == "__main__":
    for variables, new_rows, missing, tier in PREDICTIONS:
        seconds = measure(prediction, variables, 500, new_rows, missing, tier).seconds
        among = f"{variables} Gaussian variables" + ("" if tier is None else f" in tiers of {tier}")
        print(f"{new_rows} new rows of {among}, {missing} missing: {1000 * seconds / new_rows:.3g} ms a row")
    for rows in (5000, 50):
        mine = measure(ours, 16, rows)
        peer = measure(sumu, 16, rows, repeats=1)
        difference = abs(mine.answer[0] - peer.answer).max()
        assert difference < 1e-8, difference
        print(f"16 × {rows}: {mine}; sumu.aps {peer.seconds:.3g} s; ratio {peer.seconds / mine.seconds:.1f}")
        print(f"  largest difference in an edge probability: {difference:.1e}")
    for variables, rows, states in ((20, 5000, 3), (20, 50, 3), (12, 200_000, 10)):
        print(
            f"{variables} variables × {rows} rows, {states} states: {measure(ours, variables, rows, states, repeats=0)}"
        )
    print(f"MAP alone, 24 variables × 5000 rows: {measure(ours, 24, 5000, 3, False, repeats=0)}", flush=True)
    for folder in sys.argv[1:]:
        sachs(Path(folder))
