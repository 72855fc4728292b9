"""This site's prototypes, of which only a sum and a count per class leave."""

import numpy as np

from glioma_client.cohort.patient import FEWEST_PATIENTS, Patient
from glioma_client.learning.prototypes import select_prototypes, unit_length
from glioma_client.site.state import RefusedError, Site
from glioma_client.slides.features import read_features
from glioma_common.arrays import Array, Arrays, zeros
from glioma_common.plan import PrototypeSettings
from glioma_common.requests import SumPrototypes
from glioma_common.wire import Refusal


def sum_prototypes(site: Site, request: SumPrototypes, arrays: Arrays) -> Arrays:
    reply = zeros(request.reply_layout(site.classes, arrays))
    holders = [(label, p) for label, p in site.labelled("train") if p.feature_width]
    for _, patient in holders:
        if patient.feature_width != request.width:
            raise RefusedError(
                Refusal.FEATURE_WIDTH,
                f"{patient.case.id} has {patient.feature_width} features per patch, but the "
                f"study has {request.width}. Extract all slides with the study's encoder.",
            )
    for label, everywhere in enumerate(request.patients_per_class):
        patients = [patient for truth, patient in holders if truth == label]
        if len(patients) >= FEWEST_PATIENTS:
            share = len(patients) / max(everywhere, len(patients))
            prototypes = class_prototypes(patients, share, request.settings)
            reply["sums"][label] = prototypes.sum(0, dtype=np.float64)
            reply["counts"][label] = len(prototypes)
    return reply


def class_prototypes(patients: list[Patient], share: float, settings: PrototypeSettings) -> Array:
    """This site's `share` of one class's prototypes, as unit vectors."""
    features = [read_features(p.case.feature_files, settings.patches_per_slide) for p in patients]
    owners = np.repeat(np.arange(len(patients)), [len(rows) for rows in features])
    patches = unit_length(np.concatenate(features))
    quota = max(FEWEST_PATIENTS, round(settings.per_class * share))
    chosen = select_prototypes(
        patches,
        owners,
        quota=quota,
        per_patient=min(settings.per_patient, quota - 1),
        diversity=settings.diversity,
    )
    # A sum from one patient would be that patient's own feature vector.
    return patches[chosen if len(set(owners[chosen])) >= FEWEST_PATIENTS else []]
