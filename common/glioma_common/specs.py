"""For each part of a model, all that builds it and its input."""

from typing import Annotated, Literal

from pydantic import Field

from glioma_common.plan import PrototypeSettings
from glioma_common.regions import Region
from glioma_common.schema import Strict
from glioma_common.tasks import MriSequence

MOST_FEATURES = 8192
ENCODER_TAGS = 2**14

Pair = tuple[MriSequence, MriSequence]
Sequences = Annotated[tuple[MriSequence, ...], Field(min_length=1, max_length=4)]
Regions = Annotated[tuple[Region, ...], Field(min_length=1, max_length=3)]
Classes = Annotated[int, Field(ge=2, le=16)]
Width = Annotated[int, Field(ge=4, le=128)]
Features = Annotated[int, Field(ge=1, le=MOST_FEATURES)]
_Millimetres = Annotated[float, Field(ge=0.5, le=12)]
_Voxels = Annotated[int, Field(ge=8, le=192, multiple_of=8)]


class SegmenterSpec(Strict):
    network: str
    sequences: Sequences
    regions: Regions
    """Those that it has learned. Binary masks teach only the whole tumour."""
    width: Width
    voxel_mm: tuple[_Millimetres, _Millimetres, _Millimetres]
    patch: tuple[_Voxels, _Voxels, _Voxels]


class SliceCnnSpec(Strict):
    network: str
    sequences: Sequences
    classes: Classes
    width: Width
    size_px: int = Field(ge=16, le=256)
    outside_scale: float
    tumour_context: bool
    vote: Literal["mean", "majority"]


class GanSpec(Strict):
    """No published model holds the generators."""

    network: str
    pairs: tuple[Pair, ...] = Field(min_length=1, max_length=6)
    width: Width
    size_px: int = Field(ge=16, le=256)

    def directions(self) -> dict[str, Pair]:
        """Each generator's source and target, by the name of its group of parameters."""
        both_ways = [
            way for first, second in self.pairs for way in ((first, second), (second, first))
        ]
        return {f"{source}_to_{target}": (source, target) for source, target in both_ways}


class VolumeCnnSpec(Strict):
    network: str
    regions: Regions
    classes: Classes
    width: Width


class LinearSpec(Strict):
    penalty: float


class FeatureFileSpec(Strict):
    """The feature files that stand in for slides."""

    width: Features
    encoder_tag: int = Field(ge=0, lt=ENCODER_TAGS)
    """A hash of the name of the encoder that they declare, or 0."""


class BagSpec(Strict):
    """Of a network on a patient's patch features."""

    network: str
    features: Features
    classes: Classes
    width: Width


class PrototypeSpec(Strict):
    settings: PrototypeSettings
    counts: tuple[int, ...]
    """By class, and last the irrelevant ones."""
