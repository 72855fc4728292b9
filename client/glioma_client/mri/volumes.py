"""A patient's sequences and mask, on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from glioma_client.mri.images import Image, read_images
from glioma_client.mri.masks import MaskScheme, read_mask
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.regions import Region
from glioma_common.tasks import SEQUENCES, MriSequence


@dataclass(frozen=True)
class Volumes:
    sequences: dict[MriSequence, Array]
    """The first is the one whose grid they all share."""
    affine: Array
    labels: Array
    regions: tuple[Region, ...] = ()
    """Those that `labels` tells apart. None, without a mask."""

    @cached_property
    def tumour(self) -> Array:
        return self.labels > 0

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))


def read_sequences(files: Mapping[str, Path], channels: Mapping[str, int] | None = None) -> Volumes:
    """On the grid of the sequence that covers most. A blank sequence counts as missing.

    `channels` gives the index along the fourth axis of sequences that share one file.
    """
    channels = channels or {}
    read: dict[MriSequence, Image] = {}
    for path in dict.fromkeys(files[name] for name in SEQUENCES if name in files):
        names = [name for name in SEQUENCES if files.get(name) == path]
        indices = [channels[name] for name in names if name in channels]
        read.update(zip(names, read_images(path, indices), strict=False))
    images = {n: read[n] for n in SEQUENCES if n in read and np.ptp(read[n].voxels)}
    if not images:
        raise GliomaError("every sequence is blank. Export the scans again.")
    first = max(images, key=lambda name: images[name].covered_ml())
    shape, affine = images[first].voxels.shape, images[first].affine
    sequences = {name: images[name].on(shape, affine) for name in dict.fromkeys([first, *images])}
    return Volumes(sequences, affine, np.zeros(shape, np.uint8))


def with_mask(
    volumes: Volumes, files: Mapping[str, Path], mask: Path, scheme: MaskScheme | None
) -> Volumes:
    labels, regions = read_mask(mask, scheme, volumes.labels.shape, volumes.affine)
    volumes = replace(volumes, labels=labels, regions=regions)
    if not volumes.tumour.any():
        raise GliomaError(f"{mask.name} marks no tumour within the scans. Check the mask.")
    for name, voxels in volumes.sequences.items():
        if not voxels[volumes.tumour].any():
            raise GliomaError(
                f"{files[name].name} is blank where {mask.name} marks the tumour. Align the two."
            )
    return volumes
