"""Networks by name. A request can only choose among those installed here."""

from collections.abc import Callable, Container
from importlib import import_module
from typing import Any

import torch
from torch import nn

from glioma_common.arrays import Arrays
from glioma_common.errors import GliomaError
from glioma_common.specs import BagSpec, GanSpec, SegmenterSpec, SliceCnnSpec, VolumeCnnSpec

Spec = SegmenterSpec | SliceCnnSpec | GanSpec | VolumeCnnSpec | BagSpec
Builder = Callable[[Any], nn.Module]


def _ours(module: str, network: str) -> Builder:
    """Imported on first use: MONAI takes seconds to load."""
    return lambda spec: getattr(import_module(f"{__package__}.{module}"), network)(spec)


NETWORKS: dict[type[Spec], dict[str, Builder]] = {
    SegmenterSpec: {"residual_unet": _ours("segmenter", "Segmenter")},
    SliceCnnSpec: {"multi_stream": _ours("multi_stream", "MultiStreamCnn")},
    GanSpec: {"pairwise_unet": _ours("gan", "PairwiseGenerators")},
    VolumeCnnSpec: {"resnet": _ours("volume_cnn", "VolumeCnn")},
    BagSpec: {
        "gated_attention": _ours("bags", "AttentionHead"),
        "projection": _ours("bags", "Projection"),
    },
}


def network_named(kind: type[Spec], name: str) -> Builder:
    if name not in NETWORKS[kind]:
        known = " or ".join(NETWORKS[kind])
        raise GliomaError(f"No network named {name!r} is installed. Choose {known}.")
    return NETWORKS[kind][name]


def build_network(spec: Spec, weights: Arrays | None = None) -> nn.Module:
    network = network_named(type(spec), spec.network)(spec)
    if weights is not None:
        load_weights(network, weights)
    return network


def load_weights(network: nn.Module, weights: Arrays) -> None:
    expected = {name: array.shape for name, array in weights_of(network).items()}
    if expected != {name: array.shape for name, array in weights.items()}:
        raise GliomaError(f"The weights do not fit the network {type(network).__name__}.")
    set_weights(network, weights)


def set_weights(network: nn.Module, weights: Arrays) -> None:
    """Some of them, or all."""
    network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)


def initial_weights(spec: Spec, seed: int) -> Arrays:
    torch.manual_seed(seed)
    return weights_of(build_network(spec))


def weights_of(network: nn.Module, names: Container[str] | None = None) -> Arrays:
    """What is averaged: floating-point state, never integer buffers such as step counts."""
    return {
        name: tensor.detach().float().cpu().numpy().copy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point() and (names is None or name in names)
    }
