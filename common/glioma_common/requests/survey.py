"""Requests that count what sites hold, and that hand them what prepares their patients."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from glioma_common.arrays import MOST_COUNTED, Arrays, ArraySpec, Layout, counts
from glioma_common.parts import Part, Parts, whole
from glioma_common.regions import REGIONS
from glioma_common.requests.base import Notice, Request, WithModel
from glioma_common.specs import ENCODER_TAGS, MOST_FEATURES, FeatureFileSpec
from glioma_common.tasks import SEQUENCES, SPLITS

# `mri` is MRI with a mask, supplied or predicted. The regions are those that the mask tells apart.
HOLDINGS = (
    *("any", "mri", "unmasked", "predicted_mask", *REGIONS, *SEQUENCES),
    *("slide", "slide_files", "feature_files", "both"),
)


SPEED_BINS = 64


class Survey(Request):
    """Count patients by split, label (unlabelled last) and what they hold."""

    kind: Literal["survey"] = "survey"
    statistic_of = SPLITS

    @property
    def prepares_patients(self) -> bool:
        return True

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {
            "patients": counts(len(SPLITS), classes + 1, len(HOLDINGS)),
            "sites": counts(classes + 1, len(HOLDINGS), most=1),
            "unusable": counts(),
            # Of the training scans: a pixel's side, a slice's thickness, and the height covered.
            "sizes_mm": ArraySpec((3,), "float64", 0, MOST_COUNTED),
            "feature_widths": counts(MOST_FEATURES + 1, most=1),
            "encoder_tags": counts(ENCODER_TAGS, most=1),
        }

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        def part(counted: Sequence[str], also: Sequence[str] = (), *others: str) -> Part:
            columns = np.s_[..., [HOLDINGS.index(name) for name in (*counted, *also)]]
            own = np.s_[SPLITS.index("train"), :, [HOLDINGS.index(name) for name in counted]]
            return Part(
                ("patients", own), (("patients", columns), ("sites", columns), *whole(*others))
            )

        of_masks = ("predicted_mask", "both", *REGIONS, *SEQUENCES)
        of_slides = ("slide_files", "feature_files", "both")
        return {
            "the survey": Part(("patients", np.s_[..., HOLDINGS.index("any")])),
            "MRI": part(["mri", "unmasked"], of_masks),
            "MRI with a mask": part(["mri"], of_masks, "sizes_mm"),
            "slides": part(["slide"], of_slides),
            "slide files": part(["slide_files"]),
            "feature files": part(["feature_files"], (), "feature_widths", "encoder_tags"),
            **{name.upper(): part([name]) for name in SEQUENCES},
            **{f"masks of the {name} region": part([name]) for name in REGIONS[1:]},
        }


class MeasureSpeed(Notice):
    """A mark in the bin of twice the log2 of this machine's GFLOPS, for an estimate of time."""

    kind: Literal["measure_speed"] = "measure_speed"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(SPEED_BINS, most=1)}


class CheckFeatures(Notice):
    """Refuse now, and not after hours of training, if this site's feature files are others."""

    kind: Literal["check_features"] = "check_features"
    wanted: FeatureFileSpec


class Keep(WithModel, Notice):
    """Keep the segmenter, the encoder or the kind of feature file, and prepare patients with it."""

    kind: Literal["keep"] = "keep"
    afresh: bool = False
    """The arrays are all that is to be kept, whatever the site has."""
