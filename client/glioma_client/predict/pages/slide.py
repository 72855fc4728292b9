"""A slide with its patches' votes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from glioma_client.predict.pages.pictures import embedded
from glioma_client.predict.pages.views import SlideView
from glioma_common.arrays import Array
from glioma_common.pages.colours import GREY, INK, class_colour

_SIDE_PX = 900
_PATCH_PX = 256
_SMALLEST_PX = 4
_BADGE_PX = 15


@dataclass(frozen=True)
class SlidePanel:
    name: str
    plain: str | None
    voted: str | None
    votes: list[tuple[str, str, int]]
    """Name, colour and number of patches."""
    telling: list[tuple[str, str, str]]
    """The vote's name and colour, and the picture."""


def vote_kinds(classes: Sequence[str]) -> list[tuple[str, str]]:
    """The name and colour of each vote."""
    return [*((name, class_colour(i)) for i, name in enumerate(classes)), ("irrelevant", GREY)]


def slide_panel(view: SlideView, classes: Sequence[str]) -> SlidePanel:
    kinds = vote_kinds(classes)
    counted = np.bincount(view.votes.astype(int), minlength=len(kinds)).tolist()
    votes = [(*kind, patches) for kind, patches in zip(kinds, counted, strict=True)]
    thumbnail = None if view.thumbnail is None else _fitted(view.thumbnail, _SIDE_PX)
    voted = _vote_map(view, thumbnail, [colour for _, colour in kinds])
    return SlidePanel(
        name=view.name,
        plain=embedded(thumbnail) if thumbnail else None,
        voted=embedded(voted) if voted else None,
        votes=votes if counted[-1] else votes[:-1],
        telling=[
            (*kinds[int(view.votes[patch])], embedded(_fitted(pixels, _PATCH_PX)))
            for patch, pixels in view.telling
        ],
    )


def _fitted(pixels: Array, side_px: int) -> Image.Image:
    height, width = pixels.shape[:2]
    return Image.fromarray(pixels).resize(_scaled((width, height), side_px))


def _scaled(size: Sequence[int], side_px: int) -> tuple[int, int]:
    width, height = (max(round(length * side_px / max(size)), 1) for length in size)
    return width, height


def _vote_map(
    view: SlideView, thumbnail: Image.Image | None, colours: Sequence[str]
) -> Image.Image | None:
    if view.places is None or not len(view.places):
        return None
    size = view.size_px or (view.places.max(0) + max(view.side_px, 1)).tolist()
    if thumbnail and view.size_px:
        # In grey, because the stain's pink and purple would pass for votes.
        canvas = thumbnail.convert("L").point(lambda v: 90 + v * 165 / 255).convert("RGB")
    else:
        canvas = Image.new("RGB", _scaled(size, _SIDE_PX), "white")
    scale = np.divide(canvas.size, size)
    corners = view.places * scale
    side = np.maximum(view.side_px * scale, _SMALLEST_PX)
    boxes = np.hstack([corners, corners + side - 1]).round().tolist()
    draw = ImageDraw.Draw(canvas, "RGBA")
    for box, vote in zip(boxes, view.votes.tolist(), strict=True):
        draw.rectangle(box, fill=f"{colours[vote]}c8")
    font = ImageFont.load_default(_BADGE_PX + 5)
    for rank, (patch, _) in reversed(list(enumerate(view.telling, 1))):
        centre = corners[patch] + side / 2
        x, y = np.clip(centre, _BADGE_PX, np.subtract(canvas.size, _BADGE_PX)).tolist()
        draw.circle((x, y), _BADGE_PX, fill="white", outline=INK, width=2)
        draw.text((x, y), str(rank), fill=INK, font=font, anchor="mm")
    return canvas
