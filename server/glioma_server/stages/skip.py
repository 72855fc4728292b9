"""Leaving out a stage for which the federation has no data."""

import numpy as np

from glioma_common.plan import Predictor
from glioma_server.study.state import Study

_MODALITIES = {"mri": "MRI and a tumour mask", "slide": "slide features"}


class SkipStage(Exception):  # noqa: N818 - not an error
    """Its message is the reason."""


def require_trainable(study: Study, predictor: Predictor, holding: str) -> None:
    if study.plan.only and predictor not in study.plan.only:
        raise SkipStage(f"the plan asks only for {', '.join(study.plan.only)}")
    patients = study.census.per_class("train", holding)
    if not patients.any():
        raise SkipStage(f"no labelled training patient has {_MODALITIES[holding]}")
    if np.count_nonzero(patients) < 2:
        raise SkipStage(f"the training patients with {_MODALITIES[holding]} are of one class")
