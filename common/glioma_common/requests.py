"""The closed set of things that a coordinator can ask. Each fixes the layout of its reply.

No request holds code, a path or an import name, and every reply is a sum over patients.
"""

from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import Field

from glioma_common.arrays import MOST_COUNTED, Arrays, ArraySpec, Layout, counts, reals
from glioma_common.descriptors import DESCRIPTORS
from glioma_common.evidence import gains_layout
from glioma_common.fusion import CONFIDENCE_BINS
from glioma_common.groups import group_of
from glioma_common.metrics import SCORE_BINS
from glioma_common.model import MOST_FEATURES, GanSpec, Manifest, SliceCnnSpec
from glioma_common.plan import (
    GanSettings,
    Mixture,
    PropagationSettings,
    PrototypeSettings,
    SliceSettings,
    SplitShares,
    Training,
)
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

    def without_round(self) -> str:
        """Equal for all the rounds of one training."""
        return self.model_dump_json(exclude={"round"})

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
    strong_augmentation: bool = True
    estimated: bool = False
    """Also train on the patients whose labels were estimated."""
    synthetic: bool = False
    """Train on the synthetic patients in place of their sources."""


class CompareSliceCnns(Request):
    """On validation patients. The arrays are under `earlier` and `later`."""

    kind: Literal["compare_slice_cnns"] = "compare_slice_cnns"
    spec: SliceCnnSpec

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(2, classes)


class WithGraph(Request):
    """Propagates labels over the training patients, on the features of a slice CNN."""

    settings: PropagationSettings
    spec: SliceCnnSpec
    patients_per_class: tuple[int, ...]


class Propagate(WithGraph):
    """Keep the estimates, and count them. Counts by class could give a patient's estimate away."""

    kind: Literal["propagate"] = "propagate"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"estimated": counts(), "abstained": counts()}


class TrainGan(Train):
    kind: Literal["train_gan"] = "train_gan"
    spec: GanSpec
    settings: GanSettings


class ScoreGenerators(Request):
    """By direction, the validation patients' error: the generator's, and a linear map's."""

    kind: Literal["score_generators"] = "score_generators"
    spec: GanSpec
    tumour_weight: float = Field(ge=1)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        directions = len(self.spec.directions())
        return {"patients": counts(directions), "errors": reals(directions, 2, bound=1e7)}


class Synthesise(WithGraph):
    """Make, check and keep synthetic patients. The arrays are `generators` and `slice_cnn`."""

    kind: Literal["synthesise"] = "synthesise"
    gan: GanSpec
    estimated: bool
    apart_from_source: bool

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"made": counts(), "kept": counts()}


class SumMoments(Request):
    """Of each descriptor, over the labelled training and validation patients."""

    kind: Literal["sum_moments"] = "sum_moments"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        sums = reals(len(DESCRIPTORS), bound=1e10)
        return {
            "patients": counts(classes),
            "counts": counts(*sums.shape),
            "sums": sums,
            "squares": sums,
        }


class SumGradients(Request):
    """The arrays are `mean`, `scale` and `coefficients` [penalty, fold left out, input, class]."""

    kind: Literal["sum_gradients"] = "sum_gradients"
    class_weights: tuple[float, ...]

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        shape = arrays["coefficients"].shape
        return {"losses": reals(*shape[:2], bound=1e9), "gradients": reals(*shape, bound=1e8)}


class ComparePenalties(Request):
    """Each patient under the models that left its fold out. The arrays are as in SumGradients."""

    kind: Literal["compare_penalties"] = "compare_penalties"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(arrays["coefficients"]), classes)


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


class CompareMixtures(WithModel):
    """The MRI answer under each mixture, on validation patients."""

    kind: Literal["compare_mixtures"] = "compare_mixtures"
    candidates: tuple[Mixture, ...] = Field(min_length=2, max_length=64)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(self.candidates), classes)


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
        Survey
        | TrainSliceCnn
        | CompareSliceCnns
        | Propagate
        | TrainGan
        | ScoreGenerators
        | Synthesise
        | SumMoments
        | SumGradients
        | ComparePenalties
        | CompareMixtures
        | SumPrototypes
        | CountFusion
        | CountTest
        | Deliver,
        Field(discriminator="kind"),
    ]
