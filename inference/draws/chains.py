"""How well Markov chains have mixed, as Vehtari and others (2021) define it and ArviZ computes it.

Every function takes chains × draws × quantities, and gives a number for each quantity. It is NaN for chains of under
`FEWEST_DRAWS`.
"""

import numpy as np
import scipy

FEWEST_DRAWS = 4
TAILS = (0.05, 0.95)


def _halves(values: np.ndarray) -> np.ndarray:
    """Each chain as two, so that one which drifts disagrees with itself."""
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]]).astype(float)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    ranks = rankdata(values.reshape(-1, values.shape[-1]), axis=0)
    return scipy.special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(values.shape)


def _is_constant(values: np.ndarray) -> np.ndarray:
    return (values == values[:1, :1]).all((0, 1))


def _effective_size(values: np.ndarray) -> np.ndarray:
    """The autocorrelations are summed in pairs, for as long as those are positive, and never rising (Geyer's rule)."""
    chains, draws, quantities = values.shape
    means = values.mean(1, keepdims=True)
    length = scipy.fft.next_fast_len(2 * draws)
    power = np.abs(scipy.fft.rfft(values - means, length, axis=1)) ** 2
    covariances = scipy.fft.irfft(power.mean(0), length, axis=0)[:draws] / draws
    within = covariances[0] * draws / (draws - 1)
    is_constant = _is_constant(values)
    variance = np.where(is_constant, 1.0, covariances[0] + means[:, 0].var(0, ddof=1))
    correlations = 1 - (within - covariances) / variance
    correlations[0] = 1

    last = max((draws - 3) // 2, 0)
    evens = correlations[0 : 2 * last + 1 : 2]
    pairs = evens + correlations[1 : 2 * last + 2 : 2]
    is_summed = np.logical_and.accumulate(pairs > 0)
    is_summed[last] = False
    end = is_summed.sum(0), np.arange(quantities)
    leftover = np.where(pairs[end] >= 0, evens[end], np.maximum(evens[end], 0))
    time = 2 * (np.minimum.accumulate(pairs) * is_summed).sum(0) - 1 + leftover
    total = chains * draws
    return np.where(is_constant, total, total / np.maximum(time, 1 / np.log10(total)))


def _unknown(values: np.ndarray) -> np.ndarray:
    return np.full(values.shape[-1], np.nan)


def mean_size(values: np.ndarray) -> np.ndarray:
    """How many independent draws would estimate the mean as well."""
    return _unknown(values) if values.shape[1] < FEWEST_DRAWS else _effective_size(_halves(values))


def bulk_size(values: np.ndarray) -> np.ndarray:
    """The same for the ranks, which a long tail does not upset."""
    return _unknown(values) if values.shape[1] < FEWEST_DRAWS else _effective_size(_normal_scores(_halves(values)))


def tail_size(values: np.ndarray) -> np.ndarray:
    """The same for the worse of the two ends of a 90% interval."""
    return np.minimum(*(mean_size(values <= end) for end in np.quantile(values, TAILS, axis=(0, 1))))


def _plain_r_hat(values: np.ndarray) -> np.ndarray:
    draws = values.shape[1]
    between = values.mean(1).var(0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that are stuck at different values give infinity.
        ratio = between / values.var(1, ddof=1).mean(0)
    return np.where(_is_constant(values), np.nan, np.sqrt(ratio + (draws - 1) / draws))


def r_hat(values: np.ndarray) -> np.ndarray:
    """Near 1 if the halves of all the chains agree in their centres and their spreads. A constant has NaN."""
    if values.shape[1] < FEWEST_DRAWS:
        return _unknown(values)
    halves = _halves(values)
    distances = np.abs(halves - np.median(halves, (0, 1)))
    return np.fmax(_plain_r_hat(_normal_scores(halves)), _plain_r_hat(_normal_scores(distances)))
