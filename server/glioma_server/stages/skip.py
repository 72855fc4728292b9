"""Leaving out a stage for which the federation has no data."""

import numpy as np

from glioma_common.errors import GliomaError
from glioma_common.model import SliceCnnSpec
from glioma_common.plan import Predictor
from glioma_server.study.state import Study

_MODALITIES = {"mri": "MRI and a tumour mask", "slide": "slide features"}


class SkipStage(Exception):  # noqa: N818 - not an error
    """Its message is the reason."""


class NothingToLearnError(GliomaError):
    """Every stage that could train a predictor is without data."""


def require_slice_cnn(study: Study) -> SliceCnnSpec:
    if not (spec := study.model.manifest.slice_cnn):
        raise SkipStage("there is no slice CNN")
    return spec


def require_trainable(study: Study, predictor: Predictor, holding: str) -> None:
    if study.plan.only and predictor not in study.plan.only:
        raise SkipStage(f"the plan asks only for {', '.join(study.plan.only)}")
    patients = study.census.per_class("train", holding)
    if not patients.any():
        raise SkipStage(f"no labelled training patient has {_MODALITIES[holding]}")
    if np.count_nonzero(patients) < 2:
        raise SkipStage(f"the training patients with {_MODALITIES[holding]} are of one class")
