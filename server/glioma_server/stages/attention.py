"""Attention pooling over a patient's patch features (ours), and the training that it shares."""

import numpy as np

from glioma_common.plan import BagSettings
from glioma_common.requests.training import TrainOnBags
from glioma_common.specs import BagSpec
from glioma_server.federation.verb import Federation
from glioma_server.stages.linear import moments_of, spread_of
from glioma_server.stages.rounds import train_in_rounds
from glioma_server.stages.skip import require_trainable
from glioma_server.stages.starting import enough_epochs, starting_weights
from glioma_server.study.census import balanced_weights
from glioma_server.study.state import Study

_PATIENTS_PER_ROUND = 200
# A feature that hardly varies must not be blown up to the size of the others.
_SMALLEST_SPREAD = 0.1


def attention(study: Study, federation: Federation) -> None:
    require_trainable(study, "attention", "slide")
    train_on_bags(study, federation, "attention", study.plan.attention)


def train_on_bags(study: Study, federation: Federation, part: str, settings: BagSettings) -> None:
    request = bags_request(study, settings)
    mean, spread = (v[:-1] for v in spread_of(moments_of(study, federation, "slide_linear")))
    scaling = {"mean": mean, "scale": 1 / (spread + _SMALLEST_SPREAD * (spread.mean() or 1))}
    fixed = {name: array.astype(np.float32) for name, array in scaling.items()}
    start = starting_weights(study, part, request.spec) | fixed
    weights = train_in_rounds(study, federation, part, request, start)
    study.model = study.model.with_part(part, request.spec, weights)


def bags_request(study: Study, settings: BagSettings) -> TrainOnBags:
    patients, features = (
        study.census.per_class("train", "slide"),
        study.model.manifest.feature_width,
    )
    assert features
    return TrainOnBags(
        round=0,
        training=enough_epochs(settings.training, patients.sum(), _PATIENTS_PER_ROUND),
        class_weights=balanced_weights(patients),
        spec=BagSpec(
            network=settings.network, features=features, classes=len(patients), width=settings.width
        ),
    )
