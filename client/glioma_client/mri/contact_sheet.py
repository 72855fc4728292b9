"""A picture of real slices beside the synthetic ones made from them. It stays at the site."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from glioma_client.mri.scan import Scan
from glioma_common.files import write_file
from glioma_common.tasks import SEQUENCES, MriSequence

_MOST_PATIENTS = 8
_TILE_PX, _GAP_PX, _HEADER_PX = 128, 4, 20
_BLACK, _WHITE = -3.0, 4.0


def write_contact_sheet(path: Path, pairs: Sequence[tuple[Scan, Scan]]) -> None:
    """A row for each of the first (real, synthetic) `pairs`, showing its middle slice."""
    pairs = pairs[:_MOST_PATIENTS]
    columns = [
        (name, kind)
        for name in SEQUENCES
        if any(name in synthetic.sequences for _, synthetic in pairs)
        for kind in ("real", "synthetic")
    ]
    pitch = _TILE_PX + _GAP_PX
    sheet = Image.new("L", (len(columns) * pitch, _HEADER_PX + len(pairs) * pitch), 40)
    for column, (name, kind) in enumerate(columns):
        ImageDraw.Draw(sheet).text((column * pitch + 4, 4), f"{name.upper()}, {kind}", fill=255)
        for row, (real, synthetic) in enumerate(pairs):
            scan = real if kind == "real" else synthetic
            if name in scan.sequences:
                sheet.paste(_tile(scan, name), (column * pitch, _HEADER_PX + row * pitch))
    sheet.save(picture := io.BytesIO(), "PNG")
    write_file(path, picture.getvalue(), private=True)


def _tile(scan: Scan, sequence: MriSequence) -> Image.Image:
    """As radiologists look: the front at the top, the patient's right on the left."""
    slices = scan.slices
    plane = slices[len(slices) // 2, SEQUENCES.index(sequence)][::-1, ::-1].T
    grey = np.interp(plane, (_BLACK, _WHITE), (0, 255)).astype(np.uint8)
    return Image.fromarray(grey).resize((_TILE_PX, _TILE_PX), Image.Resampling.BICUBIC)
