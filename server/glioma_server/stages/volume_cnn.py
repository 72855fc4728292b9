"""Hsu's 3D ResNet on the segmentation and age."""

from glioma_common.regions import REGIONS
from glioma_common.requests.training import TrainVolumeCnn
from glioma_common.specs import VolumeCnnSpec
from glioma_server.federation.verb import Federation
from glioma_server.stages.rounds import train_in_rounds
from glioma_server.stages.skip import require_trainable
from glioma_server.stages.starting import enough_epochs, starting_weights
from glioma_server.study.census import balanced_weights
from glioma_server.study.state import Study

# It can neither train on nor answer for a patient whose mask lacks a region that it uses.
_SHARE_WITH_REGION = 0.9
_PATIENTS_PER_ROUND = 100


def volume_cnn(study: Study, federation: Federation) -> None:
    request = volume_cnn_request(study)
    start = starting_weights(study, "volume_cnn", request.spec)
    weights = train_in_rounds(study, federation, "volume_cnn", request, start)
    study.model = study.model.with_part("volume_cnn", request.spec, weights)


def volume_cnn_request(study: Study) -> TrainVolumeCnn:
    require_trainable(study, "volume_cnn", "mri")
    settings, census = study.plan.volume_cnn, study.census
    patients, drawn = census.per_class("train", "mri"), study.model.manifest.segmenter
    regions = tuple(
        name
        for name in REGIONS
        if census.per_class("train", name).sum() >= _SHARE_WITH_REGION * patients.sum()
        and (not drawn or name in drawn.regions)
    )
    return TrainVolumeCnn(
        round=0,
        training=enough_epochs(settings.training, patients.sum(), _PATIENTS_PER_ROUND),
        class_weights=balanced_weights(patients),
        spec=VolumeCnnSpec(
            network=settings.network, regions=regions, classes=len(patients), width=settings.width
        ),
    )
