"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, ShuffleSplit, TimeSeriesSplit, check_cv, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import epicurus as ep


@parametrize_with_checks(
    [
        ep.BayesianTreeClassifier(work=2e7),
        ep.BayesianTreeRegressor(work=2e7),
        ep.MonotoneClassifier(LogisticRegression(solver="newton-cholesky", tol=1e-12), cv=2),
        ep.BayesianSubsetRegressor(),
        ep.BayesianForestClassifier(trees=10, max_depth=3, draws=4, sweeps=8),
        ep.BayesianForestRegressor(trees=10, max_depth=3, draws=4, sweeps=8),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "max_size" in estimator.get_params() and "weight_equivalence" in check.func.__name__:  # It has 30 columns.
        estimator = clone(estimator).set_params(max_size=2)
    check(estimator)


def test_a_search_in_parallel_on_a_raw_frame():
    x, y = ep.example("penguins")
    pipeline = make_pipeline(FunctionTransformer(), ep.BayesianTreeClassifier())
    search = GridSearchCV(pipeline, {"bayesiantreeclassifier__max_depth": [1, 2]}, cv=3, n_jobs=2).fit(x, y)
    fitted = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
    assert (fitted.posterior_.depth, search.best_score_ > 0.9) == (2, True)
    np.testing.assert_allclose(fitted.predict_proba(x), ep.infer(ep.Model(ep.Trees(2)), x, y).predict(x).probs)
    assert (fitted.set_params(rule="map").predict(x) == fitted.posterior_.map()(x)).all()


def test_the_regressor_on_a_raw_frame():
    x, species = ep.example("penguins")
    table = x.assign(species=species).dropna(subset="body_mass_g").sample(frac=1, random_state=0)
    y = table.pop("body_mass_g")
    assert cross_val_score(ep.BayesianTreeRegressor(3, thresholds=15), table, y, cv=3).mean() > 0.8
    mean, spread = ep.BayesianTreeRegressor(2, thresholds=15).fit(table, y).predict(table, return_std=True)
    assert (abs(y - mean) < 2 * spread).mean() == pytest.approx(0.95, abs=0.04)


def test_the_calibrator_mends_an_overconfident_classifier():
    x, y = make_classification(3000, n_informative=3, n_redundant=12, random_state=0)
    raw, calibrated = (model.fit(x[:1500], y[:1500]) for model in (GaussianNB(), ep.MonotoneClassifier(GaussianNB())))
    assert log_loss(y[1500:], calibrated.predict_proba(x[1500:])) < 0.8 * log_loss(
        y[1500:], raw.predict_proba(x[1500:])
    )
    scores = raw.predict_proba(x)[:, 1]
    chances = ep.MonotoneClassifier().fit(scores, y).predict_proba(np.sort(scores))[:, 1]
    assert 0 < chances[0] < chances[-1] < 1
    assert (np.diff(chances) > -1e-12).all()


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)], ids=str)
def test_the_calibrator_takes_texts_and_any_splitter(cv):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 60)
    texts = [" ".join(random.choice(["bad", "dull", "fine", "good"][label : label + 3], 4)) for label in y]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    calibrated = ep.MonotoneClassifier(pipeline, cv=cv).fit(texts, y)

    column = np.array(texts)
    folds = list(check_cv(cv, y, classifier=True).split(column, y))
    scores = [clone(pipeline).fit(column[train], y[train]).decision_function(column[test]) for train, test in folds]
    by_hand = ep.MonotoneClassifier().fit(np.concatenate(scores), np.concatenate([y[test] for _, test in folds]))
    expected = by_hand.predict_proba(pipeline.fit(texts, y).decision_function(["good good", "bad"]))
    np.testing.assert_allclose(calibrated.predict_proba(["good good", "bad"]), expected)
    assert expected[0, 1] > 0.5 > expected[1, 1]


def test_the_calibrator_takes_a_sparse_matrix_or_a_kernel():
    x, y = make_classification(60, 5, random_state=0)
    expected = ep.MonotoneClassifier(SVC(kernel="linear"), cv=2).fit(x, y).predict_proba(x)
    for estimator, inputs in ((SVC(kernel="linear"), csr_matrix(x)), (SVC(kernel="precomputed"), x @ x.T)):
        chances = ep.MonotoneClassifier(estimator, cv=2).fit(inputs, y).predict_proba(inputs)
        np.testing.assert_allclose(chances, expected, atol=1e-6)


def test_the_calibrator_survives_a_first_fold_of_one_class():
    x = np.arange(12.0).reshape(-1, 1)
    y = [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1]
    scores, labels = ep.MonotoneClassifier(GaussianNB(), cv=TimeSeriesSplit(2)).fit(x, y).posterior_.data
    assert (scores[:4].ravel().tolist(), list(labels)) == ([0, 0, 0, 0], y[4:])


def test_the_calibrator_ties_scores_that_differ_by_rounding_and_no_others():
    class Echo(GaussianNB):
        def decision_function(self, X):
            return X[:, 0]

    x = np.array([0.3, 0.1 + 0.2, 1e-40, 1e-30, 0, 0, 0.9, 0.9 + 1e-12]).reshape(-1, 1)
    every_row = np.arange(len(x))
    scores, _ = ep.MonotoneClassifier(Echo(), cv=[(every_row, every_row)]).fit(x, every_row % 2).posterior_.data
    assert scores.ravel().tolist() == [0.3, 0.3, 1e-40, 1e-30, 0, 0, 0.9, 0.9 + 1e-12]


def test_a_selector_gets_one_flag_for_each_column():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"noise": random.normal(size=60), "kind": list("abc") * 20, "dose": random.normal(size=60)})
    y = 3 * (x["kind"] == "c") + 2 * x["dose"] + random.normal(0, 0.1, 60)
    selector = SelectFromModel(ep.BayesianSubsetRegressor()).set_output(transform="pandas").fit(x, y)
    assert list(selector.transform(x)) == ["kind", "dose"]
    assert not hasattr(selector.estimator_, "coef_")
    two_kinds = ep.BayesianSubsetRegressor().fit(x.replace({"b": "a"}), y)
    assert two_kinds.coef_ == pytest.approx([0, 3, 2], abs=0.1)


def test_a_monotone_classifier_takes_truth_values_as_zero_and_one():
    flags = np.arange(12)[:, None] >= 5
    y = np.arange(12) >= 6
    of_flags, of_numbers = (ep.MonotoneClassifier().fit(x, y).predict_proba(x) for x in (flags, flags * 1))
    np.testing.assert_array_equal(of_flags, of_numbers)
