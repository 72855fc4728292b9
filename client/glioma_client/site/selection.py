"""Choosing this site's share of the prototypes among its patients' patches."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glioma_client.cohort.patient import FEWEST_PATIENTS, Patient
from glioma_client.learning.graph import unit_length
from glioma_client.learning.prototypes import common_to_all, select_prototypes, without_majority
from glioma_client.review.store import Prototype
from glioma_common.arrays import Array, evenly
from glioma_common.requests.prototypes import SelectPrototypes

Space = Callable[[Array], Array]


class _Candidates(NamedTuple):
    vectors: Array
    owners: Array
    """Each one's patient, by position."""
    patches: Array
    """Each one's row among that patient's patches."""


def select_among(
    patients: list[Patient], request: SelectPrototypes, space: Space
) -> tuple[list[Prototype], Array]:
    """The prototypes, and their unit vectors."""
    settings = request.settings
    vectors, owners, patches = _candidates(patients, space, settings.candidates)
    labels = np.array([patient.label for patient in patients])[owners]
    chosen: list[int] = []
    for label, everywhere in enumerate(request.patients_per_class):
        rows = np.flatnonzero(labels == label)
        if (holders := len(np.unique(owners[rows]))) >= FEWEST_PATIENTS:
            quota = round(settings.per_class * holders / max(everywhere, holders))
            own = vectors[rows], owners[rows]
            found = select_prototypes(
                *own,
                quota=max(FEWEST_PATIENTS, quota),
                per_patient=settings.per_patient,
                diversity=settings.diversity,
            )
            chosen += rows[without_majority(*own, found)].tolist()
    proposed = labels[chosen]
    if settings.common_is_irrelevant and chosen:
        common = common_to_all(vectors, owners, labels, chosen)
        irrelevant = len(request.patients_per_class)
        proposed = _with_irrelevant(proposed, owners[chosen], common, irrelevant)
    prototypes = [
        _described(patients[owners[row]], int(patches[row]), int(proposal))
        for row, proposal in zip(chosen, proposed, strict=True)
    ]
    return prototypes, vectors[chosen]


def _candidates(patients: list[Patient], space: Space, most_per_class: int) -> _Candidates:
    """Selection compares all pairs, so a large class gives only some patches of each patient."""
    holders, vectors, patches = Counter(patient.label for patient in patients), [], []
    for patient in patients:
        features = patient.features()
        patches.append(evenly(len(features), max(1, most_per_class // holders[patient.label])))
        vectors.append(unit_length(space(features[patches[-1]])))
    owners = np.repeat(np.arange(len(patients)), [len(rows) for rows in patches])
    return _Candidates(np.concatenate(vectors), owners, np.concatenate(patches))


def _with_irrelevant(labels: Array, owners: Array, common: Array, irrelevant: int) -> Array:
    """Unless a class, or the irrelevant prototypes, would then rest mostly on one patient."""

    def shared(among: Array) -> bool:
        return bool(among.any() and 2 * np.bincount(owners[among]).max() <= among.sum())

    for label in np.unique(labels):
        if not shared((labels == label) & ~common):
            common = common & (labels != label)
    return np.where(common & shared(common), irrelevant, labels)


def _described(patient: Patient, patch: int, proposed: int) -> Prototype:
    """`patch` counts through all of the patient's slides."""
    assert patient.label is not None
    for bag in patient.bags():
        if patch < len(bag.features):
            break
        patch -= len(bag.features)
    return Prototype(
        patient=patient.case.id,
        slide=bag.source,
        patch=patch,
        place=None if bag.places is None else bag.places[patch].tolist(),
        side_px=bag.side_px,
        mpp=patient.case.entry.mpp,
        pictured=bool(patient.intake.slides.encoder),
        label=patient.label,
        proposed=proposed,
    )
