"""Small pictures by which a person sees at a glance that a mask or a slide is wrong."""

import io

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array
from glioma_common.pages.colours import ACCENT, YELLOW
from glioma_common.pages.render import data_uri

SIDE_PX = 160


def scan_thumbnails(volumes: Volumes) -> dict[str, str]:
    """Each sequence where the mask is largest, or else halfway up, as radiologists view it."""
    areas = volumes.tumour.sum((0, 1))
    level = int(areas.argmax()) if areas.any() else len(areas) // 2
    extent = volumes.spacing_mm[:2] * volumes.tumour.shape[:2]
    width, height = (max(1, round(side)) for side in extent * SIDE_PX / extent.max())

    def view(plane: Array) -> Array:
        picture = Image.fromarray(np.ascontiguousarray(plane[::-1, ::-1].T, np.float32))
        return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))

    mask, pictures = view(volumes.tumour[:, :, level]) > 0.5, {}
    for name, voxels in volumes.sequences.items():
        plane = view(voxels[:, :, level])
        low, high = np.percentile(plane, [0.5, 99.5])
        grey = (np.clip((plane - low) / ((high - low) or 1), 0, 1) * 255).astype(np.uint8)
        pictures[str(name)] = _outlined(np.dstack([grey] * 3), mask, YELLOW)
    return pictures


def slide_thumbnail(rgb: Array, tissue: Array) -> str:
    return _outlined(rgb, ndimage.binary_fill_holes(tissue), ACCENT)


def _outlined(rgb: Array, inside: Array, colour: str) -> str:
    drawn = rgb.copy()
    drawn[inside & ~ndimage.binary_erosion(inside)] = ImageColor.getrgb(colour)
    Image.fromarray(drawn).save(buffer := io.BytesIO(), "JPEG", quality=70, subsampling=0)
    return data_uri("image/jpeg", buffer.getvalue())
