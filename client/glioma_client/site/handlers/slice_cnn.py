"""Training the slice CNN, and comparing two of them."""

from functools import partial

import numpy as np

from glioma_client.learning.shelf import Shelf
from glioma_client.learning.slice_cnn import Example, examine, slice_loss, usable
from glioma_client.learning.slice_set import SliceSet
from glioma_client.site.estimates import Label, training_labels
from glioma_client.site.handlers.training import Lesson, train_round
from glioma_client.site.state import Site
from glioma_client.site.synthetic import SyntheticPatients
from glioma_common.arrays import Arrays, under
from glioma_common.evidence import sum_gains
from glioma_common.networks.table import build_network
from glioma_common.requests.semi_supervised import CompareSliceCnns
from glioma_common.requests.training import TrainSliceCnn
from glioma_common.tasks import Split


def train_slice_cnn(site: Site, request: TrainSliceCnn, weights: Arrays) -> Arrays:
    network = build_network(request.spec, weights)

    def lesson(split: Split) -> Lesson | None:
        examples, data = site.examples(request, split, partial(_examples, site, request, split))
        if data is None:
            return None
        loss = slice_loss(network, data, examples, request)
        return Lesson(loss, len(data), [example.scan.sequences for example in examples])

    return train_round(site, request, weights, network, lesson)


def _examples(
    site: Site, request: TrainSliceCnn, split: Split, shelf: Shelf
) -> tuple[list[Example], SliceSet | None]:
    made_up = request.synthetic and split == "train"
    synthetic = SyntheticPatients(site.work).kept() if made_up else {}
    labels = [(Label(label=label, weight=1), patient) for label, patient in site.labelled(split)]
    if split == "train":
        labels = training_labels(site, estimated=request.estimated)
    examples = [
        Example(scan, known.label, known.weight * request.class_weights[known.label])
        for known, patient in labels
        if (scan := synthetic.get(patient.case.id) if made_up else patient.scan)
        and usable(scan, request.spec)
    ]
    scans = [example.scan for example in examples]
    return examples, SliceSet.of(scans, request.spec.size_px, shelf) if scans else None


def compare_slice_cnns(site: Site, request: CompareSliceCnns, arrays: Arrays) -> Arrays:
    spec = request.spec
    networks = [build_network(spec, under(name, arrays)).eval() for name in ("earlier", "later")]
    outcomes = [
        (truth, np.array([examine(net, p.scan, spec)[0].probabilities for net in networks]))
        for truth, p in site.labelled("validation")
        if p.scan and usable(p.scan, spec)
    ]
    return sum_gains(outcomes, len(networks), site.classes)
