"""The segmenter's loss on random patches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.losses.dice import DiceLoss
from torch import Tensor, nn
from torch.nn import functional

from glioma_client.learning.augmentation import drop_sequences
from glioma_client.learning.augmentation_3d import random_view, vary_intensities
from glioma_client.learning.hardware import best_hardware
from glioma_client.learning.loop import BatchLoss
from glioma_common.arrays import Array
from glioma_common.regions import REGIONS, Region
from glioma_common.specs import SegmenterSpec
from glioma_common.tasks import SEQUENCES

_NEAR_TUMOUR = 0.5
_SMOOTHING_VOXELS = 50


@dataclass(frozen=True)
class MaskedBrain:
    channels: Tensor
    """The sequences, their mirror images, and the regions."""
    known: Tensor
    centre: Tensor

    @classmethod
    def of(cls, images: Array, regions: Array, known: Sequence[Region]) -> "MaskedBrain":
        marked = np.argwhere(regions[0] > 0)
        centre = marked.mean(0) if len(marked) else np.array(images.shape[1:]) / 2
        return cls(
            torch.from_numpy(np.concatenate([images, regions], dtype=np.float16)),
            torch.tensor([region in known for region in REGIONS]),
            torch.tensor(centre, dtype=torch.float32),
        )

    def random_centre(self, patch: Tensor) -> Tensor:
        """Near the tumour, or anywhere, with the patch within the head's box if it fits."""
        size = torch.tensor(self.channels.shape[1:])
        centre = torch.rand(3) * size
        if torch.rand(()) < _NEAR_TUMOUR:
            centre = self.centre + (torch.rand(3) - 0.5) * patch * 0.8
        margin = torch.minimum(patch, size) / 2
        return centre.clamp(margin - 0.5, size - margin - 0.5)


def segmentation_loss(
    network: nn.Module, brains: Sequence[MaskedBrain], spec: SegmenterSpec, dropout: float
) -> BatchLoss:
    """Dice plus a cross-entropy for each region that the patient's mask tells apart."""
    device = best_hardware().device
    dice = DiceLoss(batch=True, smooth_nr=_SMOOTHING_VOXELS, smooth_dr=_SMOOTHING_VOXELS)
    used = torch.tensor([name in spec.sequences for name in SEQUENCES], device=device)

    def view(brain: MaskedBrain) -> Tensor:
        centre = brain.random_centre(torch.tensor(spec.patch))
        return random_view(brain.channels.to(device), centre, spec.patch, spec.voxel_mm)

    def loss(batch: Tensor) -> Tensor:
        chosen = [brains[index % len(brains)] for index in batch.tolist()]
        images, truth = torch.stack([view(brain) for brain in chosen]).split(2 * len(SEQUENCES), 1)
        images = images.unflatten(1, (2, -1))
        present = drop_sequences(images[:, 0].flatten(2).any(2) & used, dropout)
        images = vary_intensities(images * present[:, None, :, None, None, None], truth[:, :1])
        logits = network(images.contiguous(memory_format=torch.channels_last_3d))
        logits = logits.float().contiguous()
        known = torch.stack([brain.known for brain in chosen]).to(device)[..., None, None, None]
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, known.float())
        total: Tensor = dice(logits.sigmoid() * known, truth * known) + entropy
        return total

    return loss
