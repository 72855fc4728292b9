"""The device, precision and memory layout that train fastest on this machine."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from glioma_client.learning.bf16_exceptions import make_exceptions


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    def place(self, network: nn.Module) -> None:
        """Move `network` here, with channels last: convolutions then keep that layout."""
        network.to(self.device)
        for parameter in network.parameters():
            parameter.data = self.arranged(parameter.data)
        if self.bf16 and self.device.type == "cpu":
            make_exceptions(network)

    def arranged(self, tensor: Tensor) -> Tensor:
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        return tensor.to(memory_format=layouts.get(tensor.dim(), torch.preserve_format))

    def spare_bytes(self) -> float:
        """For examples. Most of a GPU's free memory is left to the training, and to others."""
        return torch.cuda.mem_get_info()[0] / 4 if self.device.type == "cuda" else math.inf

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)


@cache
def best_hardware() -> Hardware:
    # Emulated bf16 is slower than fp32, so only the processor's own instructions count.
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware(torch.device("cuda"), native)
    return Hardware(torch.device("cpu"), torch.cpu._is_avx512_bf16_supported())
