"""A study's settings. The defaults here are the `standard` preset."""

import math
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from glioma_common.encoder_spec import TrainedBlocks
from glioma_common.schema import Stored, Strict
from glioma_common.tasks import TASKS, Task

Predictor = Literal[
    "slice_cnn", "volume_cnn", "descriptors", "prototypes", "attention", "slide_linear"
]
LinearPredictor = Literal["descriptors", "slide_linear"]
SIDES: dict[str, tuple[Predictor, ...]] = {
    "mri": ("slice_cnn", "volume_cnn", "descriptors"),
    "slide": ("prototypes", "attention", "slide_linear"),
}
ANSWERS = (*(name for side, members in SIDES.items() for name in (*members, side)), "fused")


class SplitShares(Strict):
    train: float = Field(0.6, gt=0, le=1)
    """Share of each site's labelled patients that trains the model."""
    validation: float = Field(0.2, ge=0, lt=1)
    """Share that calibrates it."""
    test: float = Field(0.2, ge=0, lt=1)
    """Share that only the last stage sees."""

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if not math.isclose(total := self.train + self.validation + self.test, 1, abs_tol=1e-6):
            raise ValueError(f"the three shares must add up to 1, not {total:g}")
        return self


class SliceSettings(Strict):
    count: int = Field(9, ge=1, le=64)
    """Axial tumour slices per patient."""
    field_mm: float = Field(112, ge=32, le=320)
    """Side of the square that is cut around the tumour."""


class Training(Strict):
    rounds: int = Field(30, ge=1, le=10_000)
    """Times that the sites' weights are averaged."""
    epochs: int | None = Field(None, ge=1, le=1000)
    """Passes over a site's data in each round. Unset: from the survey."""
    batch_size: int = Field(16, ge=1, le=4096)
    """Examples per step."""
    optimiser: Literal["sgd", "adamw", "adagrad"] = "sgd"
    """SGD has momentum 0.9. Each starts afresh at each site in each round."""
    learning_rate: float = Field(0.01, gt=0, le=10)
    """In the first round."""
    schedule: Literal["cosine"] | tuple[tuple[PositiveInt, PositiveFloat], ...] = "cosine"
    """How the rate falls: along a cosine, or in steps of [rounds done, new rate]."""
    weight_decay: float = Field(1e-3, ge=0, le=1)
    """Decoupled for AdamW, an L2 term for the others."""
    clip_norm: float = Field(2, ge=0)
    """The largest length of a step's gradient. 0: any."""
    update_rule: str = "fedavg"
    """How the coordinator applies the mean update: `fedavg` or `fedavgm`."""
    proximal_mu: float = Field(0, ge=0, le=100)
    """Above 0, FedProx: each site adds mu/2 times its squared distance from the shared weights."""


class SegmenterSettings(Strict):
    network: str = "residual_unet"
    """A name in the table of networks."""
    width: int = Field(16, ge=4, le=128, multiple_of=4)
    """Channels of the U-Net's first level."""
    voxel_mm: float = Field(2, ge=0.5, le=8)
    """The finest voxel that it works on. Coarser scans raise it, along each axis."""
    patch_mm: float = Field(80, ge=32, le=320)
    """Side of a training patch, or less where the scans cover less."""
    sequence_dropout: float = Field(0.1, ge=0, lt=1)
    """Chance that a sequence is hidden from a training patch."""
    training: Training = Training(
        rounds=60,
        batch_size=2,
        optimiser="adamw",
        learning_rate=3e-3,
        weight_decay=0.01,
        update_rule="fedavgm",
    )


class SliceCnnSettings(Strict):
    network: str = "multi_stream"
    """A name in the table of networks."""
    width: int = Field(16, ge=4, le=128, multiple_of=4)
    """Channels of a stream's first convolution."""
    size_px: int | None = Field(None, ge=16, le=256, multiple_of=2)
    """Side of a slice as the network sees it. Unset: from the survey."""
    outside_scale: float = Field(1 / 3, ge=0, le=1)
    """Factor on the pixels outside the tumour."""
    tumour_context: bool = True
    """Also give the network the mask, the place in the head, and a shortcut from the input."""
    sequence_dropout: float = Field(0.15, ge=0, lt=1)
    """Chance that a sequence is hidden from a training slice."""
    strong_augmentation: bool = True
    """Turn, zoom and change intensities, besides flipping and shifting."""
    vote: Literal["mean", "majority"] = "mean"
    """A patient's class: the highest mean probability, or the one that most slices choose."""
    training: Training = Training()


class PropagationSettings(Strict):
    enabled: bool = True
    """Estimate the labels of unlabelled training patients."""
    neighbours: int = Field(10, ge=1, le=1000)
    """k: a slice's edges to other patients' slices."""
    mu: float = Field(0.1, ge=1e-3, le=1000)
    """Weight of staying close to the seeds."""
    consistency: float = Field(1, ge=0, le=1000)
    """lambda: weight of a patient's slices agreeing."""
    model_weight: float = Field(1, ge=0, le=1000)
    """Weight of the CNN's probabilities as seeds. At 0 it seeds only classes that a site lacks."""
    class_mass: bool = True
    """Normalise each class's mass, so that the majority does not take all."""
    confidence_weights: bool = True
    """Train on an estimated label in proportion to its confidence, within its class."""


class GanSettings(Strict):
    enabled: bool = True
    """Make synthetic patients to pretrain on."""
    network: str = "pairwise_unet"
    """A name in the table of networks."""
    width: int = Field(16, ge=4, le=128)
    """Channels of a generator's first convolution."""
    l1_weight: float = Field(100, ge=0, le=10_000)
    """Weight of the pixel loss beside the adversarial one."""
    tumour_weight: float = Field(5, ge=1, le=1000)
    """Weight of a tumour pixel in the pixel loss, where others have 1."""
    apart_from_source: bool = True
    """In the check, give a synthetic patient no edge to its source."""
    training: Training = Training(
        rounds=12, batch_size=8, optimiser="adamw", learning_rate=2e-3, weight_decay=0, clip_norm=0
    )


class RefinementSettings(Strict):
    keep: Literal["if_better", "always"] = "if_better"
    """When the second slice CNN replaces the first: on validation evidence, or always."""
    ablate: bool = False
    """Also train it without the estimated labels, and without the GAN."""
    pretraining: Training = Training(rounds=10)
    """On the synthetic patients."""
    training: Training = Training()
    """On real slices, after pretraining. Without pretraining, `slice_cnn.training` holds."""


class VolumeCnnSettings(Strict):
    network: str = "resnet"
    """A name in the table of networks."""
    width: int = Field(8, ge=4, le=128, multiple_of=2)
    """Channels of its first block."""
    training: Training = Training(rounds=15, batch_size=4, learning_rate=0.02, weight_decay=0.01)


class DescriptorSettings(Strict):
    penalty: float = Field(10, ge=0.01, le=1e6)
    """L2 strength, 1/C in scikit-learn. A tenth and ten times this are tried beside it."""
    age_only: bool = False
    """Leave out all that comes from the images."""


class Mixture(Strict):
    weights: dict[str, NonNegativeFloat]
    """Of each predictor's probabilities in their mean."""
    sharpness: float = Field(1, gt=0, le=100)
    """The power to which that mean is raised: one over a temperature."""

    @field_validator("weights")
    @classmethod
    def _known(cls, weights: dict[str, float]) -> dict[str, float]:
        if unknown := weights.keys() - set(get_args(Predictor)):
            raise ValueError(f"there is no predictor named {min(unknown)!r}")
        return weights


class PatchSettings(Strict):
    per_slide: int = Field(300, ge=1, le=10_000)
    """Patches taken from a slide. A feature file with more rows is thinned evenly."""
    size_px: int = Field(224, ge=16, le=1024)
    """Side of a patch as the encoder sees it."""
    um_per_px: float = Field(0.5, ge=0.1, le=16)
    """The patch's resolution, whatever the scanner's."""
    filter: Literal["tissue", "paper"] = "tissue"
    """Keep a patch by its share of tissue and of ink, or by Hsu's limits on intensity."""


class EncoderSettings(Strict):
    source: Literal["slide_files", "feature_files"] | None = None
    """Which of the two the study learns from. Unset: what more training patients have."""
    architecture: str = "resnet50"
    """A name in timm's registry."""
    weights: str = "default"
    """`default` (timm's own), `random`, `hf:OWNER/NAME`, or a folder at the coordinator."""
    arguments: dict[str, bool | int | float | str] = {}
    """For timm, such as `init_values` or `img_size`, where a foundation model needs them."""
    trained_blocks: TrainedBlocks = 1
    """How many of its last blocks are fine-tuned: 0 (frozen), a number, or `all`."""
    training_patches: int = Field(32, ge=1, le=10_000)
    """Patches of each slide that it is fine-tuned on."""
    training: Training = Training(
        rounds=6, epochs=1, batch_size=16, optimiser="adamw", learning_rate=2e-4, weight_decay=0.01
    )


class BagSettings(Strict):
    network: str = "gated_attention"
    """A name in the table of networks."""
    width: int = Field(64, ge=4, le=128)
    """Features per patch after its first layer."""
    training: Training = Training(batch_size=8, learning_rate=0.02, weight_decay=0.01)


class SlideLinearSettings(Strict):
    penalty: float | None = Field(None, ge=0.01, le=1e6)
    """L2 strength on the mean feature. Unset: half the number of features."""


class PrototypeSettings(Strict):
    per_class: int = Field(100, ge=1, le=10_000)
    """Prototypes per class, shared out among the sites by patient count."""
    per_patient: int = Field(10, ge=1, le=10_000)
    """The most that one patient supplies."""
    candidates: int = Field(10_000, ge=100, le=1_000_000)
    """The most patches of one class that a site compares. Beyond it, each patient's are thinned."""
    diversity: float = Field(0.05, ge=0, le=2)
    """Least cosine distance of a prototype from every denser patch."""
    unit_means: bool = True
    """With an encoder, scale each class's mean to length 1, lest uniform tissue win all."""
    common_is_irrelevant: bool = True
    """Propose a prototype as irrelevant if patches like it are as usual in other classes."""
    wait_for_review: bool = False
    """Wait until each site's pathologist has finished the review."""
    pseudo_votes: float = Field(0.5, ge=0, le=100)
    """Added to each class's votes, so that a single patch is not certainty."""


class FusionRule(Strict):
    threshold: float = Field(0.9, ge=0, le=1, multiple_of=0.01)
    """C: the slide's answer stands unless its confidence is below this."""
    below: Literal["mean", "mri"] = "mean"
    """The answer below C: the mean of both sides' probabilities, or the MRI's."""


class FederationSettings(Strict):
    deadline_minutes: float = Field(60, gt=0, le=10**6)
    """How long the other sites are waited for, once a quorum has replied."""
    quorum: Annotated[int, Field(ge=1, le=64)] | Literal["all"] | None = None
    """The fewest sites to go on with. A number or `all`. Unset: a majority, at least 3."""


class Plan(Stored):
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes splits, initial weights and training."""
    only: tuple[Literal["segmenter", Predictor], ...] = ()
    """Train only these, and the segmenter if they need masks from it. Empty: all."""
    synthetic: bool = False
    """Marks every output as resting on synthetic patients."""
    calibrate: bool = True
    """Let validation patients change each side's sharpness, and the MRI predictors' weights."""
    task: Task = TASKS["subtype"]
    federation: FederationSettings = FederationSettings()
    split: SplitShares = SplitShares()
    segmenter: SegmenterSettings = SegmenterSettings()
    slices: SliceSettings = SliceSettings()
    slice_cnn: SliceCnnSettings = SliceCnnSettings()
    propagation: PropagationSettings = PropagationSettings()
    gan: GanSettings = GanSettings()
    refinement: RefinementSettings = RefinementSettings()
    volume_cnn: VolumeCnnSettings = VolumeCnnSettings()
    descriptors: DescriptorSettings = DescriptorSettings()
    mri: Mixture = Mixture(weights={"slice_cnn": 0.15, "volume_cnn": 0.05, "descriptors": 0.8})
    patches: PatchSettings = PatchSettings()
    encoder: EncoderSettings = EncoderSettings()
    projection: BagSettings = BagSettings(network="projection")
    prototypes: PrototypeSettings = PrototypeSettings()
    attention: BagSettings = BagSettings()
    slide_linear: SlideLinearSettings = SlideLinearSettings()
    slide: Mixture = Mixture(weights={"prototypes": 0.2, "attention": 0.35, "slide_linear": 0.45})
    fusion: FusionRule = FusionRule()

    def asks_for(self, part: str) -> bool:
        if self.task.segments:
            return part == "segmenter"
        return not self.only or part in self.only

    def reads(self, side: str) -> bool:
        return any(map(self.asks_for, SIDES[side]))
