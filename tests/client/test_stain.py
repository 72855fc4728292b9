import numpy as np
import pytest
import torch

from glioma_client.learning.hardware import Hardware
from glioma_client.slides import encoding, stain
from glioma_client.slides.encoding import FastEncoder
from glioma_client.slides.stain import augment_patches
from glioma_common.encoder_spec import EncoderSpec
from glioma_common.networks.encoder import Encoder
from glioma_common.networks.table import weights_of

PINK = torch.tensor([0.85, 0.5, 0.7]).view(1, 3, 1, 1)
PATCHES = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)


def test_each_patch_is_stained_in_its_own_way_and_a_seed_repeats_it():
    pixels = PINK.repeat(200, 1, 4, 4)
    torch.manual_seed(0)
    changed = augment_patches(pixels)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(changed, augment_patches(pixels))
    assert torch.equal(pixels, PINK.expand_as(pixels))
    assert (changed.std(0) > 0.02).all()
    assert torch.allclose(changed.mean(0), pixels[0], atol=0.03)


def test_glass_stays_light_and_ink_dark():
    white, black = (augment_patches(torch.full((100, 3, 2, 2), v)) for v in (1.0, 0.0))
    assert 0.9 < white.min() <= white.max() <= 1
    assert 0 <= black.min() <= black.max() < 0.2


def test_without_colour_changes_only_the_eight_turns_remain(monkeypatch):
    for name in ("STAIN_AMOUNT", "STAIN_HUE", "SATURATION", "BRIGHTNESS", "WHITE_BALANCE"):
        monkeypatch.setattr(stain, name, 0)
    torch.manual_seed(0)
    patch = torch.rand(3, 4, 4).clamp(min=0.1)
    turns = torch.stack([p.rot90(k, (1, 2)) for p in (patch, patch.flip(2)) for k in range(4)])
    changed = augment_patches(patch.repeat(100, 1, 1, 1))
    same = (changed[:, None] - turns).abs().amax((2, 3, 4)) < 1e-4
    assert same.any(0).all() and same.any(1).all()


def encoder_and_features(architecture, width):
    half = (0.5, 0.5, 0.5)
    spec = EncoderSpec(
        architecture=architecture, size_px=32, mean=half, std=half, width=width, trained_blocks=1
    )
    torch.manual_seed(0)
    encoder = Encoder(spec)
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.data.uniform_(0.3, 1)
    return encoder, encoder(torch.tensor(PATCHES).permute(0, 3, 1, 2) / 255).detach().numpy()


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(
    ("architecture", "width"), [("test_resnet", 96), ("test_efficientnet", 256), ("test_vit", 64)]
)
def test_the_fast_encoder_gives_the_encoders_features(architecture, width, bf16, monkeypatch):
    monkeypatch.setattr(encoding, "best_hardware", lambda: Hardware(torch.device("cpu"), bf16))
    monkeypatch.setattr(encoding, "PIXELS_PER_GPU", 2 * 32**2)
    encoder, expected = encoder_and_features(architecture, width)
    before = weights_of(encoder)
    fast = FastEncoder(encoder)
    for rows in (slice(None), slice(3, 4), slice(None, None, -1)):
        features = fast.tail(fast.trunk(PATCHES[rows].copy()))
        assert (features.dtype, features.shape) == (np.float32, expected[rows].shape)
        error = np.linalg.norm(features - expected[rows])
        assert error <= (0.05 if bf16 else 1e-3) * np.linalg.norm(features)
    np.testing.assert_equal(weights_of(encoder), before)


def test_batch_norm_is_folded_unless_that_changes_the_features():
    def norms_left(encoder):
        layers = encoding._streamlined(encoder, pack_for=1).modules()
        return any(isinstance(layer, torch.nn.BatchNorm2d) for layer in layers)

    class ReadTwice(torch.nn.Sequential):
        def forward(self, x):
            x = self[0](x)
            return x + self[1](x)

    encoder, _ = encoder_and_features("test_resnet", 96)
    assert not norms_left(encoder)
    encoder.network.conv1 = ReadTwice(encoder.network.conv1, encoder.network.bn1)
    encoder.network.bn1 = torch.nn.Identity()
    assert norms_left(encoder)
