"""Hsu's prototypes (Eq. 1-3): dense and diverse patches of a class, and their vote."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from glioma_client.learning.graph import unit_length
from glioma_common.answers import Answer, most_voted
from glioma_common.arrays import Array

# Similarities in memory at once. One class can have 40,000 patches, and so 1.6e9 pairs.
_BLOCK_VALUES = 2**24
_NEIGHBOURS, _ABOVE_CHANCE = 10, 0.25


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


def _blocks(count: int, columns: int | None = None) -> Iterator[slice]:
    rows = max(1, _BLOCK_VALUES // (columns or count))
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


def common_to_all(patches: Array, patients: Array, labels: Array, chosen: list[int]) -> Array:
    """Ours: are a chosen patch's nearest patches, in other patients, hardly more of its own class
    than chance would have it? Each class is weighted by one over its size.
    """
    sizes = np.bincount(labels)
    chance = 1 / np.count_nonzero(sizes)
    shares = []
    for block in _blocks(len(chosen), len(patches)):
        for patch, similarity in zip(
            chosen[block], patches[chosen[block]] @ patches.T, strict=True
        ):
            others = np.flatnonzero(patients != patients[patch])
            count = min(_NEIGHBOURS, len(others))
            nearest = labels[others[np.argpartition(-similarity[others], count - 1)[:count]]]
            shares.append(np.average(nearest == labels[patch], weights=1 / sizes[nearest]))
    return np.array(shares) < chance + _ABOVE_CHANCE * (1 - chance)


def cosines(features: Array, means: Array, counts: Sequence[int]) -> Array:
    """[patch, class, and last irrelevant]: the mean cosine to the prototypes of each.

    That is the dot product with `means`, the mean of their unit vectors.
    """
    return np.where(np.asarray(counts) > 0, unit_length(features) @ means.T, -np.inf)


def vote(cosines: Array, pseudo_votes: float) -> Answer:
    """Each patch votes for its nearest class. Irrelevant ones do not, unless there is no other."""
    relevant = cosines.argmax(1) < cosines.shape[1] - 1
    voters = cosines[relevant if relevant.any() else slice(None), :-1]
    votes = np.bincount(voters.argmax(1), minlength=voters.shape[1]) + pseudo_votes
    return Answer(votes / votes.sum(), most_voted(votes, tie_break=voters.mean(0)))
