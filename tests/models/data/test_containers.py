"""A value means the same in every container and dtype, whether it is trained on, predicted or added by `update`."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch

import epicurus as ep
from epicurus.models.data.attributes import Attributes
from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import append_rows, as_frame, snapshot, take_rows

STUMP = ep.Model(ep.Trees(1))
RULES = ep.Model(ep.Conjunctions())

TABLES = {
    "polars": pl.from_pandas,
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "nullable dtypes": pd.DataFrame.convert_dtypes,
    "float32": lambda frame: frame.astype({"x0": np.float32}),
    "objects": lambda frame: frame.to_numpy(object),
    "lists": lambda frame: frame.to_numpy(object).tolist(),
    "columns": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
}


def mixed_table(seed, rows=24):
    random = np.random.default_rng(seed)
    steps = random.integers(0, 500, (3, rows))
    columns = [
        random.choice([0.1, 0.2, 0.3, 0.7, np.nan], rows),
        random.integers(-50, 50, rows),
        random.choice(["1", "2", "≥3"], rows),
        random.random(rows) < 0.5,
        pd.to_datetime(1.7e9 + 3600 * steps[0], unit="s", utc=True).tz_convert("Asia/Tokyo").as_unit("ms"),
        pd.to_timedelta(steps[1], unit="min").as_unit("ms"),
        [datetime.time(step // 60, step % 60) for step in steps[2]],
    ]
    frame = pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
    frame.loc[3, ["x4", "x5"]] = pd.NaT
    return frame, random.random(rows) < 0.5


def assert_same_posterior(posterior, reference, x, reference_x):
    assert posterior.log_evidence == reference.log_evidence
    assert str(posterior.map()) == str(reference.map())
    assert torch.equal(posterior.predict(x).probs, reference.predict(reference_x).probs)


@pytest.mark.parametrize("seed, name", list(enumerate(TABLES)))
def test_the_same_values_give_the_same_posterior(seed, name):
    x, y = mixed_table(seed)
    convert = TABLES[name]
    other = list(TABLES.values())[seed - 3]
    for model in (STUMP, RULES):
        reference = ep.infer(model, x, y)
        assert_same_posterior(ep.infer(model, convert(x), y), reference, other(x), x)
    updated = ep.infer(RULES, convert(x[:15]), y[:15]).update(other(x[15:]), y[15:].tolist())
    assert_same_posterior(updated, reference, x, x)


NUMBERS = np.array([[0, 0.5], [2, 0], [0, 1.25], [3, 0], [0, 8], [1024, 0]])
LABELS = [0, 1, 0, 1, 0, 1]


@pytest.mark.parametrize(
    "convert",
    [
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        lambda x: torch.tensor(x).bfloat16(),
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: list(torch.tensor(x)),
        lambda x: {"x0": torch.tensor(x[:, 0]), "x1": pl.Series(x[:, 1])},
        lambda x: x.astype(np.float16),
        lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_numeric_containers(convert):
    reference = ep.infer(STUMP, NUMBERS, LABELS)
    posterior = ep.infer(STUMP, convert(NUMBERS), LABELS)
    assert_same_posterior(posterior, reference, convert(NUMBERS), NUMBERS)
    updated = ep.infer(STUMP, convert(NUMBERS[:4]), LABELS[:4]).update(convert(NUMBERS[4:]), LABELS[4:])
    assert_same_posterior(updated, reference, NUMBERS, NUMBERS)
    assert as_frame(take_rows(convert(NUMBERS), np.array([3, 1]))).to_numpy().tolist() == [[3, 0], [2, 0]]


@pytest.mark.parametrize("container", [list, pl.Series, lambda values: pl.DataFrame({"x0": values}), pd.array])
def test_long_integers_keep_their_digits_beside_a_missing_value(container):
    x = container([2**60, 2**60 + 1, None])
    assert Attributes.of(x, 4).encode(x)[:, 0].tolist() == [0, 1, 2]


def test_a_huge_sparse_table_is_refused_before_it_is_filled_in():
    with pytest.raises(ep.OverBudget, match="select some of its columns"):
        as_frame(scipy.sparse.coo_array((10**6, 10**6)))


def test_names_in_two_levels_are_joined():
    x = pd.DataFrame(NUMBERS, columns=pd.MultiIndex.from_tuples([("dose", "mean"), ("age", "")]))
    posterior = ep.infer(STUMP, x, LABELS).update(x.iloc[:, ::-1], LABELS)
    assert posterior.marginals().index.tolist() == ["dose mean", "age"]
    assert posterior.map()(x.iloc[:, ::-1]).tolist() == LABELS


@pytest.mark.parametrize(
    "training, new, levels",
    [
        (["1", "2", "3+"], [2, 1, 3], [1, 0, 3]),
        (["1", "2", "3+"], [2.0, np.nan], [1, 3]),
        ([1, 2, 3], ["2", "1.0", "3+"], [1, 0, 3]),
        (["01", "02", "x"], [2], [1]),
        (["01", "1", "x"], [1], [1]),
        (["1.1", "1.2"], ["1.10"], [2]),
        ([1, "1", "3+"], ["1", 1, "3+"], [0, 0, 1]),
        ([False, True], ["TRUE", "0", 1], [1, 0, 1]),
        (np.float32([0.1, 0.2]), [0.2, 0.1], [1, 0]),
        ([0.1, 0.2], np.float32([0.2, 0.1]), [1, 0]),
        ([0.1, 0.2], np.float16([0.2, 0.1]), [1, 0]),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.2], [1]),
        (pd.Categorical(pd.to_datetime(["2020-01-01", "2020-01-02"])), ["2020-01-02"], [1]),
        ([2**60, 2**60 + 1], [str(2**60 + 1), str(2**60)], [1, 0]),
    ],
)
def test_a_category_is_matched_by_its_value(training, new, levels):
    assert Attributes.of({"code": training}, 4, few=10).encode({"code": new})[:, 0].tolist() == levels


@pytest.mark.parametrize("container", [list, np.array, pd.Series, lambda values: [[value] for value in values]])
def test_update_reads_text_as_predict_does(container):
    days = pd.date_range("2020-01-01", periods=6, freq="2D")
    updated = ep.infer(STUMP, container(days[:5]), [0, 0, 0, 1, 1]).update(["2020-01-11"], [1])
    assert_same_posterior(updated, ep.infer(STUMP, days, [0, 0, 0, 1, 1, 1]), ["2020-01-02"], days[:1])
    with pytest.raises(RowError, match="row 2 has 'soon' for .*, which is not a date"):
        updated.update(["2020-01-12", "soon"], [1, 1])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_update_matches_codes(container):
    assert list(append_rows(container(["1", "3+"]), [1, "4"])) == ["1", "3+", "1", "4"]


@pytest.mark.parametrize("container", [np.array, torch.tensor, np.ndarray.tolist])
def test_update_of_an_array_matches_a_frame_by_name(container):
    joined = append_rows(container(NUMBERS), pd.DataFrame({"x1": [7], "x0": [9]}))
    assert type(joined) is type(container(NUMBERS))
    assert list(joined[-1]) == [9, 7]
    with pytest.raises(ep.EpicurusError, match="had no names"):
        append_rows(container(NUMBERS), pd.DataFrame({"b": [7], "a": [9]}))


def test_update_keeps_a_tensor_s_type_unless_that_changes_a_value():
    assert torch.equal(append_rows(torch.tensor([0.1]), [0.2]), torch.tensor([0.1, 0.2]))
    assert append_rows(torch.tensor([0.1]), [1 / 3]).tolist() == [0.1, 1 / 3]
    assert append_rows(torch.tensor([1]), 2.5).tolist() == [1, 2.5]


def test_update_leaves_inputs_that_are_not_rows_alone():
    assert append_rows([(1, 2), (3, 4)], [(5,)]) == [(1, 2), (3, 4), (5,)]
    assert append_rows([{1}, {2}], [{3, 4}]) == [{1}, {2}, {3, 4}]
    assert append_rows(["ab"], "cd") == ["ab", "cd"]
    assert [type(each) for each in append_rows([1], np.array([2]))] == [int, int]


def test_a_snapshot_copies_rows_and_polars_tables():
    rows = [[1, 2]]
    table = pl.DataFrame({"a": [1]})
    copies = snapshot(rows), snapshot(table)
    rows[0][0] = 9
    table[0, "a"] = 9
    assert copies[0] == [[1, 2]]
    assert copies[1]["a"].to_list() == [1]


@pytest.mark.parametrize(
    "x, column, complaint",
    [
        ({"x0": [1, "2", "two"]}, "x0", "has 'two' for 'x0', which is not a number"),
        ({"x0": [1, 2, pd.Timestamp(0)]}, "x0", "which is not a number"),
        ({"x0": [1, 2, [3]]}, "x0", "has a list for 'x0'"),
        ([[1], [2], [3, 4]], None, "has 2 values, but the first has 1"),
    ],
)
def test_an_error_knows_its_row_and_column(x, column, complaint):
    with pytest.raises(RowError, match=f"^row 3 .*{complaint}") as caught:
        Attributes.of([1.5, 2.5], 2).encode(x)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.position, error.column) == (2, column)
    assert error.restate("line 7") == str(caught.value).replace("row 3", "line 7")


@pytest.mark.parametrize("container", [list, pd.Categorical])
def test_update_keeps_a_float32_label_one_class(container):
    y = np.array([0.2, 0.7, 0.2, 0.7], np.float32)
    model = ep.Model(ep.Trees(1), None, ep.likelihoods.Dirichlet())
    assert ep.infer(model, [1, 2], container(y[:2])).update([1, 2], container(y[2:])).classes == [0.2, 0.7]


@pytest.mark.parametrize("training, new", [([1, 0], [0, 1]), ([0, 1], [1, 0]), (["x1", "x0"], ["x0", "x1"])])
@pytest.mark.parametrize("convert", [pd.DataFrame, TABLES["columns"], TABLES["records"]])
def test_columns_are_matched_by_label_and_an_array_by_position(training, new, convert):
    steps = np.arange(12)
    x = pd.DataFrame(dict(zip(training, [steps, steps % 2])))
    y = steps >= 6
    posterior = ep.infer(STUMP, convert(x), y)
    twice = ep.infer(STUMP, pd.concat([x, x]), [*y, *y])
    for rows in (convert(x[new]), x.to_numpy()):
        assert posterior.map()(rows).tolist() == y.tolist()
        assert posterior.update(rows, y).log_evidence == twice.log_evidence


@pytest.mark.parametrize("labels", [[0, 1], [1, 0]])
def test_an_estimator_matches_integer_labels(labels):
    x = pd.DataFrame({0: range(12), 1: [0, 1] * 6})
    y = x[0] > 5
    assert ep.BayesianTreeClassifier(1).fit(x[labels], y).predict(x[labels[::-1]]).tolist() == y.tolist()


def test_labels_that_only_overlap_go_by_position():
    """Without headers, the inputs of a file whose first column is the target are 1 and 2, and new ones 0 and 1."""
    x = pd.DataFrame({1: range(12), 2: [0, 1] * 6})
    assert ep.infer(STUMP, x, x[1] > 5).map()(pd.DataFrame([[2, 1], [9, 0]])).tolist() == [False, True]


@pytest.mark.parametrize("labels", [[0, 1], [1, 0]])
@pytest.mark.parametrize("given", [0, 1])
def test_a_network_predicts_the_integer_label_that_is_absent(labels, given):
    table = pd.DataFrame({0: ["sun", "rain"] * 6, 1: ["dry", "wet"] * 6})
    assert ep.infer(ep.Model(ep.Networks()), table[labels]).map()(table[[given]]).tolist() == table[1 - given].tolist()


@pytest.mark.parametrize("dtype", [bool, int])
def test_a_formula_reads_truth_values_from_text(dtype):
    x = pd.DataFrame({"v": [True, False] * 6}, dtype=dtype)
    best = ep.infer(ep.Model(ep.Formulas(1)), x, x["v"] == 1).map()
    assert best({"v": ["True", "TRUE", "false", "1", "0"]}).tolist() == [True, True, False, True, False]
