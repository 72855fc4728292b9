"""Training the volume CNN."""

from functools import partial

from glioma_client.learning.volume_cnn import cubes_of, has_regions, volume_loss
from glioma_client.site.handlers.training import Lesson, train_round
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays
from glioma_common.networks.table import build_network
from glioma_common.requests.training import TrainVolumeCnn
from glioma_common.tasks import Split


def train_volume_cnn(site: Site, request: TrainVolumeCnn, weights: Arrays) -> Arrays:
    network = build_network(request.spec, weights)

    def lesson(split: Split) -> Lesson:
        patients = [p for _, p in site.labelled(split) if has_regions(p, request.spec)]
        cubes = site.examples(request, split, partial(cubes_of, patients, request.spec))
        loss = volume_loss(network, patients, cubes, request.class_weights)
        return Lesson(loss, len(patients), [()] * len(patients))

    return train_round(site, request, weights, network, lesson)
