"""A synthetic cohort: learnable but not trivially so, with the gaps of a real one.

Sites differ in scanner, stain and class mix. Some patients lack a sequence, a modality or a
label, and each modality is misleading for some of them.
"""

from dataclasses import dataclass
from pathlib import Path

import h5py
import nibabel
import numpy as np
from numpy.random import Generator

from glioma_client.cohort.spreadsheets import write_rows
from glioma_common.arrays import Array
from glioma_common.files import write_file
from glioma_common.regions import labels_of
from glioma_common.tasks import SEQUENCES, TASKS
from glioma_server.simulation.synthetic_slides import write_synthetic_slide

MARKER = "SYNTHETIC.txt"
_SUBTYPES = TASKS["subtype"].classes
_GRID, _VOXEL_MM = (56, 56, 14), np.array([3.0, 3.0, 6.0])
_FEATURES = 48
# By subtype: enhancement of the rim, brightness on FLAIR, darkness on T1, brightness on T2.
_APPEARANCE = np.array([[0.1, 0.9, 0.55, 1.0], [0.25, 0.5, 0.2, 0.5], [0.9, 0.7, 0.4, 0.7]])
_MEAN_AGE = (40, 46, 58)


@dataclass(frozen=True)
class _Hospital:
    name: str
    class_shares: Array
    gain: float
    noise: float
    has_t2: bool
    stain: Array


def write_synthetic_cohort(
    folder: Path, *, sites: int, seed: int, patients: int = 270, feature_files: bool = False
) -> None:
    """With slide files or, if asked, feature files in their place."""
    random = np.random.default_rng(seed)
    # One row for each subtype's tissue, and one for tissue that says nothing.
    tissues = random.normal(size=(len(_SUBTYPES) + 1, _FEATURES))
    hospitals = [
        _Hospital(
            name=f"site-{index + 1}",
            class_shares=random.dirichlet([14, 13, 14]),
            gain=random.uniform(300, 1500),
            noise=random.uniform(0.04, 0.1),
            has_t2=index % 3 != 2,
            stain=random.normal(scale=0.3, size=_FEATURES),
        )
        for index in range(sites)
    ]
    stand_ins = tissues if feature_files else None
    rows = [
        _write_patient(folder / f"synthetic-{n + 1:04}", hospitals[n % sites], stand_ins, random)
        for n in range(max(patients, 12 * sites))
    ]
    write_rows(folder / "cases.csv", rows)
    write_file(folder / MARKER, "These patients are synthetic. They say nothing about real ones.\n")


def _write_patient(
    folder: Path, hospital: _Hospital, tissues: Array | None, random: Generator
) -> dict[str, str]:
    folder.mkdir(parents=True)
    subtype = int(random.choice(len(_SUBTYPES), p=hospital.class_shares))
    holds = random.choice(["both", "mri", "slide"], p=[0.8, 0.12, 0.08])
    if holds != "slide":
        lacking = {random.choice(SEQUENCES[:3])} if random.random() < 0.15 else set()
        lacking |= set() if hospital.has_t2 else {"t2"}
        for name, volume in _volumes(subtype, hospital, random).items():
            if name not in lacking:
                image = nibabel.Nifti1Image(volume, np.diag([*_VOXEL_MM, 1]))
                image.to_filename(folder / f"{folder.name}_{name}.nii.gz")
    if holds != "mri":
        shares = random.dirichlet([0.5 + 1.3 * (kind == subtype) for kind in range(3)] + [0.5])
        if tissues is None:
            stain = hospital.stain[:3] / 5
            write_synthetic_slide(folder / f"{folder.name}.tiff", shares, stain, random)
        else:
            with h5py.File(folder / f"{folder.name}.h5", "w") as file:
                file["features"] = _features(shares, hospital, tissues, random)
    wildtype = _SUBTYPES[subtype] == "glioblastoma"
    labels = {
        "subtype": _SUBTYPES[subtype],
        "idh": "wildtype" if wildtype else "mutant",
        "grade": "HGG" if wildtype else "LGG",
    }
    age = np.clip(random.normal(_MEAN_AGE[subtype], 12), 18, 90)
    known = {"age": f"{age:.0f}"} if random.random() > 0.05 else {}
    known |= labels if random.random() > 0.12 else {}
    return {"id": folder.name, "site": hospital.name, **known}


def _volumes(subtype: int, hospital: _Hospital, random: Generator) -> dict[str, Array]:
    place = (np.moveaxis(np.indices(_GRID), 0, -1) - (np.array(_GRID) - 1) / 2) * _VOXEL_MM
    brain = np.linalg.norm(place / (66, 78, 70), axis=-1) < 1
    centre, radii = random.uniform(-1, 1, 3) * (30, 38, 10), random.uniform(14, 26, 3)
    depth = 1 - np.linalg.norm((place - centre) / radii, axis=-1)
    tumour = (depth > 0) & brain
    enhancement, flair, t1, t2 = _APPEARANCE[subtype] + random.normal(scale=0.15, size=4)
    folds = 0.25 * np.sin(place @ random.normal(scale=0.15, size=3))
    core, rim = tumour & (depth > 0.1), tumour & (depth > 0.1) & (depth < 0.6)
    contrasts = {
        "t1": 1 + folds - t1 * (tumour + 0.3 * core),
        "t1ce": 1 + folds - t1 * tumour / 2 + max(enhancement, 0) * rim,
        "t2": 1 - folds + t2 * tumour,
        "flair": 1 - folds + flair * tumour,
    }
    volumes = {
        name: np.abs(random.normal(image, hospital.noise)) * brain * hospital.gain
        for name, image in contrasts.items()
    }
    volumes["seg"] = labels_of(np.stack([tumour, core, rim & (enhancement > 0.4)]))
    return {name: volume.astype(np.int16) for name, volume in volumes.items()}


def _features(shares: Array, hospital: _Hospital, tissues: Array, random: Generator) -> Array:
    kinds = random.choice(len(tissues), size=random.integers(20, 60), p=shares)
    patient = hospital.stain + random.normal(scale=0.3, size=_FEATURES)
    return np.asarray(random.normal(tissues[kinds] + patient, 0.8), np.float32)
