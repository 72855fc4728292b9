"""A patient's files, read and made ready. A bad file costs that modality, never the run."""

from dataclasses import dataclass, field
from pathlib import Path

from glioma_client.cohort.folder import Case
from glioma_client.mri.scan import Scan, prepare_scan
from glioma_client.slides.features import feature_width
from glioma_common.errors import GliomaError
from glioma_common.plan import SliceSettings


@dataclass
class Patient:
    case: Case
    scan: Scan | None = None
    feature_width: int | None = None
    """None without usable slide features."""
    problems: list[str] = field(default_factory=list)

    @property
    def label(self) -> int | None:
        return self.case.entry.label


def prepare_patient(
    case: Case, slices: SliceSettings | None, cache: Path | None = None, *, slides: bool = True
) -> Patient:
    """Without `slices`, the MRI is not read."""
    patient = Patient(case)
    if case.has_mri and slices:
        try:
            patient.scan = prepare_scan(case.volumes, slices, cache)
        except (GliomaError, OSError) as error:
            patient.problems.append(f"MRI not used: {error}")
    if case.has_slide and slides:
        try:
            patient.feature_width = feature_width(case.feature_files)
        except GliomaError as error:
            patient.problems.append(f"Slides not used: {error}")
    return patient
