"""The peer of our training: fp32, torch's default memory layout, and no streamlined encoder."""

from contextlib import contextmanager
from copy import deepcopy
from unittest import mock

from glioma_client.learning.hardware import Hardware, best_hardware


@contextmanager
def eager_fp32():
    with (
        mock.patch.object(Hardware, "arranged", lambda self, tensor: tensor),
        mock.patch.dict(vars(best_hardware()), bf16=False),
    ):
        yield


def plain_encoder():
    return mock.patch(
        "glioma_client.slides.encoding._streamlined", lambda encoder, pack_for: deepcopy(encoder)
    )
