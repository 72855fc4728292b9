"""Ge's multi-stream CNN: a stream per sequence, attention over the streams, bilinear pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_common.channels import CHANNELS, IMAGES, MASK
from glioma_common.model import SliceCnnSpec
from glioma_common.tasks import SEQUENCES

_POOLED_CHANNELS = 16
# Pooling weight of a pixel outside the tumour, where one inside has 1.
_SURROUNDINGS = 0.02


class Stream(nn.Module):
    """Seven 3x3 convolutions, and this stream's attention logit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        wide = 4 * round(width * 1.5 / 4)
        outputs = (width, width, wide, wide, wide, wide, _POOLED_CHANNELS)
        inputs = (1 + CHANNELS - IMAGES.stop, *outputs[:-1])
        self.layers = nn.Sequential()
        for depth, (before, after) in enumerate(zip(inputs, outputs, strict=True)):
            self.layers.append(nn.Conv2d(before, after, 3, 2 if depth in (0, 2) else 1, 1))
            # A norm straight after the first would discard how bright the tumour is.
            if depth:
                self.layers.append(nn.GroupNorm(4, after))
            self.layers.append(nn.ReLU(inplace=True))
        self.attention = nn.Parameter(torch.zeros(1))


class MultiStreamCnn(nn.Module):
    def __init__(self, spec: SliceCnnSpec) -> None:
        super().__init__()
        self.outside_scale = spec.outside_scale
        self.parts = nn.ModuleDict({name: Stream(spec.width) for name in spec.sequences})
        self.head = nn.Sequential(
            nn.Linear(_POOLED_CHANNELS**2, 64),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(32, spec.classes),
        )

    def forward(self, slices: Tensor, present: Tensor) -> Tensor:
        """Logits of `slices`. `present`, [slice, sequence], says which sequences each has."""
        logits: Tensor = self.head(self.features(slices, present))
        return logits

    def features(self, slices: Tensor, present: Tensor) -> Tensor:
        return _bilinear(self._fused_maps(slices, present), slices[:, MASK])

    def _fused_maps(self, slices: Tensor, present: Tensor) -> Tensor:
        """The streams' maps, summed under attention that is renormalised over those present."""
        images = slices[:, IMAGES] * (
            self.outside_scale + (1 - self.outside_scale) * slices[:, MASK]
        )
        streams = {
            SEQUENCES.index(name): stream
            for name, stream in self.parts.items()
            if isinstance(stream, Stream)
        }
        logits = torch.cat([stream.attention for stream in streams.values()])
        attention = logits.masked_fill(~present[:, list(streams)], -torch.inf).softmax(1)
        maps = [
            weight[:, None, None, None]
            * stream.layers(torch.cat([images[:, [channel]], slices[:, IMAGES.stop :]], 1))
            for weight, (channel, stream) in zip(attention.T, streams.items(), strict=True)
            if present[:, channel].any()
        ]
        return torch.stack(maps).sum(0)


def _bilinear(maps: Tensor, mask: Tensor) -> Tensor:
    """F'F over the tumour, its root (F is not negative), and a fixed length."""
    weights = functional.adaptive_avg_pool2d(mask, (maps.shape[2], maps.shape[3])) + _SURROUNDINGS
    maps, weights = maps.flatten(2), weights.flatten(2)
    products = (maps * weights / weights.sum(2, keepdim=True)) @ maps.mT
    return functional.normalize((products.flatten(1).float() + 1e-6).sqrt()) * _POOLED_CHANNELS
