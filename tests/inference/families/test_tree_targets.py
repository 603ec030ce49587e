"""Trees with Poisson and gamma leaves, and the digits that numeric leaves keep on awkward labels."""

import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import stats

import epicurus as ep
from epicurus import likelihoods as like
from epicurus import priors

SENTINEL = 999_999_999


def draw(likelihood, random, means):
    return random.poisson(means) * 1.0 if isinstance(likelihood, like.Poisson) else random.gamma(4, means / 4)


@pytest.mark.parametrize("likelihood", [like.Poisson(shape=0.4), like.Gamma(), like.Gamma(0.7, mean=2, strength=3)])
@pytest.mark.parametrize(("depth", "rows"), [(1, 5000), (2, 600), (3, 40)])
def test_every_query_of_rows_is_enumerations(likelihood, depth, rows):
    random = np.random.default_rng(depth)
    x = random.integers(0, 2, (rows, 3))
    y = draw(likelihood, random, 1 + 6.0 * x[:, 0] * x[:, 1])
    new = [[0, 0, 1], [1, 1, 0], [np.nan, 1, 1], [np.nan, np.nan, 0], [1, 0, 0], [1, 1, 1]]
    labels = [[1, 9, 4, 2, 3000, 1], [0, -1, 0.5, np.inf, np.nan, 1e-30]]
    model = ep.Model(ep.Trees(depth), None, likelihood)

    def answers(posterior):
        prediction = posterior.predict(new)
        prior = posterior.after(0).predict(new)
        moments = [prediction.mean, prediction.variance, prior.mean, prior.variance]
        return [posterior.log_evidence, posterior.loo(), prediction.log_prob(labels), *moments]

    fast, slow = (ep.infer(model, x, y, engine=engine) for engine in ("auto", "enumerate"))
    assert fast.engine == "trees"
    for ours, expected in zip(answers(fast), answers(slow)):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("likelihood", [like.Poisson(), like.Gamma()])
def test_far_beyond_enumeration_a_label_has_one_density(likelihood):
    random = np.random.default_rng(1)
    x = random.integers(0, 3, (1500, 5))
    y = draw(likelihood, random, 1 + x[:, 0] + 3.0 * x[:, 1] * (x[:, 2] > 0))
    y[-1] = 400
    posterior = ep.infer(ep.Model(ep.Trees(4), None, likelihood), x, y)
    before = posterior.after(len(x) - 1)
    step = (posterior.log_evidence - before.log_evidence).item()
    assert posterior.size > 10**10
    assert posterior.loo()[-1].item() == approx(step, abs=1e-8)
    assert before.predict(x[-1:]).log_prob(y[-1:]).item() == approx(step, abs=1e-8)


def test_the_evidence_of_counts_is_differentiable():
    random = np.random.default_rng(2)
    x = random.integers(0, 3, (30, 3))
    y = random.poisson(1 + 9 * x[:, 0])

    def log_evidence(shape):
        return ep.infer(ep.Model(ep.Trees(3), None, like.Poisson(shape=shape)), x, y).log_evidence

    assert torch.autograd.gradcheck(log_evidence, [torch.tensor(0.7, dtype=torch.float64, requires_grad=True)])


def test_gradients_by_the_prior_under_gamma_leaves():
    random = np.random.default_rng(2)
    x, y = random.integers(0, 3, (30, 3)), random.gamma(2, size=30)

    def log_evidence(alpha):
        return ep.infer(ep.Model(ep.Trees(3), priors.Cart(alpha), like.Gamma()), x, y).log_evidence

    assert torch.autograd.gradcheck(log_evidence, [torch.tensor(0.7, dtype=torch.float64, requires_grad=True)])


def share_of_gamma(posterior):
    return posterior.weights.filter(like="Gamma").sum()


def skewed(rows, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.integers(0, 2, (rows, 2)), columns=["matters", "noise"])
    return x, random.gamma(1.5, 1 + 4.0 * x["matters"])


@pytest.mark.parametrize("space", [ep.Trees(), ep.Trees(1)])
def test_by_default_a_skewed_target_gets_positive_intervals_that_miss_evenly(space):
    posterior = ep.infer(ep.Model(space), *skewed(1500))
    assert share_of_gamma(posterior) == approx(1)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        lower, upper = posterior.predict([[0, 0], [1, 0]]).interval()
    truth = stats.gamma(1.5, scale=[1, 5])
    assert [*truth.cdf(lower), *truth.sf(upper)] == approx([0.025] * 4, abs=0.013)


@pytest.mark.parametrize("centre", [4, 1e9])
def test_by_default_a_positive_target_with_normal_noise_keeps_normal_leaves(centre):
    x, _ = skewed(1500)
    y = np.abs(np.random.default_rng(1).normal(centre + 2.0 * x["matters"]))
    assert share_of_gamma(ep.infer(ep.Model(ep.Trees()), x, y)) < 1e-3


def test_a_shape_between_two_of_the_grid_makes_no_split():
    random = np.random.default_rng(2)
    x = random.integers(0, 2, (500, 8))
    model = ep.Model(ep.Trees(1), None, like.Gamma())
    splits = [ep.infer(model, x, random.gamma(shape, size=500)).map().size for shape in np.geomspace(3, 5, 30)]
    assert sum(splits) <= 1


def test_labels_of_zero_or_less_fall_to_the_normal_leaves():
    x, y = skewed(60)
    posterior = ep.infer(ep.Model(ep.Trees()), x, y)
    normal = ep.infer(ep.Model(ep.Trees(), None, like.Normal()), x, y)
    log_share = posterior.weights.filter(like="Normal").sum()
    expected = np.log(log_share) + normal.predict(x[:2]).log_prob([0, -3]).numpy()
    assert posterior.predict(x[:2]).log_prob([0, -3]).numpy() == approx(expected)
    assert posterior.update(x[:1], [0.0]).model.likelihood == like.Normal()
    assert share_of_gamma(posterior.update(x[:1], [0.1])) > 0.99


def test_durations_get_gamma_leaves_and_dates_do_not():
    x, y = skewed(200)
    waits = pd.Series(pd.to_timedelta(y, unit="h"))
    posterior = ep.infer(ep.Model(ep.Trees()), x, waits)
    assert share_of_gamma(posterior) > 0.99
    assert isinstance(posterior.map()(x[:1])[0], np.timedelta64)
    assert ep.infer(ep.Model(ep.Trees()), x, pd.Timestamp("2020-01-01") + waits).model.likelihood == like.Normal()


@pytest.mark.parametrize("rows", [12, 60, 400])
@pytest.mark.parametrize("wild", [None, 1e4, 1e-9])
def test_light_parts_are_summed_as_finely_as_each_row_needs(rows, wild):
    random = np.random.default_rng(rows)
    x = random.integers(0, 4, (rows, 1))
    y = np.abs(random.normal(4 + 3.0 * (x[:, 0] > 0))) if wild else random.gamma(1.5, 1 + 4.0 * (x[:, 0] > 2))
    y[0] = wild or y[0]
    model = ep.Model(ep.Trees(resolutions=[(1, 3), (3, 2)]))
    labels = [[2, 5, 9, 1], [1e-9, -4, 1e4, 0], [7, 1e-200, 60, 3]]

    def answers(posterior):
        prediction = posterior.predict([[0], [1], [2], [3]])
        return [posterior.loo(), prediction.log_prob(labels), prediction.mean, prediction.variance]

    for ours, expected in zip(*(answers(ep.infer(model, x, y, engine=engine)) for engine in ("auto", "enumerate"))):
        np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-10)


def test_an_interval_needs_enough_draws():
    prediction = ep.infer(ep.Model(ep.Trees()), *skewed(20)).predict([[0, 0]])
    with pytest.raises(ep.EpicurusError, match="needs more draws"):
        prediction.interval(0.9999, draws=1999)
    with pytest.raises(ep.EpicurusError, match="level must be between 0 and 1"):
        prediction.interval(95)


def test_the_estimator_and_the_command_have_the_same_default(learn, command, tmp_path):
    x, y = skewed(300)
    assert share_of_gamma(ep.BayesianTreeRegressor().fit(x, y).posterior_) > 0.99
    x.assign(wage=y).to_csv(tmp_path / "wages.csv", index=False)
    x[:3].to_csv(tmp_path / "new.csv", index=False)
    arguments = tmp_path / "wages.csv", "--family", "trees", "--regression", "--predict", tmp_path / "new.csv"
    result = learn(*arguments, "--explain")
    assert result["log_evidence"] == approx(ep.infer(ep.Model(ep.Trees()), x, y).log_evidence.item())
    for row in result["predictions"]:
        assert row["average"] - 2 * row["average_sd"] < 0 < row["average_lower"] < row["average"] < row["average_upper"]
    assert learn(*arguments, "--explain")["predictions"] == result["predictions"]
    assert "95% from" in command("learn", *arguments)[1]


# The textbook's marginal likelihoods, in as many digits as mpmath is set to. Each takes a leaf's three sums.


def normal_leaf(location, scale):
    def statistics(y):
        return 1, (y - location) / scale, ((y - location) / scale) ** 2

    def log_leaf(rows, total, squares):
        strength = rate = mpmath.mpf(0.1)
        shape = 1.5 + rows / 2
        of_rates = 1.5 * mpmath.log(rate) - shape * mpmath.log(rate + (squares - total**2 / (strength + rows)) / 2)
        of_mean = mpmath.log(strength / (strength + rows)) / 2 - rows * mpmath.log(scale * mpmath.sqrt(2 * mpmath.pi))
        return mpmath.loggamma(shape) - mpmath.loggamma(1.5) + of_rates + of_mean

    return like.Normal(location=location, scale=scale), statistics, log_leaf


def poisson_leaf(mean):
    def log_leaf(rows, events, log_factorials):
        rate = 1 / mpmath.mpf(mean)
        return mpmath.loggamma(1 + events) + mpmath.log(rate) - (1 + events) * mpmath.log(rate + rows) - log_factorials

    return like.Poisson(mean), lambda y: (1, y, mpmath.loggamma(y + 1)), log_leaf


def gamma_leaf(mean):
    def given(k, rows, total, logs):
        of_labels = (k - 1) * logs + rows * (k * mpmath.log(k) - mpmath.loggamma(k))
        of_prior = 2.5 * mpmath.log(1.5 * mean) - mpmath.loggamma(2.5)
        shape = 2.5 + rows * k
        return of_labels + of_prior + mpmath.loggamma(shape) - shape * mpmath.log(1.5 * mean + k * total)

    def log_leaf(*sums):
        return mpmath.log(sum(mpmath.exp(given(mpmath.mpf(k), *sums)) for k in np.geomspace(0.2, 400, 24)) / 24)

    return like.Gamma(mean=mean), lambda y: (1, y, mpmath.log(y)), log_leaf


def precise_answers(x, y, statistics, log_leaf, left_out):
    """The log evidence, the entropy and some rows' `loo`, for trees of depth 2 on binary columns, equally likely."""

    def trees(rows, depth):
        yield [rows]
        for column in x.T if depth else ():
            sides = [tuple(row for row in rows if column[row] == value) for value in (0, 1)]
            if all(sides):
                yield from (a + b for a, b in itertools.product(*(list(trees(side, depth - 1)) for side in sides)))

    every = list(trees(tuple(range(len(y))), 2))
    of_row = [mpmath.matrix(statistics(mpmath.mpf(label))) for label in y]
    sums = {leaf: sum((of_row[row] for row in leaf), mpmath.zeros(3, 1)) for leaf in set(itertools.chain(*every))}
    whole = {leaf: log_leaf(*own) for leaf, own in sums.items()}

    def weights(without=None):
        scores = whole | {leaf: log_leaf(*(own - of_row[without])) for leaf, own in sums.items() if without in leaf}
        return [mpmath.exp(sum(scores[leaf] for leaf in tree)) / len(every) for tree in every]

    each = weights()
    total = sum(each)
    entropy = -sum(weight / total * mpmath.log(weight / total) for weight in each)
    loo = [float(mpmath.log(total / sum(weights(row)))) for row in left_out]
    return [float(mpmath.log(total)), float(entropy), *loo]


def with_first(labels, *values):
    return np.append(values, labels[len(values) :])


RANDOM = np.random.default_rng(3)
X = RANDOM.integers(0, 2, (200, 3))
NOISE = RANDOM.normal(size=200)
AMOUNTS = RANDOM.gamma(5, size=200)
AWKWARD = {
    "normal, a sentinel": (normal_leaf(0, 1), with_first(NOISE, SENTINEL), 1e-9),
    "normal, three sentinels": (normal_leaf(0, 1), with_first(NOISE, -9.97e36, SENTINEL, SENTINEL), 1e-9),
    "normal, a sentinel in the scale": (normal_leaf(5e6, 7e7), with_first(NOISE, SENTINEL), 1e-9),
    "normal, an offset": (normal_leaf(1e9, 1), NOISE + 1e9, 1e-9),
    "normal, an offset from the prior": (normal_leaf(0, 1), NOISE + 1e9, 1e-9),
    "gamma, a sentinel": (gamma_leaf(5), with_first(AMOUNTS, SENTINEL), 1e-9),
    "gamma, two sentinels": (gamma_leaf(5), with_first(AMOUNTS, 9.97e36, 1e-30), 1e-9),
    "gamma, an offset": (gamma_leaf(1e9), AMOUNTS + 1e9, 1e-9),
    "poisson, millions": (poisson_leaf(1e6), RANDOM.poisson(1e6 + 500 * X[:, 0]) * 1.0, 1e-9),
    "poisson, an offset": (poisson_leaf(1e9), RANDOM.poisson(1e9 + 2e4 * X[:, 0]) * 1.0, 1e-9),
    "poisson, two levels": (poisson_leaf(1e6), RANDOM.poisson(1e6 + 1e6 * X[:, 0]) * 1.0, 1e-7),
    "poisson, 999": (poisson_leaf(3), with_first(AMOUNTS.round(), 999), 1e-9),
    # The log evidence is itself near -4e9, so float64 holds a difference of two to about 1e-6.
    "poisson, a sentinel": (poisson_leaf(3), with_first(AMOUNTS.round(), SENTINEL), 1e-5),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_labels_keep_their_digits(case):
    (likelihood, statistics, log_leaf), y, margin = AWKWARD[case]
    left_out = [0, 1, 199]
    with mpmath.workdps(120):
        expected = precise_answers(X, y, statistics, log_leaf, left_out)
    for engine in ("auto", "enumerate"):
        posterior = ep.infer(ep.Model(ep.Trees(2), priors.Uniform(), likelihood), X, y, engine=engine)
        ours = [posterior.log_evidence.item(), posterior.entropy(), *posterior.loo()[left_out].tolist()]
        assert ours == approx(expected, rel=1e-13, abs=margin)


@pytest.mark.parametrize("likelihood", [like.Normal(), like.Gamma()])
@pytest.mark.parametrize(("depth", "wild"), [(1, SENTINEL), (2, 1e5), (2, 1e12), (3, SENTINEL)])
def test_a_wild_leaf_leaves_no_rounding_in_the_moments_of_other_rows(likelihood, depth, wild):
    random = np.random.default_rng(depth)
    x = random.integers(0, 2, (90, 3))
    if depth < 3:  # Seven tests that split alike have shares of a seventh, which do not add up to 1.
        x = np.column_stack([x, *[x[:, 0]] * 6])
    y = with_first(random.normal(10 + 5 * x[:, 1]), wild)
    new = np.vstack([x[:12], np.where(random.random(x[:12].shape) < 0.3, np.nan, x[:12])])
    model = ep.Model(ep.Trees(depth), None, likelihood)
    fast, slow = (ep.infer(model, x, y, engine=engine).predict(new) for engine in ("auto", "enumerate"))
    np.testing.assert_allclose([fast.mean, fast.stddev], [slow.mean, slow.stddev], rtol=1e-8)


@pytest.mark.parametrize("ratio", [1e3, 1e4, 1e9])
def test_small_amounts_are_not_pulled_up_by_large_ones(ratio):
    random = np.random.default_rng(0)
    group = np.arange(300) % 3
    y = random.gamma(5, np.where(group == 0, 1, ratio) / 5)
    prediction = ep.infer(ep.Model(ep.Trees()), group, y).predict([0, 1])
    assert prediction.mean.tolist() == approx([y[group == 0].mean(), y[group > 0].mean()], rel=0.05)
    assert prediction.stddev.tolist() == approx([y[group == 0].std(), y[group > 0].std()], rel=0.2)


@pytest.mark.parametrize("wild", [99_999, SENTINEL, -1e15])
def test_an_interval_for_a_row_that_may_be_among_wild_labels(wild):
    x = np.arange(300) % 30
    y = np.where(x == 0, wild, np.random.default_rng(0).normal(3 * (x > 15)))
    model = ep.Model(ep.Trees(2), None, like.Normal())
    fast, slow = (ep.infer(model, x, y, engine=engine).predict([0, 20, np.nan]) for engine in ("auto", "enumerate"))
    np.testing.assert_allclose(fast.interval(0.95), slow.interval(0.95), rtol=1e-5)
