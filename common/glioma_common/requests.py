"""The closed set of things that a coordinator can ask. Each fixes the layout of its reply.

No request holds code, a path or an import name, and every reply is a sum over patients.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from glioma_common.arrays import MOST_COUNTED, Arrays, ArraySpec, Layout, counts, reals
from glioma_common.descriptors import DESCRIPTORS
from glioma_common.evidence import gains_layout
from glioma_common.fusion import CONFIDENCE_BINS
from glioma_common.groups import SHARED, group_of
from glioma_common.model import Manifest
from glioma_common.parts import Cells, Part, Parts, whole
from glioma_common.plan import (
    SIDES,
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
    FeatureFileSpec,
    GanSpec,
    SegmenterSpec,
    SliceCnnSpec,
    VolumeCnnSpec,
)
from glioma_common.tasks import SEQUENCES, SPLITS, Split, Task

# `mri` is MRI with a mask, supplied or predicted. The regions are those that the mask tells apart.
HOLDINGS = (
    *("any", "mri", "unmasked", "predicted_mask", *REGIONS, *SEQUENCES),
    *("slide", "slide_files", "feature_files", "both"),
)
SPEED_BINS = 64
WORST_LOSS = 1e4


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
    statistic_of: ClassVar[tuple[Split, ...]] = ()
    """For a pure statistic, the splits whose patients it rests on. A site stores its reply."""

    @property
    def prepares_patients(self) -> bool:
        """Then a large or slow site may well need hours more than the others."""
        return False

    @abstractmethod
    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        """The reply's arrays, given the task's class count and the arrays sent along."""

    @abstractmethod
    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        """Those to which the sites' minimums apply. A bare count of patients has none."""


class Notice(Request):
    """Its reply holds nothing of patients, and so is not masked."""

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"sites": counts(most=1)}

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {}


class OnValidation(Request):
    statistic_of = ("validation",)

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {"the validation": Part(("patients", ...))}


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


class WithModel(Request):
    """The arrays are the model's, but for those that the site has been asked to keep."""

    manifest: Manifest


class Keep(WithModel, Notice):
    """Keep the segmenter, the encoder or the kind of feature file, and prepare patients with it."""

    kind: Literal["keep"] = "keep"
    afresh: bool = False
    """The arrays are all that is to be kept, whatever the site has."""


class Train(Request):
    """One round. The arrays are the shared weights.

    A site replies with its change to each weight times its patients in that weight's group, so
    that a site without T2 does not dilute the T2 stream. It also gives the shared weights' loss
    on its validation patients, which is all that a round after the last asks for.
    """

    round: int = Field(ge=0)
    training: Training

    def without_round(self) -> str:
        """Equal for all the rounds of one training."""
        return self.model_dump_json(exclude={"round"})

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        layout = {"loss": reals(bound=1e9), "patients": counts()}
        layout |= {f"validation/{name}": spec for name, spec in layout.items()}
        for name, weights in arrays.items():
            layout[f"update/{name}"] = reals(*weights.shape, bound=1e6, dtype="float32")
            layout[f"patients/{group_of(name)}"] = counts()
        return layout

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        validation = whole("validation/patients", "validation/loss")
        parts = {
            "the training": Part(("patients", ...)),
            "the check of each round": Part(validation[0], validation),
        }
        for group in sorted({group_of(name) for name in arrays} - {SHARED}):
            updates = [f"update/{name}" for name in arrays if group_of(name) == group]
            content = whole(f"patients/{group}", *updates)
            parts[f"the {group} layers"] = Part(content[0], content)
        return parts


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

    @property
    def prepares_patients(self) -> bool:
        return self.round == 0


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


class CompareSliceCnns(OnValidation):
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

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {}


class Propagate(WithGraph):
    """Keep the estimates, and count them. Counts by class could give a patient's estimate away."""

    kind: Literal["propagate"] = "propagate"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"estimated": counts(), "abstained": counts()}


class TrainGan(Train):
    kind: Literal["train_gan"] = "train_gan"
    spec: GanSpec
    settings: GanSettings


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


class OfLinearModel(Request):
    """Over the labelled training and validation patients."""

    predictor: LinearPredictor = "descriptors"

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        """A gradient shows each class's mean, and the model is of no use without a class."""
        return {f"the class {name}": Part(("patients", row)) for row, name in enumerate(classes)}


class SumMoments(OfLinearModel):
    """Of each of the model's inputs. The last is age."""

    kind: Literal["sum_moments"] = "sum_moments"
    inputs: int = Field(len(DESCRIPTORS), ge=1, le=MOST_FEATURES + 1)
    statistic_of = ("train", "validation")

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        sums = reals(self.inputs, bound=1e10)
        return {
            "patients": counts(classes),
            "counts": counts(*sums.shape),
            "sums": sums,
            "squares": sums,
        }

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        """An input that is withheld here is left out of the model."""
        inputs = {"age": [self.inputs - 1]}
        for name in SEQUENCES if self.predictor == "descriptors" else ():
            inputs[name.upper()] = [
                i for i, d in enumerate(DESCRIPTORS) if d.startswith(f"{name}_")
            ]
        return {"the moments": Part(("patients", ...))} | {
            name: Part(
                ("counts", own[0]), tuple((array, own) for array in ("counts", "sums", "squares"))
            )
            for name, own in inputs.items()
        }


class SumGradients(OfLinearModel):
    """The arrays are `mean`, `scale` and `coefficients` [penalty, fold left out, input, class]."""

    kind: Literal["sum_gradients"] = "sum_gradients"
    class_weights: tuple[float, ...]

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        shape = arrays["coefficients"].shape
        return {
            "patients": counts(classes),
            "losses": reals(*shape[:2], bound=1e7),
            "gradients": reals(*shape, bound=1e7),
        }


class ComparePenalties(OfLinearModel):
    """Each patient under the models that left its fold out. The arrays are as in SumGradients."""

    kind: Literal["compare_penalties"] = "compare_penalties"
    statistic_of = ("train", "validation")

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return gains_layout(len(arrays["coefficients"]), classes)


class SelectPrototypes(WithModel, Notice):
    """Select this site's share of the prototypes, and offer them for review. They stay there."""

    kind: Literal["select_prototypes"] = "select_prototypes"
    settings: PrototypeSettings
    patients_per_class: tuple[int, ...]


class CountReviews(Notice):
    """Sites whose review is not finished, and sites with decisions that are not yet in the sums."""

    kind: Literal["count_reviews"] = "count_reviews"

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {"unfinished": counts(most=1), "news": counts(most=1)}


class SumPrototypes(Request):
    """The sum of the prototypes' unit vectors per class, and last of the irrelevant ones."""

    kind: Literal["sum_prototypes"] = "sum_prototypes"
    width: int = Field(ge=1, le=MOST_FEATURES)

    def reply_layout(self, classes: int, arrays: Arrays) -> Layout:
        return {
            "sums": reals(classes + 1, self.width, bound=1e5),
            "counts": counts(classes + 1),
            "patients": counts(classes + 1),
        }

    def parts(self, classes: Sequence[str], arrays: Arrays) -> Parts:
        return {
            f"the prototypes of {name}": Part(
                ("patients", row), tuple((array, row) for array in ("sums", "counts", "patients"))
            )
            for row, name in enumerate([*classes, "irrelevant tissue"])
        }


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


class Order(Strict):
    """A request as it travels."""

    terms: Terms
    beginning: str = Field(max_length=64)
    """New each time that the study begins from nothing."""
    occasion: str = Field(max_length=64)
    """The stage that asks."""
    kept: str = Field(max_length=64)
    """The digest of the segmenter and encoder that the site should have by now."""
    request: Annotated[
        Survey
        | MeasureSpeed
        | CheckFeatures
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
