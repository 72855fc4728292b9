import numpy as np
import pytest
from flwr.app import Error, Message, RecordDict

from glioma_common import wire
from glioma_common.errors import GliomaError
from glioma_common.requests import SumPrototypes
from glioma_server.federation.update_rules import update_rule
from glioma_server.stages.rounds import apply_update
from support.local import federation_of, tiny_plan

REQUEST = SumPrototypes(width=2)
GOOD = {"sums": np.ones((4, 2)), "counts": np.array([1, 2, 3, 0])}


def summed(second):
    def site(content):
        return lambda message, context: Message(content, reply_to=message)

    sites = {"first": site(wire.pack_arrays(GOOD)), "second": site(second)}
    return federation_of(sites, tiny_plan())[0].sum(REQUEST)


def test_replies_are_added():
    total = summed(wire.pack_arrays(GOOD))
    np.testing.assert_array_equal(total["counts"], [2, 4, 6, 0], strict=True)
    np.testing.assert_array_equal(total["sums"], np.full((4, 2), 2.0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sums": np.full((4, 2), np.nan)}, "not finite"),
        ({"sums": np.full((4, 2), -np.inf)}, "not finite"),
        ({"sums": np.full((4, 2), 1e30)}, "outside"),
        ({"sums": np.ones((1, 2))}, r"shape \(1, 2\), not \(4, 2\)"),
        ({"counts": np.array([1.0, 2, 3, 0])}, "dtype float64, not int64"),
        ({"counts": np.array([1, -2, 3, 0])}, "outside 0 to"),
        ({"extra": np.ones(1)}, "unexpected"),
    ],
)
def test_a_bad_reply_is_refused_and_its_site_named(change, message):
    with pytest.raises(GliomaError, match=f"The site second .*{message}"):
        summed(wire.pack_arrays(GOOD | change))


def test_an_unreadable_reply_or_an_error_never_passes_as_nothing():
    with pytest.raises(GliomaError, match="second sent a reply that cannot be read"):
        summed(RecordDict())
    with pytest.raises(GliomaError, match="second could not read its data"):
        summed(Error(wire.Refusal.DATA.value))


def test_each_group_is_averaged_over_its_own_patients():
    weights = {name: np.float32([1]) for name in ("head.w", "parts.t2.w", "parts.t1.w")}
    total = {
        "update/head.w": np.array([30.0]),
        "update/parts.t2.w": np.array([30.0]),
        "update/parts.t1.w": np.array([0.0]),
        "patients/shared": np.array(30),
        "patients/t2": np.array(10),
        "patients/t1": np.array(0),
    }
    moved, memory = apply_update(weights, {}, total, update_rule("fedavg"))
    assert (moved, memory) == ({"head.w": 2, "parts.t2.w": 4, "parts.t1.w": 1}, {})
    moved, memory = apply_update(weights, {}, total, update_rule("fedavgm"))
    assert apply_update(moved, memory, total, update_rule("fedavgm"))[0]["head.w"] == 3.5
