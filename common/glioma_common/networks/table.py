"""Networks by name. A request can only choose among those installed here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from glioma_common.arrays import Arrays
from glioma_common.errors import GliomaError
from glioma_common.model import GanSpec, SliceCnnSpec
from glioma_common.networks.gan import PairwiseGenerators
from glioma_common.networks.multi_stream import MultiStreamCnn

Spec = SliceCnnSpec | GanSpec

NETWORKS: dict[type[Spec], dict[str, Callable[[Any], nn.Module]]] = {
    SliceCnnSpec: {"multi_stream": MultiStreamCnn},
    GanSpec: {"pairwise_unet": PairwiseGenerators},
}


def network_named(kind: type[Spec], name: str) -> Callable[[Any], nn.Module]:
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
    network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)


def initial_weights(spec: Spec, seed: int) -> Arrays:
    torch.manual_seed(seed)
    return weights_of(build_network(spec))


def weights_of(network: nn.Module) -> Arrays:
    """What is averaged: floating-point state, never integer buffers such as step counts."""
    return {
        name: tensor.detach().float().cpu().numpy().copy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
