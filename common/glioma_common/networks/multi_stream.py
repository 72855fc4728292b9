"""Ge's multi-stream CNN: a stream per sequence, attention over the streams, bilinear pooling.

With `tumour_context` (ours), each stream also sees the mask and each pixel's place, pooling is
weighted to the tumour, and the input's moments in the tumour take a linear shortcut to the logits.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_common.channels import CHANNELS, IMAGES, MASK, PLACE
from glioma_common.specs import SliceCnnSpec
from glioma_common.tasks import SEQUENCES

_POOLED_CHANNELS = 16
# Pooling weight of a pixel outside the tumour, where one inside has 1.
_SURROUNDINGS = 0.02


class Stream(nn.Module):
    """Seven 3x3 convolutions, this stream's attention logit, and its shortcut."""

    def __init__(self, spec: SliceCnnSpec) -> None:
        super().__init__()
        wide = 4 * round(spec.width * 1.5 / 4)
        outputs = (spec.width, spec.width, wide, wide, wide, wide, _POOLED_CHANNELS)
        inputs = (1 + (CHANNELS - IMAGES.stop) * spec.tumour_context, *outputs[:-1])
        self.layers = nn.Sequential()
        for depth, (before, after) in enumerate(zip(inputs, outputs, strict=True)):
            self.layers.append(nn.Conv2d(before, after, 3, 2 if depth in (0, 2) else 1, 1))
            # A norm straight after the first would discard how bright the tumour is.
            if depth:
                self.layers.append(nn.GroupNorm(4, after))
            self.layers.append(nn.ReLU(inplace=True))
        self.attention = nn.Parameter(torch.zeros(1))
        if spec.tumour_context:
            self.shortcut = nn.Parameter(torch.zeros(2, spec.classes))


class MultiStreamCnn(nn.Module):
    def __init__(self, spec: SliceCnnSpec) -> None:
        super().__init__()
        self._spec = spec
        self._streams = {SEQUENCES.index(name): Stream(spec) for name in spec.sequences}
        self.parts = nn.ModuleDict({SEQUENCES[i]: stream for i, stream in self._streams.items()})
        self.head = nn.Sequential(
            nn.Linear(_POOLED_CHANNELS**2, 64),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(32, spec.classes),
        )
        if spec.tumour_context:
            self.shortcut = nn.Parameter(torch.zeros(4, spec.classes))

    def forward(self, slices: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and features. `present`, [slice, sequence], says which sequences each has."""
        maps = self._fused_maps(slices, present)
        if not self._spec.tumour_context:
            features = _bilinear(maps, torch.ones_like(maps[:, :1]))
            return self.head(features), features
        mask = functional.adaptive_avg_pool2d(slices[:, MASK], (maps.shape[2], maps.shape[3]))
        features = _bilinear(maps, mask + _SURROUNDINGS)
        return self.head(features) + self._shortcut_logits(slices, present), features

    def _fused_maps(self, slices: Tensor, present: Tensor) -> Tensor:
        """The streams' maps, summed under attention that is renormalised over those present."""
        outside = self._spec.outside_scale
        images = slices[:, IMAGES] * (outside + (1 - outside) * slices[:, MASK])
        context = [slices[:, IMAGES.stop :]] if self._spec.tumour_context else []
        logits = torch.cat([stream.attention for stream in self._streams.values()])
        attention = logits.masked_fill(~present[:, list(self._streams)], -torch.inf).softmax(1)
        maps = [
            weight[:, None, None, None] * stream.layers(torch.cat([images[:, [i]], *context], 1))
            for weight, (i, stream) in zip(attention.T, self._streams.items(), strict=True)
            if present[:, i].any()
        ]
        fused: Tensor = sum(maps[1:], maps[0])
        return fused

    def _shortcut_logits(self, slices: Tensor, present: Tensor) -> Tensor:
        weights = slices[:, MASK] + 1e-6
        weights = weights / weights.sum((2, 3), keepdim=True)
        mean = (slices * weights).sum((2, 3))
        spread = ((slices - mean[:, :, None, None]).square() * weights).sum((2, 3)).sqrt()
        moments = torch.stack([mean, spread], 2)
        logits = moments[:, PLACE].flatten(1) @ self.shortcut
        for i, stream in self._streams.items():
            logits = logits + present[:, [i]] * (moments[:, i] @ stream.shortcut)
        return logits


def _bilinear(maps: Tensor, weights: Tensor) -> Tensor:
    """F'F under `weights`, its root (F is not negative), and a fixed length."""
    maps, weights = maps.flatten(2), weights.flatten(2)
    products = (maps * weights / weights.sum(2, keepdim=True)) @ maps.mT
    return functional.normalize((products.flatten(1).float() + 1e-6).sqrt()) * _POOLED_CHANNELS
