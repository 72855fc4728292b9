import pytest
import torch

from glioma_common.channels import CHANNELS
from glioma_common.errors import GliomaError
from glioma_common.groups import group_of
from glioma_common.networks import bags, segmenter
from glioma_common.networks.table import build_network, initial_weights, weights_of
from glioma_common.specs import SliceCnnSpec, VolumeCnnSpec

SPEC = SliceCnnSpec(
    network="multi_stream",
    sequences=("t1", "t2", "flair"),
    classes=3,
    width=4,
    size_px=16,
    outside_scale=1 / 3,
    tumour_context=True,
    vote="mean",
)


def test_a_missing_sequence_changes_nothing_and_learns_nothing():
    weights = initial_weights(SPEC, 0)
    network = build_network(SPEC, weights).eval()
    slices = torch.rand(2, CHANNELS, 16, 16)
    logits, _ = network(slices, torch.tensor([[True, False, False, True]] * 2))

    without_t2 = build_network(
        SPEC.model_copy(update={"sequences": ("flair", "t1")}),
        {name: array for name, array in weights.items() if group_of(name) != "t2"},
    ).eval()
    torch.testing.assert_close(logits, without_t2(slices, torch.ones(2, 4, dtype=torch.bool))[0])
    logits.sum().backward()
    learned = {
        group_of(n) for n, p in network.named_parameters() if p.grad is not None and p.grad.any()
    }
    assert learned == {"t1", "flair", "shared"}


def test_integer_buffers_are_never_averaged():
    assert set(weights_of(torch.nn.BatchNorm1d(2))) == {
        "weight",
        "bias",
        "running_mean",
        "running_var",
    }


def test_only_installed_networks_and_fitting_weights_are_built():
    with pytest.raises(GliomaError, match=r"No network named 'os\.system'"):
        build_network(SPEC.model_copy(update={"network": "os.system"}))
    with pytest.raises(GliomaError, match="do not fit"):
        build_network(SPEC.model_copy(update={"width": 8}), initial_weights(SPEC, 0))


@pytest.mark.parametrize(
    "spec", [SPEC, VolumeCnnSpec(network="resnet", width=4, regions=("whole",), classes=3)]
)
def test_a_network_trained_from_scratch_keeps_no_statistics_of_its_batches(spec):
    assert not list(build_network(spec).buffers())


def test_the_segmenters_doubling_is_a_transposed_convolution():
    torch.manual_seed(0)
    layer, coarse = segmenter._Doubling(5, 3, 2, 2), torch.randn(2, 5, 4, 3, 6)
    torch.testing.assert_close(layer(coarse), torch.nn.ConvTranspose3d.forward(layer, coarse))


def test_dropout_keeps_the_mean_and_rests_in_evaluation():
    torch.manual_seed(0)
    layer, scores = bags._Dropout(0.25), torch.ones(100_000)
    assert (layer(scores) == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert layer(scores).mean() == pytest.approx(1, abs=0.01)
    assert layer.eval()(scores).equal(scores)
