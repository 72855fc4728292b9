"""Ge's multi-stream CNN on tumour slices, averaged over the sites."""

import math

from glioma_common.arrays import Arrays
from glioma_common.plan import Training
from glioma_common.requests.training import TrainSliceCnn
from glioma_common.specs import SliceCnnSpec
from glioma_server.federation.verb import Federation
from glioma_server.stages.rounds import train_in_rounds
from glioma_server.stages.skip import SkipStage, require_trainable
from glioma_server.stages.starting import enough_epochs, starting_weights
from glioma_server.study.census import balanced_weights
from glioma_server.study.state import Study

_LARGEST_PX = 48
_SLICES_PER_ROUND = 400


def slice_cnn(study: Study, federation: Federation) -> None:
    spec = slice_cnn_spec(study)
    weights = train_slice_cnn(study, federation, "slice_cnn", spec, study.plan.slice_cnn.training)
    study.model = study.model.with_part("slice_cnn", spec, weights)


def train_slice_cnn(
    study: Study,
    federation: Federation,
    name: str,
    spec: SliceCnnSpec,
    training: Training,
    *,
    start: Arrays | None = None,
    estimated: bool = False,
    synthetic: bool = False,
) -> Arrays:
    settings, patients = study.plan.slice_cnn, study.census.per_class("train", "mri")
    more = int(study.totals["propagation/estimated"]) if estimated else 0
    used = everyone = patients.sum() + more
    if study.plan.refinement.ablate:
        # Fewer labels must not also mean fewer steps, or the ablation would measure the steps.
        everyone = patients.sum() + study.census.unlabelled("mri")
    request = TrainSliceCnn(
        round=0,
        training=sized(training, everyone, study, stretch=everyone / used),
        spec=spec,
        class_weights=balanced_weights(patients),
        sequence_dropout=settings.sequence_dropout,
        strong_augmentation=settings.strong_augmentation,
        estimated=estimated,
        synthetic=synthetic,
    )
    start = start or starting_weights(study, "slice_cnn", spec)
    return train_in_rounds(study, federation, name, request, start)


def sized(training: Training, patients: int, study: Study, stretch: float = 1) -> Training:
    slices = patients * study.plan.slices.count
    return enough_epochs(training, slices, _SLICES_PER_ROUND, stretch)


def slice_cnn_spec(study: Study) -> SliceCnnSpec:
    require_trainable(study, "slice_cnn", "mri")
    settings, census = study.plan.slice_cnn, study.census
    if not (sequences := census.sequences()):
        raise SkipStage("no sequence is held by enough patients")
    # No finer than the scans are.
    native_px = 8 * math.ceil(study.plan.slices.field_mm / census.sizes_mm()[0] / 8)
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
