"""scikit-learn estimators. Each fits one exact posterior, kept as `posterior_`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.model_selection import cross_val_predict
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from epicurus.models.data.frames import plain
from epicurus.models.families.curves.levels import Monotone
from epicurus.models.families.subsets import GPrior, Subsets
from epicurus.models.families.trees import Trees
from epicurus.models.likelihoods.classes import Dirichlet
from epicurus.models.likelihoods.numeric import Bernoulli, Normal
from epicurus.models.priors.base import Prior
from epicurus.models.specification import Model
from epicurus.solving import infer


class _Estimator(BaseEstimator):
    """Frames reach the encoder as they are, with their strings, categories and gaps."""

    rule: str

    def _model(self) -> Model:
        raise NotImplementedError

    def _labels(self, y: np.ndarray) -> Any:
        raise NotImplementedError

    def _inputs(self, X: Any, reset: bool) -> Any:
        X = plain(X)
        if not isinstance(X, pd.DataFrame):
            mixed = isinstance(X, list) and np.asarray(X).dtype.kind in "US"
            X = check_array(np.array(X, object) if mixed else X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X if reset or not isinstance(X, pd.DataFrame) or hasattr(self, "feature_names_in_") else X.to_numpy()

    def _scores(self, X: Any, y: np.ndarray | None = None) -> Any:
        """What the model takes as x. The labels are given when fitting."""
        return X

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X, y = self._inputs(X, reset=True), column_or_1d(plain(y), warn=True)
        check_consistent_length(X, y)
        labels = self._labels(y)
        self.posterior_ = infer(self._model(), self._scores(X, y), labels, progress=False)
        return self

    def _predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.posterior_.predict(self._scores(self._inputs(X, reset=False)), self.rule)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    def _labels(self, y: np.ndarray) -> pd.Categorical:
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and at least two are needed")
        return pd.Categorical(y, self.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities, classes = self._predict(X).probs.numpy(), self.posterior_.classes
        return probabilities[:, [classes.index(label) for label in self.classes_.tolist()]]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class _Regressor(RegressorMixin, _Estimator):
    def _labels(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, and with `return_std` the predictive standard deviation, noise included."""
        prediction = self._predict(X)
        return (prediction.mean.numpy(), prediction.stddev.numpy()) if return_std else prediction.mean.numpy()


class BayesianTreeClassifier(_Classifier):
    """The exact average over all trees up to `max_depth`, or with `rule="map"` the most probable tree.

    `max_depth`, `thresholds` and `work` are as in `Trees`; `prior` defaults to `Cart()`; `concentration` is the
    Dirichlet prior count of each class in a leaf.
    """

    def __init__(
        self,
        max_depth: int | None = None,
        *,
        prior: Prior | None = None,
        concentration: float | None = None,
        thresholds: int | None = None,
        work: float = Trees.work,
        rule: str = "average",
    ) -> None:
        self.max_depth, self.prior, self.concentration = max_depth, prior, concentration
        self.thresholds, self.work, self.rule = thresholds, work, rule

    def _model(self) -> Model:
        return Model(Trees(self.max_depth, self.thresholds, self.work), self.prior, Dirichlet(self.concentration))


class BayesianTreeRegressor(_Regressor):
    """As `BayesianTreeClassifier`, for numbers. `likelihood` defaults to `Normal()`."""

    def __init__(
        self,
        max_depth: int | None = None,
        *,
        prior: Prior | None = None,
        likelihood: Normal | None = None,
        thresholds: int | None = None,
        work: float = Trees.work,
        rule: str = "average",
    ) -> None:
        self.max_depth, self.prior, self.likelihood = max_depth, prior, likelihood
        self.thresholds, self.work, self.rule = thresholds, work, rule

    def _model(self) -> Model:
        return Model(Trees(self.max_depth, self.thresholds, self.work), self.prior, self.likelihood or Normal())


class MonotoneClassifier(_Classifier):
    """The probability of the second class as a monotone function of the inputs. It is never exactly 0 or 1.

    As a calibrator, give it one column of scores; or give it an `estimator`, whose scores on `cv` held-out folds it
    calibrates, and which it then refits on all the rows.
    """

    estimator_: Any

    def __init__(
        self, estimator: Any = None, *, direction: Any = "increasing", cv: Any = 5, rule: str = "average"
    ) -> None:
        self.estimator, self.direction, self.cv, self.rule = estimator, direction, cv, rule

    def _model(self) -> Model:
        return Model(Monotone(direction=self.direction), None, Bernoulli(), positive=self.classes_.tolist()[1])

    def _inputs(self, X: Any, reset: bool) -> Any:
        return super()._inputs(
            np.reshape(plain(X), (-1, 1)) if self.estimator is None and np.ndim(X) == 1 else X, reset
        )

    def _scores(self, X: Any, y: np.ndarray | None = None) -> Any:
        if y is not None and len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        if self.estimator is None:
            return X
        method = "decision_function" if hasattr(self.estimator, "decision_function") else "predict_proba"
        if y is None:
            scores = getattr(self.estimator_, method)(X)
        else:
            self.estimator_ = clone(self.estimator).fit(X, y)
            scores = cross_val_predict(clone(self.estimator), X, y, cv=self.cv, method=method)
        return scores.reshape(len(scores), -1)[:, -1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = self.estimator is not None and get_tags(self.estimator).input_tags.allow_nan
        return tags


class BayesianSubsetRegressor(_Regressor):
    """The exact average over the linear regressions on every subset of the columns, under the g-prior.

    `prior` defaults to `BetaBinomial()`, and `g` to the number of rows; `forced` names columns that are always in.
    """

    def __init__(
        self, *, prior: Prior | None = None, g: float | None = None, forced: Any = (), rule: str = "average"
    ) -> None:
        self.prior, self.g, self.forced, self.rule = prior, g, forced, rule

    def _model(self) -> Model:
        return Model(Subsets(self.forced), self.prior, GPrior(self.g))

    def fit(self, X: Any, y: Any) -> Self:
        posterior = super().fit(X, y).posterior_
        if posterior.rows < 2:
            raise ValueError("a regression needs more than 1 sample")
        means = posterior.coefficients(posterior.map() if self.rule == "map" else None)["mean"].to_numpy()
        self.intercept_, self.coef_, self.inclusion_ = means[0], means[1:], posterior.marginals().to_numpy()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
