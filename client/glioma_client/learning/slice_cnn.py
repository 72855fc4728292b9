"""The slice CNN's training data, its loss, and its answer for a patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_client.learning.augmentation import augment, drop_sequences
from glioma_client.learning.hardware import best_hardware
from glioma_client.mri.scan import Scan
from glioma_common.answers import Answer, most_voted
from glioma_common.model import SliceCnnSpec
from glioma_common.tasks import SEQUENCES


@dataclass(frozen=True)
class Example:
    scan: Scan
    label: int
    weight: float


@dataclass(frozen=True)
class SliceSet:
    slices: Tensor
    present: Tensor
    labels: Tensor
    weights: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example], spec: SliceCnnSpec) -> "SliceSet":
        """A patient's slices share the patient's weight, however many they are."""
        slices, present = zip(*(network_input(e.scan, spec) for e in examples), strict=True)
        counts = torch.tensor([len(stack) for stack in slices])
        weights = torch.tensor([e.weight for e in examples]) * counts.float().mean() / counts
        labels = torch.tensor([example.label for example in examples])
        device = best_hardware().device
        return cls(
            torch.cat(slices).to(device),
            torch.cat(present).to(device),
            labels.repeat_interleave(counts).to(device),
            weights.repeat_interleave(counts).to(device),
        )

    def __len__(self) -> int:
        return len(self.labels)


def usable(scan: Scan, spec: SliceCnnSpec) -> bool:
    return not set(scan.sequences).isdisjoint(spec.sequences)


def network_input(scan: Scan, spec: SliceCnnSpec) -> tuple[Tensor, Tensor]:
    """The slices at the network's size, and which of its sequences each has."""
    slices = torch.from_numpy(scan.slices.astype(np.float32))
    slices = functional.interpolate(slices, spec.size_px, mode="bilinear", antialias=True)
    present = torch.tensor([s in scan.sequences and s in spec.sequences for s in SEQUENCES])
    return slices, present.expand(len(slices), -1)


def slice_loss(network: nn.Module, data: SliceSet, dropout: float, batch: Tensor) -> Tensor:
    logits, _ = network(augment(data.slices[batch]), drop_sequences(data.present[batch], dropout))
    losses = functional.cross_entropy(logits, data.labels[batch], reduction="none")
    return (losses * data.weights[batch]).mean()


@torch.inference_mode()
def classify(network: nn.Module, scan: Scan, spec: SliceCnnSpec) -> Answer:
    """In fp32 on the processor, one patient at a time, so that the answer is the same anywhere."""
    slices, present = network_input(scan, spec)
    views = [network(view, present)[0].double().softmax(1) for view in (slices, slices.flip(2))]
    by_slice = torch.stack(views).mean(0).numpy()
    if spec.vote == "mean":
        return Answer.most_probable(by_slice.mean(0))
    votes = np.bincount(by_slice.argmax(1), minlength=spec.classes)
    return Answer(by_slice.mean(0), most_voted(votes, tie_break=by_slice.mean(0)))
