"""A prototype's pictures, read from its slide on demand and kept in memory only."""

from functools import lru_cache
from io import BytesIO
from pathlib import Path
from threading import Semaphore
from typing import Literal

from PIL import Image, ImageDraw

from glioma_client.review.store import Prototype
from glioma_client.slides.reader import open_slide
from glioma_common.errors import GliomaError

View = Literal["patch", "inset", "large", "context", "map"]

_SIZE_PX: dict[View, int] = {"patch": 224, "inset": 96, "large": 672, "context": 448, "map": 384}
_CONTEXT_PATCHES = 5
# Green is in neither haematoxylin nor eosin.
_MARK = "#00e676"
# Each open slide has its own tile cache, so few are read at once.
_READERS = Semaphore(2)


@lru_cache(maxsize=1024)
def picture(prototype: Prototype, view: View) -> bytes:
    if prototype.place is None or not prototype.slide.exists():
        raise GliomaError(f"{prototype.slide.name} is no longer in its patient's folder.")
    with _READERS:
        if view in ("inset", "map"):
            image = _on_slide(prototype, *prototype.place, _SIZE_PX[view])
        else:
            patches = _CONTEXT_PATCHES if view == "context" else 1
            image = _close_up(prototype, *prototype.place, patches, _SIZE_PX[view])
    encoded = BytesIO()
    image.save(encoded, "JPEG", quality=92, subsampling=0)
    return encoded.getvalue()


def _close_up(prototype: Prototype, x: int, y: int, patches: int, size_px: int) -> Image.Image:
    """A square of `patches` patches a side. A wider one stays on the slide and frames the patch."""
    left, top, side_px = x, y, prototype.side_px
    with open_slide(prototype.slide, prototype.mpp) as slide:
        if patches > 1:
            width, height = slide.size_px
            side_px = min(patches * side_px, width, height)
            margin = (side_px - prototype.side_px) // 2
            left = max(0, min(x - margin, width - side_px))
            top = max(0, min(y - margin, height - side_px))
        pixels = slide.read(left, top, side_px, size_px)
    if pixels is None:
        raise GliomaError(f"{prototype.slide.name} has a corrupt tile here.")
    image = Image.fromarray(pixels)
    if patches > 1:
        scale = size_px / side_px
        _frame(image, (x - left) * scale, (y - top) * scale, prototype.side_px * scale)
    return image


def _on_slide(prototype: Prototype, x: int, y: int, longest_px: int) -> Image.Image:
    thumbnail, width = _thumbnail(prototype.slide, prototype.mpp)
    image = thumbnail.copy()
    image.thumbnail((longest_px, longest_px))
    scale = image.width / width
    # On a whole slide a patch is less than a pixel wide.
    side = max(prototype.side_px * scale, 8, longest_px / 24)
    shift = (prototype.side_px * scale - side) / 2
    _frame(image, x * scale + shift, y * scale + shift, side)
    return image


@lru_cache(maxsize=128)
def _thumbnail(path: Path, mpp: float | None) -> tuple[Image.Image, int]:
    """The whole slide, and its width at level 0."""
    with open_slide(path, mpp) as slide:
        return Image.fromarray(slide.thumbnail(_SIZE_PX["map"])), slide.size_px[0]


def _frame(image: Image.Image, left: float, top: float, side: float) -> None:
    pen = ImageDraw.Draw(image)
    for colour, beyond, width in (("black", 4, 5), (_MARK, 3, 3)):
        box = (left - beyond, top - beyond, left + side + beyond, top + side + beyond)
        pen.rectangle(box, outline=colour, width=width)
