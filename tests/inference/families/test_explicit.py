"""Spaces that are written out: large tables against NumPy, and what a posterior keeps of the user's objects."""

import pickle
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors
from epicurus.models.data.errors import RowError
from epicurus.models.families.explicit import tables

NOISY = like.LabelNoise(0.1)
X, Y, NEW = [0, 1, 2], [1, 0, 1], [0, 1, 2, 3]


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("epicurus.inference.families.explicit.engine.SMALLEST", 0)
    monkeypatch.setattr(tables, "BLOCK_BYTES", 512)
    monkeypatch.setattr(tables, "MOST_COPIED", 0)


def answers(posterior):
    relatives = [posterior.update([3], [1]), posterior.after(1), posterior.with_prior(priors.Uniform())]
    return [
        *posterior.predict(NEW).probs[:, 1].tolist(),
        *posterior.loo().tolist(),
        posterior.score(posterior.map()).log_joint,
        *(each.log_evidence.item() for each in relatives),
    ]


@pytest.mark.parametrize("inputs", [5, 64, 136, 201])
@pytest.mark.parametrize(("dtype", "rate"), [(bool, 0.2), (np.int8, 0.2), (float, 0.2), (float, 0), (np.float32, 0.9)])
def test_a_table_against_numpy(as_if_large, inputs, dtype, rate):
    random = np.random.default_rng(inputs)
    table = random.random((70, inputs))
    table = (table if np.dtype(dtype).kind == "f" else table < 0.5).astype(dtype)
    x, y = random.integers(inputs, size=300), random.random(300) < 0.4
    posterior = ep.infer(ep.Model(ep.Explicit(table), None, like.LabelNoise(rate)), x, y)
    yes = rate + (1 - 2 * rate) * table.astype(float)
    by_row = np.where(y, yes[:, x], 1 - yes[:, x])
    joint = by_row.prod(1) / len(table)
    assert posterior.engine == "table"
    assert posterior.log_evidence.item() == approx(np.log(joint.sum()), rel=1e-12)
    assert posterior.predict(range(inputs)).probs[:, 1].numpy() == approx(joint @ yes / joint.sum(), rel=1e-10)
    assert posterior.loo().numpy() == approx(np.log(joint.sum() / (joint @ (1 / by_row))), rel=1e-9)


def backwards(array):
    array[:] = array[:, ::-1].copy()


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: {"a": {0, 2}, "b": {0, 3}}, lambda members: members["a"].add(3)),
        (lambda: {"a": dict.fromkeys(NEW, 0.7), "b": 0.5}, lambda members: members["a"].update({3: 0.1})),
        (lambda: {"a": [0.7] * 4, "b": 0.5}, lambda members: members["a"].__setitem__(3, 0.1)),
        (lambda: {"a": pd.Series([0.7] * 4), "b": 0.5}, lambda members: members["a"].__setitem__(3, 0.1)),
        (lambda: np.array([[1, 0, 1, 0], [1, 1, 0, 0]], bool), backwards),
        (lambda: np.array([[1, 0, 1, 0], [1, 1, 0, 0]], float), backwards),
        (lambda: np.array([[0.9, 0.2, 0.8, 0], [1, 0.5, 0.3, 0.4]]), backwards),
        (lambda: torch.tensor([[0.9, 0.2, 0.8, 0], [1, 0.5, 0.3, 0.4]]), lambda table: table.mul_(0.5)),
    ],
)
def test_a_change_reaches_the_next_posterior_but_not_the_last(make, change):
    members = make()
    model = ep.Model(ep.Explicit(members), None, NOISY)
    posterior = ep.infer(model, X, Y)
    change(members)
    assert answers(posterior) == answers(ep.infer(ep.Model(ep.Explicit(make()), None, NOISY), X, Y))
    assert answers(ep.infer(model, X, Y)) != answers(posterior)


def test_views_and_sizes_are_copied_too():
    covered, chances, sizes = {0: None, 2: None}, dict.fromkeys(NEW, 0.7), np.array([1.0, 2.0])
    space = ep.Explicit({"a": covered.keys(), "b": MappingProxyType(chances)}, sizes)
    posterior = ep.infer(ep.Model(space, priors.Complexity(1.0), NOISY), X, Y)
    before = answers(posterior)
    covered[3], chances[3], sizes[0] = None, 0.1, 9
    assert answers(posterior) == before


def test_sizes_keep_their_gradient():
    def log_evidence(sizes):
        return ep.infer(ep.Model(ep.Explicit({"a": 0.2, "b": 0.9}, sizes), priors.Complexity()), y=[1]).log_evidence

    assert torch.autograd.gradcheck(log_evidence, torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
@pytest.mark.parametrize(
    "change", [backwards, lambda table: table[1, 3:].__iadd__(1e-9), np.random.default_rng(3).shuffle]
)
def test_a_table_too_large_to_copy_is_refused_once_it_changes(as_if_large, engine, change):
    table = np.random.default_rng(0).random((40, 4))
    posterior = ep.infer(ep.Model(ep.Explicit(table), None, NOISY), X, Y, engine=engine)
    before = answers(posterior)
    copy = pickle.loads(pickle.dumps(posterior))
    change(table)
    for query in (lambda: posterior.predict(NEW), posterior.loo, lambda: posterior.update([3], [1])):
        with pytest.raises(ep.EpicurusError, match="has changed since.*call infer again"):
            query()
    with pytest.raises(ep.EpicurusError, match="has changed since"):
        pickle.dumps(posterior)
    assert answers(copy) == before


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("inputs", [3, 4097, 20_001])
def test_an_unchanged_row_passes_whichever_rows_are_read_with_it(dtype, inputs):
    values = np.random.default_rng(0).random((30, inputs)).astype(dtype)
    table = tables.WatchedTable(values)
    for chosen in (np.array([3]), np.array([29, 1, 1]), slice(1, 2), slice(7, 30)):
        assert np.array_equal(table.rows(chosen), values[chosen])


@pytest.mark.parametrize("cell", [1.5, -0.5, np.nan])
def test_a_table_of_labels_must_hold_probabilities(cell):
    with pytest.raises(ep.EpicurusError, match="between 0 and 1"):
        ep.infer(ep.Model(ep.Explicit(np.array([[0.5, cell]]))), [0], [1])
    assert ep.infer(ep.Model(ep.Explicit(np.array([[0.5, -0.0]]))), [0], [1]).log_evidence == approx(np.log(0.5))


@pytest.mark.parametrize("nothing", [None, np.nan, pd.NA])
@pytest.mark.parametrize(
    ("answer", "likelihood", "y"),
    [(True, NOISY, [1, 0]), (0.5, NOISY, [1, 0]), ("a", NOISY, ["a", "b"]), (2.5, like.Normal(1.0), [1.5, 2.5])],
)
def test_a_missing_answer_names_the_hypothesis_and_the_row(nothing, answer, likelihood, y):
    def forgetful(n):
        return answer if n < 5 else nothing

    for function, vectorized in ((forgetful, False), (lambda x: np.array(list(map(forgetful, x)), object), True)):
        model = ep.Model(ep.Explicit({"fine": answer, "forgetful": function}, vectorized=vectorized), None, likelihood)
        with pytest.raises(RowError, match=f"row 2 .* 'forgetful', not {nothing!r}"):
            ep.infer(model, [0, 7], y)
        with pytest.raises(RowError, match=f"row 3 .* 'forgetful', not {nothing!r}"):
            ep.infer(model, [0, 1], y).predict([0, 1, 7])


def test_a_function_that_fails_names_the_row():
    with pytest.raises(RowError, match="row 2 makes the hypothesis 'inverse' fail with ZeroDivisionError"):
        ep.infer(ep.Model(ep.Explicit({"inverse": lambda n: 1 / n})), [2, 0], [1, 1])


@pytest.mark.parametrize("answer", ["yes", {"yes": 1.0}])
def test_hypotheses_that_name_only_one_class(answer):
    posterior = ep.infer(ep.Model(ep.Explicit({"always": lambda n: answer}), None, NOISY), [0, 1], ["yes", "yes"])
    assert posterior.log_evidence.exp() == approx(0.81)
    assert dict(zip(posterior.classes, posterior.predict([2]).probs[0].tolist())) == approx({"no": 0.1, "yes": 0.9})


def test_numbers_have_no_version_space():
    with pytest.raises(ep.EpicurusError, match="give labels"):
        ep.infer(ep.Model(ep.Explicit({"a": 0.5}), None, like.Normal(1.0)), y=[0.3]).version_space_size()
