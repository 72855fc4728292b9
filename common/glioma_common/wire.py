"""Orders, replies and refusals as the content of Flower messages."""

from enum import IntEnum

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from glioma_common.arrays import Arrays, from_bytes, to_bytes
from glioma_common.requests import Order
from glioma_common.version import VERSION

MESSAGE_TYPE = "query"


class Refusal(IntEnum):
    """All that a site says about a failure. The details may name patients, so they stay there."""

    # Flower's own codes lie below 100.
    FAILED = 100
    VERSION = 101
    BAD_REQUEST = 102
    DATA = 103
    BAD_REPLY = 104
    FEATURES = 105
    TASK = 106


REFUSALS: dict[int, str] = {
    Refusal.FAILED: "failed while working on the request",
    Refusal.VERSION: f"runs a version that cannot work with the coordinator's {VERSION}",
    Refusal.BAD_REQUEST: "refused the request as invalid",
    Refusal.DATA: "could not read its data",
    Refusal.BAD_REPLY: "withheld a result that is not finite or out of range "
    "(a lower learning rate may help)",
    Refusal.FEATURES: "has slide feature files of another width or encoder than the other sites",
    Refusal.TASK: "joined for another task, and needs a new invite",
}


def pack_order(order: Order, arrays: Arrays) -> RecordDict:
    content = pack_arrays(arrays)
    # The version stands apart, so that a site can name it even if it cannot parse the order.
    content["order"] = ConfigRecord({"version": VERSION, "json": order.model_dump_json()})
    return content


def version_of(content: RecordDict) -> str:
    return str(content.config_records["order"]["version"])


def order_of(content: RecordDict) -> Order:
    return Order.model_validate_json(str(content.config_records["order"]["json"]))


def pack_arrays(arrays: Arrays) -> RecordDict:
    """All arrays go as one, since Flower makes an HTTP request for each."""
    packed = to_bytes(arrays)
    array = Array(dtype="uint8", shape=(len(packed),), stype="safetensors", data=packed)
    return RecordDict({"arrays": ArrayRecord({"packed": array})})


def arrays_of(content: RecordDict) -> Arrays:
    return from_bytes(content.array_records["arrays"]["packed"].data)
