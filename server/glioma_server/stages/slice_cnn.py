"""Ge's multi-stream CNN on tumour slices, averaged over the sites."""

import math

from glioma_common.model import SliceCnnSpec
from glioma_common.plan import Training
from glioma_common.requests import TrainSliceCnn
from glioma_server.federation.verb import Federation
from glioma_server.stages.rounds import train_in_rounds
from glioma_server.stages.skip import SkipStage, require_trainable
from glioma_server.study.state import Study

_LARGEST_PX = 48
_FEWEST_SLICES_PER_ROUND = 400


def slice_cnn(study: Study, federation: Federation) -> None:
    require_trainable(study, "slice_cnn", "mri")
    # Late, so that a study of slide features alone never loads torch.
    from glioma_common.networks.table import initial_weights

    settings, spec = study.plan.slice_cnn, _spec(study)
    request = TrainSliceCnn(
        round=0,
        training=sized(settings.training, study),
        spec=spec,
        class_weights=study.census.class_weights("mri"),
        sequence_dropout=settings.sequence_dropout,
    )
    weights = initial_weights(spec, study.plan.seed)
    weights = train_in_rounds(study, federation, "slice_cnn", request, weights)
    study.model = study.model.with_part("slice_cnn", spec, weights)


def _spec(study: Study) -> SliceCnnSpec:
    settings, census = study.plan.slice_cnn, study.census
    if not (sequences := census.sequences()):
        raise SkipStage("no sequence is held by enough patients")
    # No finer than the scans are.
    native_px = 8 * math.ceil(study.plan.slices.field_mm / census.pixel_mm() / 8)
    return SliceCnnSpec(
        network=settings.network,
        sequences=sequences,
        classes=len(study.plan.task.classes),
        width=settings.width,
        size_px=settings.size_px or max(16, min(native_px, _LARGEST_PX)),
        outside_scale=settings.outside_scale,
        tumour_context=settings.tumour_context,
        vote=settings.vote,
    )


def sized(training: Training, study: Study) -> Training:
    """A small cohort gets more passes per round, so that it still takes enough steps."""
    slices = study.census.per_class("train", "mri").sum() * study.plan.slices.count
    epochs = training.epochs or min(math.ceil(_FEWEST_SLICES_PER_ROUND / slices), 5)
    return training.model_copy(update={"epochs": epochs})
