"""Every family keeps its digits on data with a sentinel, huge counts or a huge offset.

The families and the likelihoods are those of `test_every_combination`, so a new one is enrolled here too. No reference
shares the engines' cancellation: rows are summed exactly, a label is left out by refitting, an offset is taken away.
"""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import mpmath as mp
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats
from scipy.special import entr, logsumexp, softmax
from test_every_combination import COUNTS, FAMILIES, LABELS, LIKELIHOODS, MEASURED
from torch import nn

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

SENTINEL = 999_999_999
OFFSET = 1e9
MILLIONS = 1_000_000 + np.array([-900, 400, 1100, 3900, 2500, 4800])
LIKELIHOODS = LIKELIHOODS | {"normal in given units": (like.Normal(location=0.0, scale=1.0), "numbers")}


def with_label(labels, value, row=2):
    changed = np.array(labels, float)
    changed[row] = value
    return changed


def extremes(kind):
    """Labels of one kind at their most awkward, by name."""
    labels = LABELS.get(kind)
    if kind == "trials":
        return {
            "millions": np.column_stack([MILLIONS, [3_000_000] * 6]),
            "sentinel": with_label(labels, [2, SENTINEL]),
        }
    if labels is None or labels.dtype.kind not in "if":
        return {}
    wild = {"999": with_label(labels, 999), "sentinel": with_label(labels, SENTINEL)}
    return wild | ({"millions": MILLIONS} if labels is COUNTS else {"offset": labels + OFFSET})


def model_of(family, likelihood, monkeypatch=None):
    space, _, _, patch = FAMILIES[family]
    for name, value in patch if monkeypatch else ():
        monkeypatch.setattr(name, value)
    return ep.Model(space, None, LIKELIHOODS[likelihood][0])


def accepted(family, likelihood):
    try:
        model_of(family, likelihood)
    except ep.EpicurusError:
        return False
    return True


PAIRS = [names for names in itertools.product(FAMILIES, LIKELIHOODS) if accepted(*names)]
WILD_LABELS = [(*names, case) for names in PAIRS for case in extremes(LIKELIHOODS[names[1]][1])]


def has_independent_rows(problem):
    if hasattr(problem, "parts"):
        return all(map(has_independent_rows, problem.parts))
    return problem.bound_likelihood.per_row


class Exact:
    """The posterior from each hypothesis's terms, which are added without rounding."""

    def __init__(self, log_priors, terms_of, rows):
        """`terms_of(rows)` has hypotheses × the terms of the log likelihood of those rows."""
        self.log_priors = log_priors - logsumexp(log_priors)
        self.terms_of = terms_of
        self.rows = rows

    @classmethod
    def of(cls, model, x, y):
        problem = model.bind(x, y)
        codes = torch.cat(list(problem.hypotheses.blocks()))

        def terms_of(rows):
            some = problem.select(torch.from_numpy(rows))
            if has_independent_rows(problem):
                return some.log_rows(codes).numpy()
            return some.log_likelihood(codes)[:, None].numpy()

        return cls(problem.bind_prior()(codes).numpy(), terms_of, problem.rows)

    def scores(self, rows):
        """The best hypothesis's terms, and how far each hypothesis is behind it."""
        terms = np.column_stack([self.log_priors, self.terms_of(rows)])
        best = terms[terms.sum(1).argmax()]
        return best, np.array([math.fsum([*each, *-best]) for each in terms.tolist()])

    @property
    def impossible(self):
        return np.isneginf(self.terms_of(np.arange(self.rows)).sum(1)).all()

    def hold(self, *posteriors, atol=1e-7, loo=True):
        """The first, the third and the last label are left out. The third is the wild one."""
        best, behind = self.scores(np.arange(self.rows))
        chances = softmax(behind)
        rows = [0, 2, self.rows - 1]
        refits = [self.scores(np.delete(np.arange(self.rows), row)) for row in rows]
        left_out = [math.fsum([*best, *-other]) + logsumexp(behind) - logsumexp(rest) for other, rest in refits]
        for posterior in posteriors:
            close(posterior.log_evidence, math.fsum(best) + logsumexp(behind), atol)
            close(posterior.entropy(), entr(chances).sum(), atol)
            close(posterior.score(posterior.map()).probability, chances.max(), atol)
            if loo:
                close(posterior.loo()[rows], left_out, atol)


def close(actual, expected, atol=1e-7):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=atol)


def by_each_engine(model, x, y):
    posterior = ep.infer(model, x, y)
    return [posterior] if posterior.engine == "enumerate" else [posterior, ep.infer(model, x, y, engine="enumerate")]


@pytest.mark.parametrize(("family", "likelihood", "case"), WILD_LABELS)
def test_wild_labels(family, likelihood, case, monkeypatch):
    model = model_of(family, likelihood, monkeypatch)
    x, y = FAMILIES[family].x, extremes(LIKELIHOODS[likelihood][1])[case]
    exact = Exact.of(model, x, y)
    if exact.impossible:  # A rate of zero cannot give these counts.
        with pytest.raises(ep.EpicurusError, match="probability zero"):
            ep.infer(model, x, y)
        return
    # A group's marginal with a count of 1e9 has terms of 2e10, whose last bit is 4e-6.
    in_groups = "group" in model.space.supplies and likelihood in ("poisson", "binomial")
    exact.hold(*by_each_engine(model, x, y), atol=1e-5 if in_groups and case == "sentinel" else 1e-7)


@pytest.mark.parametrize("wild", [999, SENTINEL])
@pytest.mark.parametrize("level", [0, 10], ids=["any sign", "positive"])
@pytest.mark.parametrize("space", [ep.Trees(work=1e5), ep.Segments(), ep.Monotone(8), ep.Subsets()], ids=repr)
def test_the_defaults_leave_out_a_wild_label_as_a_refit_does(space, level, wild):
    """With more rows, hypotheses fall far enough behind to be skipped, and yet matter without the wild one."""
    x = np.arange(40)
    posterior = ep.infer(ep.Model(space), x, with_label(level + np.random.default_rng(2).normal(size=40), wild, -1))
    close(posterior.loo()[-1], posterior.log_evidence - posterior.after(39).log_evidence)


def in_steps(numbers):
    """Rounded so that adding `OFFSET` rounds them no further."""
    return (numbers + OFFSET) - OFFSET


def same_answers(posterior, other, atol):
    close(posterior.log_evidence, other.log_evidence, atol)
    close(posterior.entropy(), other.entropy(), atol)
    close(posterior.loo(), other.loo(), atol)


# The others' hypotheses say something of the inputs' or the labels' own size.
FREE_OF_X = ["monotone", "monotone in two inputs", "smooth", "segments", "subsets", "networks"]
FREE_OF_Y = ["trees", "monotone in two inputs", "smooth", "segments", "subsets", "own groups"]
MEASURING = ["normal", "normal with an sd", "g-prior", "bge"]


@pytest.mark.parametrize(
    ("family", "likelihood"), [(f, name) for f, name in PAIRS if f in FREE_OF_Y and name in MEASURING]
)
def test_an_offset_in_the_labels_changes_nothing(family, likelihood):
    """Up to the rounding of a level or a location near 1e9, which is 1e-7."""
    model, (_, x, x_new, _), y = model_of(family, likelihood), FAMILIES[family], in_steps(LABELS["numbers"])
    plain, shifted = ep.infer(model, x, y), ep.infer(model, x, y + OFFSET)
    same_answers(shifted, plain, 1e-5)
    close(shifted.predict(x_new).mean - OFFSET, plain.predict(x_new).mean, 1e-5)
    close(shifted.predict(x_new).stddev, plain.predict(x_new).stddev, 1e-5)


CUTTING = ["trees", "conjunction grid", "conjunction covers", "formulas"]
ONE_OF_EACH = [*MEASURING, "bernoulli", "unknown noise", "bdeu"]


@pytest.mark.parametrize(
    ("family", "likelihood"), [(f, name) for f, name in PAIRS if f in FREE_OF_X + CUTTING and name in ONE_OF_EACH]
)
def test_an_offset_in_the_inputs_changes_nothing(family, likelihood, monkeypatch):
    model, y = model_of(family, likelihood, monkeypatch), LABELS.get(LIKELIHOODS[likelihood][1])
    x = in_steps(MEASURED[["u", "v"]][:6] if family in CUTTING else FAMILIES[family].x)
    same_answers(ep.infer(model, x + OFFSET, y), ep.infer(model, x, y), 1e-5)


@pytest.mark.parametrize("wild", [999, SENTINEL])
@pytest.mark.parametrize(
    ("family", "likelihood"),
    [(f, name) for f, name in PAIRS if f in ("weights", "subsets", "networks")],
)
def test_a_wild_input(family, likelihood, wild):
    """Under the weights that ignore the wild column, the other rows still decide."""
    x = np.array(FAMILIES[family].x, float)
    x.reshape(len(x), -1)[2, 0] = wild
    model, y = model_of(family, likelihood), LABELS.get(LIKELIHOODS[likelihood][1])
    exact = Exact.of(model, x, y)
    if exact.impossible:
        with pytest.raises(ep.EpicurusError, match="probability zero"):
            ep.infer(model, x, y)
        return
    exact.hold(*by_each_engine(model, x, y), loo=likelihood != "hinge")


def test_the_hinge_loss_of_a_wild_row_is_normalised_like_any_other():
    """Every weight is positive, so none can fit the wild row. Leaving a label out sums over it."""
    model = ep.Model(ep.WeightGrid(nn.Linear(2, 1), [0.5, 1.0, 2.0]), likelihood=like.Hinge(0.5))
    x, y = np.array([[1, 0], [0, 1], [SENTINEL, 0], [0, -2], [-1, 1.0]]), np.array([1, 0, 0, 0, 1])
    posterior = ep.infer(model, x, y)
    flipped = Exact.of(model, x, y ^ (np.arange(5) == 0)).scores(np.arange(5))
    given = Exact.of(model, x, y).scores(np.arange(5))
    log_odds = math.fsum([*given[0], *-flipped[0]]) + logsumexp(given[1]) - logsumexp(flipped[1])
    close(posterior.loo()[0], -np.logaddexp(0, -log_odds))


# Each list has several hypotheses that say 1 of the wild row, which is the nearest that any comes.
SAYINGS = np.random.default_rng(0).integers(-2, 2, (3, 8, 6)) * 1.0
SAYINGS[:, ::2, 2] = 1
WILD = with_label(LABELS["numbers"], SENTINEL)


def listed(number, likelihood=None, prior=None):
    return ep.Model(ep.Explicit(SAYINGS[number], sizes=range(8)), prior, likelihood or like.Normal(1.5))


COMBINED = {
    "one list": listed(0),
    "a mixture of priors": listed(0, prior=priors.Mixture([priors.Complexity(-1.0), priors.Complexity(2.0)])),
    "parts that agree on the wild row": ep.Union({"a": listed(0), "b": listed(1)}, [1, 3]),
    "a union within a union": ep.Union({"a": listed(0), "bc": ep.Union({"b": listed(1), "c": listed(2)})}),
    "a part that does not": ep.Union({"a": listed(0), "narrow": listed(1, like.Normal(1.0))}),
    "a part that expects wild rows": ep.Union({"a": listed(0), "wide": listed(1, like.Normal())}),
}


@pytest.mark.parametrize("name", COMBINED)
def test_unions_and_mixtures(name):
    model = COMBINED[name]
    Exact.of(model, range(6), WILD).hold(*by_each_engine(model, range(6), WILD))


def test_predictions_and_marginals_follow_the_other_rows():
    chances = softmax(Exact.of(listed(0), range(6), WILD).scores(np.arange(6))[1])
    assert entr(chances).sum() > 0.5
    with ThreadPoolExecutor(1) as pool:
        for posterior in (ep.infer(listed(0), range(6), WILD, executor=each) for each in (None, pool)):
            Exact.of(listed(0), range(6), WILD).hold(posterior)
            close(posterior.predict(range(6)).mean, chances @ SAYINGS[0])
            close(np.sort(posterior.marginals()), np.sort(chances))


def test_the_gradient_of_a_wild_evidence():
    nats = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    ep.infer(listed(0, prior=priors.Complexity(nats)), range(6), WILD).log_evidence.backward()
    _, behind = Exact.of(listed(0, prior=priors.Complexity(0.3)), range(6), WILD).scores(np.arange(6))
    close(nats.grad, (softmax(-0.3 * np.arange(8)) - softmax(behind)) @ np.arange(8))


@pytest.mark.parametrize("wild", [999, SENTINEL])
def test_a_pyro_function(wild):
    def function(x, y):
        h = pyro.sample("h", dist.Categorical(torch.ones(8)))
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Normal(torch.from_numpy(SAYINGS[0])[h][..., x], 1.5), obs=y)

    y = with_label(LABELS["numbers"], wild)
    Exact.of(listed(0), range(6), y).hold(ep.infer(function, torch.arange(6), torch.from_numpy(y)))


@pytest.mark.parametrize("wild", [999, SENTINEL])
def test_a_pyro_function_with_a_site_summed_out_of_each_row(wild):
    shares = np.array([0.25, 0.5, 0.75])

    def function(y):
        h = pyro.sample("h", dist.Categorical(torch.ones(3)))
        with pyro.plate("rows", len(y)):
            z = pyro.sample("z", dist.Bernoulli(torch.from_numpy(shares)[h]))
            pyro.sample("y", dist.Normal(2 * z, 1.0), obs=y)

    y = with_label(np.random.default_rng(1).normal(1, 1.4, 40), wild)
    each = stats.norm([[0], [2]]).logpdf(y)
    peaks = np.tile(each.max(0), (3, 1))
    rest = np.log(np.column_stack([1 - shares, shares]) @ np.exp(each - each.max(0)))
    posterior = ep.infer(function, torch.from_numpy(y))
    assert posterior.summed_out == ["z"]
    Exact(np.zeros(3), lambda rows: np.hstack([peaks[:, rows], rest[:, rows]]), 40).hold(posterior)


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def poisson_at(rate, counts):
    return sum(count * mp.log(rate) - rate - mp.loggamma(count + 1) for count in counts)


def binomial_at(chance, pairs):
    return sum(log_choose(n, k) + k * mp.log(chance) + (n - k) * mp.log(1 - mp.mpf(chance)) for k, n in pairs)


def poisson_group(counts):
    """Under a gamma prior of shape 1 and mean 1e9."""
    rate, total = mp.mpf(1) / 10**9, sum(counts)
    of_rate = mp.log(rate) + mp.loggamma(total + 1) - (total + 1) * mp.log(rate + len(counts))
    return of_rate - sum(mp.loggamma(count + 1) for count in counts)


def binomial_group(pairs):
    wins, trials = map(sum, zip(*pairs)) if pairs else (0, 0)
    return sum(log_choose(n, k) for k, n in pairs) - log_choose(trials, wins) - mp.log(trials + 1)


BILLIONS = 10**9 + 32 * (MILLIONS - 10**6)
RATES = 1e9 + np.array([0, 5e4, 1e5])
HUGE = {
    "poisson": (like.Poisson(1e9), BILLIONS, RATES, poisson_at, poisson_group),
    "binomial": (
        like.Binomial(),
        np.column_stack([BILLIONS, [3 * 10**9] * 6]),
        RATES / 3e9,
        binomial_at,
        binomial_group,
    ),
}


@pytest.mark.parametrize("shape", ["monotone", "segments"])
@pytest.mark.parametrize("name", HUGE)
@mp.workdps(40)
def test_counts_of_a_billion_against_high_precision(name, shape):
    likelihood, y, levels, at_level, of_group = HUGE[name]
    if shape == "monotone":
        space, fit = (
            ep.Monotone(levels.tolist(), "increasing"),
            cache(lambda level, rows: at_level(mp.mpf(levels[level]), y[list(rows)].tolist())),
        )
        groupings = list(itertools.combinations_with_replacement(range(3), 6))
    else:
        space, fit = ep.Segments(), cache(lambda _, rows: of_group(y[list(rows)].tolist()))
        groupings = [np.cumsum([0, *breaks]) for breaks in itertools.product([0, 1], repeat=5)]

    def terms_of(rows):
        each = [
            sum(fit(group, tuple(row for row in rows if groups[row] == group)) for group in set(groups))
            for groups in groupings
        ]
        return np.array(each, float)[:, None]

    model = ep.Model(space, priors.Uniform(), likelihood)
    Exact(np.zeros(len(groupings)), terms_of, 6).hold(*by_each_engine(model, range(6), y))
