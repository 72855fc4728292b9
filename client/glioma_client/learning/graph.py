"""The affinity graph over one site's slices (Ge et al. 2020, Eq. 1)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from glioma_client.learning.neighbours import nearest_neighbours

# A squared distance below this may be nothing but the rounding of a float32 dot product.
ROUNDING_NOISE = 4e-6


class _Edges(NamedTuple):
    sources: NDArray[np.intp]
    targets: NDArray[np.intp]
    squared_distances: NDArray[np.float64]


def build_graph(
    features: NDArray[np.floating],
    patients: NDArray[np.integer],
    *,
    neighbours: int,
    families: NDArray[np.integer] | None = None,
) -> sparse.csr_array:
    """W = (A + A')/2, where a_ij = exp(-|z_i - z_j|^2 / (2 sigma^2)) if i is joined to j (Eq. 1).

    `features` is [slices, d] and z is its rows at unit length; `patients` gives each slice's
    patient, from 0. A slice is joined to its `neighbours` nearest slices of other patients, and
    to all other slices of its own. Searched together, its own would fill the list and leave each
    patient an island. Sigma is the median distance to those neighbours.

    Patients with the same value in `families`, such as a synthetic patient and its source, are not
    joined. A zero vector resembles nothing, so it is joined only within its patient.
    """
    _check(features, patients, families)
    vectors = unit_length(features)
    groups = patients if families is None else families[patients]
    between = _edges_between_groups(vectors, groups, neighbours)
    sources, targets, squared_distances = (
        np.concatenate(parts)
        for parts in zip(between, *_edges_within_patients(vectors, patients), strict=True)
    )
    weights = np.exp(-squared_distances / (2 * _sigma(between.squared_distances) ** 2))
    affinity = sparse.csr_array((weights, (sources, targets)), shape=(len(vectors), len(vectors)))
    return (affinity + affinity.T) / 2


def _check(
    features: NDArray[np.floating],
    patients: NDArray[np.integer],
    families: NDArray[np.integer] | None,
) -> None:
    if features.ndim != 2 or patients.shape != (len(features),):
        raise ValueError(
            f"Expected features [slices, d] and patients [slices], "
            f"not {features.shape} and {patients.shape}."
        )
    if not np.isfinite(features).all():
        raise ValueError("The features must be finite.")
    if (patients < 0).any():
        raise ValueError("Patients must be numbered from 0.")
    if families is not None and (patients >= len(families)).any():
        raise ValueError("Every patient needs a family.")


def unit_length(features: NDArray[np.floating]) -> NDArray[np.float32]:
    # Summed in float64, where the squares of float32 values neither overflow nor vanish.
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features, dtype=np.float64))
    vectors = np.empty(features.shape, np.float32)
    np.divide(features, np.where(lengths > 0, lengths, 1)[:, None], out=vectors)
    return vectors


def _edges_between_groups(
    vectors: NDArray[np.float32], groups: NDArray[np.integer], neighbours: int
) -> _Edges:
    usable = np.flatnonzero(vectors.any(axis=1))
    nearest = nearest_neighbours(vectors[usable], groups[usable], neighbours)
    found = nearest.indices >= 0
    return _Edges(
        usable[np.nonzero(found)[0]],
        usable[nearest.indices[found]],
        _squared_distances(nearest.similarities[found]),
    )


def _edges_within_patients(
    vectors: NDArray[np.float32], patients: NDArray[np.integer]
) -> Iterator[_Edges]:
    """Every ordered pair of a patient's slices, in one batch per slice count."""
    by_patient = np.argsort(patients, kind="stable")
    slice_counts = np.bincount(patients)[patients[by_patient]]
    for count in np.unique(slice_counts):
        slices = by_patient[slice_counts == count].reshape(-1, count)
        stacks = vectors[slices]
        similarities = stacks @ stacks.transpose(0, 2, 1)
        first, second = np.nonzero(~np.eye(count, dtype=bool))
        yield _Edges(
            slices[:, first].ravel(),
            slices[:, second].ravel(),
            _squared_distances(similarities[:, first, second].ravel()),
        )


def _squared_distances(similarities: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.maximum(2 - 2 * similarities.astype(np.float64), 0)


def _sigma(squared_distances: NDArray[np.float64]) -> float:
    """The median distance. Duplicates are left out: they could make it 0 and cut all the rest."""
    distinct = squared_distances[squared_distances > ROUNDING_NOISE]
    return float(np.median(np.sqrt(distinct))) if len(distinct) else 1.0
