"""One DICOM series as a volume, through dcm2niix."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import dcm2niix
import numpy as np

from glioma_client.importing.series import Series
from glioma_client.mri.images import Image, read_image
from glioma_common.errors import GliomaError

# Ignore the user's own defaults; write no sidecar; do not compress.
_OPTIONS = ("-g", "i", "-b", "n", "-z", "n", "-f", "scan", "-o", ".", "in")
_MOST_SECONDS = 600


def convert(series: Series, scratch: Path) -> Image:
    name = f"series {series.header.number}"
    steps = np.diff(series.depths_mm)
    # dcm2niix would interpolate across the gap.
    if len(steps) and np.ptp(steps) > 0.5 * np.median(steps):
        raise GliomaError(f"{name} has missing or repeated slices. Export it again.")
    with TemporaryDirectory(dir=scratch) as place:
        # dcm2niix converts a whole folder, and the series may be spread over several.
        (folder := Path(place, "in")).mkdir()
        for index, instance in enumerate(series.instances.values()):
            shutil.copyfile(instance.path, folder / f"{index}.dcm")
        done = dcm2niix.main(list(_OPTIONS), cwd=place, capture_output=True, timeout=_MOST_SECONDS)
        # Where steps are slightly uneven, it adds a resliced copy.
        volumes = [path for path in Path(place).glob("*.nii") if "_Eq" not in path.name]
        if done.returncode or len(volumes) != 1:
            lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
            errors = [line.strip() for line in lines if line.startswith("Error")]
            cause = errors[0] if errors else f"{len(volumes)} volumes, status {done.returncode}"
            raise GliomaError(f"dcm2niix made no single volume of {name} ({cause}).")
        image = read_image(volumes[0])
        if series.slices not in image.voxels.shape:
            raise GliomaError(f"some files of {name} are damaged. Export it again.")
        # The voxels may still be mapped from the file that is about to go.
        return Image(np.array(image.voxels), image.affine)
