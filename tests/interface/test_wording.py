"""The command restates the library's messages in its own terms, and leaves the user's words alone."""

import numpy as np
import pandas as pd
import pytest

import epicurus as ep
from epicurus.command.wording import ADVICE, SETTINGS

BITS = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (40, 14))).add_prefix("v")
THREE = BITS.iloc[:, :3]
MANY = pd.DataFrame({f"v{j}": list("abcdefghijkl") * 2 for j in range(7)})
NORMAL = THREE + np.random.default_rng(1).normal(size=THREE.shape)


def solve(space, x=THREE, y=BITS["v3"], likelihood=None, **limits):
    return ep.infer(ep.Model(space, None, likelihood), x, y, **limits)


def network(columns, max_parents=None, **limits):
    return solve(ep.Networks(max_parents), BITS.iloc[:, :columns], None, **limits)


REFUSED = {
    "(positive=...)": lambda: solve(ep.Conjunctions(), THREE[:3], list("abc")),
    ", or declare the classes with a pandas Categorical": lambda: solve(ep.Conjunctions(), THREE[:2], list("aa")),
    "with LabelNoise(), or use a larger space": lambda: solve(ep.Conjunctions(), likelihood=ep.likelihoods.NoiseFree()),
    "a smaller max_depth": lambda: solve(ep.Trees(3), budget=10),
    "or fewer thresholds": lambda: solve(ep.Trees(3), budget=10),
    "a smaller max_size": lambda: solve(ep.Formulas(5), budget=10),
    "a smaller max_parents": lambda: network(8, budget=10),
    ": leave out the others": lambda: solve(ep.Smooth()),
    "with posterior.draws(n)": lambda: network(8, 1, budget=3e5).predict(BITS.iloc[:, :8]),
    "it with posterior.draws().": lambda: solve(ep.Segments(), range(40), NORMAL["v0"], budget=1e5).loo(),
    "ask with query(...)": lambda: solve(ep.Networks(0), MANY, None).predict([dict.fromkeys(MANY)]),
    "or take more draws": lambda: solve(ep.Networks(), NORMAL, None).query("v0", {"v1": 1e6}),
    "map() alone": lambda: network(14, 1, memory=2.5e6).log_evidence,
    "use BDeu()": lambda: solve(ep.Networks(), THREE.replace(1, np.inf), None, ep.likelihoods.BGe()),
    'use missing="state"': lambda: solve(ep.Networks(), THREE.where(THREE["v0"] + THREE["v1"] > 1), None),
    'use missing="drop"': lambda: solve(ep.Networks(), THREE.where(THREE["v0"] + THREE["v1"] > 1), None),
    "out the columns that lack them": lambda: solve(ep.Networks(), THREE.where(THREE["v0"] + THREE["v1"] > 1), None),
    "use Normal()": lambda: solve(ep.Trees(0), np.zeros(5000), np.arange(5000), ep.likelihoods.Dirichlet()),
    "set max_size": lambda: solve(ep.Subsets(), np.eye(40), range(40)),
    "ep.sample": lambda: solve(ep.Subsets(), [1, 2, 3], [0, 1, 1]),
    'missing="draw"': lambda: solve(ep.Networks(), THREE.where(THREE["v0"] + THREE["v1"] > 1), None),
    "tiers, or at most": lambda: solve(ep.Networks(2), pd.DataFrame(np.eye(30, dtype=int)), None),
    "name likelihood=GPrior()": lambda: solve(ep.Subsets(), [1, 2, 3], [0, 1, 1]),
    "raise the budget setting": lambda: solve(ep.Trees(3), budget=10),
    "raise the memory setting": lambda: solve(ep.Trees(3), memory=10),
}
OUT_OF_RANGE = {
    "max_depth": ["--depth", -1],
    "thresholds": ["--thresholds", -1],
    "max_size": ["--max-size", 0, "--family", "formulas"],
    "max_parents": ["--max-parents", -1, "--family", "networks"],
    "ess": ["--ess", 0, "--family", "networks"],
    "samples": ["--samples", 1, "--family", "networks", "--predict", "t.csv"],
    "trees": ["--trees", 0, "--family", "forests"],
    "sweeps": ["--sweeps", 0, "--family", "forests"],
    "seed": ["--seed", -1, "--family", "forests"],
    "nats": ["--penalty", "nan"],
    "budget": ["--budget", 0],
    "memory": ["--memory", 0],
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    THREE.to_csv("t.csv", index=False)


@pytest.mark.parametrize("phrase", ADVICE)
def test_the_library_really_gives_each_advice(phrase):
    with pytest.raises(ep.EpicurusError) as refused:
        REFUSED[phrase]()
    assert phrase in str(refused.value)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_out_of_range_is_named_as_its_option(refusal, setting):
    arguments = OUT_OF_RANGE[setting]
    assert refusal("learn", "t.csv", *arguments).startswith(f"epicurus: {arguments[0]} must be ")


@pytest.mark.parametrize("name", [*SETTINGS, *(phrase.strip(",: ") for phrase in ADVICE), "row 2"])
def test_a_name_appears_as_written(refusal, name):
    THREE.rename(columns={"v0": name}).to_csv("t.csv", index=False)
    assert repr(name) in refusal("learn", "t.csv", "--target", "absent")
    assert repr(name) in refusal("learn", "t.csv", "--family", "smooth")
    cycle = "--require", f"{name}->v1", "--require", f"v1->{name}"
    assert f"{name} -> v1" in refusal("learn", "t.csv", "--family", "networks", *cycle)


def test_a_label_appears_as_written(refusal):
    labels = ["a smaller max_depth", "raise the budget setting", "max_size"]
    THREE[:9].assign(y=labels * 3).to_csv("t.csv", index=False)
    message = refusal("learn", "t.csv", "--noise", 0)
    assert all(repr(label) in message for label in labels)
    assert message.endswith("(--positive LABEL)\n")


def test_advice_is_restated_beside_a_column_of_the_same_name(refusal):
    THREE.rename(columns={"v0": "max_depth"}).to_csv("t.csv", index=False)
    message = refusal("learn", "t.csv", "--depth", 2, "--budget", 10)
    assert message.endswith("use a smaller --depth or fewer --thresholds, or raise --budget\n")


def test_the_notes_of_a_comparison_are_restated(command):
    BITS.iloc[:, :6].to_csv("t.csv", index=False)
    status, out, _ = command("compare", "t.csv", "--budget", 1e4)
    assert status == 0
    assert "raise --budget" in out
    assert "budget setting" not in out
