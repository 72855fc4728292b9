from functools import partial

import numpy as np
import pytest
import torch

from glioma_client.learning.hardware import best_hardware
from glioma_client.learning.loop import train
from glioma_client.learning.shelf import Shelf
from glioma_client.learning.slice_set import SliceSet, network_input
from glioma_client.learning.synthesis import Adversaries, linear_map, synthesise, translations
from glioma_client.mri.scan import Scan
from glioma_common.channels import CHANNELS, MASK
from glioma_common.networks.table import build_network
from glioma_common.plan import GanSettings
from glioma_common.specs import GanSpec
from glioma_common.tasks import SEQUENCES
from glioma_server.stages.gan import pair_up

SPEC = GanSpec(network="pairwise_unet", pairs=(("t1", "t1ce"),), width=4, size_px=16)


def scan(seed, sequences=("t1", "t1ce")):
    """T1ce is a linear map of T1, but brighter in the tumour."""
    random = np.random.default_rng(seed)
    slices = np.zeros((4, CHANNELS, 16, 16), np.float16)
    x, y = random.integers(2, 8, size=2)
    slices[:, MASK, x : x + 6, y : y + 6] = 1
    slices[:, 0] = random.normal(size=(4, 16, 16))
    slices[:, 1] = 0.8 * slices[:, 0] + 0.1 + 2 * slices[:, MASK.start]
    return Scan.of(
        lambda: {
            "slices": slices,
            "present": np.isin(SEQUENCES, sequences),
            "known": [True],
            "descriptors": np.empty(0),
            "sizes_mm": np.ones(3),
        }
    )


def players():
    torch.manual_seed(0)
    return Adversaries(build_network(SPEC), SPEC)


def test_generators_learn_what_no_linear_map_can():
    gan, settings = players(), GanSettings()
    data = SliceSet.of([scan(seed) for seed in range(8)], 16, Shelf())
    training = settings.training.model_copy(update={"epochs": 25, "learning_rate": 0.01})
    train(gan, partial(gan.loss, data, settings), len(data), training, round_index=0, seed=0)
    for name, pair in translations(*network_input(scan(99), 16), SPEC):
        gain, offset = linear_map(pair, 5)
        made = gan.cpu().parts.get_submodule(name)(pair.source, pair.mask)
        assert pair.error(made, 5) < 0.75 * pair.error(gain * pair.source + offset, 5)


def test_the_linear_map_minimises_the_error_that_it_is_judged_by():
    _, pair = next(translations(*network_input(scan(0), 16), SPEC))
    assert linear_map(pair, 1).tolist() == pytest.approx([0.8, 0.1], abs=0.01)
    assert linear_map(pair, 100).tolist() == pytest.approx([0.8, 2.1], abs=0.01)


def test_the_critic_learns_only_to_judge_and_the_generator_to_fool_it():
    gan, data = players().to(best_hardware().device), SliceSet.of([scan(0)], 16, Shelf())
    critic = gan.critics["t1_to_t1ce"]
    last = critic.layers[-1]
    torch.nn.init.zeros_(last.weight), torch.nn.init.constant_(last.bias, 0.5)
    gan.loss(data, GanSettings(l1_weight=0), torch.arange(4)).backward()
    # Halfway between real and fake is the blind critic's best. Fooling would pull it towards 1.
    assert last.bias.grad.item() == pytest.approx(0, abs=1e-6)
    assert gan.critics["t1ce_to_t1"].layers[-1].bias.grad.item() != 0
    assert gan.parts.get_submodule("t1ce_to_t1").out.bias.grad.any()


def test_a_synthetic_patient_holds_only_generated_sequences_and_the_same_tumour():
    source = scan(0, sequences=("t1", "flair"))
    made = Scan.of(partial(synthesise, build_network(SPEC), source, SPEC))
    assert made.sequences == ("t1ce",)
    assert not made.slices[:, [0, 2, 3]].any()
    np.testing.assert_array_equal(made.slices[:, MASK], source.slices[:, MASK])
    assert not synthesise(build_network(SPEC), scan(0, sequences=("flair",)), SPEC)


@pytest.mark.parametrize(
    ("held", "pairs"),
    [
        (("t1", "t1ce", "t2", "flair"), (("t1", "t1ce"), ("t2", "flair"))),
        (("t1", "t1ce", "flair"), (("t1", "t1ce"), ("t1", "flair"))),
        (("t1ce", "flair"), (("flair", "t1ce"),)),
        (("flair",), ()),
    ],
)
def test_sequences_are_paired_as_far_as_the_federation_has_them(held, pairs):
    assert pair_up(held) == pairs
