"""Passes over a slice of a table of hypotheses × inputs. `start` is the number of the slice's first hypothesis."""

from functools import partial

import numpy as np

from epicurus.inference.algorithms.machine import kernel


@kernel
def products(table: np.ndarray, start: int, vector: np.ndarray) -> np.ndarray:
    """table @ vector, for a table of zeros and ones."""
    result = np.empty(len(table), np.int32)
    for h in range(len(table)):
        total = np.int32(0)
        for j in range(table.shape[1]):
            total = np.int32(total + (vector[j] if table[h, j] else np.int32(0)))
        result[h] = total
    return result


@kernel
def weighted_sums(table: np.ndarray, start: int, weights: np.ndarray) -> np.ndarray:
    """weights @ (1 - table) and weights @ table. Neither is found by subtraction, so zeros stay exact."""
    no, yes = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for h in range(len(table)):
        weight = weights[start + h]
        if weight > 0:
            for j in range(table.shape[1]):
                value = np.float64(table[h, j])
                no[j] += weight * (1.0 - value)
                yes[j] += weight * value
    return np.stack((no, yes))


@partial(kernel, fastmath={"reassoc"})
def _product(factors: np.ndarray) -> float:
    product = 1.0
    for i in range(len(factors)):
        product *= factors[i]
    return product


@kernel
def log_products(
    table: np.ndarray, start: int, columns: np.ndarray | None, offset: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """Σ_i log(offset_i + slope_i · table[h, columns_i]), with None for all the columns in order.

    Factors are multiplied 256 at a time, which saves most logarithms. None is above 1, so a product that has not
    underflowed is accurate, and one that has is done again term by term.
    """
    result, factors = np.zeros(len(table)), np.empty(len(offset))
    for h in range(len(table)):
        row = table[h]
        for i in range(len(factors)):
            factors[i] = offset[i] + slope[i] * (row[i] if columns is None else row[columns[i]])
        for first in range(0, len(factors), 256):
            some = factors[first : first + 256]
            product = _product(some)
            result[h] += np.log(product) if product > 1e-290 else np.log(some).sum()
    return result
