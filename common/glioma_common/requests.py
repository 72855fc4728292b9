"""The closed set of things that a coordinator can ask. Each fixes the layout of its reply.

No request holds code, a path or an import name, and every reply is a sum over patients.
"""

from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import Field

from glioma_common.arrays import MOST_COUNTED, Arrays, ArraySpec, Layout, counts, reals
from glioma_common.fusion import CONFIDENCE_BINS
from glioma_common.groups import group_of
from glioma_common.metrics import SCORE_BINS
from glioma_common.model import MOST_FEATURES, Manifest, SliceCnnSpec
from glioma_common.plan import PrototypeSettings, SliceSettings, SplitShares, Training
from glioma_common.schema import Strict
from glioma_common.tasks import SEQUENCES, SPLITS, Task

HOLDINGS = ("any", "mri", "slide", "both", *SEQUENCES)


class Terms(Strict):
    """What is the same in every request of a study."""

    study: str
    task: Task
    split: SplitShares
    slices: SliceSettings
    seed: int = Field(ge=0)


class Request(Strict):
    @abstractmethod
    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        """The reply's arrays, given the task's class count and the arrays sent along."""


class Survey(Request):
    """Count patients by split, label (unlabelled last) and what they hold."""

    kind: Literal["survey"] = "survey"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {
            "patients": counts(len(SPLITS), classes + 1, len(HOLDINGS)),
            "sites": counts(classes + 1, len(HOLDINGS), most=1),
            "unusable": counts(),
            "pixel_mm": ArraySpec((), "float64", 0, MOST_COUNTED),
            "feature_widths": counts(MOST_FEATURES + 1, most=1),
        }


class Train(Request):
    """One round. The arrays are the shared weights.

    A site replies with its change to each weight times its patients in that weight's group, so
    that a site without T2 does not dilute the T2 stream.
    """

    round: int = Field(ge=0)
    training: Training

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        layout = {"loss": reals(bound=1e9), "patients": counts()}
        for name, weights in arrays.items():
            layout[f"update/{name}"] = reals(*weights.shape, bound=1e6, dtype="float32")
            layout[f"patients/{group_of(name)}"] = counts()
        return layout


class TrainSliceCnn(Train):
    kind: Literal["train_slice_cnn"] = "train_slice_cnn"
    spec: SliceCnnSpec
    class_weights: tuple[float, ...]
    sequence_dropout: float = Field(ge=0, lt=1)


class SumPrototypes(Request):
    """Select prototypes, and reply with only the sum of their unit vectors per class."""

    kind: Literal["sum_prototypes"] = "sum_prototypes"
    settings: PrototypeSettings
    width: int = Field(ge=1, le=MOST_FEATURES)
    patients_per_class: tuple[int, ...]

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sums": reals(classes, self.width, bound=1e5), "counts": counts(classes)}


class WithModel(Request):
    """The arrays are the model's."""

    manifest: Manifest


class CountFusion(WithModel):
    """Paired validation patients by confidence bin, truth, slide answer and answer below C."""

    kind: Literal["count_fusion"] = "count_fusion"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"table": counts(CONFIDENCE_BINS, classes, classes, classes)}


class CountTest(WithModel):
    """Each predictor's confusion counts and score histograms on the test patients."""

    kind: Literal["count_test"] = "count_test"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        layout = {}
        for predictor in self.manifest.predictors():
            layout[f"{predictor}/confusion"] = counts(classes, classes + 1)
            layout[f"{predictor}/scores"] = counts(classes, classes, SCORE_BINS)
        return layout


class Deliver(WithModel):
    """Keep the finished model. The study is then complete."""

    kind: Literal["deliver"] = "deliver"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(most=1)}


class Order(Strict):
    """A request as it travels."""

    terms: Terms
    request: Annotated[
        Survey | TrainSliceCnn | SumPrototypes | CountFusion | CountTest | Deliver,
        Field(discriminator="kind"),
    ]
