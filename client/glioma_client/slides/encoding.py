"""Patches to features, as fast as this machine allows without a compiler."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy

import numpy as np
import torch
from timm.layers.conv2d_same import Conv2dSame
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from glioma_client.learning.bf16_exceptions import needs_fp32
from glioma_client.learning.hardware import best_hardware
from glioma_common.arrays import Array
from glioma_common.networks.encoder import Encoder

# A processor is fastest on batches that stay in its cache. In bf16 it is not given packed weights,
# and a larger batch shares the cost of rearranging them.
PIXELS_PER_THREAD, PIXELS_PER_BF16_THREAD = 2 * 224**2, 6 * 224**2
PIXELS_PER_GPU = 64 * 224**2


class FastEncoder:
    """A copy of `encoder` as it is now, in its two steps."""

    def __init__(self, encoder: Encoder) -> None:
        self._hardware = hardware = best_hardware()
        on_cpu = hardware.device.type == "cpu"
        per_thread = PIXELS_PER_BF16_THREAD if hardware.bf16 else PIXELS_PER_THREAD
        budget = per_thread * torch.get_num_threads() if on_cpu else PIXELS_PER_GPU
        self._batch = max(1, min(budget, PIXELS_PER_GPU) // encoder.spec.size_px**2)
        pack = on_cpu and not hardware.bf16 and torch.backends.mkldnn.is_available()
        self.trunk_key = f"{encoder.trunk_key()}/{hardware.bf16}" if encoder.has_trunk else None
        self._encoder = _streamlined(encoder, pack_for=self._batch if pack else None)
        if hardware.bf16:
            _convert_to_bf16(self._encoder)
        hardware.place(self._encoder)

    def trunk(self, patches: Array) -> Array:
        """From uint8 [n, s, s, 3] to what is cached. Without a frozen part, the patches."""
        if not self._encoder.has_trunk:
            return patches
        return self._in_batches(
            lambda batch: as_stored(self._encoder.trunk(scaled(batch))), patches
        )

    def tail(self, stored: Array) -> Array:
        """From the trunk's output to float32 [n, width]."""
        encoder = self._encoder
        return self._in_batches(
            lambda batch: encoder.tail(batch if encoder.has_trunk else scaled(batch)).float(),
            stored,
        )

    def _in_batches(self, step: Callable[[Tensor], Tensor], inputs: Array) -> Array:
        batches = np.split(inputs, range(self._batch, len(inputs), self._batch))
        with torch.inference_mode(), self._hardware.precision():
            outputs = [step(torch.tensor(b, device=self._hardware.device)).cpu() for b in batches]
        return torch.cat(outputs).numpy()


def scaled(patches: Tensor) -> Tensor:
    """From uint8 [n, s, s, 3] to [n, 3, s, s] in 0..1. That view is already channels-last."""
    return patches.permute(0, 3, 1, 2) / 255


def as_stored(trunk_output: Tensor) -> Tensor:
    largest = torch.finfo(torch.float16).max
    return trunk_output.float().clamp(-largest, largest).half()


@torch.no_grad()
def _streamlined(encoder: Encoder, pack_for: int | None) -> Encoder:
    """A copy with BatchNorm folded and convolutions packed, if it gives the same features."""
    fast, probe = deepcopy(encoder).cpu(), _probe(encoder)
    expected, inputs, norms = _watched(fast, probe)
    # Folding is wrong where another layer reads the same convolution, and the packed operators
    # are not a public part of torch. Neither is worth more than the plain network.
    with suppress(AttributeError, RuntimeError, TypeError):
        for conv, shape in inputs.items():
            layer = fast.get_submodule(conv)
            if conv in norms:
                norm = fast.get_submodule(norms[conv])
                layer = fuse_conv_bn_eval(layer, norm)  # type: ignore[type-var, arg-type]
                after = norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity()
                fast.set_submodule(norms[conv], after)
            if pack_for and type(layer) is nn.Conv2d:
                layer = _PackedConv(layer, [pack_for, *shape[1:]])
            fast.set_submodule(conv, layer)
        if (fast(probe) - expected).norm() <= 1e-3 * expected.norm():
            return fast
    return deepcopy(encoder).cpu()


@torch.no_grad()
def _convert_to_bf16(encoder: Encoder) -> None:
    """Autocast would convert these weights again for every batch."""
    _, inputs, _ = _watched(encoder, _probe(encoder))
    for name, layer in encoder.named_modules():
        if type(layer) is nn.Linear or (name in inputs and not needs_fp32(layer, inputs[name])):
            layer.bfloat16()


def _probe(encoder: Encoder) -> Tensor:
    side = encoder.spec.size_px
    return torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def _watched(
    encoder: Encoder, probe: Tensor
) -> tuple[Tensor, dict[str, torch.Size], dict[str, str]]:
    """The features, each convolution's input shape, and the BatchNorm that it feeds, by name."""
    names = {layer: name for name, layer in encoder.named_modules()}
    inputs: dict[str, torch.Size] = {}
    norms: dict[str, str] = {}
    makers: dict[Tensor, str] = {}  # Tensors hash by identity.

    def note(layer: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            inputs[names[layer]], makers[output] = args[0].shape, names[layer]
        elif args[0] in makers:
            norms[makers.pop(args[0])] = names[layer]

    # Exact types: a subclass may do more, such as standardise its weights.
    kinds = (nn.Conv2d, Conv2dSame, nn.BatchNorm2d, BatchNormAct2d)
    hooks = [layer.register_forward_hook(note) for layer in names if type(layer) in kinds]
    features = encoder(probe)
    for hook in hooks:
        hook.remove()
    return features, inputs, norms


class _PackedConv(nn.Module):
    """A convolution whose weights are put into oneDNN's layout once, not for every batch."""

    def __init__(self, conv: nn.Conv2d, input_shape: list[int]) -> None:
        super().__init__()
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.bias = conv.bias
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight.detach(), *self.geometry, input_shape
        )

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._convolution_pointwise(
            x, self.packed, self.bias, *self.geometry, "none", [], ""
        )
        return output
