"""What each stage would do, and how much work that is, as far as the survey tells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glioma_common.plan import Predictor, Training
from glioma_common.specs import LinearSpec
from glioma_server.stages import attention, fusion, gan, propagation, refinement, segmenter, sides
from glioma_server.stages import slice_cnn as slices
from glioma_server.stages import slide_encoder as encoding
from glioma_server.stages.skip import SkipStage, require_trainable, slide_source
from glioma_server.stages.volume_cnn import volume_cnn_request
from glioma_server.study.state import Study

# Work is in the units of `learning/speed.py`. These are measured, at the `standard` widths.
_GFLOP_PER_MEGAVOXEL, _GFLOP_PER_SLICE_MEGAPIXEL, _GFLOP_PER_VOLUME = 60, 25, 0.5
_GFLOP_PER_MILLION_WEIGHTS = 0.25  # Of the encoder, on one patch of 224 px.
_ROUNDS_OF_A_FIT = 50


@dataclass(frozen=True)
class Outline:
    sizes: str = "runs"
    gflop: float = 0
    rounds: int = 1


def outline_of(stage: str, draft: Study) -> Outline:
    """Changes `draft` as the stage would, or raises SkipStage."""
    return _OUTLINES[stage](draft) if stage in _OUTLINES else Outline()


def _trained(sizes: str, training: Training, gflop_per_epoch: float) -> Outline:
    epochs = training.epochs or 1
    schedule = f"{training.rounds} rounds of {epochs} epochs"
    return Outline(
        f"{sizes}, {schedule}", training.rounds * epochs * gflop_per_epoch, training.rounds
    )


def _segmenter(study: Study) -> Outline:
    if request := segmenter.segmenter_request(study):
        spec = request.spec
        voxels, patch = ("x".join(f"{n:g}" for n in each) for each in (spec.voxel_mm, spec.patch))
        work = np.prod(spec.patch) / 1e6 * _GFLOP_PER_MEGAVOXEL * (1 + (spec.width / 16) ** 2) / 2
        sizes = f"{', '.join(spec.regions)}, in patches of {patch} voxels of {voxels} mm"
        outline = _trained(sizes, request.training, work * study.census.training("mri"))
    else:
        assert study.earlier and study.earlier.manifest.segmenter
        spec, outline = study.earlier.manifest.segmenter, Outline("the earlier model's, as it is")
    study.model = study.model.with_part("segmenter", spec)
    study.census.suppose_masks_for_all(spec)
    return outline


def _slice_work(study: Study, size_px: int, streams: int) -> float:
    slices_ = study.census.training("mri") * study.plan.slices.count
    return slices_ * streams * size_px**2 / 1e6 * _GFLOP_PER_SLICE_MEGAPIXEL


def _slice_cnn(study: Study) -> Outline:
    spec, patients = slices.slice_cnn_spec(study), study.census.per_class("train", "mri").sum()
    study.model = study.model.with_part("slice_cnn", spec)
    training = slices.sized(study.plan.slice_cnn.training, patients, study)
    work = _slice_work(study, spec.size_px, len(spec.sequences))
    return _trained(f"{', '.join(spec.sequences)} at {spec.size_px} px", training, work)


def _gan(study: Study) -> Outline:
    request = gan.gan_request(study)
    study.record.gan = spec = request.spec
    work = 2 * _slice_work(study, spec.size_px, len(spec.directions()))
    return _trained(", ".join(" with ".join(pair) for pair in spec.pairs), request.training, work)


def _propagation(study: Study) -> Outline:
    propagation.propagation_request(study)
    study.totals["propagation/estimated"] = np.array(study.census.unlabelled("mri"))
    return Outline(f"{study.census.unlabelled('mri')} labels to estimate")


def _synthesis(study: Study) -> Outline:
    if not study.record.gan:
        raise SkipStage("there are no generators")
    study.totals["synthesis/kept"] = np.array(1)
    return Outline()


def _refinement(study: Study) -> Outline:
    refinement.require_evidence(study, refinement.fullest_variant(study))
    first = _slice_cnn(study)
    return Outline("a second slice CNN", first.gflop * 4 / 3, first.rounds * 4 // 3)


def _volume_cnn(study: Study) -> Outline:
    request = volume_cnn_request(study)
    study.model = study.model.with_part("volume_cnn", request.spec)
    work = study.census.training("mri") * _GFLOP_PER_VOLUME
    return _trained(", ".join(request.spec.regions), request.training, work)


def _slide_encoder(study: Study) -> Outline:
    if slide_source(study) == "feature_files":
        study.model = study.model.with_part("feature_files", kind := study.census.feature_files())
        return Outline(f"the sites' feature files, of {kind.width} features per patch")
    (spec, weights), settings = encoding.starting_encoder(study), study.plan.encoder
    study.model = study.model.with_part("encoder", spec)
    millions = sum(array.size for array in weights.values()) / 1e6
    per_patch = millions * _GFLOP_PER_MILLION_WEIGHTS * (spec.size_px / 224) ** 2
    # A step costs three passes through what trains, and a block is about a sixteenth.
    share = 1 if spec.trained_blocks == "all" else min(spec.trained_blocks / 16, 1)
    passes = bool(share) + 3 * share * settings.training.rounds * (settings.training.epochs or 1)
    patches: float = study.census.everyone("slide_files") * study.plan.patches.per_slide
    patches += study.census.training("slide_files") * settings.training_patches * passes
    sizes = f"{spec.architecture} at {spec.size_px} px, trained blocks: {spec.trained_blocks}"
    return Outline(sizes, patches * per_patch, settings.training.rounds)


def _light(predictor: Predictor, holding: str) -> Callable[[Study], Outline]:
    def outline(study: Study) -> Outline:
        require_trainable(study, predictor, holding)
        # Later stages ask only whether it is there.
        study.model = study.model.with_part(predictor, LinearSpec(penalty=1))
        if predictor == "attention":
            request = attention.bags_request(study, study.plan.attention)
            return _trained(f"{request.spec.features} features", request.training, 0)
        return Outline(rounds=_ROUNDS_OF_A_FIT)

    return outline


def _if(requirement: Callable[[Study], object]) -> Callable[[Study], Outline]:
    def outline(study: Study) -> Outline:
        requirement(study)
        return Outline()

    return outline


_OUTLINES: dict[str, Callable[[Study], Outline]] = {
    "segmenter": _segmenter,
    "slice_cnn": _slice_cnn,
    "propagation": _propagation,
    "gan": _gan,
    "synthesis": _synthesis,
    "refinement": _refinement,
    "volume_cnn": _volume_cnn,
    "descriptors": _light("descriptors", "mri"),
    "mri": _if(lambda study: sides.require_side(study, "mri")),
    "slide_encoder": _slide_encoder,
    "prototypes": _light("prototypes", "slide"),
    "attention": _light("attention", "slide"),
    "slide_linear": _light("slide_linear", "slide"),
    "slide": _if(lambda study: sides.require_side(study, "slide")),
    "fusion": _if(fusion.require_both_sides),
    "test": lambda study: Outline(f"{study.census.per_class('test', 'any').sum()} patients"),
}
