"""This site's prototypes, of which only a sum and a count per class leave."""

import numpy as np

from glioma_client.cohort.patient import FEWEST_PATIENTS, Patient
from glioma_client.learning.graph import unit_length
from glioma_client.learning.prototypes import common_to_all, select_prototypes, without_majority
from glioma_client.predict.members import prototype_space
from glioma_client.review.store import Prototype, Reviews
from glioma_client.site.state import Site
from glioma_common.arrays import Array, Arrays, from_bytes, to_bytes, zeros
from glioma_common.files import write_file
from glioma_common.requests.prototypes import CountReviews, SelectPrototypes, SumPrototypes
from glioma_common.terminal import say

VECTORS_FILE = "prototypes.safetensors"


def select(site: Site, request: SelectPrototypes, arrays: Arrays) -> Arrays:
    patients = [patient for _, patient in site.labelled("train") if patient.slides]
    prototypes, vectors = _selected(site, request, arrays, patients) if patients else ([], [])
    awaited = request.settings.wait_for_review
    fewest = max(site.policy.fewest_patients, FEWEST_PATIENTS)
    Reviews(site.folder).offer(site.terms.task.classes, prototypes, awaited=awaited, fewest=fewest)
    write_file(site.work / VECTORS_FILE, to_bytes({"vectors": np.array(vectors)}), private=True)
    if any(prototype.pictured for prototype in prototypes):
        waits = "The study waits for their review" if awaited else "A pathologist can review them"
        say(f"Selected {len(prototypes)} prototypes. {waits}: glioma-client review")
    return {"sites": np.array(1)}


def count_reviews(site: Site, request: CountReviews, arrays: Arrays) -> Arrays:
    reviews = Reviews(site.folder)
    flags = {"unfinished": not reviews.finished(), "news": reviews.has_news()}
    return {name: np.array(flag, np.int64) for name, flag in flags.items()}


def sum_prototypes(site: Site, request: SumPrototypes, arrays: Arrays) -> Arrays:
    reply = zeros(request.reply_layout(site.classes, arrays))
    # A site that came after the selection has none.
    if not (path := site.work / VECTORS_FILE).exists():
        return reply
    vectors = from_bytes(path.read_bytes())["vectors"]
    reviews = Reviews(site.folder)
    labels, owners = np.array(reviews.release()), [p.patient for p in reviews.read().prototypes]
    for label in range(site.classes + 1):
        if len(rows := np.flatnonzero(labels == label)):
            reply["sums"][label] = vectors[rows].sum(0, dtype=np.float64)
            reply["counts"][label] = len(rows)
            reply["patients"][label] = len({owners[row] for row in rows})
    return reply


def _selected(
    site: Site, request: SelectPrototypes, arrays: Arrays, patients: list[Patient]
) -> tuple[list[Prototype], list[Array]]:
    settings, space = request.settings, prototype_space(site.model(request.manifest, arrays))
    # Filled in place: a second copy of a large site's patches would double its memory.
    sizes = [len(patient.features()) for patient in patients]
    starts = np.cumsum([0, *sizes])
    patches = np.empty((starts[-1], space(patients[0].features()).shape[1]), np.float32)
    for patient, start, size in zip(patients, starts, sizes, strict=False):
        patches[start : start + size] = unit_length(space(patient.features()))
    owners = np.repeat(np.arange(len(patients)), sizes)
    labels = np.array([patient.label for patient in patients])[owners]

    chosen: list[int] = []
    for label, everywhere in enumerate(request.patients_per_class):
        rows = np.flatnonzero(labels == label)
        if (holders := len(np.unique(owners[rows]))) >= FEWEST_PATIENTS:
            quota = round(settings.per_class * holders / max(everywhere, holders))
            own = patches[rows], owners[rows]
            found = select_prototypes(
                *own,
                quota=max(FEWEST_PATIENTS, quota),
                per_patient=settings.per_patient,
                diversity=settings.diversity,
            )
            chosen += rows[without_majority(*own, found)].tolist()
    proposed = labels[chosen]
    if settings.common_is_irrelevant and chosen:
        common = common_to_all(patches, owners, labels, chosen)
        proposed = _with_irrelevant(proposed, owners[chosen], common, site.classes)
    prototypes = [
        _described(patients[owners[row]], int(row - starts[owners[row]]), int(proposal))
        for row, proposal in zip(chosen, proposed, strict=True)
    ]
    return prototypes, list(patches[chosen])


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
        pictured=bool(patient.intake.encoder),
        label=patient.label,
        proposed=proposed,
    )
