"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import epicurus as ep


@parametrize_with_checks(
    [
        ep.BayesianTreeClassifier(work=2e7),
        ep.BayesianTreeRegressor(work=2e7),
        ep.MonotoneClassifier(LogisticRegression(), cv=2),
        ep.BayesianSubsetRegressor(),
    ]
)
def test_scikit_learn_checks(estimator, check):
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
    assert cross_val_score(ep.BayesianTreeRegressor(3), table, y, cv=3).mean() > 0.8
    mean, spread = ep.BayesianTreeRegressor(2).fit(table, y).predict(table, return_std=True)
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
