"""Counting a model's answers, and delivering it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from glioma_common.arrays import Arrays, Layout, counts
from glioma_common.evidence import gains_layout
from glioma_common.fusion import CONFIDENCE_BINS
from glioma_common.parts import Cells, Part, Parts, whole
from glioma_common.plan import SIDES, Mixture
from glioma_common.regions import REGIONS
from glioma_common.requests.base import Notice, OnValidation, WithModel
from glioma_common.results import outcomes_layout


class CompareMixtures(WithModel, OnValidation):
    """One side's answer under each mixture, on validation patients."""

    kind: Literal["compare_mixtures"] = "compare_mixtures"
    side: Literal["mri", "slide"]
    candidates: tuple[Mixture, ...] = Field(min_length=2, max_length=64)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(self.candidates), classes)


class CountFusion(WithModel, OnValidation):
    """Paired validation patients by confidence bin, truth, slide answer and answer below C."""

    kind: Literal["count_fusion"] = "count_fusion"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"table": counts(CONFIDENCE_BINS, classes, classes, classes)}

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {"the validation with both MRI and slides": Part(("table", ...))}


class CountTest(WithModel):
    """Each predictor's confusion counts and score histograms, and sums of Dice scores."""

    kind: Literal["count_test"] = "count_test"
    statistic_of = ("test",)
    # Its handler also writes the site's report on this study.
    once_per_study = True

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return outcomes_layout(self.manifest)

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        def named(*prefixes: str) -> tuple[Cells, ...]:
            return whole(
                *(name for name in outcomes_layout(self.manifest) if name.startswith(prefixes))
            )

        parts = {"the Dice scores": Part(("dice/patients", 0), named("dice/"))}
        for row, region in enumerate(REGIONS[1:], start=1):
            cells = (("dice/patients", row), ("dice/sums", row))
            parts[f"the Dice score of the {region} region"] = Part(cells[0], cells)
        if self.manifest.predictors():
            parts["the test"] = Part(("answers/fused/confusion", ...))
        for side in SIDES:
            if members := self.manifest.members(side):
                content = named(*(f"answers/{name}/" for name in (*members, side)))
                parts[f"the test of `{side}`"] = Part((f"answers/{side}/confusion", ...), content)
        return parts


class Deliver(WithModel, Notice):
    """Keep the finished model. The study is then complete."""

    kind: Literal["deliver"] = "deliver"
