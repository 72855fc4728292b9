"""Okabe and Ito's colours, which readers with any common colour blindness can tell apart."""

BLUE, ORANGE, YELLOW = "#56b4e9", "#d55e00", "#f0e442"
INK, GREY, ACCENT = "#1d2733", "#a3abb5", "#0072b2"

_CLASSES = (ACCENT, "#e69f00", "#009e73", "#cc79a7", BLUE, ORANGE, YELLOW, "#000000")
# No safe palette is this long. Beyond eight classes, the names beside the colours must do.
_FURTHER = ("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#661100", "#117733", "#ddcc77")


def class_colour(index: int) -> str:
    colours = _CLASSES + _FURTHER
    return colours[index % len(colours)]
