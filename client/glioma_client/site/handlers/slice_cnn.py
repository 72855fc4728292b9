"""Training the slice CNN, and comparing two of them."""

import numpy as np

from glioma_client.learning.slice_cnn import Example, examine, slice_loss, usable
from glioma_client.learning.slice_set import SliceSet
from glioma_client.site.estimates import load_synthetic, training_labels
from glioma_client.site.handlers.training import train_round
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, under, zeros
from glioma_common.evidence import sum_gains
from glioma_common.networks.table import build_network
from glioma_common.requests import CompareSliceCnns, TrainSliceCnn


def train_slice_cnn(site: Site, request: TrainSliceCnn, weights: Arrays) -> Arrays:
    examples, data = site.hold(request.without_round(), lambda: _training_data(site, request))
    if data is None:
        return zeros(request.reply_layout(site.classes, weights))
    network = build_network(request.spec, weights)
    return train_round(
        site,
        request,
        weights,
        network,
        slice_loss(network, data, examples, request),
        examples=len(data),
        groups_by_patient=[example.scan.sequences for example in examples],
    )


def _training_data(site: Site, request: TrainSliceCnn) -> tuple[list[Example], SliceSet | None]:
    synthetic = load_synthetic(site) if request.synthetic else {}
    examples = [
        Example(scan, known.label, known.weight * request.class_weights[known.label])
        for known, patient in training_labels(site, estimated=request.estimated)
        if (scan := synthetic.get(patient.case.id) if request.synthetic else patient.scan)
        and usable(scan, request.spec)
    ]
    scans = [example.scan for example in examples]
    return examples, SliceSet.of(scans, request.spec.size_px) if scans else None


def compare_slice_cnns(site: Site, request: CompareSliceCnns, arrays: Arrays) -> Arrays:
    spec = request.spec
    networks = [build_network(spec, under(name, arrays)).eval() for name in ("earlier", "later")]
    outcomes = [
        (truth, np.array([examine(net, p.scan, spec)[0].probabilities for net in networks]))
        for truth, p in site.labelled("validation")
        if p.scan and usable(p.scan, spec)
    ]
    return sum_gains(outcomes, len(networks), site.classes)
