"""The report's charts, as SVG data URIs.

Names stay out of them and in the page's own legends, where no `$` can turn one into a formula.
"""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from glioma_common.pages.colours import ACCENT, GREY, INK, ORANGE, class_colour
from glioma_common.pages.render import data_uri
from glioma_common.results import Results

_SQUARE, _WIDE, _SMALL = (3.3, 3.0), (6.8, 2.6), (3.3, 2.1)
_TICKS = (0, 0.5, 1)


def roc(curves: Sequence[Results | None]) -> str:
    axes = _unit_square("1 \N{MINUS SIGN} specificity", "Sensitivity")
    for index, curve in enumerate(curves):
        if curve:
            axes.plot(curve["fpr"], curve["tpr"], color=class_colour(index), linewidth=1.8)
    return _embedded(axes)


def calibration(points: Results) -> str:
    axes = _unit_square("Confidence", "Share of right answers")
    confidence, right, patients = points["confidence"], points["accuracy"], np.array(points["n"])
    axes.plot(confidence, right, color=INK, linewidth=0.8, alpha=0.5)
    areas = 8 + 160 * patients / patients.max(initial=1)
    axes.scatter(confidence, right, areas, color=INK, edgecolors="white", zorder=3, clip_on=False)
    return _embedded(axes)


def threshold(runs: Sequence[Results], chosen: float) -> str:
    axes = _axes(_WIDE, "Threshold C on the slide's confidence", "Validation score")
    for run in runs:
        steps = np.linspace(0, 1, len(run["curve"]))
        axes.step(steps, run["curve"], where="mid", color=ACCENT, alpha=_opacity(runs))
    axes.axvline(chosen, color=ORANGE, linestyle="--")
    axes.annotate(
        f"C = {chosen:.2f}",
        (chosen, 1.02),
        xycoords=("data", "axes fraction"),
        ha="center",
        va="bottom",
        color=ORANGE,
    )
    axes.set_xlim(0, 1)
    axes.margins(y=0.2)
    return _embedded(axes)


def losses(runs: Sequence[Sequence[float | None]]) -> str:
    axes = _axes(_SMALL, "Round", "Loss")
    for run in runs:
        rounds, marker = np.arange(len(run)) + 1, "." if len(run) < 12 else ""
        axes.plot(rounds, np.array(run, float), color=ACCENT, marker=marker, alpha=_opacity(runs))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return _embedded(axes)


def _opacity(runs: Sequence[object]) -> float:
    return 1 if len(runs) == 1 else 0.55


def _unit_square(across: str, up: str) -> Axes:
    axes = _axes(_SQUARE, across, up)
    axes.plot((0, 1), (0, 1), color=GREY, linestyle=":", linewidth=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=_TICKS, yticks=_TICKS)
    return axes


def _axes(inches: tuple[float, float], across: str, up: str) -> Axes:
    """Fixed margins, because an automatic layout draws each chart twice."""
    width, height = inches
    box = (0.65 / width, 0.45 / height, 1 - 0.85 / width, 1 - 0.7 / height)
    axes = Figure(inches).add_axes(box)
    axes.set_xlabel(across, fontsize=9, color=INK)
    axes.set_ylabel(up, fontsize=9, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=8)
    axes.locator_params(nbins=5)
    return axes


def _embedded(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    # The salt and the missing date make the same results give the same file.
    with rc_context({"svg.hashsalt": "glioma"}):
        axes.figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return data_uri("image/svg+xml", buffer.getvalue())
