"""A round of training, for each kind of network."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from glioma_common.arrays import Arrays, Layout, counts, reals
from glioma_common.groups import SHARED, group_of
from glioma_common.parts import Part, Parts, whole
from glioma_common.plan import GanSettings, Training
from glioma_common.requests.base import Request
from glioma_common.specs import (
    BagSpec,
    GanSpec,
    SegmenterSpec,
    SliceCnnSpec,
    VolumeCnnSpec,
)

WORST_LOSS = 1e4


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


class TrainGan(Train):
    kind: Literal["train_gan"] = "train_gan"
    spec: GanSpec
    settings: GanSettings
