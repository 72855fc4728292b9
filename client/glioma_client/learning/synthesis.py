"""The pairwise GAN at a site: its loss, its synthetic patients, and its error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from glioma_client.learning.augmentation import mirror
from glioma_client.learning.slice_set import SliceSet, network_input
from glioma_client.mri.scan import Scan
from glioma_common.arrays import Arrays
from glioma_common.channels import IMAGES, MASK
from glioma_common.networks.gan import Critic
from glioma_common.plan import GanSettings
from glioma_common.specs import GanSpec
from glioma_common.tasks import SEQUENCES

_MOST_PIXELS_FITTED = 200_000


@dataclass(frozen=True)
class Translation:
    """Slices that have both sequences of one direction."""

    source: Tensor
    target: Tensor
    mask: Tensor

    def weights(self, tumour_weight: float) -> Tensor:
        return 1 + (tumour_weight - 1) * self.mask

    def error(self, made: Tensor, tumour_weight: float) -> Tensor:
        """L1, weighted toward the tumour."""
        weights = self.weights(tumour_weight)
        return ((made - self.target).abs() * weights).sum() / weights.sum()


def directions_of(scan: Scan, spec: GanSpec) -> list[str]:
    return [name for name, pair in spec.directions().items() if set(pair) <= set(scan.sequences)]


def translations(
    slices: Tensor, present: Tensor, spec: GanSpec
) -> Iterator[tuple[str, Translation]]:
    for name, pair in spec.directions().items():
        channels = [SEQUENCES.index(sequence) for sequence in pair]
        if len(rows := slices[present[:, channels].all(1)]):
            source, target = rows[:, channels].chunk(2, 1)
            yield name, Translation(source, target, rows[:, MASK])


class Adversaries(nn.Module):
    """The shared generators, and this site's own critics."""

    def __init__(self, generators: nn.Module, spec: GanSpec) -> None:
        super().__init__()
        self.spec = spec
        self.parts = generators.get_submodule("parts")
        self.critics = nn.ModuleDict({name: Critic() for name in spec.directions()})

    def loss(self, data: SliceSet, settings: GanSettings, batch: Tensor) -> Tensor:
        """Both players' least-squares losses as one sum, in which each term trains only its own."""
        losses = []
        slices = mirror(data.slices.stack(batch))
        for name, pair in translations(slices, data.present[batch], self.spec):
            made, critic = (
                self.parts.get_submodule(name)(pair.source, pair.mask),
                self.critics[name],
            )
            fooling = (critic.requires_grad_(False)(pair.source, made) - 1).square().mean()
            real = critic.requires_grad_(True)(pair.source, pair.target)
            judging = (real - 1).square().mean() + critic(
                pair.source, made.detach()
            ).square().mean()
            likeness = settings.l1_weight * pair.error(made, settings.tumour_weight)
            losses.append(fooling + likeness + judging / 2)
        return torch.stack(losses).mean()


@torch.inference_mode()
def synthesise(generators: nn.Module, scan: Scan, spec: GanSpec) -> Arrays:
    """A patient with the same tumour, whose every sequence is generated from another.

    In the form that `Scan.of` takes, and empty if no sequence can be.
    """
    real, _ = network_input(scan, spec.size_px)
    slices, made = real.clone(), []
    slices[:, IMAGES] = 0
    for name, (source, target) in spec.directions().items():
        if source in scan.sequences and target not in made:
            generator = generators.get_submodule(f"parts.{name}")
            image = generator(real[:, [SEQUENCES.index(source)]], real[:, MASK])
            slices[:, [SEQUENCES.index(target)]] = image
            made.append(target)
    changed = {"slices": slices.half().numpy(), "present": np.isin(SEQUENCES, made)}
    return scan.load() | changed if made else {}


def linear_map(pair: Translation, tumour_weight: float) -> Tensor:
    """The gain and offset with the least weighted L1 error, by reweighted least squares."""
    step = 1 + pair.source.numel() // _MOST_PIXELS_FITTED
    source, target, weights = (
        pixels.flatten()[::step].double()
        for pixels in (pair.source, pair.target, pair.weights(tumour_weight))
    )
    inputs = torch.stack([source, torch.ones_like(source)], 1)
    residuals = torch.ones_like(source)
    for _ in range(20):
        weighted = inputs.T * weights / residuals
        line: Tensor = torch.linalg.pinv(weighted @ inputs) @ (weighted @ target)
        residuals = (inputs @ line - target).abs().clamp(min=0.01)
    return line.float()
