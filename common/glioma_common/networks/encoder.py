"""The patch encoder: any network in timm's registry, as a frozen trunk and a tail that trains."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Self

import timm
import torch
from timm.layers.mlp import GluMlp, Mlp, SwiGLU, SwiGLUPacked
from timm.models._manipulate import group_with_matcher
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from glioma_common.arrays import Arrays, digest_of
from glioma_common.encoder_spec import EncoderArguments, EncoderSpec
from glioma_common.errors import GliomaError
from glioma_common.networks.halves import checked_halves, run_part

LAYERS: dict[str, Callable[..., nn.Module]] = {
    "Mlp": Mlp,
    "GluMlp": GluMlp,
    "SwiGLU": SwiGLU,
    "SwiGLUPacked": SwiGLUPacked,
    "GELU": nn.GELU,
    "ReLU": nn.ReLU,
    "SiLU": nn.SiLU,
}


class Encoder(nn.Module):
    """Pixels [n, 3, s, s] in 0..1 to features [n, width]. Building it downloads nothing."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: EncoderSpec, weights: Arrays | None = None) -> None:
        super().__init__()
        self.spec = spec
        with nullcontext() if weights is None else _NoRandomFill():
            self.network = timm_network(spec.architecture, spec.arguments)
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)
        if weights is not None:
            self._load(weights)
        if spec.trained_blocks != "all":
            trained = _last_blocks(self.network, spec.trained_blocks)
            for name, parameter in self.network.named_parameters():
                parameter.requires_grad_(name in trained)
        if (width := feature_width(self.network, spec.architecture, spec.size_px)) != spec.width:
            raise GliomaError(f"{spec.architecture} gives {width} features, not {spec.width}.")
        trains = {parameter.requires_grad for parameter in self.parameters()}
        self._frozen = True not in trains
        self._halves = checked_halves(self.network, spec.size_px) if len(trains) == 2 else None

    @property
    def has_trunk(self) -> bool:
        return self._frozen or bool(self._halves)

    def trunk(self, pixels: Tensor) -> Tensor:
        """The frozen part's output, fit for a cache. Without such a part, the pixels themselves."""
        if self._frozen:
            return self._whole(pixels)
        if self._halves:
            return run_part(self.network, self._normalised(pixels), self._halves[0])
        return pixels

    def tail(self, x: Tensor) -> Tensor:
        if self._frozen:
            return x.float()
        if self._halves:
            # A copy, since a layer that works in place would spoil the caller's cache.
            return run_part(self.network, x.to(torch.float32, copy=True), self._halves[1])
        return self._whole(x)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.tail(self.trunk(pixels))

    def train(self, mode: bool = True) -> Self:
        """The network stays in evaluation: its statistics are frozen, and its trunk repeatable."""
        self.training = mode
        return self

    def trained_weights(self) -> Arrays:
        """What each round carries."""
        return _as_arrays(self._trained())

    def trunk_key(self) -> str:
        """Equal for encoders whose trunks are, however their tails have been trained."""
        trained = self._trained()
        frozen = {name: t for name, t in self._state().items() if name not in trained}
        return f"trunk/{self.spec!r}/{digest_of(_as_arrays(frozen))}"

    def _whole(self, pixels: Tensor) -> Tensor:
        return run_part(self.network, self._normalised(pixels))

    def _normalised(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std

    def _trained(self) -> dict[str, Tensor]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}

    def _state(self) -> dict[str, Tensor]:
        return {name: t for name, t in self.state_dict().items() if t.is_floating_point()}

    def _load(self, arrays: Arrays) -> None:
        tensors = self._state()
        expected = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        found = {name: array.shape for name, array in arrays.items()}
        if odd := expected.items() ^ found.items():
            name = min(odd)[0]
            raise GliomaError(
                f"The weights do not fit the encoder {self.spec.architecture}: {name} is "
                f"{found.get(name, 'absent')}, and should be {expected.get(name, 'absent')}."
            )
        for name, tensor in tensors.items():
            tensor.detach().copy_(torch.tensor(arrays[name]))


def timm_network(architecture: str, arguments: EncoderArguments, **options: Any) -> nn.Module:
    """The bare network, without a classifier unless `options`, which go to timm, ask for one."""
    if not timm.is_model(architecture):
        raise GliomaError(
            f"timm {timm.__version__} has no architecture named {architecture!r}. Choose one of "
            "`timm.list_models()`, or install a later timm."
        )
    plain = arguments.model_dump(exclude_none=True)
    layers = {key: LAYERS[name] for key, name in plain.items() if key.endswith("_layer")}
    options = {"num_classes": 0, **plain, **layers, **options}
    try:
        network = timm.create_model(architecture, **options)
    except (AssertionError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise GliomaError(
            f"{architecture} cannot be built with the arguments {plain}: {str(error)[:400]}"
        ) from None
    return network.eval()


def feature_width(network: nn.Module, architecture: str, size_px: int) -> int:
    """Found by a trial, since only that shows whether the network takes patches of this size."""
    try:
        with torch.no_grad():
            features = network(torch.zeros(1, 3, size_px, size_px))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise GliomaError(
            f"{architecture} does not take patches of {size_px} px: {error}\nSet size_px to the "
            "size that it was made for or, for a transformer, set its argument img_size."
        ) from None
    if features.dim() != 2:
        raise GliomaError(f"{architecture} gives no single vector per patch. Set its global_pool.")
    return int(features.shape[1])


def _as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: t.detach().float().cpu().numpy().copy() for name, t in tensors.items()}


def _last_blocks(network: Any, count: int) -> set[str]:
    """The parameters from the last `count` blocks on, by timm's own grouping for layer decay."""
    if not count:
        return set()
    if not hasattr(network, "group_matcher"):
        raise GliomaError(
            'timm does not list this encoder\'s blocks. Set encoder.trained_blocks to 0 or "all".'
        )
    names = [name for name, _ in network.named_parameters()]
    # The empty name matches no block, so it marks the last group: the final norm and the like.
    named = ((name, None) for name in [*names, ""])
    group = group_with_matcher(named, network.group_matcher(coarse=False), reverse=True)
    last_frozen = group[""] - count - 1
    if last_frozen < 0:
        return set(names)
    # Position counts too: timm groups some early parameters, such as register tokens, last.
    end = max(i for i, name in enumerate(names) if group[name] == last_frozen)
    return {name for name in names[end:] if group[name] > last_frozen}


class _NoRandomFill(TorchFunctionMode):
    """Skips drawing weights that are about to be replaced, which is most of a build's time."""

    FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "erfinv_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in self.FILLS:
            tensor = args[0] if args else kwargs["tensor"]
            tensor.detach().zero_()  # A sampler that redraws outliers might never end on garbage.
            return tensor
        return func(*args, **kwargs or {})
