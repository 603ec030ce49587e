"""What the scikit-learn estimators share: checking the rows, fitting, and predicting."""

from abc import ABC, abstractmethod
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data
from torch.distributions import Categorical, Distribution

from epicurus.inference.draws.draws import Draws
from epicurus.inference.posterior import Posterior
from epicurus.models.counts import RowCounts, read_counts
from epicurus.models.data.frames import Data, as_frame, labelled_like, plain, take_rows
from epicurus.models.distributions import Prediction
from epicurus.models.settings import narrow
from epicurus.models.specification import Model
from epicurus.solving import infer

Rule = Literal["average", "map"]


def _as_counts(sample_weight: Data | int | None, y: np.ndarray) -> RowCounts:
    """As everywhere in scikit-learn, weights go with the rows by position, and one number stands for them all."""
    if sample_weight is None:
        return None
    weights = np.asarray(plain(sample_weight))
    if weights.ndim > 1:
        raise ValueError(f"sample_weight must have one number for each row, but its shape is {weights.shape}")
    return read_counts(weights if weights.ndim else np.full(len(y), weights), None, y)


class Estimator(BaseEstimator, ABC):
    """What all share. Frames reach the encoder as they are, with their strings, categories and missing values."""

    rule: Rule

    @abstractmethod
    def _model(self) -> Model:
        """The model that the parameters stand for."""

    @abstractmethod
    def _labels(self, y: np.ndarray) -> Data:
        """y, checked as scikit-learn does, in the form that the model takes."""

    def _inputs(self, X: Data, reset: bool) -> Data:
        """X, checked as scikit-learn does. With `reset` its columns are recorded, and otherwise held to the record."""
        table = plain(X)
        if isinstance(table, list) and np.asarray(table).dtype.kind in "US":
            table = np.array(table, object)  # NumPy would turn the numbers beside a word into text.
        if not isinstance(table, pd.DataFrame):
            table = check_array(table, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, table, reset=reset, skip_check_array=True)
        if reset:
            self._column_labels = list(as_frame(table[:1]).columns)
        if not reset and isinstance(table, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            # To scikit-learn the training columns had no names. Unless these have the same labels, they go by position.
            return table.to_numpy() if labelled_like(table, self._column_labels) is None else table
        return table

    def _training_rows(self, X: Data, y: np.ndarray, counts: RowCounts) -> tuple[Data, Data, RowCounts]:
        """The x, the y and the counts that the model is given."""
        inputs = self._inputs(X, reset=True)
        check_consistent_length(inputs, y)
        if counts is None:
            return inputs, self._labels(y), None
        occurring = np.flatnonzero(counts)  # A class that only absent rows have is absent too.
        return take_rows(inputs, occurring), self._labels(y[occurring]), counts[occurring]

    def _new_rows(self, X: Data) -> Data:
        """The x that the posterior predicts from."""
        return self._inputs(X, reset=False)

    def fit(self, X: Data, y: Data, sample_weight: Data | int | None = None) -> Self:
        """Find the exact posterior, and keep it as `posterior_`; or if it is sampled, keep the draws as `draws_`.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A frame may have text, categories and dates. A sparse matrix is filled in with its zeros.
        y : sequence of shape (rows,)
            The labels.
        sample_weight : sequence of int, of shape (rows,), optional
            How many times each row occurred. The fit is that of the repeated rows, so they must be whole numbers.

        Returns
        -------
        self

        Examples
        --------
        >>> ep.BayesianTreeClassifier(max_depth=1).fit(*ep.example("penguins")).posterior_.rows
        344
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        given = column_or_1d(plain(y), warn=True)
        self._learn(*self._training_rows(X, given, _as_counts(sample_weight, given)))
        return self

    def _learn(self, x: Data, y: Data, counts: RowCounts) -> None:
        self.posterior_ = infer(self._model(), x, y, counts=counts, progress=False)

    @property
    def _learnt(self) -> Posterior | Draws:
        """What `_learn` kept."""
        return self.posterior_

    def _prediction(self, x: Data) -> Distribution:
        return self.posterior_.predict(x, self.rule)

    @torch.no_grad()
    def _predict(self, X: Data) -> Distribution:
        check_is_fitted(self)
        return self._prediction(self._new_rows(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """An estimator whose labels are classes."""

    def _labels(self, y: np.ndarray) -> pd.Categorical:
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and at least two are needed")
        return pd.Categorical(y, self.classes_)

    def predict_proba(self, X: Data) -> np.ndarray:
        """The probability of each class for each row.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> x, y = ep.example("penguins")
        >>> ep.BayesianTreeClassifier(max_depth=1).fit(x, y).predict_proba(x[:2]).shape
        (2, 3)
        """
        probabilities = narrow(self._predict(X), Categorical).probs.numpy()
        # The posterior puts a concept's positive class last, wherever it sorts.
        columns = pd.Index(self._learnt.classes).get_indexer(self.classes_)
        return probabilities[:, columns]

    def predict(self, X: Data) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> x, y = ep.example("penguins")
        >>> ep.BayesianTreeClassifier(max_depth=1).fit(x, y).predict(x[:2]).tolist()
        ['Adelie', 'Adelie']
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class Regressor(RegressorMixin, Estimator):
    """An estimator whose labels are numbers."""

    def _labels(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def predict(self, X: Data, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The predictive mean of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)
        return_std : bool, default False
            Whether to give the predictive standard deviation too, which includes the noise.

        Returns
        -------
        mean : ndarray of shape (rows,)
        std : ndarray of shape (rows,)
            Only with `return_std`.

        Examples
        --------
        >>> x = np.arange(20.0).reshape(-1, 1)
        >>> fitted = ep.BayesianTreeRegressor(max_depth=1).fit(x, [0] * 10 + [1] * 10)
        >>> fitted.predict([[2], [17]]).round().tolist()
        [0.0, 1.0]
        """
        prediction = self._predict(X)
        if return_std:
            return prediction.mean.numpy(), prediction.stddev.numpy()
        return (prediction._mean_alone() if isinstance(prediction, Prediction) else prediction.mean).numpy()

    def predict_interval(
        self, X: Data, level: float = 0.95, *, draws: int | None = None, seed: int | None = None
    ) -> np.ndarray:
        """Bounds that each row's label lies between with the probability `level`. They include the noise.

        Parameters
        ----------
        X : table of shape (rows, columns)
        level : float, default 0.95
        draws : int, optional
            Estimate the bounds from so many draws, which is quicker for large spaces. By default they are exact.
        seed : int, optional
            For the draws.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound.

        Examples
        --------
        >>> x = np.arange(20.0).reshape(-1, 1)
        >>> fitted = ep.BayesianSubsetRegressor().fit(x, x[:, 0] + [1, -1] * 10)
        >>> fitted.predict_interval([[10]]).round().tolist()
        [[6.0, 13.0]]
        """
        bounds = narrow(self._predict(X), Prediction).interval(level, draws=draws, seed=seed)
        return torch.stack(bounds, 1).numpy()
