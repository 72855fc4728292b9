"""Hsu's prototype classifier, from a sum and a count per class. No prototype leaves its site."""

import numpy as np

from glioma_common.model import PrototypeSpec
from glioma_common.requests import SumPrototypes
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import SkipStage, require_trainable
from glioma_server.study.state import Study


def prototypes(study: Study, federation: Federation) -> None:
    require_trainable(study, "prototypes", "slide")
    settings, width = study.plan.prototypes, study.census.feature_width()
    patients = study.census.per_class("train", "slide").tolist()
    total = federation.sum(
        SumPrototypes(settings=settings, width=width, patients_per_class=patients)
    )
    counts = total["counts"]
    if np.count_nonzero(counts) < 2:
        raise SkipStage("fewer than two classes have a site with several patients' prototypes")
    study.conclude("prototypes", f"selected {study.by_class(counts)}")
    for name, count in zip(study.plan.task.classes, counts, strict=True):
        if not count:
            reason = "no site has two training patients with slides, so slides never vote for it"
            study.record.skipped[f"prototypes of {name}"] = reason
    means = total["sums"] / np.maximum(counts, 1)[:, None]
    spec = PrototypeSpec(settings=settings, width=width, counts=counts.tolist())
    study.model = study.model.with_part("prototypes", spec, {"means": means.astype(np.float32)})
