"""policy.toml: what this site is willing to do. Only its own admin can change it."""

import json
import math
from pathlib import Path
from typing import Literal

from pydantic import Field

from glioma_common.arrays import Arrays
from glioma_common.files import write_file
from glioma_common.messages import Minimum
from glioma_common.requests.order import Order
from glioma_common.requests.training import Train, TrainSegmenter
from glioma_common.schema import Stored, read_toml, validate


class Policy(Stored):
    tasks: tuple[str, ...] = ()
    """The tasks that this site serves. Empty: that of any study that it joins."""
    modalities: tuple[Literal["mri", "slide"], ...] = ("mri", "slide")
    """What studies may learn from. Other files are not read."""
    fewest_sites: int = Field(3, ge=1)
    """The fewest contributing sites behind any sum that this site adds to."""
    fewest_patients: int = Field(5, ge=1)
    """The fewest patients behind such a sum, and behind a change to one that it has released."""
    fewest_patients_named: int = Field(10, ge=1)
    """The fewest patients behind a figure that is shown under this site's name."""
    most_memory_mb: int = Field(2048, ge=0)
    """The most training examples held in memory, or on the GPU. The rest are read from disk."""
    most_weights: int = Field(1_500_000_000, ge=1)
    """The most numbers in a network that a request sends, or asks this site to build."""
    most_pixels_per_slide: int = Field(500_000_000, ge=1)
    """The most pixels in all the patches of one slide."""
    most_voxels_per_step: int = Field(32_000_000, ge=1)
    """The most voxels in one batch of the segmenter."""
    most_batch_size: int = Field(512, ge=1)
    """The most examples in one training step."""
    most_epochs: int = Field(100, ge=1)
    """The most passes over the data in one round."""

    @property
    def minimum(self) -> Minimum:
        return Minimum(sites=self.fewest_sites, patients=self.fewest_patients)

    def objection_to_task(self, task: str) -> str | None:
        if self.tasks and task.casefold() not in map(str.casefold, self.tasks):
            return f"the task is {task}, and `tasks` allows only {', '.join(self.tasks)}"
        return None

    def objection(self, order: Order, arrays: Arrays) -> str | None:
        patches, request = order.terms.patches, order.request
        sizes = {
            "most_weights": sum(array.size for array in arrays.values()),
            "most_pixels_per_slide": patches.per_slide * patches.size_px**2,
        }
        if isinstance(request, Train):
            sizes["most_batch_size"] = request.training.batch_size
            sizes["most_epochs"] = request.training.epochs or 1
        if isinstance(request, TrainSegmenter):
            sizes["most_voxels_per_step"] = math.prod(request.spec.patch) * sizes["most_batch_size"]
        return self.objection_to_task(order.terms.task.name) or self.objection_to(**sizes)

    def objection_to(self, **sizes: int) -> str | None:
        for limit, size in sizes.items():
            if size > getattr(self, limit):
                return f"it needs {size:,}, and `{limit}` is {getattr(self, limit):,}"
        return None


def read_policy(path: Path) -> Policy:
    return validate(Policy, read_toml(path), path) if path.exists() else Policy()


def write_policy(path: Path, policy: Policy) -> None:
    """With each setting's meaning above it."""
    lines = [
        f"{f'# {meaning}' if (meaning := Policy.model_fields[name].description) else ''}\n"
        f"{name} = {json.dumps(value)}\n"
        for name, value in policy.model_dump(mode="json").items()
    ]
    write_file(path, "\n".join(lines).lstrip(), private=True)
