"""All that the MRI predictors need of one patient, made once and cached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glioma_client.cohort.cache import cached
from glioma_client.cohort.folder import MASK
from glioma_client.mri.descriptors import describe
from glioma_client.mri.head import find_head, normalised
from glioma_client.mri.slices import cut_slices
from glioma_client.mri.volumes import read_volumes
from glioma_common.arrays import Array, Arrays
from glioma_common.errors import GliomaError
from glioma_common.plan import SliceSettings
from glioma_common.tasks import SEQUENCES, MriSequence


@dataclass(frozen=True)
class Scan:
    slices: Array
    sequences: tuple[MriSequence, ...]
    descriptors: Array
    pixel_mm: float


def sequences_in(present: Array) -> tuple[MriSequence, ...]:
    return tuple(name for name, held in zip(SEQUENCES, present, strict=True) if held)


def prepare_scan(
    candidates: Mapping[str, Sequence[Path]], settings: SliceSettings, cache: Path | None
) -> Scan:
    for role, paths in candidates.items():
        if len(paths) > 1:
            raise GliomaError(f"both {paths[0].name} and {paths[1].name} are a {role}. Keep one.")
    if MASK not in candidates:
        raise GliomaError("it has no tumour mask. Add one, named ID_seg.nii.gz.")
    files = {role: paths[0] for role, paths in candidates.items()}
    arrays = cached(cache, files, settings.model_dump_json(), lambda: _prepare(files, settings))
    return Scan(
        arrays["slices"],
        sequences_in(arrays["present"]),
        arrays["descriptors"],
        float(arrays["pixel_mm"]),
    )


def _prepare(files: Mapping[str, Path], settings: SliceSettings) -> Arrays:
    volumes = read_volumes(files)
    head = find_head(volumes)
    volumes = normalised(volumes, head)
    return {
        "slices": cut_slices(volumes, head, settings),
        "descriptors": describe(volumes, head),
        "present": np.array([name in volumes.sequences for name in SEQUENCES]),
        "pixel_mm": np.array(volumes.spacing_mm[:2].min()),
    }
