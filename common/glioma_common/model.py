"""A trained model: a JSON manifest and named arrays, which are all that prediction needs."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from glioma_common.arrays import Arrays, from_bytes, prefixed, to_bytes
from glioma_common.errors import GliomaError
from glioma_common.files import write_file
from glioma_common.plan import SIDES, FusionRule, Mixture, PrototypeSettings, SliceSettings
from glioma_common.schema import Stored, Strict, read_json, write_json
from glioma_common.tasks import MriSequence, Task
from glioma_common.version import VERSION

MOST_FEATURES = 8192
CROSS_FITTING_FOLDS = 5

Pair = tuple[MriSequence, MriSequence]


class SliceCnnSpec(Strict):
    """All that builds the slice CNN and its input."""

    network: str
    sequences: tuple[MriSequence, ...] = Field(min_length=1, max_length=4)
    classes: int = Field(ge=2, le=16)
    width: int = Field(ge=4, le=128)
    size_px: int = Field(ge=16, le=256)
    outside_scale: float
    tumour_context: bool
    vote: Literal["mean", "majority"]


class GanSpec(Strict):
    """All that builds the generators. No published model holds them."""

    network: str
    pairs: tuple[Pair, ...] = Field(min_length=1, max_length=6)
    width: int = Field(ge=4, le=128)
    size_px: int = Field(ge=16, le=256)

    def directions(self) -> dict[str, Pair]:
        """Each generator's source and target, by the name of its group of parameters."""
        both_ways = [
            way for first, second in self.pairs for way in ((first, second), (second, first))
        ]
        return {f"{source}_to_{target}": (source, target) for source, target in both_ways}


class DescriptorSpec(Strict):
    names: tuple[str, ...]
    penalty: float


class PrototypeSpec(Strict):
    settings: PrototypeSettings
    width: int = Field(ge=1, le=MOST_FEATURES)
    counts: tuple[int, ...]


class Manifest(Stored):
    written_by: str = VERSION
    task: Task
    synthetic: bool
    slices: SliceSettings
    fusion: FusionRule
    slice_cnn: SliceCnnSpec | None = None
    descriptors: DescriptorSpec | None = None
    mri: Mixture
    prototypes: PrototypeSpec | None = None
    weights_sha256: str = ""

    def members(self, side: str) -> list[str]:
        """The trained predictors of `mri` or `slide`."""
        return [name for name in SIDES[side] if getattr(self, name) is not None]

    def predictors(self) -> list[str]:
        """Every answer that the model gives, in the order in which they are shown."""
        sides = [side for side in SIDES if self.members(side)]
        return [name for side in sides for name in (*self.members(side), side)] + ["fused"]


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    arrays: Arrays = field(default_factory=dict)

    def with_part(self, name: str, spec: Any, arrays: Arrays | None = None) -> "Model":
        manifest = self.manifest.model_copy(update={name: spec})
        return Model(manifest, self.arrays | prefixed(name, arrays or {}))


def save_model(model: Model, folder: Path) -> None:
    weights = to_bytes(model.arrays)
    write_file(folder / "weights.safetensors", weights)
    digest = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    write_json(folder / "manifest.json", model.manifest.model_copy(update=digest))


def load_model(folder: Path) -> Model:
    if not (folder / "manifest.json").is_file():
        raise GliomaError(
            f"{folder} is not a model folder: it has no manifest.json. "
            "Give the `model` folder of a finished study."
        )
    manifest = read_json(Manifest, folder / "manifest.json")
    weights = (folder / "weights.safetensors").read_bytes()
    if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
        raise GliomaError(
            f"{folder / 'weights.safetensors'} is damaged, or belongs to another model. "
            "Copy the whole model folder again."
        )
    return Model(manifest, from_bytes(weights))
