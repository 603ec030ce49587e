"""The kernels of `polynomials`. `times` and `offsets` are those of `Monomials`."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import kernel, step

from ..kernels.batches import Moments, fill_moments
from ..kernels.layout import INVALID, Groups, Scratch, Training
from ..kernels.leaves import Chances, fill_chances
from ..kernels.rows.averages import Quadratics, Request, fill_quadratics
from ..kernels.rows.routes import Arrivals, Edges
from ..kernels.scoring import open_cell
from .monomials import NO_TEST, ONE, ZERO


@step
def multiply_edges(
    edges: Edges, above: Arrivals, times: np.ndarray, totals: np.ndarray, touched: np.ndarray, out: Arrivals
) -> None:
    """`follow_edges` for all rows at once. The entries of `Arrivals` are then monomials with their coefficients.

        mass(cell) = Σ over the edges into the cell of chance(edge) · mass(parent) · (the test, or 1 - the test)

    `totals` is zeros by monomial, and `touched` has room for all the terms of one cell.
    """
    filled = 0
    for cell in range(len(edges.starts) - 1):
        count = 0
        for edge in range(edges.starts[cell], edges.starts[cell + 1]):
            parent = edges.parents[edge]
            test = np.uint64(edges.branches[edge] >> 1)
            fails = edges.branches[edge] & 1
            for entry in range(np.uint64(above.starts[parent]), np.uint64(above.starts[parent + 1])):
                monomial = above.rows[entry]
                flow = above.masses[entry] * edges.chances[edge]
                product = np.uint32(times[monomial, test])
                touched[np.uint64(count)] = product
                count += totals[product] == 0
                totals[product] += -flow if fails else flow
                if fails:
                    touched[np.uint64(count)] = monomial
                    count += totals[monomial] == 0
                    totals[monomial] += flow
        totals[ZERO] = 0.0
        for i in range(count):  # A monomial that is listed twice has been cleared by its second turn.
            monomial = touched[i]
            out.rows[np.uint64(filled)] = monomial
            out.masses[np.uint64(filled)] = totals[monomial]
            filled += totals[monomial] != 0
            totals[monomial] = 0.0
        out.starts[cell + 1] = filled


class Terms(NamedTuple):
    """The share of each group of the open cell, as a sum of terms weight · test. The last term is the constant 1."""

    group: np.ndarray
    test: np.ndarray
    weight: np.ndarray
    products: np.ndarray  # For each term and each earlier one: their coefficient in a quadratic.


def new_terms(tests: int, levels: int) -> Terms:
    most = 2 * tests + 1
    products = most * most // 2 if levels > 1 else most
    return Terms(np.zeros(most, np.uint64), np.zeros(most, np.uint64), np.zeros(most), np.empty(products))


@step
def _list_terms(groups: int, grouped: Groups, terms: Terms) -> int:
    """Fill `terms` but for their products, and count those before the last. Some tests give 1 - test to the share."""
    always = len(grouped.side_of_test)
    count = 0
    for test in range(always if groups else 0):
        side = grouped.side_of_test[test]
        if side == INVALID:
            continue
        opposite = side >= groups
        group = side - groups if opposite else side
        share = 1 / grouped.members[group]
        if opposite:
            terms.group[count], terms.test[count], terms.weight[count] = group, always, share
            count += 1
        terms.group[count], terms.test[count], terms.weight[count] = group, test, -share if opposite else share
        count += 1
    terms.test[count] = always
    return count


@step
def _multiply_terms(count: int, first: int, linear: np.ndarray, cross: np.ndarray, terms: Terms) -> None:
    """Fill `products` for the terms from `first` on. `cross` is zero but below its diagonal."""
    group, _, weight, products = terms
    place = np.uint64(0)
    for i in range(np.uint64(first), np.uint64(count)):
        for j in range(i):
            products[place + j] = weight[i] * weight[j] * cross[max(group[i], group[j]), min(group[i], group[j])]
        place += i
    for j in range(np.uint64(count)):
        products[place + j] = weight[j] * linear[group[j]]


@step
def _add_products(
    count: int, first: int, terms: Terms, monomial: int, coefficient: float, times: np.ndarray, polynomial: np.ndarray
) -> None:
    """Add coefficient · monomial · Σ products."""
    tests, products = terms.test, terms.products
    place = np.uint64(0)
    for i in range(np.uint64(first), np.uint64(count + 1)):
        partial = np.uint64(times[monomial, tests[i]])
        if partial != ZERO:
            for j in range(i):
                polynomial[np.uint32(times[partial, tests[j]])] += coefficient * products[place + j]
        place += i


@kernel
def add_polynomials(
    cells: np.ndarray,
    masses: Arrivals,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    request: Request,
    moments: Moments,
    quadratics: Quadratics,
    terms: Terms,
    times: np.ndarray,
    polynomials: np.ndarray,
) -> None:
    """Add Σ_cells mass(cell) · (the cell's quadratic) to `polynomials`, which is averages × monomials."""
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_chances(groups, levels, prior, training.logs, scratch, chances)
        fill_moments(scratch.by_row, training, groups, levels, scratch, moments)
        fill_quadratics(groups, request, scratch, chances, moments, quadratics)
        count = _list_terms(groups, scratch.groups, terms)
        first = 0 if levels > 1 else count
        for j in range(len(polynomials)):
            _multiply_terms(count, first, quadratics.linear[j], quadratics.cross[j], terms)
            for entry in range(masses.starts[cell], masses.starts[cell + 1]):
                monomial = masses.rows[entry]
                polynomials[j, monomial] += masses.masses[entry] * quadratics.constants[j]
                _add_products(count, first, terms, monomial, masses.masses[entry], times, polynomials[j])


@step
def evaluate(
    polynomial: np.ndarray, narrowest: np.ndarray, offsets: np.ndarray, room: np.ndarray, values: np.ndarray
) -> None:
    """Fill each row's value of a polynomial that has been gathered. `room` is 3 × more than the open monomials.

    A row's open monomials are listed as they are found, each with the first of its tests that may extend it.
    """
    tests, found, first_later = room[0], room[1], room[2]
    for row in range(len(narrowest)):
        passed = np.uint64(0)
        for column in range(narrowest.shape[1]):
            tests[passed] = narrowest[row, column]
            passed += np.uint64(narrowest[row, column] != NO_TEST)
        value = polynomial[ONE]
        found[0] = ONE
        first_later[0] = 0
        count = 1
        turn = 0
        while turn < count:
            offset = offsets[found[turn]]
            first = np.uint64(first_later[turn])
            turn += 1
            own = 0.0
            for place in range(first, passed):
                own += polynomial[np.uint64(offset + tests[place])]
            value += own
            if first < passed and offset + tests[first] < len(offsets):
                for place in range(first, passed - np.uint64(1)):  # The last test has none after it.
                    found[count] = offset + tests[place]
                    first_later[count] = place + np.uint64(1)
                    count += 1
        values[row] = value
