"""Training the encoder on patches, and the small networks on their features."""

from functools import partial

from glioma_client.learning.bags import BagSet
from glioma_client.site.handlers.training import train_round
from glioma_client.site.state import RefusedError, Site
from glioma_common.arrays import Arrays, under, zeros
from glioma_common.networks.table import build_network, set_weights
from glioma_common.requests import TrainEncoder, TrainOnBags
from glioma_common.wire import Refusal


def train_encoder(site: Site, request: TrainEncoder, weights: Arrays) -> Arrays:
    if not (site.kept and (spec := site.kept.manifest.encoder)):
        raise RefusedError(Refusal.BAD_REQUEST, "This site has not been sent the encoder.")
    if not (patients := [p for _, p in site.labelled("train") if p.opened_slides]):
        return zeros(request.reply_layout(site.classes, weights))
    # Late, since timm takes seconds to load.
    from glioma_client.learning.fine_tuning import FineTuning
    from glioma_common.networks.encoder import Encoder

    kept = under("encoder", site.kept.arrays)
    tuning = site.hold(
        request.without_round(),
        lambda: FineTuning(Encoder(spec, kept), site.classes, patients, request.patches_per_slide),
    )
    set_weights(tuning, weights)
    loss, groups = partial(tuning.loss, request.class_weights), [()] * len(tuning.patients)
    return train_round(
        site, request, weights, tuning, loss, examples=len(tuning), groups_by_patient=groups
    )


def train_on_bags(site: Site, request: TrainOnBags, weights: Arrays) -> Arrays:
    patients = [patient for _, patient in site.labelled("train") if patient.slides]
    bags = site.hold(request.without_round(), lambda: BagSet.of(patients))
    network = build_network(request.spec, weights)
    loss, groups = bags.loss(network, request.class_weights), [()] * len(patients)
    return train_round(
        site, request, weights, network, loss, examples=len(patients), groups_by_patient=groups
    )
