"""Curves: speed against hmmlearn, bayesian-changepoint and venn-abers, and accuracy against isotonic regression.

Usage: python curves.py [speed | quality]

Each contender is a function that prepares its data and returns the work to time. It imports its own library, so that
the process that measures it loads no other.
"""

import sys
from functools import partial

import numpy as np
from harness import measure
from scipy import special

LEVELS = np.linspace(-10, 10, 200)
STEP = 0.3
SD = 0.5
OUTLIER = 60
BREAK_RATE = 0.005
SEEDS = 50
ROUNDING = 1e-12

TRUE_CURVES = {
    "sigmoid": lambda x: special.expit(10 * x - 5),
    "staircase": lambda x: np.array([0.1, 0.35, 0.65, 0.9])[np.minimum(4 * x, 3).astype(int)],
    "nearly flat": lambda x: 0.02 + 0.1 * x,
}


def walk(outlier):
    y = 6 * np.sin(np.arange(10_000) / 300) + np.random.default_rng(0).normal(0, SD, 10_000)
    y[5000] += outlier
    return y


def chain_ours(outlier):
    import epicurus as ep

    model = ep.Model(ep.Smooth(LEVELS), ep.priors.RandomWalk(STEP), ep.likelihoods.Normal(SD))
    y = walk(outlier)

    def work():
        posterior = ep.infer(model, np.arange(len(y)), y)
        return posterior.log_evidence.item(), posterior.marginals().to_numpy() @ LEVELS

    return work


def chain_hmmlearn(outlier, implementation):
    """Its rows of transitions are normalised one by one, which differs from our prior only at the outermost levels."""
    from hmmlearn.hmm import GaussianHMM

    y = walk(outlier)[:, None]
    model = GaussianHMM(len(LEVELS), implementation=implementation)
    model.startprob_ = np.full(len(LEVELS), 1 / len(LEVELS))
    model.transmat_ = special.softmax(-(((LEVELS - LEVELS[:, None]) / STEP) ** 2) / 2, axis=1)
    model.means_ = LEVELS[:, None]
    model.covars_ = np.full((len(LEVELS), 1), SD**2)

    def work():
        try:
            log_evidence, marginals = model.score_samples(y)
        except ValueError:
            return None
        return log_evidence, marginals @ LEVELS

    return work


def steps(rows):
    random = np.random.default_rng(0)
    return random.normal(0, 2, 10).repeat(rows // 10) + random.normal(size=rows)


def segments_ours(rows, fixed=True):
    import epicurus as ep

    likelihood = ep.likelihoods.Normal(location=0, scale=1, strength=1, shape=2, rate=1)
    model = ep.Model(ep.Segments(), ep.priors.Jumps(BREAK_RATE), likelihood) if fixed else ep.Model(ep.Segments())
    y = steps(rows)
    return lambda: ep.infer(model, np.arange(rows), y, progress=False).marginals().to_numpy()


def segments_peer(rows):
    import torch
    from bayesian_changepoint_detection.bayesian_models import offline_changepoint_detection
    from bayesian_changepoint_detection.offline_likelihoods import StudentT
    from bayesian_changepoint_detection.priors import geometric_prior

    y = torch.from_numpy(steps(rows))
    lengths = partial(geometric_prior, p=BREAK_RATE)
    return lambda: offline_changepoint_detection(y, lengths, StudentT(alpha0=2.0))[2].exp().sum(0).numpy()


def scores(rows):
    random = np.random.default_rng(0)
    x = random.random(rows)
    return x, random.random(rows) < special.expit(8 * x - 4)


def monotone_ours(rows):
    import epicurus as ep

    x, y = scores(rows)
    return lambda: ep.infer(ep.Model(ep.Monotone()), x, y).predict(x).probs[:, 1].numpy()


def monotone_venn_abers(rows):
    from venn_abers import VennAbers

    x, y = scores(rows)

    def work():
        calibrator = VennAbers()
        pairs = np.column_stack([1 - x, x])
        calibrator.fit(pairs, y.astype(int))
        return calibrator.predict_proba(pairs)[0][:, 1]

    return work


def race(title, ours, name, peer):
    print(f"{title}: {ours}; {name} {peer.seconds:.3g} s; ratio {peer.seconds / ours.seconds:.1f}", flush=True)


def chain_speed():
    ours = measure(chain_ours, 0)
    peer = measure(chain_hmmlearn, 0, "scaling")
    race("Chain, 10,000 × 200", ours, "hmmlearn", peer)
    (_, our_mean), (_, peer_mean) = ours.answer, peer.answer
    np.testing.assert_allclose(our_mean, peer_mean, atol=1e-6)

    ours = measure(chain_ours, OUTLIER)
    scaled = measure(chain_hmmlearn, OUTLIER, "scaling", repeats=0)
    logs = measure(chain_hmmlearn, OUTLIER, "log", repeats=0)
    print(f"  with an outlier: {ours}; scaling fails: {scaled.answer is None}; log mode {logs.seconds:.3g} s")
    (_, our_mean), (_, peer_mean) = ours.answer, logs.answer
    print(f"  largest difference from log mode in the mean: {abs(our_mean - peer_mean).max():.1e}")


def segments_speed():
    ours = measure(segments_ours, 2000)
    peer = measure(segments_peer, 2000, repeats=0)
    race("Change points, 2,000 rows", ours, "bayesian-changepoint", peer)
    print(f"  largest difference in the probability of a break: {abs(ours.answer - peer.answer).max():.1e}")
    print(f"Change points at the defaults, 20,000 rows: {measure(segments_ours, 20_000, False, repeats=0)}")


def monotone_speed():
    ours = measure(monotone_ours, 100_000)
    peer = measure(monotone_venn_abers, 100_000)
    race("Monotone, 100,000 rows", ours, "venn-abers", peer)
    assert abs(ours.answer - peer.answer).mean() < 0.01


def speed():
    chain_speed()
    segments_speed()
    monotone_speed()


def accuracy():
    """The mean squared error of `Monotone` and of isotonic regression, both told that the known curves rise."""
    from sklearn.isotonic import IsotonicRegression

    import epicurus as ep

    model = ep.Model(ep.Monotone(direction="increasing"))
    grid = np.linspace(0, 1, 401)
    ratios = []
    extreme = 1.0
    print("| Curve | Rows | Isotonic | Ours | Ratio |\n|---|---|---|---|---|")
    for name, curve in TRUE_CURVES.items():
        for rows in (100, 1000):
            errors = []
            for random in map(np.random.default_rng, range(SEEDS)):
                x = random.random(rows)
                y = random.random(rows) < curve(x)
                ours = ep.infer(model, x, y).predict(grid).probs[:, 1].numpy()
                isotonic = IsotonicRegression(out_of_bounds="clip").fit(x, y).predict(grid)
                errors.append([np.mean((fit - curve(grid)) ** 2) for fit in (isotonic, ours)])
                extreme = min(extreme, ours.min(), 1 - ours.max())
            isotonic_error, our_error = np.mean(errors, 0)
            ratios.append(our_error / isotonic_error)
            print(f"| {name} | {rows} | {isotonic_error:.5f} | {our_error:.5f} | {ratios[-1]:.2f} |", flush=True)
    print(f"Mean ratio {np.mean(ratios):.2f}; the prediction nearest to 0 or 1 is {extreme:.1e} from it")


def coverage():
    """How often the bands hold a curve that was drawn from the prior."""
    import epicurus as ep

    x = np.linspace(0, 1, 100)
    checked = slice(None, None, 10)
    random = np.random.default_rng(0)
    for space in (ep.Monotone(direction="increasing"), ep.Smooth(), ep.Segments()):
        model = ep.Model(space, None, ep.likelihoods.Bernoulli())
        covered = []
        for h in ep.infer(model, x, x > 0.5).after(0).sample(4 * SEEDS, seed=0):
            if isinstance(space, ep.Segments):  # h has only the breaks, so each segment's level is drawn here.
                truth = random.random(len(x))[np.searchsorted(h.definition["after"], x)]
            else:
                truth = h.predict(x).probs[:, 1].numpy()
            bands = ep.infer(model, x, random.random(len(x)) < truth).bands(x[checked])
            covered.append(
                (bands["lower"] - ROUNDING <= truth[checked]) & (truth[checked] <= bands["upper"] + ROUNDING)
            )
        print(f"90% bands of {space} cover {np.mean(covered):.3f} of curves drawn from the prior", flush=True)


def quality():
    accuracy()
    coverage()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "quality"]:
        {"speed": speed, "quality": quality}[part]()
