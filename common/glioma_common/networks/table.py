"""Networks by name. A request can only choose among those installed here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from glioma_common.arrays import Arrays
from glioma_common.errors import GliomaError
from glioma_common.model import SliceCnnSpec
from glioma_common.networks.multi_stream import MultiStreamCnn

NETWORKS: dict[str, Callable[[Any], nn.Module]] = {"multi_stream": MultiStreamCnn}


def build_network(spec: SliceCnnSpec, weights: Arrays | None = None) -> nn.Module:
    if spec.network not in NETWORKS:
        raise GliomaError(
            f"No network named {spec.network!r} is installed. Choose {' or '.join(NETWORKS)}."
        )
    network = NETWORKS[spec.network](spec)
    if weights is not None:
        expected = {name: array.shape for name, array in weights_of(network).items()}
        if expected != {name: array.shape for name, array in weights.items()}:
            raise GliomaError(f"The weights do not fit the network {spec.network!r}.")
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)
    return network


def initial_weights(spec: SliceCnnSpec, seed: int) -> Arrays:
    torch.manual_seed(seed)
    return weights_of(build_network(spec))


def weights_of(network: nn.Module) -> Arrays:
    """What is averaged: floating-point state, never integer buffers such as step counts."""
    return {
        name: tensor.detach().float().cpu().numpy().copy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
