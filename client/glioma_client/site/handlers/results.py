"""Counting a model's answers on validation and test patients, and keeping the finished one."""

import numpy as np

from glioma_client.cohort.patient import Patient
from glioma_client.predict.predictor import Predictor, Verdict
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, prefixed
from glioma_common.fusion import count_pairs
from glioma_common.metrics import count_answers
from glioma_common.model import Model, save_model
from glioma_common.requests import CountFusion, CountTest, Deliver
from glioma_common.terminal import progress


def count_fusion(site: Site, request: CountFusion, arrays: Arrays) -> Arrays:
    paired = [(truth, p) for truth, p in site.labelled("validation") if p.scan and p.feature_width]
    pairs = [
        (truth, slide, mri)
        for truth, verdict in _verdicts(Model(request.manifest, arrays), paired)
        if (slide := verdict.answers.get("slide")) and (mri := verdict.answers.get("mri"))
    ]
    return {"table": count_pairs(pairs, site.classes, request.manifest.fusion)}


def count_test(site: Site, request: CountTest, arrays: Arrays) -> Arrays:
    verdicts = _verdicts(Model(request.manifest, arrays), site.labelled("test"))
    reply: Arrays = {}
    for name in request.manifest.predictors():
        outcomes = [(truth, v.answers[name]) for truth, v in verdicts if name in v.answers]
        reply |= prefixed(name, count_answers(outcomes, site.classes))
    return reply


def deliver(site: Site, request: Deliver, arrays: Arrays) -> Arrays:
    save_model(Model(request.manifest, arrays), site.home.model(site.membership))
    return {"sites": np.array(1, np.int64)}


def _verdicts(model: Model, patients: list[tuple[int, Patient]]) -> list[tuple[int, Verdict]]:
    predictor = Predictor(model)
    return [(truth, predictor.judge(p)) for truth, p in progress(patients, "Predicting")]
