"""scikit-learn estimators. Each fits one exact posterior, kept as `posterior_`."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data
from torch.distributions import Categorical, Distribution

from epicurus.inference.families.subsets import SubsetPosterior
from epicurus.models.data.attributes import kind_of, read_attribute
from epicurus.models.data.frames import Data, as_frame, labelled_like, plain
from epicurus.models.distributions import Prediction
from epicurus.models.families.curves.levels import Monotone
from epicurus.models.families.subsets.regression import GPrior
from epicurus.models.families.subsets.space import Subsets
from epicurus.models.families.trees import Trees
from epicurus.models.families.trees.leaves import NUMERIC_LEAVES
from epicurus.models.likelihoods.base import Likelihood
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Bernoulli
from epicurus.models.priors.base import Prior
from epicurus.models.settings import narrow
from epicurus.models.specification import Model
from epicurus.solving import infer

Rule = Literal["average", "map"]


class _Estimator(BaseEstimator, ABC):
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
        if not reset and isinstance(table, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            # To scikit-learn the training columns had no names. Unless these have the same labels, they go by position.
            training, _ = self.posterior_.data
            if labelled_like(table, as_frame(training).columns) is None:
                return table.to_numpy()
        return table

    def _training_rows(self, X: Data, y: np.ndarray) -> tuple[Data, Data]:
        """The x and the y that the model is given."""
        inputs = self._inputs(X, reset=True)
        check_consistent_length(inputs, y)
        return inputs, self._labels(y)

    def _new_rows(self, X: Data) -> Data:
        """The x that the posterior predicts from."""
        return self._inputs(X, reset=False)

    def fit(self, X: Data, y: Data) -> Self:
        """Find the exact posterior, and keep it as `posterior_`.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A frame may have text, categories and dates. A sparse matrix is filled in with its zeros.
        y : sequence of shape (rows,)
            The labels.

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
        inputs, labels = self._training_rows(X, column_or_1d(plain(y), warn=True))
        self.posterior_ = infer(self._model(), inputs, labels, progress=False)
        return self

    @torch.no_grad()
    def _predict(self, X: Data) -> Distribution:
        check_is_fitted(self)
        return self.posterior_.predict(self._new_rows(X), self.rule)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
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
        columns = pd.Index(self.posterior_.classes).get_indexer(self.classes_)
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


class _Regressor(RegressorMixin, _Estimator):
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
        return prediction.mean.numpy()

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


class _OfTrees(_Estimator):
    """An estimator whose posterior is over trees."""

    @property
    def feature_importances_(self) -> np.ndarray:
        """The posterior's `importance`: the share of the labels' variation that each column explains."""
        check_is_fitted(self)
        return self.posterior_.importance().to_numpy()


class BayesianTreeClassifier(_OfTrees, _Classifier):
    """The exact average over all decision trees up to a depth, for classes.

    Parameters
    ----------
    max_depth : int, optional
        With neither this nor `thresholds`, a few spaces are averaged, from coarse and deep to fine and shallow.
    prior : Prior, optional
        By default `Cart()`.
    concentration : float, optional
        The prior count of each class in a leaf, as in `Dirichlet`.
    thresholds : int, optional
        The most thresholds for a numeric column. If only one of the two is given, the other is the most that fits.
    work : float
        The operations that decide what fits, as in `Trees`.
    rule : {"average", "map"}
        Whether to predict by the average or by the most probable tree.

    Attributes
    ----------
    posterior_ : TreePosterior
    feature_importances_ : ndarray of shape (columns,)
        The posterior's `importance`. It is not scaled to sum to 1, so that it is about 0 where no column matters.
    classes_ : ndarray of shape (classes,)

    Examples
    --------
    >>> x, y = ep.example("penguins")
    >>> bool(ep.BayesianTreeClassifier(max_depth=2).fit(x, y).score(x, y) > 0.95)
    True
    """

    def __init__(
        self,
        max_depth: int | None = None,
        *,
        prior: Prior | None = None,
        concentration: float | None = None,
        thresholds: int | None = None,
        work: float = Trees.work,
        rule: Rule = "average",
    ) -> None:
        self.max_depth = max_depth
        self.prior = prior
        self.concentration = concentration
        self.thresholds = thresholds
        self.work = work
        self.rule = rule

    def _model(self) -> Model:
        return Model(Trees(self.max_depth, self.thresholds, self.work), self.prior, Dirichlet(self.concentration))


class BayesianTreeRegressor(_OfTrees, _Regressor):
    """The exact average over all decision trees up to a depth, for numbers.

    Parameters
    ----------
    max_depth : int, optional
        With neither this nor `thresholds`, a few spaces are averaged, from coarse and deep to fine and shallow.
    prior : Prior, optional
        By default `Cart()`.
    likelihood : Likelihood, optional
        The labels in a leaf, such as `Poisson()`. By default `Normal()`, with `Gamma()` too if all are above zero.
    thresholds : int, optional
        The most thresholds for a numeric column. If only one of the two is given, the other is the most that fits.
    work : float
        The operations that decide what fits, as in `Trees`.
    rule : {"average", "map"}
        Whether to predict by the average or by the most probable tree.

    Attributes
    ----------
    posterior_ : TreePosterior
    feature_importances_ : ndarray of shape (columns,)
        The posterior's `importance`. It is not scaled to sum to 1, so that it is about 0 where no column matters.

    Examples
    --------
    >>> x = pd.DataFrame({"hour": range(20)})
    >>> ep.BayesianTreeRegressor(max_depth=1).fit(x, [3] * 10 + [8] * 10).posterior_.map().size
    1
    """

    def __init__(
        self,
        max_depth: int | None = None,
        *,
        prior: Prior | None = None,
        likelihood: Likelihood | None = None,
        thresholds: int | None = None,
        work: float = Trees.work,
        rule: Rule = "average",
    ) -> None:
        self.max_depth = max_depth
        self.prior = prior
        self.likelihood = likelihood
        self.thresholds = thresholds
        self.work = work
        self.rule = rule

    def _model(self) -> Model:
        return Model(Trees(self.max_depth, self.thresholds, self.work), self.prior, self.likelihood or NUMERIC_LEAVES)


class MonotoneClassifier(_Classifier):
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

    def _training_rows(self, X: Data, y: np.ndarray) -> tuple[Data, Data]:
        if self.estimator is None:
            return super()._training_rows(X, y)
        # X may be anything that the estimator takes, such as texts, so checking it is left to the estimator.
        X, y = indexable(X, y)
        labels = self._labels(y)
        self.estimator_ = clone(self.estimator).fit(X, y)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
            elif hasattr(self, name):  # It is left from an earlier fit.
                delattr(self, name)
        # A splitter need not hold out each row exactly once: TimeSeriesSplit never holds out the first ones.
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y))
        scores = [self._held_out_scores(X, y, train, test) for train, test in folds]
        return np.concatenate(scores), labels[np.concatenate([np.arange(len(y))[test] for _, test in folds])]

    def _held_out_scores(self, X: Data, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        if get_tags(self.estimator).input_tags.pairwise:  # A kernel's columns stand for the training rows.
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)
        fitted = clone(self.estimator).fit(_safe_indexing(X, train), y[train])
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


class BayesianSubsetRegressor(_Regressor):
    """The exact average over the linear regressions on every subset of the columns, under the g-prior.

    Parameters
    ----------
    prior : Prior, optional
        By default `BetaBinomial()`.
    g : float, optional
        As in `GPrior`. By default, the number of rows.
    forced : list of column names
        The columns that are always in.
    rule : {"average", "map"}
        Whether to predict by the average or by the most probable regression.

    Attributes
    ----------
    posterior_ : SubsetPosterior
    intercept_ : float
    coef_ : ndarray of shape (columns,)
        Only where each column has one coefficient. A column of three or more categories has several, and
        `posterior_.coefficients()` gives them all.
    inclusion_ : ndarray of shape (columns,)
        The probability that each column is in the regression.
    feature_importances_ : ndarray of shape (columns,)
        The same, under the name that scikit-learn's selectors read where there is no `coef_`.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(50, 3))
    >>> (ep.BayesianSubsetRegressor().fit(x, 2 * x[:, 1]).inclusion_ > 0.5).tolist()
    [False, True, False]
    """

    def __init__(
        self,
        *,
        prior: Prior | None = None,
        g: float | None = None,
        forced: Sequence[Hashable] = (),
        rule: Rule = "average",
    ) -> None:
        self.prior = prior
        self.g = g
        self.forced = forced
        self.rule = rule

    def _model(self) -> Model:
        return Model(Subsets(self.forced), self.prior, GPrior(self.g))

    def fit(self, X: Data, y: Data) -> Self:
        posterior = narrow(super().fit(X, y).posterior_, SubsetPosterior)
        if posterior.rows < 2:
            raise ValueError("a regression needs more than 1 sample")
        means = posterior.coefficients(posterior.map() if self.rule == "map" else None)["mean"].to_numpy()
        self.intercept_ = means[0]
        self._slopes = means[1:]
        self.inclusion_ = posterior.marginals().to_numpy()
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The coefficient of each column. There is no such attribute if a column has several, or none."""
        check_is_fitted(self)
        x, _ = self.posterior_.data
        for name, column in as_frame(x).items():
            if kind_of(column) == "categories" and read_attribute(column, bins=2).levels != 2:
                raise AttributeError(
                    f"there is no coef_, as the categories of {name!r} do not have one coefficient: "
                    "use posterior_.coefficients()"
                )
        return self._slopes

    @property
    def feature_importances_(self) -> np.ndarray:
        """The probability that each column is in the regression."""
        check_is_fitted(self)
        return self.inclusion_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
