"""The transforms of subset tables against their definitions."""

import numpy as np
import pytest
import torch
from scipy import special

from epicurus.inference.algorithms.subset_tables import additive, halves, items_of, log_determinants, sizes, zeta

pytestmark = pytest.mark.parametrize("items", [0, 1, 5])


def subsets(items):
    return [{item for item in range(items) if index >> item & 1} for index in range(2**items)]


def test_halves_pair_each_subset_with_itself_and_one_more_item(items):
    table = torch.arange(2**items)
    assert items_of(table) == range(items)
    for item in range(items):
        without, within = halves(table, item)
        assert without.flatten().tolist() == [i for i, subset in enumerate(subsets(items)) if item not in subset]
        assert torch.equal(within, without + 2**item)


def test_sums_over_items(items):
    absent, present = np.random.default_rng(0).normal(size=(2, items))
    absent[:1] = -np.inf
    expected = [sum(present[i] if i in subset else absent[i] for i in range(items)) for subset in subsets(items)]
    np.testing.assert_allclose(additive(torch.from_numpy(absent), torch.from_numpy(present)), expected)
    assert sizes(items).tolist() == [len(subset) for subset in subsets(items)]


@pytest.mark.parametrize("supersets", [False, True])
@pytest.mark.parametrize(
    ("combine", "reduce"), [(torch.add, np.sum), (torch.maximum, np.max), (torch.logaddexp, special.logsumexp)]
)
def test_zeta(items, supersets, combine, reduce):
    values = np.random.default_rng(1).normal(size=(2, 2**items))
    values[1, 1::3] = -np.inf
    related = set.issuperset if supersets else set.issubset
    masks = [[related(other, subset) for other in subsets(items)] for subset in subsets(items)]
    table = torch.tensor(values)
    assert zeta(table, combine, supersets) is table
    np.testing.assert_allclose(table, [[reduce(row[mask]) for mask in masks] for row in values])


def test_log_determinants(items):
    data = np.random.default_rng(2).normal(size=(20, items))
    matrix = data.T @ data
    expected = [np.linalg.slogdet(matrix[list(subset)][:, list(subset)])[1] for subset in subsets(items)]
    np.testing.assert_allclose(log_determinants(torch.from_numpy(matrix)), expected)
