"""Tiny patients, for tests of where files lie and what they are called."""

import nibabel
import numpy as np

from glioma_common.tasks import SEQUENCES


def volumes_of(seed, side=16):
    """Four sequences, and a mask with 1 necrosis, 2 oedema and 4 enhancing."""
    random = np.random.default_rng(seed)
    volumes = {name: random.integers(100, 999, (side,) * 3).astype(np.int16) for name in SEQUENCES}
    mask = np.zeros((side,) * 3, np.int16)
    mask[4:12, 4:12, 4:12], mask[5:10, 5:10, 5:10], mask[6:8, 6:8, 6:8] = 2, 4, 1
    return volumes | {"seg": mask}


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4) if affine is None else affine), path)


def save_patient(data, patient, seed, roles=(*SEQUENCES, "seg")):
    for role in roles:
        save(data / patient / f"{patient}_{role}.nii.gz", volumes_of(seed)[role])


def touch(data, *names):
    for name in names:
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).touch()
