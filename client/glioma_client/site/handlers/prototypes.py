"""This site's prototypes, of which only a sum and a count per class leave."""

import numpy as np

from glioma_client.cohort.patient import FEWEST_PATIENTS, Patient
from glioma_client.learning.prototypes import select_prototypes, unit_length, without_majority
from glioma_client.site.state import RefusedError, Site
from glioma_client.slides.features import read_features
from glioma_common.arrays import Array, Arrays, zeros
from glioma_common.plan import PrototypeSettings
from glioma_common.requests import SumPrototypes
from glioma_common.terminal import say
from glioma_common.wire import Refusal


def sum_prototypes(site: Site, request: SumPrototypes, arrays: Arrays) -> Arrays:
    reply = zeros(request.reply_layout(site.classes, arrays))
    if (width := site.feature_width() or request.width) != request.width:
        raise RefusedError(
            Refusal.FEATURE_WIDTH,
            f"This site's slides have {width} features per patch, but the study's have "
            f"{request.width}. Extract them with the study's encoder.",
        )
    holders = [(label, p) for label, p in site.labelled("train") if p.feature_width == width]
    for patient in site.patients("train"):
        if patient.feature_width not in (None, width):
            say(f"{patient.case.id}: Slides not used: width {patient.feature_width}, not {width}.")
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
    chosen = select_prototypes(
        patches,
        owners,
        quota=max(FEWEST_PATIENTS, round(settings.per_class * share)),
        per_patient=settings.per_patient,
        diversity=settings.diversity,
    )
    return patches[without_majority(patches, owners, chosen)]
