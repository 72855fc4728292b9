"""Hsu's prototypes (Eq. 1-3): dense and diverse patches of a class, and their vote."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from glioma_common.answers import Answer, most_voted
from glioma_common.arrays import Array

# Similarities in memory at once. One class can have 40,000 patches, and so 1.6e9 pairs.
_BLOCK_VALUES = 2**24


def unit_length(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12))


def select_prototypes(
    patches: Array, patients: Array, *, quota: int, per_patient: int, diversity: float
) -> list[int]:
    """In order of density, the unit-length `patches` that are unlike every denser one."""
    chosen: list[int] = []
    taken: Counter[int] = Counter()
    for patch, distance in _diversities(patches, _by_density(patches)):
        # The densest patch always stands, as in the paper.
        if (distance > diversity or not chosen) and taken[patients[patch]] < per_patient:
            chosen.append(patch)
            taken[patients[patch]] += 1
            if len(chosen) == quota:
                break
    return chosen


def without_majority(patches: Array, patients: Array, chosen: list[int]) -> list[int]:
    """Let no patient supply over half, or the sum would be nearly that patient's own vector.

    Patients who have no prototype first add their most typical patch. Then the excess is dropped.
    """
    ((leader, most),) = Counter(patients[chosen].tolist()).most_common(1)
    if 2 * most <= len(chosen):
        return chosen
    typical = np.argsort(-(patches @ patches.mean(0)), kind="stable")
    _, firsts = np.unique(patients[typical], return_index=True)
    added = [p for p in typical[np.sort(firsts)].tolist() if patients[p] not in patients[chosen]]
    others = [patch for patch in chosen if patients[patch] != leader] + added[:most]
    return [patch for patch in chosen if patients[patch] == leader][: len(others)] + others


def _blocks(count: int) -> Iterator[slice]:
    rows = max(1, _BLOCK_VALUES // count)
    return (slice(start, min(start + rows, count)) for start in range(0, count, rows))


def _by_density(patches: Array) -> Array:
    """Density is the number of patches more similar than the mean similarity. Ties keep order."""
    mean_similarity = np.square(patches.mean(0, dtype=np.float64)).sum()
    density = [
        np.count_nonzero(patches[block] @ patches.T > mean_similarity, axis=1)
        for block in _blocks(len(patches))
    ]
    return np.argsort(-np.concatenate(density), kind="stable")


def _diversities(patches: Array, order: Array) -> Iterator[tuple[int, float]]:
    """Each patch in `order`, with one minus its greatest similarity to an earlier one."""
    for block in _blocks(len(order)):
        similarity = patches[order[block]] @ patches[order[: block.stop]].T
        earlier = np.tri(len(similarity), block.stop, k=block.start - 1, dtype=bool)
        nearest = similarity.max(1, where=earlier, initial=-1)
        yield from zip(order[block].tolist(), (1 - nearest).tolist(), strict=True)


def vote(features: Array, means: Array, counts: Sequence[int], pseudo_votes: float) -> Answer:
    """Each patch votes for the class whose prototypes have the highest mean cosine to it.

    That mean is the dot product with `means`, the mean of the class's unit vectors.
    """
    cosines = np.where(np.asarray(counts) > 0, unit_length(features) @ means.T, -np.inf)
    votes = np.bincount(cosines.argmax(1), minlength=len(means)) + pseudo_votes
    return Answer(votes / votes.sum(), most_voted(votes, tie_break=cosines.mean(0)))
