"""The volume CNN's loss, and what it makes of a patient."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from glioma_client.cohort.patient import Patient
from glioma_client.learning.augmentation_3d import random_view
from glioma_client.learning.hardware import best_hardware
from glioma_client.learning.loop import BatchLoss, weighted_entropy
from glioma_client.learning.shelf import Shelf
from glioma_client.mri.scan import CUBE_VOXEL_MM, CUBE_VOXELS
from glioma_common.answers import Answer
from glioma_common.arrays import Array
from glioma_common.regions import REGIONS
from glioma_common.specs import VolumeCnnSpec

_SHIFT_VOXELS = 2


def has_regions(patient: Patient, spec: VolumeCnnSpec) -> bool:
    """A region that a mask does not tell apart would pass for one that the tumour lacks."""
    return bool(patient.scan and set(spec.regions) <= set(patient.scan.regions))


def cubes_of(patients: Sequence[Patient], spec: VolumeCnnSpec, shelf: Shelf) -> Shelf:
    shelf.extend(_cube(patient, spec) for patient in patients)
    return shelf


def volume_loss(
    network: nn.Module,
    patients: Sequence[Patient],
    cubes: Shelf,
    class_weights: Sequence[float],
) -> BatchLoss:
    device = best_hardware().device
    labels = torch.tensor([patient.label for patient in patients], device=device)
    ages = torch.tensor([patient.age_score for patient in patients], device=device)

    def view(cube: Tensor) -> Tensor:
        centre = (CUBE_VOXELS - 1) / 2 + (torch.rand(3) * 2 - 1) * _SHIFT_VOXELS
        return random_view(cube, centre, (CUBE_VOXELS,) * 3, (CUBE_VOXEL_MM,) * 3)

    def loss(batch: Tensor) -> Tensor:
        views = torch.stack([view(cubes[index]) for index in batch.tolist()])
        return weighted_entropy(network(views, ages[batch]), labels[batch], class_weights)

    return loss


@torch.inference_mode()
def examine_volume(network: nn.Module, patient: Patient, spec: VolumeCnnSpec) -> Answer:
    cube = torch.from_numpy(_cube(patient, spec)).float()
    logits = network(torch.stack([cube, cube.flip(1)]), torch.tensor([patient.age_score] * 2))
    return Answer.most_probable(logits.double().softmax(1).mean(0).numpy())


def _cube(patient: Patient, spec: VolumeCnnSpec) -> Array:
    assert patient.scan
    return patient.scan.mask_cube[[REGIONS.index(region) for region in spec.regions]]
