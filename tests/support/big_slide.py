"""A slide of any size in a few megabytes: its tiles point at the same few JPEG streams."""

from itertools import chain, repeat

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageDraw

TILE_PX = 256
_KINDS = 4


def write_big_slide(path, side_px, *, levels=True, mpp=0.5):
    """A disc of tissue on half of the glass. Each level is a quarter as wide as the last."""
    random = np.random.default_rng(0)
    glass = Image.new("RGB", (TILE_PX, TILE_PX), (243, 243, 243))
    pictures = [glass, *(tissue_picture(TILE_PX, random) for _ in range(_KINDS))]
    row, column = np.indices((-(-side_px // TILE_PX),) * 2)
    on_disc = np.hypot(row - row.mean(), column - column.mean()) < 0.4 * len(row)
    layout = np.where(on_disc, 1 + (row + 3 * column) % _KINDS, 0)
    factors = [f for f in (1, 4, 16, 64, 256) if f == 1 or (levels and side_px // f >= 512)]

    choices = []
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for factor in factors:
            streams, choice = _level(layout, pictures, factor)
            choices.append(choice)
            writer.write(
                chain(streams, repeat(b"", len(choice) - len(streams))),
                shape=(-(-side_px // factor),) * 2 + (3,),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="rgb",
                subfiletype=int(factor > 1),
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+b") as file:
        for page, choice in zip(file.pages, choices, strict=True):
            for name in ("TileOffsets", "TileByteCounts"):
                tag = page.tags[name]
                tag.overwrite(np.atleast_1d(tag.value)[choice].tolist())


def tissue_picture(side_px, random):
    """Purple nuclei on grainy pink."""
    grain = random.normal(0, 6, (side_px, side_px, 1))
    picture = Image.fromarray((np.array([222, 150, 195]) + grain).clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    for x, y in random.integers(0, side_px, (side_px**2 // 1000, 2)).tolist():
        width, height = random.integers(8, 18, 2).tolist()
        draw.ellipse((x, y, x + width, y + height), (95, 55, 135))
    return picture


def _level(layout, pictures, factor):
    """The level's distinct tiles, encoded, and which of them each place shows."""
    small = np.stack([picture.reduce(factor) for picture in pictures])
    layout = np.pad(layout, (0, -len(layout) % factor)).astype(np.uint8)
    count = len(layout) // factor
    blocks = layout.reshape(count, factor, count, factor).swapaxes(1, 2).reshape(count**2, -1)
    distinct = {}
    choice = [distinct.setdefault(block.tobytes(), len(distinct)) for block in blocks]
    streams = []
    for block in distinct:
        mosaic = small[np.frombuffer(block, np.uint8).reshape(factor, factor)].swapaxes(1, 2)
        streams.append(imagecodecs.jpeg8_encode(mosaic.reshape(TILE_PX, TILE_PX, 3), level=80))
    return streams, choice
