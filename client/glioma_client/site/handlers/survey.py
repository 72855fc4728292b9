"""Counts of what this site holds."""

from glioma_client.cohort.patient import Patient
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, zeros
from glioma_common.requests import HOLDINGS, Survey
from glioma_common.tasks import SPLITS


def survey(site: Site, request: Survey, arrays: Arrays) -> Arrays:
    reply = zeros(request.reply_layout(site.classes, arrays))
    for row, split in enumerate(SPLITS):
        for patient in site.patients(split):
            label = site.classes if patient.label is None else patient.label
            held = _holdings(patient)
            reply["patients"][row, label] += [holding in held for holding in HOLDINGS]
            reply["unusable"] += bool(patient.problems)
            if split == "train" and patient.scan:
                # Rounded, so that it says no more than the size of the network's input needs.
                reply["pixel_mm"] += round(patient.scan.pixel_mm, 1)
    if width := site.feature_width():
        reply["feature_widths"][width] = 1
    reply["sites"] += reply["patients"][SPLITS.index("train")] > 0
    return reply


def _holdings(patient: Patient) -> set[str]:
    held = {"mri", *patient.scan.sequences} if patient.scan else set()
    if patient.feature_width:
        held |= {"slide", "both"} if patient.scan else {"slide"}
    return held | {"any"} if held else held
