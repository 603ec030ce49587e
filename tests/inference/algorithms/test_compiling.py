"""Large tuples, read-only arrays and functions that are called by name all behave as they do in Python."""

import gc
import sys
from typing import NamedTuple

import numpy as np
import pytest

from epicurus.inference.algorithms.machine import kernel, step
from epicurus.inference.algorithms.machine.bundles import Bundle


class Line(NamedTuple):
    slope: float
    flipped: bool


class Room(NamedTuple):
    first: np.ndarray
    second: np.ndarray


class Everything(NamedTuple):
    flag: bool
    table: np.ndarray
    line: Line
    small: np.int8
    nothing: None
    strided: np.ndarray
    rooms: Room
    more: Room
    yet_more: Room


def everything():
    rooms = (Room(np.full(3, 1.0 + i), np.arange(i, i + 3)) for i in range(3))
    table = np.arange(12.0).reshape(3, 4)
    return Everything(True, table, Line(0.5, False), np.int8(-3), None, np.arange(10)[::-2], *rooms)


@step
def add_to(room, amount):
    first, second = room
    for i in range(len(first)):
        first[i] += amount * second[i]


@kernel
def use(given):
    add_to(given.more, given.line.slope)
    total = given.table[2, 1] + given.strided[1] * given.small + given[-1].second[2]
    return total if given.flag and not given.line.flipped else 0.0, given.table[1]


def test_a_bundle_is_read_and_written_as_in_python():
    ours, pythons = everything(), everything()
    assert use(ours)[0] == use.py_func(pythons)[0] == 9 - 21 + 4
    assert ours.more.first.tolist() == pythons.more.first.tolist() == [2.5, 3, 3.5]
    assert isinstance(use.signatures[0][0], Bundle)


def test_a_view_keeps_a_bundles_array_alive_and_nothing_else_does():
    given = everything()
    before = sys.getrefcount(given.table), sys.getrefcount(given.strided)
    _, view = use(given)
    during = sys.getrefcount(given.table), sys.getrefcount(given.strided)
    assert view.tolist() == [4, 5, 6, 7]
    del view
    after = sys.getrefcount(given.table), sys.getrefcount(given.strided)
    assert during == (before[0] + 1, before[1])
    assert after == before


@kernel
def total_of(plain, room, given):
    return plain[0] + room.first[1] + given.table[0, 1]


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_read_only_arrays_are_not_compiled_for(order):
    for is_writable in order:
        given = everything()
        plain = np.ones(2)
        for array in (plain, given.rooms.first, given.table):
            array.flags.writeable = is_writable
        assert total_of(plain, given.rooms, given) == 3
    assert len(total_of.signatures) == 1


@pytest.mark.parametrize("is_collecting", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_collecting):
    gc.enable() if is_collecting else gc.disable()
    try:
        assert kernel(lambda x: x + is_collecting)(1) == 1 + is_collecting
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()
