"""A round of training the slice CNN."""

from functools import partial

from glioma_client.learning.slice_cnn import Example, SliceSet, slice_loss, usable
from glioma_client.site.handlers.training import train_round
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, zeros
from glioma_common.networks.table import build_network
from glioma_common.requests import TrainSliceCnn


def train_slice_cnn(site: Site, request: TrainSliceCnn, weights: Arrays) -> Arrays:
    examples = [
        Example(patient.scan, label, request.class_weights[label])
        for label, patient in site.labelled("train")
        if patient.scan and usable(patient.scan, request.spec)
    ]
    if not examples:
        return zeros(request.reply_layout(site.classes, weights))
    slices = site.keep(
        (request.spec, request.class_weights), lambda: SliceSet.of(examples, request.spec)
    )
    network = build_network(request.spec, weights)
    return train_round(
        site,
        request,
        weights,
        network,
        partial(slice_loss, network, slices, request.sequence_dropout),
        examples=len(slices),
        groups_by_patient=[example.scan.sequences for example in examples],
    )
