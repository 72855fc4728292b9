"""The slice CNN's loss, and what it makes of a patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_client.learning.augmentation import augment, drop_sequences
from glioma_client.learning.loop import BatchLoss
from glioma_client.learning.slice_set import SliceSet, network_input
from glioma_client.mri.scan import Scan
from glioma_common.answers import Answer, most_voted
from glioma_common.arrays import Array
from glioma_common.requests.training import TrainSliceCnn
from glioma_common.specs import SliceCnnSpec
from glioma_common.tasks import SEQUENCES


@dataclass(frozen=True)
class Example:
    scan: Scan
    label: int
    weight: float


def usable(scan: Scan, spec: SliceCnnSpec) -> bool:
    return not set(scan.sequences).isdisjoint(spec.sequences)


def slice_loss(
    network: nn.Module, data: SliceSet, examples: Sequence[Example], request: TrainSliceCnn
) -> BatchLoss:
    """Weighted cross-entropy. A patient's slices share the patient's weight, however many."""
    counts = data.owners.bincount().float()
    weights = (counts.new_tensor([e.weight for e in examples]) * counts.mean() / counts)[
        data.owners
    ]
    labels = data.owners.new_tensor([example.label for example in examples])[data.owners]
    present = data.present & data.present.new_tensor(
        [s in request.spec.sequences for s in SEQUENCES]
    )

    def loss(batch: Tensor) -> Tensor:
        slices = augment(data.slices.stack(batch), strong=request.strong_augmentation)
        logits, _ = network(slices, drop_sequences(present[batch], request.sequence_dropout))
        losses = functional.cross_entropy(logits, labels[batch], reduction="none")
        return (losses * weights[batch]).mean()

    return loss


@torch.inference_mode()
def examine(network: nn.Module, scan: Scan, spec: SliceCnnSpec) -> tuple[Answer, Array]:
    """The patient's answer and each slice's features, as the mean of both mirror images.

    In fp32 on the processor, one patient at a time, so that the answer is the same anywhere.
    """
    slices, present = network_input(scan, spec.size_px)
    logits, features = network(torch.cat([slices, slices.flip(2)]), present.repeat(2, 1))
    by_slice = logits.double().softmax(1).unflatten(0, (2, -1)).mean(0).numpy()
    mean = by_slice.mean(0)
    votes = np.bincount(by_slice.argmax(1), minlength=spec.classes)
    label = most_voted(votes, tie_break=mean) if spec.vote == "majority" else int(mean.argmax())
    return Answer(mean, label), features.unflatten(0, (2, -1)).mean(0).numpy()
