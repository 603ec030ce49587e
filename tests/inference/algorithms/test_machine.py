"""The exponential and the intrinsics against NumPy's and Python's own arithmetic."""

import math

import numpy as np
from numba import njit

from epicurus.inference.algorithms.machine import LANES, count_shared, fast_exp, fast_log, lowest_bit, popcount


def test_fast_exp_is_right_to_the_last_digits():
    generator = np.random.default_rng(0)
    hardest = (np.arange(-1000, 1000) + 0.5) * math.log(2)  # As far from a power of two as can be.
    x = np.concatenate([generator.uniform(-700, 700, 5000), generator.normal(size=1000), hardest, [-699.999, 700.0]])
    np.testing.assert_allclose([fast_exp(value) for value in x], np.exp(x), rtol=1e-15)
    assert fast_exp(0.0) == 1.0


def test_fast_exp_is_zero_below_its_range():
    assert [fast_exp(x) for x in (-700.0, -745.0, -1e300, -math.inf)] == [0.0] * 4


def test_fast_log_keeps_its_digits_far_from_one_and_near_it():
    x = np.concatenate([np.exp(np.linspace(-700, 700, 2001)), np.linspace(0.5, 2, 2001), 1 + 0.1 ** np.arange(16)])
    np.testing.assert_allclose([fast_log(value) for value in x], np.log(x), rtol=1e-15)


def test_counting_and_finding_bits():
    bits = njit(lambda word: (popcount(word), lowest_bit(word)))
    assert bits(np.uint64(0)) == (0, 64)
    for word in (1, 0b101000, 2**40 + 2**33, 2**63, 2**64 - 1):
        assert bits(np.uint64(word)) == (word.bit_count(), (word & -word).bit_length() - 1)


def test_count_shared_fills_only_its_lanes():
    words = np.random.default_rng(1).integers(2**64, size=(6, LANES + 5), dtype=np.uint64)
    out = np.full(LANES + 2, -1, np.int32)
    njit(lambda words, out: count_shared(words, 1, 5, 2, 3, out, 1))(words, out)
    expected = [sum(int(row[2] & row[3 + lane]).bit_count() for row in words[1:5]) for lane in range(LANES)]
    assert out.tolist() == [-1, *expected, -1]
