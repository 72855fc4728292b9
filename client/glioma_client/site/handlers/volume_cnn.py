"""Training the volume CNN."""

from glioma_client.learning.volume_cnn import has_regions, volume_loss
from glioma_client.site.handlers.training import train_round
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays
from glioma_common.networks.table import build_network
from glioma_common.requests import TrainVolumeCnn


def train_volume_cnn(site: Site, request: TrainVolumeCnn, weights: Arrays) -> Arrays:
    patients = [p for _, p in site.labelled("train") if has_regions(p, request.spec)]
    network = build_network(request.spec, weights)
    loss = volume_loss(network, patients, request.spec, request.class_weights)
    groups = [()] * len(patients)
    return train_round(
        site, request, weights, network, loss, examples=len(patients), groups_by_patient=groups
    )
