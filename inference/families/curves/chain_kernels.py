"""The forward pass along a chain of levels. The backward pass is the same on the chain reversed."""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, kernel, step

SMALLEST, LIFT = -680.0, 2.0**496
"""Scaled terms below exp(SMALLEST) are dropped and the rest lifted, so that no product is denormal or infinite."""


@step
def _best(source: np.ndarray, logs: np.ndarray, start: int, stride: int, out: np.ndarray) -> None:
    """out[c] = max_a source[a] + logs[start - a · stride + c]."""
    for c in range(len(out)):
        out[c] = -np.inf
    for a in range(len(source)):
        row, value = logs[start - a * stride :], source[a]
        for c in range(len(out) if value > -np.inf else 0):
            out[c] = value + row[c] if value + row[c] > out[c] else out[c]


@step
def _total(
    source: np.ndarray,
    logs: np.ndarray,
    weights: np.ndarray,
    start: int,
    stride: int,
    out: np.ndarray,
    room: np.ndarray,
) -> None:
    """The same with a log sum. It is a scaled product, and sums that come out too small to trust are done again."""
    size, peak, scaled, exact = len(source), -1e300, room[0], room[1]
    for a in range(size):
        peak = max(peak, source[a])
    for a in range(size):
        scaled[a], out[a] = LIFT * fast_exp(source[a] - peak) if source[a] - peak > SMALLEST else 0.0, 0.0
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        w0, w1, w2, w3 = scaled[a], scaled[a + 1], scaled[a + 2], scaled[a + 3]  # Zero past the end.
        r0, r1 = weights[start - a * stride :], weights[start - b * stride :]
        r2, r3 = weights[start - c * stride :], weights[start - d * stride :]
        for i in range(size if w0 + w1 + w2 + w3 > 0 else 0):
            out[i] += w0 * r0[i] + w1 * r1[i] + w2 * r2[i] + w3 * r3[i]
    first = 0
    while first < size:
        last = first
        while last < size and out[last] < 1e-275 * LIFT**2:
            last += 1
        if last == first:
            out[first], first = peak + np.log(out[first] / LIFT**2), first + 1
            continue
        some = out[first:last]
        _best(source, logs, start + first, stride, some)
        for i in range(len(some)):
            some[i], exact[i] = max(some[i], -1e300), 0.0
        for a in range(size):
            row, value, felt = logs[start + first - a * stride :], source[a], 0
            for i in range(len(some)):
                felt += value + row[i] - some[i] > -50.0
            for i in range(len(some) if felt else 0):
                exact[i] += fast_exp(value + row[i] - some[i])
        for i in range(len(some)):
            some[i] += np.log(exact[i])
        first = last


@kernel
def forward(
    emissions: np.ndarray, logs: np.ndarray, weights: np.ndarray, which: np.ndarray, order: int, best: bool
) -> np.ndarray:
    """The log total, or best, of all that comes before each state: knots × 1 × levels, or × levels for order 2.

    A state is the last `order` levels, whose own emissions are left out. Step k has the table `logs[which[k]]`, by rise
    (or for order 2, by the last two rises), and `weights` holds LIFT times its exponentials. No log is above 0.
    """
    knots, size = emissions.shape
    messages, width = np.zeros((knots, size if order == 2 else 1, size)), 2 * size - 1
    source, room = np.empty(size), np.zeros((2, size + 4))
    for k in range(order, knots):
        table = which[k - order]
        for middle in range(messages.shape[1]):
            for a in range(size):
                source[a] = emissions[k - order, a] + (
                    messages[k - 1, a, middle] if order == 2 else messages[k - 1, 0, a]
                )
            start, stride = ((middle + size - 1) * width + size - 1 - middle, width) if order == 2 else (size - 1, 1)
            if best:
                _best(source, logs[table], start, stride, messages[k, middle])
            else:
                _total(source, logs[table], weights[table], start, stride, messages[k, middle], room)
    return messages
