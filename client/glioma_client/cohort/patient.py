"""A patient's files, read and made ready. A bad file costs that modality, never the run."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from glioma_client.cohort.folder import Case
from glioma_client.mri.scan import Scan, prepare_scan
from glioma_client.slides.features import feature_width
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.plan import SliceSettings

# A site adds to a sum only if at least this many of its patients stand behind what it adds.
FEWEST_PATIENTS = 2


@dataclass
class Patient:
    case: Case
    scan: Scan | None = None
    feature_width: int | None = None
    """None without usable slide features."""
    problems: list[str] = field(default_factory=list)
    fold: int | None = None
    """Set while cross-fitted models must answer with the fit that left this patient out."""

    def descriptors(self) -> Array:
        """In the order of DESCRIPTORS, with NaN for what is missing."""
        assert self.scan
        age = self.case.entry.age
        return np.append(self.scan.descriptors, np.nan if age is None else age)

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
