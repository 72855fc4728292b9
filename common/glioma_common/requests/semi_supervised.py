"""Requests about estimated labels, synthetic patients, and what they are worth."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from glioma_common.arrays import Arrays, Layout, counts, reals
from glioma_common.evidence import gains_layout
from glioma_common.parts import Part, Parts
from glioma_common.plan import PropagationSettings
from glioma_common.requests.base import OnValidation, Request
from glioma_common.specs import GanSpec, SliceCnnSpec


class WithGraph(Request):
    """Propagates labels over the training patients, on the features of a slice CNN."""

    settings: PropagationSettings
    spec: SliceCnnSpec
    patients_per_class: tuple[int, ...]

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {}


class Propagate(WithGraph):
    """Keep the estimates, and count them. Counts by class could give a patient's estimate away."""

    kind: Literal["propagate"] = "propagate"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"estimated": counts(), "abstained": counts()}


class ScoreGenerators(OnValidation):
    """By direction, the validation patients' error: the generator's, and a linear map's."""

    kind: Literal["score_generators"] = "score_generators"
    spec: GanSpec
    tumour_weight: float = Field(ge=1)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        directions = len(self.spec.directions())
        return {"patients": counts(directions), "errors": reals(directions, 2, bound=1e7)}

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {
            f"the error of {name}": Part(("patients", row), (("patients", row), ("errors", row)))
            for row, name in enumerate(self.spec.directions())
        }


class Synthesise(WithGraph):
    """Make, check and keep synthetic patients. The arrays are `generators` and `slice_cnn`."""

    kind: Literal["synthesise"] = "synthesise"
    gan: GanSpec
    estimated: bool
    apart_from_source: bool

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"made": counts(), "kept": counts()}


class CompareSliceCnns(OnValidation):
    """On validation patients. The arrays are under `earlier` and `later`."""

    kind: Literal["compare_slice_cnns"] = "compare_slice_cnns"
    spec: SliceCnnSpec

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(2, classes)
