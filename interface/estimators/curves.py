"""The exact average over monotone curves, as a scikit-learn classifier and calibrator."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import has_fit_parameter

from epicurus.models.counts import RowCounts, counts_of
from epicurus.models.data.frames import Data, plain
from epicurus.models.families.curves.levels import Monotone
from epicurus.models.likelihoods.numeric import Bernoulli
from epicurus.models.specification import Model

from .base import Classifier, Rule

SAME_SCORE_WITHIN = 1e-14
"""Scores this close, as a share of their size, are equal but for rounding."""


class MonotoneClassifier(Classifier):
    """The probability of the second of two classes as a monotone function. It is never exactly 0 or 1.

    As a calibrator, give it one column of scores, or an `estimator` whose scores it is to calibrate.

    Parameters
    ----------
    estimator : classifier, optional
        It is calibrated on the rows that `cv` holds out, and then fitted to all the rows. X is passed to it as it is,
        so it may be a pipeline for texts.
    direction : {"increasing", "decreasing", "either"}, or a list with one for each column, optional
        By default "increasing" for scores, which are one column or an `estimator`'s, and "either" for several columns.
    cv : int, splitter or iterable of (train, test), default 5
        As in scikit-learn. It is used only with an `estimator`.
    rule : {"average", "map"}
        Whether to predict by the average or by the most probable curve.

    Attributes
    ----------
    posterior_ : CurvePosterior
    classes_ : ndarray of shape (2,)
    estimator_ : classifier
        The fitted copy of `estimator`, if there is one.

    Examples
    --------
    >>> calibrator = ep.MonotoneClassifier().fit([0.1, 0.2, 0.3, 0.7, 0.8, 0.9], [0, 0, 0, 1, 1, 1])
    >>> calibrator.predict([0.15, 0.85]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        direction: str | Sequence[str] | None = None,
        cv: int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]] = 5,
        rule: Rule = "average",
    ) -> None:
        self.estimator = estimator
        self.direction = direction
        self.cv = cv
        self.rule = rule

    def _model(self) -> Model:
        # Calibrating scores must keep their ranking, which an average over both directions need not.
        is_scores = self.estimator is not None or self.n_features_in_ == 1
        usual = "increasing" if is_scores else "either"
        direction = usual if self.direction is None else self.direction
        return Model(Monotone(direction=direction), None, Bernoulli(), positive=self.classes_.tolist()[1])

    def _labels(self, y: np.ndarray) -> pd.Categorical:
        labels = super()._labels(y)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        return labels

    def _inputs(self, X: Data, reset: bool) -> Data:
        is_scores = self.estimator is None and np.ndim(plain(X)) == 1
        return super()._inputs(np.reshape(plain(X), (-1, 1)) if is_scores else X, reset)

    def _training_rows(self, X: Data, y: np.ndarray, counts: RowCounts) -> tuple[Data, Data, RowCounts]:
        if self.estimator is None:
            return super()._training_rows(X, y, counts)
        # X may be anything that the estimator takes, such as texts, so checking it is left to the estimator.
        X, y = indexable(X, y)
        labels = self._labels(y)
        self.estimator_ = self._fitted(X, y, counts)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
            elif hasattr(self, name):  # It is left from an earlier fit.
                delattr(self, name)
        # A splitter need not hold out each row exactly once: TimeSeriesSplit never holds out the first ones.
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y))
        scores = [self._held_out_scores(X, y, counts, train, test) for train, test in folds]
        held_out = np.concatenate([np.arange(len(y))[test] for _, test in folds])
        return _with_ties(np.concatenate(scores)), labels[held_out], counts_of(counts, held_out)

    def _fitted(self, X: Data, y: np.ndarray, counts: RowCounts) -> BaseEstimator:
        if counts is None:
            return clone(self.estimator).fit(X, y)
        if not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"{type(self.estimator).__name__} takes no sample_weight: repeat the rows instead")
        return clone(self.estimator).fit(X, y, sample_weight=counts)

    def _held_out_scores(
        self, X: Data, y: np.ndarray, counts: RowCounts, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        if get_tags(self.estimator).input_tags.pairwise:  # A kernel's columns stand for the training rows.
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)
        fitted = self._fitted(_safe_indexing(X, train), y[train], counts_of(counts, train))
        return self._scores(fitted, _safe_indexing(X, test))

    def _scores(self, fitted: BaseEstimator, X: Data) -> np.ndarray:
        """For each row, a number that rises with the fitted estimator's belief in the second class."""
        if hasattr(fitted, "decision_function"):
            return fitted.decision_function(X).ravel()
        # An estimator that never saw the second class has no column for it, and the sum of none is zero.
        return fitted.predict_proba(X)[:, fitted.classes_ == self.classes_[1]].sum(1)

    def _new_rows(self, X: Data) -> Data:
        return super()._new_rows(X) if self.estimator is None else self._scores(self.estimator_, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        if self.estimator is None:
            tags.input_tags.allow_nan = False
        else:
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _with_ties(scores: np.ndarray) -> np.ndarray:
    """Make nearly equal scores equal. A matrix product can round copies of a row apart, which moves the knots."""
    distinct, places = np.unique(scores, return_inverse=True)
    is_new = np.append(True, ~np.isclose(distinct[1:], distinct[:-1], rtol=SAME_SCORE_WITHIN, atol=0))
    return distinct[is_new][is_new.cumsum() - 1][places]
