"""The layers that a processor runs in fp32, though it has bf16."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def needs_fp32(layer: nn.Module, input_shape: Sequence[int]) -> bool:
    if isinstance(layer, _CONVOLUTIONS):
        # Where the kernel spans a whole side, oneDNN's bf16 gives wrong results, NaN or a crash.
        return any(s <= k for s, k in zip(input_shape[2:], layer.kernel_size, strict=True))
    # With few channels to a group, its bf16 kernel is five times slower. A GPU too uses fp32.
    return isinstance(layer, nn.GroupNorm)


def make_exceptions(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, (*_CONVOLUTIONS, nn.GroupNorm)) and not isinstance(layer, _Excepted):
            # A `forward` bound to the layer would be a cycle, and keep it alive after its round.
            kind: type = type(layer)
            layer.__class__ = _excepted(kind)


class _Excepted(nn.Module):
    def forward(self, x: Tensor, *more: Any, **options: Any) -> Any:
        if not needs_fp32(self, x.shape):
            return super().forward(x, *more, **options)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float(), *more, **options)


@cache
def _excepted(kind: type) -> type:
    return type(kind.__name__, (_Excepted, kind), {})
