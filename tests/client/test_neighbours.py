import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glioma_client.learning.neighbours import nearest_neighbours


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def assert_equals_brute_force(vectors, groups, k, **options):
    """Compares similarities, since tied neighbours may come in any order."""
    found = nearest_neighbours(vectors, groups, k, **options)
    similarities = vectors.astype(np.float64) @ vectors.T
    similarities[groups[:, None] == groups] = -np.inf
    # The padding is also what index -1 points at.
    padded = np.pad(similarities, [(0, 0), (0, k)], constant_values=-np.inf)
    expected = -np.sort(-padded, axis=1)[:, :k]
    np.testing.assert_allclose(found.similarities, expected, atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(padded, found.indices, 1), expected, atol=1e-6)
    np.testing.assert_array_equal(found.indices == -1, np.isinf(expected))
    ordered = np.sort(found.indices, axis=1)
    assert not ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any()


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(1, 120),
    width=st.integers(1, 12),
    group_count=st.integers(1, 30),
    k=st.integers(1, 12),
    tile_side=st.sampled_from([7, 16, 50, 200]),
)
def test_neighbours_equal_brute_force(seed, rows, width, group_count, k, tile_side):
    random = np.random.default_rng(seed)
    vectors = unit(random.normal(size=(rows, width)))
    groups = random.integers(group_count, size=rows)
    assert_equals_brute_force(vectors, groups, k, tile_side=tile_side)


def test_sorted_data_over_more_than_one_default_tile():
    angles = np.linspace(0, 3, 1900)
    vectors = unit(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert_equals_brute_force(vectors, np.arange(1900) // 9, 10)


def test_identical_vectors_give_distinct_neighbours():
    assert_equals_brute_force(unit(np.ones((90, 4))), np.arange(90) // 3, 5, tile_side=32)


def test_one_group_holding_nearly_every_row():
    vectors = unit(np.random.default_rng(0).normal(size=(100, 8)))
    assert_equals_brute_force(vectors, (np.arange(100) < 3).astype(int), 5, tile_side=32)


def test_no_rows():
    found = nearest_neighbours(np.zeros((0, 4), np.float32), np.zeros(0, int), 3)
    assert found.indices.shape == found.similarities.shape == (0, 3)


def test_fewer_than_one_neighbour_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        nearest_neighbours(unit(np.ones((2, 2))), np.arange(2), 0)
