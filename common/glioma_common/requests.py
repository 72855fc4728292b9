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
from glioma_common.model import Manifest
from glioma_common.plan import (
    GanSettings,
    LinearPredictor,
    Mixture,
    PatchSettings,
    Plan,
    PropagationSettings,
    PrototypeSettings,
    SliceSettings,
    SplitShares,
    Training,
)
from glioma_common.regions import REGIONS
from glioma_common.results import outcomes_layout
from glioma_common.schema import Strict
from glioma_common.specs import (
    ENCODER_TAGS,
    MOST_FEATURES,
    BagSpec,
    GanSpec,
    SegmenterSpec,
    SliceCnnSpec,
    VolumeCnnSpec,
)
from glioma_common.tasks import SEQUENCES, SPLITS, Task

# `mri` is MRI with a mask, supplied or predicted. The regions are those that the mask tells apart.
HOLDINGS = (
    *("any", "mri", "unmasked", "predicted_mask", *REGIONS, *SEQUENCES),
    *("slide", "slide_files", "feature_files", "both"),
)
SPEED_BINS = 64


class Terms(Strict):
    """What is the same in every request of a study."""

    study: str
    task: Task
    split: SplitShares
    slices: SliceSettings
    patches: PatchSettings
    seed: int = Field(ge=0)

    @classmethod
    def of(cls, study: str, plan: Plan) -> "Terms":
        return cls(study=study, **{n: getattr(plan, n) for n in cls.model_fields if n != "study"})


class Request(Strict):
    @abstractmethod
    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        """The reply's arrays, given the task's class count and the arrays sent along."""


class Survey(Request):
    """Count patients by split, label (unlabelled last) and what they hold."""

    kind: Literal["survey"] = "survey"
    again: bool = False
    """With the masks and features that the kept parts give. The first survey forgets those."""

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


class MeasureSpeed(Request):
    """A mark in the bin of twice the log2 of this machine's GFLOPS, for an estimate of time."""

    kind: Literal["measure_speed"] = "measure_speed"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(SPEED_BINS, most=1)}


class WithModel(Request):
    """The arrays are the model's, but for those that the site has been asked to keep."""

    manifest: Manifest


class Keep(WithModel):
    """Keep the segmenter, the encoder or the kind of feature file, and prepare patients with it."""

    kind: Literal["keep"] = "keep"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(most=1)}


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


class TrainSegmenter(Train):
    """An epoch is one random patch of each patient."""

    kind: Literal["train_segmenter"] = "train_segmenter"
    spec: SegmenterSpec
    sequence_dropout: float = Field(ge=0, lt=1)


class TrainClassifier(Train):
    class_weights: tuple[float, ...]


class TrainVolumeCnn(TrainClassifier):
    kind: Literal["train_volume_cnn"] = "train_volume_cnn"
    spec: VolumeCnnSpec


class TrainEncoder(TrainClassifier):
    """The kept encoder's trained layers, under `encoder.`, and a linear `classifier.` on them."""

    kind: Literal["train_encoder"] = "train_encoder"
    patches_per_slide: int = Field(ge=1)


class TrainOnBags(TrainClassifier):
    kind: Literal["train_on_bags"] = "train_on_bags"
    spec: BagSpec


class TrainSliceCnn(TrainClassifier):
    kind: Literal["train_slice_cnn"] = "train_slice_cnn"
    spec: SliceCnnSpec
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


class OfLinearModel(Request):
    """Over the labelled training and validation patients."""

    predictor: LinearPredictor = "descriptors"


class SumMoments(OfLinearModel):
    """Of each of the model's inputs. The last is age."""

    kind: Literal["sum_moments"] = "sum_moments"
    inputs: int = Field(len(DESCRIPTORS), ge=1, le=MOST_FEATURES + 1)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        sums = reals(self.inputs, bound=1e10)
        return {
            "patients": counts(classes),
            "counts": counts(*sums.shape),
            "sums": sums,
            "squares": sums,
        }


class SumGradients(OfLinearModel):
    """The arrays are `mean`, `scale` and `coefficients` [penalty, fold left out, input, class]."""

    kind: Literal["sum_gradients"] = "sum_gradients"
    class_weights: tuple[float, ...]

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        shape = arrays["coefficients"].shape
        return {"losses": reals(*shape[:2], bound=1e9), "gradients": reals(*shape, bound=1e8)}


class ComparePenalties(OfLinearModel):
    """Each patient under the models that left its fold out. The arrays are as in SumGradients."""

    kind: Literal["compare_penalties"] = "compare_penalties"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(arrays["coefficients"]), classes)


class SelectPrototypes(WithModel):
    """Select this site's share of the prototypes, and offer them for review. They stay there."""

    kind: Literal["select_prototypes"] = "select_prototypes"
    settings: PrototypeSettings
    patients_per_class: tuple[int, ...]

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(most=1)}


class CountReviews(Request):
    """Sites whose review is not finished, and sites with decisions that are not yet in the sums."""

    kind: Literal["count_reviews"] = "count_reviews"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"unfinished": counts(most=1), "news": counts(most=1)}


class SumPrototypes(Request):
    """The sum of the prototypes' unit vectors per class, and last of the irrelevant ones."""

    kind: Literal["sum_prototypes"] = "sum_prototypes"
    width: int = Field(ge=1, le=MOST_FEATURES)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sums": reals(classes + 1, self.width, bound=1e5), "counts": counts(classes + 1)}


class CompareMixtures(WithModel):
    """One side's answer under each mixture, on validation patients."""

    kind: Literal["compare_mixtures"] = "compare_mixtures"
    side: Literal["mri", "slide"]
    candidates: tuple[Mixture, ...] = Field(min_length=2, max_length=64)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(self.candidates), classes)


class CountFusion(WithModel):
    """Paired validation patients by confidence bin, truth, slide answer and answer below C."""

    kind: Literal["count_fusion"] = "count_fusion"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"table": counts(CONFIDENCE_BINS, classes, classes, classes)}


class CountTest(WithModel):
    """Each predictor's confusion counts and score histograms, and sums of Dice scores."""

    kind: Literal["count_test"] = "count_test"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return outcomes_layout(self.manifest)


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
        | MeasureSpeed
        | Keep
        | TrainSegmenter
        | TrainVolumeCnn
        | TrainEncoder
        | TrainOnBags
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
        | SelectPrototypes
        | CountReviews
        | SumPrototypes
        | CountFusion
        | CountTest
        | Deliver,
        Field(discriminator="kind"),
    ]
