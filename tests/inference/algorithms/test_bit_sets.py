"""Packed bits against sums of powers of two."""

import numpy as np
import pytest

from epicurus.inference.algorithms.bit_sets import as_int, pack


def number(flags):
    return sum(2**i for i, flag in enumerate(flags) if flag)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "members"), [(0, 5), (3, 0), (3, 1), (3, 63), (3, 64), (3, 65), (3, 200)])
def test_member_i_is_bit_i(rows, members, order):
    flags = np.asarray(np.random.default_rng(members).random((rows, members)) < 0.5, order=order)
    starts = range(0, members, 64)
    words = pack(flags)
    assert words.dtype == np.uint64
    assert words.shape == (rows, len(starts))
    assert words.tolist() == [[number(row[start : start + 64]) for start in starts] for row in flags]
    assert [as_int(row) for row in flags] == [number(row) for row in flags]
