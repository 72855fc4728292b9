"""What a site keeps of propagation and synthesis. None of it ever leaves."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from glioma_client.cohort.patient import Patient
from glioma_client.mri.scan import Scan, sequences_in
from glioma_client.site.state import Site
from glioma_common.arrays import from_bytes, to_bytes
from glioma_common.files import write_file
from glioma_common.schema import Stored, Strict, read_json, write_json
from glioma_common.tasks import SEQUENCES

ESTIMATES_SHEET = "estimated-labels.csv"
CONTACT_SHEET = "synthetic-slices.png"
_ESTIMATES, _SYNTHETIC = "estimates.json", "synthetic.safetensors"


class Label(Strict):
    label: int
    weight: float


class _Estimates(Stored):
    patients: dict[str, Label]


def save_estimates(site: Site, estimates: dict[str, Label]) -> None:
    write_json(site.work / _ESTIMATES, _Estimates(patients=estimates), private=True)


def training_labels(site: Site, *, estimated: bool) -> list[tuple[Label, Patient]]:
    """The labelled training patients and, if asked, those with an estimated label."""
    # A site that came after the propagation has none.
    estimated = estimated and (site.work / _ESTIMATES).exists()
    labels = read_json(_Estimates, site.work / _ESTIMATES).patients if estimated else {}
    labels |= {p.case.id: Label(label=label, weight=1) for label, p in site.labelled("train")}
    return [(labels[p.case.id], p) for p in site.patients("train") if p.case.id in labels]


def save_synthetic(site: Site, by_source: Mapping[str, Scan]) -> None:
    arrays = {}
    for patient, scan in by_source.items():
        arrays[f"{patient}/slices"] = scan.slices
        arrays[f"{patient}/present"] = np.isin(SEQUENCES, scan.sequences)
    write_file(site.work / _SYNTHETIC, to_bytes(arrays), private=True)


def load_synthetic(site: Site) -> dict[str, Scan]:
    """The synthetic patients that passed the check, by the id of their source."""
    arrays = from_bytes(path.read_bytes()) if (path := site.work / _SYNTHETIC).exists() else {}
    return {
        name: replace(
            patient.scan,
            slices=arrays[f"{name}/slices"],
            sequences=sequences_in(arrays[f"{name}/present"]),
        )
        for patient in site.patients("train")
        if patient.scan and f"{(name := patient.case.id)}/slices" in arrays
    }
