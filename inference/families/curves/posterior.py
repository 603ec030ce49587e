"""The questions that are particular to a posterior over curves."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch

from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.problem import Hypothesis
from epicurus.models.settings import check_range, check_whole

from .engine import CurveEngine
from .segments import Block, SegmentEngine


class _Curve(Posterior):
    _problem: BoundModel

    @torch.no_grad()
    def settings(self) -> dict[str, pd.Series]:
        """The posterior probability of each value of each setting that was averaged over."""
        labels = self._problem.hypotheses.setting_labels()  # type: ignore[attr-defined]
        shape = [len(values) for values in labels.values()]
        chances = self._engine.tally()[-math.prod(shape) :].view(shape).numpy()
        return {
            name: pd.Series(
                np.moveaxis(chances, axis, 0).reshape(len(values), -1).sum(1),
                pd.Index(values, name=name),
                name="probability",
            )
            for axis, (name, values) in enumerate(labels.items())
            if len(values) > 1
        }

    def _points(self, x: Any, level: float) -> tuple[np.ndarray, pd.Index, list[float]]:
        """The knots to report on, their labels, and the probability below each end of the band."""
        check_range("level", level, 0, 1)
        grid = self._problem.hypotheses.grid  # type: ignore[attr-defined]
        points = np.arange(grid.points) if x is None else self._problem.encode(x).numpy()
        return points, grid.labels() if x is None else pd.RangeIndex(len(points)), [(1 - level) / 2, (1 + level) / 2]


class CurvePosterior(_Curve):
    """A posterior over monotone or smooth curves."""

    @torch.no_grad()
    def conditional_map(self) -> Hypothesis:
        """The most probable curve given the most probable settings.

        The MAP over both together leans to a stiff prior, which has few curves to share its probability among.
        """
        settings = self._problem.hypotheses.settings  # type: ignore[attr-defined]
        likeliest = tuple(
            map(int, np.unravel_index(int(self._engine.tally()[-math.prod(settings) :].argmax()), settings))
        )
        if isinstance(self._engine, CurveEngine):
            return Hypothesis(self._problem, self._engine.top_among({likeliest: 0.0}, 1)[0])
        return next(h for h in self.top(self.size) if h.code[: len(settings)] == likeliest)

    def bands(self, x: Any = None, level: float = 0.9) -> pd.DataFrame:
        """The curve's posterior mean and equal-tailed credible interval at each x, by default at each knot."""
        points, index, tails = self._points(x, level)
        marginals = self.marginals()
        levels, chances = marginals.columns.to_numpy(), marginals.to_numpy()
        lower, upper = (levels[np.minimum((chances.cumsum(1) < tail).sum(1), len(levels) - 1)] for tail in tails)
        return pd.DataFrame({"mean": chances @ levels, "lower": lower, "upper": upper}).iloc[points].set_axis(index)


class SegmentPosterior(_Curve):
    """A posterior over the breaks of a piecewise-constant curve."""

    @torch.no_grad()
    def breaks(self, most: int = 10) -> pd.Series:
        """The probability of each number of breaks up to `most`, and under "more" of any beyond it."""
        check_whole("most", most, 0, 1000)
        engine: Any = self._engine
        if isinstance(engine, SegmentEngine):
            chances = engine.break_counts(most)
        else:
            sizes = self._problem.hypotheses.size
            chances = engine.log_mean(
                lambda codes: (sizes(codes).cpu()[:, None] == torch.arange(most + 1)).double().log(), most + 1
            ).exp()
        index = pd.Index([*range(most + 1), "more"], name="breaks")
        return pd.Series([*chances.tolist(), max(1 - chances.sum().item(), 0.0)], index, name="probability")

    def any_break(self) -> float:
        """The probability that there is at least one break."""
        return float(self.breaks(0)["more"])

    @torch.no_grad()
    def bands(self, x: Any = None, level: float = 0.9) -> pd.DataFrame:
        """The level's posterior mean and equal-tailed credible interval at each x, by default at each knot.

        The tail probabilities are right to 1e-9.
        """
        return self._bands(self._segment_engine.segments(margin=21), x, level)

    @torch.no_grad()
    def sampled_bands(
        self, x: Any = None, level: float = 0.9, *, samples: int = 400, seed: int | None = None
    ) -> pd.DataFrame:
        """`bands` from exact draws of the breaks, for long series. Tail probabilities err by about 0.2 / √samples."""
        engine, draws = self._segment_engine, self.sample(samples, seed=seed)
        cuts = [np.flatnonzero([1, *h.code[2:], 1]) for h in draws]
        pairs, counts = np.unique(
            np.concatenate([np.stack([c[:-1], c[1:]], 1) for c in cuts]), axis=0, return_counts=True
        )
        start, end = torch.from_numpy(pairs).T
        return self._bands(
            [(start, end, double(counts / samples).log(), engine.before[end] - engine.before[start])], x, level
        )

    @property
    def _segment_engine(self) -> SegmentEngine:
        if not isinstance(self._engine, SegmentEngine):
            raise EpicurusError("bands need the engine for segments: use Jumps or a size prior, and engine='auto'")
        return self._engine

    def _bands(self, blocks: Iterable[Block], x: Any, level: float) -> pd.DataFrame:
        from scipy.optimize import brentq

        (points, index, tails), engine = self._points(x, level), self._segment_engine
        wanted, position = np.unique(points, return_inverse=True)
        kept, terms = [], 0
        for start, end, weight, totals in blocks:
            holds = np.searchsorted(wanted, end.numpy()) - np.searchsorted(wanted, start.numpy())
            kept.append([part[torch.from_numpy(holds > 0)] for part in (start, end, weight.exp(), totals)])
            terms += holds.sum()
            job = f"finding exact bands at {len(wanted):,} places"
            engine.resources.check(
                job, "ask at fewer x, or use sampled_bands", 4000 * terms, 100 * sum(len(each[0]) for each in kept)
            )
        start, end, weight, totals = (torch.cat(parts) for parts in zip(*kept))
        rows = []
        for knot in engine.resources.track(wanted, "Bands"):
            inside = (start <= knot) & (knot < end)
            shares, levels = (weight[inside] / weight[inside].sum()).numpy(), engine.leaves.level(totals[inside])
            mean = shares @ levels.mean()
            spread = math.sqrt(shares @ (levels.var() + (levels.mean() - mean) ** 2))
            reach = spread / math.sqrt(tails[0])  # Chebyshev's inequality puts both ends within this of the mean.
            ends = [
                brentq(
                    lambda v, s=shares, d=levels, p=tail: s @ d.cdf(v) - p,
                    mean - reach,
                    mean + reach,
                    xtol=1e-10 * spread,
                )
                for tail in tails
            ]
            rows.append((mean, *ends))
        return pd.DataFrame(rows, columns=["mean", "lower", "upper"]).iloc[position].set_axis(index)
