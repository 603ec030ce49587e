"""Linear regressions on every subset of the columns, under Zellner's g-prior."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.attributes import Attribute, kind_of, numbers_of, read_attribute
from epicurus.models.data.frames import Data, as_frame, listing, with_columns
from epicurus.models.data.labels import Labels, Numbers, read_numbers
from epicurus.models.distributions import Coupled
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Catalogue, Hypotheses
from epicurus.models.likelihoods.base import OVERHEAD_IN_ROWS, BoundLikelihood, Likelihood
from epicurus.models.logspace import double
from epicurus.models.priors.base import Prior
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, changed_settings, check_range
from epicurus.models.space import Encoded, Space, with_labels

DEPENDENT = 1e-10
"""A column is a combination of others if they leave less than this share of its variance."""


@dataclass(frozen=True)
class Subsets(Space):
    """Each column is in or out, but for those `forced` in. There is always an intercept.

    A column of categories goes in or out as a whole. A subset's dimension is its rank, so a column that adds nothing
    changes no likelihood.
    """

    forced: Sequence[Hashable] = ()
    supplies = frozenset({"columns", "size"})

    def defaults(self) -> tuple[Prior, Likelihood]:
        return BetaBinomial(), GPrior()

    def hypotheses(self, x: Any) -> SubsetSet:
        return SubsetSet(as_frame(x), [self.forced] if isinstance(self.forced, str) else list(self.forced))

    def fix(self, x: Data, y: Data | None, prior: Prior, likelihood: Likelihood, positive: Hashable) -> Encoded:
        subsets = self.hypotheses(x)
        return with_labels(subsets, likelihood.labels(y, subsets, positive), subsets.x, y)

    def __repr__(self) -> str:
        return changed_settings(self)


class SubsetSet(Catalogue):
    """A code is a flag for each free column, and the size their sum. The design is centred, with unit variances."""

    def __init__(self, frame: pd.DataFrame, forced: list[Any]) -> None:
        self.names = list(frame.columns)
        if unknown := [name for name in forced if name not in self.names]:
            raise EpicurusError(f"cannot force in {listing(unknown)}: the columns are {listing(self.names, 30)}")
        self.free = [name for name in self.names if name not in forced]
        if len(self.free) > 60:
            raise OverBudget(
                f"{len(self.free)} columns have too many subsets: about 32 fit, so force some in or drop them"
            )
        self.kinds = {name: kind_of(column) for name, column in frame.items()}
        self.categories = {
            name: read_attribute(frame[name], 2) for name in self.names if self.kinds[name] == "categories"
        }
        self.terms = [(name, term) for name in self.names for term in _terms(name, self.categories.get(name))]
        self.owners = torch.tensor(
            [self.free.index(name) if name in self.free else -1 for name, _ in self.terms], dtype=torch.int64
        )
        raw = self._raw(frame)
        units = [read_numbers(column) for column in raw.T]
        self.centres, self.scales = double([each.location for each in units]), double([each.scale for each in units])
        self.varies = torch.from_numpy((raw != raw[:1]).any(0))
        self.width, self.x = max(len(self.free), 1), self.encode(frame)
        self.gram, self.effort = (
            self.x.T @ self.x,
            1 + len(self.terms) * (1 + 4 * len(self.terms) // max(len(frame), 1)),
        )

    def _raw(self, frame: pd.DataFrame) -> np.ndarray:
        """A value that training did not have is NaN in all of its column's indicators."""
        parts = [np.zeros((len(frame), 0))]
        for name, column in frame.items():
            if name in self.categories:
                codes, levels = self.categories[name].encode(column)[:, None], self.categories[name].levels
                parts.append(np.where(codes < levels, codes == np.arange(1, levels), np.nan))
            else:
                parts.append(numbers_of(column, self.kinds[name] == "dates")[:, None])
                if not np.isfinite(parts[-1]).all():
                    row = np.isfinite(parts[-1]).argmin() + 1
                    raise EpicurusError(
                        f"row {row} of {name!r} is a gap (NaN) or inf: fill it in, or drop the row or the column"
                    )
        return np.hstack(parts)

    def encode(self, x: Any) -> Tensor:
        return (
            (torch.from_numpy(self._raw(with_columns(x, self.names))) - self.centres) / self.scales
        ).nan_to_num() * self.varies

    @property
    def count(self) -> int:
        return 2 ** len(self.free)

    def decode(self, index: Tensor) -> Tensor:
        return index[:, None] >> torch.arange(self.width, device=index.device) & 1

    def design_columns(self, codes: Tensor) -> Tensor:
        """Which columns of the design each subset has."""
        return torch.nn.functional.pad(codes, (0, 1), value=1)[..., self.owners.to(codes.device)].double()

    def size(self, codes: Tensor) -> Tensor:
        return codes.sum(1).double()

    def definition(self, code: tuple[int, ...]) -> list[Any]:
        """The names of the columns in the regression."""
        left_out = {name for name, flag in zip(self.free, code) if not flag}
        return [name for name in self.names if name not in left_out]

    def find(self, definition: Any) -> tuple[int, ...]:
        names = [definition] if isinstance(definition, str) else list(definition)
        if unknown := [name for name in names if name not in self.names]:
            raise EpicurusError(f"there is no column {listing(unknown)}")
        if lacking := [name for name in self.names if name not in self.free and name not in names]:
            raise EpicurusError(f"the subset lacks {listing(lacking)}, which is forced in")
        return tuple(int(name in names) for name in self.free) or (0,)

    def describe(self, code: tuple[int, ...]) -> str:
        return " + ".join(map(str, self.definition(code))) or "the intercept alone"

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return weights @ codes.double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        chances = dict(zip(self.free, tally.clamp(max=1).tolist()))
        return pd.Series(
            [chances.get(name, 1.0) for name in self.names], pd.Index(self.names, name="column"), name="P(included)"
        )


def _terms(name: Any, attribute: Attribute | None) -> list[Any]:
    return [name] if attribute is None else [attribute.describe(level) for level in range(1, attribute.levels)]


@dataclass(frozen=True)
class BetaBinomial(Prior):
    """Each free column is in with one unknown probability, Beta(a, b). With 1 and 1, every size is equally probable."""

    a: Parameter = 1.0
    b: Parameter = 1.0

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            check_range(name, getattr(self, name), 0, math.inf)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"columns"})

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weight, len(problem.hypotheses.free))  # type: ignore[attr-defined]

    def _log_weight(self, free: int, codes: Tensor) -> Tensor:
        size = codes.sum(1)
        return (double(self.a, codes.device) + size).lgamma() + (double(self.b, codes.device) + free - size).lgamma()


@dataclass(frozen=True)
class GPrior(Likelihood):
    """Coefficients Normal(0, g σ² (XᵀX)⁺), with g the number of rows by default, and p(intercept, σ²) ∝ 1 / σ².

    That prior is improper, so the evidence is compared only with others of this likelihood.
    """

    g: Parameter | None = None
    takes = ("columns",)

    def __post_init__(self) -> None:
        check_range("g", self.g, 0, math.inf)

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        if y is not None and len(y) > 1 and len(Numbers().encode(y).unique()) < 2:
            raise EpicurusError("every label is the same, so there is nothing to regress")
        return read_numbers(y)

    def bind(self, hypotheses: Any, labels: Numbers) -> BoundLikelihood:
        return SubsetRegression(hypotheses, labels, max(len(hypotheses.x), 1) if self.g is None else self.g)


@dataclass(frozen=True, eq=False)
class SubsetRegression(BoundLikelihood):
    """The prior on the coefficients comes from all the training inputs, whichever rows have labels."""

    hypotheses: SubsetSet
    labels: Numbers
    g: Parameter

    @property
    def kind(self) -> str:
        return "improper"

    @property
    def per_row(self) -> bool:
        return False

    def cells(self, rows: int) -> int:
        return max(rows, 1) * self.hypotheses.effort + self.hypotheses.width

    def operations(self, rows: int) -> float:
        return (rows + OVERHEAD_IN_ROWS) * 1.5 * self.hypotheses.effort

    def encode(self, x: Data) -> Tensor:
        return self.hypotheses.encode(x)

    def centred(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The means of the columns and of y, in standard units, and their scatter with the prior's precision added."""
        both = torch.cat([x, ((y - self.labels.location) / self.labels.scale)[:, None]], 1)
        means = both.sum(0) / max(len(both), 1)
        prior = torch.nn.functional.pad(self.hypotheses.gram.to(x.device) / double(self.g, x.device), (0, 1, 0, 1))
        return means, (both - means).T @ (both - means) + prior

    def log_marginal(self, rows: int, log_shrinkage: Tensor, residual: Tensor) -> Tensor:
        """`log_shrinkage` is the log determinant of the prior's precision over the posterior's."""
        if rows < 2:  # The first label only places the flat prior on the intercept.
            return torch.zeros_like(residual)
        constant = (
            math.lgamma((rows - 1) / 2)
            - math.log(rows) / 2
            - (rows - 1) * math.log(math.sqrt(math.pi) * self.labels.scale)
        )
        return constant + log_shrinkage / 2 - (rows - 1) / 2 * residual.log()

    def fit(self, codes: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The means; and for each subset the coefficients, their covariance over σ², the residual and the shrinkage."""
        mask, (means, scatter) = self.hypotheses.design_columns(codes), self.centred(x, y)
        values, vectors = torch.linalg.eigh(self.hypotheses.gram.to(x.device) * mask[..., None] * mask[..., None, :])
        kept = values > DEPENDENT * len(self.hypotheses.x)
        basis = (
            vectors
            * (kept / values.clamp(min=1e-300).sqrt())[..., None, :]
            * mask[..., None]
            * double(self.g, x.device).sqrt()
        )
        precision = basis.mT @ scatter[:-1, :-1] @ basis + torch.diag_embed(~kept)
        covariance = basis @ precision.inverse() @ basis.mT
        coefficients = covariance @ scatter[:-1, -1]
        return means, coefficients, covariance, scatter[-1, -1] - coefficients @ scatter[:-1, -1], -precision.logdet()

    def _log_likelihood(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        *_, residual, log_shrinkage = self.fit(codes, x, y)
        return self.log_marginal(len(x), log_shrinkage, residual)

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def sample() -> Tensor:
            raise EpicurusError("the g-prior is improper, so it cannot generate labels")

        return Coupled(partial(self._log_likelihood, codes, x), sample, codes.shape[:-1], (len(x),))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        means, coefficients, covariance, residual, log_shrinkage = self.fit(codes, x, y)
        gaps, errors = x - means[:-1], (y - self.labels.location) / self.labels.scale - means[-1]
        free = 1 - 1 / len(x) - ((gaps @ covariance) * gaps).sum(-1)
        log_shrinkage = log_shrinkage[..., None] - (free * len(x) / max(len(x) - 1, 1)).log()
        return self.log_marginal(
            len(x) - 1, log_shrinkage, residual[..., None] - (errors - coefficients @ gaps.T) ** 2 / free
        )

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Distribution:
        if len(x) < 3:
            raise EpicurusError("a regression needs at least three labels to predict")
        means, coefficients, covariance, residual, _ = self.fit(codes, x, y)
        gaps = x_new - means[:-1]
        spread = residual[..., None] / (len(x) - 1) * (1 + 1 / len(x) + ((gaps @ covariance) * gaps).sum(-1))
        centre = self.labels.location + self.labels.scale * (means[-1] + coefficients @ gaps.T)
        return dist.StudentT(double(len(x) - 1.0, x.device), centre, self.labels.scale * spread.sqrt())
