"""All that a site needs to build the patch encoder, as plain bounded values."""

from typing import Annotated, Literal

from pydantic import Field

from glioma_common.schema import Strict

TrainedBlocks = Annotated[int, Field(ge=0, le=1000)] | Literal["all"]
Mean = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(ge=0.001, le=10)]


class EncoderArguments(Strict):
    """Departures from the architecture's defaults, under timm's names.

    The set is closed because timm also takes arguments that name files and addresses.
    """

    img_size: int | None = Field(None, ge=16, le=1024)
    patch_size: int | None = Field(None, ge=2, le=64)
    embed_dim: int | None = Field(None, ge=8, le=2048)
    depth: int | None = Field(None, ge=1, le=64)
    num_heads: int | None = Field(None, ge=1, le=64)
    mlp_ratio: float | None = Field(None, gt=0, le=8)
    init_values: float | None = Field(None, ge=0, le=10)
    reg_tokens: int | None = Field(None, ge=0, le=64)
    class_token: bool | None = None
    no_embed_class: bool | None = None
    dynamic_img_size: bool | None = None
    dynamic_img_pad: bool | None = None
    qkv_bias: bool | None = None
    qk_norm: bool | None = None
    pre_norm: bool | None = None
    fc_norm: bool | None = None
    global_pool: Literal["token", "avg", "max", "avgmax", "map"] | None = None
    mlp_layer: Literal["Mlp", "GluMlp", "SwiGLU", "SwiGLUPacked"] | None = None
    act_layer: Literal["GELU", "ReLU", "SiLU"] | None = None


class EncoderSpec(Strict):
    architecture: str = Field(pattern=r"^[A-Za-z0-9_]+(\.[A-Za-z0-9_-]+)?$", max_length=128)
    """A name in timm's registry, with or without its tag. Never a path or an address."""
    arguments: EncoderArguments = EncoderArguments()
    size_px: int = Field(ge=16, le=1024)
    mean: tuple[Mean, Mean, Mean]
    std: tuple[Deviation, Deviation, Deviation]
    width: int = Field(ge=1, le=16_384)
    """Features per patch."""
    trained_blocks: TrainedBlocks
    """How many of the last blocks train, along with all that follows them. 0 is frozen."""
