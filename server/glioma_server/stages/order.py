"""The stages, in order."""

import shutil
from collections.abc import Callable

from glioma_common.terminal import say
from glioma_server.federation.verb import Federation
from glioma_server.stages.delivery import delivery
from glioma_server.stages.descriptors import descriptors
from glioma_server.stages.fusion import fusion
from glioma_server.stages.gan import gan
from glioma_server.stages.mri import mri
from glioma_server.stages.propagation import propagation
from glioma_server.stages.prototypes import prototypes
from glioma_server.stages.refinement import refinement
from glioma_server.stages.skip import NothingToLearnError, SkipStage
from glioma_server.stages.slice_cnn import slice_cnn
from glioma_server.stages.survey import survey
from glioma_server.stages.synthesis import synthesis
from glioma_server.stages.test import test
from glioma_server.study.state import Study

Stage = Callable[[Study, Federation], None]

LEARNING: tuple[Stage, ...] = (
    survey,
    slice_cnn,
    propagation,
    gan,
    synthesis,
    refinement,
    descriptors,
    mri,
    prototypes,
    fusion,
    test,
)
STAGES: tuple[Stage, ...] = (*LEARNING, delivery)


def is_complete(study: Study) -> bool:
    return all(stage.__name__ in study.record.finished for stage in STAGES)


def run_stages(study: Study, federation: Federation, stages: tuple[Stage, ...]) -> None:
    """Run those that are not finished, with a checkpoint after each."""
    for stage in stages:
        if (name := stage.__name__) in study.record.finished:
            continue
        say(f"Stage {STAGES.index(stage) + 1} of {len(STAGES)}: {name}")
        try:
            stage(study, federation)
        except SkipStage as reason:
            study.record.skipped[name] = str(reason)
            say(f"  skipped: {reason}")
        except NothingToLearnError:
            # Nothing was trained, and the next run must survey the mended data afresh.
            shutil.rmtree(study.checkpoints, ignore_errors=True)
            raise
        study.record.finished.append(name)
        study.save()
        for rounds in study.checkpoints.glob("*.rounds"):
            rounds.unlink()
