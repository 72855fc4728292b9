"""Networks on a patient's patch features (ours). Each gives logits [patient, patch or 1, class]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_common.specs import BagSpec

# One number among hundreds would otherwise learn too slowly.
_AGE_GAIN = 3


class _Dropout(nn.Dropout):
    """A processor draws uniform numbers twice as fast as torch's Bernoulli ones."""

    def forward(self, scores: Tensor) -> Tensor:
        if not self.training:
            return scores
        return scores * torch.rand(scores.shape, device=scores.device).ge_(self.p).div_(1 - self.p)


class _BagNetwork(nn.Module):
    """`mean` and `scale` are set by the coordinator, from the federation's moments."""

    mean: Tensor
    scale: Tensor

    def __init__(self, spec: BagSpec) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(spec.features))
        self.register_buffer("scale", torch.ones(spec.features))
        self.project = nn.Sequential(_Dropout(0.25), nn.Linear(spec.features, spec.width))
        self.classify = nn.Linear(spec.width, spec.classes)

    def embed(self, patches: Tensor) -> Tensor:
        scores = functional.rms_norm((patches - self.mean) * self.scale, self.mean.shape, eps=1e-6)
        embedded: Tensor = self.project(scores)
        return embedded


class Projection(_BagNetwork):
    """Stands in for the encoder where patches come as features: trained under the slide's label."""

    def forward(self, patches: Tensor, ages: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.embed(patches))
        return logits


class AttentionHead(_BagNetwork):
    """Gated attention pooling (Ilse et al. 2018), with age."""

    def __init__(self, spec: BagSpec) -> None:
        super().__init__(spec)
        self.gates, self.score = nn.Linear(spec.width, 32), nn.Linear(16, 1)
        self.age = nn.Parameter(torch.zeros(spec.classes))

    def forward(self, patches: Tensor, ages: Tensor) -> Tensor:
        hidden = self.embed(patches).relu()
        content, gate = self.gates(hidden).chunk(2, -1)
        attention = self.score(content.tanh() * gate.sigmoid()).softmax(1)
        pooled = (attention * hidden).sum(1, keepdim=True)
        logits: Tensor = self.classify(pooled) + ages[:, None, None] * self.age * _AGE_GAIN
        return logits
