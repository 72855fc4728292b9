"""Fine-tuning the encoder on patches, each under its slide's label (Hsu)."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import torch
from torch import Tensor, nn

from glioma_client.cohort.patient import Patient
from glioma_client.learning.hardware import best_hardware
from glioma_client.learning.loop import seed_for, weighted_entropy
from glioma_client.slides.sampling import Patches
from glioma_client.slides.stain import augment_patches
from glioma_common.arrays import Array, Arrays, digest_of
from glioma_common.files import naming_write_faults
from glioma_common.networks.encoder import Encoder
from glioma_common.terminal import progress

_PATCHES_AT_ONCE = 8


class FineTuning(nn.Module):
    def __init__(self, encoder: Encoder, classes: int) -> None:
        super().__init__()
        self.encoder, self.classifier = encoder, nn.Linear(encoder.spec.width, classes)
        best_hardware().place(self)


class PatchSet:
    """Where the encoder has a frozen trunk, each patch is augmented and sent through it only once.

    The results lie in a file, so that memory does not grow with the cohort.
    """

    def __init__(self, encoder: Encoder, patients: Sequence[Patient], most: int) -> None:
        self.encoder, self._most = encoder, most
        trial = torch.zeros(1, 3, *[encoder.spec.size_px] * 2, device=best_hardware().device)
        self._has_trunk = encoder.trunk(trial) is not trial
        self.patients: list[Patient] = []
        self._load(patients)

    def __len__(self) -> int:
        return len(self._labels)

    def loss(self, tuning: FineTuning, class_weights: Sequence[float], batch: Tensor) -> Tensor:
        device = best_hardware().device
        inputs = torch.from_numpy(self._inputs[batch.numpy()]).to(device)
        features = tuning.encoder.tail(inputs if self._has_trunk else _augmented(inputs))
        labels, shares = self._labels[batch].to(device), self._shares[batch].to(device)
        return weighted_entropy(tuning.classifier(features), labels, class_weights, shares)

    def _load(self, patients: Sequence[Patient]) -> None:
        trained = self.encoder.trained_weights()
        frozen = {k: a for k, a in self.encoder.all_weights().items() if k not in trained}
        key = f"training/{self._most}/{self.encoder.spec!r}/{digest_of(frozen)}"
        sizes, inputs = [], np.empty(0)
        scratch = patients[0].intake.scratch()
        with TemporaryFile(dir=scratch) as file:
            for patient in progress(patients, "Preparing patches"):
                size = 0
                for path in patient.opened_slides:
                    with patient.noting("Slide not used"):
                        inputs = patient.intake.from_slide(patient.case, path, key, self._made)["x"]
                        with naming_write_faults(scratch or Path(gettempdir())):
                            file.write(inputs.tobytes())
                        size += len(inputs)
                if size:
                    self.patients.append(patient)
                    sizes.append(size)
            file.flush()
            shape = (sum(sizes), *inputs.shape[1:])
            self._inputs: Array = np.memmap(file, inputs.dtype, "r", 0, shape) if sizes else inputs
        counts = torch.tensor(sizes, dtype=torch.int64)
        self._labels = torch.tensor([p.label for p in self.patients]).repeat_interleave(counts)
        # A patient's patches share the patient's weight, however many.
        self._shares = (counts.float().mean() / counts).repeat_interleave(counts)

    @torch.no_grad()
    def _made(self, patches: Patches) -> Arrays:
        count = min(self._most, len(patches.pixels))
        pixels = patches.pixels[np.linspace(0, len(patches.pixels) - 1, count).astype(int)]
        if not self._has_trunk:
            return {"x": pixels}
        hardware = best_hardware()
        torch.manual_seed(seed_for(digest_of({"pixels": pixels[0]})))
        views = _augmented(torch.from_numpy(pixels).to(hardware.device))
        with hardware.precision():
            outputs = [self.encoder.trunk(part) for part in views.split(_PATCHES_AT_ONCE)]
        return {"x": torch.cat(outputs).half().cpu().numpy()}


def _augmented(pixels: Tensor) -> Tensor:
    return augment_patches(pixels.permute(0, 3, 1, 2) / 255)
